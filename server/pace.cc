#include "server/pace.h"

#include <utility>

#include <shoal/engine/error.h>

namespace shoal::protocol {

Pace::Pace(int num_workers, int64_t staleness)
    : staleness_(staleness), workers_(num_workers), standings_{{0, num_workers}} {}

int64_t Pace::LatestRound(int rank) const {
  return workers_[rank].round + (workers_[rank].held ? 0 : 1);
}

std::vector<Pace::Due> Pace::Admit(Time now, int64_t calls_done, int rank, Item request) {
  Worker& worker = workers_[rank];
  worker.round = request.round;
  request.payload = {};
  std::vector<Due> due;
  if (IsPush(request.op)) {
    const int64_t slowest = standings_.begin()->first;
    if (--standings_[worker.pushes] == 0) standings_.erase(worker.pushes);
    ++standings_[++worker.pushes];
    if (standings_.begin()->first > slowest) {
      for (Held& held : std::exchange(held_, {})) {
        workers_[held.due.rank].held = false;
        due.push_back(std::move(held.due));
      }
    }
    worker.held = worker.pushes - standings_.begin()->first > staleness_;
  }
  if (worker.held) {
    held_.push_back({{rank, std::move(request)}, now, calls_done});
  } else {
    due.push_back({rank, std::move(request)});
  }
  return due;
}

bool Pace::HoldsBack(int rank, const Held& held) const {
  return workers_[held.due.rank].pushes - workers_[rank].pushes > staleness_;
}

std::string Pace::Describe(const KeySpec& key, const Held& held) const {
  return StrCat("worker ", held.due.rank, " has made push ", workers_[held.due.rank].pushes,
                " of key '", key.name, "' and may lead by only ", staleness_);
}

std::optional<std::string> Pace::FindStall(const KeySpec& key, Time now, Time timeout) const {
  if (held_.empty() || now - held_[0].since < timeout) return std::nullopt;
  std::vector<int> late;
  for (int rank = 0; rank < std::ssize(workers_); ++rank) {
    if (HoldsBack(rank, held_[0])) late.push_back(rank);
  }
  return StrCat(Describe(key, held_[0]), ", but ", NameRanks(Role::kWorker, late),
                " did not follow within ", FormatSeconds(timeout), " (SHOAL_STALL_TIMEOUT)");
}

std::optional<std::string> Pace::FindDeadlock(const KeySpec& key,
                                              const std::optional<Waiting>& waiting) const {
  if (held_.empty() || !waiting || waiting->sequence != held_[0].calls_done ||
      !HoldsBack(waiting->rank, held_[0])) {
    return std::nullopt;
  }
  return StrCat(Describe(key, held_[0]), ", but worker ", waiting->rank, " called ", waiting->kind,
                " after push ", workers_[waiting->rank].pushes);
}

}  // namespace shoal::protocol
