#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "net/core.h"
#include "scheduler/key_layout.h"
#include "scheduler/roster.h"

namespace shoal::protocol {

// Gives ranks, decides the calls that workers make together, watches every member, and tells all
// of them the first cause of a failure. It has no part in pushes and pulls.
class SchedulerCore final : public Core {
 public:
  SchedulerCore(const JobConfig& job, const Tuning& tuning);

  void OnMessage(Time now, Peer from, Message message) override;
  void OnTimer(Time now) override;
  void OnUnreachable(Time now, Peer peer) override;
  void OnError(Time now, const std::string& reason) override;
  Termination ShareTermination(Termination own) override;
  std::vector<Vitals> ShareVitals(const Vitals& own) override;

 private:
  // The call that workers are in.
  struct Gathering {
    Time since;
    int first_rank = 0;
    Decision decision;                           // The first worker's call, until all have come.
    std::map<int, std::vector<double>> numbers;  // Of each worker that has come.
    std::set<int> unapplied_servers;
  };

  // The workers that have waited too long in an allreduce.
  struct Stall {
    Time since;
    std::string complaint;  // The first.
    std::set<int> ranks;
  };

  struct Stopping {
    Ending ending;
    Time deadline;
    int64_t awaited_byes = 0;
  };

  void OnJoin(Time now, Peer from, const Join& join);
  void WelcomeAll();
  void OnHeartbeat(Time now, Member& member, const Heartbeat& beat);

  void OnCall(Time now, const Member& member, Call call);
  void Decide(Time now);
  void SumNumbers();
  void JoinNumbers();
  void TellServers();
  void OnApplied(const Member& member, const Applied& applied);
  void ReleaseWorkersIfApplied();
  void CheckStall(Time now);
  void CheckAllreduce(Time now);
  void CheckStart(Time now);

  // `culprit` is the member whose own failure this is, if any.
  void StopJob(Time now, Ending ending, const Member* culprit = nullptr);
  void MarkGone(Member& member);

  Roster roster_;
  KeyLayout layout_;
  std::vector<Peer> gatherers_;  // The servers, and the workers that have neighbours.
  int64_t progress_ = 1;
  Termination termination_ = Termination::kImmediate;
  // The latest of each role and rank, for worker 0's next heartbeat.
  std::map<std::pair<Role, int>, Vitals> vitals_;
  int64_t calls_done_ = 0;
  std::optional<Gathering> gathering_;
  std::optional<Time> first_join_;
  std::optional<Stall> stall_;
  std::optional<Stopping> stopping_;
};

}  // namespace shoal::protocol
