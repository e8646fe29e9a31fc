#pragma once

#include <span>

#include "engine/ledger.h"

namespace shoal {

// What limits a job's speed. Shares are of the wall time.
struct Diagnosis {
  enum class Cause { kCompute, kInput, kNetwork, kWorker, kOther };

  // Means over the workers, which add up to 1.
  double input = 0;
  double compute = 0;
  double network = 0;  // With the servers' work.
  double waiting = 0;  // For a slower worker.
  double other = 0;

  Cause cause = Cause::kCompute;
  double cost = 0;  // The share that the cause takes of the slowest worker's time.
  int slowest = 0;
  bool holds_up_others = false;  // Whether it is much slower than they are.
};

// As reports have it: "compute", "input", "network", "worker" or "other".
const char* NameOf(Diagnosis::Cause cause);

// Takes each worker's time, by rank. The worker that waits least waits only for the network, so
// what the others wait longer is its doing.
Diagnosis Diagnose(std::span<const TimeSpent> workers);

}  // namespace shoal
