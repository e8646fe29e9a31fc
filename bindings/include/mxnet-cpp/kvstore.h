#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "mxnet-cpp/ndarray.h"
#include "mxnet-cpp/optimizer.h"

namespace mxnet {
namespace cpp {

// The process's one store. Use it from one thread, and call SetType first.
class KVStore {
 public:
  KVStore() = delete;

  // "local", "device", "dist_sync" and so on. Blocks until it has joined its job.
  static void SetType(const std::string& type) {
    KVStoreHandle handle = nullptr;
    detail::Check(MXKVStoreCreate(type.c_str(), &handle));
    std::swap(handle, state().handle);
    if (handle != nullptr) detail::Check(MXKVStoreFree(handle));
    state().optimizer.reset();
  }

  static std::string GetType() { return detail::Ask<const char*>(MXKVStoreGetType, Handle()); }

  static int GetRank() { return detail::Ask<int>(MXKVStoreGetRank, Handle()); }
  static int GetNumWorkers() { return detail::Ask<int>(MXKVStoreGetGroupSize, Handle()); }
  static void Barrier() { detail::Check(MXKVStoreBarrier(Handle())); }

  static std::string GetRole() {
    if (detail::Ask<int>(MXKVStoreIsSchedulerNode) != 0) return "scheduler";
    return detail::Ask<int>(MXKVStoreIsServerNode) != 0 ? "server" : "worker";
  }

  // Plays the scheduler or a server until the job ends. `shoal launch` starts those itself.
  static void RunServer() {
    detail::Require(
        GetRole() != "worker",
        "RunServer is for servers and the scheduler, but DMLC_ROLE makes this process a worker");
    // Servers apply the optimizer that they are sent, and there is no other command.
    detail::Check(MXKVStoreRunServer(
        Handle(), [](int, const char*, void*) {}, nullptr));
  }

  static void Init(int key, const NDArray& val) { Init(std::vector<int>(1, key), {val}); }
  static void Init(const std::string& key, const NDArray& val) { Init(Names(1, key), {val}); }
  static void Init(const std::vector<int>& keys, const std::vector<NDArray>& vals) {
    Send(MXKVStoreInit, keys, vals);
  }
  static void Init(const std::vector<std::string>& keys, const std::vector<NDArray>& vals) {
    Send(MXKVStoreInitEx, detail::PointersTo(keys), vals);
  }

  // The values of a key are summed, over the list and over workers.
  static void Push(int key, const NDArray& val, int priority = 0) {
    Push(std::vector<int>(1, key), {val}, priority);
  }
  static void Push(const std::string& key, const NDArray& val, int priority = 0) {
    Push(Names(1, key), {val}, priority);
  }
  static void Push(const std::vector<int>& keys, const std::vector<NDArray>& vals,
                   int priority = 0) {
    Send(MXKVStorePush, keys, vals, priority);
  }
  static void Push(const std::vector<std::string>& keys, const std::vector<NDArray>& vals,
                   int priority = 0) {
    Send(MXKVStorePushEx, detail::PointersTo(keys), vals, priority);
  }

  static void Pull(int key, NDArray* out, int priority = 0) {
    Send(MXKVStorePull, std::vector<int>(1, key), {*out}, priority);
  }
  static void Pull(const std::string& key, NDArray* out, int priority = 0) {
    Send(MXKVStorePullEx, std::vector<const char*>(1, key.c_str()), {*out}, priority);
  }
  static void Pull(const std::vector<int>& keys, std::vector<NDArray>* outs, int priority = 0) {
    Send(MXKVStorePull, keys, *outs, priority);
  }
  static void Pull(const std::vector<std::string>& keys, std::vector<NDArray>* outs,
                   int priority = 0) {
    Send(MXKVStorePullEx, detail::PointersTo(keys), *outs, priority);
  }

  // From now on a sum is a gradient that updates the value. The optimizer runs on the servers,
  // unless it is `local` or it or its schedule is of the program's own class. Then every worker
  // must set it, and runs it itself.
  static void SetOptimizer(std::unique_ptr<Optimizer> optimizer, bool local = false) {
    detail::Require(optimizer != nullptr, "SetOptimizer got a null pointer");
    const std::string settings = local ? "" : optimizer->SerializeForServers();
    if (!settings.empty()) {
      return detail::Check(MXKVStoreSendCommmandToServers(Handle(), 0, settings.c_str()));
    }
    detail::Check(MXKVStoreSetUpdater(Handle(), Update, optimizer.get()));
    state().optimizer = std::move(optimizer);
  }

 private:
  using Names = std::vector<std::string>;

  struct State {
    KVStoreHandle handle = nullptr;
    std::unique_ptr<Optimizer> optimizer;
  };

  // Never destroyed: the library closes the store, after the program's statics have gone.
  static State& state() {
    static State* const only = new State();
    return *only;
  }

  static KVStoreHandle Handle() {
    detail::Require(state().handle != nullptr,
                    "there is no store yet; call KVStore::SetType first");
    return state().handle;
  }

  template <class Call, class Key, class... Priority>
  static void Send(Call call, std::vector<Key> keys, const std::vector<NDArray>& arrays,
                   Priority... priority) {
    detail::Require(keys.size() == arrays.size(), "the store got ", keys.size(), " keys but ",
                    arrays.size(), " arrays");
    detail::Check(
        call(Handle(), keys.size(), keys.data(), detail::HandlesOf(arrays).data(), priority...));
  }

  static void Update(int key, NDArrayHandle sum, NDArrayHandle stored, void* optimizer) {
    static_cast<Optimizer*>(optimizer)->Update(key, NDArray(stored), NDArray(sum));
  }
};

}  // namespace cpp
}  // namespace mxnet
