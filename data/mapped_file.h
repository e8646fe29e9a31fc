#pragma once

#include <cstddef>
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

// Throws, naming the file and the cause, unless `path` is a regular file.
int64_t RegularFileSize(const std::filesystem::path& path);

}  // namespace shoal
