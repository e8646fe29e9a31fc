#pragma once

#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "engine/text.h"
#include "worker/usage_error.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

// How Shoal reads flags, on top of CLI11. That library is slow to compile, so it stays out of here.
namespace shoal::launch {

template <class T>
struct Unwrapped {
  using type = T;
};
template <class T>
struct Unwrapped<std::optional<T>> {
  using type = T;
};

// A handle to a flag of a FlagParser.
class Flag {
 public:
  explicit Flag(CLI::Option& option) : option_(&option) {}

  void MakeRequired();

 private:
  CLI::Option* option_;
};

// A handle to the flags of one command of a FlagParser, whose Parse writes to the fields. `names`
// is like "-n,--num-workers", or has no dash for a positional argument.
class Flags {
 public:
  explicit Flags(CLI::App& command) : command_(&command) {}

  // The heading, in --help, of the flags that follow.
  void StartGroup(const std::string& heading);

  Flag AddValue(const std::string& names, const char* value_name,
                const std::function<void(const std::string&)>& read, const std::string& help,
                const std::string& shown_default = "");
  Flag AddText(const std::string& names, const char* value_name, std::string& field,
               const std::string& help);
  // One of Shoal's own words, in any letter case.
  void AddKeyword(const std::string& names, const char* value_name, std::string& field,
                  const std::string& help);
  void AddRepeated(const std::string& names, const char* value_name,
                   std::vector<std::string>& field, const std::string& help);

  // Reads a number more strictly than CLI11, for which 010 is 8 and -1 is a large seed.
  template <class Field, class T = typename Unwrapped<Field>::type>
  Flag AddNumber(const std::string& names, Field& field, const std::string& help,
                 T least = std::numeric_limits<T>::lowest(),
                 T most = std::numeric_limits<T>::max()) {
    constexpr bool kWhole = std::is_integral_v<T>;
    const std::string flag = names.substr(names.rfind(',') + 1);
    const auto read = [&field, flag, least, most](const std::string& text) {
      const std::optional<T> value = ParseNumber<T>(text);
      RequireUsage(value && std::isfinite(*value), flag, " is '", text, "'; expected a ",
                   kWhole ? "whole number" : "number", std::is_signed_v<T> ? "" : " from 0 up");
      RequireUsage(least <= *value && *value <= most, flag, " is ", text, "; expected ", least,
                   " to ", most);
      field = *value;  // NOLINT(bugprone-optional-value-conversion): only some are optional.
    };
    std::string shown_default;
    if constexpr (std::is_same_v<Field, T>) shown_default = StrCat(field);
    return AddValue(names, kWhole ? "N" : "X", read, help, shown_default);
  }

  // May be followed by 0 or 1, as in MXNet's scripts.
  void AddSwitch(const std::string& name, bool& field, const std::string& help);

  // These take no value.
  void AddFlag(const std::string& name, bool& field, const std::string& help);
  void AddAction(const std::string& name, const std::function<void()>& action,
                 const std::string& help);
  void AddIgnored(const std::string& name, const std::string& help);

 private:
  CLI::App* command_;
};

// A program's commands, of which a call names at most one.
class FlagParser {
 public:
  FlagParser(const std::string& program, const std::string& help, const std::string& version);
  ~FlagParser();

  // The command also takes --config. `example` is what follows its name.
  Flags AddCommand(const std::string& name, const std::string& help, const std::string& example);
  Flags AddHiddenCommand(const std::string& name, const std::string& help);
  // The end of the program's --help. A hidden command that is added later would inherit it.
  void SetFooter(const std::string& text);

  // Returns the text to print instead, if the words ask for help or the version. Throws UsageError.
  std::optional<std::string> Parse(std::vector<std::string> words);
  bool Found(const std::string& command) const;

 private:
  std::unique_ptr<CLI::App> app_;
};

}  // namespace shoal::launch
