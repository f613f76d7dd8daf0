// Shared by the files that stand in for cuDNN.
#pragma once

#include "virtual/library.h"

namespace cuprit::virtual_gpu::cudnn {

constexpr int kOk = 0;

// cuDNN 9 renumbered its statuses.
enum class Failure { kUninitialized, kInternal, kExecution, kUnsupported };
int status_of(Failure failure);

inline int compute(const char* name) {
  return Machine::get().compute(name) == kSuccess ? kOk : status_of(Failure::kExecution);
}

}  // namespace cuprit::virtual_gpu::cudnn
