// The runtime API: streams and events. Work is done as it is queued, which is one of the orders that CUDA
// allows. Only faults arrive late.
#include <chrono>
#include <optional>
#include <utility>

#include "virtual/runtime.h"

using namespace cuprit::virtual_gpu;

struct CUstream_st {
  int priority;
};

struct CUevent_st {
  bool timed;
  std::optional<std::chrono::steady_clock::time_point> recorded;
};

namespace {

constexpr int kGreatestPriority = -5;

bool is_default(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

cudaError_t create_stream(cudaStream_t* stream, int priority) {
  if (const cudaError_t error = enter()) return error;
  *stream = new CUstream_st{priority};
  return cudaSuccess;
}

cudaError_t create_event(cudaEvent_t* event, unsigned flags) {
  if (const cudaError_t error = enter()) return error;
  *event = new CUevent_st{(flags & cudaEventDisableTiming) == 0, std::nullopt};
  return cudaSuccess;
}

cudaError_t record_event(cudaEvent_t event) {
  if (event == nullptr) return result(kInvalidHandle);
  event->recorded = std::chrono::steady_clock::now();
  return enter();
}

cudaError_t not_capturing(cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return enter();
}

}  // namespace

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least != nullptr) *least = 0;
  if (greatest != nullptr) *greatest = kGreatestPriority;
  return enter();
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return create_stream(stream, 0); }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return create_stream(stream, 0); }

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int priority) {
  return create_stream(stream, priority);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  if (is_default(stream)) return result(kInvalidHandle);
  delete stream;
  return enter();
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  *priority = is_default(stream) ? 0 : stream->priority;
  return enter();
}

cudaError_t cudaStreamSynchronize(cudaStream_t) { return synchronize(); }

cudaError_t cudaStreamQuery(cudaStream_t) { return synchronize(); }

cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return enter(); }

cudaError_t cudaLaunchHostFunc(cudaStream_t, cudaHostFn_t function, void* data) {
  if (const cudaError_t error = enter()) return error;
  if (!Machine::get().faulted()) function(data);
  return cudaSuccess;
}

// Capture cannot begin here, so no stream is ever capturing.
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  return not_capturing(status);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t, cudaStreamCaptureStatus* status, unsigned long long*,
                                     cudaGraph_t*, const cudaGraphNode_t**, const cudaGraphEdgeData**,
                                     size_t*) {
  return not_capturing(status);
}

CUPRIT_EXPORT cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t, cudaStreamCaptureStatus* status) {
  return not_capturing(status);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  static thread_local cudaStreamCaptureMode current = cudaStreamCaptureModeGlobal;
  std::swap(current, *mode);
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return create_event(event, cudaEventDefault); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return create_event(event, flags);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return enter();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) { return record_event(event); }

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t, unsigned) {
  return record_event(event);
}

cudaError_t cudaEventQuery(cudaEvent_t) { return synchronize(); }

cudaError_t cudaEventSynchronize(cudaEvent_t) { return synchronize(); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (start == nullptr || end == nullptr || !start->timed || !end->timed || !start->recorded ||
      !end->recorded) {
    return result(kInvalidHandle);
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*end->recorded - *start->recorded).count();
  return synchronize();
}

CUPRIT_EXPORT cudaError_t cudaEventElapsedTime_v2(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return cudaEventElapsedTime(milliseconds, start, end);
}
