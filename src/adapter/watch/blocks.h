// The allocator's live blocks and who made them.
#pragma once

#include <cstdint>

#include "adapter/watch/sites.h"
#include "record/format.h"

namespace cuprit::adapter {

struct Block {
  std::int64_t bytes;
  std::uint64_t serial;  // counts the device's allocations
  Whereabouts made;
  record::Kind kind;
  bool held_by_python;
  bool broadcast;
  record::Shape shape;
};

// Throws if this PyTorch's allocator cannot be observed.
void watch_blocks();

}  // namespace cuprit::adapter
