// The variables that put cuprit's libraries into the job, and the memory files that they name.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "record/job.h"

namespace cuprit::cli {

class JobEnvironment {
 public:
  // Throws if the installation is incomplete.
  JobEnvironment(const record::Job& job, const std::filesystem::path& recording);

  const std::map<std::string, std::string>& variables() const { return variables_; }
  int mailboxes() const { return mailboxes_; }

 private:
  int share_memory(const char* variable, std::size_t size);

  std::map<std::string, std::string> variables_;
  int mailboxes_;
};

}  // namespace cuprit::cli
