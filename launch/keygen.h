#pragma once

#include <string>

namespace shoal::launch {

// The argument of `shoal keygen`.
struct KeygenOptions {
  std::string file;
};

// Writes a new key to a new file that only its owner can read. Throws if the file exists.
void Keygen(const KeygenOptions& options);

}  // namespace shoal::launch
