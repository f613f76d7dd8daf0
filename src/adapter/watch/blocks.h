// The allocator's live blocks and who made them.
#pragma once

#include <cstdint>

#include "record/format.h"

namespace cuprit::adapter {

struct Block {
  std::int64_t bytes;
  std::uint64_t serial;  // counts the device's allocations
  record::Site site;
  std::uint32_t modules;
  record::Kind kind;
  bool held_by_python;
  bool broadcast;
  record::Shape shape;
};

// Throws if this PyTorch's allocator cannot be observed.
void watch_blocks();

}  // namespace cuprit::adapter
