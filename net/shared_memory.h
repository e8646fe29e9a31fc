#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "net/fd.h"
#include "net/messages.h"

namespace shoal::protocol {

// Memory that one process fills with payloads, and others on its host read. It has no name in any
// file system, so it goes with the last process that maps it. Each payload has a count of readers,
// and its place is used again once that is 0. Payloads may be released on any thread; all else is
// for one thread.
class SharedMemory : public std::enable_shared_from_this<SharedMemory> {
 public:
  static constexpr int64_t kBytes = int64_t{1} << 30;  // Only pages that are used take memory.

  // These give null if the system does not allow it.
  static std::shared_ptr<SharedMemory> Create();
  static std::shared_ptr<SharedMemory> Map(const MemoryOffer& offer);

  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  // The first three are for the creator.
  MemoryOffer offer() const;
  // A copy in this memory. Empty if there is no room.
  std::optional<Payload> Store(const Payload& payload);
  // Counts one more reader of what Store returned, who will Adopt it.
  SharedBytes Lend(const Payload& stored);
  // Throws unless `bytes` could be what Lend returned.
  Payload Adopt(SharedBytes bytes);

 private:
  SharedMemory(Fd fd, uint64_t token, std::byte* base)
      : fd_(std::move(fd)), token_(token), base_(base) {}

  static std::shared_ptr<SharedMemory> MapFile(Fd fd, uint64_t token);
  std::atomic_ref<int32_t> ReadersAt(int64_t offset) const;
  std::optional<int64_t> FindPlace(int64_t bytes);

  Fd fd_;
  uint64_t token_;
  std::byte* base_;
  std::map<int64_t, std::vector<int64_t>> places_;  // Offsets by size, which is a power of two.
  int64_t used_bytes_ = 0;
};

}  // namespace shoal::protocol
