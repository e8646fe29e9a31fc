#pragma once

#include <array>
#include <string>
#include <vector>

#include "net/vitals.h"

namespace shoal {

// A process over the last few seconds.
struct ProcessStatus {
  protocol::Vitals latest;
  double steps_per_second = 0;
  double samples_per_second = 0;
  double sent_bytes_per_second = 0;
  double received_bytes_per_second = 0;
  TimeSpent shares;  // They add up to 1, or are all 0 at first.
  double silent_seconds = 0;
  bool is_silent = false;  // It has not been heard for much longer than the others.
  bool holds_up_others = false;
};

struct JobStatus {
  // Reads the environment, and has no processes yet.
  static JobStatus Start();

  // With what worker 0, which is this process, has heard. Thread-safe.
  JobStatus Now() const;
  std::string ToJson() const;

  std::string id;  // Printable; empty without SHOAL_JOB_ID.
  int restarts = 0;
  std::vector<ProcessStatus> processes;
};

std::vector<ProcessStatus> DescribeProcesses(
    const std::vector<protocol::VitalsBoard::Entry>& entries);

// As users see it: "input", "compute", "exchange" or "other".
const char* NameOf(Activity activity);
inline constexpr std::array<Activity, 4> kActivities = {Activity::kInput, Activity::kCompute,
                                                        Activity::kExchange, Activity::kOther};

}  // namespace shoal
