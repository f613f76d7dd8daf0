// Every driver and NVML entry point in NVIDIA's headers exists, because callers look them up by name. These
// weak definitions fail by name; the other files override the ones that they implement.
#include "virtual/machine.h"

#define CUPRIT_ENTRY_POINT(name, not_supported)             \
  CUPRIT_EXPORT __attribute__((weak)) int name() {          \
    cuprit::virtual_gpu::Machine::get().unsupported(#name); \
    return not_supported;                                   \
  }

#include "entry_points.inc"
