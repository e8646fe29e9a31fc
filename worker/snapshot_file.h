#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <shoal/engine/error.h>

#include "net/payload.h"

// The container of a snapshot's manifest and parts: named bytes under a checksum. docs/recovery.md
// gives the layout.
namespace shoal {

using SnapshotEntries = std::map<std::string, protocol::Payload>;

// The file is missing, torn or corrupt. Any other error may pass, and says nothing about the file.
class DamageError : public Error {
 public:
  using Error::Error;
};

// Blocks until it is on disk. On failure `path` is left as it was.
void WriteSnapshotFile(const std::filesystem::path& path, const SnapshotEntries& entries);

// The entries are views of the mapped file. The first reads it all, to check it, and the second is
// for a file that has been checked.
SnapshotEntries CheckSnapshotFile(const std::filesystem::path& path);
SnapshotEntries MapSnapshotFile(const std::filesystem::path& path);

}  // namespace shoal
