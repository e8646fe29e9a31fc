#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace shoal::protocol {

// A view of bytes that keeps their owner alive. Copies share the bytes, which must not change
// while a message that holds them is on its way. The owner may be released on any thread.
struct Payload {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> bytes;

  static Payload CopyOf(std::span<const std::byte> source) {
    auto copy = std::make_shared<std::vector<std::byte>>(source.begin(), source.end());
    return {copy, *copy};
  }

  int64_t size() const { return std::ssize(bytes); }
  Payload Slice(int64_t offset, int64_t count) const {
    return {owner, bytes.subspan(offset, count)};
  }
};

}  // namespace shoal::protocol
