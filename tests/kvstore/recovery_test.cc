// Simulated jobs that lose processes, and are rolled back to their last whole snapshot.
#include <gmock/gmock.h>

#include "random_jobs.h"
#include "simulator.h"

namespace shoal::protocol {
namespace {

constexpr int kAdamRuns = 3;
constexpr int kJobSteps = 7;

struct Snapshot {
  int step = 0;
  std::map<int64_t, Bytes> images;
};

// Adam on a few keys, with gradients that follow from the step. It takes a snapshot as StoreBase
// does: between two barriers, in which each worker asks for its share of the keys.
class Training {
 public:
  explicit Training(std::mt19937_64& random) : job_(RandomJob(random)), seed_(random()) {
    for (int key = static_cast<int>(random() % 3); key >= 0; --key) {
      keys_.push_back(
          {.name = StrCat("w", key), .shape = {static_cast<int64_t>(1 + random() % 70)}});
    }
    hosts_ = RandomHosts(random, job_.num_workers);
  }

  // Other servers and chunks than the last run's change no bit.
  Simulator Start(const Snapshot& from, std::mt19937_64& random) {
    job_.num_servers = RandomJob(random).num_servers;
    saves_.clear();
    std::vector<Script> scripts;
    scripts.reserve(job_.num_workers);
    for (int rank = 0; rank < job_.num_workers; ++rank) scripts.push_back(ScriptOf(rank, from));
    return {random(), job_, RandomTuning(random), std::move(scripts), hosts_};
  }

  // The newest for which every worker has passed the second barrier, and so has its whole part.
  void Commit(const Simulator& run, Snapshot& newest) const {
    for (const auto& [step, parts] : saves_) {
      Snapshot snapshot{step};
      for (int rank = 0; rank < job_.num_workers; ++rank) {
        if (!run.results(rank).contains(parts[rank].barrier)) return;
        for (const auto& [key, line] : parts[rank].lines)
          snapshot.images[key] = run.results(rank).at(line);
      }
      newest = snapshot;
    }
  }

 private:
  // Places in a worker's script.
  struct Part {
    std::map<int64_t, size_t> lines;
    size_t barrier = 0;
  };

  Payload Draw(int64_t key, int step, int rank) const {
    std::mt19937 random(seed_ + 1000 * key + 10 * step + rank);
    std::vector<float> values(keys_[key].shape.size());
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
    return Payload::CopyOf(std::as_bytes(std::span(values)));
  }

  Script ScriptOf(int rank, const Snapshot& from) {
    const Call barrier{.numbers = {1}};
    const int64_t count = std::ssize(keys_);
    Script script = {InitOf(keys_)};
    for (int64_t key = 0; key < count && rank == 0; ++key) {
      script.emplace_back(Request{.key = key, .op = Op::kAssign, .value = Draw(key, kJobSteps, 0)});
    }
    script.emplace_back(Call{.kind = CallKind::kSetOptimizer, .optimizer = "adam"});
    for (int64_t key = rank; key < count && from.step > 0; key += job_.num_workers) {
      script.emplace_back(
          Request{key, Op::kRestore, 0, Payload::CopyOf(from.images.at(key)), kAdamRuns});
    }
    script.emplace_back(barrier);
    for (int step = from.step; step < kJobSteps; ++step) {
      for (int64_t key = 0; key < count; ++key) {
        script.emplace_back(
            Request{.key = key, .op = Op::kPushPull, .value = Draw(key, step, rank)});
      }
      if (step % 2 == 1) continue;
      script.emplace_back(barrier);
      Part& part = saves_[step + 1].emplace_back();
      for (int64_t key = rank; key < count; key += job_.num_workers) {
        part.lines[key] = script.size();
        script.emplace_back(Request{.key = key, .op = Op::kSave, .runs = kAdamRuns});
      }
      part.barrier = script.size();
      script.emplace_back(barrier);
    }
    script.emplace_back(Call{.kind = CallKind::kClose});
    return script;
  }

  JobConfig job_;
  uint64_t seed_;
  std::vector<KeySpec> keys_;
  std::vector<int> hosts_;
  std::map<int, std::vector<Part>> saves_;  // By step, and by rank.
};

TEST(SimulatedRecovery, EndsWithTheUndisturbedRunsBits) {
  int resumed = 0;
  ForSeeds(1000, [&resumed](uint64_t seed) {
    std::mt19937_64 random(seed);
    Training training(random);
    Snapshot expected;
    Simulator undisturbed = training.Start({}, random);
    ASSERT_TRUE(undisturbed.Run());
    training.Commit(undisturbed, expected);
    ASSERT_EQ(expected.step, kJobSteps);

    Snapshot newest;
    for (int faults = 2; newest.step < kJobSteps; --faults) {
      ASSERT_GE(faults, 0) << "a run without a fault did not finish";
      resumed += newest.step > 0 ? 1 : 0;
      Simulator run = training.Start(newest, random);
      if (faults > 0) {
        run.Inject(Time(random() % (undisturbed.now().count() + 1)),
                   random() % run.processes().size(),
                   random() % 2 == 0 ? Simulator::Fault::kKill : Simulator::Fault::kFreeze);
      }
      ASSERT_TRUE(run.Run(std::chrono::minutes(2))) << "it hangs";
      training.Commit(run, newest);
    }
    EXPECT_TRUE(newest.images == expected.images);
  });
  RecordProperty("resumed", resumed);
  EXPECT_GT(resumed, std::getenv("SHOAL_TEST_SEED") == nullptr ? 300 : -1);
}

}  // namespace
}  // namespace shoal::protocol
