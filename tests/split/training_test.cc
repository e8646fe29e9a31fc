// `shoal train`, `predict` and `inspect` with places.
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <csignal>

#include <shoal/data/npy.h>

#include "support/jobs.h"
#include "support/sample_text.h"
#include "support/split.h"

namespace shoal::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using Placed = InScratchFolder;

// Its groups are fc1, fc2 and fc3. The last batch has two samples.
constexpr const char* kMlp =
    "train --network mlp --dataset synthetic --image-shape 32 --num-examples 98 --num-epochs 1 "
    "--optimizer adam ";
constexpr const char* kTwoStages = "--group2ctx fc1=0/cpu,fc2=1/cpu,fc3=1/cpu ";

json ReadJson(const std::string& path) { return json::parse(ReadFile(path)); }

std::string TrainMlp(int workers, const std::string& flags) {
  return Succeed(Job(workers, 0, StrCat(kMlp, "--batch-size ", 48 / workers, " ", flags)));
}

// The same threads as a launched worker has.
Words Alone(const std::string& arguments) {
  return Split("env OMP_NUM_THREADS=1") + Shoal(arguments);
}

TEST_F(Placed, APipelineGivesTheBitsOfAccumulatingOnOneDevice) {
  const std::string flags = "--micro-batches 5 --top-k 2 ";
  Succeed(Alone(StrCat(kMlp, flags, "--batch-size 48 --model-prefix one --report one.json")));
  const std::string log = Succeed(
      Split("env OMP_NUM_THREADS=1") +
      Job(2, 1,
          StrCat(kMlp, flags, kTwoStages, "--batch-size 24 --model-prefix two --report two.json")));
  EXPECT_EQ(LargestDifference("one-0001.params", "two-0001.params"), 0);
  EXPECT_EQ(ReadFile("one-symbol.json"), ReadFile("two-symbol.json"));
  for (const char* key :
       {"global_batch_size", "train_samples", "val_samples", "val_top_k_accuracy"}) {
    EXPECT_EQ(ReadJson("one.json")[key], ReadJson("two.json")[key]) << key;
  }
  EXPECT_GT(ReadJson("two.json")["predicted_step_seconds"], 0);
  // Five micro-batches of at most 10 rows of 512 floats.
  EXPECT_THAT(log, AllOf(HasSubstr("1 replica of 2 workers, 5 micro-batches"),
                         testing::ContainsRegex("fc2 +1/cpu .*iB .* ms"),
                         HasSubstr("1/cpu sends 0/cpu 100.0 KiB in each step")));
}

TEST_F(Placed, ReplicasOfStagesMatchOneProcess) {
  const std::string flags = "--optimizer sgd --lr 0.01 --clip-global-norm 0.5 --micro-batches 2 ";
  Succeed(Shoal(StrCat(kMlp, flags, "--batch-size 48 --model-prefix one")));
  for (const auto& [workers, places] : std::vector<std::pair<int, std::string>>{
           {4, kTwoStages},
           {3, "--group2ctx fc1=cpu,fc2=cpu:1,fc3=cpu "},
           {4, "--group2ctx auto "},
           {3, "--group2ctx fc1=2/cpu,fc2=2/cpu,fc3=2/cpu "}}) {
    TrainMlp(workers, flags + places + "--model-prefix many");
    EXPECT_LE(LargestDifference("one-0001.params", "many-0001.params"), 1e-6) << places;
  }
}

TEST_F(Placed, CyclesSharedWeightsAndStatisticsMatchOneProcess) {
  folder().Write("net.json", CycleWithSharedWeight().ToJson());
  const std::string train =
      "train --symbol net.json --dataset synthetic --image-shape 6 --max-steps 4 --lr 0.01 ";
  // BatchNorm sees the same micro-batches of 4 rows.
  Succeed(Shoal(train + "--batch-size 24 --cpus 2 --micro-batches 3 --model-prefix one"));
  Succeed(Job(4, 0,
              train + "--batch-size 6 --micro-batches 3 --model-prefix four --group2ctx "
                      "a=0/cpu,b=1/cpu,c=1/cpu"));
  EXPECT_LE(LargestDifference("one-0001.params", "four-0001.params"), 1e-5);
}

TEST_F(Placed, TextNetworksTrainAndPredictSplitAsWhole) {
  folder().Write("text.txt", SampleText(600));
  for (const char* network : kTinyTextNetworks) {
    SCOPED_TRACE(network);
    const std::string train = StrCat(
        "train --data-train text.txt --num-epochs 1 --micro-batches 2 --dropout 0.1 "
        "--optimizer-setting epsilon=1e-3 ",
        network);
    const std::string places = " --group2ctx auto,embed=0/cpu,head=1/cpu ";
    Succeed(Shoal(train + "--batch-size 8 --model-prefix one"));
    Succeed(Job(2, 0, StrCat(train, places, "--batch-size 4 --model-prefix two")));
    EXPECT_LE(LargestDifference("one-0001.params", "two-0001.params"), 1e-5);

    const std::string predict =
        "predict --symbol two-symbol.json --params two-0001.params --data text.txt --batch-size 7 ";
    Succeed(Shoal(predict + "--output whole"));
    Succeed(Job(2, 0, StrCat(predict, places, "--output split")));
    EXPECT_TRUE(AllClose(LoadNpy("split/softmax_output.npy").ToVector(),
                         LoadNpy("whole/softmax_output.npy").ToVector()));
  }
}

