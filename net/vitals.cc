#include "net/vitals.h"

#include <unistd.h>

#include <fstream>

namespace shoal::protocol {
namespace {

// Rates are over this long, or over two steps if those take longer and there is room.
constexpr double kWindowSeconds = 5;
constexpr size_t kMostKept = 128;

int64_t ResidentBytes() {
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

bool MakesWindow(const Vitals& earlier, const Vitals& latest) {
  return latest.clock_seconds - earlier.clock_seconds >= kWindowSeconds &&
         (latest.totals.steps == 0 || latest.totals.steps - earlier.totals.steps >= 2);
}

}  // namespace

Vitals MeasureVitals(Role role, int rank, Ledger& ledger) {
  const std::chrono::duration<double> now = Ledger::Clock::now().time_since_epoch();
  return {role, rank, now.count(), ResidentBytes(), ledger.Read()};
}

// Never destroyed, because a job's threads may outlive main.
VitalsBoard& VitalsBoard::OfProcess() {
  static auto* const board = new VitalsBoard;
  return *board;
}

void VitalsBoard::Post(const Vitals& vitals, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  History& history = processes_[{vitals.role, vitals.rank}];
  std::deque<Vitals>& kept = history.vitals;
  if (!kept.empty() && vitals.clock_seconds <= kept.back().clock_seconds) return;
  history.heard = now;
  kept.push_back(vitals);
  while (kept.size() > kMostKept || (kept.size() > 2 && MakesWindow(kept[1], vitals))) {
    kept.pop_front();
  }
}

std::vector<VitalsBoard::Entry> VitalsBoard::Read(Clock::time_point now) const {
  const std::lock_guard lock(mutex_);
  std::vector<Entry> entries;
  entries.reserve(processes_.size());
  for (const auto& [process, history] : processes_) {
    const std::chrono::duration<double> silence = now - history.heard;
    entries.push_back({history.vitals.front(), history.vitals.back(), silence.count()});
  }
  return entries;
}

void VitalsBoard::Clear() {
  const std::lock_guard lock(mutex_);
  processes_.clear();
}

}  // namespace shoal::protocol
