// Where in the job the calling thread is, as far as the guard can tell.
#pragma once

#include <atomic>

#include "guard/api.h"

namespace cuprit::guard {

inline std::atomic<Locator> attached_locator{nullptr};

inline record::Site current_site(bool exact = true) {
  const Locator locator = attached_locator.load(std::memory_order_relaxed);
  return locator != nullptr ? locator(exact) : record::Site{};
}

}  // namespace cuprit::guard
