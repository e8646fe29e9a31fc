#include "data/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include <shoal/engine/error.h>

namespace shoal {
namespace {

int OpenToRead(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) Fail("cannot read ", path, ": ", std::strerror(errno));
  return descriptor;
}

}  // namespace

int64_t RegularFileSize(const std::filesystem::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) Fail("cannot read ", path, ": ", std::strerror(errno));
  Require(S_ISREG(status.st_mode), "cannot read ", path, ": it is ",
          S_ISDIR(status.st_mode) ? "a folder" : "a pipe or device", "; expected a regular file");
  return status.st_size;
}

MappedFile::MappedFile(std::filesystem::path path)
    : path_(std::move(path)), size_(RegularFileSize(path_)) {
  const int descriptor = OpenToRead(path_);
  if (size_ > 0) start_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int cause = errno;
  close(descriptor);
  if (start_ == MAP_FAILED) Fail("cannot map ", path_, ": ", std::strerror(cause));
}

MappedFile::~MappedFile() {
  if (start_ != nullptr) munmap(start_, size_);
}

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), size_(RegularFileSize(path_)), descriptor_(OpenToRead(path_)) {}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::ReadAt(int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) {
      Fail("cannot read ", path_, " at byte ", offset, ": ",
           count < 0 ? std::strerror(errno) : "it has become shorter");
    }
    offset += count;
    bytes = bytes.subspan(count);
  }
}

}  // namespace shoal
