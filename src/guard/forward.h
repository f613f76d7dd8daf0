// Finds the function that a hooked call would have reached without the guard.
#pragma once

#include <atomic>
#include <cstdint>

namespace cuprit::guard {

struct Route {
  void* target = nullptr;
  bool trusted = false;  // the caller is PyTorch or NVIDIA, whose launches need no markers
};

// One per hook. A process may hold several CUDA runtimes, so the answer depends on who calls.
class Forward {
 public:
  explicit constexpr Forward(const char* symbol) : symbol_(symbol) {}

  Route route(const void* caller) {
    const auto address = reinterpret_cast<std::uintptr_t>(caller);
    for (const Entry& entry : entries_) {
      const std::uintptr_t end = entry.end.load(std::memory_order_acquire);
      if (end == 0) break;
      if (address < end && address >= entry.begin) return entry.route;
    }
    return resolve(caller);
  }

 private:
  struct Entry {
    std::uintptr_t begin = 0;
    std::atomic<std::uintptr_t> end{0};
    Route route;
  };

  static constexpr unsigned kMaxCallers = 64;

  Route resolve(const void* caller);

  const char* symbol_;
  std::atomic<unsigned> used_{0};
  Entry entries_[kMaxCallers];
};

// cudaErrorInitializationError, for a caller that found a hook by name when there is no CUDA behind it.
constexpr int kNothingToCall = 3;

template <class Function>
struct Forwarded : Route {
  template <class... Arguments>
  int operator()(Arguments... arguments) const {
    return target != nullptr ? reinterpret_cast<Function*>(target)(arguments...) : kNothingToCall;
  }
};

// The C library's dlsym, which the guard hides.
void* plain_dlsym(void* handle, const char* symbol);

using Dlsym = void* (*)(void*, const char*) noexcept;
Dlsym next_dlsym();

}  // namespace cuprit::guard

// Inside the hook `symbol`, declares `next`: a callable for the original.
#define CUPRIT_FORWARD(symbol)                              \
  static constinit cuprit::guard::Forward forward(#symbol); \
  const cuprit::guard::Forwarded<decltype(symbol)> next { forward.route(__builtin_return_address(0)) }
