#include <shoal/kvstore/kvstore.h>

#include "arrays.h"
#include "engine/storage.h"
#include "support/expect.h"

namespace shoal {
namespace {

using test::FailsWith;
using testing::ElementsAre;

class LocalStoreTest : public testing::Test {
 protected:
  NDArray Floats(const std::vector<float>& values, int cpu = 0) {
    return test::Vector(*engine_, values, Context::Cpu(cpu));
  }

  std::vector<float> Pull(const std::string& key, int64_t size) {
    const NDArray output({size}, {}, DType::kFloat32, *engine_);
    store_->Pull({{.key = key, .outputs = {output}}});
    return output.ToVector();
  }

  // One thread, because OpenMP's threads do not survive the forks of other tests.
  std::unique_ptr<Engine> engine_ = Engine::Create({.cpu_threads = 1});
  std::unique_ptr<KVStore> store_ = KVStore::Create("local");
};

TEST(KVStoreType, MatchesBySubstringAndListsWhatIsSupported) {
  EXPECT_EQ(KVStore::Create("LOCAL_update_cpu")->type(), "local");
  EXPECT_EQ(KVStore::Create("local_allreduce_device")->type(), "device");
  for (const char* type : {"async", "Horovod", "dsit"}) {
    EXPECT_THAT([type] { KVStore::Create(type); },
                FailsWith("not supported", "local, device, dist_sync"));
  }
  setenv("DMLC_NUM_WORKER", "2", 1);
  EXPECT_THAT([] { KVStore::Create("DIST"); }, FailsWith("DMLC_ROLE is not set", "shoal launch"));
  unsetenv("DMLC_NUM_WORKER");
}

TEST_F(LocalStoreTest, SumsDevicesInOrderAndReplaces) {
  const NDArray initial = Floats({5, 6});
  store_->Init({{.key = "k", .value = initial}});
  initial.SetZero();
  EXPECT_THAT(Pull("k", 2), ElementsAre(5, 6));

  const std::vector<NDArray> values = {Floats({1e8, 1}, 0), Floats({-1e8, 1e8}, 1),
                                       Floats({1, -1e8}, 2)};
  store_->PushPull({{.key = "k", .values = values, .outputs = values}});
  for (const NDArray& value : values) EXPECT_THAT(value.ToVector(), ElementsAre(1, 0));
}

TEST_F(LocalStoreTest, AnAdoptedArrayMayBeAnyTermOfItsSum) {
  const NDArray adopted = Floats({4});
  store_->Init({{.key = "k", .value = adopted, .adopt = true}});
  store_->Push({{.key = "k", .values = {Floats({1}), Floats({2}), adopted}}});
  EXPECT_THAT(Pull("k", 1), ElementsAre(7));
}

TEST_F(LocalStoreTest, OptimizerHonoursEachKeysSettings) {
  store_->Init({{.key = "early", .value = Floats({8}), .lr_mult = 2, .wd_mult = 0}});
  store_->SetOptimizer({"sgd", {{"lr", "0.5"}, {"momentum", "0.5"}, {"wd", "0.25"}}});
  store_->Init({{.key = "late", .value = Floats({8})},
                {.key = "plain", .value = Floats({8}), .optimize = false}});
  const std::vector<NDArray> gradients = {Floats({1}, 0), Floats({3}, 1)};
  for (int step = 0; step < 2; ++step) {
    store_->Push({{"early", gradients}, {"late", gradients}, {"plain", gradients}});
  }
  EXPECT_THAT(Pull("early", 1), ElementsAre(8 - 4 - 6));
  EXPECT_THAT(Pull("late", 1), ElementsAre(8 - 3 - 4.125));
  EXPECT_THAT(Pull("plain", 1), ElementsAre(4));

  store_->SetOptimizer({"sgd", {{"lr", "0.5"}, {"momentum", "0.5"}}});
  store_->Push({{"early", gradients}});
  EXPECT_THAT(Pull("early", 1), ElementsAre(-2 - 4)) << "the old momentum is forgotten";
}

TEST_F(LocalStoreTest, AStepOnAnAdoptedWeightTakesNoMemory) {
  const NDArray weight = Floats(std::vector<float>(100'000, 1));
  const NDArray gradient = Floats(std::vector<float>(100'000, 2));
  const int64_t before = GetPoolStats({}).used_bytes;
  store_->SetOptimizer({"sgd", {{"lr", "0.25"}}});
  store_->Init({{.key = "w", .value = weight, .adopt = true}});
  store_->PushPull({{"w", {gradient}, {weight}}});
  EXPECT_THAT(weight.ToVector(), testing::Each(0.5));
  EXPECT_LT(GetPoolStats({}).used_bytes - before, weight.size_bytes() / 100);
}

TEST_F(LocalStoreTest, MisuseIsNamedAndChangesNothing) {
  const NDArray one = Floats({1});
  const NDArray half({1}, {}, DType::kFloat16, *engine_);
  const NDArray count = test::Vector<int32_t>(*engine_, {1});
  store_->Init({{"weight", one}, {"half", half}, {"count", count}});
  store_->SetOptimizer({});
  const auto push = [this](std::vector<KeyArrays> keys) {
    return [this, keys = std::move(keys)] { store_->Push(keys); };
  };
  const auto init_twice = [&] { store_->Init({{"new", one}, {"weight", one}}); };
  EXPECT_THAT(init_twice, FailsWith("'weight' is initialised twice"));
  EXPECT_THAT(push({{"new", {one}}}), FailsWith("'new' has not been initialised"));
  EXPECT_THAT(push({{"weight", {one}}, {"wieght", {one}}}), FailsWith("'wieght'", "'weight'"));
  EXPECT_THAT(push({{"weight", {one}}, {"weight", {one}}}), FailsWith("twice"));
  EXPECT_THAT(push({{"weight", {Floats({1, 2})}}}), FailsWith("'weight'", "(1,)", "(2,)"));
  EXPECT_THAT(push({{"weight", {count}}}), FailsWith("float32", "int32"));
  EXPECT_THAT(push({{"weight"}}), FailsWith("no value"));
  EXPECT_THAT(push({{"half", {half, half}}}), FailsWith("'half'", "cannot be summed"));
  EXPECT_THAT(push({{"count", {count}}}), FailsWith("'count'", "optimize = false"));
  EXPECT_THAT([&] { store_->SetOptimizer({"sdg"}); }, FailsWith("'sdg'"));
  EXPECT_THAT(Pull("weight", 1), ElementsAre(1));
  store_->Close();
  EXPECT_THAT(push({{"weight", {one}}}), FailsWith("closed"));
}

TEST_F(LocalStoreTest, AFailedGradientSurfacesAtTheNextBlockingCall) {
  const NDArray gradient = Floats({1});
  store_->Init({{"w", Floats({1})}});
  engine_->Push({.writes = {gradient.var()}}, [](const RunContext&) { Fail("bad kernel"); });
  store_->Push({{"w", {gradient}}});
  EXPECT_THAT([&] { store_->Barrier(); }, FailsWith("bad kernel"));
}

}  // namespace
}  // namespace shoal
