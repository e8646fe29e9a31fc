#include <glog/logging.h>

#include <shoal/kvstore/kvstore.h>

#include "kvstore/backends.h"
#include "kvstore/store_types.h"
#include "watch/watch_options.h"

namespace shoal {
namespace {

std::unique_ptr<StoreBase> Make(const std::string& type, const StoreOptions& options) {
  GradientRules rules{.compression = protocol::Compression::Parse(options.compression)};
  if (IsAsynchronous(type)) {
    rules.staleness = options.staleness ? *options.staleness : protocol::kAnyStaleness;
  }
  return FindBackend(type)->make(type, rules);
}

}  // namespace

std::unique_ptr<StoreBase> MakeStore(const std::string& type, const StoreOptions& options) {
  const std::string canonical = CanonicalStoreType(type);
  CheckStoreOptions(canonical, options);
  if (canonical != "auto") return Make(canonical, options);
  const StoreChoice choice = ChooseStore(Origin::FromEnvironment(), options);
  std::unique_ptr<StoreBase> store = Make(choice.type, options);
  LOG_IF(INFO, store->rank() == 0)
      << "using kvstore " << choice.type << ", because " << choice.reason;
  return store;
}

std::unique_ptr<KVStore> KVStore::Create(const std::string& type, const StoreOptions& options) {
  const WatchOptions watch = WatchOptions().WithEnvironment();
  std::unique_ptr<StoreBase> store = MakeStore(type, options);
  // A worker may keep a store of its own beside the job's.
  const bool is_own = StaysInProcess(store->type());
  if (!is_own || (watch.given() && Origin::FromEnvironment().num_workers == 1)) store->Watch(watch);
  return store;
}

}  // namespace shoal
