#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string_view>

#include <shoal/engine/ndarray.h>

namespace shoal {

// Writes beside `path` and renames at Commit, so that `path` holds either its old bytes or all of
// the new ones, even after a crash. Without Commit nothing is left behind. A link is followed.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void Write(std::span<const std::byte> bytes);
  void WriteText(std::string_view text) { Write(std::as_bytes(std::span(text))); }
  template <class T>
  void WriteNumber(T number) {
    Write(std::as_bytes(std::span(&number, 1)));
  }
  // Waits for the array.
  void WriteElements(const NDArray& array);

  // Blocks until the bytes and the name are on disk.
  void Commit();

 private:
  void Check(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  bool named_ = false;  // Whether `temporary_` exists.
  std::FILE* stream_ = nullptr;
};

// Blocks until its list of names is on disk, where the file system can do that.
void SyncFolder(const std::filesystem::path& path);

// With its parents, unless it is there.
void MakeFolder(const std::filesystem::path& folder);

void WriteTextFile(const std::filesystem::path& path, std::string_view text);

// Throws now what starting to write `path` would throw later. Changes nothing.
void RequireWritable(const std::filesystem::path& path);

}  // namespace shoal
