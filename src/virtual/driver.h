// Shared by the files that implement the CUDA driver API.
#pragma once

// The entry points take their visibility, and their versioned names, from NVIDIA's declarations.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "virtual/machine.h"

namespace cuprit::virtual_gpu {

inline CUresult driver_result(Status status) { return static_cast<CUresult>(status); }

// Unlike the runtime, the driver does not make a context current by itself.
inline CUresult enter_context() {
  return driver_result(this_thread().has_context ? Machine::get().enter() : kInvalidContext);
}

}  // namespace cuprit::virtual_gpu
