// The limits on a launch's shape, which are the same on every card since compute capability 3.0.
#pragma once

#include <cstdint>

#include "record/mailbox.h"

namespace cuprit::record {

constexpr std::uint32_t kMaxGrid[3] = {0x7fffffff, 65535, 65535};
constexpr std::uint32_t kMaxBlock[3] = {1024, 1024, 64};
constexpr std::uint32_t kMaxThreadsPerBlock = 1024;
constexpr std::uint32_t kDefaultSharedBytes = 48 << 10;

enum class LaunchShape { kValid, kEmpty, kGridTooLarge, kBlockTooLarge };

inline LaunchShape judge_launch(const Launch& launch) {
  for (int axis = 0; axis < 3; ++axis) {
    if (launch.grid[axis] == 0 || launch.block[axis] == 0) return LaunchShape::kEmpty;
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (launch.grid[axis] > kMaxGrid[axis]) return LaunchShape::kGridTooLarge;
    if (launch.block[axis] > kMaxBlock[axis]) return LaunchShape::kBlockTooLarge;
  }
  const bool too_many = launch.block[0] * launch.block[1] * launch.block[2] > kMaxThreadsPerBlock;
  return too_many ? LaunchShape::kBlockTooLarge : LaunchShape::kValid;
}

}  // namespace cuprit::record
