#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <shoal/kvstore/kvstore.h>

namespace shoal {

struct SnapshotOptions {
  std::string folder;  // Every worker must see the same one.
  // With neither, every 20 s.
  std::optional<int64_t> every_steps;
  std::optional<double> every_seconds;
  // What else must be the same for a snapshot to fit, such as {"the seed", "7"}.
  std::map<std::string, std::string> identity;
};

// A worker's state outside the kvstore, such as auxiliary states: by name, one for each device.
// Null arrays are left out.
using WorkerArrays = std::map<std::string, std::vector<NDArray>>;

// Lets a training loop resume after any failure; see docs/recovery.md. Every worker makes the same
// calls, from the thread that uses the store, which must outlive this object.
class Snapshots {
 public:
  // Call it after every Init, InitTables and SetOptimizer, and before the first push. It blocks,
  // and restores the store and `arrays` from the newest snapshot, if there is one. Pull the weights
  // after it.
  Snapshots(KVStore& store, WorkerArrays arrays, const SnapshotOptions& options);
  Snapshots(const Snapshots&) = delete;
  Snapshots& operator=(const Snapshots&) = delete;
  ~Snapshots();

  // How many steps are finished, in this run and in those before it.
  int64_t step() const;

  // Call it once a step's pushes are queued. If a snapshot is due, it blocks for the copy, which is
  // written in the background. After SIGTERM it takes one, closes the store and throws.
  void FinishStep();

  // Takes a last snapshot, and blocks until it is written. As with any, a failed write is only a
  // warning. It comes before the store's Close.
  void Close();

 private:
  std::unique_ptr<class SnapshotKeeper> keeper_;
};

}  // namespace shoal
