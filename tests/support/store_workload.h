#pragma once

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include <shoal/engine/error.h>
#include <shoal/kvstore/kvstore.h>

namespace shoal::test {

// Seeded pushes and pulls of changing sets of keys, with arrays in any of `places`. The numbers are
// small and whole, so the order of a sum cannot show.
class StoreWorkload {
 public:
  // This worker pushes the values of all `ranks`.
  StoreWorkload(KVStore& store, std::vector<Context> places, std::vector<int> ranks, uint32_t seed)
      : store_(store), places_(std::move(places)), ranks_(std::move(ranks)), random_(seed) {}

  // Returns all that was pulled.
  std::vector<std::vector<std::byte>> Run() {
    AddKeys({3, 0, 300'001, 70, 1});
    store_.SetOptimizer({"sgd", {{"lr", "0.25"}, {"momentum", "0.5"}}});
    for (int turn = 0; turn < 9; ++turn) {
      if (turn == 4) AddKeys({5, 1000});
      Exchange(turn);
    }
    store_.Barrier();
    std::vector<std::vector<std::byte>> results;
    for (const NDArray& array : pulled_)
      array.CopyToBytes(results.emplace_back(array.size_bytes()));
    return results;
  }

 private:
  NDArray Make(const NDArray& like, uint32_t seed) {
    NDArray array(like.shape(), places_[placing_() % places_.size()], like.dtype());
    std::vector<int32_t> numbers(like.size());
    for (int32_t& number : numbers) number = static_cast<int32_t>((seed = seed * 69069 + 1) >> 28U);
    if (like.dtype() == DType::kInt32) {
      array.CopyFrom(numbers);
    } else {
      array.CopyFrom(std::vector<float>(numbers.begin(), numbers.end()));
    }
    return array;
  }

  void AddKeys(const std::vector<int64_t>& sizes) {
    std::vector<KeyInit> added;
    for (const int64_t size : sizes) {
      const size_t index = keys_.size();
      const NDArray like({size}, {}, index % 4 == 3 ? DType::kInt32 : DType::kFloat32);
      keys_.push_back({.key = StrCat("k", index),
                       .value = Make(like, random_() + ranks_[0]),
                       .optimize = index % 2 == 0,
                       .adopt = index % 3 == 0});
      added.push_back(keys_.back());
    }
    store_.Init(added);
  }

  void Exchange(int turn) {
    std::vector<KeyArrays> call;
    for (const KeyInit& key : keys_) {
      if (random_() % 4 == 0) continue;
      KeyArrays& arrays = call.emplace_back(KeyArrays{key.key});
      for (uint32_t count = 1 + random_() % 3; count > 0; --count) {
        const uint32_t seed = random_();
        for (const int rank : ranks_) arrays.values.push_back(Make(key.value, seed + 99991 * rank));
        arrays.outputs.push_back(pulled_.emplace_back(Make(key.value, 0)));
      }
    }
    if (turn % 3 == 0) return store_.Pull(call);
    if (turn % 3 == 1) return store_.PushPull(call);
    store_.Push(call);
  }

  KVStore& store_;
  std::vector<Context> places_;
  std::vector<int> ranks_;
  std::mt19937 random_;
  std::mt19937 placing_{random_() + ranks_[0]};
  std::vector<KeyInit> keys_;
  std::vector<NDArray> pulled_;
};

// Expects this worker of a store's job to get what one local store on the CPU gives.
inline void ExpectSameAsALocalStore(const std::string& type, const std::vector<Context>& places,
                                    uint32_t seed) {
  const std::unique_ptr<KVStore> store = KVStore::Create(type);
  const auto actual = StoreWorkload(*store, places, {store->rank()}, seed).Run();
  store->Close();
  std::vector<int> ranks(store->num_workers());
  std::iota(ranks.begin(), ranks.end(), 0);
  EXPECT_TRUE(actual == StoreWorkload(*KVStore::Create("local"), {{}}, ranks, seed).Run())
      << type << " with seed " << seed;
}

}  // namespace shoal::test
