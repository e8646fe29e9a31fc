#include "launch/guard.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <set>

#include "launch/failure.h"
#include "launch/process_tree.h"

namespace shoal::launch {
namespace {

// Otherwise a pipe or socket of ours would take the number of a stream that the user closed.
void FillStandardStreams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

sigset_t BlockUserSignals() {
  sigset_t watched =
      SignalSet({SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGTSTP, SIGCONT, SIGWINCH});
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&watched, SIGHUP);  // Else it runs under nohup.
  std::signal(SIGCHLD, SIG_DFL);  // Were it ignored, the kernel would discard exit statuses.
  sigprocmask(SIG_BLOCK, &watched, nullptr);
  return watched;
}

// Returns the supervisor's wait status.
int ForwardSignals(pid_t supervisor, const sigset_t& watched) {
  int status = 0;
  while (waitpid(supervisor, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&watched, nullptr);
    if (signal < 0 || signal == SIGCHLD) continue;
    kill(supervisor, signal);
    if (signal == SIGTSTP) raise(SIGSTOP);
  }
  return status;
}

}  // namespace

int RunGuarded(const std::string& name, const std::function<int(const Controls&)>& supervise) {
  FillStandardStreams();
  // After `shoal launch ... > >(tee log)`, tee is a child of this process and no part of the job.
  const std::set<pid_t> strangers = Children();
  const sigset_t watched = BlockUserSignals();
  AdoptOrphans();
  Pipe lifeline = Pipe::Open();
  Fd signals(Checked(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK), "watch for signals"));

  const pid_t supervisor = Checked(fork(), "start the supervisor");
  if (supervisor == 0) {
    lifeline.writer.Close();
    setsid();
    _exit(ReportingFailure([&] {
      AdoptOrphans();
      return supervise({name, std::move(signals), std::move(lifeline.reader)});
    }));
  }

  const int status = ForwardSignals(supervisor, watched);
  EndDescendants(kEndGrace, strangers);
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  Fail(name, "'s supervisor ", DescribeStatus(status), ", so the job was ended");
}

}  // namespace shoal::launch
