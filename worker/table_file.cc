#include "worker/table_file.h"

#include <cmath>

#include "data/byte_reader.h"
#include "net/row_hash.h"

namespace shoal {
namespace {

constexpr uint8_t kTableFileVersion = 1;
constexpr std::string_view kTableFileMagic = "shoaltb";
constexpr uint64_t kFooterBytes = protocol::kTableParts * sizeof(uint64_t);

}  // namespace

TableFileWriter::TableFileWriter(const std::filesystem::path& path, int64_t width) : file_(path) {
  file_.WriteNumber(kTableFileVersion);
  file_.WriteText(kTableFileMagic);
  file_.WriteNumber(width);
}

void TableFileWriter::Add(int part, uint64_t id, std::span<const std::byte> row) {
  file_.WriteNumber(id);
  file_.Write(row);
  ++counts_[part];
}

void TableFileWriter::Commit() {
  file_.Write(std::as_bytes(std::span(counts_)));
  file_.Commit();
}

TableFile::TableFile(const std::filesystem::path& path) : file_(path) {
  ByteReader reader(file_);
  const int version = reader.Read<uint8_t>("the version");
  if (reader.TakeText(kTableFileMagic.size(), "the mark") != kTableFileMagic)
    reader.Reject("it is no table");
  Require(version == kTableFileVersion, path, " is of format version ", version,
          ", and this Shoal reads ", int{kTableFileVersion});
  width_ = reader.Read<int64_t>("the width");
  if (width_ < 1 || width_ > protocol::kMaxRowWidth) {
    reader.Reject("a row has ", width_, " floats; expected 1 to ", protocol::kMaxRowWidth);
  }
  records_ =
      reader.Take(reader.remaining() - std::min(reader.remaining(), kFooterBytes), "the rows");
  const int64_t room = std::ssize(records_) / record_bytes();
  for (int part = 0; part < protocol::kTableParts; ++part) {
    const auto count = reader.Read<uint64_t>("a count of rows");
    starts_[part + 1] = starts_[part] + static_cast<int64_t>(std::min<uint64_t>(count, room + 1));
  }
  if (size() * record_bytes() != std::ssize(records_)) {
    reader.Reject("the counts of rows do not fit the file's length; it is cut off or corrupt");
  }
}

void TableFile::RequireWidth(int64_t width) const {
  Require(width == width_, file_.path(), " has rows of ", width_, " floats; expected ", width);
}

uint64_t TableFile::id(int64_t index) const {
  std::span<const std::byte> record = records_.subspan(index * record_bytes());
  return protocol::TakeFront<uint64_t>(record);
}

std::span<const std::byte> TableFile::row(int64_t index) const {
  return records_.subspan(index * record_bytes() + sizeof(uint64_t), width_ * sizeof(float));
}

void TableFile::LookUp(std::span<const uint64_t> ids, float* rows) const {
  for (const uint64_t wanted : ids) {
    const int part = protocol::PartOfId(wanted);
    int64_t first = starts_[part];
    for (int64_t end = starts_[part + 1]; first < end;) {
      const int64_t middle = first + (end - first) / 2;
      id(middle) < wanted ? first = middle + 1 : end = middle;
    }
    if (first < starts_[part + 1] && id(first) == wanted) {
      std::memcpy(rows, row(first).data(), row(first).size());
    } else {
      std::fill_n(rows, width_, 0.0F);
    }
    rows += width_;
  }
}

bool AreFinite(std::span<const std::byte> floats) {
  while (!floats.empty()) {
    if (!std::isfinite(protocol::TakeFront<float>(floats))) return false;
  }
  return true;
}

}  // namespace shoal
