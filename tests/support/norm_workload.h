#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include <shoal/engine/error.h>
#include <shoal/kvstore/kvstore.h>

namespace shoal::test {

// Trains keys of many sizes, to which each of `ranks` pushes from every place. Returns all weights.
inline std::vector<float> TrainInStore(KVStore& store, const OptimizerSpec& optimizer,
                                       const std::vector<Context>& places,
                                       const std::vector<int>& ranks) {
  // Eighths, so that the order of a sum cannot show.
  const auto make = [](int64_t size, Context ctx, uint32_t seed) {
    std::mt19937 random(seed);
    std::vector<float> values(size);
    for (float& value : values) value = static_cast<float>(random() % 17) / 8 - 1;
    NDArray array({size}, ctx);
    array.CopyFrom(values);
    return array;
  };
  std::vector<KeyInit> inits;
  for (const int64_t size : {4500, 3, 0, 2100, 70, 1}) {
    inits.push_back({.key = StrCat("k", size),
                     .value = make(size, places[inits.size() % places.size()], size),
                     .optimize = size != 70});
  }
  store.Init(inits);
  store.SetOptimizer(optimizer);
  std::vector<KeyArrays> keys;
  uint32_t seed = 0;
  for (int step = 0; step < 3; ++step) {
    keys.clear();
    for (const KeyInit& init : inits) {
      if (step == 1 && init.value.size() == 2100) continue;
      KeyArrays& key = keys.emplace_back(KeyArrays{.key = init.key, .outputs = {init.value}});
      for (const Context place : places) {
        ++seed;
        for (const int rank : ranks)
          key.values.push_back(make(init.value.size(), place, seed * 100 + rank));
      }
    }
    store.PushPull(keys);
  }
  std::vector<float> weights;
  for (const KeyInit& init : inits) {
    for (const float weight : init.value.ToVector()) weights.push_back(weight);
  }
  store.Close();
  return weights;
}

// Expects this worker of a store's job to get what one local store on the CPU gives.
inline void ExpectTheNormsOfALocalStore(const std::string& type,
                                        const std::vector<Context>& places) {
  // With an epsilon this large, the scale of the gradients shows in LAMB's direction.
  const OptimizerSpec optimizer{
      "lamb", {{"lr", "0.3"}, {"wd", "0.1"}, {"epsilon", "0.1"}, {"clip_global_norm", "10"}}};
  const std::unique_ptr<KVStore> store = KVStore::Create(type);
  std::vector<int> ranks(store->num_workers());
  for (int rank = 0; rank < store->num_workers(); ++rank) ranks[rank] = rank;
  const std::vector<float> actual = TrainInStore(*store, optimizer, places, {store->rank()});
  const std::vector<float> expected = TrainInStore(*KVStore::Create("local"), optimizer,
                                                   std::vector<Context>(places.size()), ranks);
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_NEAR(actual[i], expected[i], 1e-5) << type << ", element " << i;
  }
}

}  // namespace shoal::test
