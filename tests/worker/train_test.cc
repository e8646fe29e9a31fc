#include "worker/train.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <random>

#include <shoal/data/npy.h>
#include <shoal/data/params.h>
#include <shoal/graph/symbol.h>

#include "ops/optimizer.h"
#include "support/expect.h"
#include "support/scratch.h"
#include "worker/predict.h"
#include "worker/recipe.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

using nlohmann::json;
using test::FailsWith;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

using Values = std::vector<float>;
using Weights = std::map<std::string, Values>;

constexpr int64_t kFeatures = 5;
constexpr int64_t kClasses = 3;

NDArray ArrayOf(const Shape& shape, const Values& values) {
  NDArray array(shape);
  array.CopyFrom(values);
  return array;
}

Symbol Dense(const std::string& name, const std::vector<Symbol>& inputs, int64_t units = kClasses) {
  return Symbol::Apply("FullyConnected", name, inputs, {{"num_hidden", StrCat(units)}});
}

void ExpectNear(const Weights& actual, const Weights& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, values] : expected) {
    EXPECT_THAT(actual.at(name), Pointwise(FloatNear(1e-5), values)) << name;
  }
}

// Trains small symbols on random .npy files, which serve for validation too.
class Training : public testing::Test {
 protected:
  Training() {
    options_ = {.data_train = folder_ / "x.npy",
                .label_train = folder_ / "y.npy",
                .data_val = folder_ / "x.npy",
                .label_val = folder_ / "y.npy",
                .batch_size = 8,
                .num_epochs = 1,
                .kv_store = "local",
                .model_prefix = folder_ / "m",
                .report = folder_ / "report.json"};
    UseSymbol(Dense("fc", {data_}));
    UseSamples(17);
  }

  void UseSymbol(const Symbol& symbol) {
    options_.symbol = folder_.Write("net.json", symbol.ToJson());
  }

  void UseSamples(int64_t rows) {
    samples_ = Random(rows * kFeatures);
    labels_.resize(rows);
    for (float& label : labels_) label = static_cast<float>(random_() % kClasses);
    SaveSamples();
  }

  void SaveSamples() {
    SaveNpy(folder_ / "x.npy", ArrayOf({std::ssize(labels_), kFeatures}, samples_));
    SaveNpy(folder_ / "y.npy", ArrayOf({std::ssize(labels_)}, labels_));
  }

  Values Random(int64_t count) {
    Values values(count);
    for (float& value : values) value = static_cast<float>(random_() % 2001) / 1000 - 1;
    return values;
  }

  Weights UseRandomDenseWeights() {
    const Values weight = Random(kClasses * kFeatures);
    const Values bias = Random(kClasses);
    options_.params = folder_ / "start.params";
    SaveParams(options_.params, {{"fc_weight", ArrayOf({kClasses, kFeatures}, weight)},
                                 {"arg:fc_bias", ArrayOf({kClasses}, bias)}});
    return {{"arg:fc_weight", weight}, {"arg:fc_bias", bias}};
  }

  // Returns the last checkpoint.
  Weights Run() {
    Train(options_);
    report_ = json::parse(folder_.Read("report.json"));
    checkpoint_ = folder_ / StrCat("m-000", report_["epochs"], ".params");
    Weights weights;
    for (const NamedArray& entry : LoadParams(checkpoint_)) {
      weights[entry.name] = entry.array.ToVector();
    }
    return weights;
  }

  NDArray PredictWithCheckpoint(int64_t batch_size) {
    Predict(
        {folder_ / "m-symbol.json", checkpoint_, folder_ / "x.npy", folder_ / "out", batch_size});
    return LoadNpy(folder_ / "out/softmax_output.npy");
  }

  // The mean gradient of softmax regression over all samples.
  Weights MeanGradient(const Weights& weights) const {
    Values weight(kClasses * kFeatures);
    Values bias(kClasses);
    for (size_t row = 0; row < labels_.size(); ++row) {
      const float* x = &samples_[row * kFeatures];
      Values odds = weights.at("arg:fc_bias");
      for (size_t i = 0; i < weight.size(); ++i) {
        odds[i / kFeatures] += weights.at("arg:fc_weight")[i] * x[i % kFeatures];
      }
      float sum = 0;
      for (float& value : odds) sum += value = std::exp(value);
      for (int64_t k = 0; k < kClasses; ++k) {
        const float error = (odds[k] / sum - (labels_[row] == k ? 1 : 0)) / labels_.size();
        bias[k] += error;
        for (int64_t j = 0; j < kFeatures; ++j) weight[k * kFeatures + j] += error * x[j];
      }
    }
    return {{"arg:fc_weight", weight}, {"arg:fc_bias", bias}};
  }

