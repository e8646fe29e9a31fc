#include <numeric>
#include <random>

#include <shoal/engine/ndarray.h>

#include "engine/storage.h"
#include "support/expect.h"
#include "support/gpu.h"

namespace shoal {
namespace {

using test::FailsWith;
using GpuArrays = test::NeedsGpus<>;
using Numbers = std::vector<int32_t>;

constexpr int64_t kRows = 4000;

// Copies and clears views of arrays in every kind of memory, and drops and makes arrays meanwhile.
std::vector<Numbers> ShuffleArrays(uint32_t seed, const std::vector<Context>& places, bool serial) {
  std::mt19937 random(seed);
  const auto engine = Engine::Create({.serial = serial, .cpu_threads = 1});
  const auto make = [&] {
    return NDArray({kRows}, places[random() % places.size()], DType::kInt32, *engine);
  };
  std::vector<NDArray> arrays(8);
  Numbers numbers(kRows);
  for (NDArray& array : arrays) {
    array = make();
    std::iota(numbers.begin(), numbers.end(), numbers.back() + 1);
    array.CopyFrom(numbers);
  }
  for (int turn = 0; turn < 150; ++turn) {
    const auto rows = static_cast<int64_t>(1 + random() % 500);
    const auto view = [&] {
      const auto begin = static_cast<int64_t>(random() % (kRows - rows));
      return arrays[random() % arrays.size()].Slice(begin, begin + rows);
    };
    const NDArray source = view();
    const uint32_t kind = random() % 10;
    if (kind == 0) {
      source.SetZero();
    } else if (kind < 4) {
      NDArray& replaced = arrays[random() % arrays.size()];
      const NDArray fresh = make();
      replaced.CopyTo(fresh);
      replaced = fresh;
    } else {
      source.CopyTo(view());
    }
  }
  std::vector<Numbers> results;
  results.reserve(arrays.size());
  for (const NDArray& array : arrays) results.push_back(array.ToVector<int32_t>());
  return results;
}

TEST_F(GpuArrays, RandomCopiesMatchThoseOnTheHost) {
  const std::vector<Context> places = {Context::Gpu(0), Context::Gpu(0),
                                       Context::Gpu(GpuCount() - 1), Context::Pinned(),
                                       Context::Cpu()};
  const std::vector<Context> host(places.size());
  for (uint32_t seed = 0; seed < 20; ++seed) {
    const bool serial = seed == 0;
    ASSERT_TRUE(ShuffleArrays(seed, places, serial) == ShuffleArrays(seed, host, true))
        << "seed " << seed;
  }
}

TEST_F(GpuArrays, FreedMemoryIsUsedAgain) {
  for (const Context ctx : {Context::Gpu(), Context::Pinned()}) {
    const int64_t before = GetPoolStats(ctx).system_allocations;
    for (int i = 0; i < 10; ++i) {
      NDArray({12345}, ctx).SetZero();
      Engine::Default().WaitForAll();
    }
    EXPECT_LE(GetPoolStats(ctx).system_allocations, before + 1) << ctx;
  }
}

TEST_F(GpuArrays, OutOfMemoryGivesTheSizesAndSpoilsNothing) {
  const NDArray kept({1 << 20}, Context::Gpu());
  kept.SetZero();
  EXPECT_THAT([] { NDArray({int64_t{1} << 40}, Context::Gpu()); },
              FailsWith("out of memory on gpu:0", "asked for 4.0 TiB", "in use", "free of"));
  EXPECT_EQ(kept.Slice(5, 7).ToVector(), std::vector<float>({0, 0}));
}

TEST(GpuAbsence, AMissingGpuIsNamedByArraysAndTasks) {
  const Context missing = Context::Gpu(GpuCount());
  const std::string start = StrCat("cannot use ", missing, ": ");
  EXPECT_THAT([&] { NDArray({1}, missing); }, FailsWith(start));
  const auto engine = Engine::Create();
  engine->Push({.ctx = missing}, [](const RunContext&) { ADD_FAILURE(); });
  EXPECT_THAT([&] { engine->WaitForAll(); }, FailsWith(start));
}

}  // namespace
}  // namespace shoal
