#pragma once

#include <map>
#include <string>

namespace shoal {

// Settings as text, spelled as in MXNet's symbol files: {{"kernel", "(3, 3)"}}.
using Attributes = std::map<std::string, std::string>;

// Describes one setting of an operator or optimizer.
struct SettingInfo {
  std::string name;
  std::string type;
  bool required = false;
  std::string default_value;
  std::string help;
};

}  // namespace shoal
