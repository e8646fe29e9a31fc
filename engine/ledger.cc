#include "engine/ledger.h"

#include <utility>

namespace shoal {
namespace {

// A longer pause goes to what is under way, so that a stalled job shows what it waits for.
constexpr std::chrono::seconds kLongPause(1);

}  // namespace

TimeSpent TimeSpent::ToShares() const {
  TimeSpent shares;
  if (total() <= 0) return shares;
  for (size_t i = 0; i < seconds.size(); ++i) shares.seconds[i] = seconds[i] / total();
  return shares;
}

TimeSpent& TimeSpent::operator+=(const TimeSpent& other) {
  for (size_t i = 0; i < seconds.size(); ++i) seconds[i] += other.seconds[i];
  return *this;
}

TimeSpent operator-(TimeSpent later, const TimeSpent& earlier) {
  for (size_t i = 0; i < later.seconds.size(); ++i) later.seconds[i] -= earlier.seconds[i];
  return later;
}

// Never destroyed, because tasks may still run while the program exits.
Ledger& Ledger::OfProcess() {
  static auto* const ledger = new Ledger;
  return *ledger;
}

void Ledger::Begin(Activity activity, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  const Activity foremost = FindForemost();
  if (foremost == Activity::kOther) {
    Settle(Activity::kOther, now);
  } else if (activity == Activity::kCompute && foremost != Activity::kCompute) {
    Settle(last_ended_.value_or(Activity::kOther), now);
  }
  ++active_[static_cast<size_t>(activity)];
}

void Ledger::End(Activity activity, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  --active_[static_cast<size_t>(activity)];
  const Activity foremost = FindForemost();
  if (activity == Activity::kCompute || foremost == Activity::kOther) {
    Settle(activity, now);
  } else if (foremost != Activity::kCompute) {
    last_ended_ = activity;
  }
}

void Ledger::AddTraffic(int64_t sent_bytes, int64_t received_bytes) {
  const std::lock_guard lock(mutex_);
  totals_.sent_bytes += sent_bytes;
  totals_.received_bytes += received_bytes;
}

void Ledger::FinishStep(int64_t step, int64_t samples) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(counts_rounds_, false)) totals_.steps = 0;
  totals_.step = step;
  ++totals_.steps;
  totals_.samples += samples;
}

void Ledger::CountRound() {
  const std::lock_guard lock(mutex_);
  if (counts_rounds_) totals_.step = ++totals_.steps;
}

Totals Ledger::Read(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  const Activity foremost = FindForemost();
  const bool is_known = foremost == Activity::kCompute || foremost == Activity::kOther;
  if (is_known || now - settled_ >= kLongPause) Settle(foremost, now);
  return totals_;
}

Activity Ledger::FindForemost() const {
  for (const Activity activity : {Activity::kCompute, Activity::kExchange, Activity::kInput}) {
    if (IsActive(activity)) return activity;
  }
  return Activity::kOther;
}

// Threads read the clock before they take the lock, so their times may come out of order.
void Ledger::Settle(Activity activity, Clock::time_point now) {
  last_ended_.reset();
  if (now <= settled_) return;
  totals_.time[activity] += std::chrono::duration<double>(now - settled_).count();
  settled_ = now;
}

}  // namespace shoal
