#include "cli/output.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "render/terminal.h"

namespace cuprit::cli {
namespace {

[[noreturn]] void fail_to_write(const std::string& path, int error) {
  throw std::runtime_error(fmt::format("cannot write {}: {}", path, std::strerror(error)));
}

bool wants_colour(std::FILE* stream) {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(fileno(stream)) != 0 && (no_colour == nullptr || *no_colour == '\0') && terminal != nullptr &&
         std::strcmp(terminal, "dumb") != 0;
}

}  // namespace

void require_writable(const std::string& json_path) {
  if (json_path.empty() || json_path == "-") return;
  const auto path = std::filesystem::absolute(json_path);
  if (std::filesystem::is_directory(path)) fail_to_write(json_path, EISDIR);
  if (access((std::filesystem::exists(path) ? path : path.parent_path()).c_str(), W_OK) != 0) {
    fail_to_write(json_path, errno);
  }
}

void write_json(const std::string& json_path, const std::string& text) {
  if (json_path == "-") {
    if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
      fail_to_write("standard output", errno);
    }
  } else if (!json_path.empty() && !(std::ofstream(json_path) << text << std::flush)) {
    fail_to_write(json_path, errno);
  }
}

void print_report(std::FILE* stream, const cause::Report& report, const std::string& source_folder) {
  std::fputs(render::terminal_text(report, {wants_colour(stream), source_folder}).c_str(), stream);
}

void print_message(const std::string& message) {
  std::fprintf(stderr, "cuprit: %s\n", render::printable(message).c_str());
}

}  // namespace cuprit::cli
