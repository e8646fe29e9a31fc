#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdint>

#include "net/rows.h"

// Where an id belongs. Files of tables are ordered by PartOfId, so it must never change.
namespace shoal::protocol {

// A hash map uses the low bits, and the two functions below the high ones.
struct HashOfId {
  size_t operator()(uint64_t id) const { return XXH3_64bits(&id, sizeof(id)); }
};

inline int PartOfId(uint64_t id) { return static_cast<int>((HashOfId()(id) >> 32U) % kTableParts); }

inline int ServerOfId(uint64_t id, int num_servers) {
  return static_cast<int>((HashOfId()(id) >> 32U) * num_servers >> 32U);
}

}  // namespace shoal::protocol
