#include <shoal/engine/error.h>
#include <shoal/worker/snapshots.h>

#include "worker/base_of.h"
#include "worker/snapshot_keeper.h"

namespace shoal {

Snapshots::Snapshots(KVStore& store, WorkerArrays arrays, const SnapshotOptions& options) {
  StoreBase& base = BaseOf(store);
  Require(base.CountKeys() > 0, "Snapshots: the store has no keys; call Init first");
  SnapshotOptions full = options;
  for (const protocol::KeySpec& key : base.specs()) {
    full.identity[StrCat("the key '", key.name, "'")] = StrCat(key.dtype, " ", key.shape);
  }
  for (size_t i = 0; base.tables() != nullptr && i < base.tables()->specs().size(); ++i) {
    const protocol::TableSpec& table = base.tables()->specs()[i];
    full.identity[StrCat("the table '", table.name, "'")] =
        StrCat("rows of ", table.width, " from the seed ", table.seed);
  }
  for (auto& [name, copies] : arrays) {
    std::erase_if(copies, [](const NDArray& copy) { return copy.is_null(); });
    for (const NDArray& copy : copies) {
      full.identity[StrCat("the array '", name, "'")] = StrCat(copy.dtype(), " ", copy.shape());
    }
  }
  if (const auto optimizer = base.optimizer_spec())
    full.identity["the optimizer"] = optimizer->name;
  keeper_ = std::make_unique<SnapshotKeeper>(full, Party::Of(store));
  keeper_->Start(base, std::move(arrays), base.engine());
}

Snapshots::~Snapshots() = default;

int64_t Snapshots::step() const { return keeper_->step(); }

void Snapshots::FinishStep() {
  if (keeper_->FinishStep()) keeper_->Take();
}

void Snapshots::Close() {
  keeper_->Take();
  keeper_->Close();
}

}  // namespace shoal
