#include "record/ledger.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace cuprit::record {
namespace {

TEST(Ledger, RefusesWhatPassesTheCapacityOfThatCard) {
  Ledger ledger(nullptr);
  EXPECT_TRUE(ledger.take(0, 60, 100));
  EXPECT_FALSE(ledger.take(0, 41, 100));
  EXPECT_FALSE(ledger.take(0, INT64_MAX, 100));
  EXPECT_TRUE(ledger.take(1, 100, 100));
  ledger.give_back(0, 1);
  EXPECT_TRUE(ledger.take(0, 41, 100));
}

TEST(Ledger, AKilledProcessGivesItsShareBack) {
  const int file = memfd_create("ledger", 0);
  ASSERT_EQ(ftruncate(file, Ledger::kFileSize), 0);
  const std::string path = "/proc/self/fd/" + std::to_string(file);
  const pid_t child = fork();
  if (child == 0) {
    Ledger theirs(path.c_str());
    theirs.take(0, 70, 100);
    std::raise(SIGSTOP);
  }
  waitpid(child, nullptr, WUNTRACED);

  Ledger ours(path.c_str());
  EXPECT_FALSE(ours.take(0, 31, 100));
  EXPECT_THAT(ours.shares(0), testing::ElementsAre(testing::FieldsAre(child, 70)));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  EXPECT_TRUE(ours.take(0, 100, 100));
}

}  // namespace
}  // namespace cuprit::record
