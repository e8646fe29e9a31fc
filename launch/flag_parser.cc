#include "launch/flag_parser.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <iterator>

#include "launch/config_file.h"

namespace shoal::launch {
namespace {

// Puts the flags from the files of --config before the rest, which so override them.
void ExpandConfigFiles(const CLI::App& app, std::vector<std::string>& words) {
  const auto named = app.get_subcommands([&](const CLI::App* command) {
    return !words.empty() && command->check_name(words.front());
  });
  if (named.empty()) return;
  std::vector<std::string> flags;
  const std::span own(words.begin(), std::ranges::find(words, "--"));
  for (const std::string& file : FindValues(own, "--config")) {
    std::ranges::move(ReadConfigFile(file, *named.front()), std::back_inserter(flags));
  }
  words.insert(words.begin() + 1, flags.begin(), flags.end());
}

// CLI11's own message lists every word that it did not expect, and suggests nothing.
void RejectUnknownWords(const CLI::App& app) {
  const std::vector<std::string> unknown = app.remaining();
  if (unknown.empty()) return;
  const std::string& word = unknown.front();
  std::vector<std::string> known;
  if (word.starts_with('-')) {
    for (const CLI::Option* option : app.get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
    const std::string flag = word.substr(0, word.find('='));
    throw UsageError(
        StrCat(app.get_name(), " has no flag '", flag, "'; ", SuggestName(flag, known)));
  }
  for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  RequireUsage(known.empty(), "'", word, "' is not a command; ", SuggestName(word, known));
  throw UsageError(StrCat(app.get_name(), " did not expect '", word, "'",
                          app.get_name() == "launch" ? "; put -- before the command" : ""));
}

// An empty text would pass for a flag that was not given, as after --model-prefix "$UNSET".
std::string NonEmpty(const std::string& names, const std::string& text) {
  RequireUsage(!text.empty(), names, " is empty");
  return text;
}

}  // namespace

void Flag::MakeRequired() { option_->default_str("")->required(); }

void Flags::StartGroup(const std::string& heading) { command_->option_defaults()->group(heading); }

Flag Flags::AddValue(const std::string& names, const char* value_name,
                     const std::function<void(const std::string&)>& read, const std::string& help,
                     const std::string& shown_default) {
  CLI::Option* option = command_->add_option_function<std::string>(names, read, help);
  return Flag(*option->type_name(value_name)->default_str(shown_default));
}

Flag Flags::AddText(const std::string& names, const char* value_name, std::string& field,
                    const std::string& help) {
  const auto read = [&field, names](const std::string& text) { field = NonEmpty(names, text); };
  return AddValue(names, value_name, read, help, field);
}

void Flags::AddKeyword(const std::string& names, const char* value_name, std::string& field,
                       const std::string& help) {
  const auto read = [&field, names](const std::string& text) {
    field = ToLower(NonEmpty(names, text));
  };
  AddValue(names, value_name, read, help, field);
}

void Flags::AddRepeated(const std::string& names, const char* value_name,
                        std::vector<std::string>& field, const std::string& help) {
  command_->add_option(names, field, help + "; may be repeated")
      ->type_name(value_name)
      ->allow_extra_args(false)
      ->take_all();
}

void Flags::AddSwitch(const std::string& name, bool& field, const std::string& help) {
  const auto read = [&field, name](const std::string& text) {
    const std::string word = ToLower(text);
    field = word.empty() || word == "1" || word == "true";
    RequireUsage(field || word == "0" || word == "false", name, " is '", text,
                 "'; expected 0, 1 or nothing");
  };
  command_->add_option_function<std::string>(name, read, help)->expected(0, 1)->type_name("[0|1]");
}

void Flags::AddFlag(const std::string& name, bool& field, const std::string& help) {
  command_->add_flag(name, field, help);
}

void Flags::AddAction(const std::string& name, const std::function<void()>& action,
                      const std::string& help) {
  command_->add_flag_callback(name, action, help);
}

void Flags::AddIgnored(const std::string& name, const std::string& help) {
  command_->add_flag(name)->description(help);
}

FlagParser::FlagParser(const std::string& program, const std::string& help,
                       const std::string& version)
    : app_(std::make_unique<CLI::App>(help, program)) {
  app_->set_version_flag("--version", version);
  app_->allow_extras()->require_subcommand(0, 1);
  // As in MXNet's scripts, a later flag overrides an earlier one.
  app_->option_defaults()->take_last();
}

FlagParser::~FlagParser() = default;

Flags FlagParser::AddCommand(const std::string& name, const std::string& help,
                             const std::string& example) {
  CLI::App& command = *app_->add_subcommand(name, help);
  command.footer(StrCat("Example:\n  ", app_->get_name(), " ", name, " ", example));
  command.add_option("--config", "Flags as lines of NAME = VALUE; those given here win")
      ->type_name("FILE");
  return Flags(command);
}

Flags FlagParser::AddHiddenCommand(const std::string& name, const std::string& help) {
  return Flags(*app_->add_subcommand(name, help)->group(""));
}

void FlagParser::SetFooter(const std::string& text) { app_->footer(text); }

std::optional<std::string> FlagParser::Parse(std::vector<std::string> words) {
  ExpandConfigFiles(*app_, words);
  std::reverse(words.begin(), words.end());
  std::optional<std::string> complaint;
  try {
    app_->parse(words);
  } catch (const CLI::CallForHelp&) {
    return app_->help();
  } catch (const CLI::CallForVersion& version) {
    return StrCat(version.what(), '\n');
  } catch (const CLI::ParseError& error) {
    complaint = error.what();
  }
  // A misspelt flag comes first, since it is often why another is missing.
  RejectUnknownWords(*app_);
  for (const CLI::App* command : app_->get_subcommands()) RejectUnknownWords(*command);
  RequireUsage(!complaint, complaint.value_or(""), "; see --help");
  return std::nullopt;
}

bool FlagParser::Found(const std::string& command) const { return app_->got_subcommand(command); }

}  // namespace shoal::launch
