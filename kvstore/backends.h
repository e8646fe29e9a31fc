#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "kvstore/store_base.h"

namespace shoal {

// Where a push is summed over the workers. Only servers take compressed pushes.
enum class Summing { kInProcess, kOnServers, kByAllreduce };

// `type` is the name in the back end's row. Blocks until the store has joined its job.
using StoreFactory = std::unique_ptr<StoreBase>(const std::string& type,
                                                const GradientRules& rules);

struct StoreBackend {
  std::string_view type;  // In lower case. It takes a staleness if it ends in "_async".
  Summing summing;
  StoreFactory* make;
};

// A back end is one file, which defines its factory, and its registration here.
StoreFactory MakeLocalStore;
StoreFactory MakeDistStore;
StoreFactory MakeNcclStore;
StoreFactory MakeMpiStore;

inline constexpr auto kStoreBackends = std::to_array<StoreBackend>({
    {"local", Summing::kInProcess, MakeLocalStore},
    {"device", Summing::kInProcess, MakeLocalStore},
    {"dist_sync", Summing::kOnServers, MakeDistStore},
    {"dist_device_sync", Summing::kOnServers, MakeDistStore},
    {"dist_async", Summing::kOnServers, MakeDistStore},
    {"dist_device_async", Summing::kOnServers, MakeDistStore},
    {"nccl", Summing::kByAllreduce, MakeNcclStore},
    {"mpi", Summing::kByAllreduce, MakeMpiStore},
});

// Null for any other name, such as "auto".
const StoreBackend* FindBackend(std::string_view type);

// As KVStore::Create, but without a watch.
std::unique_ptr<StoreBase> MakeStore(const std::string& type, const StoreOptions& options);

class Mesh;

// For a job in which each run of `replica_size` ranks holds one copy of a model. A worker gives
// only its own keys, with one array each, which a push overwrites with its sum over the replicas.
// `mesh` must outlive the store.
std::unique_ptr<StoreBase> MakeStageStore(Mesh& mesh, int replica_size);

}  // namespace shoal
