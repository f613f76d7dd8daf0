// cuDNN's graph API. Every graph has one engine, with no knobs, notes or workspace.
#include <cstring>

#include "virtual/cudnn.h"

using namespace cuprit::virtual_gpu;
using cudnn::Descriptor;
using cudnn::kOk;

namespace {

enum Attribute {
  kHeuristicResults = 202,
  kConfigurationEngine = 300,
  kConfigurationKnobs = 302,
  kConfigurationWorkspace = 303,
  kConfigurationSharedMemory = 304,
  kPlanConfiguration = 401,
  kPlanWorkspace = 402,
  kGraphEngineCount = 802,
  kEngineIndex = 1301,
  kEngineKnobs = 1302,
  kEngineNumericalNotes = 1303,
  kEngineBehaviorNotes = 1305,
};

}  // namespace

CUPRIT_EXPORT int cudnnBackendCreateDescriptor(int, Descriptor** descriptor) {
  *descriptor = new Descriptor;
  return kOk;
}

CUPRIT_EXPORT int cudnnBackendDestroyDescriptor(Descriptor* descriptor) {
  delete descriptor;
  return kOk;
}

CUPRIT_EXPORT int cudnnBackendSetAttribute() { return kOk; }

CUPRIT_EXPORT int cudnnBackendFinalize() { return kOk; }

CUPRIT_EXPORT int cudnnBackendExecute() { return cudnn::compute("cudnnBackendExecute"); }

CUPRIT_EXPORT int cudnnBackendGetAttribute(Descriptor*, int attribute, int, std::int64_t capacity,
                                           std::int64_t* count, void* out) {
  const auto elements = [&](std::int64_t number) {
    if (count != nullptr) *count = number;
    return kOk;
  };
  const auto one = [&](auto value) {
    if (capacity > 0) std::memcpy(out, &value, sizeof value);
    return elements(1);
  };
  switch (attribute) {
    // The caller passes descriptors to fill in, and ours have no contents.
    case kHeuristicResults:
    case kConfigurationEngine:
    case kPlanConfiguration: return elements(1);
    case kConfigurationKnobs:
    case kEngineKnobs:
    case kEngineNumericalNotes:
    case kEngineBehaviorNotes: return elements(0);
    case kConfigurationWorkspace:
    case kPlanWorkspace:
    case kEngineIndex: return one(std::int64_t{0});
    case kConfigurationSharedMemory: return one(std::int32_t{0});
    case kGraphEngineCount: return one(std::int64_t{1});
    default:
      Machine::get().unsupported("cudnnBackendGetAttribute of attribute " + std::to_string(attribute));
      return cudnn::status_of(cudnn::Failure::kUnsupported);
  }
}
