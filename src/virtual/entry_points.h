#pragma once

#include <string>

#include "binary/loaded.h"

namespace cuprit::virtual_gpu {

// The virtual driver's function for a name without its version suffix, as cuGetProcAddress takes it; or null.
inline void* driver_entry_point(const std::string& name) {
  static const auto& self =
      *new binary::LoadedObject(binary::object_at(reinterpret_cast<void*>(&driver_entry_point)));
  void* second_version = self.find((name + "_v2").c_str());
  return second_version != nullptr ? second_version : self.find(name.c_str());
}

}  // namespace cuprit::virtual_gpu
