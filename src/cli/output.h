// Where a command's results go.
#pragma once

#include <cstdio>
#include <string>

#include "cause/report.h"

namespace cuprit::cli {

constexpr int kFine = 0;
constexpr int kFaultFound = 1;
constexpr int kBadCall = 2;

// Throws if `--json`'s destination cannot be written, before any work is done. Changes nothing.
void require_writable(const std::string& json_path);

// To standard output for "-", and nowhere for "". Throws on failure.
void write_json(const std::string& json_path, const std::string& text);

void print_report(std::FILE* stream, const cause::Report& report, const std::string& source_folder);

void print_message(const std::string& message);

}  // namespace cuprit::cli
