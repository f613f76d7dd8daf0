#pragma once

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace cuprit::virtual_gpu {

// Empty when it is not set.
inline std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline std::vector<std::string> comma_separated(std::string_view list) {
  std::vector<std::string> entries;
  for (std::size_t start = 0; start < list.size(); start += entries.back().size() + 1) {
    entries.emplace_back(list.substr(start, list.find(',', start) - start));
  }
  return entries;
}

}  // namespace cuprit::virtual_gpu
