#pragma once

namespace cuprit::virtual_gpu {

// Makes every call that the loaded libraries could make into NVIDIA's, and that the virtual GPU does not
// implement, fail by name. The names come from the libraries' imports, so a newer PyTorch is covered too.
// Cheap when nothing was loaded since the last time.
void trap_unimplemented_calls();

// The same for one library. Safe from its constructor, when the others may not be ready to be looked into.
void trap_unimplemented_calls_of(const void* address_in_library);

}  // namespace cuprit::virtual_gpu