  test::ScratchFolder folder_;
  std::mt19937 random_{1};
  Symbol data_ = Symbol::Variable("data");
  TrainOptions options_;
  Values samples_;
  Values labels_;
  json report_;
  std::string checkpoint_;
};

TEST_F(Training, FollowsMomentumDescentWithDecayOnWeightsOnly) {
  options_.batch_size = 17;
  options_.num_epochs = 3;
  options_.lr = 0.5;
  options_.mom = 0.8;
  options_.wd = 0.1;
  Weights expected = UseRandomDenseWeights();
  Weights momenta;
  for (int step = 0; step < 3; ++step) {
    for (const auto& [name, gradient] : MeanGradient(expected)) {
      Values& momentum = momenta.try_emplace(name, gradient.size()).first->second;
      const float decay = name == "arg:fc_weight" ? 0.1F : 0;
      for (size_t i = 0; i < gradient.size(); ++i) {
        momentum[i] = 0.8F * momentum[i] - 0.5F * (gradient[i] + decay * expected[name][i]);
        expected[name][i] += momentum[i];
      }
    }
  }
  ExpectNear(Run(), expected);
}

TEST_F(Training, HonoursAVariablesOwnMultipliers) {
  UseSymbol(Dense("fc", {data_, Symbol::Variable("fc_weight", {{"__lr_mult__", "0"}}),
                         Symbol::Variable("fc_bias", {{"__wd_mult__", "2.0"}})}));
  options_.batch_size = 17;
  options_.lr = 1;
  options_.wd = 0.5;  // So that decay alone takes the bias to 0.
  Weights expected = UseRandomDenseWeights();
  expected["arg:fc_bias"] = MeanGradient(expected)["arg:fc_bias"];
  for (float& value : expected["arg:fc_bias"]) value = -value;
  ExpectNear(Run(), expected);
}

TEST_F(Training, SeveralContextsMatchOneEvenWhenSomeHaveNoSamples) {
  UseSymbol(Dense("fc2", {Symbol::Apply("Dropout", "drop", {Dense("fc1", {data_}, 7)})}));
  options_.num_epochs = 2;
  for (const int64_t rows : {17, 2, 22}) {
    SCOPED_TRACE(rows);
    UseSamples(rows);
    options_.cpus = 1;
    const Weights one = Run();
    const json one_report = report_;
    options_.cpus = 3;
    ExpectNear(Run(), one);
    EXPECT_EQ(report_["train_samples"], rows);
    EXPECT_EQ(report_["val_samples"], rows);
    EXPECT_NEAR(report_["train_loss"], one_report["train_loss"], 1e-5);
    EXPECT_NEAR(report_["val_loss"], one_report["val_loss"], 1e-5);
  }
}

TEST_F(Training, MicroBatchesMatchOneWholeBatch) {
  UseSymbol(Dense("fc2", {Symbol::Apply("Dropout", "drop", {Dense("fc1", {data_}, 7)})}));
  options_.num_epochs = 2;
  const Weights whole = Run();
  const json whole_report = report_;
  for (const auto& [parts, cpus] : {std::pair(2, 1), {3, 1}, {8, 1}, {4, 2}}) {
    SCOPED_TRACE(parts);
    options_.micro_batches = parts;
    options_.cpus = cpus;
    ExpectNear(Run(), whole);
    EXPECT_NEAR(report_["train_loss"], whole_report["train_loss"], 1e-5);
    EXPECT_NEAR(report_["val_loss"], whole_report["val_loss"], 1e-5);
  }
}

TEST_F(Training, FollowsItsSchedule) {
  const std::vector<std::pair<ScheduleOptions, Values>> schedules = {
      {{.lr_step_epochs = "1,3", .lr_factor = 0.5}, {1, 0.5, 0.5, 0.25}},
      {{.warmup_epochs = 2}, {0.5, 1, 1, 1}},
      {{.lr_schedule = "cosine", .final_lr = 0.2, .warmup_steps = 1}, {1, 0.8, 0.4, 0.2}}};
  options_.batch_size = 17;
  options_.num_epochs = 4;
  options_.lr = 1;
  options_.mom = options_.wd = 0;
  for (const auto& [schedule, rates] : schedules) {
    SCOPED_TRACE(testing::PrintToString(rates));
    options_.schedule = schedule;
    Weights expected = UseRandomDenseWeights();
    for (const float rate : rates) {
      for (const auto& [name, gradient] : MeanGradient(expected)) {
        for (size_t i = 0; i < gradient.size(); ++i) expected[name][i] -= rate * gradient[i];
      }
    }
    ExpectNear(Run(), expected);
  }
}

