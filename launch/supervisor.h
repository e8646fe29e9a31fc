#pragma once

#include <functional>
#include <string>

#include "launch/crew.h"
#include "launch/event_loop.h"
#include "launch/job_state.h"

namespace shoal::launch {

struct Supervision {
  // A restart may follow. A stopped process then counts as frozen, and after a loss the others get
  // little time to end.
  bool restartable = false;
  // Gives lines to show, once a job that keeps snapshots begins to train.
  std::function<std::string()> on_training;
};

// Starts the crew, relays its output, and blocks until the job has ended and none of its
// processes is left.
Verdict Supervise(EventLoop& loop, Crew& crew, const Supervision& supervision);

}  // namespace shoal::launch
