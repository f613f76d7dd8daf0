// Records the failures that CUDA reports to the job. Every function returns the status that it was given.
#pragma once

namespace cuprit::guard {

void record_failure(int status, const char* call);

inline int observe(int status, const char* call) {
  if (status != 0) record_failure(status, call);
  return status;
}

// For a call that waited for a stream: success clears the work so far of suspicion.
int observe_wait(int status, const void* stream, const char* call);

// For a library's own status from creating a handle, which hides whether the context is full or dead.
int observe_handle(int status, const char* call);

// The out-of-memory status that this thread is about to read back has been accounted for.
void expect_out_of_memory();

// The device that this thread last asked for, whether or not it got a context there.
void note_wanted_device(int device);

}  // namespace cuprit::guard
