#include <glog/logging.h>

#include <shoal/kvstore/kvstore.h>

#include "kvstore/backends.h"
#include "kvstore/store_types.h"

namespace shoal {
namespace {

std::unique_ptr<KVStore> Make(const std::string& type, const StoreOptions& options) {
  if (type == "local") return MakeLocalStore();
  if (type == "device") return MakeDeviceStore();
  if (type == "mpi") return MakeMpiStore();
  if (type == "nccl") return MakeNcclStore();
  GradientRules rules{.compression = protocol::Compression::Parse(options.compression)};
  if (IsAsynchronous(type)) {
    rules.staleness = options.staleness ? *options.staleness : protocol::kAnyStaleness;
  }
  return MakeDistStore(type, rules);
}

}  // namespace

std::unique_ptr<KVStore> KVStore::Create(const std::string& type, const StoreOptions& options) {
  const std::string canonical = CanonicalStoreType(type);
  CheckStoreOptions(canonical, options);
  if (canonical != "auto") return Make(canonical, options);
  const StoreChoice choice = ChooseStore(Origin::FromEnvironment(), options);
  std::unique_ptr<KVStore> store = Make(choice.type, options);
  LOG_IF(INFO, store->rank() == 0)
      << "using kvstore " << choice.type << ", because " << choice.reason;
  return store;
}

}  // namespace shoal
