// Which cards the device code in a fat binary can run on.
#pragma once

#include <cstddef>
#include <span>

namespace cuprit::binary {

// The fat binary behind the wrapper that nvcc passes to __cudaRegisterFatBinary; empty if it is not one.
std::span<const std::byte> registered_fatbin(const void* wrapper);

// False only when the container is understood and none of its images suits `capability` (86 for 8.6).
bool may_run_on(std::span<const std::byte> fatbin, unsigned capability);

}  // namespace cuprit::binary
