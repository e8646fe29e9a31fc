#pragma once

#include <memory>

#include "engine/storage.h"
#include "net/payload.h"

namespace shoal::protocol {

// A payload that `fill` writes, in memory from the engine's pool: the last block to be freed comes
// back first, while it is still in cache.
template <class Fill>
Payload PooledPayload(int64_t bytes, const Fill& fill) {
  const auto storage = std::make_shared<Storage>(Context::Cpu(), bytes);
  fill(storage->data());
  return {storage, {storage->data(), static_cast<size_t>(bytes)}};
}

}  // namespace shoal::protocol
