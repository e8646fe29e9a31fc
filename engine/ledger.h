#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>

namespace shoal {

enum class Activity { kInput, kCompute, kExchange, kOther };

// Seconds of wall time, each of which belongs to one activity.
struct TimeSpent {
  double& operator[](Activity activity) { return seconds[static_cast<size_t>(activity)]; }
  double operator[](Activity activity) const { return seconds[static_cast<size_t>(activity)]; }
  double total() const { return seconds[0] + seconds[1] + seconds[2] + seconds[3]; }
  // Scaled to a total of 1, unless it is 0.
  TimeSpent ToShares() const;
  TimeSpent& operator+=(const TimeSpent& other);
  friend TimeSpent operator-(TimeSpent later, const TimeSpent& earlier);

  std::array<double, 4> seconds{};
};

// Running totals since a ledger was made.
struct Totals {
  TimeSpent time;
  int64_t step = 0;   // Of the whole run, which may have been resumed.
  int64_t steps = 0;  // Taken in this process.
  int64_t samples = 0;
  int64_t sent_bytes = 0;
  int64_t received_bytes = 0;
};

// Where a process's time and traffic go. Activities overlap, so it follows the critical path: time
// is compute's while anything computes, and a pause belongs to whatever ended last before it was
// over. Thread-safe.
class Ledger {
 public:
  using Clock = std::chrono::steady_clock;

  // That of the worker in this process.
  static Ledger& OfProcess();

  explicit Ledger(Clock::time_point now = Clock::now()) : settled_(now) {}

  void Begin(Activity activity, Clock::time_point now = Clock::now());
  void End(Activity activity, Clock::time_point now = Clock::now());

  void AddTraffic(int64_t sent_bytes, int64_t received_bytes);
  void FinishStep(int64_t step, int64_t samples);
  // Stands for a step in a program that reports none.
  void CountRound();

  // Leaves out a pause that has just begun, since its cause is not known yet.
  Totals Read(Clock::time_point now = Clock::now());

 private:
  bool IsActive(Activity activity) const { return active_[static_cast<size_t>(activity)] > 0; }
  // kOther if there is none.
  Activity FindForemost() const;
  void Settle(Activity activity, Clock::time_point now);

  std::mutex mutex_;
  Totals totals_;
  bool counts_rounds_ = true;
  std::array<int, 4> active_{};
  Clock::time_point settled_;           // All time until then is in the totals.
  std::optional<Activity> last_ended_;  // Since then.
};

// An activity that lasts as long as this object.
class Busy {
 public:
  explicit Busy(Activity activity, Ledger& ledger = Ledger::OfProcess())
      : ledger_(ledger), activity_(activity) {
    ledger_.Begin(activity_);
  }
  Busy(const Busy&) = delete;
  Busy& operator=(const Busy&) = delete;
  ~Busy() { ledger_.End(activity_); }

 private:
  Ledger& ledger_;
  Activity activity_;
};

}  // namespace shoal
