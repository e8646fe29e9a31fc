#pragma once

#include <shoal/engine/error.h>

#include "kvstore/store_base.h"

namespace shoal {

// Throws for a user's own kind of store, which has none of the calls that StoreBase adds.
inline StoreBase& BaseOf(KVStore& store) {
  auto* base = dynamic_cast<StoreBase*>(&store);
  Require(base != nullptr, "the store is not one that KVStore::Create has made");
  return *base;
}

}  // namespace shoal
