#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "worker/snapshot_file.h"

namespace shoal {

struct SnapshotId {
  friend auto operator<=>(const SnapshotId&, const SnapshotId&) = default;

  int64_t step = 0;
  uint32_t token = 0;  // Of the run's lock, so that no two runs ever write to one place.
};

using Texts = std::map<std::string, std::string>;

struct Manifest {
  int parts = 0;
  Texts identity;  // What a job must have in common with it.
  Texts notes;
};

// The files of a folder of snapshots. It knows no peers, and any thread may use it.
class SnapshotFolder {
 public:
  explicit SnapshotFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path PathOf(SnapshotId id) const;

  // Those that have a manifest, the newest first.
  std::vector<SnapshotId> ListCommitted() const;
  // These throw if a file is damaged. The last gives the entries of all parts, unchecked.
  Manifest ReadManifest(SnapshotId id) const;
  void CheckPart(SnapshotId id, int part) const;
  SnapshotEntries MapParts(SnapshotId id, int parts) const;

  // Whoever finds all parts there commits the snapshot, removes all older ones but the newest, and
  // returns true. A failure removes the snapshot, whose room may be needed, and throws.
  // `commit_others` puts the files on disk that the part names.
  bool WritePart(SnapshotId id, int part, const SnapshotEntries& entries, const Manifest& manifest,
                 const std::function<void()>& commit_others = {}) const;

  // Only while nobody is writing.
  void RemoveUncommitted() const;
  // Renames it, so that it is neither used nor removed, and returns its new path.
  std::filesystem::path SetAside(SnapshotId id) const;

 private:
  std::vector<SnapshotId> ListAll() const;
  bool IsCommitted(SnapshotId id) const;
  bool HasParts(SnapshotId id, int parts) const;
  void Remove(SnapshotId id) const;

  std::filesystem::path path_;
};

}  // namespace shoal
