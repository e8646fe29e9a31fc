#include "forked_job.h"

#include <arpa/inet.h>
#include <glog/logging.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <utility>

#include "net/log.h"
#include "net/peer_error.h"
#include "scheduler/scheduler.h"
#include "server/server.h"

namespace shoal::test {
namespace {

constexpr int kHangSeconds = 120;

}  // namespace

ForkedJob::ForkedJob(int num_workers, int num_servers)
    : num_workers_(num_workers),
      num_servers_(num_servers),
      listen_fd_(socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  PCHECK(bind(listen_fd_, generic, size) == 0 && listen(listen_fd_, 64) == 0 &&
         getsockname(listen_fd_, generic, &size) == 0);
  environment = {{"DMLC_NUM_WORKER", StrCat(num_workers)},
                 {"DMLC_NUM_SERVER", StrCat(num_servers)},
                 {"DMLC_PS_ROOT_URI", "127.0.0.1"},
                 {"DMLC_PS_ROOT_PORT", StrCat(ntohs(address.sin_port))},
                 {"SHOAL_JOB_ID", StrCat("test ", getpid())},
                 {"SHOAL_LISTEN_FD", StrCat(listen_fd_)}};
}

ForkedJob::~ForkedJob() {
  for (int process = 0; process < std::ssize(children_); ++process) {
    if (children_[process].pid == 0) continue;
    Signal(process, SIGKILL);
    Outcome(process);
  }
  close(listen_fd_);
}

int ForkedJob::Start(Role role, int rank, const Work& work) {
  std::array<int, 2> outcome_pipe{};
  PCHECK(pipe(outcome_pipe.data()) == 0);
  std::fflush(stdout);
  const pid_t pid = fork();
  PCHECK(pid >= 0);
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(kHangSeconds);
    const std::string outcome = RunRole(role, rank, work);
    std::fflush(stdout);
    _exit(write(outcome_pipe[1], outcome.data(), outcome.size()) > 0 ? 0 : 1);
  }
  close(outcome_pipe[1]);
  children_.push_back({pid, outcome_pipe[0]});
  return static_cast<int>(children_.size()) - 1;
}

std::string ForkedJob::RunRole(Role role, int rank, const Work& work) const {
  for (const auto& [name, value] : environment) setenv(name.c_str(), value.c_str(), 1);
  setenv("DMLC_ROLE", StrCat(role).c_str(), 1);
  setenv("DMLC_TASK_ID", StrCat(rank).c_str(), 1);
  InitLogging(StrCat(role));
  try {
    if (role == Role::kScheduler) RunScheduler(JobConfig::FromEnvironment());
    if (role == Role::kServer) RunServer(JobConfig::FromEnvironment());
    if (role == Role::kWorker) {
      const std::unique_ptr<Engine> engine = Engine::Create(engine_options);
      const std::unique_ptr<KVStore> store = KVStore::Create(store_type, store_options);
      EXPECT_EQ(store->rank(), rank);
      if (work) work(*store, *engine);
      store->Close();
    }
  } catch (const PeerError& error) {
    return StrCat("PeerError: ", error.what());
  } catch (const Error& error) {
    return StrCat("Error: ", error.what());
  }
  return testing::Test::HasFailure() ? "failed" : "ok";
}

void ForkedJob::StartAll(const Work& work) {
  Start(Role::kScheduler);
  for (int rank = 0; rank < num_servers_; ++rank) Start(Role::kServer, rank);
  for (int rank = 0; rank < num_workers_; ++rank) Start(Role::kWorker, rank, work);
}

void ForkedJob::Signal(int process, int signal) const {
  CHECK(children_.at(process).pid > 0);
  kill(children_[process].pid, signal);
}

void ForkedJob::AwaitStop(int process) const {
  siginfo_t info{};
  waitid(P_PID, children_.at(process).pid, &info, WSTOPPED | WEXITED | WNOWAIT);
  ASSERT_EQ(info.si_code, CLD_STOPPED);
}

std::string ForkedJob::Outcome(int process) {
  Child& child = children_.at(process);
  CHECK(child.pid > 0);
  int status = 0;
  waitpid(std::exchange(child.pid, 0), &status, 0);
  std::array<char, 4096> text{};
  const ssize_t size = read(child.outcome_fd, text.data(), text.size());
  close(child.outcome_fd);
  if (WIFSIGNALED(status)) return "killed";
  // A sanitizer reports through the exit status.
  return size > 0 && WEXITSTATUS(status) == 0 ? std::string(text.data(), size) : "failed";
}

std::vector<std::string> ForkedJob::Outcomes() {
  std::vector<std::string> outcomes;
  for (int process = 0; process < std::ssize(children_); ++process) {
    if (children_[process].pid != 0) outcomes.push_back(Outcome(process));
  }
  return outcomes;
}

}  // namespace shoal::test
