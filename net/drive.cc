#include "net/drive.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <optional>
#include <utility>

#include "net/peer_error.h"
#include "net/termination.h"
#include "net/vitals.h"

namespace shoal::protocol {
namespace {

// Counts only the time in which this process could listen. If it was itself stopped or starved,
// the silence of its peers proves nothing about them.
class AwakeClock {
 public:
  explicit AwakeClock(Time longest_step) : longest_step_(longest_step) {}

  Time Now() {
    const Clock::time_point previous = std::exchange(last_, Clock::now());
    awake_ += std::min<Clock::duration>(last_ - previous, longest_step_);
    return std::chrono::duration_cast<Time>(awake_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  Time longest_step_;
  Clock::time_point last_ = Clock::now();
  Clock::duration awake_{};
};

int64_t CountPayloadBytes(const Mail& mail) {
  int64_t bytes = 0;
  if (const auto* batch = std::get_if<Batch>(&mail.message)) {
    for (const Item& item : batch->items) bytes += item.payload.size();
  }
  return bytes;
}

void Deliver(Core& core, std::vector<Mail> received, Time now, Ledger& ledger) {
  std::optional<Busy> busy;  // A worker computes on other threads.
  if (core.job().role != Role::kWorker) busy.emplace(Activity::kCompute, ledger);
  for (Mail& mail : received) {
    ledger.AddTraffic(0, CountPayloadBytes(mail));
    core.OnMessage(now, mail.peer, std::move(mail.message));
  }
}

// The scheduler knows each member's rank.
void ShareVitals(Core& core, Ledger& ledger) {
  for (const Vitals& heard : core.ShareVitals(MeasureVitals(core.job().role, 0, ledger))) {
    VitalsBoard::OfProcess().Post(heard);
  }
}

void PerformEffects(Core& core, Transport& transport, Time now, Ledger& ledger) {
  for (bool again = true; again;) {
    again = false;
    Effects effects = core.TakeEffects();
    for (const std::string& reason : effects.rejections) transport.LogRejection(reason);
    for (Mail& mail : effects.sends) {
      const Peer peer = mail.peer;
      ledger.AddTraffic(CountPayloadBytes(mail), 0);
      if (transport.Send(std::move(mail))) continue;
      core.OnUnreachable(now, peer);
      again = true;
    }
  }
}

void ShareTermination(Core& core, std::optional<TerminationWatch>& watch) {
  Termination own = TerminationIsWatched() ? Termination::kDeferred : Termination::kImmediate;
  if (TerminationIsRequested()) own = Termination::kRequested;
  const Termination shared = core.ShareTermination(own);
  if (shared != Termination::kImmediate && !watch) watch.emplace();
  if (shared == Termination::kRequested) RequestTermination();
}

}  // namespace

void Drive(Core& core, Transport& transport, const std::function<void(Time)>& on_turn) {
  AwakeClock clock(2 * core.tick());
  Time next_tick{};
  std::optional<TerminationWatch> watch;
  Ledger own_ledger;  // A server may be a thread of a worker.
  Ledger& ledger = core.job().role == Role::kWorker ? Ledger::OfProcess() : own_ledger;
  while (!core.ending()) {
    std::vector<Mail> received = transport.Receive(std::max(next_tick - clock.Now(), Time(0)));
    const Time now = clock.Now();
    try {
      Deliver(core, std::move(received), now, ledger);
      if (now >= next_tick) {
        next_tick = now + core.tick();
        ShareVitals(core, ledger);
        core.OnTimer(now);
      }
      ShareTermination(core, watch);
      if (on_turn) on_turn(now);
    } catch (const std::exception& error) {
      core.OnError(now, error.what());
    }
    PerformEffects(core, transport, now, ledger);
  }
  const Ending& ending = *core.ending();
  if (ending.cause.empty()) return;
  if (ending.own) throw Error(ending.cause);
  throw PeerError(ending.cause);
}

}  // namespace shoal::protocol
