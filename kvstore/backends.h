#pragma once

#include <memory>
#include <string>

#include "kvstore/store_base.h"

// A back end is one file that derives from StoreBase, its factory here, and a case in kvstore.cc.
namespace shoal {

// As KVStore::Create, but without a watch.
std::unique_ptr<StoreBase> MakeStore(const std::string& type, const StoreOptions& options);

std::unique_ptr<StoreBase> MakeLocalStore();
std::unique_ptr<StoreBase> MakeDeviceStore();
std::unique_ptr<StoreBase> MakeDistStore(const std::string& type, const GradientRules& rules);
std::unique_ptr<StoreBase> MakeMpiStore();
std::unique_ptr<StoreBase> MakeNcclStore();

class Mesh;

// For a job in which each run of `replica_size` ranks holds one copy of a model. A worker gives
// only its own keys, with one array each, which a push overwrites with its sum over the replicas.
// `mesh` must outlive the store.
std::unique_ptr<StoreBase> MakeStageStore(Mesh& mesh, int replica_size);

}  // namespace shoal
