// The host's memory, as the kernel and this process's control groups limit it.
#pragma once

#include <cstdint>
#include <string>

namespace cuprit::record {

struct HostMemory {
  std::int64_t total = 0;
  std::int64_t available = 0;      // within every limit
  std::int64_t cgroup_limit = 0;   // the tightest, or 0 when none is below `total`
  std::int64_t cgroup_kills = -1;  // processes killed for memory in this control group; -1 if unknown
  std::int64_t system_kills = 0;
};

// `root` stands for "/".
HostMemory read_host_memory(const std::string& root = "");

// The start of a small file, or nothing.
std::string read_small_file(const std::string& path);

}  // namespace cuprit::record
