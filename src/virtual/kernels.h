// The kernels that the job's libraries register or load, and what launching one does.
#pragma once

#include <string>

#include "record/mailbox.h"
#include "virtual/machine.h"

namespace cuprit::virtual_gpu {

// `identity` is the address by which launches name the kernel. `wrapper` is its fat binary, if it has one.
void register_kernel(const void* identity, const char* name, const void* wrapper);

// A kernel of a module that the driver loaded. Its identity is a copy of its name.
void* load_kernel(const char* name);

Status allow_shared_bytes(const void* identity, int bytes);

// Uses the grid, block and shared bytes of `shape`.
Status launch(const void* identity, const record::Launch& shape, void** arguments);

}  // namespace cuprit::virtual_gpu
