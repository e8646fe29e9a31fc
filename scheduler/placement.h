#pragma once

#include <span>
#include <vector>

// Chooses a device for each group of a model. docs/placement.md explains the estimates.
namespace shoal::protocol {

// One way to divide the workers into replicas, as seen from a replica. Times and sizes are those of
// one micro-batch.
struct PlacementCase {
  static constexpr int kFree = -1;

  struct Device {
    double free_bytes = 0;
    double update_seconds_per_byte = 0;  // Of trained weights, as is the next.
    double sum_seconds_per_byte = 0;     // To sum their gradients with the other replicas'.
    // To send to each device.
    std::vector<double> seconds_per_byte;
    std::vector<double> latency_seconds;
  };

  // A group, or one of its parts if values leave it and return.
  struct Part {
    int group = 0;
    double trained_bytes = 0;
    double fixed_bytes = 0;  // Weights, gradients and the optimizer's states.
    double kept_bytes = 0;
    double scratch_bytes = 0;
    std::vector<double> seconds;  // By device.
  };

  // From an earlier part to a later one. They are listed in the order of `to`.
  struct Edge {
    int from = 0;
    int to = 0;
    double bytes = 0;
    int crossings = 1;  // 2 if a gradient comes back.
  };

  int micro_batches = 1;
  std::vector<int> fixed;  // By group: its device, or kFree.
  std::vector<Device> devices;
  std::vector<Part> parts;
  std::vector<Edge> edges;
};

struct PlacementTask {
  // Throws unless the numbers describe a task.
  static PlacementTask Read(std::span<const double> numbers);
  std::vector<double> Write();

  std::vector<PlacementCase> cases;
};

struct Placement {
  static Placement Read(std::span<const double> numbers);
  std::vector<double> Write();

  int chosen_case = 0;
  std::vector<int> devices;  // By group.
};

// The one with the shortest predicted step that fits, as far as a search of bounded length finds.
// If none fits, the one that comes nearest. The same task always gets the same answer.
Placement ChoosePlacement(const PlacementTask& task);

}  // namespace shoal::protocol
