#pragma once

#include <cmath>
#include <random>

#include "scheduler/placement.h"

namespace shoal::protocol {

// A branching model on unequal devices with unequal links, whose memory is sometimes tight. Some
// groups are fixed, and some come back later in the graph.
inline PlacementCase RandomPlacementCase(uint32_t seed, int groups, int devices) {
  std::mt19937 random(seed);
  const auto between = [&](double least, double most) {
    return least * std::pow(most / least, std::uniform_real_distribution<double>()(random));
  };
  PlacementCase made{.micro_batches = 1 << random() % 5};
  std::vector<double> slowness(devices);
  for (double& factor : slowness) factor = between(1, 4);
  double bytes = 0;
  const int parts = groups + static_cast<int>(random() % 2);
  for (int part = 0; part < parts; ++part) {
    const double weights = between(1e6, 1e8);
    made.parts.push_back(
        {part % groups, weights, 3 * weights, between(1e6, 3e7), between(1e5, 1e7)});
    const double seconds = between(1e-3, 2e-2);
    for (const double factor : slowness)
      made.parts.back().seconds.push_back(seconds * factor * between(1, 1.2));
    bytes += 3 * weights + 2 * made.parts.back().kept_bytes;
    for (int edge = 0; part > 0 && edge < 1 + (random() % 3 == 0 ? 1 : 0); ++edge) {
      const int back = random() % 3 == 0 ? 1 + random() % std::min(part, 4) : 1;
      made.edges.push_back({part - back, part, between(1e4, 1e7), 2});
    }
  }
  const double room = bytes / devices * between(1.2, 6);
  for (int device = 0; device < devices; ++device) {
    made.devices.push_back({room * between(0.6, 1.6), between(1e-11, 2e-10), 0});
    for (int to = 0; to < devices; ++to) {
      made.devices.back().seconds_per_byte.push_back(between(1e-10, 4e-9));
      made.devices.back().latency_seconds.push_back(between(2e-5, 3e-4));
    }
  }
  made.fixed.assign(groups, PlacementCase::kFree);
  if (random() % 3 == 0) made.fixed[random() % groups] = static_cast<int>(random() % devices);
  return made;
}

}  // namespace shoal::protocol
