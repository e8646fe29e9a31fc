// `shoal train` from a checkpoint, and `shoal convert`.
#include <shoal/data/npy.h>

#include "support/recovery.h"

namespace shoal::test {
namespace {

using Weights = std::map<std::string, std::vector<float>>;

Weights Read(const std::string& path) {
  Weights weights;
  for (const auto& [name, array] : LoadParams(path)) weights[name] = array.ToVector();
  return weights;
}

// Trains old-symbol.json and old-0001.params: fc1, norm1, relu, dropout, fc2, norm2 and fc3.
class FineTuning : public InScratchFolder {
 protected:
  FineTuning() { Succeed(Shoal(StatefulTraining(5) + "--model-prefix old")); }

  static std::string Tune(const std::string& flags) {
    return "train --symbol old-symbol.json --params old-0001.params --dataset synthetic "
           "--image-shape 200 --num-examples 96 --max-steps 4 --wd 0.1 " +
           flags;
  }

  // The names in the new checkpoint whose values are the old one's.
  static std::set<std::string> KeptBy(const std::string& flags) {
    Succeed(Shoal(Tune(flags + " --batch-size 8 --model-prefix new")));
    Weights old = Read("old-0001.params");
    std::set<std::string> kept;
    for (const auto& [name, values] : Read("new-0001.params")) {
      if (old[name] == values) kept.insert(name.substr(4));
    }
    return kept;
  }
};

TEST_F(FineTuning, FrozenLayersKeepTheirWeightsAndStatistics) {
  using testing::UnorderedElementsAre;
  EXPECT_THAT(KeptBy("--freeze fc1 --freeze norm1"),
              UnorderedElementsAre("fc1_weight", "fc1_bias", "norm1_gamma", "norm1_beta",
                                   "norm1_moving_mean", "norm1_moving_var"));
  EXPECT_EQ(ReadFile("new-symbol.json"), ReadFile("old-symbol.json"));
  EXPECT_THAT(KeptBy("--freeze fc[12]_weight --freeze norm1_gamma --freeze norm2_moving_*"),
              UnorderedElementsAre("fc1_weight", "fc2_weight", "norm1_gamma", "norm2_moving_mean",
                                   "norm2_moving_var"));
}

TEST_F(FineTuning, AFrozenBodyTrainsTheHeadAsItsFeaturesWould) {
  NDArray samples({24, 200});
  NDArray labels({24});
  for (int64_t i = 0; i < samples.size(); ++i) samples.data<float>()[i] = std::sin(0.37F * i * i);
  for (int64_t i = 0; i < labels.size(); ++i) labels.data<float>()[i] = static_cast<float>(i % 3);
  SaveNpy("x.npy", samples);
  SaveNpy("y.npy", labels);
  const std::string train = "train --label-train y.npy --batch-size 8 --num-epochs 1 ";
  const std::string tune =
      train + "--symbol old-symbol.json --params old-0001.params " +
      "--data-train x.npy --layer-before-fullc relu --num-classes 3 --freeze * ";
  Succeed(Shoal(tune + "--lr 0 --model-prefix start"));
  Succeed(Shoal(tune + "--model-prefix tuned"));

  const Symbol old = Symbol::FromJson(ReadFile("old-symbol.json"));
  folder().Write("body.json", old.GetInternals().GetOutput("relu_output").ToJson());
  folder().Write("head.json", Symbol::Apply("FullyConnected", "fc", {Symbol::Variable("data")},
                                            {{"num_hidden", "3"}})
                                  .ToJson());
  Succeed(Shoal("predict --symbol body.json --params old-0001.params --data x.npy --output ."));
  Succeed(Shoal(train + "--symbol head.json --params start-0001.params --data-train " +
                "relu_output.npy --model-prefix head"));
  const Weights tuned = Read("tuned-0001.params");
  EXPECT_EQ(tuned.size(), 8);
  EXPECT_NE(tuned.at("arg:fc_weight"), Read("start-0001.params").at("arg:fc_weight"));
  for (const auto& [name, values] : Read("head-0001.params")) {
    EXPECT_THAT(tuned.at(name), testing::Pointwise(testing::FloatNear(1e-4), values)) << name;
  }
}

TEST_F(FineTuning, ANewHeadTakesNoNameOfTheBodyAndNoValueOfTheOldHead) {
  const std::string cut = "--num-classes 10 --lr 0 --batch-size 8 --layer-before-fullc ";
  Succeed(Shoal(Tune(cut + "relu_output --model-prefix a")));
  const std::string again = "--symbol a-symbol.json --params a-0001.params --seed 1 " + cut;
  Succeed(Shoal(Tune(again + "relu --model-prefix b")));
  EXPECT_NE(Read("b-0001.params").at("arg:fc_weight"), Read("a-0001.params").at("arg:fc_weight"));
  Succeed(Shoal(Tune(again + "fc --model-prefix c")));
  EXPECT_EQ(Read("c-0001.params").at("arg:fc_weight"), Read("a-0001.params").at("arg:fc_weight"));
  EXPECT_EQ(Read("c-0001.params").at("arg:fc2_weight").size(), 100);
}

TEST_F(FineTuning, WorkersContextsAndStagesMatchOneProcess) {
  // Nothing in the group "front" is trained.
  const std::string flags = Tune(
      "--layer-before-fullc norm2 --num-classes 4 --freeze fc1 --freeze norm* --clip-global-norm "
      "1 ");
  Succeed(Shoal(flags + "--batch-size 24 --model-prefix one"));
  for (const Words& job :
       {Job(3, 2, flags + "--batch-size 8 --cpus 2"),
        Job(4, 0, flags + "--batch-size 6 --micro-batches 2 --group2ctx front=0/cpu,back=1/cpu")}) {
    Succeed(job + Split("--model-prefix many"));
    EXPECT_LE(LargestDifference("one-0001.params", "many-0001.params"), 1e-5);
  }
}

TEST_F(FineTuning, ResumesFromASnapshotOnlyWithTheSameFrozenWeights) {
  for (const std::string places : {"", "--group2ctx front=0/cpu,back=1/cpu "}) {
    std::filesystem::remove_all("snapshots");
    const std::string flags = Tune(places + "--freeze *1 --batch-size 6 ");
    Succeed(Job(2, 1, flags + "--model-prefix straight"));
    Succeed(Job(2, 1, flags + "--snapshot-dir snapshots --max-steps 2"));
    EXPECT_THAT(Succeed(Job(2, 1, flags + "--snapshot-dir snapshots --model-prefix resumed")),
                testing::HasSubstr("resumed from the snapshot of step 2"));
    EXPECT_EQ(FinalWeights("resumed"), FinalWeights("straight"));
  }
  Succeed(Shoal(StatefulTraining(6) + "--model-prefix other"));
  for (const char* flags : {"--freeze fc1", "--freeze *1 --params other-0001.params", ""}) {
    ExpectFailure(RunToEnd(Shoal(Tune("--batch-size 6 --snapshot-dir snapshots ") + flags)), 1,
                  {"--freeze", "another folder"});
  }
}

TEST_F(FineTuning, SafetensorsHoldTheSameModel) {
  Succeed(Shoal("convert old-0001.params old.safetensors"));
  Succeed(Shoal(Tune("--model-prefix a")));
  Succeed(Shoal(Tune("--model-prefix b --params old.safetensors --params-format safetensors")));
  Succeed(Shoal("convert b-0002.safetensors b-0002.params"));
  EXPECT_EQ(ReadFile("a-0002.params"), ReadFile("b-0002.params"));
}

TEST_F(FineTuning, WrongCallsSuggestARemedy) {
  for (const auto& [flags, parts] : std::vector<std::pair<std::string, Words>>{
           {"--layer-before-fullc rleu --num-classes 2", {"no layer 'rleu'", "'relu'"}},
           {"--layer-before-fullc softmax --num-classes 2", {"loss head"}},
           {"--layer-before-fullc relu", {"--num-classes"}},
           {"--num-classes 2", {"--layer-before-fullc"}},
           {"--freeze fc1 --freeze norm", {"did you mean 'norm*'"}},
           {"--freeze fc1_wieght", {"did you mean 'fc1_weight'"}},
           {"--freeze .*weight", {"shell pattern"}},
           {"--freeze *", {"no weight to train"}},
           {"--model-prefix m --params-format safetensor", {"did you mean 'safetensors'"}}}) {
    ExpectFailure(RunToEnd(Shoal(Tune(flags))), 2, parts);
  }
  ExpectFailure(RunToEnd(Shoal("convert old-0001.params old.npz")), 2, {".safetensors"});
}

}  // namespace
}  // namespace shoal::test
