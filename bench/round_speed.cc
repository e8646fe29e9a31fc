// One worker of wire_speed.py: round_speed ROUNDS SIZE... pushes and pulls float32 keys of those
// sizes, and worker 0 prints the median seconds of a round.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

#include <shoal/engine/error.h>
#include <shoal/kvstore/kvstore.h>

#include "net/log.h"

namespace shoal {
namespace {

constexpr int kUntimedRounds = 2;

void Run(int rounds, const std::vector<int64_t>& sizes) {
  const std::unique_ptr<KVStore> store = KVStore::Create("dist_sync");
  std::vector<KeyInit> inits;
  std::vector<KeyArrays> keys;
  for (int key = 0; key < std::ssize(sizes); ++key) {
    const NDArray gradient({sizes[key]});
    gradient.CopyFrom(std::vector<float>(sizes[key], 1));
    inits.push_back({key, gradient});
    keys.push_back({key, {gradient}, {NDArray({sizes[key]})}, -key});
  }
  store->Init(inits);

  std::vector<double> seconds;
  for (int round = -kUntimedRounds; round < rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    store->PushPull(keys);
    Engine::Default().WaitForAll();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    if (round >= 0) seconds.push_back(time.count());
  }
  for (const KeyArrays& key : keys) {
    const std::vector<float> sums = key.outputs[0].ToVector();
    Require(std::ranges::count(sums, store->num_workers()) == std::ssize(sums), "a sum is wrong");
  }
  std::ranges::sort(seconds);
  if (store->rank() == 0) std::printf("%f\n", seconds.at(seconds.size() / 2));
  store->Close();
}

}  // namespace
}  // namespace shoal

int main(int argc, char** argv) try {
  shoal::InitLogging("");
  shoal::Require(argc > 2, "usage: round_speed ROUNDS SIZE...");
  std::vector<int64_t> sizes;
  for (int i = 2; i < argc; ++i) sizes.push_back(std::stoll(argv[i]));
  shoal::Run(std::stoi(argv[1]), sizes);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
