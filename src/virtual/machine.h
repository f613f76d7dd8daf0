// The virtual cards as this process sees them: contexts, capacity and faults.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "record/cards.h"
#include "record/fork_safe.h"
#include "record/ledger.h"
#include "virtual/control.h"

namespace cuprit::virtual_gpu {

// Error codes, which the runtime and the driver share.
enum Status : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kInvalidConfiguration = 9,
  kMissingConfiguration = 52,
  kInvalidFunction = 98,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kNoKernelImage = 209,
  kInvalidHandle = 400,
  kNotFound = 500,
  kAssert = 710,
  kNotSupported = 801,
};

constexpr int kDriverVersion = 13090;

struct ThreadState {
  int device = 0;
  bool has_context = false;
  Status last_error = kSuccess;
  Rehearsal* rehearsal = nullptr;
};

ThreadState& this_thread();

class Machine {
 public:
  static Machine& get() { return record::PerProcess<Machine>::get(); }

  Machine();

  const record::Card& card() const { return choice_.card; }
  int card_count() const { return choice_.count; }
  record::Ledger& ledger() { return ledger_; }

  // Devices are the cards that CUDA_VISIBLE_DEVICES leaves, in its order. Valid after initialize().
  Status initialize();
  Status validate(int device);
  int device_count() const { return static_cast<int>(visible_.size()); }
  int card_of(int device) const { return visible_[device]; }

  bool has_context(int device) const { return contexts_[device]; }
  Status create_context(int device);

  // The start of a call that needs the current device's context. Reports a fault that the job has been told
  // of.
  Status enter();
  // The same for a call that waits for the device, and so learns of a fault.
  Status synchronize();
  // The start of a call that computes. `runs` is whether the kernel executes, which it does not after a
  // fault.
  Status begin_kernel(bool& runs);
  // A computation whose result only the adapter can supply.
  Status compute(const char* name);
  // A question about a kernel's machine code, which is not read. A nominal answer is given only where it can
  // just shape a launch that does nothing.
  Status inspect_kernel(const char* name);

  Status take(int device, std::int64_t bytes);
  void give_back(int device, std::int64_t bytes);
  std::int64_t free_bytes(int device);

  bool faulted() const { return fault_ != kSuccess; }
  void fault(Status status, const std::string& message = "");
  Status unsupported(const std::string& what);
  // The same but sticky, because few callers check a launch, and they would go on with memory that nothing
  // wrote.
  Status refuse(const std::string& what);
  // A kernel has been skipped with nobody to stand in for it, so moving bytes on the device is wasted work.
  bool values_are_lost() const { return values_are_lost_; }
  void expect_values() { expects_values_ = true; }

 private:
  Status deliver_fault();

  const record::CardChoice choice_;
  const bool deliver_early_;
  record::Ledger ledger_;
  std::mutex mutex_;
  std::atomic<bool> initialized_{false};
  std::vector<int> visible_;
  std::atomic<bool> contexts_[record::kMaxDevices] = {};
  std::atomic<bool> expects_values_{false};
  std::atomic<bool> values_are_lost_{false};
  std::atomic<Status> fault_{kSuccess};
  std::atomic<bool> delivered_{false};
  std::string fault_message_;
  std::set<std::string> reported_;
};

std::string bus_id(int card);
std::string uuid(int card);

}  // namespace cuprit::virtual_gpu
