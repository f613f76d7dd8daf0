// Shared by the files that implement the CUDA runtime API.
#pragma once

// The entry points take their visibility from NVIDIA's declarations.
#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

#include "virtual/machine.h"

namespace cuprit::virtual_gpu {

// A runtime call's result, which cudaGetLastError also gets.
inline cudaError_t result(Status status) {
  if (status != kSuccess) this_thread().last_error = status;
  return static_cast<cudaError_t>(status);
}

inline cudaError_t enter() { return result(Machine::get().enter()); }

inline cudaError_t synchronize() { return result(Machine::get().synchronize()); }

}  // namespace cuprit::virtual_gpu
