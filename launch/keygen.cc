#include "launch/keygen.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "launch/posix.h"
#include "net/job_key.h"

namespace shoal::launch {

void Keygen(const KeygenOptions& options) {
  const std::string line = JobKey::Generate().Text() + "\n";
  const char* path = options.file.c_str();
  const Fd file(open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  const int refusal = errno;
  Require(
      file.is_open(), "cannot make the key file '", path, "': ", std::strerror(refusal),
      refusal == EEXIST ? "; a job may be using it, so remove it yourself or name another" : "");
  errno = ENOSPC;  // A short write sets none.
  if (write(file.get(), line.data(), line.size()) == std::ssize(line) && fsync(file.get()) == 0) {
    return;
  }
  const int error = errno;
  unlink(path);
  Fail("cannot write the key file '", path, "': ", std::strerror(error));
}

}  // namespace shoal::launch
