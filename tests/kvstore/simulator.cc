#include "simulator.h"

#include <glog/logging.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <tuple>
#include <utility>

#include <shoal/engine/error.h>

#include "net/codec.h"
#include "scheduler/scheduler_core.h"
#include "server/server_core.h"

namespace shoal::protocol {

Simulator::Simulator(uint64_t seed, const JobConfig& job, const Tuning& tuning,
                     std::vector<Script> scripts, const std::vector<int>& hosts)
    : random_(seed), longest_delay_(1 << random_() % 9), first_worker_(1 + job.num_servers) {
  const auto config = [&job](Role role, int rank) {
    JobConfig own = job;
    own.role = role;
    own.task_id = rank;
    return own;
  };
  processes_.push_back({"the scheduler", std::make_unique<SchedulerCore>(job, tuning)});
  for (int rank = 0; rank < job.num_servers; ++rank) {
    processes_.push_back(
        {StrCat("server ", rank),
         std::make_unique<ServerCore>(config(Role::kServer, rank), tuning, Endpoint{})});
  }
  for (int rank = 0; rank < job.num_workers; ++rank) {
    const Endpoint endpoint{.host = hosts.empty() ? "" : StrCat("host", hosts[rank])};
    processes_.push_back(
        {StrCat("worker ", rank),
         std::make_unique<ClientCore>(config(Role::kWorker, rank), tuning, endpoint)});
    workers_.push_back({.script = std::move(scripts[rank])});
  }
  running_ = processes_.size();
  for (size_t i = 0; i < processes_.size(); ++i) After(RandomDelay(), i, [this, i] { Tick(i); });
}

void Simulator::Inject(Time when, size_t process, Fault fault) {
  After(when - now_, process, [this, process, fault] {
    if (fault == Fault::kError) return processes_[process].core->OnError(now_, "injected error");
    processes_[process].stopped = fault;
    --running_;
  });
}

bool Simulator::Run(Time limit) {
  while (running_ > 0 && now_ <= limit) {
    const auto event = events_.extract(events_.begin());
    now_ = event.key();
    const size_t index = event.mapped().first;
    if (processes_[index].ended_at || processes_[index].stopped) continue;
    event.mapped().second();
    if (!processes_[index].stopped) Settle(index);
  }
  return running_ == 0;
}

void Simulator::After(Time delay, size_t process, std::function<void()> event) {
  events_.emplace(now_ + delay, std::pair(process, std::move(event)));
}

// Mostly short, so that the occasional long one is overtaken by whole rounds.
Time Simulator::RandomDelay() {
  const int64_t most = random_() % 8 == 0 ? longest_delay_.count() : 3;
  return Time(random_() % (most + 1));
}

void Simulator::Tick(size_t process) {
  Core& core = *processes_[process].core;
  core.OnTimer(now_);
  After(core.tick(), process, [this, process] { Tick(process); });
}

void Simulator::Settle(size_t index) {
  Process& process = processes_[index];
  if (index >= first_worker_) {
    Collect(index);
    Advance(index);
  }
  for (bool again = true; again;) {
    const Effects effects = process.core->TakeEffects();
    for (const std::string& reason : effects.rejections) process.rejections.push_back(reason);
    for (const Mail& mail : effects.sends) Transmit(index, mail);
    again = !effects.sends.empty();
  }
  if (!process.core->ending()) return;
  process.ended_at = now_;
  --running_;
}

std::pair<size_t, Peer> Simulator::Route(size_t sender, Peer to) const {
  switch (to.link) {
    case Link::kControl:
      return {to.id, {Link::kControl, sender}};
    case Link::kData:
      if (sender < first_worker_) return {to.id, {Link::kData, sender - 1}};
      return {1 + to.id, {Link::kData, sender}};
    case Link::kToRelay:
      return {first_worker_ + to.id, {Link::kFromNeighbour, sender}};
    case Link::kToWorker:
    case Link::kFromWorker:
      Fail("the simulator has no meshed workers");
    case Link::kFromNeighbour:
      break;
  }
  return {to.id, {Link::kToRelay, sender - first_worker_}};
}

void Simulator::Transmit(size_t sender, const Mail& mail) {
  size_t receiver = 0;
  Peer from;
  std::tie(receiver, from) = Route(sender, mail.peer);
  const bool listens = mail.peer.link == Link::kFromNeighbour || sender == 0 ||
                       (mail.peer.link == Link::kData && sender < first_worker_);
  if (listens && (processes_[receiver].stopped == Fault::kKill || processes_[receiver].ended_at)) {
    return processes_[sender].core->OnUnreachable(now_, mail.peer);
  }
  const std::vector<Payload> frames = Encode({}, mail.message);
  std::vector<Payload> as_sent;
  as_sent.reserve(frames.size());
  for (const Payload& frame : frames) as_sent.push_back(Payload::CopyOf(frame.bytes));
  if (mail.peer.link != Link::kControl) {
    for (const Payload& frame : frames) processes_[receiver].data_bytes += frame.size();
  } else if (!std::holds_alternative<Heartbeat>(mail.message) &&
             !std::holds_alternative<Join>(mail.message)) {
    ++processes_[receiver].control_messages;
  }
  do {
    After(RandomDelay(), receiver, [this, receiver, from, frames, as_sent] {
      for (size_t i = 0; i < frames.size(); ++i) {
        CHECK(std::memcmp(frames[i].bytes.data(), as_sent[i].bytes.data(), frames[i].size()) == 0)
            << "a frame changed on its way";
      }
      processes_[receiver].core->OnMessage(now_, from, Decode(frames).message);
    });
  } while (random_() % 6 == 0);
}

void Simulator::Collect(size_t process) {
  Worker& worker = WorkerOf(process);
  if (const std::optional<std::vector<double>> sums = ClientOf(process).TakeCallResult()) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(*sums));
    if (!bytes.empty()) worker.results[*worker.call_step].assign(bytes.begin(), bytes.end());
    worker.call_step.reset();
  }
  for (const auto& [step, replies] : ClientOf(process).TakeFinishedRows()) {
    for (const Payload& reply : replies) {
      if (reply.size() == 0) continue;
      std::ranges::copy(reply.bytes, std::back_inserter(worker.results[step]));
    }
    worker.call_step.reset();
  }
  for (const Delivery& delivery : ClientOf(process).TakeDeliveries()) {
    std::deque<size_t>& steps = worker.steps_by_key.at(delivery.key);
    if (delivery.value.size() > 0) {
      Bytes& result = worker.results[steps.front()];
      result.resize(std::max<size_t>(result.size(), delivery.offset_bytes + delivery.value.size()));
      std::memcpy(&result[delivery.offset_bytes], delivery.value.bytes.data(),
                  delivery.value.size());
    }
    if (!delivery.finished) continue;
    steps.pop_front();
    if (steps.empty()) {
      worker.steps_by_key.erase(delivery.key);
    } else {
      StartRequestSoon(process, steps.front());
    }
  }
}

