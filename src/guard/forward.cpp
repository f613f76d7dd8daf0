#include "guard/forward.h"

#include <dlfcn.h>

#include "binary/loaded.h"

namespace cuprit::guard {
namespace {

void* original(const char* symbol, const binary::LoadedObject& caller) {
  void* global = plain_dlsym(RTLD_NEXT, symbol);
  void* local = caller.find(symbol);
  if (global != nullptr && local != nullptr && global != local) {
    // The loader prefers the global definition, unless it is versioned for another runtime.
    const int global_major = binary::object_at(global).cuda_runtime_major();
    const int local_major = binary::object_at(local).cuda_runtime_major();
    return global_major != 0 && local_major != 0 && global_major != local_major ? local : global;
  }
  if (global != nullptr || local != nullptr) return global != nullptr ? global : local;
  // A call through a pointer, or a tail call, can come from a library that does not link CUDA itself.
  for (const auto& object : binary::loaded_objects()) {
    if (void* found = object.is_nvidia() ? object.find(symbol) : nullptr) return found;
  }
  return nullptr;
}

}  // namespace

Dlsym next_dlsym() {
  static std::atomic<Dlsym> next{nullptr};
  if (next == nullptr) {
    // Asking twice keeps another preloaded dlsym in the chain, which dlvsym alone would skip.
    const auto from_libc = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
    next = reinterpret_cast<Dlsym>(from_libc(RTLD_NEXT, "dlsym"));
  }
  return next;
}

void* plain_dlsym(void* handle, const char* symbol) {
  void* found = next_dlsym()(handle, symbol);
  dlerror();
  return found;
}

Route Forward::resolve(const void* caller) {
  const auto object = binary::object_at(caller);
  const Route route{original(symbol_, object), object.is_pytorch() || object.is_nvidia()};
  if (route.target != nullptr && object.end != 0 && used_ < kMaxCallers) {
    if (const unsigned slot = used_++; slot < kMaxCallers) {
      entries_[slot].begin = object.begin;
      entries_[slot].route = route;
      entries_[slot].end.store(object.end, std::memory_order_release);
    }
  }
  return route;
}

}  // namespace cuprit::guard