TEST_F(Training, ClipsTheNormOfAllGradientsTogether) {
  options_.batch_size = 17;
  options_.micro_batches = 2;
  options_.clip_global_norm = 0.01;
  options_.optimizer_settings = {"lr=10", "wd=0"};
  Weights expected = UseRandomDenseWeights();
  const Weights gradients = MeanGradient(expected);
  float squares = 0;
  for (const auto& entry : gradients) {
    for (const float value : entry.second) squares += value * value;
  }
  ASSERT_GT(std::sqrt(squares), 0.1);
  for (const auto& [name, gradient] : gradients) {
    for (size_t i = 0; i < gradient.size(); ++i) {
      expected[name][i] -= 0.1F * gradient[i] / std::sqrt(squares);
    }
  }
  ExpectNear(Run(), expected);
}

TEST_F(Training, EveryOptimizerLowersTheLoss) {
  options_.batch_size = 17;
  options_.num_epochs = 5;
  for (const std::string& name : Optimizer::ListNames()) {
    options_.optimizer = name;
    Run();
    // The training loss is from before the last step.
    EXPECT_LT(report_["val_loss"], report_["train_loss"]) << name;
  }
}

TEST_F(Training, TopKCountsTheLabelsAmongTheBestGuesses) {
  options_.top_k = 2;
  Run();
  const Values predicted = PredictWithCheckpoint(17).ToVector();
  double share = 0;
  for (size_t row = 0; row < labels_.size(); ++row) {
    const float* first = &predicted[row * kClasses];
    share += std::min_element(first, first + kClasses) - first != labels_[row] ? 1.0 / 17 : 0;
  }
  EXPECT_NEAR(report_["val_top_k_accuracy"], share, 1e-9);
}

TEST_F(Training, OnlyTheSeedChangesTheBits) {
  const Weights first = Run();
  options_.untimed_steps = 1;
  EXPECT_EQ(Run(), first);
  options_.seed = 1;
  EXPECT_NE(Run(), first);
}

TEST_F(Training, TheSavedModelIsTheOneThatWasScored) {
  UseSymbol(Dense("fc", {Symbol::Apply("BatchNorm", "bn", {data_}, {{"momentum", "0"}})}));
  UseSamples(12);
  options_.batch_size = 12;
  options_.cpus = 3;
  const Weights weights = Run();
  // Each context saw a third of the samples, so only the mean of their means is the data's.
  Values mean(kFeatures);
  for (size_t i = 0; i < samples_.size(); ++i) mean[i % kFeatures] += samples_[i] / 12;
  EXPECT_THAT(weights.at("aux:bn_moving_mean"), Pointwise(FloatNear(1e-6), mean));

  const Values predicted = PredictWithCheckpoint(5).ToVector();
  double loss = 0;
  double accuracy = 0;
  for (size_t row = 0; row < labels_.size(); ++row) {
    const float* first = &predicted[row * kClasses];
    const float* truth = first + static_cast<int>(labels_[row]);
    loss -= std::log(*truth) / 12;
    accuracy += std::max_element(first, first + kClasses) == truth ? 1.0 / 12 : 0;
  }
  EXPECT_NEAR(report_["val_loss"], loss, 1e-5);
  EXPECT_NEAR(report_["val_accuracy"], accuracy, 1e-9);
}

TEST_F(Training, MaxStepsEndsWithinAnEpochAndStillSaves) {
  options_.num_epochs.reset();
  options_.max_steps = 4;
  options_.data_val = options_.label_val = "";
  Run();
  EXPECT_THAT(folder_.List(), ElementsAre("m-0001.params", "m-0002.params", "m-symbol.json",
                                          "net.json", "report.json", "x.npy", "y.npy"));
  EXPECT_EQ(report_["steps"], 4);
  EXPECT_EQ(report_["train_samples"], 8);
  EXPECT_TRUE(report_["val_accuracy"].is_null());
  EXPECT_GT(report_["samples_per_second"], 0);
  EXPECT_GT(report_["peak_memory_bytes"], 1 << 20);
}

