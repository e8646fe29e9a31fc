#pragma once

#include <cstdint>
#include <set>
#include <utility>
#include <vector>

#include "net/messages.h"

namespace shoal::protocol {

// Cuts keys into chunks, and gives each to the server that holds the fewest bytes so far. Servers
// then differ by at most one chunk, and chunks are small enough for that to be about 3%.
class KeyLayout {
 public:
  KeyLayout(int num_servers, int64_t chunk_bytes);

  // Throws if the job would pass kMaxChunks.
  std::vector<ChunkSpec> Place(const std::vector<KeySpec>& keys);

 private:
  int64_t ChunkBytesFor(const std::vector<KeySpec>& keys) const;
  int ChargeLeastLoaded(int64_t bytes);

  int64_t chunk_bytes_;
  std::set<std::pair<int64_t, int>> loads_;  // Bytes, and the server that holds them.
  int64_t num_chunks_ = 0;
};

}  // namespace shoal::protocol
