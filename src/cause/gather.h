#pragma once

#include <filesystem>

#include "cause/evidence.h"

namespace cuprit::cause {

// Throws if a process's file has a format that this release cannot read.
Evidence gather(const record::Job& job, const std::filesystem::path& recording);

}  // namespace cuprit::cause
