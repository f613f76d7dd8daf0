// How much of each card every process of a job holds, so that they share its capacity.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "record/format.h"

namespace cuprit::record {

// Kept in a memory file. A process locks its row's byte, which the kernel releases however the process ends,
// so a killed one gives its share back.
class Ledger {
 public:
  struct Share {
    int pid;
    std::int64_t bytes;
  };

  static constexpr std::size_t kFileSize = sizeof(std::int64_t) * kMaxDevices * (kMaxProcesses + 1);

  // Without a usable `path` the process keeps a ledger of its own.
  explicit Ledger(const char* path);
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger();

  // Takes `bytes` unless the card's total would pass `capacity`.
  bool take(int card, std::int64_t bytes, std::int64_t capacity);
  void give_back(int card, std::int64_t bytes);
  std::int64_t used(int card);
  std::vector<Share> shares(int card);

 private:
  struct Table;
  class Exclusive;

  std::vector<Share> locked_shares(int card) const;

  std::mutex mutex_;
  int file_;
  Table* table_;
  int row_ = -1;
};

}  // namespace cuprit::record
