#include "launch/fleet.h"

#include <algorithm>

#include "launch/crew.h"
#include "launch/failure.h"
#include "launch/process_tree.h"
#include "launch/this_host.h"
#include "net/core.h"
#include "worker/usage_error.h"

namespace shoal::launch {
namespace {

// For an agent to end its tasks and send their last lines, and then for ssh to exit.
constexpr auto kFarewellTimeout = kEndGrace + std::chrono::seconds(3);
constexpr std::chrono::seconds kExitTimeout{2};

// Runs the program that is its $0, or else the `shoal` on PATH.
constexpr const char* kFindShoal =
    R"(for s in "$0" shoal; do command -v "$s" >/dev/null && exec "$s" "$@"; done; )"
    R"(echo "shoal: error: Shoal is neither at $0 nor on PATH; install it there" >&2; exit 127)";

}  // namespace

AgentHandle::AgentHandle(EventLoop& loop, const Host& host, const Words& command,
                         const JobConfig& settings, Clock::time_point started)
    : Source(loop),
      name_(host.label()),
      settings_(settings),
      tool_(loop, command),
      pulse_(settings.peer_timeout),
      start_deadline_(started + settings.start_timeout) {}

void AgentHandle::ThrowIfFailed() const {
  RequireUsage(!wrong_call_, failure_);
  if (!failure_.empty()) throw HostLost(StrCat("lost ", name_, ": ", failure_));
}

wire::Report AgentHandle::AwaitReport() {
  loop().Await([this] { return !reports_.empty() || !failure_.empty(); });
  ThrowIfFailed();
  wire::Report report = std::move(reports_.front());
  reports_.pop_front();
  return report;
}

void AgentHandle::Dismiss(std::chrono::milliseconds grace) {
  wire::Order order;
  order.set_end(grace.count());
  Send(order);
}

void AgentHandle::BeforeWait() {
  if (!gone_) loop().WakeAt(answered_ ? pulse_.next_beat() : start_deadline_);
}

void AgentHandle::AfterWait() {
  try {
    for (const std::string& line : tool_.TakeLines()) {
      if (wire::Report report; !gone_ && DecodeLine(line, report)) Receive(std::move(report));
    }
  } catch (const Error& error) {
    Lose(error.what());
  }
  if (gone_) return;
  if (tool_.has_ended()) return Lose(tool_.DescribeEnd());
  if (!answered_) {
    if (Clock::now() < start_deadline_) return;
    return Lose(StrCat("no answer within ", protocol::FormatSeconds(settings_.start_timeout),
                       " (SHOAL_START_TIMEOUT)"));
  }
  if (std::exchange(heard_bytes_, tool_.received_bytes()) != tool_.received_bytes()) pulse_.Hear();
  if (!pulse_.Beat()) return;
  wire::Order order;
  order.mutable_heartbeat();
  Send(order);
  if (!pulse_.is_silent()) return;
  Lose(StrCat("it is down or frozen, or its link is cut: it has been silent for ",
              protocol::FormatSeconds(settings_.peer_timeout), " (SHOAL_PEER_TIMEOUT)"));
}

void AgentHandle::Receive(wire::Report report) {
  if (report.has_hello()) {
    answered_ = true;
    hello_ = report.hello();
    if (hello_.version() == Version()) return;
    failure_ = Tame(StrCat("its ", hello_.shoal(), " is Shoal ", hello_.version(),
                           ", and the launcher is ", Version(), "; install the same on all hosts"));
  } else if (report.has_farewell()) {
    said_farewell_ = true;
    wrong_call_ = report.farewell().wrong_call();
    const std::string& cause = report.farewell().cause();
    Lose(cause.empty() ? "its agent has ended" : Tame(cause));
  } else if (!report.has_heartbeat()) {
    reports_.push_back(std::move(report));
  }
}

void AgentHandle::Lose(const std::string& cause) {
  gone_ = true;
  if (failure_.empty()) failure_ = cause;
}

void Fleet::Start(const std::vector<Host>& hosts, const Options& options) {
  const JobConfig settings = JobConfig::SettingsFromEnvironment();
  const Clock::time_point started = Clock::now();  // One for all, so that all late ones are named.
  for (const Host& host : hosts) {
    Words command = {"sh",
                     "-c",
                     kFindShoal,
                     options.shoal,
                     "agent",
                     "--host=" + host.label(),
                     "--folder=" + options.folder,
                     StrCat("--timeout-ms=", settings.peer_timeout.count())};
    if (options.find_gpus) command.emplace_back("--find-gpus");
    agents_.emplace_back(loop_, host, launcher_.Reach(host, command), settings, started);
  }
}

void Fleet::End(std::chrono::milliseconds grace) {
  for (AgentHandle& agent : agents_) agent.Dismiss(grace);
  loop_.Outlast([this] { return std::ranges::none_of(agents_, &AgentHandle::may_report); },
                Clock::now() + kFarewellTimeout);
  loop_.Outlast([this] { return std::ranges::none_of(agents_, &AgentHandle::is_leaving); },
                Clock::now() + kExitTimeout);
  launcher_.Release();
  EndDescendants(std::chrono::seconds(1));
}

}  // namespace shoal::launch
