// Where the job is: its Python line, its step, and for a backward operator the forward line.
#pragma once

#include <cstdint>

#include "record/mailbox.h"

namespace cuprit::adapter {

struct Whereabouts {
  record::Site site;
  std::uint32_t modules;  // tells apart the layers that share a line
  bool for_graph;         // in a forward operator that autograd records
};

Whereabouts whereabouts();

// The guard's Locator.
record::Site locate(bool exact) noexcept;

void count_steps();

}  // namespace cuprit::adapter
