#pragma once

#include <cstdint>
#include <filesystem>

#include "net/fd.h"

namespace shoal {

// The file in a snapshot folder by which one job's worker 0 keeps others out. The kernel frees it
// when that process ends.
class SnapshotLock {
 public:
  // Waits for the peer timeout, in which a job that is ending goes, and then throws. It takes over
  // from an earlier generation of this job at once, since that may be frozen on a lost host.
  explicit SnapshotLock(const std::filesystem::path& folder);

  // Random. A worker that reads the same from its own folder shares it with this one.
  uint32_t token() const { return token_; }
  static uint32_t ReadToken(const std::filesystem::path& folder);

  // How far the last holder had come, and then how far this one has.
  int64_t former_step() const { return former_step_; }
  void NoteStep(int64_t step) const;

 private:
  bool TryToTake(const std::filesystem::path& path);

  Fd file_;
  uint32_t token_;
  int64_t former_step_ = 0;
};

}  // namespace shoal
