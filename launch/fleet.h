#pragma once

#include <deque>
#include <string>
#include <vector>

#include "launch/agent_link.h"
#include "launch/launcher.h"

namespace shoal::launch {

// The launcher's side of one host's agent.
class AgentHandle final : private EventLoop::Source {
 public:
  // `command` runs the agent.
  AgentHandle(EventLoop& loop, const Host& host, const Words& command, const JobConfig& settings,
              Clock::time_point started);

  // The host's, as the hostfile has it.
  const std::string& name() const { return name_; }
  // Even if its host is unfit. Until then, `hello` is empty.
  bool has_answered() const { return answered_; }
  const wire::Hello& hello() const { return hello_; }
  // Why the host is of no more use, without its name; empty while it is.
  const std::string& failure() const { return failure_; }
  // Throws HostLost or UsageError, naming the host.
  void ThrowIfFailed() const;

  // Never blocks.
  void Send(const wire::Order& order) { tool_.Write(EncodeLine(order)); }
  // The reports other than Hello, heartbeats and Farewell.
  std::deque<wire::Report>& reports() { return reports_; }
  // Blocks until there is one. Throws if the agent fails first.
  wire::Report AwaitReport();

  void Dismiss(std::chrono::milliseconds grace);
  bool is_silent() const { return pulse_.is_silent(); }
  // Whether it is worth waiting for its last reports, and for the exit of what has carried it.
  bool may_report() const { return answered_ && !gone_; }
  bool is_leaving() const { return said_farewell_ && !tool_.has_ended(); }

 private:
  void BeforeWait() override;
  void AfterWait() override;

  void Receive(wire::Report report);
  void Lose(const std::string& cause);

  std::string name_;
  JobConfig settings_;
  Tool tool_;
  Pulse pulse_;
  Clock::time_point start_deadline_;
  uint64_t heard_bytes_ = 0;
  bool answered_ = false;
  wire::Hello hello_;
  std::deque<wire::Report> reports_;
  std::string failure_;
  bool wrong_call_ = false;
  bool said_farewell_ = false;
  bool gone_ = false;
};

// An agent on each host of a job.
class Fleet {
 public:
  Fleet(EventLoop& loop, HostChoice::Kind kind) : loop_(loop), launcher_(loop, kind) {}

  Launcher& launcher() { return launcher_; }
  std::deque<AgentHandle>& agents() { return agents_; }
  const std::deque<AgentHandle>& agents() const { return agents_; }

  struct Options {
    std::string shoal;   // Where to look for the program, before PATH.
    std::string folder;  // Where to work.
    bool find_gpus = false;
  };
  // Starts them, without waiting for their answers.
  void Start(const std::vector<Host>& hosts, const Options& options);

  // Blocks until the agents that can be reached have ended their tasks, and no descendant of this
  // process is left. The others end theirs when they miss the heartbeats.
  void End(std::chrono::milliseconds grace = kEndGrace);

 private:
  EventLoop& loop_;
  Launcher launcher_;
  std::deque<AgentHandle> agents_;
};

}  // namespace shoal::launch
