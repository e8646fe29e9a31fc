// Times the planner on 1,000 groups and 64 devices, in each of the 7 ways to form replicas of them.

#include <chrono>
#include <cstdio>

#include "../tests/support/placement_cases.h"
#include "scheduler/step_estimate.h"

int main() {
  using namespace shoal::protocol;  // NOLINT(google-build-using-namespace)
  for (uint32_t seed = 0; seed < 5; ++seed) {
    PlacementTask task;
    for (int devices = 64; devices > 0; devices /= 2) {
      task.cases.push_back(RandomPlacementCase(seed, 1000, devices));
    }
    const std::vector<double> numbers = task.Write();
    const auto start = std::chrono::steady_clock::now();
    const Placement placement = ChoosePlacement(PlacementTask::Read(numbers));
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    StepEstimate estimate(task.cases[placement.chosen_case]);
    estimate.Update(placement.devices);
    std::printf("planned in %.2f s: a step of %.2f s, which %s\n", time.count(), estimate.seconds(),
                estimate.missing_bytes() == 0 ? "fits" : "does not fit");
  }
}
