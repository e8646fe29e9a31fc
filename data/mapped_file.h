#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace shoal {

// A regular file's bytes, which the kernel reads as they are touched.
class MappedFile {
 public:
  explicit MappedFile(std::filesystem::path path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::filesystem::path& path() const { return path_; }
  std::span<const std::byte> bytes() const { return {static_cast<std::byte*>(start_), size_}; }
  std::string_view text() const { return {static_cast<char*>(start_), size_}; }

 private:
  std::filesystem::path path_;
  void* start_ = nullptr;
  size_t size_ = 0;
};

// A regular file that any thread reads at any offset. Unlike mapped pages, what has been read does
// not stay in the process's memory.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const { return size_; }
  // Fills all of `bytes`, or throws.
  void ReadAt(int64_t offset, std::span<std::byte> bytes) const;

 private:
  std::filesystem::path path_;
  int64_t size_;
  int descriptor_;
};

// Throws, naming the file and the cause, unless `path` is a regular file.
int64_t RegularFileSize(const std::filesystem::path& path);

}  // namespace shoal