void Simulator::Advance(size_t process) {
  Worker& worker = WorkerOf(process);
  if (!ClientOf(process).welcome()) return;
  for (; !worker.call_step && worker.next_step < worker.script.size(); ++worker.next_step) {
    const auto& step = worker.script[worker.next_step];
    if (const auto* request = std::get_if<Request>(&step)) {
      std::deque<size_t>& steps = worker.steps_by_key[request->key];
      steps.push_back(worker.next_step);
      if (steps.size() == 1) StartRequestSoon(process, worker.next_step);
    } else if (const auto* together = std::get_if<Together>(&step)) {
      for (size_t i = 1; i <= together->count; ++i)
        worker.groups[worker.next_step + i] = worker.next_step;
    } else if (const auto* rows = std::get_if<RowRequests>(&step)) {
      worker.call_step = worker.next_step;
      ClientOf(process).StartRows(now_, static_cast<int64_t>(worker.next_step), *rows);
    } else if (worker.steps_by_key.empty()) {
      worker.call_step = worker.next_step;
      ClientOf(process).StartCall(std::get<Call>(step));
    } else {
      return;
    }
  }
}

void Simulator::StartRequestSoon(size_t process, size_t step) {
  Worker& worker = WorkerOf(process);
  size_t count = 1;
  if (const auto group = worker.groups.find(step); group != worker.groups.end()) {
    count = std::get<Together>(worker.script[group->second]).count;
    if (++worker.ready[group->second] < count) return;
    step = group->second + 1;
  }
  std::vector<Request> requests;
  requests.reserve(count);
  for (size_t i = 0; i < count; ++i) requests.push_back(std::get<Request>(worker.script[step + i]));
  After(RandomDelay(), process,
        [this, process, requests] { ClientOf(process).StartRequests(now_, requests); });
}

}  // namespace shoal::protocol
