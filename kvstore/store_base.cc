#include "kvstore/store_base.h"

#include <algorithm>
#include <string_view>
#include <unordered_set>
#include <utility>

#include <shoal/engine/error.h>

#include "engine/ledger.h"
#include "engine/text.h"
#include "kvstore/origin.h"
#include "kvstore/row_store.h"
#include "kvstore/store_types.h"
#include "ops/sum.h"
#include "watch/job_watch.h"

namespace shoal {

StoreBase::StoreBase(GradientRules rules) : rules_(rules) {}

StoreBase::~StoreBase() = default;

void StoreBase::BreakingOnFailure(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    Abort(error.what());
    broken_ = std::current_exception();
    throw;
  }
}

protocol::KeySpec StoreBase::SpecOf(const KeyInit& key, Compressed compressed) const {
  Require(!key.value.is_null(), "kvstore: key '", key.key.name(), "' has a null initial value");
  protocol::KeySpec spec{.name = key.key.name(),
                         .shape = key.value.shape(),
                         .dtype = key.value.dtype(),
                         .lr_mult = key.lr_mult,
                         .wd_mult = key.wd_mult,
                         .optimize = key.optimize};
  if (spec.is_trained()) spec.staleness = rules_.staleness;
  const bool compressible =
      compressed == Compressed::kWeights ? spec.is_trained() : spec.dtype == DType::kFloat32;
  if (compressible && key.compress) spec.compression = rules_.compression;
  return spec;
}

void StoreBase::Init(const std::vector<KeyInit>& keys) { InitKeys(keys, Compressed::kWeights); }

void StoreBase::InitGradientMeans(const std::vector<KeyInit>& keys) {
  Require(num_workers() == 1 || UsesServers(type()), "kvstore '", type(),
          "' has no servers to average gradients on; use dist_sync");
  InitKeys(keys, Compressed::kAnyFloat32);
  for (const KeyInit& key : keys) mean_keys_.insert(Find(key.key.name()));
}

void StoreBase::InitKeys(const std::vector<KeyInit>& keys, Compressed compressed) {
  RequireOpen();
  protocol::Call call;
  std::unordered_set<std::string_view> seen;
  Engine* engine = engine_;
  std::vector<KeyInit> dense;
  std::vector<KeyInit> sparse;
  std::vector<protocol::TableSpec> tables;
  for (const KeyInit& key : keys) {
    const std::string& name = key.key.name();
    if (key.value.is_null() || key.value.storage_type() == StorageType::kDense) {
      call.keys.push_back(SpecOf(dense.emplace_back(key), compressed));
    } else {
      tables.push_back(TableOf(sparse.emplace_back(key)));
    }
    Require(!numbers_.contains(name) && !IsTable(name) && seen.insert(name).second,
            "kvstore: key '", name, "' is initialised twice");
    if (engine == nullptr) engine = &key.value.engine();
    Require(engine == &key.value.engine(), "kvstore: key '", name,
            "' is on another engine than the store's other arrays");
  }
  protocol::Validate(call);
  CheckNewTables(tables);
  Drain();
  engine_ = engine;
  for (protocol::KeySpec& spec : call.keys) {
    numbers_.emplace(spec.name, specs_.size());
    specs_.push_back(std::move(spec));
  }
  orders_.resize(specs_.size());
  BreakingOnFailure([&] { AddKeys(dense); });
  AddTables(tables);
  BreakingOnFailure([&] { AssignRows(sparse); });
}

void StoreBase::Broadcast(const std::vector<KeyArrays>& keys) {
  std::vector<KeyInit> inits;
  for (const KeyArrays& key : keys) {
    Require(key.values.size() == 1 && !key.outputs.empty(), "kvstore: key '", key.key.name(),
            "' has ", key.values.size(), " values and ", key.outputs.size(),
            " outputs; a broadcast needs one value and at least one output");
    const protocol::KeySpec spec = SpecOf(inits.emplace_back(KeyInit{key.key, key.values[0]}));
    CheckArrays(spec, key.values, key.values[0].engine());
    CheckArrays(spec, key.outputs, key.values[0].engine());
  }
  Init(inits);
  Pull(keys);
}

