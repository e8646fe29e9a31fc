#include "net/member_core.h"

#include <algorithm>
#include <utility>

#include <shoal/engine/error.h>

namespace shoal::protocol {

MemberCore::MemberCore(const JobConfig& job, Endpoint endpoint)
    : Core(job), endpoint_(std::move(endpoint)) {}

std::string MemberCore::name() const {
  const std::optional<int> rank = welcome_ ? welcome_->rank : job().task_id;
  return rank ? StrCat(job().role, " ", *rank) : StrCat("a ", job().role);
}

void MemberCore::OnMessage(Time now, Peer from, Message message) {
  if (ending()) return;
  if (from == kSchedulerPeer) return OnControl(now, std::move(message));
  auto* batch = std::get_if<Batch>(&message);
  if (batch == nullptr) return Reject("a control message came on a data socket");
  if (!report_) OnBatch(now, from, std::move(*batch));
}

void MemberCore::OnControl(Time now, Message message) {
  if (!scheduler_) scheduler_ = Pulse{.heard = now};
  if (const auto* beat = std::get_if<Heartbeat>(&message)) {
    scheduler_->Record(now, *beat);
    termination_ = std::max(termination_, beat->termination);
    heard_vitals_.insert(heard_vitals_.end(), beat->vitals.begin(), beat->vitals.end());
  } else if (const auto* stop = std::get_if<Stop>(&message)) {
    Send(kSchedulerPeer, Bye{});
    // The job may have ended well just before our own failure reached the scheduler.
    const bool unheard = stop->cause.empty() && report_ && report_->own;
    End(unheard ? Ending{report_->cause, true} : Ending{stop->cause, stop->own});
  } else if (const auto* refusal = std::get_if<Refusal>(&message)) {
    End({.cause = StrCat("the scheduler at ", Endpoint{job().root_host, job().root_port},
                         " refused ", name(), ": ", refusal->reason),
         .own = true});
  } else if (auto* welcome = std::get_if<Welcome>(&message)) {
    OnWelcome(std::move(*welcome));
  } else if (auto* decision = std::get_if<Decision>(&message)) {
    if (!report_) OnDecision(std::move(*decision));
  } else if (const auto* waiting = std::get_if<Waiting>(&message)) {
    if (report_ || waiting->rank >= job().num_workers) return;
    if (waiting_ && waiting->sequence <= waiting_->sequence) return;
    waiting_ = *waiting;
    OnWaiting();
  } else {
    Reject("the scheduler sent a message that is not for its members");
  }
}

void MemberCore::OnWelcome(Welcome welcome) {
  const int count = job().role == Role::kWorker ? job().num_workers : job().num_servers;
  const std::vector<Neighbour>& neighbours = welcome.neighbours;
  const bool neighbours_fit =
      neighbours.empty() || (neighbours.back().rank < count &&
                             std::ranges::count(neighbours, welcome.rank, &Neighbour::rank) == 1);
  if (welcome.rank >= count || std::ssize(welcome.servers) != job().num_servers ||
      !neighbours_fit || std::ssize(welcome.workers) != (job().meshed ? count : 0)) {
    return Reject("the scheduler's welcome does not fit this job's size");
  }
  if (welcome_) return;
  welcome_ = std::move(welcome);
  OnWelcomed();
}

void MemberCore::OnTimer(Time now) {
  if (ending()) return;
  if (!scheduler_) return SeekScheduler(now);
  if (now - scheduler_->heard >= job().peer_timeout) {
    if (report_ && report_->own) return End({.cause = report_->cause, .own = true});
    return End({.cause = DescribeSilence("the scheduler", job().peer_timeout)});
  }
  Send(kSchedulerPeer, Heartbeat{++progress_, termination_, std::exchange(own_vitals_, {})});
  if (!report_) CheckDeadlines(now);
}

void MemberCore::SeekScheduler(Time now) {
  if (now >= job().start_timeout) {
    return End(
        {.cause = StrCat("no scheduler answered at ", Endpoint{job().root_host, job().root_port},
                         " within ", FormatSeconds(job().start_timeout),
                         " (SHOAL_START_TIMEOUT); start one with DMLC_ROLE=scheduler"),
         .own = true});
  }
  Send(kSchedulerPeer, Join{.role = job().role,
                            .rank = job().task_id,
                            .num_workers = job().num_workers,
                            .num_servers = job().num_servers,
                            .endpoint = endpoint_,
                            .meshed = job().meshed});
}

void MemberCore::OnError(Time /*now*/, const std::string& reason) {
  FailJob({.cause = StrCat(name(), " failed: ", reason)});
}

Termination MemberCore::ShareTermination(Termination own) {
  if (own > termination_) {
    termination_ = own;
    if (scheduler_ && !ending()) Send(kSchedulerPeer, Heartbeat{progress_, termination_});
  }
  return termination_;
}

std::vector<Vitals> MemberCore::ShareVitals(const Vitals& own) {
  own_vitals_ = {own};
  return std::exchange(heard_vitals_, {});
}

void MemberCore::FailJob(Report report) {
  if (ending() || report_) return;
  Send(kSchedulerPeer, report);
  if (!scheduler_) End({.cause = report.cause, .own = report.own});
  report_ = std::move(report);
}

}  // namespace shoal::protocol
