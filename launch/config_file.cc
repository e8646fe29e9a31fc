#include "launch/config_file.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

#include "data/text_encoding.h"
#include "engine/text.h"
#include "worker/usage_error.h"

namespace shoal::launch {
namespace {

constexpr size_t kMostBytes = 1 << 20;

// Reads a pipe too, such as a shell's <(...).
std::string ReadText(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMostBytes + 1, 0);
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  RequireUsage(file.is_open() && !file.bad(), "cannot read --config ", path, ": ",
               std::strerror(errno));
  RequireUsage(text.size() <= kMostBytes, path, " is no config file: it is over ",
               FormatBytes(kMostBytes));
  RequireUsage(text.find('\0') == std::string::npos, path,
               " is binary or UTF-16; save it as UTF-8");
  std::ranges::replace(text, '\r', '\n');
  return std::string(WithoutByteOrderMark(text));
}

std::vector<CLI::ConfigItem> ParseItems(const std::string& text, char list_separator) {
  std::istringstream stream(text);
  return CLI::ConfigTOML().arrayDelimiter(list_separator)->from_config(stream);
}

std::string SectionOf(const CLI::ConfigItem& item) {
  return ToLower(Trim(CLI::detail::join(item.parents, ".")));
}

// "kv-store" for "--KV_store".
std::string LongName(const std::string& key) {
  std::string name = ToLower(key.substr(std::min(key.size(), key.find_first_not_of('-'))));
  std::ranges::replace(name, '_', '-');
  return name;
}

// Whether the item is for `command`. Throws for a section that is no command's.
bool IsFor(const CLI::ConfigItem& item, const CLI::App& command,
           const std::filesystem::path& path) {
  if (item.name == "++" || item.name == "--") return false;  // The ends of a section.
  if (item.parents.empty()) return true;
  const std::string section = SectionOf(item);
  std::vector<std::string> known;
  for (const CLI::App* other : command.get_parent()->get_subcommands({}))
    if (!other->get_group().empty()) known.push_back(other->get_name());
  RequireUsage(std::ranges::count(known, section) > 0, path, " has '", item.fullname(), "', but '",
               section, "' is not a command; ", SuggestName(section, known));
  return section == command.get_name();
}

const CLI::Option& FindOption(const std::string& key, const CLI::App& command,
                              const std::filesystem::path& path) {
  const std::string name = LongName(key);
  std::vector<std::string> known;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& long_name : option->get_lnames()) {
      if (long_name == "config" || long_name == "help") continue;
      if (long_name == name || option->check_sname(key)) return *option;
      known.push_back(long_name);
    }
  }
  throw UsageError(StrCat(path, " has '", key, "', which is no flag of ", command.get_name(), "; ",
                          SuggestName(name, known)));
}

}  // namespace

std::vector<std::string> ReadConfigFile(const std::filesystem::path& path,
                                        const CLI::App& command) {
  const std::string text = ReadText(path);
  // By default CLI11 cuts a value at commas and spaces, which only a flag that repeats wants.
  const std::vector<CLI::ConfigItem> wholes = ParseItems(text, '\n');
  const std::vector<CLI::ConfigItem> lists = ParseItems(text, ',');
  std::vector<std::string> words;
  for (size_t i = 0; i < wholes.size(); ++i) {
    const CLI::ConfigItem& item = wholes[i];
    RequireUsage(!item.name.starts_with('['), path, " has more on the line of ", item.name,
                 "; a section's name stands alone");
    // CLI11 takes a line without = for a name, and what comes before a dot for a section.
    RequireUsage(item.fullname().find(':') == std::string::npos &&
                     item.name.find_first_of(" \t") == std::string::npos,
                 path, " has the line '", item.fullname(),
                 "'; expected NAME = VALUE, or # before a comment");
    if (!IsFor(item, command, path)) continue;
    const CLI::Option& option = FindOption(item.name, command, path);
    const bool repeats = option.get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll;
    RequireUsage(repeats || item.inputs.size() == 1, path, " gives '", item.name, "' ",
                 item.inputs.size(), " values; expected one");
    for (const std::string& value : (repeats ? lists.at(i) : item).inputs) {
      // A name alone arrives as "true".
      RequireUsage(!value.empty() && (value != "true" || option.get_expected_min() == 0), path,
                   " gives '", item.name, "' no value");
      RequireUsage(value.front() != '[' || value.find(']') != std::string::npos, path, " gives '",
                   item.name, "' a list that does not end on its line");
      RequireUsage(value.front() != '~', path, " gives '", item.name,
                   "' a path from ~, which only a shell knows; write it out");
      RequireUsage(value.front() != '"' && value.front() != '\'', path, " gives '", item.name,
                   "' a value with no closing quote, or with a # in it");
      words.push_back(StrCat("--", option.get_lnames().front(), "=", value));
    }
  }
  return words;
}

std::vector<std::string> FindValues(std::span<const std::string> words, const std::string& flag) {
  const std::string joined = flag + "=";
  std::vector<std::string> values;
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == flag && i + 1 < words.size()) {
      values.push_back(words[++i]);
    } else if (words[i].starts_with(joined)) {
      values.push_back(words[i].substr(joined.size()));
    }
  }
  return values;
}

std::optional<std::string> PeekAtConfigFile(const std::filesystem::path& path,
                                            const std::string& command, const std::string& flag) {
  std::optional<std::string> value;
  try {
    if (!std::filesystem::is_regular_file(path)) return std::nullopt;
    for (const CLI::ConfigItem& item : ParseItems(ReadText(path), '\n')) {
      const bool applies = item.parents.empty() || SectionOf(item) == command;
      if (applies && LongName(item.name) == flag && !item.inputs.empty())
        value = item.inputs.back();
    }
  } catch (const std::exception&) {
    return std::nullopt;
  }
  return value;
}

}  // namespace shoal::launch
