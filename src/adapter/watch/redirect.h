// Observes calls between PyTorch's own libraries, where its callbacks cost too much or say too little.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <string_view>
#include <vector>

#include "binary/loaded.h"

namespace cuprit::adapter {

struct Redirection {
  const char* symbol = "";
  void* replacement;

  // The name comes from the function itself, so the compiler has checked the signature against this PyTorch.
  template <class Function>
  Redirection(Function* original, Function* observer) : replacement(reinterpret_cast<void*>(observer)) {
    Dl_info info{};
    if (dladdr(reinterpret_cast<void*>(original), &info) != 0 && info.dli_sname != nullptr) {
      symbol = info.dli_sname;
    }
  }
};

// Returns how many of them the libraries whose names start with `library` were found to call.
inline int redirect_calls(std::string_view library, const std::vector<Redirection>& redirections) {
  int found = 0;
  for (const auto& object : binary::loaded_objects()) {
    if (!object.file_name().starts_with(library)) continue;
    binary::rebind_calls(object, [&](const char* symbol) -> void* {
      const auto match =
          std::ranges::find_if(redirections, [&](auto& one) { return std::strcmp(one.symbol, symbol) == 0; });
      if (match == redirections.end()) return nullptr;
      ++found;
      return match->replacement;
    });
  }
  return found;
}

}  // namespace cuprit::adapter
