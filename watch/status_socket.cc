#include "watch/status_socket.h"

#include <glog/logging.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <random>
#include <set>
#include <sstream>

#include <shoal/engine/error.h>

namespace shoal {
namespace {

constexpr std::string_view kPrefix = "shoal-status-1 ";
constexpr timeval kPatience = {.tv_sec = 2};
constexpr size_t kMostAnswerBytes = size_t{64} << 20;

Fd OpenSocket() {
  return Fd(Checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket"));
}

void SetDeadlines(const Fd& fd) {
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    setsockopt(fd.get(), SOL_SOCKET, option, &kPatience, sizeof kPatience);
  }
}

// `call` is bind or connect.
int CallWithName(int (*call)(int, const sockaddr*, socklen_t), const Fd& fd,
                 const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return call(fd.get(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + 1 + length);
}

uid_t UserOfPeer(const Fd& fd) {
  ucred peer{.uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof peer;
  getsockopt(fd.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.uid;
}

bool MayAsk(uid_t asker, uid_t owner) { return asker == owner || asker == 0; }

}  // namespace

// Containers that share a network repeat process ids, so the name ends in a random number.
StatusServer::StatusServer(JobStatus job, bool alone) : listener_(OpenSocket()) {
  const std::string name = StrCat(kPrefix, geteuid(), " ", getpid(), " ", std::random_device()());
  Checked(CallWithName(bind, listener_, name), "name the socket for 'shoal status'");
  Checked(listen(listener_.get(), SOMAXCONN), "listen for 'shoal status'");
  listener_.StopBlocking();
  thread_ = std::thread([this, job = std::move(job), alone] {
    try {
      Serve(job, alone);
    } catch (const std::exception& error) {
      LOG(WARNING) << "'shoal status' gets no more answers: " << error.what();
    }
  });
}

StatusServer::~StatusServer() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

void StatusServer::Serve(const JobStatus& job, bool alone) const {
  const int timeout_ms = alone ? static_cast<int>(protocol::kVitalsInterval.count()) : -1;
  for (pollfd wanted{listener_.get(), POLLIN, 0}; (wanted.revents & POLLHUP) == 0;
       poll(&wanted, 1, timeout_ms)) {
    if (alone) {
      protocol::VitalsBoard::OfProcess().Post(
          protocol::MeasureVitals(Role::kWorker, 0, Ledger::OfProcess()));
    }
    const Fd asker(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    // Without a free descriptor the asker stays queued, and poll would not wait.
    if (!asker.is_open() && errno != EAGAIN && errno != EINVAL) {
      std::this_thread::sleep_for(protocol::kVitalsInterval);
    }
    if (!asker.is_open() || !MayAsk(UserOfPeer(asker), geteuid())) continue;
    SetDeadlines(asker);
    const std::string answer = job.Now().ToJson() + "\n";
    send(asker.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
  }
}

std::vector<StatusAddress> ListRunningJobs() {
  std::set<std::string> names;  // A connection is listed under its listener's name too.
  std::ifstream sockets("/proc/net/unix");
  for (std::string line; std::getline(sockets, line);) {
    const size_t start = line.find(StrCat(" @", kPrefix));
    if (start != std::string::npos) names.insert(line.substr(start + 2));
  }
  std::vector<StatusAddress> jobs;
  for (const std::string& name : names) {
    uid_t owner = 0;
    int pid = 0;
    std::istringstream(name.substr(kPrefix.size())) >> owner >> pid;
    if (pid > 0 && MayAsk(geteuid(), owner)) jobs.push_back({pid, name});
  }
  std::ranges::sort(jobs, {}, &StatusAddress::pid);
  return jobs;
}

std::optional<std::string> AskForStatus(const StatusAddress& address) {
  const auto require_in_time = [&address] {
    Require(errno != EAGAIN, "worker 0 (process ", address.pid, ") did not answer within ",
            kPatience.tv_sec, " s; it may be stopped");
  };
  const Fd fd = OpenSocket();
  SetDeadlines(fd);
  if (CallWithName(connect, fd, address.socket_name) < 0) {
    require_in_time();
    return std::nullopt;
  }
  if (!MayAsk(geteuid(), UserOfPeer(fd))) return std::nullopt;
  std::string answer;
  std::array<char, 1 << 16> buffer{};
  while (!answer.ends_with('\n') && answer.size() < kMostAnswerBytes) {
    const ssize_t count = recv(fd.get(), buffer.data(), buffer.size(), 0);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) require_in_time();
    if (count <= 0) return std::nullopt;
    answer.append(buffer.data(), count);
  }
  return answer;
}

}  // namespace shoal
