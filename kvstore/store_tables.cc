// StoreBase's calls for tables, and for the row_sparse keys that are kept as tables.
#include <algorithm>
#include <set>

#include <shoal/engine/error.h>
#include <shoal/engine/sparse.h>

#include "engine/copies.h"
#include "engine/indices.h"
#include "engine/text.h"
#include "kvstore/row_store.h"
#include "kvstore/store_base.h"

namespace shoal {
namespace {

using protocol::TableSpec;

void RequireFits(const TableSpec& spec, const NDArray& array) {
  Require(!array.is_null(), "kvstore: key '", spec.name, "' got a null array");
  Require(spec.num_rows > 0, "kvstore: '", spec.name,
          "' is a table of any ids, which no array can hold; use PushRows and PullRows");
  const Shape& shape = array.shape();
  Require(array.storage_type() == StorageType::kRowSparse && array.dtype() == DType::kFloat32 &&
              shape[0] == spec.num_rows && shape.size() == spec.num_rows * spec.width,
          "kvstore: key '", spec.name, "' is row_sparse float32, with ", spec.num_rows, " rows of ",
          spec.width, ", but got ", array.storage_type(), " ", array.dtype(), " ", shape);
}

}  // namespace

std::shared_ptr<RowCarrier> StoreBase::MakeRowCarrier() {
  Fail("kvstore '", type(), "' keeps no tables");
}

int64_t StoreBase::FindTable(const std::string& name) const {
  if (const auto table = tables_ ? tables_->Find(name) : std::nullopt) return *table;
  Require(!numbers_.contains(name), "kvstore: key '", name,
          "' is dense; to use its rows, initialise it with a row_sparse array or InitTables");
  std::vector<std::string> known;
  for (size_t i = 0; tables_ && i < tables_->specs().size(); ++i) {
    known.push_back(tables_->specs()[i].name);
  }
  Fail("kvstore: table '", name, "' has not been initialised; ",
       known.empty() ? "call InitTables first" : SuggestName(name, known));
}

bool StoreBase::IsTable(const std::string& name) const { return tables_ && tables_->Find(name); }

void StoreBase::InitTables(const std::vector<TableInit>& tables) {
  RequireOpen();
  std::vector<TableSpec> specs;
  Engine* engine = engine_;
  for (const TableInit& table : tables) {
    specs.push_back({.name = table.key.name(),
                     .width = table.width,
                     .init_scale = table.init_scale,
                     .seed = table.seed,
                     .admit_after = table.admit_after,
                     .budget_bytes = table.budget_bytes,
                     .evict = table.evict,
                     .lr_mult = table.lr_mult,
                     .wd_mult = table.wd_mult,
                     .staleness = rules_.staleness});
    if (engine == nullptr) engine = table.engine != nullptr ? table.engine : &Engine::Default();
    Require(table.engine == nullptr || table.engine == engine, "kvstore: table '", table.key.name(),
            "' is on another engine than the store's other arrays");
  }
  CheckNewTables(specs);
  engine_ = engine;
  AddTables(specs);
}

void StoreBase::CheckNewTables(const std::vector<TableSpec>& specs) const {
  std::set<std::string> seen;
  for (const TableSpec& spec : specs) {
    protocol::Validate(spec);
    Require(!numbers_.contains(spec.name) && !IsTable(spec.name) && seen.insert(spec.name).second,
            "kvstore: key '", spec.name, "' is initialised twice");
  }
  Require(std::ssize(specs) + (tables_ ? std::ssize(tables_->specs()) : 0) <= protocol::kMaxTables,
          "kvstore: a store has at most ", protocol::kMaxTables, " tables");
}

void StoreBase::AddTables(const std::vector<TableSpec>& specs) {
  if (specs.empty()) return;
  Drain();
  BreakingOnFailure([&] {
    if (!tables_) {
      tables_ = std::make_unique<RowStore>(MakeRowCarrier(), *engine_);
      if (optimizer_) {
        tables_->UseOptimizer({.kind = protocol::CallKind::kSetOptimizer,
                               .optimizer = optimizer_spec_.name,
                               .settings = optimizer_spec_.settings});
      }
    }
    tables_->Add(specs);
  });
}

TableSpec StoreBase::TableOf(const KeyInit& key) const {
  const NDArray& value = key.value;
  Require(value.storage_type() == StorageType::kRowSparse && value.dtype() == DType::kFloat32 &&
              value.size() > 0,
          "kvstore: key '", key.key.name(), "' is ", value.storage_type(), " ", value.dtype(), " ",
          value.shape(), "; a sparse key is row_sparse float32, and not empty");
  return {.name = key.key.name(),
          .width = value.size() / value.shape()[0],
          .num_rows = value.shape()[0],
          .lr_mult = key.lr_mult,
          .wd_mult = key.wd_mult,
          .optimize = key.optimize,
          .staleness = key.optimize ? rules_.staleness : std::nullopt};
}

void StoreBase::AssignRows(const std::vector<KeyInit>& keys) {
  if (keys.empty()) return;
  for (size_t i = 0; i < keys.size() && rank() == 0; ++i) {
    const int64_t table = FindTable(keys[i].key.name());
    const std::shared_ptr<const SparseParts> parts = PartsOf(keys[i].value);
    const NDArray values = OnContext(parts->values, Context::Cpu());
    values.WaitToRead();
    const size_t row_bytes = tables_->specs()[table].width * sizeof(float);
    RowStore::Writer writer(*tables_, table, 1);
    for (size_t row = 0; row < parts->indices.size(); ++row) {
      writer.Add({.id = static_cast<uint64_t>(parts->indices[row])},
                 {values.bytes() + row * row_bytes, row_bytes});
    }
    writer.Flush();
  }
  CallWorkers({});
}

void StoreBase::AddRowsToPush(const KeyArrays& key, bool pulls,
                              std::vector<KeyRows>& pushes) const {
  const std::string& name = key.key.name();
  Require(!pulls || key.outputs.empty(), "kvstore: key '", name,
          "' is sparse, so only its rows can be pulled; use RowSparsePull or PullRows");
  Require(!key.values.empty(), "kvstore: key '", name, "' has no value to push");
  const int64_t table = FindTable(name);
  for (const NDArray& value : key.values) {
    RequireFits(tables_->specs()[table], value);
    const std::shared_ptr<const SparseParts> parts = PartsOf(value);
    pushes.push_back({key.key, HostVector(parts->indices, *engine_), parts->values});
  }
}

void StoreBase::PushPullRows(const std::vector<KeyRows>& pushes,
                             const std::vector<KeyRows>& pulls) {
  ExchangeRows(pushes, pulls, UnseenRows::kInitial);
}

void StoreBase::PullRows(const std::vector<KeyRows>& pulls, UnseenRows unseen) {
  ExchangeRows({}, pulls, unseen);
}

void StoreBase::ExchangeRows(const std::vector<KeyRows>& pushes, const std::vector<KeyRows>& pulls,
                             UnseenRows unseen) {
  RequireOpen();
  std::map<int64_t, std::pair<std::vector<KeyRows>, std::vector<KeyRows>>> by_table;
  for (const std::vector<KeyRows>* entries : {&pushes, &pulls}) {
    for (const KeyRows& entry : *entries) {
      const int64_t table = FindTable(entry.key.name());
      tables_->Check(table, entry);
      auto& [own_pushes, own_pulls] = by_table[table];
      (entries == &pushes ? own_pushes : own_pulls).push_back(entry);
      if (entries == &pushes) CheckPush(tables_->specs()[table]);
    }
  }
  for (const auto& [table, work] : by_table) {
    if (!work.first.empty()) CountPush(tables_->specs()[table].name);
    tables_->Queue(table, work.first, work.second, unseen == UnseenRows::kZero);
  }
}

void StoreBase::CheckPush(const TableSpec& spec) const {
  if (!spec.optimize) return;
  Require(!custom_updates_, "kvstore: table '", spec.name,
          "' is updated where it is kept, which an updater cannot do; use SetOptimizer");
  Require(optimizer_ || (spec.num_rows > 0 && !spec.staleness), "kvstore: table '", spec.name,
          "' needs an optimizer; call SetOptimizer first");
  Require(!optimizer_ || !(optimizer_->needs_global_norm() || optimizer_->needs_tensor_norms()),
          "kvstore: table '", spec.name,
          "' is updated row by row, so it cannot take the norms that ",
          optimizer_ && optimizer_->needs_global_norm() ? "clip_global_norm" : optimizer_spec_.name,
          " needs");
}

void StoreBase::RowSparsePull(const std::vector<KeyRows>& pulls) {
  RequireOpen();
  std::vector<KeyRows> dense;
  std::vector<SparseParts> results;
  for (const auto& [key, ids, output] : pulls) {
    const int64_t table = FindTable(key.name());
    const TableSpec& spec = tables_->specs()[table];
    RequireFits(spec, output);
    Require(!ids.is_null(), "kvstore: key '", spec.name, "' got null ids");
    std::vector<int64_t> rows = SortedSet(ReadIndices(ids));
    for (const int64_t row : rows) {
      Require(0 <= row && row < spec.num_rows, "kvstore: key '", spec.name, "' has no row ", row,
              "; expected 0 to ", spec.num_rows - 1);
    }
    const NDArray values(WithRows(output.shape(), std::ssize(rows)), output.ctx(), output.dtype(),
                         output.engine());
    dense.push_back({key, HostVector(rows, *engine_), values});
    results.push_back({values, std::move(rows)});
  }
  PullRows(dense, UnseenRows::kZero);
  for (size_t i = 0; i < pulls.size(); ++i) SetParts(pulls[i].rows, std::move(results[i]));
}

int64_t StoreBase::CountRows(const StoreKey& key) {
  RequireOpen();
  const int64_t table = FindTable(key.name());
  Drain();
  int64_t rows = 0;
  for (const protocol::TableState& state : tables_->ReadStates(table)) rows += state.rows;
  return rows;
}

}  // namespace shoal
