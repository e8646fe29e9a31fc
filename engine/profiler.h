#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <shoal/engine/engine.h>

#include "engine/ledger.h"

namespace shoal {

// A launch only enqueues an operator on a GPU.
enum class SpanKind { kForward, kBackward, kLaunch, kUpdate, kCopy, kInput, kExchange };

constexpr SpanKind KindOfPass(bool backward) {
  return backward ? SpanKind::kBackward : SpanKind::kForward;
}

// What one process has recorded. Times are microseconds of its own steady clock.
struct Profile {
  struct Label {
    SpanKind kind = SpanKind::kForward;
    std::string type;  // Such as "Convolution" or "push".
    std::string name;  // Of the node or key, if there is one.
    // Of all its spans, including those past the limit.
    int64_t count = 0;
    double total_us = 0;
  };

  struct Event {
    double begin_us = 0;
    double end_us = 0;
    int64_t bytes = 0;
    int label = 0;
    int thread = 0;  // From 1. An exchange holds no thread, and has 0.
  };

  // A stay in a call that all of a job's processes make together.
  struct Meeting {
    double enter_us = 0;
    double leave_us = 0;
  };

  std::vector<Label> labels;
  std::deque<Event> events;
  std::vector<Meeting> meetings;
};

// Collects spans between Start and Stop. Thread-safe.
class Profiler {
 public:
  // That of the worker in this process.
  static Profiler& OfProcess();
  static double NowUs();

  bool is_on() const { return on_.load(std::memory_order_relaxed); }
  // Past `most_events`, spans only add to their labels.
  void Start(int64_t most_events);
  Profile Stop();

  // The span ends now.
  void Record(SpanKind kind, std::string_view type, std::string_view name, double begin_us,
              int64_t bytes);
  void RecordMeeting(double enter_us);

 private:
  std::atomic<bool> on_ = false;
  std::mutex mutex_;
  int64_t most_events_ = 0;
  Profile profile_;
  std::unordered_map<std::string, int> label_numbers_;
  std::string key_;  // Kept for its memory.
};

// Records its own life, if the profiler is on. The texts must outlive it.
class Span {
 public:
  Span(SpanKind kind, std::string_view type, std::string_view name = {}, int64_t bytes = 0,
       Profiler& profiler = Profiler::OfProcess())
      : profiler_(profiler.is_on() ? &profiler : nullptr),
        kind_(kind),
        type_(type),
        name_(name),
        bytes_(bytes),
        begin_us_(profiler_ != nullptr ? Profiler::NowUs() : 0) {}
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span() {
    if (profiler_ != nullptr) profiler_->Record(kind_, type_, name_, begin_us_, bytes_);
  }

 private:
  Profiler* profiler_;
  SpanKind kind_;
  std::string_view type_;
  std::string_view name_;
  int64_t bytes_;
  double begin_us_;
};

// The span of an operator's kernel. On a GPU it is also an NVTX range, with or without a profile.
class KernelSpan {
 public:
  KernelSpan(Context ctx, SpanKind kind, std::string_view type, std::string_view name);
  KernelSpan(const KernelSpan&) = delete;
  KernelSpan& operator=(const KernelSpan&) = delete;
  ~KernelSpan();

 private:
  bool on_gpu_;
  Span span_;
};

// An exchange by MPI or NCCL that lasts as long as this object, for the ledger and the profiler.
class BlockingExchange {
 public:
  BlockingExchange(const char* type, int64_t sent_bytes, int64_t received_bytes)
      : span_(SpanKind::kExchange, type, {}, std::max(sent_bytes, received_bytes)) {
    Ledger::OfProcess().AddTraffic(sent_bytes, received_bytes);
  }

 private:
  Busy busy_{Activity::kExchange};
  Span span_;
};

// An exchange with other processes, for the ledger and the profiler. It lasts from now until the
// result is called, which then calls `done`.
Completion TimeExchange(const char* type, std::string name, int64_t bytes, Completion done);

}  // namespace shoal
