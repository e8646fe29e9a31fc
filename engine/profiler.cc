#include "engine/profiler.h"

#include <chrono>
#include <utility>

#include "engine/gpu.h"

namespace shoal {
namespace {

// Programs that make new names at every step would otherwise fill the memory.
constexpr int64_t kEventsPerNamedLabel = 15;
constexpr int64_t kLeastNamedLabels = 1000;
constexpr size_t kMostNameBytes = 256;

int NumberOfThread() {
  static std::atomic<int> threads = 0;
  thread_local const int number = ++threads;
  return number;
}

}  // namespace

// Never destroyed, because tasks may still run while the program exits.
Profiler& Profiler::OfProcess() {
  static auto* const profiler = new Profiler;
  return *profiler;
}

double Profiler::NowUs() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::micro>(now).count();
}

void Profiler::Start(int64_t most_events) {
  const std::lock_guard lock(mutex_);
  most_events_ = most_events;
  on_ = true;
}

Profile Profiler::Stop() {
  const std::lock_guard lock(mutex_);
  on_ = false;
  label_numbers_.clear();
  return std::exchange(profile_, {});
}

void Profiler::Record(SpanKind kind, std::string_view type, std::string_view name, double begin_us,
                      int64_t bytes) {
  const double end_us = NowUs();
  const std::lock_guard lock(mutex_);
  if (!on_) return;
  const int64_t most_named = std::max(kLeastNamedLabels, most_events_ / kEventsPerNamedLabel);
  name = name.substr(0, std::ssize(profile_.labels) < most_named ? kMostNameBytes : 0);
  key_.assign(1, static_cast<char>(kind)).append(type).append(1, '\0').append(name);
  const auto [found, is_new] = label_numbers_.try_emplace(key_, profile_.labels.size());
  if (is_new) profile_.labels.push_back({kind, std::string(type), std::string(name)});
  Profile::Label& label = profile_.labels[found->second];
  ++label.count;
  label.total_us += end_us - begin_us;
  if (std::ssize(profile_.events) == most_events_) return;
  const int thread = kind == SpanKind::kExchange ? 0 : NumberOfThread();
  profile_.events.push_back({begin_us, end_us, bytes, found->second, thread});
}

void Profiler::RecordMeeting(double enter_us) {
  const double leave_us = NowUs();
  const std::lock_guard lock(mutex_);
  profile_.meetings.push_back({enter_us, leave_us});
}

KernelSpan::KernelSpan(Context ctx, SpanKind kind, std::string_view type, std::string_view name)
    : on_gpu_(ctx.is_gpu()), span_(on_gpu_ ? SpanKind::kLaunch : kind, type, name) {
  if (!on_gpu_) return;
  gpu::PushRange(
      std::string(type).append(kind == SpanKind::kBackward ? " backward " : " ").append(name));
}

KernelSpan::~KernelSpan() {
  if (on_gpu_) gpu::PopRange();
}

Completion TimeExchange(const char* type, std::string name, int64_t bytes, Completion done) {
  Ledger::OfProcess().Begin(Activity::kExchange);
  return Completion([type, name = std::move(name), bytes, done = std::move(done),
                     begin_us = Profiler::NowUs()](std::exception_ptr error) {
    Profiler& profiler = Profiler::OfProcess();
    if (profiler.is_on()) profiler.Record(SpanKind::kExchange, type, name, begin_us, bytes);
    Ledger::OfProcess().End(Activity::kExchange);
    done(std::move(error));
  });
}

}  // namespace shoal
