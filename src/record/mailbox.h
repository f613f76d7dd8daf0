// Host memory that the guard's kernels write, so that what they saw outlives a dead context.
// Compiled by nvcc too. Part of the recording format: see format.h before changing a layout.
#pragma once

#include <cstdint>

namespace cuprit::record {

// Offset of a blob (text, a frame or a stack) in the process's recording. 0 is "none".
using BlobId = std::uint32_t;

constexpr int kMaxRank = 8;
constexpr int kMarkerSlots = 32;

// Where in the job something happened.
struct Site {
  BlobId stack;
  std::uint32_t step;  // optimizer updates completed before it
  std::uint32_t in_backward;
};

enum class Element : std::uint32_t { kInt64, kInt32, kByte, kDouble, kFloat, kHalf, kBFloat16 };

// What the checked tensor is to its operator.
enum class Role : std::uint32_t {
  kClassTarget,
  kBinaryInput,
  kBinaryTarget,
  kEmbeddingIndex,
  kIndex,
  kProbability,
  kWeight,     // finite and not negative
  kWeightRow,  // some entry of each row is positive
  kAssertion,  // not zero
};

struct Check {
  const void* data;
  std::int64_t sizes[kMaxRank];
  std::int64_t strides[kMaxRank];
  std::int64_t row_length;  // for kWeightRow, whose rows' first entries are the elements above
  std::int64_t row_stride;
  double low;
  double high;  // inclusive
  std::int64_t ignored;
  std::int64_t dimension;  // the dimension being indexed
  std::uint32_t has_ignored;
  std::uint32_t rank;
  Element element;
  Role role;
  BlobId operation;
  Site site;
  const void* stream;
  std::uint64_t call;  // counts checked operators; one operator's checks share a number
};

struct BadValue {
  Check check;
  double value;
  std::int64_t integer_value;  // exact, where a double would round
  std::int64_t position;
  std::int64_t scanned;
  std::int64_t offenders;
  std::int64_t equal_to_value;
  std::int64_t equal_to_ignored;
  double smallest;
  double largest;
};

struct Launch {
  BlobId kernel;
  BlobId library;  // 0 for PyTorch's own kernels
  Site site;
  std::uint32_t grid[3];
  std::uint32_t block[3];
  std::uint32_t shared_bytes;
};

// One per stream: the kernel that has started there and not finished.
struct Marker {
  Launch launch;
  std::uint32_t running;
};

struct Mailbox {
  std::uint32_t claimed;
  std::uint32_t complete;  // set after bad_value is written and fenced
  std::uint32_t survived;  // the stream went on past the operator, so the value did no harm
  std::uint32_t unused;
  BadValue bad_value;
  Marker markers[kMarkerSlots];
};

constexpr unsigned kMailboxPageSize = 4096;
static_assert(sizeof(Mailbox) <= kMailboxPageSize);

}  // namespace cuprit::record
