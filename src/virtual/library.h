// Shared by the stand-ins for cuBLAS and cuDNN. Their handles are pointers and their enums are ints, so
// their headers, which come only with gigabytes of code, are not needed.
#pragma once

#include "virtual/machine.h"
#include "virtual/traps.h"

namespace cuprit::virtual_gpu {

// A handle loads kernels and takes some of the card. That is part of the card's overhead, so it is not
// charged again, but it has to be free.
constexpr std::int64_t kHandleBytes = 8 * record::kMiB;

enum class HandleOutcome { kCreated, kDeadContext, kFullCard };

inline HandleOutcome try_create_handle() {
  Machine& machine = Machine::get();
  if (const Status status = machine.synchronize()) {
    return status == kOutOfMemory ? HandleOutcome::kFullCard : HandleOutcome::kDeadContext;
  }
  return machine.free_bytes(this_thread().device) < kHandleBytes ? HandleOutcome::kFullCard
                                                                 : HandleOutcome::kCreated;
}

}  // namespace cuprit::virtual_gpu
