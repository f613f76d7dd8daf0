// The job's side of the recording. One instance per process, in libcuprit_record.so, shared by the guard, the
// virtual GPU and the adapter. Those bring their own C++ runtimes, so only plain types cross this interface.
// Nothing here throws or fails: without a file, a process records into private memory.
#pragma once

#include <cstddef>
#include <string_view>

#include "record/format.h"

#define CUPRIT_EXPORT extern "C" __attribute__((visibility("default")))

// Opened on first use. A forked child gets a recording of its own.
CUPRIT_EXPORT cuprit::record::Process* cuprit_process();

// A page for the guard's kernels to write, which `cuprit run` copies into the recording.
CUPRIT_EXPORT cuprit::record::Mailbox* cuprit_mailbox();

// Equal bytes get one id. Returns 0 when the recording is full; some room is kept for `urgent` blobs.
CUPRIT_EXPORT cuprit::record::BlobId cuprit_blob(const void* bytes, std::size_t size, bool urgent);

CUPRIT_EXPORT void cuprit_record_limitation(const char* reason);
CUPRIT_EXPORT void cuprit_record_python_exit(const char* json);

namespace cuprit::record {

inline BlobId text(std::string_view value) { return cuprit_blob(value.data(), value.size(), false); }

// For describing a fault.
inline BlobId urgent_text(std::string_view value) { return cuprit_blob(value.data(), value.size(), true); }

}  // namespace cuprit::record
