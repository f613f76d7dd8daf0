// The commands. Each returns its exit status, and throws for a bad call.
#pragma once

#include <string>
#include <vector>

namespace cuprit::cli {

struct RunOptions {
  std::vector<std::string> command;
  std::string virtual_card;
  std::string memory;
  std::string record;
  std::string json;
  bool no_guard = false;
};

// Once the job has started, it ends the process as the job ended, and does not return.
int run(const RunOptions& options);

int report(const std::string& folder, const std::string& json);

int cards(const std::string& json);

}  // namespace cuprit::cli