TEST_F(Training, BuiltInNetworksLearnTheSyntheticData) {
  // At SGD's default rate, lenet's path on this data turns on how the sums round.
  for (const auto& [network, optimizer, lr, steps] :
       {std::tuple("mlp", "adam", 0.001, 150), std::tuple("lenet", "sgd", 0.02, 800)}) {
    Train({.network = network,
           .dataset = "synthetic",
           .max_steps = steps,
           .optimizer = optimizer,
           .lr = lr,
           .kv_store = "local",
           .report = folder_ / "report.json"});
    EXPECT_GT(json::parse(folder_.Read("report.json"))["val_accuracy"], 0.9) << network;
  }
}

TEST_F(Training, ALossThatIsNotFiniteNamesItsStepAndSavesNothing) {
  options_.batch_size = 17;
  options_.num_epochs = 3;
  UseSymbol(Dense("fc", {Symbol::Apply("sqrt", "root", {data_})}));
  samples_[7] = -1;
  SaveSamples();
  EXPECT_THAT([&] { Run(); }, FailsWith("not finite at step 1;"));
  EXPECT_THAT(folder_.List(), ElementsAre("net.json", "x.npy", "y.npy"));
}

TEST_F(Training, UnwritableOutputsAreFoundBeforeTheFirstStep) {
  std::fill(samples_.begin(), samples_.end(), NAN);  // A step would fail in another way.
  SaveSamples();
  for (std::string* path : {&options_.report, &options_.model_prefix}) {
    const std::string usual = std::exchange(*path, folder_ / "absent/file");
    EXPECT_THAT([&] { Run(); }, FailsWith("cannot write", "absent"));
    *path = usual;
  }
}

TEST_F(Training, WeightsAndLabelsThatDoNotFitAreNamed) {
  options_.params = folder_ / "start.params";
  SaveParams(options_.params, {{"arg:fc_weight", ArrayOf({1, 2}, {0, 0})}});
  EXPECT_THAT([&] { Run(); },
              FailsWith("'fc_weight' has shape (1, 2) instead of (3, 5)", "'fc_bias' is missing"));
  labels_[9] = kClasses;
  SaveSamples();
  EXPECT_THAT([&] { Run(); }, FailsWith("y.npy", "row 9"));
}

TEST(TrainOptions, WrongCallsNameTheirFlag) {
  const std::map<std::string, void (*)(TrainOptions&)> mistakes = {
      {"'lenet'", [](TrainOptions& o) { o.network = "lennet"; }},
      {"--symbol", [](TrainOptions& o) { o.symbol = "net.json"; }},
      {"--dataset", [](TrainOptions& o) { o.dataset = "cifar"; }},
      {"--label-train", [](TrainOptions& o) { o.label_train = "y.npy"; }},
      {"--data-dir", [](TrainOptions& o) { o.data_dir = "."; }},
      {"--image-shape", [](TrainOptions& o) { o.image_shape = "3x224x224"; }},
      {"--batch-size", [](TrainOptions& o) { o.batch_size = 0; }},
      {"--max-steps", [](TrainOptions& o) { o.max_steps = -1; }},
      {"--lr", [](TrainOptions& o) { o.lr = NAN; }},
      {"--mom", [](TrainOptions& o) { o.mom = 1; }},
      {"--kv-store", [](TrainOptions& o) { o.kv_store = "dsit"; }},
      {"nccl needs --gpus", [](TrainOptions& o) { o.kv_store = "nccl"; }},
      {"--gpus is '0,,1'", [](TrainOptions& o) { o.devices.gpus = "0,,1"; }},
      {"--dtype is 'int8'", [](TrainOptions& o) { o.devices.dtype = "int8"; }},
      {"bf16 needs --gpus", [](TrainOptions& o) { o.devices.dtype = "bf16"; }},
      {"--cpus", [](TrainOptions& o) { o.cpus = 65; }},
      {"--micro-batches is 65", [](TrainOptions& o) { o.micro_batches = 65; }},
      {"'adamw'", [](TrainOptions& o) { o.optimizer = "adamww"; }},
      {"'momentum'", [](TrainOptions& o) { o.optimizer_settings = {"momentun=0.5"}; }},
      {"NAME=VALUE", [](TrainOptions& o) { o.optimizer_settings = {"momentum"}; }},
      {"--clip-global-norm", [](TrainOptions& o) { o.clip_global_norm = -1; }},
      {"'cosine'", [](TrainOptions& o) { o.schedule.lr_schedule = "cosin"; }},
      {"--lr-step-epochs is '3,2'", [](TrainOptions& o) { o.schedule.lr_step_epochs = "3,2"; }},
      {"--lr-factor", [](TrainOptions& o) { o.schedule.lr_factor = 0.5; }},
      {"--final-lr", [](TrainOptions& o) { o.schedule.final_lr = 0; }},
      {"--warmup-epochs", [](TrainOptions& o) { o.schedule.warmup_epochs = -1; }},
      {"--num-layers is only", [](TrainOptions& o) { o.text.num_layers = 2; }},
      {"--seq-len is only", [](TrainOptions& o) { o.text.seq_len = 2; }},
      {"trains on a text file", [](TrainOptions& o) { o.network = "gpt"; }},
      {"multiple of --num-heads",
       [](TrainOptions& o) {
         o = {.network = "gpt", .data_train = "a", .text = {.num_heads = 3}};
       }},
      {"--num-heads is only",
       [](TrainOptions& o) {
         o = {.network = "lstm", .data_train = "a", .text = {.num_heads = 2}};
       }},
      {"--dropout",
       [](TrainOptions& o) { o = {.network = "lstm", .data_train = "a", .text = {.dropout = 1}}; }},
      {"--label-train is not for text",
       [](TrainOptions& o) { o = {.network = "lstm", .data_train = "a", .label_train = "b"}; }},
  };
  for (const auto& [named, spoil] : mistakes) {
    TrainOptions options{.network = "mlp", .dataset = "synthetic"};
    CheckTrainOptions(options);
    spoil(options);
    EXPECT_THAT([&] { CheckTrainOptions(options); },
                testing::ThrowsMessage<UsageError>(testing::HasSubstr(named)));
  }
}

