#include "binary/fatbin.h"

#include <gmock/gmock.h>

#include <cstdint>
#include <cstring>
#include <vector>

namespace cuprit::binary {
namespace {

constexpr std::uint32_t kPtx = 1;
constexpr std::uint32_t kMachineCode = 2;

std::vector<std::byte> fatbin(const std::vector<std::pair<std::uint32_t, std::uint32_t>>& images) {
  std::vector<std::uint32_t> words{0xba55ed50, 0x100001, static_cast<std::uint32_t>(images.size() * 40), 0};
  for (const auto& [kind, capability] : images) {
    words.insert(words.end(), {kind, 32, 8, 0, 0, 0, 0, capability, 0, 0});
  }
  std::vector<std::byte> bytes(words.size() * 4);
  std::memcpy(bytes.data(), words.data(), bytes.size());
  return bytes;
}

TEST(Fatbin, MachineCodeRunsOnLaterCardsOfItsGeneration) {
  const auto binary = fatbin({{kMachineCode, 75}, {kMachineCode, 86}});
  EXPECT_TRUE(may_run_on(binary, 75));
  EXPECT_TRUE(may_run_on(binary, 89));
  EXPECT_FALSE(may_run_on(binary, 70));
  EXPECT_FALSE(may_run_on(binary, 80));
  EXPECT_FALSE(may_run_on(binary, 90));
}

TEST(Fatbin, PtxRunsOnEveryLaterCard) {
  EXPECT_TRUE(may_run_on(fatbin({{kPtx, 75}}), 120));
  EXPECT_FALSE(may_run_on(fatbin({{kPtx, 75}}), 61));
}

TEST(Fatbin, ATruncatedOneIsGivenTheBenefitOfTheDoubt) {
  const auto whole = fatbin({{kMachineCode, 90}});
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(may_run_on(std::vector(whole.begin(), whole.begin() + static_cast<long>(size)), 75)) << size;
  }
}

}  // namespace
}  // namespace cuprit::binary
