#include "data/recordio.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "data/dataset.h"
#include "data/text_rows.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kMagic = 0xCED7230A;
constexpr uint32_t kLengthBits = 29;
constexpr int64_t kWordBytes = 4;
constexpr int64_t kFrameBytes = 2 * kWordBytes;  // The magic number, then the kind and the length.

// A payload is cut wherever it holds the magic number at a multiple of four bytes.
enum PartKind : uint32_t { kWhole, kFirst, kMiddle, kLast };

// MXNet's IRHeader.
struct ImageHeader {
  uint32_t num_labels = 0;  // That follow it, in the place of `label`.
  float label = 0;
  uint64_t id = 0;
  uint64_t second_id = 0;
};
constexpr int64_t kHeaderBytes = sizeof(ImageHeader);
constexpr int64_t kUsualLabelBytes = 256;

int64_t Padded(int64_t bytes) { return (bytes + kWordBytes - 1) / kWordBytes * kWordBytes; }

template <class T>
void Append(std::vector<std::byte>& bytes, std::span<const T> values) {
  const std::span<const std::byte> added = std::as_bytes(values);
  bytes.insert(bytes.end(), added.begin(), added.end());
}

}  // namespace

std::vector<int64_t> ParseRecordIndex(std::string_view text, const fs::path& path) {
  std::vector<int64_t> offsets;
  for (TextRows rows(text, path); rows.Next();) {
    const auto offset = rows.size() == 2 ? rows.WholeNumber<int64_t>(1) : std::nullopt;
    // A title or a header. Were it a damaged line, the offsets would not cover the .rec.
    if (offsets.empty() && !offset && !ParseNumber<double>(rows.field(0))) continue;
    if (!offset || *offset < 0 || *offset % kWordBytes != 0) {
      rows.Reject("expected a key, a tab and a byte offset that is a multiple of 4, but found ",
                  QuoteStart(rows.From(0)));
    }
    offsets.push_back(*offset);
  }
  Require(!offsets.empty(), path, " has no line with a key and a byte offset");
  std::sort(offsets.begin(), offsets.end());
  const auto twice = std::adjacent_find(offsets.begin(), offsets.end());
  if (twice != offsets.end()) Fail(path, " lists the offset ", *twice, " twice");
  return offsets;
}

struct RecordFile::Part {
  uint32_t kind = kWhole;
  int64_t length = 0;
};

RecordFile::RecordFile(fs::path path, fs::path index)
    : file_(std::move(path)), index_(std::move(index)) {
  Require(file_.size() > 0, file_.path(), " is empty");
  index_.empty() ? Walk() : LoadIndex();
  Require(size() <= kMaxSamples, file_.path(), " has ", size(), " records; the limit is ",
          kMaxSamples);
}

void RecordFile::Walk() {
  std::vector<std::byte> nothing;
  offsets_ = {0};
  while (offsets_.back() < file_.size()) offsets_.push_back(ReadPayload(size(), 0, nothing));
}

void RecordFile::LoadIndex() {
  offsets_ = ParseRecordIndex(MappedFile(index_).text(), index_);
  Require(offsets_.front() == 0, index_, " has no line for the record at byte 0 of ", file_.path(),
          "; it must list every record, or be removed");
  Require(offsets_.back() < file_.size(), index_, " lists a record at byte ", offsets_.back(),
          ", but ", file_.path(), " ends at byte ", file_.size(),
          "; that file is cut off, or this is not its index");
  offsets_.push_back(file_.size());
  // If either file is cut off, the last record shows it.
  ImageRecord last;
  ReadLabels(size() - 1, last);
}

std::string RecordFile::Describe(int64_t number) const {
  return StrCat(file_.path(), ", record ", number, " (counting from 0) at byte ", offsets_[number]);
}

RecordFile::Part RecordFile::ReadPart(int64_t number, int64_t offset) const {
  if (offset + kFrameBytes > file_.size()) {
    Fail(Describe(number), ": the file ends at byte ", file_.size(), "; it is cut off");
  }
  std::array<uint32_t, 2> frame{};
  file_.ReadAt(offset, std::as_writable_bytes(std::span(frame)));
  if (frame[0] != kMagic) {
    Fail(Describe(number), ": RecordIO's magic number is missing at byte ", offset,
         "; the file is ", offset == 0 ? "not a .rec" : "corrupt",
         offset == 0 || index_.empty() ? "" : StrCat(", or ", index_, " is not its index"));
  }
  const Part part{.kind = frame[1] >> kLengthBits, .length = frame[1] & kMaxRecordBytes};
  if (offset + kFrameBytes + Padded(part.length) > file_.size()) {
    Fail(Describe(number), ": expected ", part.length, " bytes, but the file ends at byte ",
         file_.size(), "; it is cut off or corrupt");
  }
  const bool first = offset == offsets_[number];
  if (first ? part.kind > kFirst : part.kind != kMiddle && part.kind != kLast) {
    Fail(Describe(number), ": the part at byte ", offset, " is of kind ", part.kind,
         ", which cannot ", first ? "start" : "continue", " a record; the file is corrupt");
  }
  return part;
}

