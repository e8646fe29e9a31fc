#pragma once

#include <cstddef>
#include <cstdint>

namespace shoal {

// Divides a kernel's workspace into aligned parts, when the kernel is made.
class WorkspaceLayout {
 public:
  // Returns the offset of the new part.
  int64_t Reserve(int64_t bytes) {
    const int64_t offset = bytes_;
    bytes_ += (bytes + kAlignmentBytes - 1) / kAlignmentBytes * kAlignmentBytes;
    return offset;
  }
  int64_t bytes() const { return bytes_; }

 private:
  static constexpr int64_t kAlignmentBytes = 256;
  int64_t bytes_ = 0;
};

template <class T = float>
T* WorkspacePart(std::byte* workspace, int64_t offset) {
  return reinterpret_cast<T*>(workspace + offset);
}

}  // namespace shoal
