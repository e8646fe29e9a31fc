#pragma once

#include <mxnet/c_api.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <shoal/kvstore/kvstore.h>

namespace shoal::capi {

// The keys of one call, as text.
struct Keys {
  std::vector<std::string> names;
  bool are_integers = false;
};

// What a KVStoreHandle stands for: a KVStore with MXNet's ways of setting it up, or in a server or
// the scheduler only the promise of RunServer.
class Store {
 public:
  struct Updaters {
    MXKVStoreUpdater* by_number = nullptr;
    MXKVStoreStrUpdater* by_name = nullptr;
    void* context = nullptr;
  };

  // Closes every store that is part of a job. So does an exit with status 0, and any other aborts.
  static void LeaveJobs();

  explicit Store(const std::string& type);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  const std::string& type() const { return type_; }
  int rank() const;
  int num_workers() const;

  void SetCompression(const std::string& compression);
  void SetUpdaters(const Updaters& updaters);
  // From mxnet-cpp's key=value lines. With several workers it takes effect when they next meet.
  void SendOptimizer(const std::string& lines);

  void Init(const Keys& keys, const std::vector<NDArray>& values);
  void Barrier();
  // For pulls, and for pushes.
  KVStore& Open() const;
  KVStore& OpenForPush();

  void RunServer() const;
  void Close();

 private:
  void WatchExit();
  // Blocks until every worker has called it, and sets the optimizer that rank 0 has sent since.
  void Meet();
  void Update(const std::string& key, const NDArray& sum, const NDArray& stored) const;

  struct KeyNumber {
    int number = 0;
    bool is_integer = false;  // Otherwise the number is its place among the keys.
  };

  std::string type_;
  std::unique_ptr<KVStore> store_;  // Null in a server or the scheduler.
  std::map<std::string, KeyNumber> numbers_;
  Updaters updaters_;
  std::string sent_optimizer_;
  // Whether the workers have an optimizer, or have pushed without one.
  bool settled_ = false;
};

}  // namespace shoal::capi
