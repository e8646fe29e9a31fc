#include "scheduler/key_layout.h"

#include <algorithm>

#include <shoal/engine/error.h>

#include "engine/text.h"

namespace shoal::protocol {

KeyLayout::KeyLayout(int num_servers, int64_t chunk_bytes) : chunk_bytes_(chunk_bytes) {
  for (int server = 0; server < num_servers; ++server) loads_.emplace(0, server);
}

std::vector<ChunkSpec> KeyLayout::Place(const std::vector<KeySpec>& keys) {
  std::vector<ChunkSpec> chunks;
  if (loads_.empty()) return chunks;  // The workers of an allreduce keep their keys themselves.
  const int64_t chunk_bytes = ChunkBytesFor(keys);
  for (int64_t index = 0; index < std::ssize(keys); ++index) {
    const KeySpec& key = keys[index];
    const int64_t size = key.shape.size();
    const int64_t most = std::max<int64_t>(1, chunk_bytes / SizeOf(key.dtype));
    const int64_t pieces = (size + most - 1) / most;
    Require(pieces <= kMaxChunks - num_chunks_, "key '", key.name, "' of shape ", key.shape,
            " takes the job past its limit of ", kMaxChunks, " chunks of ",
            FormatBytes(chunk_bytes));
    for (int64_t begin = 0; begin < size; begin += most) {
      const int64_t count = std::min(most, size - begin);
      chunks.push_back({.id = num_chunks_++,
                        .key = index,
                        .begin = begin,
                        .size = count,
                        .server = ChargeLeastLoaded(count * SizeOf(key.dtype))});
    }
  }
  return chunks;
}

int64_t KeyLayout::ChunkBytesFor(const std::vector<KeySpec>& keys) const {
  constexpr double kChunksPerServer = 32;
  constexpr int64_t kLeastBytes = kTopKBlockElements * sizeof(float);
  if (loads_.size() == 1) return chunk_bytes_;
  double total = 0;
  for (const KeySpec& key : keys) {
    total += static_cast<double>(key.shape.size()) * static_cast<double>(SizeOf(key.dtype));
  }
  const double wanted = total / static_cast<double>(loads_.size()) / kChunksPerServer;
  int64_t bytes = chunk_bytes_;
  while (bytes > kLeastBytes && static_cast<double>(bytes) > wanted) bytes /= 2;
  return bytes;
}

int KeyLayout::ChargeLeastLoaded(int64_t bytes) {
  auto load = loads_.extract(loads_.begin());
  load.value().first += bytes;
  return loads_.insert(std::move(load)).position->second;
}

}  // namespace shoal::protocol
