#include "scheduler/scheduler_core.h"

#include <utility>

#include <shoal/engine/error.h>

#include "net/agreement.h"
#include "scheduler/placement.h"

namespace shoal::protocol {

SchedulerCore::SchedulerCore(const JobConfig& job, const Tuning& tuning)
    : Core(job),
      roster_(job.num_workers, job.num_servers),
      layout_(job.num_servers, tuning.chunk_bytes) {}

void SchedulerCore::OnMessage(Time now, Peer from, Message message) {
  if (ending()) return;
  if (const auto* join = std::get_if<Join>(&message)) return OnJoin(now, from, *join);
  Member* member = roster_.Find(from);
  if (member == nullptr) return Reject("its sender has not joined the job");
  if (stopping_) {
    if (std::holds_alternative<Bye>(message)) MarkGone(*member);
  } else if (const auto* beat = std::get_if<Heartbeat>(&message)) {
    OnHeartbeat(now, *member, *beat);
  } else if (auto* call = std::get_if<Call>(&message)) {
    OnCall(now, *member, std::move(*call));
  } else if (const auto* applied = std::get_if<Applied>(&message)) {
    OnApplied(*member, *applied);
  } else if (const auto* report = std::get_if<Report>(&message)) {
    if (!report->stalled || !roster_.complete()) {
      return StopJob(now, {.cause = report->cause}, report->own ? member : nullptr);
    }
    if (!stall_) stall_ = Stall{now, report->cause};
    stall_->ranks.insert(*member->rank);
  } else {
    Reject(StrCat(member->name(), " sent a message that is not for the scheduler"));
  }
}

void SchedulerCore::OnHeartbeat(Time now, Member& member, const Heartbeat& beat) {
  member.pulse.Record(now, beat);
  ShareTermination(beat.termination);
  if (beat.vitals.empty() || !roster_.complete()) return;
  Vitals& vitals = vitals_[{member.role, *member.rank}] = beat.vitals.front();
  vitals.role = member.role;
  vitals.rank = *member.rank;
}

std::vector<Vitals> SchedulerCore::ShareVitals(const Vitals& own) {
  if (roster_.complete()) vitals_[{own.role, own.rank}] = own;
  return {};
}

void SchedulerCore::OnTimer(Time now) {
  if (ending()) return;
  if (stopping_) {
    if (now >= stopping_->deadline) End(stopping_->ending);
    return;
  }
  ++progress_;
  for (auto& [id, member] : roster_.members()) {
    if (now - member.pulse.heard >= job().peer_timeout) {
      StopJob(now, {.cause = DescribeSilence(member.name(), job().peer_timeout)});
      return MarkGone(member);
    }
    Heartbeat beat{progress_, termination_};
    if (&member == roster_.workers().front()) {
      for (const auto& [process, vitals] : std::exchange(vitals_, {}))
        beat.vitals.push_back(vitals);
    }
    Send(member.peer, std::move(beat));
  }
  CheckStart(now);
  CheckStall(now);
  CheckAllreduce(now);
}

// A job without servers may be of programs that never join.
void SchedulerCore::CheckStart(Time now) {
  const std::optional<Time> since = job().num_servers > 0 ? Time{} : first_join_;
  if (roster_.complete() || !since || now - *since < job().start_timeout) return;
  StopJob(now, {.cause = StrCat(roster_.NameMissing(), " did not join the job within ",
                                FormatSeconds(job().start_timeout), " (SHOAL_START_TIMEOUT)"),
                .own = true});
}

void SchedulerCore::CheckAllreduce(Time now) {
  if (!stall_) return;
  std::vector<int> late;
  for (int rank = 0; rank < job().num_workers; ++rank) {
    if (!stall_->ranks.contains(rank)) late.push_back(rank);
  }
  if (!late.empty() && now - stall_->since < job().peer_timeout) return;
  StopJob(now, {.cause = DescribeStall(stall_->complaint, late), .own = true});
}

void SchedulerCore::OnUnreachable(Time now, Peer peer) {
  Member* member = roster_.Find(peer);
  if (member == nullptr) return;
  StopJob(now, {.cause = DescribeClosedConnection(member->name())});
  MarkGone(*member);
}

void SchedulerCore::OnError(Time now, const std::string& reason) {
  StopJob(now, {.cause = "the scheduler failed: " + reason, .own = true});
}

Termination SchedulerCore::ShareTermination(Termination own) {
  if (own <= termination_ || stopping_) return termination_;
  termination_ = own;
  for (const auto& [id, member] : roster_.members()) {
    Send(member.peer, Heartbeat{progress_, termination_});
  }
  return termination_;
}

void SchedulerCore::OnJoin(Time now, Peer from, const Join& join) {
  if (roster_.Find(from) != nullptr) return;
  if (stopping_) {
    if (stopping_->ending.cause.empty()) return Send(from, Refusal{"the job is over"});
    return Send(from, Stop{.cause = stopping_->ending.cause});
  }
  if (const std::optional<std::string> reason = roster_.Admit(now, from, join)) {
    Reject(StrCat("a ", join.role, " may not join: ", *reason));
    return Send(from, Refusal{*reason});
  }
  if (!first_join_) first_join_ = now;
  Send(from, Heartbeat{progress_});
  if (roster_.complete()) WelcomeAll();
}

void SchedulerCore::WelcomeAll() {
  std::vector<Endpoint> servers;
  for (const Member* server : roster_.servers()) servers.push_back(server->endpoint);
  std::vector<Endpoint> all_workers;
  for (const Member* worker : roster_.workers()) all_workers.push_back(worker->endpoint);
  std::map<const Member*, std::vector<Neighbour>> neighbours;
  for (const std::vector<const Member*>& workers : roster_.ListNeighbourhoods()) {
    for (const Member* worker : workers) {
      for (const Member* other : workers)
        neighbours[worker].push_back({*other->rank, other->endpoint});
    }
  }
  for (const auto& [id, member] : roster_.members()) {
    if (member.role == Role::kServer || member.meshed || neighbours.contains(&member))
      gatherers_.push_back(member.peer);
    Send(member.peer, Welcome{*member.rank, servers, std::move(neighbours[&member]),
                              member.meshed ? all_workers : std::vector<Endpoint>()});
  }
}

void SchedulerCore::OnCall(Time now, const Member& member, Call call) {
  if (member.role != Role::kWorker || !roster_.complete() || call.sequence > calls_done_) {
    return Reject(StrCat(member.name(), " made a call out of turn"));
  }
  const int rank = *member.rank;
  if (call.sequence < calls_done_ || (gathering_ && gathering_->numbers.contains(rank))) return;
  if (!gathering_) {
    gathering_ = Gathering{.since = now, .first_rank = rank, .decision = {.call = call}};
    for (const Peer gatherer : gatherers_) {
      Send(gatherer, Waiting{.sequence = call.sequence, .kind = call.kind, .rank = rank});
    }
  }
  if (const std::optional<std::string> cause =
          FindDisagreement(gathering_->first_rank, gathering_->decision.call, rank, call)) {
    return StopJob(now, {.cause = *cause, .own = true});
  }
  gathering_->numbers[rank] = std::move(call.numbers);
  if (std::ssize(gathering_->numbers) == job().num_workers) Decide(now);
}

void SchedulerCore::Decide(Time now) {
  Decision& decision = gathering_->decision;
  switch (decision.call.kind) {
    case CallKind::kInit:
      decision.chunks = layout_.Place(decision.call.keys);
      TellServers();
      break;
    case CallKind::kInitTables:
    case CallKind::kSetOptimizer:
    case CallKind::kAdjustOptimizer:
    case CallKind::kCompareClocks:
      TellServers();
      break;
    case CallKind::kGatherProfile:
      decision.call.numbers.clear();
      TellServers();
      JoinNumbers();
      break;
    case CallKind::kSum:
      SumNumbers();
      break;
    case CallKind::kPlace:
      decision.call.numbers = ChoosePlacement(PlacementTask::Read(gathering_->numbers[0])).Write();
      break;
    case CallKind::kClose:
      return StopJob(now, {});
  }
  ReleaseWorkersIfApplied();
}

void SchedulerCore::SumNumbers() {
  std::vector<double>& sums = gathering_->decision.call.numbers;
  for (const auto& [rank, numbers] : gathering_->numbers) {
    for (size_t i = 0; i < sums.size(); ++i)
      sums[i] = rank == 0 ? numbers[i] : sums[i] + numbers[i];
  }
}

void SchedulerCore::JoinNumbers() {
  std::vector<double>& all = gathering_->decision.call.numbers;
  for (const auto& [rank, numbers] : gathering_->numbers)
    all.insert(all.end(), numbers.begin(), numbers.end());
}

void SchedulerCore::TellServers() {
  const Decision& decision = gathering_->decision;
  std::vector<std::vector<ChunkSpec>> shares(job().num_servers);
  for (const ChunkSpec& chunk : decision.chunks) shares[chunk.server].push_back(chunk);
  for (const Member* server : roster_.servers()) {
    Send(server->peer, Decision{.call = decision.call, .chunks = std::move(shares[*server->rank])});
    gathering_->unapplied_servers.insert(*server->rank);
  }
}

void SchedulerCore::OnApplied(const Member& member, const Applied& applied) {
  if (member.role != Role::kServer || !gathering_ || applied.sequence != calls_done_) return;
  if (gathering_->unapplied_servers.erase(*member.rank) == 0) return;
  std::vector<double>& all = gathering_->decision.call.numbers;
  all.insert(all.end(), applied.numbers.begin(), applied.numbers.end());
  ReleaseWorkersIfApplied();
}

void SchedulerCore::ReleaseWorkersIfApplied() {
  if (!gathering_->unapplied_servers.empty()) return;
  Decision& decision = gathering_->decision;
  for (const Member* worker : roster_.workers()) {
    Send(worker->peer, decision);
    if (decision.call.kind == CallKind::kGatherProfile) decision.call.numbers.clear();
  }
  gathering_.reset();
  ++calls_done_;
}

void SchedulerCore::CheckStall(Time now) {
  if (!gathering_ || now - gathering_->since < job().stall_timeout) return;
  std::vector<int> late;
  for (int rank = 0; rank < job().num_workers; ++rank) {
    if (!gathering_->numbers.contains(rank)) late.push_back(rank);
  }
  const std::set<int>& servers = gathering_->unapplied_servers;
  const std::string who = late.empty() ? NameRanks(Role::kServer, {servers.begin(), servers.end()})
                                       : NameRanks(Role::kWorker, late);
  StopJob(now, {.cause = StrCat("worker ", gathering_->first_rank, " has waited in ",
                                gathering_->decision.call.kind, " for ", who, " for ",
                                FormatSeconds(job().stall_timeout), " (SHOAL_STALL_TIMEOUT)"),
                .own = true});
}

void SchedulerCore::StopJob(Time now, Ending ending, const Member* culprit) {
  if (stopping_) return;
  for (const auto& [id, member] : roster_.members()) {
    Send(member.peer, Stop{.cause = ending.cause, .own = &member == culprit});
  }
  // Staying for the answers keeps our sockets open until every Stop has been read. After a
  // failure, more members may be frozen, and leaving soon matters more.
  const Time patience = ending.cause.empty() ? job().peer_timeout : job().peer_timeout / 6;
  stopping_ = Stopping{.ending = std::move(ending),
                       .deadline = now + patience,
                       .awaited_byes = std::ssize(roster_.members())};
  if (stopping_->awaited_byes == 0) End(stopping_->ending);
}

void SchedulerCore::MarkGone(Member& member) {
  if (std::exchange(member.gone, true)) return;
  if (--stopping_->awaited_byes == 0) End(stopping_->ending);
}

}  // namespace shoal::protocol
