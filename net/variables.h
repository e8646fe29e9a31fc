#pragma once

#include <map>
#include <optional>
#include <string>

namespace shoal {

// From the environment, without the space around it. Empty if it is unset or blank.
std::optional<std::string> ReadVariable(const char* name);
// Throws, naming the variable, if it is set to anything but a number in the range.
std::optional<int> ReadInteger(const char* name, int least, int most);
// A copy of the whole environment, as it is.
std::map<std::string, std::string> ListVariables();

}  // namespace shoal