void StoreBase::SetOptimizer(const OptimizerSpec& optimizer) {
  RequireOpen();
  Require(!custom_updates_, "kvstore: the store has an updater, and cannot have an optimizer too");
  ChangeOptimizer(protocol::CallKind::kSetOptimizer, optimizer);
}

void StoreBase::AdjustOptimizer(const Attributes& settings) {
  RequireOpen();
  Require(optimizer_ != nullptr,
          "kvstore: there is no optimizer to adjust; call SetOptimizer first");
  OptimizerSpec adjusted = optimizer_spec_;
  for (const auto& [name, value] : settings) adjusted.settings[name] = value;
  Require(Optimizer::Create(adjusted)->num_states() == optimizer_->num_states(),
          "kvstore: with these settings ", adjusted.name,
          " keeps other state than it has; call SetOptimizer to start afresh");
  ChangeOptimizer(protocol::CallKind::kAdjustOptimizer, adjusted);
}

void StoreBase::ChangeOptimizer(protocol::CallKind kind, const OptimizerSpec& spec) {
  const protocol::Call call{.kind = kind, .optimizer = spec.name, .settings = spec.settings};
  protocol::Validate(call);
  std::shared_ptr<const Optimizer> created = Optimizer::Create(spec);
  Require(!rules_.staleness || !(created->needs_global_norm() || created->needs_tensor_norms()),
          "kvstore '", type(), "' updates each part of a key as it arrives, so it cannot take the ",
          "norms that ", created->needs_global_norm() ? "clip_global_norm" : spec.name,
          " needs; do without that, or use dist_sync");
  Drain();
  optimizer_ = std::move(created);
  optimizer_spec_ = spec;
  UseOptimizer(call);
  if (tables_) tables_->UseOptimizer(call);
}

void StoreBase::SetUpdater(UpdateFunction update) {
  RequireOpen();
  Require(update != nullptr, "kvstore: the updater is empty");
  Require(!optimizer_ && !custom_updates_, "kvstore: the store has an ",
          optimizer_ ? "optimizer" : "updater", " already");
  Require(!rules_.staleness, "kvstore '", type(), "' updates on the servers, which run no code ",
          "that is sent to them; use SetOptimizer, or dist_sync");
  custom_updates_.emplace(std::move(update),
                          [this](std::vector<KeyWork> work) { Exchange(std::move(work)); });
}

void StoreBase::SetCompression(const std::string& compression) {
  RequireOpen();
  Require(specs_.empty(), "kvstore: the compression must be set before the first key");
  CheckStoreOptions(type(), {.compression = compression});
  rules_.compression = protocol::Compression::Parse(compression);
}

void StoreBase::Push(const std::vector<KeyArrays>& keys) {
  CheckAndExchange(keys, Direction::kPush);
}

void StoreBase::Pull(const std::vector<KeyArrays>& keys) {
  CheckAndExchange(keys, Direction::kPull);
}

void StoreBase::PushPull(const std::vector<KeyArrays>& keys) {
  CheckAndExchange(keys, Direction::kBoth);
}

std::vector<double> StoreBase::SumOverWorkers(const std::vector<double>& numbers) {
  RequireOpen();
  protocol::Validate({.numbers = numbers});
  Drain();
  const Busy busy(Activity::kExchange);
  return CallWorkers({.numbers = numbers});
}

void StoreBase::Watch(const WatchOptions& options) {
  const auto call = [this](protocol::Call made) { return CallWorkers(std::move(made)); };
  const bool is_apart =
      options.metrics_port && num_workers() == 1 && Origin::FromEnvironment().num_workers > 1;
  BreakingOnFailure([&] {
    watch_ = JobWatch::Start(options, {rank(), num_workers(), call, is_apart});
  });
}

void StoreBase::CountPush(const std::string& key) {
  if (!watch_) return;
  if (first_pushed_key_.empty()) first_pushed_key_ = key;
  if (key == first_pushed_key_) Ledger::OfProcess().CountRound();
}

void StoreBase::Close() {
  if (closed_) return;
  RequireOpen();
  Drain();
  if (watch_) BreakingOnFailure([this] { std::exchange(watch_, nullptr)->Finish(); });
  if (tables_) tables_->carrier().Close();
  Leave();
  closed_ = true;
}

