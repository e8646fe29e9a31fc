#include <shoal/kvstore/kvstore.h>

#include "engine/indices.h"
#include "oracle.h"
#include "support/sparse_calls.h"

namespace shoal::test {
namespace {

using SparseParity = WithMxnet;

TEST_F(SparseParity, FilesPassBothWaysAndRowsAreUpdatedAlike) {
  std::mt19937 random(1);
  const Shape shape = {20, 3};
  const auto draw = [&](StorageType storage) {
    return CastStorage(MostlyZeros(random, shape, Context::Cpu(), 0.9F), storage);
  };
  const NDArray full(shape);  // MXNet updates no row that the key does not have.
  full.CopyFrom(std::vector<float>(shape.size(), 0.25F));
  const NDArray weight = CastStorage(full, StorageType::kRowSparse);
  const NDArray ids = HostVector<int64_t>({19, 0, 3, 4, 3, 7, 8, 11, 12, 15}, Engine::Default());
  std::vector<NamedArray> given = {
      {"weight", weight}, {"ids", ids}, {"data", draw(StorageType::kCsr)}};
  for (int step = 0; step < 4; ++step) {
    given.push_back({StrCat("gradient", step), draw(StorageType::kRowSparse)});
  }
  SaveParams("in.params", given);
  RunScript("sparse.py");
  const std::vector<NamedArray> results = LoadParams("out.params");
  ASSERT_EQ(results.size(), 5);
  EXPECT_EQ(results[0].array.storage_type(), StorageType::kCsr);
  EXPECT_EQ(results[0].array.ToVector(), given[2].array.ToVector());
  for (const auto& [name, expected] : std::span(results).subspan(1)) {
    const std::unique_ptr<KVStore> store = KVStore::Create("local");
    store->Init({{"w", weight}});
    OptimizerSpec optimizer{name, {{"lr", "0.1"}}};
    if (name == "sgd") optimizer.settings.insert({{"momentum", "0.9"}, {"wd", "0.1"}});
    store->SetOptimizer(optimizer);
    for (const NamedArray& gradient : std::span(given).subspan(3))
      store->Push({{"w", {gradient.array}}});
    const NDArray pulled = SparseZeros(StorageType::kRowSparse, shape);
    store->RowSparsePull({{"w", ids, pulled}});
    EXPECT_EQ(PartsOf(pulled)->indices, PartsOf(expected)->indices) << name;
    EXPECT_THAT(pulled.ToVector(),
                testing::Pointwise(testing::FloatNear(1e-5), expected.ToVector()))
        << name;
  }
}

}  // namespace
}  // namespace shoal::test
