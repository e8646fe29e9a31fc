#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>
#include <random>

#include <shoal/engine/error.h>

#include "engine/cpu_threads.h"
#include "net/messages.h"

namespace shoal::protocol {

// SHOAL_TEST_SEED replays one seed.
inline void ForSeeds(uint64_t count, const std::function<void(uint64_t)>& check) {
  const ScopedCpuThreads one_thread(1);
  const char* only = std::getenv("SHOAL_TEST_SEED");
  const uint64_t first = only != nullptr ? std::stoull(only) : 1;
  for (uint64_t seed = first; seed < first + (only != nullptr ? 1 : count); ++seed) {
    SCOPED_TRACE(StrCat("SHOAL_TEST_SEED=", seed));
    check(seed);
    if (testing::Test::HasFailure()) return;
  }
}

inline JobConfig RandomJob(std::mt19937_64& random) {
  return {.num_workers = static_cast<int>(1 + random() % 4),
          .num_servers = static_cast<int>(1 + random() % 3)};
}

// Windows may be smaller than a chunk.
inline Tuning RandomTuning(std::mt19937_64& random) {
  return {.chunk_bytes = 40 << random() % 5,
          .window_bytes = 50 << random() % 6,
          .relays_per_host = 1 << random() % 3};
}

// One host in half of the cases.
inline std::vector<int> RandomHosts(std::mt19937_64& random, int num_workers) {
  std::vector<int> hosts(random() % 2 == 0 ? 0 : num_workers);
  for (int& host : hosts) host = static_cast<int>(random() % 2);
  return hosts;
}

}  // namespace shoal::protocol
