#include <csignal>
#include <cstring>
#include <future>
#include <thread>

#include "arrays.h"
#include "engine/dtype_code.h"
#include "forked_job.h"
#include "support/expect.h"
#include "workload.h"

namespace shoal {
namespace {

using test::ForkedJob;
using test::Vector;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::vector<float> SeededFloats(uint64_t seed, int64_t size) {
  std::mt19937_64 random(seed);
  return protocol::RandomFloats(random, size);
}

// Trains keys of awkward sizes, and returns the weights. Each of `ranks` stands for a device here.
std::vector<std::vector<float>> Train(KVStore& store, Engine& engine, const std::vector<int>& ranks,
                                      const OptimizerSpec& optimizer) {
  const std::vector<int64_t> sizes = {3, 600'001, 1, 0, 262'144, 70, 5000};
  std::vector<KeyInit> inits;
  std::vector<KeyArrays> keys;
  for (int i = 0; i < std::ssize(sizes); ++i) {
    const NDArray weight = Vector(engine, SeededFloats(i + 100 * ranks[0], sizes[i]));
    inits.push_back({StrCat("w", i), weight, 1 + i / 4.0F, i % 2 * 1.0F, /*optimize=*/i != 5});
    keys.push_back({.key = inits.back().key, .outputs = {weight}, .priority = -i});
  }
  store.Init(inits);
  store.SetOptimizer(optimizer);
  for (int step = 1; step <= 3; ++step) {
    for (int i = 0; i < std::ssize(sizes); ++i) {
      keys[i].values.clear();
      for (const int rank : ranks) {
        keys[i].values.push_back(
            Vector(engine, SeededFloats(step * 1000 + rank * 10 + i, sizes[i])));
      }
    }
    store.PushPull(keys);
  }
  std::vector<std::vector<float>> weights;
  weights.reserve(keys.size());
  for (const KeyArrays& key : keys) weights.push_back(key.outputs[0].ToVector());
  return weights;
}

// Initialises the key "w", and returns what pushes and pulls it.
KeyArrays InitOneKey(KVStore& store, Engine& engine) {
  const NDArray array = Vector(engine, std::vector<float>(1000, 0));
  store.Init({{"w", array}});
  return {"w", {array}, {array}};
}

// Worker 0 stops itself in mid-training, which tells the test that the job is running.
void TrainForEver(KVStore& store, Engine& engine) {
  const KeyArrays key = InitOneKey(store, engine);
  for (int64_t step = 0;; ++step) {
    store.PushPull({key});
    if (step == 3 && store.rank() == 0) raise(SIGSTOP);
    key.outputs[0].WaitToRead();
  }
}

void ExpectTheLocalStoresBits(const OptimizerSpec& optimizer) {
  const auto expected = [&] {
    const std::unique_ptr<Engine> engine = Engine::Create({.cpu_threads = 1});
    return Train(*KVStore::Create("local"), *engine, {0, 1, 2}, optimizer);
  }();
  for (const int num_servers : {1, 2, 3}) {
    ForkedJob job(3, num_servers);
    job.engine_options.serial = num_servers == 2;
    job.StartAll([&](KVStore& store, Engine& engine) {
      EXPECT_TRUE(Train(store, engine, {store.rank()}, optimizer) == expected);
    });
    EXPECT_THAT(job.Outcomes(), Each("ok")) << num_servers << " servers";
  }
}

TEST(DistStore, GivesTheLocalStoresBitsWithAnyNumberOfServers) {
  ExpectTheLocalStoresBits({"adam", {{"wd", "0.1"}}});
}

TEST(DistStore, NormsAreThoseOfWholeTensorsAndWholePushes) {
  ExpectTheLocalStoresBits({"lamb", {{"wd", "0.1"}}});
  ExpectTheLocalStoresBits({"sgd", {{"lr", "1"}, {"clip_global_norm", "100"}}});
}

TEST(DistStore, SumsDevicesThenWorkers) {
  ForkedJob job(2, 2);
  job.StartAll([](KVStore& store, Engine& engine) {
    const float big = store.rank() == 0 ? 1e8F : 1;
    const std::vector<NDArray> values = {
        Vector<float>(engine, {big, 1}, Context::Cpu(0)),
        Vector<float>(engine, {store.rank() * 2 - big, 2}, Context::Cpu(1))};
    store.Init({{"k", values[0]}});
    store.PushPull({{"k", values, values}});
    for (const NDArray& value : values) EXPECT_THAT(value.ToVector(), ElementsAre(2, 6));
    EXPECT_THAT(store.SumOverWorkers({1, store.rank() + 0.25}), ElementsAre(2, 1.5));
  });
  EXPECT_THAT(job.Outcomes(), Each("ok"));
}

TEST(DistStore, KeysMayBePushedInAnySubsetsAndPulledByOneWorker) {
  ForkedJob job(2, 1);
  job.StartAll([](KVStore& store, Engine& engine) {
    const NDArray own = Vector<float>(engine, {store.rank() + 1.0F});
    const NDArray output = Vector<float>(engine, {0});
    const auto pull = [&](const char* key) {
      store.Pull({{.key = key, .outputs = {output}}});
      return output.ToVector()[0];
    };
    store.Init({{"a", own}, {"never", own}, {"b", own}});
    if (store.rank() == 0) {
      store.Push({{"a", {own}}, {"b", {own}}});
    } else {
      store.Push({{"b", {own}}});
      store.Push({{"a", {own}}});
      EXPECT_EQ(pull("b"), 3);
      EXPECT_EQ(pull("never"), 1);
    }
    store.Push({{"a", {own, own}}});
    EXPECT_EQ(pull("a"), 6);
  });
  EXPECT_THAT(job.Outcomes(), Each("ok"));
}

TEST(DistStore, AReadyGradientDoesNotWaitForAnEarlierLayer) {
  ForkedJob job(2, 1);
  job.StartAll([](KVStore& store, Engine& engine) {
    const NDArray front = Vector<float>(engine, {1});
    const NDArray back = Vector(engine, std::vector<float>(1 << 18, 1));
    store.Init({{"front", front}, {"back", back}});
    std::promise<void> backward_ends;
    engine.Push({.writes = {front.var()}},
                [ended = backward_ends.get_future().share()](const RunContext&) { ended.wait(); });
    store.PushPull({{"front", {front}, {front}}, {"back", {back}, {back}}});
    EXPECT_EQ(back.ToVector().back(), 2);
    backward_ends.set_value();
    EXPECT_THAT(front.ToVector(), ElementsAre(2));
  });
  EXPECT_THAT(job.Outcomes(), Each("ok"));
}

TEST(DistStore, OneWorkerStoresEveryType) {
  ForkedJob job(1, 2);
  job.StartAll([](KVStore& store, Engine& engine) {
    std::mt19937_64 random(1);
    for (int code = 0; code <= static_cast<int>(DType::kBfloat16); ++code) {
      const int64_t size = code == static_cast<int>(DType::kUint8) ? (1 << 21) + 1 : 11;
      const NDArray value({size}, {}, DTypeFromCode(code), engine);
      const NDArray output({size}, {}, value.dtype(), engine);
      const std::string key = StrCat(value.dtype());
      value.SetZero();
      store.Init({{key, value}});
      protocol::Bytes pushed(value.size_bytes());
      for (std::byte& byte : pushed) byte = static_cast<std::byte>(random());
      value.CopyFromBytes(pushed);
      store.Push({{key, {value}}});
      store.Pull({{.key = key, .outputs = {output}}});
      output.WaitToRead();
      EXPECT_EQ(std::memcmp(output.bytes(), pushed.data(), pushed.size()), 0) << key;
    }
  });
  EXPECT_THAT(job.Outcomes(), Each("ok"));
}

TEST(DistStore, ShortJobsAllEndWell) {
  for (int run = 0; run < 30; ++run) {
    ForkedJob job(2, 2);
    job.StartAll([run](KVStore& store, Engine& engine) {
      if (run % 2 == 0) store.PushPull({InitOneKey(store, engine)});
    });
    ASSERT_THAT(job.Outcomes(), Each("ok")) << "run " << run;
  }
}

TEST(DistFaults, DisagreementOnAShapeNamesTheKeyAndTheRanks) {
  ForkedJob job(2, 1);
  job.StartAll([](KVStore& store, Engine& engine) {
    store.Init({{"fc1_bias", Vector(engine, std::vector<float>(3 + store.rank()))}});
  });
  const std::string cause =
      "Error: workers disagree on key 'fc1_bias': worker 0 has float32 (3,), but worker 1 has "
      "float32 (4,)";
  EXPECT_THAT(job.Outcomes(), ElementsAre(cause, "Peer" + cause, "Peer" + cause, "Peer" + cause));
}

TEST(DistFaults, AWorkerThatLeavesEarlyFailsTheOthersRound) {
  ForkedJob job(2, 1);
  job.StartAll([](KVStore& store, Engine& engine) {
    const KeyArrays key = InitOneKey(store, engine);
    for (int step = store.rank(); step < 3; ++step) store.PushPull({key});
    key.outputs[0].WaitToRead();
  });
  EXPECT_THAT(job.Outcomes(),
              Each(HasSubstr("worker 0 pushed key 'w' for round 3, but worker 1 called Close")));
}

TEST(DistFaults, AWorkersOwnErrorIsEveryonesFirstCause) {
  ForkedJob job(2, 1);
  job.StartAll([](KVStore& store, Engine& engine) {
    const KeyArrays key = InitOneKey(store, engine);
    if (store.rank() == 1) {
      engine.Push({.writes = {key.values[0].var()}}, [](const RunContext&) { Fail("bad kernel"); });
    }
    store.PushPull({key});
  });
  const std::string relayed = "PeerError: worker 1 failed: bad kernel";
  EXPECT_THAT(job.Outcomes(), ElementsAre(relayed, relayed, relayed, "Error: bad kernel"));
}

TEST(DistFaults, DestroyingTheStoreFailsTheJobAndItsOwnPendingTasks) {
  ForkedJob job(2, 1);
  job.StartAll([](KVStore& store, Engine& engine) {
    const KeyArrays key = InitOneKey(store, engine);
    const NDArray other = Vector<float>(engine, {0});
    store.Init({{"other", other}});
    for (int step = 0; step < 3; ++step) {
      store.PushPull({store.rank() == 0 ? key : KeyArrays{"other", {other}, {other}}});
    }
    Require(store.rank() == 0, "bad input");
  });
  const auto relayed = StartsWith("PeerError: worker 1 failed: it left the job without closing");
  EXPECT_THAT(job.Outcomes(), ElementsAre(relayed, relayed, relayed, "Error: bad input"));
}

TEST(DistFaults, AKilledOrFrozenProcessIsNamedByTheOthers) {
  const std::vector<std::string> names = {"the scheduler", "server 0", "worker 0", "worker 1"};
  for (const int signal : {SIGKILL, SIGSTOP}) {
    for (const int victim : {0, 1, 3}) {
      ForkedJob job(2, 1);
      job.environment["SHOAL_PEER_TIMEOUT"] = "1.5";
      job.StartAll(TrainForEver);
      job.AwaitStop(2);
      job.Signal(victim, signal);
      job.Signal(2, SIGCONT);
      for (int process = 0; process < 4; ++process) {
        if (process == victim) continue;
        EXPECT_THAT(job.Outcome(process), StartsWith("PeerError: " + names[victim] + " is dead"));
      }
    }
  }
}

// Here the sleeps are the conditions under test.
TEST(DistFaults, NeitherASlowWorkerNorASuspendedJobCountsAsDead) {
  constexpr std::chrono::seconds kPastTheTimeout(2);
  ForkedJob job(2, 1);
  job.environment["SHOAL_PEER_TIMEOUT"] = "1.5";
  job.StartAll([kPastTheTimeout](KVStore& store, Engine& engine) {
    const KeyArrays key = InitOneKey(store, engine);
    if (store.rank() == 0) {
      std::this_thread::sleep_for(kPastTheTimeout);
      raise(SIGSTOP);
    }
    store.PushPull({key});
  });
  job.AwaitStop(2);
  for (const int process : {0, 1, 3}) job.Signal(process, SIGSTOP);
  std::this_thread::sleep_for(kPastTheTimeout);
  for (const int process : {0, 1, 2, 3}) job.Signal(process, SIGCONT);
  EXPECT_THAT(job.Outcomes(), Each("ok"));
}

TEST(DistFaults, AMissingRoleIsNamed) {
  ForkedJob job(1, 1);
  job.environment["SHOAL_START_TIMEOUT"] = "2";
  job.Start(Role::kScheduler);
  job.environment.erase("SHOAL_START_TIMEOUT");
  job.Start(Role::kWorker);
  EXPECT_THAT(job.Outcomes(), Each(HasSubstr("server 0 did not join the job within 2 s")));
}

TEST(DistFaults, ABusyPortIsNamed) {
  ForkedJob job(1, 1);
  job.environment.erase("SHOAL_LISTEN_FD");
  EXPECT_THAT(job.Outcome(job.Start(Role::kScheduler)),
              AllOf(HasSubstr("127.0.0.1:" + job.environment["DMLC_PS_ROOT_PORT"]),
                    HasSubstr("already in use")));
}

TEST(DistFaults, StrangersAreTurnedAwayAndTheJobGoesOn) {
  ForkedJob job(1, 1);
  job.Start(Role::kScheduler);
  const auto stranger_with = [&job](const std::string& variable, const std::string& value) {
    const std::string usual = std::exchange(job.environment[variable], value);
    const int process = job.Start(Role::kWorker);
    job.environment[variable] = usual;
    return job.Outcome(process);
  };
  EXPECT_THAT(stranger_with("SHOAL_JOB_ID", "other"), HasSubstr("another job"));
  EXPECT_THAT(stranger_with("DMLC_NUM_ATTEMPT", "1"), HasSubstr("generation 1"));
  EXPECT_THAT(stranger_with("DMLC_NUM_WORKER", "2"), HasSubstr("DMLC_NUM_WORKER=2"));
  job.Start(Role::kServer);
  job.Start(Role::kWorker);
  EXPECT_THAT(job.Outcomes(), Each("ok"));
}

}  // namespace
}  // namespace shoal