TEST(Recipes, KnowWhatNeedsNorms) {
  TrainOptions options;
  options.network = "mlp";
  EXPECT_EQ(FindUserOfNorms(options), "");
  options.optimizer_settings = {"clip_global_norm=2"};
  EXPECT_EQ(FindUserOfNorms(options), "--clip-global-norm");
  options.optimizer_settings.clear();
  options.network = "gpt";
  EXPECT_EQ(FindUserOfNorms(options), "--clip-global-norm");
  options.clip_global_norm = 0;
  EXPECT_EQ(FindUserOfNorms(options), "");
  options.optimizer = "lamb";
  EXPECT_EQ(FindUserOfNorms(options), "lamb");
}

using Predicting = Training;

TEST_F(Predicting, TakesAnyNumberOfSamplesInAnyBatches) {
  Run();
  for (const int64_t rows : {0, 1, 10}) {
    UseSamples(rows);
    const NDArray whole = PredictWithCheckpoint(64);
    EXPECT_EQ(whole.shape(), Shape({rows, kClasses}));
    for (const int64_t batch_size : {1, 3, 5}) {
      EXPECT_THAT(PredictWithCheckpoint(batch_size).ToVector(),
                  Pointwise(FloatNear(1e-6), whole.ToVector()));
    }
  }
}

TEST_F(Predicting, FillsTheLastBatchOfANetworkWithOneBatchSize) {
  UseRandomDenseWeights();
  const auto predict = [this](const Symbol& input) {
    UseSymbol(Dense("fc", {input}));
    Predict({options_.symbol, options_.params, folder_ / "x.npy", folder_ / "out"});
    return LoadNpy(folder_ / "out/fc_output.npy").ToVector();
  };
  const Values expected = predict(data_);
  for (const char* shape : {"(1, -1)", "(6, 5)", "(20, -1)"}) {
    EXPECT_THAT(predict(Symbol::Apply("Reshape", "fixed", {data_}, {{"shape", shape}})),
                Pointwise(FloatNear(1e-6), expected))
        << shape;
  }
}

TEST_F(Predicting, WritesEveryOutputInsideTheFolder) {
  UseRandomDenseWeights();
  UseSymbol(Symbol::Group({Dense("fc", {data_}), Symbol::Apply("Flatten", "../up", {data_})}));
  const test::ScratchFolder out;
  Predict({options_.symbol, options_.params, folder_ / "x.npy", out.path(), 4});
  EXPECT_THAT(out.List(), ElementsAre(".._up_output.npy", "fc_output.npy"));
  EXPECT_EQ(LoadNpy(out / ".._up_output.npy").ToVector(), samples_);
}

}  // namespace
}  // namespace shoal