void StoreBase::RequireOpen() const {
  if (broken_) std::rethrow_exception(broken_);
  Require(!closed_, "kvstore: the store is closed");
}

void StoreBase::CheckAndExchange(const std::vector<KeyArrays>& keys, Direction direction) {
  RequireOpen();
  std::vector<KeyWork> all;
  all.reserve(keys.size());
  std::unordered_set<int64_t> seen;
  std::vector<KeyRows> rows;
  for (const KeyArrays& arrays : keys) {
    const std::string& name = arrays.key.name();
    if (IsTable(name)) {
      AddRowsToPush(arrays, direction != Direction::kPush, rows);
      continue;
    }
    KeyWork& work = all.emplace_back(KeyWork{.key = Find(name), .priority = arrays.priority});
    Require(seen.insert(work.key).second, "kvstore: key '", name,
            "' is given twice in one call; list all its arrays in one entry");
    if (direction != Direction::kPull) {
      CheckPush(specs_[work.key], arrays.values);
      work.values = arrays.values;
      CountPush(name);
    }
    if (direction != Direction::kPush) {
      Require(direction == Direction::kBoth || !arrays.outputs.empty(), "kvstore: key '", name,
              "' has no output to pull into");
      CheckArrays(specs_[work.key], arrays.outputs, *engine_);
      work.outputs = arrays.outputs;
    }
  }
  PushRows(rows);
  if (all.empty()) return;
  if (!custom_updates_) return Exchange(std::move(all));
  BreakingOnFailure([&] { custom_updates_->Exchange(all, specs_); });
}

int64_t StoreBase::Find(const std::string& key) const {
  if (const auto found = numbers_.find(key); found != numbers_.end()) return found->second;
  std::vector<std::string> known;
  known.reserve(specs_.size());
  for (const protocol::KeySpec& spec : specs_) known.push_back(spec.name);
  Fail("kvstore: key '", key, "' has not been initialised; ",
       known.empty() ? "call Init first" : SuggestName(key, known));
}

void StoreBase::CheckArrays(const protocol::KeySpec& spec, const std::vector<NDArray>& arrays,
                            const Engine& engine) {
  for (const NDArray& array : arrays) {
    Require(!array.is_null(), "kvstore: key '", spec.name, "' got a null array");
    Require(array.storage_type() == StorageType::kDense, "kvstore: key '", spec.name,
            "' needs dense arrays here, but got a ", array.storage_type(), " one");
    Require(array.shape() == spec.shape && array.dtype() == spec.dtype, "kvstore: key '", spec.name,
            "' holds ", spec.dtype, " ", spec.shape, ", but got ", array.dtype(), " ",
            array.shape());
    Require(&array.engine() == &engine, "kvstore: key '", spec.name,
            "' got an array of another engine than its initial value's");
  }
}

void StoreBase::CheckPush(const protocol::KeySpec& spec, const std::vector<NDArray>& values) const {
  Require(!values.empty(), "kvstore: key '", spec.name, "' has no value to push");
  CheckArrays(spec, values, *engine_);
  Require(optimizer_ || !spec.staleness, "kvstore '", type(), "' needs an optimizer to push key '",
          spec.name, "'; call SetOptimizer first");
  Require(CanSum(spec.dtype) || (values.size() == 1 && num_workers() == 1), "kvstore: key '",
          spec.name, "' holds ", spec.dtype,
          ", which cannot be summed; only one device of one worker can push it");
  Require(!optimizer_ || !spec.optimize || spec.dtype == DType::kFloat32, "kvstore: key '",
          spec.name, "' holds ", spec.dtype,
          ", and optimizers update only float32; initialise it with optimize = false");
}

void StoreBase::Drain() {
  if (engine_ == nullptr) return;
  const Var drained;
  Task task{.reads = orders_, .writes = {drained}, .lane = Lane::kInline};
  if (tables_) std::ranges::copy(tables_->orders(), std::back_inserter(task.reads));
  engine_->Push(std::move(task), [](const RunContext&) {});
  try {
    engine_->WaitToRead(drained);
  } catch (const std::exception& error) {
    Abort(error.what());
    throw;
  }
}

}  // namespace shoal
