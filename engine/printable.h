#pragma once

#include <fmt/format.h>

#include <string>

namespace shoal {

// A name from a file must not steer the terminal.
inline std::string Printable(const std::string& name) {
  std::string quoted = fmt::format("{:?}", name);
  return quoted.size() == name.size() + 2 ? name : quoted;
}

}  // namespace shoal
