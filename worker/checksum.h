#pragma once

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace shoal {

// CRC-32, which starts from 0.
inline uint32_t AddToChecksum(uint32_t checksum, std::span<const std::byte> bytes) {
  if (bytes.empty()) return checksum;  // zlib takes a null pointer to mean a fresh start.
  return crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace shoal
