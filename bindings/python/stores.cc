// Kvstores and their snapshots. The Python side lets one thread at a time use a store.
#include <shoal/kvstore/kvstore.h>
#include <shoal/kvstore/updater.h>
#include <shoal/worker/snapshots.h>
#include <shoal/worker/tables.h>

#include "blocking.h"
#include "worker/base_of.h"

namespace shoal::python {
namespace {

using Path = std::filesystem::path;
// A key, its value, and whether its pushes may be compressed.
using Values = std::vector<std::tuple<std::string, NDArray, bool>>;
// A key, the values to push, the outputs to pull into, and a priority.
using Exchanges =
    std::vector<std::tuple<std::string, std::vector<NDArray>, std::vector<NDArray>, int>>;

std::unique_ptr<KVStore> Create(const std::string& type, std::optional<int> staleness,
                                const std::string& compression, int num_gpus) {
  return KVStore::Create(type, {staleness, compression, num_gpus});
}

std::vector<KeyInit> KeysOf(const Values& values, const KeyInit& shared) {
  std::vector<KeyInit> keys;
  for (const auto& [name, value, compress] : values) {
    KeyInit& key = keys.emplace_back(shared);
    key.key = name;
    key.value = value;
    key.compress = compress;
  }
  return keys;
}

template <void (KVStore::*Method)(const std::vector<KeyArrays>&)>
void Exchange(KVStore& store, const Exchanges& exchanges) {
  std::vector<KeyArrays> keys;
  for (const auto& [name, values, outputs, priority] : exchanges) {
    keys.push_back({name, values, outputs, priority});
  }
  (store.*Method)(keys);
}

void BindKeys(nb::class_<KVStore>& type) {
  type.def(
          "init",
          [](KVStore& store, const Values& values, float lr_mult, float wd_mult, bool optimize) {
            store.Init(
                KeysOf(values, {.lr_mult = lr_mult, .wd_mult = wd_mult, .optimize = optimize}));
          },
          Blocks())
      .def(
          "init_gradient_means",
          [](KVStore& store, const Values& values) {
            BaseOf(store).InitGradientMeans(KeysOf(values, {.optimize = false}));
          },
          Blocks())
      .def(
          "set_optimizer",
          [](KVStore& store, const std::string& name, const Attributes& settings) {
            store.SetOptimizer({name, settings});
          },
          Blocks())
      .def("adjust_optimizer", &KVStore::AdjustOptimizer, Blocks())
      .def("push", Exchange<&KVStore::Push>, Blocks())
      .def("pull", Exchange<&KVStore::Pull>, Blocks())
      .def("push_pull", Exchange<&KVStore::PushPull>, Blocks());
}

void InitTable(KVStore& store, const std::string& key, int64_t width, float init_scale,
               uint64_t seed, int64_t admit_after, int64_t budget_bytes, bool evict, float lr_mult,
               float wd_mult) {
  store.InitTables(
      {{key, width, init_scale, seed, admit_after, budget_bytes, evict, lr_mult, wd_mult}});
}

void BindTables(nb::class_<KVStore>& type) {
  type.def("init_table", InitTable, Blocks())
      .def(
          "push_rows",
          [](KVStore& store, const std::string& key, const NDArray& ids, const NDArray& rows) {
            store.PushRows({{key, ids, rows}});
          },
          Blocks())
      .def(
          "pull_rows",
          [](KVStore& store, const std::string& key, const NDArray& ids, const NDArray& rows,
             bool training) {
            store.PullRows({{key, ids, rows}}, training ? UnseenRows::kInitial : UnseenRows::kZero);
          },
          Blocks())
      .def(
          "count_rows", [](KVStore& store, const std::string& key) { return store.CountRows(key); },
          Blocks())
      .def(
          "save_table",
          [](KVStore& store, const std::string& key, const Path& path) {
            SaveTable(store, key, path);
          },
          Blocks())
      .def(
          "load_table",
          [](KVStore& store, const std::string& key, const Path& path) {
            LoadTable(store, key, path);
          },
          Blocks());
}

std::unique_ptr<Snapshots> StartSnapshots(KVStore& store, const ArrayMap& arrays,
                                          const Path& folder, std::optional<int64_t> every_steps,
                                          std::optional<double> every_seconds,
                                          const std::map<std::string, std::string>& identity) {
  WorkerArrays own;
  for (const auto& [name, array] : arrays) own[name] = {array};
  return std::make_unique<Snapshots>(store, std::move(own),
                                     SnapshotOptions{folder, every_steps, every_seconds, identity});
}

Updater MakeUpdater(const std::string& optimizer, const Attributes& settings,
                    const std::vector<std::tuple<std::string, NDArray, NDArray>>& pairs) {
  std::vector<Trainable> trainables;
  trainables.reserve(pairs.size());
  for (const auto& [name, weight, gradient] : pairs) trainables.push_back({name, weight, gradient});
  return {{optimizer, settings}, trainables};
}

}  // namespace

void BindStores(nb::module_& module) {
  using nb::arg;
  nb::class_<KVStore> store(module, "Store");
  store.def_static("create", Create, arg(), arg().none(), arg(), arg(), Blocks())
      .def_prop_ro("type", &KVStore::type)
      .def_prop_ro("rank", &KVStore::rank)
      .def_prop_ro("num_workers", &KVStore::num_workers)
      .def("sum_over_workers", &KVStore::SumOverWorkers, Blocks())
      .def("close", &KVStore::Close, Blocks())
      .def("abort", &KVStore::Abort, Blocks());
  BindKeys(store);
  BindTables(store);

  nb::class_<Snapshots>(module, "Snapshots")
      .def_static("start", StartSnapshots, arg(), arg(), arg(), arg().none(), arg().none(), arg(),
                  nb::keep_alive<0, 1>(), Blocks())
      .def_prop_ro("step", &Snapshots::step)
      .def("finish_step", &Snapshots::FinishStep, Blocks())
      .def("close", &Snapshots::Close, Blocks());

  nb::class_<Updater>(module, "Updater")
      .def_static("create", MakeUpdater, Blocks())
      .def("step", &Updater::Step);
}

}  // namespace shoal::python
