// Recognises allocations that pile up.
#pragma once

#include <optional>

#include "cause/evidence.h"

namespace cuprit::cause {

// Fewer live results of one line are no pile: a shared encoder runs a few times in one forward pass.
constexpr std::uint32_t kMinRepeats = 6;

struct Leak {
  const Holder* largest = nullptr;
  std::int64_t bytes = 0;       // kept from rounds that are over
  std::int64_t with_graph = 0;  // of those, the bytes that autograd holds
  std::uint32_t rounds = 0;
  bool counted_in_steps = false;  // optimizer steps; otherwise repetitions of a line
  bool outlives_updates = false;  // or backward passes: firmer evidence than repetition alone
};

// Only a pile that is a real share of the memory, and without which the request would have fitted.
std::optional<Leak> find_leak(const MemoryFailure& failure);

}  // namespace cuprit::cause
