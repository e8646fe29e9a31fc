#pragma once

#include <string>
#include <vector>

#include <shoal/kvstore/kvstore.h>

#include "kvstore/seat.h"

namespace shoal {

std::vector<std::string> ListStoreTypes();
// The name in ListStoreTypes() that one of MXNet's spellings stands for.
std::string CanonicalStoreType(const std::string& type);

// These four take a canonical type.
bool StaysInProcess(const std::string& type);
bool UsesServers(const std::string& type);
bool IsAsynchronous(const std::string& type);
// Throws, with the reason, unless the type is known and takes the options.
void CheckStoreOptions(const std::string& type, const StoreOptions& options);

struct StoreChoice {
  std::string type;
  std::string reason;  // Completes "because ...".
};

// What "auto" stands for.
StoreChoice ChooseStore(const Origin& origin, const StoreOptions& options);

}  // namespace shoal
