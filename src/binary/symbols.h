#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string>

namespace cuprit::binary {

// A name that is not mangled, or was cut short, comes back as it is.
inline std::string demangled(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr) : nullptr,
      std::free);
  return plain != nullptr ? plain.get() : name;
}

}  // namespace cuprit::binary
