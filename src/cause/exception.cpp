// Classifies the exception that ended a job in which the device itself saw no fault.
#include <algorithm>

#include "cause/rules.h"
#include "cause/wording.h"

namespace cuprit::cause {
namespace {

struct Signature {
  std::vector<std::string_view> phrases;
  const char* cause;
  const char* remedy;
};

const std::vector<Signature>& signatures() {
  static const std::vector<Signature> all = {
      {{"Cannot re-initialize CUDA in forked subprocess"},
       "fork-after-init",
       "start workers with multiprocessing_context=\"spawn\", or keep CUDA out of them"},
      {{"Expected all tensors to be on the same device", "FloatTensor) should be the same",
        "indices should be either on cpu or on the same device", "can't convert cuda:"},
       "wrong-device",
       "move the tensors to one device with .to(device); register a module's constants with register_buffer"},
      {{"invalid device ordinal"},
       "wrong-device",
       "use an index below torch.cuda.device_count(); CUDA_VISIBLE_DEVICES renumbers the cards from 0"},
      {{"shapes cannot be multiplied", "must match the size of tensor", "size mismatch",
        "is invalid for input of size", "to match target batch_size", "Sizes of tensors must match",
        "channels, but got", "stack expects each tensor to be equal size",
        "doesn't match the broadcast shape"},
       "shape-mismatch",
       "make the shapes on this line agree"},
      {{"No CUDA GPUs are available", "Found no NVIDIA driver", "no CUDA-capable device"},
       "no-device",
       "check CUDA_VISIBLE_DEVICES, and that nvidia-smi lists a card"},
      {{"driver on your system is too old", "driver version is insufficient"},
       "driver-too-old",
       "update the driver, or install a PyTorch built for an older CUDA"},
      {{"Torch not compiled with CUDA enabled"}, "library-mismatch", "install a CUDA build of PyTorch"},
      {{"canUse32BitIndexMath", "32-bit index math", "32BitIndexing"},
       "int32-overflow",
       "call it on smaller pieces of the input, such as part of the batch"},
  };
  return all;
}

// These only relay that another process failed.
bool is_relay(const Exception& exception) {
  return contains_any(exception.type, {"ChildFailedError", "ProcessExitedException", "CalledProcessError",
                                       "BrokenProcessPool", "KeyboardInterrupt"}) ||
         contains_any(exception.message, {"exited unexpectedly", "is killed by signal"});
}

std::optional<Finding> classify(const Exception& exception) {
  for (const Signature& signature : signatures()) {
    for (const std::string_view phrase : signature.phrases) {
      const auto at = exception.message.find(phrase);
      if (at == std::string::npos) continue;
      // A worker's exception arrives inside its traceback.
      return Finding{.cause = signature.cause,
                     .summary = first_line(exception.message.substr(exception.message.rfind('\n', at) + 1)),
                     .place = exception.place,
                     .remedies = {signature.remedy}};
    }
  }
  return std::nullopt;
}

Finding unclassified(const ProcessEvidence& process) {
  const Exception& raised = process.exceptions.front();
  Finding finding{.summary = fmt::format("{}: {}", raised.type, first_line(raised.message)),
                  .place = raised.place};
  const bool mentions_cuda = std::ranges::any_of(process.exceptions, [&](const Exception& exception) {
    // The memory rules have already found that the job got past that one.
    if (&exception != &raised && process.memory && contains_any(exception.message, {"out of memory"})) {
      return false;
    }
    return contains_any(exception.message, {"CUDA", "cudaError", "CUBLAS", "cuDNN", "CUDNN", "NCCL", "nccl",
                                            "cusolver", "cusparse", "cuFFT", "libcu", "libnv"});
  });
  if (!mentions_cuda) {
    finding.cause = "not-cuda";
    finding.evidence.emplace_back(
        "the job ended with this exception, and the GPU reported no fault that leads to it");
    return finding;
  }
  finding.cause = "unexplained";
  finding.certainty = Certainty::kPossible;
  finding.evidence.emplace_back(
      "cuprit saw no earlier fault on the device, so this error is probably the first");
  if (const auto& failure = process.library_error) {
    finding.evidence.push_back(
        fmt::format("{} failed with status {}, though the context was alive and memory was free",
                    failure->call, failure->code));
    finding.remedies.emplace_back(
        "check that LD_LIBRARY_PATH does not put another version of the library before PyTorch's own");
  }
  return finding;
}

}  // namespace

void explain_exception(const Evidence& evidence, Findings& out) {
  const ProcessEvidence* earliest = nullptr;
  for (const ProcessEvidence& process : evidence.processes) {
    if (process.exceptions.empty() || is_relay(process.exceptions.front())) continue;
    // A helper script that failed along the way is less telling than the process that used the GPU.
    const auto rank = [](const ProcessEvidence& one) {
      return std::pair(!one.used_cuda, one.used_cuda ? one.ended_ns : -one.ended_ns);
    };
    if (earliest == nullptr || rank(process) < rank(*earliest)) earliest = &process;
  }
  if (earliest == nullptr) return;
  for (const Exception& exception : earliest->exceptions) {
    if (auto finding = classify(exception)) {
      out.push_back(std::move(*finding));
      return;
    }
  }
  out.push_back(unclassified(*earliest));
}

}  // namespace cuprit::cause
