// The names of the kernels that the job launches.
#pragma once

#include <cuda.h>

#include "record/mailbox.h"

namespace cuprit::guard {

struct KernelName {
  record::BlobId kernel;
  record::BlobId library;  // 0 for PyTorch's and NVIDIA's own
};

// The runtime names a kernel by its host stub, or since CUDA 13 by a handle made from the stub.
void register_stub(const void* stub, const char* name);
void register_handle(const void* handle, const void* stub);

KernelName runtime_kernel_name(const void* stub_or_handle);
KernelName driver_kernel_name(CUfunction function, bool trusted);

}  // namespace cuprit::guard
