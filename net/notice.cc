#include "net/notice.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <sstream>

#include <shoal/engine/error.h>

#include "net/variables.h"

namespace shoal {
namespace {

// In the order of Notice::Kind.
constexpr std::array<std::string_view, 6> kPrefixes = {
    "shoal: error: ",         "shoal: stopped: ",
    "shoal: joined: worker ", "shoal: snapshots: process ",
    "shoal: interrupted: ",   "shoal: aborted: "};

}  // namespace

std::string Tame(std::string message) {
  constexpr size_t kKeptBytes = 2000;
  if (message.size() > 2 * kKeptBytes)
    message.replace(kKeptBytes, message.size() - 2 * kKeptBytes, " ... ");
  std::ranges::replace_if(
      message, [](unsigned char c) { return std::iscntrl(c) != 0; }, '?');
  return message;
}

std::optional<Notice> Notice::Parse(std::string_view line) {
  for (size_t kind = 0; kind < kPrefixes.size(); ++kind) {
    if (line.starts_with(kPrefixes[kind])) {
      return Notice{static_cast<Kind>(kind), std::string(line.substr(kPrefixes[kind].size()))};
    }
  }
  return std::nullopt;
}

std::string Notice::Format() const {
  std::string formatted;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    formatted += StrCat(kPrefixes[static_cast<size_t>(kind)], line, '\n');
  }
  return formatted;
}

void Notice::Print() const { std::fputs(Notice{kind, Tame(text)}.Format().c_str(), stderr); }

void Notice::TellSupervisor() const {
  if (ReadVariable(kSupervisedVariable) != "1") return;
  // Over a progress bar, which another thread may have drawn.
  const char* start = isatty(STDERR_FILENO) != 0 ? "\r\033[K" : "";
  std::fputs((start + Notice{kind, Tame(text)}.Format()).c_str(), stderr);
}

}  // namespace shoal
