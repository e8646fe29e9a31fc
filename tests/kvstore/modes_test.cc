#include <algorithm>
#include <fstream>

#include "arrays.h"
#include "forked_job.h"
#include "kvstore/store_types.h"
#include "support/expect.h"
#include "workload.h"

namespace shoal {
namespace {

using test::FailsWith;
using test::ForkedJob;
using test::Vector;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

// In a lone worker's store of each kind, and then in two workers with two servers.
void InEverySynchronousStore(const ForkedJob::Work& work) {
  for (const char* type : {"local", "device", "mpi"}) {
    SCOPED_TRACE(type);
    const std::unique_ptr<Engine> engine = Engine::Create({.cpu_threads = 1});
    work(*KVStore::Create(type), *engine);
  }
  ForkedJob job(2, 2);
  job.StartAll(work);
  EXPECT_THAT(job.Outcomes(), Each("ok"));
}

TEST(StoreCalls, BroadcastGivesRankZerosValueUnderANameOrANumber) {
  InEverySynchronousStore([](KVStore& store, Engine& engine) {
    const NDArray own = Vector<float>(engine, {store.rank() + 5.0F});
    const std::vector<NDArray> outputs = {Vector<float>(engine, {0}), Vector<float>(engine, {0})};
    EXPECT_THAT(
        [&] {
          store.Broadcast({{0, {own, own}, outputs}});
        },
        FailsWith("'0' has 2 values"));
    EXPECT_THAT(
        [&] {
          store.Broadcast({{0, {own}, {Vector<float>(engine, {0, 0})}}});
        },
        FailsWith("'0' holds", "(2,)"));
    store.Broadcast({{0, {own}, {outputs[0]}}, {"w", {own}, {outputs[1]}}});
    for (const NDArray& output : outputs) EXPECT_THAT(output.ToVector(), ElementsAre(5));
    store.PushPull({{"0", outputs, {own}}});
    EXPECT_THAT(own.ToVector(), ElementsAre(10 * store.num_workers()));
  });
}

TEST(StoreCalls, AnAdjustedOptimizerKeepsItsStateAndItsCountOnAllServers) {
  InEverySynchronousStore([](KVStore& store, Engine& engine) {
    constexpr int64_t kSize = 40'000;
    const NDArray weight = Vector(engine, std::vector<float>(kSize, 0));
    const NDArray share = Vector(engine, std::vector<float>(kSize, -1.0F / store.num_workers()));
    const auto step_gives = [&](float expected) {
      store.PushPull({{"w", {share}, {weight}}});
      EXPECT_EQ(std::ranges::count(weight.ToVector(), expected), kSize) << expected;
    };
    store.Init({{"w", weight}});
    EXPECT_THAT([&] { store.AdjustOptimizer({{"lr", "1"}}); }, FailsWith("SetOptimizer first"));
    store.SetOptimizer({"sgd", {{"lr", "8"}, {"momentum", "0.5"}}});
    store.Push({{"w", {share}}});
    store.AdjustOptimizer({{"lr", "2"}});
    step_gives(8 + (4 + 2));
    EXPECT_THAT([&] { store.AdjustOptimizer({{"momentum", "0"}}); }, FailsWith("other state"));
    EXPECT_THAT([&] { store.AdjustOptimizer({{"lrr", "1"}}); }, FailsWith("lrr"));
    store.AdjustOptimizer({{"lr_schedule", "step"}, {"lr_steps", "(2,)"}, {"lr_factor", "0.5"}});
    step_gives(14 + (3 + 1));
  });
}

TEST(StoreCalls, AnUpdaterGetsEachSumAndChangesTheValue) {
  InEverySynchronousStore([](KVStore& store, Engine& engine) {
    const NDArray weight = Vector<float>(engine, {store.rank() + 3.0F});
    const NDArray one = Vector<float>(engine, {1});
    const NDArray count = Vector<float>(engine, {0});
    store.Init({{.key = 7, .value = weight, .adopt = true},
                {.key = "n", .value = count, .optimize = false}});
    store.SetUpdater([&engine](const std::string& key, const NDArray& sum, const NDArray& stored) {
      EXPECT_EQ(key, "7");
      engine.Push({.reads = {sum.var(), stored.var()}, .writes = {stored.var()}},
                  [=](const RunContext&) { *stored.data<float>() *= *sum.data<float>(); });
    });
    EXPECT_THAT([&] { store.SetOptimizer({}); }, FailsWith("has an updater"));
    const float sum = 2.0F * store.num_workers();
    store.Push({{7, {one, one}}});
    store.PushPull({{7, {one, one}, {weight}}, {"n", {one, one}, {count}}});
    EXPECT_THAT(weight.ToVector(), ElementsAre(3 * sum * sum));
    EXPECT_THAT(count.ToVector(), ElementsAre(sum));
    store.Pull({{.key = 7, .outputs = {one}}});
    EXPECT_THAT(one.ToVector(), ElementsAre(3 * sum * sum));
  });
}

TEST(AsyncStore, WorkersPushUnequallyOftenAndNothingIsLost) {
  ForkedJob job(2, 2);
  job.store_type = "dist_async";
  job.store_options.compression = "bf16";
  job.StartAll([](KVStore& store, Engine& engine) {
    const NDArray weight = Vector(engine, std::vector<float>(40'000, 0));
    const NDArray gradient = Vector(engine, std::vector<float>(40'000, -1));
    const NDArray exact = Vector<float>(engine, {1.001F});
    store.Init({{"w", weight}, {.key = "exact", .value = exact, .optimize = false}});
    EXPECT_THAT([&] { store.Push({{"w", {gradient}}}); }, FailsWith("needs an optimizer"));
    EXPECT_THAT([&] { store.SetOptimizer({"lamb"}); }, FailsWith("norms that lamb", "dist_sync"));
    EXPECT_THAT([&] { store.SetUpdater([](auto&&...) {}); }, FailsWith("run no code"));
    store.SetOptimizer({"sgd", {{"lr", "1"}}});
    for (int push = 0; push < 1 + 9 * store.rank(); ++push) store.Push({{"w", {gradient}}});
    store.Barrier();
    store.Pull({{.key = "w", .outputs = {weight}}});
    EXPECT_THAT(weight.ToVector(), Each(11));
    store.PushPull({{"exact", {exact}, {exact}}});
    EXPECT_THAT(exact.ToVector(), ElementsAre(2.002F));
  });
  EXPECT_THAT(job.Outcomes(), Each("ok"));
}

TEST(CompressedStore, TopKIsThatOfTheWholeKeyWithAnyNumberOfServers) {
  constexpr int64_t kSize = 3 * protocol::kTopKBlockElements + 5;
  std::mt19937_64 random(1);
  const std::vector<float> gradient = protocol::RandomFloats(random, kSize);
  const auto top = protocol::Compression::Parse("topk:0.1");
  std::vector<float> residual(kSize);
  std::vector<float> second(kSize);
  for (int step = 0; step < 2; ++step) top.Expand(top.Compress(gradient, residual).bytes, second);
  for (const int servers : {1, 3}) {
    ForkedJob job(1, servers);
    job.store_options.compression = "topk:0.1";
    job.StartAll([&](KVStore& store, Engine& engine) {
      const NDArray weight = Vector(engine, gradient);
      store.Init({{"w", weight}});
      store.Push({{"w", {weight}}});
      store.PushPull({{"w", {weight}, {weight}}});
      EXPECT_TRUE(weight.ToVector() == second);
    });
    EXPECT_THAT(job.Outcomes(), Each("ok"));
  }
}

TEST(CompressedStore, AKeyCanAskToStayExact) {
  ForkedJob job(1, 1);
  job.store_options.compression = "2bit";
  job.StartAll([](KVStore& store, Engine& engine) {
    const NDArray lossy = Vector(engine, {0.25, 3});
    const NDArray exact = Vector(engine, {0.25, 3});
    store.Init({{"lossy", lossy}, {.key = "exact", .value = exact, .compress = false}});
    store.PushPull({{"lossy", {lossy}, {lossy}}, {"exact", {exact}, {exact}}});
    EXPECT_THAT(lossy.ToVector(), testing::ElementsAre(0, 0.5));
    EXPECT_THAT(exact.ToVector(), testing::ElementsAre(0.25, 3));
  });
  EXPECT_THAT(job.Outcomes(), Each("ok"));
}

TEST(SharedMemory, CarriesTensorsWithinAHostUnlessTurnedOff) {
  for (const bool shares : {true, false}) {
    ForkedJob job(2, 1);
    job.environment["SHOAL_SHARED_MEMORY"] = shares ? "1" : "0";
    job.StartAll([shares](KVStore& store, Engine& engine) {
      const NDArray array = Vector(engine, std::vector<float>(1 << 20, 1));
      store.Init({{"w", array}});
      for (int step = 0; step < 2; ++step) store.PushPull({{"w", {array}, {array}}});
      EXPECT_EQ(std::ranges::count(array.ToVector(), 4), 1 << 20);
      std::ifstream status("/proc/self/status");
      std::string word;
      int64_t shared_kib = 0;
      while (status >> word && word != "RssShmem:") continue;
      status >> shared_kib;
      EXPECT_EQ(shared_kib >= 2048, shares) << shared_kib;
    });
    EXPECT_THAT(job.Outcomes(), Each("ok"));
  }
}

TEST(StoreTypes, OptionsThatDoNotCombineAreRefusedWithTheReason) {
  const auto creating = [](const char* type, const StoreOptions& options) {
    return [=] { KVStore::Create(type, options); };
  };
  EXPECT_THAT(creating("dist_sync", {.staleness = 2}), FailsWith("synchronous", "dist_async"));
  EXPECT_THAT(creating("dist_async", {.staleness = -1}), FailsWith("staleness is -1"));
  EXPECT_THAT(creating("mpi", {.compression = "2bit"}), FailsWith("allreduce", "dist_sync"));
  EXPECT_THAT(creating("local", {.compression = "fp16"}), FailsWith("nothing over a network"));
  EXPECT_THAT(creating("auto", {.compression = "3bit"}), FailsWith("'3bit'"));
}

TEST(StoreTypes, AutoGoesByTheShapeOfTheJob) {
  const auto choice = [](const Origin& origin, const StoreOptions& options) {
    const StoreChoice chosen = ChooseStore(origin, options);
    return chosen.type + ": " + chosen.reason;
  };
  const Origin launched{.starter = "a launcher", .num_workers = 2, .num_servers = 1};
  const Origin mpirun{.starter = "mpirun", .num_workers = 2, .has_mpi = true};
  EXPECT_EQ(KVStore::Create("auto")->type(), "local");
  EXPECT_THAT(choice({}, {.num_gpus = 2}), HasSubstr("device: this worker is alone"));
  EXPECT_EQ(choice(launched, {.num_gpus = 1}), "dist_sync: the job has servers");
  EXPECT_THAT(choice(launched, {.staleness = 0, .num_gpus = 2}), HasSubstr("dist_device_async:"));
  EXPECT_THAT(choice(mpirun, {}), HasSubstr("mpi: mpirun started"));
  EXPECT_THAT(choice(mpirun, {.num_gpus = 1}), HasSubstr("nccl:"));
  EXPECT_EQ(choice(mpirun, {.compression = "2bit"}), "dist_sync: compression needs servers");
  EXPECT_THAT(choice({.starter = "srun", .num_workers = 2}, {}), HasSubstr("dist_sync: srun"));
}

TEST(DistStore, SixtyFourWorkersAndEightServersFinishCorrectly) {
  ForkedJob job(64, 8);
  job.environment["SHOAL_PEER_TIMEOUT"] = "60";
  job.StartAll([](KVStore& store, Engine& engine) {
    constexpr int64_t kSize = 140'000;
    const NDArray weight = Vector(engine, std::vector<float>(kSize, 0));
    const NDArray gradient = Vector(engine, std::vector<float>(kSize, -1.0F * store.rank()));
    store.Init({{"w", weight}});
    store.SetOptimizer({"sgd", {{"lr", "1"}}});
    for (int step = 0; step < 3; ++step) store.PushPull({{"w", {gradient}, {weight}}});
    EXPECT_EQ(std::ranges::count(weight.ToVector(), 3 * 63 * 32), kSize);
  });
  EXPECT_THAT(job.Outcomes(), Each("ok"));
}

}  // namespace
}  // namespace shoal
