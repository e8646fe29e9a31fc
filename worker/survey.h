#pragma once

#include <string>
#include <vector>

#include "kvstore/mesh.h"
#include "worker/split_task.h"

namespace shoal {

// What one worker has measured for the planner.
struct Survey {
  static constexpr double kUnmeasured = -1;

  struct Part {
    double kept_bytes = 0;
    double scratch_bytes = 0;
    double seconds = kUnmeasured;  // If it does not fit, or is fixed elsewhere.
  };

  struct Device {
    Context ctx;
    double free_bytes = 0;
    double update_seconds_per_byte = 0;
    std::vector<std::vector<Part>> parts;  // By size of replica, and by piece.
  };

  std::vector<Device> devices;
  int gpu_count = 0;  // Of its host.
  // To send to each worker.
  std::vector<double> seconds_per_byte;
  std::vector<double> latency_seconds;
};

// Every worker calls it. Blocks, and gives worker 0 all the surveys, by rank, and the others none.
std::vector<Survey> SurveyWorkers(const SplitTask& task, const GroupedModel& model,
                                  const std::vector<int>& replica_sizes, Mesh& mesh);

// Short enough for a double, so that workers can compare texts through Mesh::Gather.
double HashToGather(const std::string& text);

}  // namespace shoal
