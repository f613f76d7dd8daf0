#pragma once

namespace cuprit::guard {

// The hook to hand out in place of the driver's `function`, which a caller looked up as `name`; or
// `function`. `flags` and `version` are cuGetProcAddress's.
void* hook_driver_function(const char* name, void* function, unsigned long long flags, int version);

}  // namespace cuprit::guard
