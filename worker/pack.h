#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace shoal {

// The arguments and flags of `shoal pack`, by their names.
struct PackOptions {
  std::string source;  // A folder with a subfolder for each class, or a .lst.
  std::string output;  // OUT.rec
  std::string root;    // Where the paths of the .lst start; by default its own folder.
  // Without these two, each file's bytes are stored as they are.
  std::optional<int> resize;
  std::optional<int> quality;
  std::optional<int> num_thread;
  int64_t max_corrupt_images = 0;
  std::optional<uint64_t> seed;  // A folder is always shuffled, and a .lst only if this is given.
};

// Writes OUT.rec, OUT.idx and for a folder OUT.lst, or on failure none of them. Throws UsageError
// for a wrong call, and Error otherwise.
void Pack(const PackOptions& options);

}  // namespace shoal
