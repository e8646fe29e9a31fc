#include "launch/spawn.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <cstdlib>

#include "launch/posix.h"
#include "worker/usage_error.h"

namespace shoal::launch {
namespace {

// Runs in the new child, and returns only if it fails.
void Become(Words command, const SpawnOptions& options, pid_t parent) {
  // The last resort, for when the launcher's two processes are killed at once.
  prctl(PR_SET_PDEATHSIG, options.orphan_signal);
  if (getppid() != parent) return;
  // A wrapper's `kill 0` then reaches only its own processes.
  setpgid(0, 0);

  if (dup2(options.input, STDIN_FILENO) < 0 || dup2(options.output, STDOUT_FILENO) < 0 ||
      dup2(options.error, STDERR_FILENO) < 0) {
    return;
  }
  if (options.kept_fd >= 0 && fcntl(options.kept_fd, F_SETFD, 0) < 0) return;
  for (const auto& [name, value] : options.variables) setenv(name.c_str(), value.c_str(), 1);
  const sigset_t none = SignalSet({});
  sigprocmask(SIG_SETMASK, &none, nullptr);

  std::vector<char*> argv(command.size() + 1, nullptr);
  for (size_t i = 0; i < command.size(); ++i) argv[i] = command[i].data();
  execvp(argv[0], argv.data());
}

}  // namespace

pid_t Spawn(const Words& command, const std::string& purpose, const SpawnOptions& options) {
  Pipe failure = Pipe::Open();
  const pid_t parent = getpid();
  const pid_t pid = Checked(fork(), "start a process");
  if (pid == 0) {
    Become(command, options, parent);
    const int error = errno;
    _exit(write(failure.writer.get(), &error, sizeof error) < 0 ? 1 : 127);
  }

  // A successful exec closes the pipe with nothing in it.
  failure.writer.Close();
  int error = 0;
  const bool started = read(failure.reader.get(), &error, sizeof error) == 0;
  RequireUsage(started, "cannot run '", command.front(), "' ", purpose, ": ", std::strerror(error));
  return pid;
}

}  // namespace shoal::launch
