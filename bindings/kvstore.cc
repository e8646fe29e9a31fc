#include <mxnet/c_api.h>

#include <algorithm>
#include <unordered_map>

#include "bindings/arguments.h"
#include "bindings/guard.h"
#include "bindings/handle.h"
#include "bindings/store.h"
#include "engine/indices.h"
#include "net/job.h"

namespace shoal::capi {
namespace {

struct HeldStore {
  static constexpr const char* kHandleName = "KVStoreHandle";

  std::unique_ptr<Store> store;
};

Store& ReadStore(KVStoreHandle handle) { return *Unwrap<HeldStore>(handle).store; }

Keys ReadKeys(uint32_t count, const int* keys) {
  Keys read{.are_integers = true};
  for (const int key : ReadList(keys, count, "keys")) read.names.push_back(std::to_string(key));
  return read;
}

Keys ReadKeys(uint32_t count, const char** keys) { return {ReadTexts(keys, count, "keys")}; }

// Gathers the arrays of each key, in the order in which keys first appear.
class Gathering {
 public:
  explicit Gathering(int priority) : priority_(priority) {}

  Gathering& Add(const Keys& keys, NDArrayHandle* handles, std::vector<NDArray> KeyArrays::*role) {
    const std::vector<NDArray> arrays = ReadArrays(handles, std::ssize(keys.names), "the arrays");
    for (size_t i = 0; i < arrays.size(); ++i) {
      const auto [place, is_new] = places_.try_emplace(keys.names[i], entries_.size());
      if (is_new) entries_.push_back({.key = keys.names[i], .priority = priority_});
      (entries_[place->second].*role).push_back(arrays[i]);
    }
    return *this;
  }

  std::vector<KeyArrays> Take() { return std::move(entries_); }

 private:
  int priority_;
  std::unordered_map<std::string, size_t> places_;
  std::vector<KeyArrays> entries_;
};

void Init(KVStoreHandle handle, const Keys& keys, NDArrayHandle* vals) {
  ReadStore(handle).Init(keys, ReadArrays(vals, std::ssize(keys.names), "vals"));
}

void Push(KVStoreHandle handle, const Keys& keys, NDArrayHandle* vals, int priority) {
  const std::vector<KeyArrays> entries =
      Gathering(priority).Add(keys, vals, &KeyArrays::values).Take();
  ReadStore(handle).OpenForPush().Push(entries);
}

void Pull(KVStoreHandle handle, const Keys& keys, NDArrayHandle* vals, int priority) {
  ReadStore(handle).Open().Pull(Gathering(priority).Add(keys, vals, &KeyArrays::outputs).Take());
}

void PushPull(KVStoreHandle handle, const Keys& vkeys, const Keys& okeys, NDArrayHandle* vals,
              NDArrayHandle* outs, int priority) {
  const std::vector<KeyArrays> entries = Gathering(priority)
                                             .Add(vkeys, vals, &KeyArrays::values)
                                             .Add(okeys, outs, &KeyArrays::outputs)
                                             .Take();
  ReadStore(handle).OpenForPush().PushPull(entries);
}

void Broadcast(KVStoreHandle handle, const Keys& vkeys, const Keys& okeys, NDArrayHandle* vals,
               NDArrayHandle* outs, int priority) {
  const std::vector<KeyArrays> entries =
      Gathering(priority).Add(okeys, outs, &KeyArrays::outputs).Take();
  Init(handle, vkeys, vals);
  ReadStore(handle).Open().Pull(entries);
}

void PullRowsOfDenseKey(KVStore& store, const KeyRows& pull) {
  const int64_t count = pull.rows.shape()[0];
  std::vector<int64_t> rows = SortedSet(ReadIndices(pull.ids));
  for (const int64_t row : rows) {
    Require(row >= 0 && row < count, "row ", row, " is asked of key '", pull.key.name(),
            "', which has ", count);
  }
  store.Pull({{.key = pull.key, .outputs = {pull.rows}}});
  RetainRows(pull.rows, std::move(rows)).CopyTo(pull.rows);
}

void PullRows(KVStoreHandle handle, const Keys& keys, NDArrayHandle* vals,
              const NDArrayHandle* row_ids) {
  const std::vector<NDArray> outputs = ReadArrays(vals, std::ssize(keys.names), "vals");
  const std::vector<NDArray> ids = ReadArrays(row_ids, std::ssize(keys.names), "row_ids");
  KVStore& store = ReadStore(handle).Open();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const KeyRows pull{keys.names[i], ids[i], outputs[i]};
    if (outputs[i].storage_type() == StorageType::kDense) {
      PullRowsOfDenseKey(store, pull);
    } else {
      store.RowSparsePull({pull});
    }
  }
}

std::string ReadCompression(Attributes settings) {
  const auto type = settings.extract("type");
  const auto threshold = settings.extract("threshold");
  if (!settings.empty()) {
    Fail("unknown setting '", settings.begin()->first, "'; expected type or threshold");
  }
  if (type.empty() || type.mapped() == "none") return "none";
  return threshold.empty() ? type.mapped() : type.mapped() + ":" + threshold.mapped();
}

void ReturnWhether(Role role, int* ret) {
  Deref(ret, "ret") = JobConfig::RoleFromEnvironment().value_or(Role::kWorker) == role ? 1 : 0;
}

}  // namespace

