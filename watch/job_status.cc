#include "watch/job_status.h"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include <shoal/engine/error.h>

#include "engine/printable.h"
#include "net/variables.h"
#include "watch/diagnosis.h"

namespace shoal {
namespace {

using Entry = protocol::VitalsBoard::Entry;
using Json = nlohmann::ordered_json;

constexpr int kStatusVersion = 1;
constexpr double kSilentAfterSeconds = 2;

ProcessStatus Describe(const Entry& entry) {
  const Totals& before = entry.earlier.totals;
  const Totals& after = entry.latest.totals;
  const double seconds = entry.latest.clock_seconds - entry.earlier.clock_seconds;
  ProcessStatus status{.latest = entry.latest, .silent_seconds = entry.silent_seconds};
  if (seconds <= 0) return status;
  const auto rate = [&](int64_t Totals::*count) {
    return static_cast<double>(after.*count - before.*count) / seconds;
  };
  status.steps_per_second = rate(&Totals::steps);
  status.samples_per_second = rate(&Totals::samples);
  status.sent_bytes_per_second = rate(&Totals::sent_bytes);
  status.received_bytes_per_second = rate(&Totals::received_bytes);
  status.shares = (after.time - before.time).ToShares();
  return status;
}

void MarkHoldUps(std::vector<ProcessStatus>& processes) {
  std::vector<TimeSpent> workers;
  for (const ProcessStatus& process : processes) {
    if (process.latest.role == Role::kWorker) workers.push_back(process.shares);
  }
  const double least_silence =
      std::ranges::min_element(processes, {}, &ProcessStatus::silent_seconds)->silent_seconds;
  for (ProcessStatus& process : processes) {
    process.is_silent = process.silent_seconds >= least_silence + kSilentAfterSeconds;
    if (process.is_silent) {  // Its rates are out of date.
      process = {.latest = process.latest,
                 .silent_seconds = process.silent_seconds,
                 .is_silent = true,
                 .holds_up_others = true};
    }
  }
  const auto is_unknown = [](const TimeSpent& shares) { return shares.total() == 0; };
  if (workers.empty() || std::ranges::any_of(workers, is_unknown) ||
      std::ranges::any_of(processes, &ProcessStatus::is_silent)) {
    return;
  }
  const Diagnosis found = Diagnose(workers);
  processes[found.slowest].holds_up_others = found.holds_up_others;
}

std::vector<std::string> ReadOwnCommand() {
  std::vector<std::string> words;
  std::ifstream file("/proc/self/cmdline");
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

Json JsonOf(const ProcessStatus& process) {
  Json shares;
  for (const Activity activity : kActivities) shares[NameOf(activity)] = process.shares[activity];
  return {{"role", StrCat(process.latest.role)},
          {"rank", process.latest.rank},
          {"step", process.latest.totals.step},
          {"steps_per_second", process.steps_per_second},
          {"samples_per_second", process.samples_per_second},
          {"memory_bytes", process.latest.memory_bytes},
          {"sent_bytes_per_second", process.sent_bytes_per_second},
          {"received_bytes_per_second", process.received_bytes_per_second},
          {"time_shares", shares},
          {"silent_seconds", process.is_silent ? process.silent_seconds : 0},
          {"holds_up_others", process.holds_up_others}};
}

}  // namespace

std::vector<ProcessStatus> DescribeProcesses(const std::vector<Entry>& entries) {
  std::vector<ProcessStatus> processes(entries.size());
  std::ranges::transform(entries, processes.begin(), Describe);
  if (processes.empty()) return processes;
  // A server does not know the step from which the job has resumed.
  const Totals first = processes.front().latest.totals;
  for (ProcessStatus& process : processes) {
    if (process.latest.role == Role::kServer)
      process.latest.totals.step += first.step - first.steps;
  }
  MarkHoldUps(processes);
  return processes;
}

JobStatus JobStatus::Start() {
  return {.id = Printable(ReadVariable("SHOAL_JOB_ID").value_or("")),
          .restarts = static_cast<int>(JobConfig::GenerationFromEnvironment())};
}

JobStatus JobStatus::Now() const {
  return {id, restarts, DescribeProcesses(protocol::VitalsBoard::OfProcess().Read())};
}

std::string JobStatus::ToJson() const {
  Json json = {{"version", kStatusVersion},   {"pid", getpid()},      {"job_id", id},
               {"command", ReadOwnCommand()}, {"restarts", restarts}, {"processes", Json::array()}};
  for (const ProcessStatus& process : processes) json["processes"].push_back(JsonOf(process));
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const char* NameOf(Activity activity) {
  constexpr std::array kNames = {"input", "compute", "exchange", "other"};
  return kNames[static_cast<size_t>(activity)];
}

}  // namespace shoal
