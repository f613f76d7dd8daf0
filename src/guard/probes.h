// Queues the guard's kernels. Nothing here waits for the device, and a failure only loses the evidence.
#pragma once

#include <cuda.h>

#include "record/mailbox.h"

namespace cuprit::guard {

// Loads the kernels into the device's primary context. Best done early: it is not allowed during a capture.
void prepare_probes(int device);

// While one lives, work queued on the stream is bracketed, so that the mailbox names it if it never finishes.
class Bracket {
 public:
  Bracket(const record::Launch& launch, CUstream stream);
  Bracket(const Bracket&) = delete;
  Bracket& operator=(const Bracket&) = delete;
  ~Bracket();

 private:
  CUstream stream_;
  int device_;
  bool open_;
};

}  // namespace cuprit::guard
