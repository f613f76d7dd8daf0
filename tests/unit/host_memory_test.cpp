#include "record/host_memory.h"

#include <gmock/gmock.h>

#include "scratch.h"

namespace cuprit::record {
namespace {

class Host : public testing::Test {
 protected:
  Host() {
    root.write("proc/meminfo", "MemTotal: 1000 kB\nMemFree: 1 kB\nMemAvailable: 800 kB\nSwapFree: 0 kB\n");
    root.write("proc/vmstat", "nr_free_pages 5\noom_kill 7\n");
  }

  Scratch root;
};

TEST_F(Host, WithoutALimitTheMachineCounts) {
  root.write("proc/self/cgroup", "0::/\n");
  root.write("sys/fs/cgroup/memory.max", "max\n");
  EXPECT_THAT(read_host_memory(root.path()), testing::FieldsAre(1024000, 819200, 0, -1, 7));
}

TEST_F(Host, AnAncestorsLimitBindsAndItsPageCacheIsFree) {
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/step/memory.events", "oom 3\noom_kill 2\n");
  root.write("sys/fs/cgroup/job/memory.max", "5000\n");
  root.write("sys/fs/cgroup/job/memory.current", "4000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "inactive_file 500\nactive_file 100\n");
  EXPECT_THAT(read_host_memory(root.path()), testing::FieldsAre(1024000, 1600, 5000, 2, 7));
}

TEST_F(Host, AContainerSeesItsVersion1GroupAtTheRoot) {
  root.write("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/abc\n0::/\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n");
  root.write("sys/fs/cgroup/memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n");
  EXPECT_THAT(read_host_memory(root.path()), testing::FieldsAre(1024000, 8000, 9000, 1, 7));
}

}  // namespace
}  // namespace cuprit::record
