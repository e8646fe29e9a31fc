#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <fstream>

#include <shoal/data/npy.h>

#include "support/bound_symbol.h"
#include "support/clicks.h"
#include "support/gpu.h"
#include "support/jobs.h"
#include "support/sample_text.h"

namespace shoal::test {
namespace {

using nlohmann::json;
using GpuTraining = NeedsGpus<1, InScratchFolder>;
using GpuFlags = InScratchFolder;

// Small, for the simulator's sake. The last batch is short.
constexpr const char* kLenet =
    "train --network lenet --dataset synthetic --image-shape 1,16,16 --num-examples 53 "
    "--num-epochs 1 --lr 0.01 --deterministic ";

float DifferenceFromTheCpu(const Words& command) {
  if (!std::filesystem::exists("cpu-0001.params")) {
    Succeed(Shoal(StrCat(kLenet, "--batch-size 16 --model-prefix cpu")));
  }
  std::filesystem::remove("gpu-0001.params");
  Succeed(command + Split("--model-prefix gpu"));
  return LargestDifference("cpu-0001.params", "gpu-0001.params");
}

TEST_F(GpuTraining, OneWorkerMatchesTheCpuOnAnyGpus) {
  const std::string two = StrCat("--gpus 0,", GpuCount() - 1);
  for (const std::string& flags : {std::string("--gpus 0"), std::string("--gpus 0,0"), two,
                                   two + " --kv-store local", two + " --kv-store nccl"}) {
    EXPECT_LE(DifferenceFromTheCpu(Shoal(StrCat(kLenet, "--batch-size 16 ", flags))), 1e-4)
        << flags;
  }
}

TEST_F(GpuTraining, ClickModelsMatchTheCpu) {
  WriteClickColumns("clicks.tsv", 37, 1);
  for (const char* network : {"fm", "dlrm --num-hidden 8"}) {
    const std::string train =
        StrCat("train --data-train clicks.tsv --num-dense 2 --num-epochs 1 --optimizer sgd ",
               "--model-prefix m --network ", network);
    const auto predict = [](const std::string& flags) {
      Succeed(Shoal(
          "predict --symbol m-symbol.json --params m-0001.params --data clicks.tsv --output out " +
          flags));
      return LoadNpy("out/click_output.npy").ToVector();
    };
    Succeed(Shoal(train + " --batch-size 16"));
    const auto like_the_cpu = testing::Pointwise(testing::FloatNear(1e-4), predict(""));
    Succeed(Shoal(train + " --batch-size 16 --gpus 0,0"));
    EXPECT_THAT(predict("--gpus 0"), like_the_cpu) << network;
    Succeed(Shoal("launch -n 2 -s 2 --") + AsIfOnItsOwnHost() +
            Shoal(train + " --batch-size 8 --gpus 0 --kv-store nccl"));
    EXPECT_THAT(predict(""), like_the_cpu) << network;
  }
}

TEST_F(GpuTraining, FineTuningAndFoldedPredictionMatchTheCpu) {
  Symbol net = Symbol::Variable("data");
  for (const std::string layer : {"1", "2"}) {
    net = Symbol::Apply("Convolution", "conv" + layer, {net},
                        {{"kernel", "(3, 3)"}, {"num_filter", "8"}});
    net = Symbol::Apply("BatchNorm", "norm" + layer, {net});
    net = Symbol::Apply("relu", "relu" + layer, {net});
  }
  std::ofstream("net.json") << net.ToJson();
  const std::string train =
      "train --symbol net.json --dataset synthetic --image-shape 1,6,6 --max-steps 3 "
      "--batch-size 8 --layer-before-fullc relu2 --num-classes 3 --freeze *_weight --freeze norm* ";
  Succeed(Shoal(train + "--model-prefix cpu"));
  Succeed(Shoal(train + "--model-prefix gpu --gpus 0,0"));
  EXPECT_LE(LargestDifference("cpu-0001.params", "gpu-0001.params"), 1e-4);

  const NDArray samples({5, 1, 6, 6});
  std::mt19937 random(1);
  samples.CopyFrom(SpreadValues(samples.size(), random));
  SaveNpy("x.npy", samples);
  const std::string predict =
      "predict --symbol cpu-symbol.json --params cpu-0001.params --data x.npy --batch-size 3 ";
  Succeed(Shoal(predict + "--output cpu"));
  Succeed(Shoal(predict + "--output gpu --gpus 0"));
  EXPECT_TRUE(AllClose(LoadNpy("gpu/softmax_output.npy").ToVector(),
                       LoadNpy("cpu/softmax_output.npy").ToVector(), 1e-4));
}

TEST_F(GpuTraining, TextNetworksMatchTheCpu) {
  std::ofstream("text.txt") << SampleText(200);
  for (const char* network : kTinyTextNetworks) {
    SCOPED_TRACE(network);
    // A larger epsilon keeps AdamW from magnifying the rounding of gradients that are 0.
    const std::string train = StrCat(
        "train --data-train text.txt --num-epochs 1 --batch-size 4 "
        "--optimizer-setting epsilon=1e-3 ",
        network);
    Succeed(Shoal(train + "--model-prefix cpu"));
    for (const char* flags : {"--gpus 0", "--gpus 0,0 --micro-batches 2 --recompute"}) {
      Succeed(Shoal(StrCat(train, "--model-prefix gpu ", flags)));
      EXPECT_LE(LargestDifference("cpu-0001.params", "gpu-0001.params"), 1e-3) << flags;
    }
    Succeed(Shoal(train + "--gpus 0 --dtype bf16 --model-prefix gpu"));
    EXPECT_LE(LargestDifference("cpu-0001.params", "gpu-0001.params"), 5e-3);
  }
}

void ExpectTwoWorkersToMatch(const Words& start, const char* type) {
  const Words train =
      Shoal(StrCat(kLenet, "--batch-size 8 --gpus 0,", GpuCount() - 1, " --kv-store ", type));
  EXPECT_LE(DifferenceFromTheCpu(start + AsIfOnItsOwnHost() + train), 1e-4) << type;
}

TEST_F(GpuTraining, TwoWorkersMatchOneProcess) {
  ExpectTwoWorkersToMatch(Shoal("launch -n 2 -s 1 --"), "dist_device_sync");
  ExpectTwoWorkersToMatch(Shoal("launch -n 2 -s 0 --"), "nccl");
}

TEST_F(GpuTraining, ARunThatIsResumedRepeatsItsBits) {
  const std::string gpus =
      StrCat("--batch-size 8 --optimizer adam --lr 0.001 --gpus 0,", GpuCount() - 1);
  for (const auto& [launch, flags] : std::vector<std::pair<Words, std::string>>{
           {{}, gpus + " --dtype fp16"},
           {{}, gpus + " --kv-store nccl"},
           {Shoal("launch -n 2 -s 0 --") + AsIfOnItsOwnHost(), "--batch-size 4 --gpus 0"}}) {
    const std::string train = kLenet + flags;
    Succeed(launch + Shoal(train + " --model-prefix calm"));
    Succeed(launch + Shoal(train + " --snapshot-dir kept --max-steps 3"));
    Succeed(launch + Shoal(train + " --snapshot-dir kept --model-prefix resumed"));
    EXPECT_EQ(LargestDifference("calm-0001.params", "resumed-0001.params"), 0) << flags;
    std::filesystem::remove_all("kept");
  }
}

TEST_F(GpuTraining, SplitModelsMatchOneProcess) {
  const std::string train =
      StrCat(kLenet, "--batch-size 4 --micro-batches 2 --clip-global-norm 1000 --group2ctx ",
             "conv1=0/gpu:0,conv2=1/gpu:0,fc1=0/gpu:", GpuCount() - 1, ",fc2=1/cpu --kv-store ");
  for (const char* type : {"auto", "nccl"}) {
    EXPECT_LE(DifferenceFromTheCpu(Shoal("launch -n 4 -s 0 --") + AsIfOnItsOwnHost() +
                                   Shoal(train + type)),
              1e-4)
        << type;
  }
}

TEST_F(GpuTraining, TwoMpiRanksMatchOneProcess) {
  if (!HasMpirun()) GTEST_SKIP() << "mpirun is not installed";
  ExpectTwoWorkersToMatch(Mpirun(2), "mpi");
}

TEST_F(GpuTraining, TwoNcclWorkersOnOneGpuAreToldWhatToChange) {
  ExpectFailure(RunToEnd(Job(2, 0, StrCat(kLenet, "--gpus 0"))), 1, {"NCCL", "GPUs of its own"});
}

TEST_F(GpuTraining, DeterministicRunsRepeatTheirBits) {
  for (const char* prefix : {"first", "second"}) {
    Succeed(Shoal(StrCat(kLenet, "--batch-size 16 --gpus 0 --dtype bf16 --model-prefix ", prefix)));
  }
  EXPECT_EQ(LargestDifference("first-0001.params", "second-0001.params"), 0);
}

TEST_F(GpuTraining, EachTypeLearnsAndPredictsAsTheCpuDoes) {
  const NDArray samples({5, 64});
  std::mt19937 random(1);
  samples.CopyFrom(SpreadValues(samples.size(), random));
  SaveNpy("x.npy", samples);
  for (const std::string dtype : {"fp32", "bf16", "fp16"}) {
    SCOPED_TRACE(dtype);
    const std::string gpu = " --gpus 0 --dtype " + dtype;
    Succeed(
        Shoal("train --network mlp --dataset synthetic --image-shape 64 --num-classes 2 "
              "--batch-size 32 --max-steps 100 --model-prefix m --report report.json" +
              gpu));
    const json report = json::parse(ReadFile("report.json"));
    EXPECT_GT(report["val_accuracy"], 0.8);
    EXPECT_GT(report["peak_gpu_memory_bytes"], 1 << 20);
    const std::string predict =
        "predict --symbol m-symbol.json --params m-0001.params --data x.npy --batch-size 3 "
        "--output ";
    Succeed(Shoal(predict + "cpu"));
    Succeed(Shoal(StrCat(predict, "gpu", gpu)));
    EXPECT_TRUE(AllClose(LoadNpy("gpu/softmax_output.npy").ToVector(),
                         LoadNpy("cpu/softmax_output.npy").ToVector(),
                         dtype == "fp32" ? 1e-5 : 0.05));
  }
}

// The GPU's host may have the data in SHOAL_TEST_FASHION_MNIST instead of Debian's folder.
TEST_F(GpuTraining, LenetReaches89PercentOnFashionMnist) {
  if (IsSimulated()) GTEST_SKIP() << "it would take the simulator hours";
  const char* folder = std::getenv("SHOAL_TEST_FASHION_MNIST");
  for (const char* dtype : {"fp32", "bf16"}) {
    Succeed(Shoal(StrCat("train --network lenet --dataset fashion-mnist --batch-size 128 --gpus 0 "
                         "--report report.json --dtype ",
                         dtype)) +
            (folder != nullptr ? Words{"--data-dir", folder} : Words{}));
    EXPECT_GE(json::parse(ReadFile("report.json"))["val_accuracy"], 0.89) << dtype;
  }
}

TEST_F(GpuFlags, AMissingGpuIsNamedAndTheCpuStillTrains) {
  const ProcessOptions hidden = {.variables = {"CUDA_VISIBLE_DEVICES=", "SHOAL_SIMULATED_GPUS=0"}};
  EXPECT_EQ(RunToEnd(Shoal(kLenet), hidden).status, 0);
  ExpectFailure(RunToEnd(Shoal(StrCat(kLenet, "--gpus 0")), hidden), 1,
                {"cannot use gpu:0", "NVIDIA driver"});
}

}  // namespace
}  // namespace shoal::test
