#include <future>
#include <mutex>
#include <random>
#include <thread>

#include <shoal/engine/engine.h>

#include "support/expect.h"

namespace shoal {
namespace {

using test::FailsWith;

// What a workload leaves in each variable: a number, or the failure that poisoned it.
std::vector<std::string> RunRandomWorkload(uint32_t seed, bool serial) {
  constexpr size_t kVariables = 12;
  std::mt19937 random(seed);
  std::vector<uint64_t> values(kVariables, 1);
  const std::vector<Var> vars(kVariables);
  std::mutex helpers_mutex;
  std::vector<std::jthread> helpers;
  const auto engine = Engine::Create({.serial = serial, .cpu_threads = 1});

  for (uint64_t number = 0; number < 300; ++number) {
    Task task{.ctx = Context::Cpu(static_cast<int>(random() % 3)),
              .lane = static_cast<Lane>(random() % 5),
              .priority = static_cast<int>(random() % 5)};
    std::vector<size_t> reads(random() % 4);
    std::vector<size_t> writes(random() % 3);
    for (size_t& read : reads) task.reads.push_back(vars[read = random() % kVariables]);
    for (size_t& write : writes) task.writes.push_back(vars[write = random() % kVariables]);
    const auto work = [&values, reads, writes, number] {
      uint64_t mixed = number;
      for (const size_t read : reads) mixed = mixed * 6364136223846793005U + values[read];
      for (const size_t write : writes) values[write] = mixed + write;
    };
    const uint32_t kind = random() % 100;
    if (kind == 0) {
      // Failures merge in the order of `reads`, which is the same in both engines.
      engine->Push(task, [number](const RunContext&) { Fail("task ", number); });
    } else if (kind < 20) {
      engine->PushAsync(task, [&, work](const RunContext&, const Completion& done) {
        const std::lock_guard lock(helpers_mutex);
        helpers.emplace_back([work, done] {
          work();
          done();
        });
      });
    } else {
      engine->Push(task, [work](const RunContext&) { work(); });
    }
  }

  std::vector<std::string> results;
  for (size_t i = 0; i < kVariables; ++i) {
    try {
      engine->WaitToWrite(vars[i]);
      results.push_back(std::to_string(values[i]));
    } catch (const Error& error) {
      results.emplace_back(error.what());
    }
  }
  return results;
}

TEST(ThreadedEngine, RandomWorkloadsMatchTheSerialEngine) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    ASSERT_EQ(RunRandomWorkload(seed, false), RunRandomWorkload(seed, true)) << "seed " << seed;
  }
}

TEST(ThreadedEngine, ReadersRunAtTheSameTime) {
  const auto engine = Engine::Create();
  const Var shared;
  std::promise<void> second_started;
  bool overlapped = false;
  engine->Push({.ctx = Context::Cpu(0), .reads = {shared}}, [&](const RunContext&) {
    overlapped =
        second_started.get_future().wait_for(std::chrono::minutes(1)) == std::future_status::ready;
  });
  engine->Push({.ctx = Context::Cpu(1), .reads = {shared}},
               [&](const RunContext&) { second_started.set_value(); });
  engine->WaitForAll();
  EXPECT_TRUE(overlapped);
}

// Holds `var` until the returned Completion is called, and holds no thread.
Completion Hold(Engine& engine, const Var& var) {
  std::promise<Completion> held;
  engine.PushAsync({.writes = {var}, .lane = Lane::kInline},
                   [&](const RunContext&, const Completion& done) { held.set_value(done); });
  return held.get_future().get();
}

TEST(ThreadedEngine, HigherPriorityRunsFirst) {
  const auto engine = Engine::Create();
  std::promise<void> all_pushed;
  engine->Push({.priority = 100}, [&](const RunContext&) { all_pushed.get_future().wait(); });
  std::vector<int> order;
  for (const int priority : {1, -3, 7, 2}) {
    engine->Push({.priority = priority},
                 [&order, priority](const RunContext&) { order.push_back(priority); });
  }
  all_pushed.set_value();
  engine->WaitForAll();
  EXPECT_THAT(order, testing::ElementsAre(7, 2, 1, -3));
}

TEST(ThreadedEngine, CancellingFailsWhatHasNotStarted) {
  const auto engine = Engine::Create();
  const Var input;
  const Var output;
  const Completion release = Hold(*engine, input);
  bool ran = false;
  engine->Push({.reads = {input}, .writes = {output}}, [&](const RunContext&) { ran = true; });
  engine->CancelPending("the job ended");
  release();
  EXPECT_THAT([&] { engine->WaitToRead(output); }, FailsWith("the job ended"));
  EXPECT_FALSE(ran);
  engine->Push({.reads = {input}, .writes = {output}}, [&](const RunContext&) { ran = true; });
  engine->WaitToRead(output);
  EXPECT_TRUE(ran);
}

TEST(ThreadedEngine, ALongChainOfInlineTasksKeepsTheStackFlat) {
  const auto engine = Engine::Create();
  const Var var;
  const Completion release = Hold(*engine, var);
  int count = 0;
  for (int i = 0; i < 100000; ++i) {
    engine->Push({.writes = {var}, .lane = Lane::kInline}, [&](const RunContext&) { ++count; });
  }
  release();
  engine->WaitToRead(var);
  EXPECT_EQ(count, 100000);
}

class EitherEngine : public testing::TestWithParam<bool> {
 protected:
  void PushFailure(const Var& var) {
    engine_->Push({.writes = {var}}, [](const RunContext&) { Fail("bad label"); });
  }
  static void Nothing(const RunContext& /*run*/) {}

  std::unique_ptr<Engine> engine_ = Engine::Create({.serial = GetParam()});
};

INSTANTIATE_TEST_SUITE_P(Serial, EitherEngine, testing::Bool());

TEST_P(EitherEngine, AFailureSpreadsToResultsUntilTheyAreOverwritten) {
  const Var source;
  const Var result;
  PushFailure(source);
  engine_->Push({.reads = {source}, .writes = {result}}, [](const RunContext&) { ADD_FAILURE(); });
  for (int wait = 0; wait < 2; ++wait) {
    EXPECT_THAT([&] { engine_->WaitToRead(result); }, FailsWith("bad label"));
  }
  engine_->Push({.writes = {result}}, Nothing);
  EXPECT_NO_THROW(engine_->WaitToRead(result));
}

TEST_P(EitherEngine, WeightsThatMissedAnUpdateAreUsableOnceTheFailureIsKnown) {
  const Var gradient;
  const Var weight;
  PushFailure(gradient);
  engine_->Push({.reads = {gradient, weight}, .writes = {weight}}, Nothing);
  EXPECT_THAT([&] { engine_->WaitToRead(weight); }, FailsWith("bad label"));
  EXPECT_NO_THROW(engine_->WaitToRead(weight));
  EXPECT_THAT([&] { engine_->WaitToRead(gradient); }, FailsWith("bad label"));
}

TEST_P(EitherEngine, WaitForAllThrowsAnUnseenFailureOnce) {
  PushFailure(Var());
  EXPECT_THAT([&] { engine_->WaitForAll(); }, FailsWith("bad label"));
  EXPECT_NO_THROW(engine_->WaitForAll());
}

TEST_P(EitherEngine, ADroppedCompletionFailsInsteadOfHanging) {
  const Var var;
  engine_->PushAsync({.writes = {var}}, [](const RunContext&, const Completion&) {});
  EXPECT_THAT([&] { engine_->WaitToRead(var); }, FailsWith("dropped"));
}

}  // namespace
}  // namespace shoal
