#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>

#include "data/atomic_file.h"
#include "data/mapped_file.h"
#include "net/rows.h"

// The file of a table's rows. docs/tables.md gives the layout.
namespace shoal {

class TableFileWriter {
 public:
  TableFileWriter(const std::filesystem::path& path, int64_t width);

  // In the order of their parts, and within each of their ids.
  void Add(int part, uint64_t id, std::span<const std::byte> row);
  void Commit();

 private:
  AtomicFile file_;
  std::array<uint64_t, protocol::kTableParts> counts_{};
};

// It reads only the pages that are asked for.
class TableFile {
 public:
  explicit TableFile(const std::filesystem::path& path);

  // Throws unless its rows have so many floats.
  void RequireWidth(int64_t width) const;
  int64_t size() const { return starts_.back(); }
  uint64_t id(int64_t index) const;
  std::span<const std::byte> row(int64_t index) const;

  // Writes zeros for an id that it does not have.
  void LookUp(std::span<const uint64_t> ids, float* rows) const;

 private:
  int64_t record_bytes() const {
    return int64_t{sizeof(uint64_t)} + width_ * int64_t{sizeof(float)};
  }

  MappedFile file_;
  int64_t width_ = 0;
  std::span<const std::byte> records_;
  std::array<int64_t, protocol::kTableParts + 1> starts_{};
};

// Whether the floats, which need not be aligned, are all finite.
bool AreFinite(std::span<const std::byte> floats);

}  // namespace shoal
