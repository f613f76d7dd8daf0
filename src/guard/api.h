// What the guard offers the adapter.
#pragma once

#include <cstdint>

#include "record/recorder.h"

namespace cuprit::guard {

// Says where the calling thread is. Unless `exact`, the answer for the same Python instruction may be reused.
using Locator = record::Site (*)(bool exact);

}  // namespace cuprit::guard

CUPRIT_EXPORT void cuprit_guard_attach(cuprit::guard::Locator locator);

// Called with 1 before an operator's checks, and with -1 once its own kernels are queued too. An operator may
// wait for the stream in between, which does not show that the device accepted its values.
CUPRIT_EXPORT void cuprit_guard_count_checked_operator(int change);

// Queues the check on its stream and returns at once. Does nothing while the stream is being captured.
CUPRIT_EXPORT void cuprit_guard_check(const cuprit::record::Check* check, int device);

// For values that are still on the host, and that the operator will copy to the device.
CUPRIT_EXPORT void cuprit_guard_check_on_host(const cuprit::record::Check* check);

// Records the state of the card in the process's `out_of_memory`, for the caller to add its details to.
CUPRIT_EXPORT void cuprit_guard_out_of_memory(int device, std::int64_t request, const char* call);