// Keeps about the first `most_bytes`, and returns where the record ends.
int64_t RecordFile::ReadPayload(int64_t number, int64_t most_bytes,
                                std::vector<std::byte>& bytes) const {
  bytes.clear();
  int64_t offset = offsets_[number];
  int64_t total = 0;
  for (bool more = true; more;) {
    const Part part = ReadPart(number, offset);
    more = part.kind == kFirst || part.kind == kMiddle;
    if (total + part.length > kMaxRecordBytes) {
      Fail(Describe(number), ": it is larger than the limit of ", kMaxRecordBytes, " bytes");
    }
    if (total < most_bytes) {
      bytes.resize(std::min(total + part.length, most_bytes));
      file_.ReadAt(offset + kFrameBytes, std::span(bytes).subspan(total));
      if (more && total + part.length < most_bytes) Append(bytes, std::span(&kMagic, 1));
    }
    total += part.length + (more ? kWordBytes : 0);
    offset += kFrameBytes + Padded(part.length);
  }
  if (total < kHeaderBytes) {
    Fail(Describe(number), ": it has ", total, " bytes, but the header of an image takes ",
         kHeaderBytes);
  }
  return offset;
}

void RecordFile::ReadRecord(int64_t number, int64_t most_bytes, ImageRecord& record) const {
  record.image_offset = 0;
  const int64_t end = ReadPayload(number, most_bytes, record.bytes);
  if (end != offsets_[number + 1]) {
    Fail(Describe(number), ": it ends at byte ", end, ", but by ", index_, " at byte ",
         offsets_[number + 1], "; the index must list every record of this file, or be removed");
  }
  ImageHeader header;
  std::memcpy(&header, record.bytes.data(), kHeaderBytes);
  const int64_t image_offset = kHeaderBytes + kWordBytes * header.num_labels;
  if (image_offset > std::ssize(record.bytes)) {
    if (most_bytes < kMaxRecordBytes) return ReadRecord(number, kMaxRecordBytes, record);
    Fail(Describe(number), ": it says that it has ", header.num_labels, " labels, but has only ",
         record.bytes.size(), " bytes; the file is corrupt, or not one of images");
  }
  record.id = header.id;
  record.image_offset = image_offset;
  record.labels.assign(std::max<size_t>(header.num_labels, 1), header.label);
  std::memcpy(record.labels.data(), record.bytes.data() + kHeaderBytes,
              image_offset - kHeaderBytes);
}

void RecordFile::Read(int64_t number, ImageRecord& record) const {
  ReadRecord(number, kMaxRecordBytes, record);
}

void RecordFile::ReadLabels(int64_t number, ImageRecord& record) const {
  ReadRecord(number, kHeaderBytes + kUsualLabelBytes, record);
}

RecordWriter::RecordWriter(const fs::path& path, const fs::path& index)
    : records_(path), index_(index) {}

void RecordWriter::Write(const ImageRecord& record) {
  const bool single = record.labels.size() == 1;
  const ImageHeader header{.num_labels = single ? 0 : static_cast<uint32_t>(record.labels.size()),
                           .label = single ? record.labels[0] : 0,
                           .id = record.id};
  payload_.clear();
  Append(payload_, std::span(&header, 1));
  Append(payload_, std::span(record.labels).first(header.num_labels));
  Append(payload_, record.image());
  Require(std::ssize(payload_) <= kMaxRecordBytes, "the record with id ", record.id, " has ",
          payload_.size(), " bytes; the limit is ", kMaxRecordBytes);

  index_.WriteText(StrCat(record.id, '\t', offset_, '\n'));
  const std::span<const std::byte> payload = payload_;
  size_t start = 0;
  for (size_t at = 0; at + kWordBytes <= payload.size(); at += kWordBytes) {
    if (std::memcmp(&payload[at], &kMagic, kWordBytes) != 0) continue;
    WritePart(start == 0 ? kFirst : kMiddle, payload.subspan(start, at - start));
    start = at + kWordBytes;
  }
  WritePart(start == 0 ? kWhole : kLast, payload.subspan(start));
}

void RecordWriter::WritePart(uint32_t kind, std::span<const std::byte> bytes) {
  constexpr std::array<std::byte, kWordBytes> kZeros{};
  const int64_t length = std::ssize(bytes);
  records_.WriteNumber(kMagic);
  records_.WriteNumber(kind << kLengthBits | static_cast<uint32_t>(length));
  records_.Write(bytes);
  records_.Write(std::span(kZeros).first(Padded(length) - length));
  offset_ += kFrameBytes + Padded(length);
}

void RecordWriter::Commit() {
  records_.Commit();
  index_.Commit();
}

}  // namespace shoal
