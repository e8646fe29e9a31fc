#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace shoal::launch {

// The flags that a TOML or INI file gives `command`, which is one of its parent's subcommands:
// those before the first section, and those in the command's own. Throws UsageError.
std::vector<std::string> ReadConfigFile(const std::filesystem::path& path, const CLI::App& command);

// The values of `flag` in the words, as FLAG VALUE or FLAG=VALUE.
std::vector<std::string> FindValues(std::span<const std::string> words, const std::string& flag);

// The last value that a file gives a flag, such as "kv-store", of a command that another process
// will run. Faults in the file are left for that process to report, and so is a pipe.
std::optional<std::string> PeekAtConfigFile(const std::filesystem::path& path,
                                            const std::string& command, const std::string& flag);

}  // namespace shoal::launch
