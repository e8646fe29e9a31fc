#include "net/variables.h"

#include <unistd.h>

#include <cstdlib>

#include <shoal/engine/error.h>

#include "engine/text.h"

namespace shoal {

std::optional<std::string> ReadVariable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || Trim(value).empty()) return std::nullopt;
  return std::string(Trim(value));
}

std::optional<int> ReadInteger(const char* name, int least, int most) {
  const std::optional<std::string> text = ReadVariable(name);
  if (!text) return std::nullopt;
  const std::optional<int> value = ParseNumber<int>(*text);
  Require(value && least <= *value && *value <= most, name, " is '", *text,
          "'; expected a whole number from ", least, " to ", most);
  return value;
}

std::map<std::string, std::string> ListVariables() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t sign = text.find('=');
    if (sign != std::string_view::npos)
      variables.emplace(text.substr(0, sign), text.substr(sign + 1));
  }
  return variables;
}

}  // namespace shoal
