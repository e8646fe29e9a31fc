#include <gmock/gmock.h>

#include "support/expect.h"
#include "support/gpu.h"
#include "support/jobs.h"
#include "support/norm_workload.h"
#include "support/store_workload.h"

namespace shoal::test {
namespace {

using GpuStores = NeedsGpus<>;

std::vector<Context> AllGpus() {
  std::vector<Context> gpus(GpuCount());
  for (int id = 0; id < GpuCount(); ++id) gpus[id] = Context::Gpu(id);
  return gpus;
}

std::vector<Context> AllPlaces() {
  std::vector<Context> places = AllGpus();
  places.insert(places.end(), {Context::Cpu(), Context::Pinned()});
  return places;
}

TEST_F(GpuStores, ALoneWorkerGetsWhatALocalStoreOnTheCpuGives) {
  for (uint32_t seed = 0; seed < 3; ++seed) {
    for (const char* type : {"local", "device", "mpi"}) {
      ExpectSameAsALocalStore(type, AllPlaces(), seed);
    }
    ExpectSameAsALocalStore("nccl", AllGpus(), seed);
  }
}

TEST_F(GpuStores, NormsSpanEveryDevice) {
  for (const char* type : {"local", "device", "mpi"})
    ExpectTheNormsOfALocalStore(type, AllPlaces());
  ExpectTheNormsOfALocalStore("nccl", AllGpus());
}

TEST(DISABLED_GpuWorker, TakesNorms) {
  ExpectTheNormsOfALocalStore(std::getenv("TYPE"), AllGpus());
}

TEST(DISABLED_GpuWorker, RunsTheWorkload) {
  const std::string type = std::getenv("TYPE");
  ExpectSameAsALocalStore(type, type == "nccl" ? AllGpus() : AllPlaces(), 1);
}

void ExpectBothPassTheWorkload(const Words& start, const char* type,
                               const char* test = "GpuWorker.RunsTheWorkload") {
  const Words worker = Words{"env", StrCat("TYPE=", type)} + ThisTest(test);
  EXPECT_EQ(Count(Succeed(start + AsIfOnItsOwnHost() + worker), "PASSED  ] 1 test"), 2) << type;
}

TEST_F(GpuStores, TwoWorkersGetWhatALocalStoreOnTheCpuGives) {
  for (const char* type : {"dist_sync", "dist_device_sync", "nccl"}) {
    ExpectBothPassTheWorkload(Shoal("launch -n 2 -s 1 --"), type);
  }
}

TEST_F(GpuStores, NormsSpanEveryWorker) {
  for (const char* type : {"dist_device_sync", "nccl"}) {
    ExpectBothPassTheWorkload(Shoal("launch -n 2 -s 2 --"), type, "GpuWorker.TakesNorms");
  }
}

// Worker 1 lives, but never makes the second push.
TEST(DISABLED_GpuWorker, PushesAlone) {
  const std::unique_ptr<KVStore> store = KVStore::Create("nccl");
  const NDArray array({9}, Context::Gpu());
  array.SetZero();
  store->Init({{"w", array}});
  store->PushPull({{"w", {array}, {array}}});
  array.WaitToRead();
  if (store->rank() == 1) pause();
  store->PushPull({{"w", {array}, {array}}});
  array.WaitToRead();
}

void ExpectTheLateWorkerToBeNamed(const Words& start) {
  const Outcome outcome =
      RunToEnd(start + AsIfOnItsOwnHost() + ThisTest("GpuWorker.PushesAlone"),
               {.variables = {"SHOAL_STALL_TIMEOUT=8", "SHOAL_PEER_TIMEOUT=2"}});
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.output, testing::HasSubstr("worker 0 has waited in an allreduce for 8 s "
                                                 "(SHOAL_STALL_TIMEOUT); worker 1 did not come"));
}

TEST_F(GpuStores, AStalledAllreduceIsAbortedAndNamesTheLateWorker) {
  ExpectTheLateWorkerToBeNamed(Shoal("launch -n 2 -s 0 --"));
}

TEST_F(GpuStores, TheSameHoldsUnderMpirun) {
  if (!HasMpirun()) GTEST_SKIP() << "mpirun is not installed";
  for (const char* type : {"nccl", "mpi"}) ExpectBothPassTheWorkload(Mpirun(2), type);
  ExpectTheLateWorkerToBeNamed(Mpirun(2));
}

TEST_F(GpuStores, OneGpusFailedGradientDoesNotLeaveTheOthersWaiting) {
  const std::unique_ptr<Engine> engine = Engine::Create();
  const std::unique_ptr<KVStore> store = KVStore::Create("nccl");
  std::vector<NDArray> arrays;
  for (const Context gpu : AllGpus()) {
    arrays.emplace_back(Shape{9}, gpu, DType::kFloat32, *engine).SetZero();
  }
  store->Init({{"w", arrays[0]}});
  engine->Push({.writes = {arrays.back().var()}}, [](const RunContext&) { Fail("bad kernel"); });
  store->PushPull({{"w", arrays, arrays}});
  EXPECT_THAT([&] { arrays[0].WaitToRead(); }, FailsWith("bad kernel"));
}

}  // namespace
}  // namespace shoal::test
