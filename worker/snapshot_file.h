#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include <shoal/engine/error.h>

#include "data/atomic_file.h"
#include "net/payload.h"

// The container of a snapshot's manifest and parts: named bytes under a checksum. docs/recovery.md
// gives the layout.
namespace shoal {

using SnapshotEntries = std::map<std::string, protocol::Payload>;

// An entry whose name starts so names another such file, which belongs to the same snapshot.
constexpr std::string_view kOtherFileEntry = "file:";

// The file is missing, torn or corrupt. Any other error may pass, and says nothing about the file.
class DamageError : public Error {
 public:
  using Error::Error;
};

// Without Commit, `path` is left as it was.
class SnapshotFileWriter {
 public:
  explicit SnapshotFileWriter(const std::filesystem::path& path);

  void Add(const std::string& name, std::span<const std::byte> value);
  // Blocks until it is on disk.
  void Commit();

 private:
  void Write(std::span<const std::byte> bytes);

  AtomicFile file_;
  uint32_t checksum_ = 0;
};

// The same in one call.
void WriteSnapshotFile(const std::filesystem::path& path, const SnapshotEntries& entries);

// The entries are views of the mapped file. The first reads it all, to check it, and the second is
// for a file that has been checked.
SnapshotEntries CheckSnapshotFile(const std::filesystem::path& path);
SnapshotEntries MapSnapshotFile(const std::filesystem::path& path);

}  // namespace shoal
