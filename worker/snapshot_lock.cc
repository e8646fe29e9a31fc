#include "worker/snapshot_lock.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <fstream>
#include <random>
#include <thread>

#include <shoal/engine/error.h>

#include "net/job.h"
#include "net/variables.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

// The file is a line of these fields, after its version, 1. The step has a fixed width.
struct Holder {
  static Holder Read(const fs::path& path) {
    Holder holder;
    int version = 0;
    std::ifstream file(path);
    file >> version >> holder.step >> holder.token >> holder.generation >> holder.process >>
        std::ws;
    std::getline(file, holder.job_id);
    return holder;
  }

  int64_t step = 0;
  uint32_t token = 0;
  uint32_t generation = 0;
  std::string process;  // PID@HOST.
  std::string job_id;
};

std::string FormatStep(int64_t step) { return fmt::format("1 {:019}", step); }

std::string NameThisProcess() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return StrCat(getpid(), "@", host.data());
}

}  // namespace

SnapshotLock::SnapshotLock(const fs::path& folder) : token_(std::random_device()() | 1U) {
  const fs::path path = folder / "lock";
  const std::string job_id = ReadVariable("SHOAL_JOB_ID").value_or("");
  const uint32_t generation = JobConfig::GenerationFromEnvironment();
  const Clock::time_point deadline =
      Clock::now() + JobConfig::TimeoutsFromEnvironment().peer_timeout;
  Holder former = Holder::Read(path);
  if (!job_id.empty() && former.job_id == job_id && former.generation < generation) {
    unlink(path.c_str());
  }
  while (!TryToTake(path)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    former = Holder::Read(path);
    Require(Clock::now() < deadline, "another job is writing snapshots to ", folder, " (process ",
            former.process, "); end it, or give this one a folder of its own");
  }
  former_step_ = former.step;
  const std::string line = StrCat(FormatStep(former.step), " ", token_, " ", generation, " ",
                                  NameThisProcess(), " ", job_id, "\n");
  // Not truncated first: on a full disk the file could not grow again.
  if (pwrite(file_.get(), line.data(), line.size(), 0) != std::ssize(line) ||
      fsync(file_.get()) != 0) {
    Fail("cannot write ", path, ": ", std::strerror(errno));
  }
}

bool SnapshotLock::TryToTake(const fs::path& path) {
  file_ = Fd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file_.is_open()) Fail("cannot write ", path, ": ", std::strerror(errno));
  if (flock(file_.get(), LOCK_EX | LOCK_NB) == 0) return true;
  const int error = errno;
  file_.Close();
  Require(error == EWOULDBLOCK, "cannot lock ", path, ": ", std::strerror(error),
          "; snapshots need a file system with flock");
  return false;
}

uint32_t SnapshotLock::ReadToken(const fs::path& folder) {
  return Holder::Read(folder / "lock").token;
}

// It only serves a line in the log, so a failure does not matter.
void SnapshotLock::NoteStep(int64_t step) const {
  const std::string text = FormatStep(step);
  [[maybe_unused]] const ssize_t written = pwrite(file_.get(), text.data(), text.size(), 0);
}

}  // namespace shoal
