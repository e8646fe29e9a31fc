#pragma once

#include <memory>
#include <string>

#include "kvstore/origin.h"
#include "net/job.h"

namespace shoal {

// A worker's way into a job that has a scheduler.
class Seat {
 public:
  // Throws, naming the kvstore `type`, unless this process is a worker of such a job. Alone, or
  // under mpirun or srun, it starts the other roles as threads, once the ranks have met.
  static std::unique_ptr<Seat> Take(const std::string& type, bool needs_servers);

  // Comes after the worker's session has ended, well or not.
  virtual ~Seat() = default;

  virtual const JobConfig& job() const = 0;
  // Blocks until the roles that this process runs beside the worker have ended.
  virtual void Leave() {}
};

}  // namespace shoal
