#include <algorithm>
#include <set>

#include "engine/cpu_threads.h"
#include "random_jobs.h"
#include "simulator.h"
#include "support/expect.h"
#include "workload.h"

namespace shoal::protocol {
namespace {

using std::chrono::seconds;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Fault = Simulator::Fault;

void ExpectOracleResults(const Simulator& simulator, const Workload& workload) {
  for (const Simulator::Process& process : simulator.processes()) {
    EXPECT_EQ(process.core->ending()->cause, "") << process.name;
    EXPECT_THAT(process.rejections, IsEmpty()) << process.name;
  }
  for (int rank = 0; rank < std::ssize(workload.expected); ++rank) {
    EXPECT_TRUE(simulator.results(rank) == workload.expected[rank]) << "worker " << rank;
  }
}

TEST(Simulation, MatchesTheOracleBitForBitWithAnyServersChunksAndHosts) {
  ForSeeds(400, [](uint64_t seed) {
    std::mt19937_64 random(seed);
    const JobConfig job = RandomJob(random);
    const std::vector<int> hosts = RandomHosts(random, job.num_workers);
    const Workload workload = Workload::Random(seed, job.num_workers, hosts);
    Simulator simulator(seed, job, RandomTuning(random), workload.scripts, hosts);
    ASSERT_TRUE(simulator.Run());
    ExpectOracleResults(simulator, workload);
  });
}

TEST(Simulation, ManyWorkersMatchTheOracle) {
  ForSeeds(2, [](uint64_t seed) {
    const Workload workload = Workload::Random(seed, 64);
    Simulator simulator(seed, {.num_workers = 64, .num_servers = 8}, {200, 1000}, workload.scripts);
    ASSERT_TRUE(simulator.Run());
    ExpectOracleResults(simulator, workload);
  });
}

struct Traffic {
  std::vector<int64_t> server_bytes;
  int64_t scheduler_messages = 0;
};

// Every worker pushes ones to each key in each step, and must get their sum back.
Traffic RunSteps(const JobConfig& job, const Tuning& tuning, const std::vector<KeySpec>& keys,
                 int steps, const std::vector<int>& hosts = {}) {
  Script start = {Call{.kind = CallKind::kInit, .keys = keys}};
  Script rest = {Call{}};
  std::vector<Payload> ones;
  for (const KeySpec& key : keys) {
    const std::vector<float> values(key.shape.size(), 1);
    ones.push_back(Payload::CopyOf(std::as_bytes(std::span(values))));
  }
  for (int64_t i = 0; i < steps * std::ssize(keys); ++i) {
    const int64_t key = i % std::ssize(keys);
    rest.emplace_back(Request{key, Op::kPushPull, 0, ones[key]});
  }
  rest.emplace_back(Call{.kind = CallKind::kClose});
  std::vector<Script> scripts(job.num_workers, start);
  for (int64_t key = 0; key < std::ssize(keys); ++key) {
    scripts[0].emplace_back(Request{key, Op::kAssign, 0, ones[key]});
  }
  for (Script& script : scripts) script.insert(script.end(), rest.begin(), rest.end());

  Simulator simulator(1, job, tuning, std::move(scripts), hosts);
  EXPECT_TRUE(simulator.Run());
  for (int rank = 0; rank < job.num_workers; ++rank) {
    EXPECT_EQ(simulator.results(rank).size(), steps * keys.size());
    for (const auto& [step, bytes] : simulator.results(rank)) {
      const std::span<const float> sums = FloatsOf({.bytes = bytes});
      EXPECT_EQ(std::ranges::count(sums, static_cast<float>(job.num_workers)), std::ssize(sums));
    }
  }
  Traffic traffic{.scheduler_messages = simulator.processes()[0].control_messages};
  for (int rank = 0; rank < job.num_servers; ++rank) {
    traffic.server_bytes.push_back(simulator.processes()[1 + rank].data_bytes);
  }
  return traffic;
}

TEST(Simulation, AThousandWorkersLoadTheServersEvenlyAndLeaveTheSchedulerOutOfSteps) {
  const ScopedCpuThreads one_thread(1);
  const JobConfig job{.num_workers = 1024, .num_servers = 4};
  const std::vector<KeySpec> keys = {{"a", {7}}, {"b", {5000}}, {"c", {90}}, {"d", {1500}}};
  std::vector<int> hosts(job.num_workers);
  for (int rank = 0; rank < job.num_workers; ++rank) hosts[rank] = rank < 512 ? rank : rank / 4 * 4;
  const Tuning tuning{.chunk_bytes = 256, .window_bytes = 1 << 20};
  const Traffic idle = RunSteps(job, tuning, keys, 0, hosts);
  const Traffic busy = RunSteps(job, tuning, keys, 1, hosts);
  EXPECT_EQ(busy.scheduler_messages, idle.scheduler_messages);
  const auto [least, most] = std::ranges::minmax(busy.server_bytes);
  EXPECT_LE(most, least + least / 20);
}

TEST(Simulation, AHostPushesOnceAndTwoBitsAreAFifteenth) {
  const ScopedCpuThreads one_thread(1);
  const auto push_bytes = [](const char* compression, const std::vector<int>& hosts) {
    const JobConfig job{.num_workers = 4, .num_servers = 1};
    std::vector<KeySpec> keys;
    // LeNet's, of which `shoal train` leaves the small ones exact.
    for (const int64_t size : {500, 20, 25'000, 50, 400'000, 500, 5000, 10}) {
      keys.push_back({.name = StrCat(keys.size()),
                      .shape = {size},
                      .compression = Compression::Parse(size < 1024 ? "none" : compression)});
    }
    return RunSteps(job, {}, keys, 1, hosts).server_bytes[0] -
           RunSteps(job, {}, keys, 0, hosts).server_bytes[0];
  };
  const int64_t plain = push_bytes("none", {0, 1, 2, 3});
  EXPECT_NEAR(push_bytes("none", {0, 1, 0, 1}), plain / 2.0, plain / 1000.0);
  EXPECT_LE(push_bytes("2bit:1", {0, 1, 2, 3}), plain / 15);
}

// Each worker's pushes count up in the elements that stand for it, so a value tells how far all
// are.
std::vector<Script> CountingScripts(int64_t staleness, const std::vector<int>& pushes) {
  const auto workers = static_cast<int>(pushes.size());
  const int64_t size = 10 * workers;
  std::vector<Script> scripts(workers);
  for (int rank = 0; rank < workers; ++rank) {
    Script& script = scripts[rank];
    script.emplace_back(Call{.kind = CallKind::kInit,
                             .keys = {{.name = "w", .shape = {size}, .staleness = staleness}}});
    if (rank == 0)
      script.emplace_back(Request{0, Op::kAssign, 0, Payload::CopyOf(Bytes(4 * size))});
    script.emplace_back(
        Call{.kind = CallKind::kSetOptimizer, .optimizer = "sgd", .settings = {{"lr", "1"}}});
    std::vector<float> gradient(size);
    for (int64_t i = rank; i < size; i += workers) gradient[i] = -1;
    script.insert(
        script.end(), pushes[rank],
        Request{0, Op::kPushPull, 0, Payload::CopyOf(std::as_bytes(std::span(gradient)))});
    script.insert(script.end(), {Request{}, Call{}, Request{}, Call{.kind = CallKind::kClose}});
  }
  return scripts;
}

// Returns the greatest lead that a worker saw itself have.
int CheckCounts(const Simulator& simulator, const std::vector<int>& pushes) {
  int lead = 0;
  for (size_t rank = 0; rank < pushes.size(); ++rank) {
    int step = 0;
    for (const auto& [index, bytes] : simulator.results(static_cast<int>(rank))) {
      const bool is_last = ++step == pushes[rank] + 2;
      const int own = std::min(step, pushes[rank]);
      const std::span<const float> counts = FloatsOf({.bytes = bytes});
      for (size_t i = 0; i < counts.size(); ++i) {
        const size_t whose = i % pushes.size();
        if (is_last || whose == rank) {
          EXPECT_EQ(counts[i], is_last ? pushes[whose] : own);
        }
        lead = std::max(lead, own - static_cast<int>(counts[i]));
      }
    }
    EXPECT_EQ(step, pushes[rank] + 2);
  }
  return lead;
}

TEST(Simulation, TheFastestWorkerLeadsByTheStalenessAndNoMore) {
  for (const int64_t staleness : {int64_t{0}, int64_t{1}, int64_t{3}, kAnyStaleness}) {
    int lead = 0;
    ForSeeds(25, [&](uint64_t seed) {
      std::mt19937_64 random(seed);
      const JobConfig job = RandomJob(random);
      std::vector<int> pushes(job.num_workers, 20);
      if (staleness == kAnyStaleness) pushes.back() = 1;
      const std::vector<int> hosts = RandomHosts(random, job.num_workers);
      Simulator simulator(seed, job, RandomTuning(random), CountingScripts(staleness, pushes),
                          hosts);
      ASSERT_TRUE(simulator.Run());
      ExpectOracleResults(simulator, {});
      lead = std::max(lead, CheckCounts(simulator, pushes));
    });
    EXPECT_EQ(lead, std::min<int64_t>(staleness, 19));
  }
}

TEST(Simulation, EveryoneNamesTheProcessThatFailedWithinTenSeconds) {
  ForSeeds(300, [](uint64_t seed) {
    std::mt19937_64 random(seed);
    const JobConfig job = RandomJob(random);
    std::vector<Script> scripts = Workload::Random(seed, job.num_workers).scripts;
    scripts[0].pop_back();  // Without worker 0's Close, the job is still there for the fault.
    const std::vector<int> hosts = RandomHosts(random, job.num_workers);
    Simulator simulator(seed, job, RandomTuning(random), scripts, hosts);
    const size_t victim = random() % simulator.processes().size();
    const auto fault = static_cast<Fault>(random() % 3);
    const Time when(800 + random() % 2000);  // All have joined by then.
    simulator.Inject(when, victim, fault);
    ASSERT_TRUE(simulator.Run(when + seconds(9)));

    std::set<std::string> causes;
    for (const Simulator::Process& process : simulator.processes()) {
      if (process.stopped) continue;
      causes.insert(process.core->ending()->cause);
      EXPECT_EQ(process.core->ending()->own, &process == &simulator.processes()[victim]);
    }
    const std::string verb = fault == Fault::kError ? " failed: injected error" : " is dead";
    EXPECT_THAT(causes, ElementsAre(HasSubstr(simulator.processes()[victim].name + verb)));
  });
}

TEST(Simulation, TwoFailuresAtOnceGiveOneFirstCause) {
  ForSeeds(50, [](uint64_t seed) {
    Simulator simulator(seed, {.num_workers = 2, .num_servers = 1}, {}, {{}, {}});
    simulator.Inject(seconds(2), 2, Fault::kError);
    simulator.Inject(seconds(2), 3, Fault::kError);
    ASSERT_TRUE(simulator.Run(seconds(4)));
    int culprits = 0;
    for (const Simulator::Process& process : simulator.processes()) {
      EXPECT_EQ(process.core->ending()->cause, simulator.processes()[0].core->ending()->cause);
      culprits += process.core->ending()->own ? 1 : 0;
    }
    EXPECT_EQ(culprits, 1);
  });
}

Request PushOf(int64_t key) { return {.key = key, .op = Op::kPush, .value = Floats(2)}; }

void ExpectAllToFailWith(const std::vector<Script>& scripts, const std::string& cause,
                         Time limit = seconds(5)) {
  ForSeeds(20, [&](uint64_t seed) {
    const JobConfig job{.num_workers = 2, .num_servers = 1, .stall_timeout = seconds(30)};
    Simulator simulator(seed, job, {}, scripts, std::vector<int>(seed % 2 * 2));
    ASSERT_TRUE(simulator.Run(limit));
    for (const Simulator::Process& process : simulator.processes()) {
      EXPECT_THAT(process.core->ending()->cause, HasSubstr(cause)) << process.name;
    }
  });
}

// Both workers initialise the keys "a" and "b", and then go their own ways.
std::vector<Script> AfterInit(const Script& first, const Script& second) {
  const Call init = InitOf({{"a", {2}}, {"b", {2}}});
  std::vector<Script> scripts = {
      {init, Request{0, Op::kAssign, 0, Floats(2)}, Request{1, Op::kAssign, 0, Floats(2)}, Call{}},
      {init, Call{}}};
  scripts[0].insert(scripts[0].end(), first.begin(), first.end());
  scripts[1].insert(scripts[1].end(), second.begin(), second.end());
  return scripts;
}

TEST(Simulation, WorkersThatDisagreeAreNamed) {
  const auto check = [](const Call& first, const Call& second, const std::string& cause) {
    ExpectAllToFailWith({{first}, {second}}, cause);
  };
  const Call init = InitOf({{"w", {2, 3}}});
  check(init, InitOf({{"w", {3, 2}}}),
        "key 'w': worker 0 has float32 (2, 3), but worker 1 has float32 (3, 2)");
  check(init, InitOf({{"w", {2, 3}, DType::kInt32}}), "but worker 1 has int32 (2, 3)");
  check(init, InitOf({{"w", {2, 3}, DType::kFloat32, 0.5}}), "but worker 1 has lr_mult=0.5");
  check(init, InitOf({{"v", {2, 3}}}), "position 0: worker 0 has 'w', but worker 1 has 'v'");
  check(init, InitOf({{"w", {2, 3}}, {"x", {1}}}),
        "worker 0 has no more keys, but worker 1 has 'x'");
  check({.kind = CallKind::kSetOptimizer, .optimizer = "sgd", .settings = {{"lr", "1"}}},
        {.kind = CallKind::kSetOptimizer, .optimizer = "sgd", .settings = {{"lr", "2"}}},
        "the optimizer: worker 0 has sgd lr=1, but worker 1 has sgd lr=2");
  check(
      init,
      InitOf({{.name = "w", .shape = {2, 3}, .staleness = 4, .compression = {Codec::kTwoBit, 2}}}),
      "is synchronous with compression none, but worker 1 has staleness 4 with compression 2bit:2");
  check({.numbers = {1}}, {.numbers = {1, 2}}, "worker 0 has 1, but worker 1 has 2");
  check({}, {.kind = CallKind::kClose}, "SumOverWorkers, but worker 1 called Close");
}

TEST(Simulation, AWorkerThatSkipsARoundIsNamedAtOnce) {
  ExpectAllToFailWith(
      AfterInit({PushOf(1), PushOf(1)}, {PushOf(1), Call{.kind = CallKind::kClose}}),
      "worker 0 pushed key 'b' for round 2, but worker 1 called Close");
  ExpectAllToFailWith(AfterInit({Call{}}, {PushOf(0), Call{}}),
                      "worker 1 pushed key 'a' for round 1, but worker 0 called Barrier");
}

TEST(Simulation, ALivingWorkerThatNeverComesIsNamedAtTheStallDeadline) {
  ExpectAllToFailWith(AfterInit({PushOf(0)}, {}),
                      "worker 0 pushed key 'a' for round 1, but worker 1 did not within 30 s",
                      seconds(35));
  ExpectAllToFailWith(AfterInit({}, {Call{}}),
                      "worker 1 has waited in Barrier or SumOverWorkers for worker 0 for 30 s",
                      seconds(35));
}

TEST(Simulation, AWorkerThatFallsTooFarBehindIsNamed) {
  std::vector<Script> scripts = CountingScripts(2, {9, 3});
  const std::string lead = "worker 0 has made push 6 of key 'w' and may lead by only 2, but ";
  ExpectAllToFailWith(scripts, lead + "worker 1 called Barrier");
  scripts[1].resize(5);
  ExpectAllToFailWith(scripts, lead + "worker 1 did not follow within 30 s", seconds(35));
}

TEST(Simulation, AGlobalNormThatLacksAKeyNamesTheLateWorker) {
  const Call clip{
      .kind = CallKind::kSetOptimizer, .optimizer = "sgd", .settings = {{"clip_global_norm", "1"}}};
  ExpectAllToFailWith(
      AfterInit({clip, Together{2}, PushOf(0), PushOf(1)}, {clip, PushOf(0), Call{}}),
      "worker 0 pushed key 'b' for round 1, but worker 1 did not within 30 s", seconds(35));
}

TEST(Simulation, MissingProcessesAreNamedAtTheStartDeadline) {
  const auto cause_without = [](const std::vector<size_t>& absent) {
    Simulator simulator(1, {.num_workers = 3, .num_servers = 1}, {}, {{}, {}, {}});
    for (const size_t process : absent) simulator.Inject(Time(-1), process, Fault::kFreeze);
    return simulator.Run(seconds(62)) ? simulator.processes()[2].core->ending()->cause : "a hang";
  };
  EXPECT_THAT(cause_without({1, 3, 4}),
              HasSubstr("workers 1 and 2 and server 0 did not join the job within 60 s"));
  EXPECT_THAT(cause_without({0}), HasSubstr("no scheduler answered at 127.0.0.1:"));
}

}  // namespace
}  // namespace shoal::protocol