extern "C" {

int MXKVStoreIsWorkerNode(int* ret) {
  return Guard([&] { ReturnWhether(Role::kWorker, ret); });
}

int MXKVStoreIsServerNode(int* ret) {
  return Guard([&] { ReturnWhether(Role::kServer, ret); });
}

int MXKVStoreIsSchedulerNode(int* ret) {
  return Guard([&] { ReturnWhether(Role::kScheduler, ret); });
}

int MXKVStoreCreate(const char* type, KVStoreHandle* out) {
  return Guard([&] {
    Deref(out, "out");
    ReturnHandle(HeldStore{std::make_unique<Store>(ReadText(type, "type"))}, out);
  });
}

int MXKVStoreFree(KVStoreHandle handle) {
  return Guard([&] {
    if (handle == nullptr || IsExiting()) return;
    const std::unique_ptr<Store> store = std::move(Unwrap<HeldStore>(handle).store);
    FreeHandle<HeldStore>(handle);
    store->Close();
  });
}

int MXKVStoreGetType(KVStoreHandle handle, const char** type) {
  return Guard([&] { Deref(type, "type") = ReadStore(handle).type().c_str(); });
}

int MXKVStoreGetRank(KVStoreHandle handle, int* ret) {
  return Guard([&] { Deref(ret, "ret") = ReadStore(handle).rank(); });
}

int MXKVStoreGetGroupSize(KVStoreHandle handle, int* ret) {
  return Guard([&] { Deref(ret, "ret") = ReadStore(handle).num_workers(); });
}

int MXKVStoreBarrier(KVStoreHandle handle) {
  return Guard([&] { ReadStore(handle).Barrier(); });
}

int MXKVStoreSetGradientCompression(KVStoreHandle handle, uint32_t num_params, const char** keys,
                                    const char** vals) {
  return Guard([&] {
    ReadStore(handle).SetCompression(ReadCompression(ReadSettings(num_params, keys, vals)));
  });
}

int MXKVStoreInit(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals) {
  return Guard([&] { Init(handle, ReadKeys(num, keys), vals); });
}

int MXKVStoreInitEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals) {
  return Guard([&] { Init(handle, ReadKeys(num, keys), vals); });
}

int MXKVStorePush(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                  int priority) {
  return Guard([&] { Push(handle, ReadKeys(num, keys), vals, priority); });
}

int MXKVStorePushEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals,
                    int priority) {
  return Guard([&] { Push(handle, ReadKeys(num, keys), vals, priority); });
}

int MXKVStorePull(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                  int priority) {
  return Guard([&] { Pull(handle, ReadKeys(num, keys), vals, priority); });
}

int MXKVStorePullEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals,
                    int priority) {
  return Guard([&] { Pull(handle, ReadKeys(num, keys), vals, priority); });
}

int MXKVStorePullRowSparse(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                           const NDArrayHandle* row_ids, int /*priority*/) {
  return Guard([&] { PullRows(handle, ReadKeys(num, keys), vals, row_ids); });
}

int MXKVStorePullRowSparseEx(KVStoreHandle handle, uint32_t num, const char** keys,
                             NDArrayHandle* vals, const NDArrayHandle* row_ids, int /*priority*/) {
  return Guard([&] { PullRows(handle, ReadKeys(num, keys), vals, row_ids); });
}

int MXKVStorePushPull(KVStoreHandle handle, mx_uint vnum, const int* vkeys, mx_uint onum,
                      const int* okeys, NDArrayHandle* vals, NDArrayHandle* outs, int priority) {
  return Guard([&] {
    PushPull(handle, ReadKeys(vnum, vkeys), ReadKeys(onum, okeys), vals, outs, priority);
  });
}

int MXKVStorePushPullEx(KVStoreHandle handle, mx_uint vnum, const char** vkeys, mx_uint onum,
                        const char** okeys, NDArrayHandle* vals, NDArrayHandle* outs,
                        int priority) {
  return Guard([&] {
    PushPull(handle, ReadKeys(vnum, vkeys), ReadKeys(onum, okeys), vals, outs, priority);
  });
}

int MXKVStoreBroadcast(KVStoreHandle handle, mx_uint vnum, const int* vkeys, mx_uint onum,
                       const int* okeys, NDArrayHandle* vals, NDArrayHandle* outs, int priority) {
  return Guard([&] {
    Broadcast(handle, ReadKeys(vnum, vkeys), ReadKeys(onum, okeys), vals, outs, priority);
  });
}

int MXKVStoreBroadcastEx(KVStoreHandle handle, mx_uint vnum, const char** vkeys, mx_uint onum,
                         const char** okeys, NDArrayHandle* vals, NDArrayHandle* outs,
                         int priority) {
  return Guard([&] {
    Broadcast(handle, ReadKeys(vnum, vkeys), ReadKeys(onum, okeys), vals, outs, priority);
  });
}

int MXKVStoreSetUpdater(KVStoreHandle handle, MXKVStoreUpdater updater, void* updater_handle) {
  return Guard([&] { ReadStore(handle).SetUpdaters({updater, nullptr, updater_handle}); });
}

int MXKVStoreSetUpdaterEx(KVStoreHandle handle, MXKVStoreUpdater updater,
                          MXKVStoreStrUpdater str_updater, void* updater_handle) {
  return Guard([&] { ReadStore(handle).SetUpdaters({updater, str_updater, updater_handle}); });
}

int MXKVStoreSendCommmandToServers(KVStoreHandle handle, int cmd_id, const char* cmd_body) {
  return Guard([&] {
    Store& store = ReadStore(handle);
    Require(cmd_id == 0, "cmd_id is ", cmd_id, ", but servers run no code of the program's, and ",
            "know only command 0, which sets the optimizer");
    store.SendOptimizer(ReadText(cmd_body, "cmd_body"));
  });
}

int MXKVStoreRunServer(KVStoreHandle handle, MXKVStoreServerController /*controller*/,
                       void* /*controller_handle*/) {
  return Guard([&] { ReadStore(handle).RunServer(); });
}

}  // extern "C"

}  // namespace shoal::capi
