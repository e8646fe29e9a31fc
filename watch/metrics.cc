#include "watch/metrics.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <utility>

#include <shoal/engine/error.h>

namespace shoal {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

ClientMetric Sample(double value, std::vector<ClientMetric::Label> labels) {
  ClientMetric sample{.label = std::move(labels)};
  sample.counter.value = value;
  sample.gauge.value = value;
  return sample;
}

std::vector<ClientMetric::Label> LabelsOf(const ProcessStatus& process) {
  return {{"role", StrCat(process.latest.role)}, {"rank", StrCat(process.latest.rank)}};
}

MetricFamily ListTimes(const JobStatus& job) {
  MetricFamily family{"shoal_time_seconds_total", "Wall time, by what held the process up.",
                      MetricType::Counter};
  for (const ProcessStatus& process : job.processes) {
    for (const Activity activity : kActivities) {
      family.metric.push_back(Sample(process.latest.totals.time[activity], LabelsOf(process)));
      family.metric.back().label.push_back({"activity", NameOf(activity)});
    }
  }
  return family;
}

std::vector<MetricFamily> ListFamilies(const JobStatus& job) {
  std::vector<MetricFamily> families = {
      {"shoal_job_info", "Names the job.", MetricType::Gauge, {Sample(1, {{"job_id", job.id}})}},
      {"shoal_restarts_total",
       "Restarts of the job.",
       MetricType::Counter,
       {Sample(job.restarts, {})}},
      ListTimes(job)};
  const auto add = [&](const std::string& name, const char* help, const auto& value_of) {
    const MetricType type = name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge;
    MetricFamily& family = families.emplace_back(MetricFamily{name, help, type});
    for (const ProcessStatus& process : job.processes) {
      family.metric.push_back(Sample(static_cast<double>(value_of(process)), LabelsOf(process)));
    }
  };
  using Process = const ProcessStatus&;
  add("shoal_step", "The last finished step.", [](Process p) { return p.latest.totals.step; });
  add("shoal_steps_total", "Steps since the process started.",
      [](Process p) { return p.latest.totals.steps; });
  add("shoal_samples_total", "Samples that a worker has trained on.",
      [](Process p) { return p.latest.totals.samples; });
  add("shoal_memory_bytes", "Resident memory.", [](Process p) { return p.latest.memory_bytes; });
  add("shoal_sent_bytes_total", "Tensors sent.",
      [](Process p) { return p.latest.totals.sent_bytes; });
  add("shoal_received_bytes_total", "Tensors received.",
      [](Process p) { return p.latest.totals.received_bytes; });
  add("shoal_silence_seconds", "Time since the process was heard of.",
      [](Process p) { return p.silent_seconds; });
  add("shoal_holds_up_others", "1 if the others wait for this process.",
      [](Process p) { return p.holds_up_others; });
  return families;
}

class JobMetrics final : public prometheus::Collectable {
 public:
  explicit JobMetrics(JobStatus job) : job_(std::move(job)) {}

  std::vector<MetricFamily> Collect() const override { return ListFamilies(job_.Now()); }

 private:
  JobStatus job_;
};

}  // namespace

struct MetricsServer::Parts {
  Parts(const JobStatus& job, const std::string& address)
      : metrics(std::make_shared<JobMetrics>(job)), exposer(address) {
    exposer.RegisterCollectable(metrics);
  }

  std::shared_ptr<prometheus::Collectable> metrics;
  prometheus::Exposer exposer;
};

MetricsServer::MetricsServer(const JobStatus& job, const std::string& host, int port) {
  try {
    parts_ = std::make_unique<Parts>(job, StrCat(host, ":", port));
  } catch (const std::exception&) {  // Its message gives no cause.
    Fail("cannot serve metrics on ", host, ":", port,
         ": the port is busy or reserved, or the address is not this host's; choose another "
         "--metrics-port or --metrics-host");
  }
}

MetricsServer::~MetricsServer() = default;

int MetricsServer::port() const { return parts_->exposer.GetListeningPorts().at(0); }

}  // namespace shoal
