#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace shoal::launch {

// The flags that a TOML or INI file gives `command`, which is one of its parent's subcommands:
// those before the first section, and those in the command's own. Throws UsageError.
std::vector<std::string> ReadConfigFile(const std::filesystem::path& path, const CLI::App& command);

}  // namespace shoal::launch
