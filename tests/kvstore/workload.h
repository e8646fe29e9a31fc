#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "simulator.h"

namespace shoal::protocol {

// Floats of many magnitudes, so that the order of a sum shows in its bits.
std::vector<float> RandomFloats(std::mt19937_64& random, int64_t size);

// Random calls, pushes and pulls for each worker, with what a store of whole keys in one process
// answers to them.
struct Workload {
  std::vector<Script> scripts;
  std::vector<Simulator::Results> expected;

  // `hosts` is as for Simulator.
  static Workload Random(uint64_t seed, int num_workers, const std::vector<int>& hosts = {});
};

}  // namespace shoal::protocol
