#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace shoal::simulator {

// The memory of one simulated GPU. The caller locks.
class DeviceMemory {
 public:
  DeviceMemory();

  // Null if there is too little. Addresses are never used twice.
  void* Allocate(int64_t bytes);
  // Whether `memory` was a block of this GPU.
  bool Free(void* memory);
  int64_t used_bytes() const { return used_bytes_; }
  void SetAccessible(bool accessible);

 private:
  std::byte* base_;
  int64_t end_ = 0;
  int64_t used_bytes_ = 0;
  bool accessible_ = false;
  std::map<void*, int64_t> blocks_;
};

}  // namespace shoal::simulator
