#pragma once

#include <optional>

#include "cause/report.h"

namespace cuprit::cli {

// The finding that says why there is no real GPU to run on, if there is none.
std::optional<cause::Finding> missing_gpu();

}  // namespace cuprit::cli
