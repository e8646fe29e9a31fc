#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/atomic_file.h"
#include "data/mapped_file.h"

namespace shoal {

// The most that the length field of a .rec can say. It also limits an image file.
constexpr int64_t kMaxRecordBytes = (int64_t{1} << 29) - 1;

// An encoded image with its labels. Reading into one again reuses its memory.
struct ImageRecord {
  std::span<const std::byte> image() const { return std::span(bytes).subspan(image_offset); }

  uint64_t id = 0;
  std::vector<float> labels;
  std::vector<std::byte> bytes;
  size_t image_offset = 0;
};

// The offsets of an .idx file, in rising order. `path` names it in errors.
std::vector<int64_t> ParseRecordIndex(std::string_view text, const std::filesystem::path& path);

// MXNet's .rec file of images. It keeps only the records' offsets, and any thread may read it.
class RecordFile {
 public:
  // Without an index it walks through the file to find the records.
  explicit RecordFile(std::filesystem::path path, std::filesystem::path index = {});

  int64_t size() const { return std::ssize(offsets_) - 1; }
  void Read(int64_t number, ImageRecord& record) const;
  // Reads little more than the id and the labels.
  void ReadLabels(int64_t number, ImageRecord& record) const;
  // The file, record and byte, for messages.
  std::string Describe(int64_t number) const;

 private:
  struct Part;

  void Walk();
  void LoadIndex();
  Part ReadPart(int64_t number, int64_t offset) const;
  int64_t ReadPayload(int64_t number, int64_t most_bytes, std::vector<std::byte>& bytes) const;
  void ReadRecord(int64_t number, int64_t most_bytes, ImageRecord& record) const;

  InputFile file_;
  std::filesystem::path index_;
  std::vector<int64_t> offsets_;  // The last is the end of the file.
};

// Writes a .rec and its .idx, which appear at Commit.
class RecordWriter {
 public:
  RecordWriter(const std::filesystem::path& path, const std::filesystem::path& index);

  void Write(const ImageRecord& record);
  void Commit();

  int64_t size_bytes() const { return offset_; }

 private:
  void WritePart(uint32_t kind, std::span<const std::byte> bytes);

  AtomicFile records_;
  AtomicFile index_;
  int64_t offset_ = 0;
  std::vector<std::byte> payload_;
};

}  // namespace shoal
