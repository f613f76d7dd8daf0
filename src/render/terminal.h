// A report in the shape of a compiler's diagnostics.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "cause/report.h"

namespace cuprit::render {

struct TerminalStyle {
  bool colour = false;
  std::filesystem::path source_folder;  // what relative file names start from
};

std::string terminal_text(const cause::Report& report, const TerminalStyle& style);

// Shows control characters and bytes that are not UTF-8 as escapes, so that the job's text cannot drive the
// terminal.
std::string printable(std::string_view text);

}  // namespace cuprit::render
