#include "watch/job_watch.h"

#include <glog/logging.h>

#include <atomic>
#include <utility>

#include "data/atomic_file.h"
#include "engine/printable.h"
#include "net/profile_pages.h"
#include "watch/metrics.h"
#include "watch/operator_table.h"
#include "watch/status_socket.h"
#include "watch/trace_file.h"

namespace shoal {
namespace {

using protocol::CallKind;

// The quickest of them decides how well the clocks agree.
constexpr int kMeetings = 16;

std::atomic<bool> is_watching = false;

bool IsCutShort(const Profile& profile) {
  int64_t spans = 0;
  for (const Profile::Label& label : profile.labels) spans += label.count;
  return spans > std::ssize(profile.events);
}

void Present(const std::string& path, const protocol::JobProfile& job) {
  for (const std::string& line : TabulateCostliestOperators(job)) LOG(INFO) << line;
  try {
    WriteTrace(path, job);
  } catch (const Error& error) {  // That is no reason to lose the run's other results.
    LOG(WARNING) << "the trace is lost: " << error.what();
    return;
  }
  for (const auto& [process, profile] : job) {
    if (!IsCutShort(profile)) continue;
    LOG(WARNING) << "the trace is full, and has only the first " << profile.events.size()
                 << " spans of " << process.first << " " << process.second
                 << "; profile a shorter run";
    break;
  }
  LOG(INFO) << "saved the trace " << Printable(path) << ", for Perfetto or chrome://tracing";
}

}  // namespace

std::unique_ptr<JobWatch> JobWatch::Start(const WatchOptions& options, Worker worker) {
  if (const std::optional<std::string> fault = options.FindFault()) Fail(*fault);
  if (is_watching.exchange(true)) return nullptr;
  std::unique_ptr<JobWatch> watch(new JobWatch(options, std::move(worker)));
  if (watch->worker_.rank == 0) watch->Serve();
  if (!options.profile.empty()) {
    Profiler::OfProcess().Start(protocol::MostProfileEvents(Role::kWorker, watch->worker_.count));
    watch->CompareClocks();
  }
  return watch;
}

JobWatch::JobWatch(WatchOptions options, Worker worker)
    : options_(std::move(options)), worker_(std::move(worker)) {}

JobWatch::~JobWatch() {
  status_.reset();
  metrics_.reset();
  Profiler::OfProcess().Stop();
  is_watching = false;
}

void JobWatch::Serve() {
  if (!options_.profile.empty()) RequireWritable(options_.profile);
  protocol::VitalsBoard::OfProcess().Clear();  // Of an earlier job in this process.
  const JobStatus job = JobStatus::Start();
  try {
    status_ = std::make_unique<StatusServer>(job, worker_.count == 1);
  } catch (const std::exception& error) {
    LOG(WARNING) << error.what() << "; the job goes on without it";
  }
  if (!options_.metrics_port) return;
  const std::string host = options_.metrics_host.empty() ? "127.0.0.1" : options_.metrics_host;
  try {
    metrics_ = std::make_unique<MetricsServer>(job, host, *options_.metrics_port);
  } catch (const Error& error) {
    Require(!worker_.is_apart, error.what(),
            ". With this kvstore each worker is a job of its own, and needs a port of its own: "
            "give --metrics-port 0, or join them with --kv-store dist_sync");
    throw;
  }
  LOG(INFO) << "serving metrics at http://" << host << ":" << metrics_->port() << "/metrics";
}

void JobWatch::CompareClocks() const {
  for (int meeting = 0; meeting < kMeetings; ++meeting) {
    const double enter_us = Profiler::NowUs();
    worker_.call({.kind = CallKind::kCompareClocks});
    Profiler::OfProcess().RecordMeeting(enter_us);
  }
}

void JobWatch::Finish() {
  if (options_.profile.empty()) return;
  CompareClocks();
  protocol::ProfilePager pager(Profiler::OfProcess().Stop(), Role::kWorker, worker_.rank,
                               worker_.count);
  protocol::ProfileCollector collector;
  for (double more = 1; more > 0;) {
    const bool unfinished = collector.Add(
        worker_.call({.kind = CallKind::kGatherProfile, .numbers = pager.TakePage()}));
    more = worker_.call({.numbers = {unfinished ? 1.0 : 0.0}})[0];
  }
  if (worker_.rank == 0) Present(options_.profile, std::move(collector).Finish());
}

}  // namespace shoal
