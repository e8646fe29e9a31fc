#include "data/atomic_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>
#include <utility>
#include <vector>

#include <shoal/engine/error.h>

namespace shoal {
namespace {

namespace fs = std::filesystem;

// A rename onto a link or a device, such as /dev/stdout, would replace the thing itself.
fs::path ResolveTarget(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  Require(!fs::exists(status) || fs::is_regular_file(status), "cannot write ", path,
          ": it exists and is not a regular file");
  fs::path target = fs::absolute(path, error);
  if (!error) target = fs::weakly_canonical(target, error);
  Require(!error, "cannot write ", path, ": ", error.message());
  Require(fs::is_directory(target.parent_path(), error), "cannot write ", path,
          ": there is no folder ", target.parent_path(), "; make it first");
  return target;
}

}  // namespace

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)), target_(ResolveTarget(path_)) {
  temporary_ = target_.parent_path() / fmt::format(".shoal-{:08x}.tmp", std::random_device()());
  // Without a name it vanishes if the process is killed. NFS, for one, cannot do that.
  const int nameless = open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  named_ = nameless < 0;
  stream_ = named_ ? std::fopen(temporary_.c_str(), "wbxe") : fdopen(nameless, "wb");
  Check(stream_ != nullptr);
}

AtomicFile::~AtomicFile() {
  if (stream_ != nullptr) std::fclose(stream_);
  if (named_) unlink(temporary_.c_str());
}

void AtomicFile::Check(bool succeeded) const {
  if (!succeeded) Fail("cannot write ", path_, ": ", std::strerror(errno));
}

void AtomicFile::Write(std::span<const std::byte> bytes) {
  Check(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, stream_) == 1);
}

void AtomicFile::WriteElements(const NDArray& array) {
  if (!array.ctx().is_gpu()) {
    array.WaitToRead();
    return Write({array.bytes(), static_cast<size_t>(array.size_bytes())});
  }
  std::vector<std::byte> bytes(array.size_bytes());
  array.CopyToBytes(bytes);
  Write(bytes);
}

void AtomicFile::Commit() {
  Check(std::fflush(stream_) == 0 && fsync(fileno(stream_)) == 0);
  if (!named_) {
    const std::string self = StrCat("/proc/self/fd/", fileno(stream_));
    named_ = linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) == 0;
    Check(named_);
  }
  Check(std::fclose(std::exchange(stream_, nullptr)) == 0);
  Check(std::rename(temporary_.c_str(), target_.c_str()) == 0);
  named_ = false;
  SyncFolder(target_.parent_path());
}

void SyncFolder(const fs::path& path) {
  const int folder = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

void MakeFolder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  Require(!error, "cannot make the folder ", folder, ": ", error.message());
}

void WriteTextFile(const fs::path& path, std::string_view text) {
  AtomicFile file(path);
  file.WriteText(text);
  file.Commit();
}

void RequireWritable(const fs::path& path) { const AtomicFile discarded(path); }

}  // namespace shoal
