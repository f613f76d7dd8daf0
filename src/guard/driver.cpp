#include "guard/driver.h"

#include <dlfcn.h>

#include "guard/forward.h"
#include "record/format.h"

namespace cuprit::guard {
namespace {

void* symbol_in(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY);
  dlerror();
  return handle != nullptr ? plain_dlsym(handle, name) : nullptr;
}

}  // namespace

void* driver_symbol(const char* name) { return symbol_in("libcuda.so.1", name); }

void* nvml_symbol(const char* name) { return symbol_in("libnvidia-ml.so.1", name); }

const Driver& driver() {
  static const Driver functions;
  return functions;
}

const Nvml& nvml() {
  static const Nvml functions;
  [[maybe_unused]] static const auto started = functions.nvmlInit_v2();
  return functions;
}

int current_device() {
  CUdevice device = -1;
  return driver().cuCtxGetDevice(&device) == CUDA_SUCCESS && device < record::kMaxDevices ? device : -1;
}

}  // namespace cuprit::guard
