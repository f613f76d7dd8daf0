// Questions about the shared objects loaded in this process.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace cuprit::binary {

struct LoadedObject {
  std::string path;  // empty for the main program
  std::uintptr_t bias = 0;
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  const void* program_headers = nullptr;
  unsigned program_header_count = 0;

  std::string_view file_name() const;
  bool contains(const void* address) const;
  // The definition in this object or its dependencies, ignoring preloaded libraries.
  void* find(const char* symbol) const;
  bool is_pytorch() const;
  bool is_nvidia() const;
  // The major version of the CUDA runtime that the object links, or 0.
  int cuda_runtime_major() const;
};

std::vector<LoadedObject> loaded_objects();

// An empty object when the address is in none, as generated code is.
LoadedObject object_at(const void* address);

// Redirects the calls that `object` makes through its linkage table. `choose` gets each called symbol's name
// and returns its replacement, or null to leave it.
void rebind_calls(const LoadedObject& object, const std::function<void*(const char*)>& choose);

}  // namespace cuprit::binary