TEST_F(Placed, APlanIsSavedDrawnAndGivenAgain) {
  // Adam's four copies of the weights take 0.3, 2.0 and 0.04 MiB.
  const std::string log = TrainMlp(2,
                                   "--group2ctx auto,fc3=1/cpu --memory-limit 2.6M --dry-run "
                                   "--save-plan plan.json --model-prefix m");
  EXPECT_THAT(log, AllOf(HasSubstr("1 replica of 2 workers"), testing::Not(HasSubstr("epoch"))));
  EXPECT_THAT(folder().List(), testing::ElementsAre("plan.json"));
  const json places = ReadJson("plan.json")["places"];
  EXPECT_NE(places["fc1"], places["fc2"]);
  EXPECT_EQ(places["fc3"], "1/cpu");

  TrainMlp(4, "--plan plan.json --save-plan again.json --model-prefix m");
  EXPECT_EQ(ReadJson("again.json")["places"], places);
  EXPECT_EQ(ReadJson("again.json")["predicted"]["replicas"], 2);
  EXPECT_THAT(Succeed(Shoal("inspect m-symbol.json --dot --plan plan.json")),
              AllOf(HasSubstr("digraph"), HasSubstr("fc3 on 1/cpu"), HasSubstr(" on 0/cpu")));

  const NDArray samples({5, 32});
  std::mt19937 random(1);
  samples.CopyFrom(SpreadValues(samples.size(), random));
  SaveNpy("x.npy", samples);
  const std::string predict =
      "predict --symbol m-symbol.json --params m-0001.params --data x.npy --batch-size 3 ";
  Succeed(Shoal(predict + "--output whole"));
  Succeed(Job(2, 1, predict + "--plan plan.json --output split"));
  EXPECT_TRUE(AllClose(LoadNpy("split/softmax_output.npy").ToVector(),
                       LoadNpy("whole/softmax_output.npy").ToVector()));
}

TEST_F(Placed, NamesInADrawingStayText) {
  folder().Write("net.json",
                 Symbol::Apply("relu", "a\"];b[\\N&lt;", {Symbol::Variable("data")}).ToJson());
  EXPECT_THAT(Succeed(Shoal("inspect net.json --dot")), HasSubstr(R"(a\\\"];b[\\\\N&amp;lt;)"));
}

TEST_F(Placed, WhatCannotWorkIsRefusedBeforeTraining) {
  const auto expect = [](int workers, const std::string& flags, int status, const Words& parts) {
    const Outcome outcome = RunToEnd(Job(workers, 0, kMlp + flags));
    ExpectFailure(outcome, status, parts);
    EXPECT_EQ(Count(outcome.output, "training on"), 0);
  };
  expect(1, "--group2ctx auto,encoder=cpu", 2, {"no group 'encoder'", "fc1, fc2, fc3"});
  expect(1, "--group2ctx fc1=cpu", 2, {"'fc2' no place", "auto"});
  expect(1, "--group2ctx fc1=tpu:0", 2, {"'tpu:0' is not a place"});
  expect(2, "--group2ctx auto,fc1=2/cpu", 2, {"worker 2", "workers 0 to 1"});
  expect(2, "--group2ctx auto,fc1=1/gpu:99", 2, {"1/gpu:99", "worker 1 has only cpu"});
  expect(3, kTwoStages, 2, {"2 workers for each replica", "has 3"});
  expect(1, "--dry-run", 2, {"needs --group2ctx"});
  expect(1, "--group2ctx auto --kv-store dist_async", 2, {"dist_async"});
  expect(2, "--group2ctx auto --memory-limit 1M", 1,
         {"does not fit", "998.7 KiB free", "'fc2' needs 2."});  // Two batches are set aside.
  folder().Write("plan.json", R"({"version": 2, "workers_per_replica": 1, "places": {}})");
  expect(1, "--plan plan.json", 1, {"plan.json", "version is 2"});

  const Words differing = {"sh", "-c", R"(exec "$@" --num-classes 1$((DMLC_TASK_ID / 2)))", "sh"};
  ExpectFailure(
      RunToEnd(Shoal("launch -n 3 -s 0 --") + differing + Shoal(StrCat(kMlp, "--group2ctx auto"))),
      1, {"disagree on the graph", "worker 2", "workers 0 and 1"});
}

TEST_F(Placed, TheDeathOfAStageEndsTheJob) {
  for (const auto& [signal, cause] : {std::pair(SIGKILL, "killed"), {SIGSTOP, "frozen"}}) {
    Process job(Job(2, 0, StrCat(kMlp, kTwoStages, "--num-epochs 1000000")),
                {.variables = {"SHOAL_PEER_TIMEOUT=2"}});
    job.WaitFor("epoch 2/");
    const std::vector<Member> members = job.Members();
    job.Find("worker", 1).Signal(signal);
    ExpectAllEnd(members);
    ExpectFailure(job.Finish(), 1, {"worker 1", cause});
  }
}

}  // namespace
}  // namespace shoal::test
