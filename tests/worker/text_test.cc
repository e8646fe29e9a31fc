#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include <shoal/data/npy.h>
#include <shoal/data/params.h>

#include "engine/storage.h"
#include "support/expect.h"
#include "support/sample_text.h"
#include "support/scratch.h"
#include "worker/executor_group.h"
#include "worker/predict.h"
#include "worker/text_networks.h"
#include "worker/train.h"
#include "worker/weights.h"

namespace shoal {
namespace {

using nlohmann::json;
using test::FailsWith;
using testing::FloatNear;
using testing::Pointwise;

using Values = std::vector<float>;

constexpr int64_t kTokens = 11;

Model SmallModel(const std::string& network, int64_t seq_len) {
  const TextSizes sizes{
      .num_layers = 2, .num_hidden = 16, .num_embed = 8, .num_heads = 2, .cut = {seq_len}};
  return Model::OfSequences(FindTextNetwork(network)->build(sizes, kTokens), seq_len);
}

Values RandomTokens(int64_t count, std::mt19937& random) {
  Values tokens(count);
  for (float& token : tokens) token = static_cast<float>(random() % kTokens);
  return tokens;
}

Batch BatchOf(int64_t rows, const Values& tokens, const Values& labels) {
  const Shape shape{rows, std::ssize(tokens) / rows};
  Batch batch{.data = NDArray(shape), .labels = NDArray(shape), .length = shape[1]};
  batch.data.CopyFrom(tokens);
  batch.labels.CopyFrom(labels);
  return batch;
}

ExecutorGroup GroupOf(const Model& model, int64_t rows) {
  ExecutorGroup group(model, {.contexts = {Context::Cpu()}, .rows = rows}, Engine::Default());
  InitializeWeights(model, 1, ArraysOf(*group.executors().front()));
  return group;
}

Values Gradients(const ExecutorGroup& group) {
  Values all;
  for (const auto& entry : group.executors().front()->grad_dict()) {
    for (const float value : entry.second.ToVector()) all.push_back(value);
  }
  return all;
}

class TextNetworks : public testing::TestWithParam<std::string> {
 protected:
  // Returns the last checkpoint's arrays, end to end.
  Values Run() {
    Train(options_);
    report_ = json::parse(folder_.Read("report.json"));
    checkpoint_ = folder_ / StrCat("m-000", report_["epochs"], ".params");
    Values all;
    for (const NamedArray& entry : LoadParams(checkpoint_)) {
      if (!entry.name.starts_with("arg:")) continue;
      for (const float value : entry.array.ToVector()) all.push_back(value);
    }
    return all;
  }

  std::mt19937 random_{1};
  test::ScratchFolder folder_;
  TrainOptions options_{.network = GetParam(),
                        .data_train = folder_.Write("train.txt", test::SampleText(1000)),
                        .text = {.num_layers = 1, .num_hidden = 32, .seq_len = 24},
                        .batch_size = 8,
                        .num_epochs = 1,
                        .kv_store = "local",
                        .model_prefix = folder_ / "m",
                        .report = folder_ / "report.json"};
  json report_;
  std::string checkpoint_;
};

INSTANTIATE_TEST_SUITE_P(Each, TextNetworks, testing::Values("lstm", "gpt"),
                         [](const auto& each) { return each.param; });

TEST_P(TextNetworks, NoOutputDependsOnALaterTokenOrAnotherSequence) {
  constexpr int64_t kLength = 35;
  const Model model = SmallModel(GetParam(), kLength);
  ExecutorGroup group = GroupOf(model, 2);
  const Values tokens = RandomTokens(2 * kLength, random_);
  for (const bool trains : {false, true}) {
    const auto outputs = [&](const Values& input) {
      const Batch batch = BatchOf(2, input, input);
      return (trains ? group.Train(batch, 0, 0) : group.Evaluate(batch, 0)).ToVector();
    };
    const Values before = outputs(tokens);
    for (int64_t place = kLength; place < 2 * kLength; ++place) {
      Values changed = tokens;
      changed[place] = std::fmod(changed[place] + 1, kTokens);
      const Values after = outputs(changed);
      const auto first_change = std::mismatch(before.begin(), before.end(), after.begin()).first;
      EXPECT_EQ((first_change - before.begin()) / kTokens, place);
    }
  }
}

TEST_P(TextNetworks, PaddingChangesNoGradient) {
  const Model model = SmallModel(GetParam(), 12);
  ExecutorGroup group = GroupOf(model, 1);
  Values tokens = RandomTokens(7, random_);
  Values labels = RandomTokens(7, random_);
  group.Train(BatchOf(1, tokens, labels), 0, 0);
  const Values unpadded = Gradients(group);
  tokens.resize(12, 3);
  labels.resize(12, kPaddingLabel);
  group.Train(BatchOf(1, tokens, labels), 0, 0);
  EXPECT_THAT(Gradients(group), Pointwise(FloatNear(1e-4), unpadded));
}

TEST_P(TextNetworks, SixtyBucketsShareWeightsGradientsAndOneArena) {
  constexpr int64_t kRows = 32;
  constexpr int64_t kBuckets = 60;
  const Model model = SmallModel(GetParam(), kBuckets);
  ExecutorGroup group = GroupOf(model, kRows);
  const auto bytes_in_use = [] {
    Engine::Default().WaitForAll();
    return GetPoolStats(Context::Cpu()).used_bytes;
  };
  const int64_t bytes_before = bytes_in_use();
  std::vector<int64_t> lengths(kBuckets);
  std::iota(lengths.begin(), lengths.end(), 1);
  std::shuffle(lengths.begin(), lengths.end(), random_);
  for (const int64_t length : lengths) {
    const Values tokens = RandomTokens(kRows * length, random_);
    group.Train(BatchOf(kRows, tokens, tokens), 0, 0).WaitToRead();
  }
  ASSERT_EQ(group.executors_of(0).size(), kBuckets);

  // What is not the arena: the group's copy of the output.
  const int64_t arena_bytes =
      bytes_in_use() - bytes_before - kRows * kBuckets * kTokens * sizeof(float);
  const Executor& largest = *group.executors().front();
  for (const Executor* bucket : group.executors_of(0)) {
    for (const std::string& name : model.weight_names()) {
      EXPECT_EQ(bucket->arg_dict().at(name).bytes(), largest.arg_dict().at(name).bytes());
      EXPECT_EQ(bucket->grad_dict().at(name).bytes(), largest.grad_dict().at(name).bytes());
    }
    EXPECT_EQ(bucket->arg_dict().at("data").bytes(), largest.arg_dict().at("data").bytes());
  }
  EXPECT_GE(arena_bytes, largest.planned_bytes());
  EXPECT_LE(arena_bytes, 1.1 * largest.planned_bytes());
}

TEST_P(TextNetworks, LearnMoreThanThePreviousCharacterTells) {
  options_.data_train = folder_.Write("train.txt", test::SampleText(30000));
  options_.num_epochs = 3;
  options_.lr = 0.01;
  Run();
  EXPECT_EQ(report_["train_samples"], 27000);
  EXPECT_EQ(report_["val_samples"], 3000);
  EXPECT_LT(report_["val_loss"], 0.5);
  // The text's entropy is log(8) / 6 = 0.347. Only a model that saw its labels could go far below.
  EXPECT_GT(report_["val_loss"], 0.33);
}

TEST_P(TextNetworks, MicroBatchesContextsAndRecomputationChangeNothing) {
  options_.optimizer = "sgd";  // Adam would magnify the rounding of gradients that are 0.
  options_.lr = 0.5;
  options_.text.dropout = 0.2;
  const Values plain = Run();
  options_.micro_batches = 3;
  EXPECT_THAT(Run(), Pointwise(FloatNear(1e-5), plain));
  options_.cpus = 2;
  EXPECT_THAT(Run(), Pointwise(FloatNear(1e-5), plain));
  options_.recompute = true;
  EXPECT_THAT(Run(), Pointwise(FloatNear(1e-5), plain));
}

TEST_P(TextNetworks, PredictGivesTheDistributionsThatValidationScored) {
  const std::string text = "zoo\n" + test::SampleText(200, 2);
  options_.data_val = folder_.Write("val.txt", text);
  Run();
  Predict({folder_ / "m-symbol.json", checkpoint_, options_.data_val, folder_ / "out", 4});
  const auto vocabulary = LoadNpy(folder_ / "out/vocabulary.npy").ToVector<int32_t>();
  const NDArray output = LoadNpy(folder_ / "out/softmax_output.npy");
  ASSERT_EQ(output.shape(), Shape({std::ssize(text), std::ssize(vocabulary)}));
  const Values predicted = output.ToVector();
  double loss = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto token = std::find(vocabulary.begin(), vocabulary.end(), text[i]);
    ASSERT_NE(token, vocabulary.end());
    loss -= std::log(predicted[i * vocabulary.size() + (token - vocabulary.begin())]);
  }
  EXPECT_NEAR(report_["val_loss"], loss / text.size(), 1e-5);
}

TEST_P(TextNetworks, ACheckpointKeepsItsVocabularyOnAnotherText) {
  options_.data_val = folder_.Write("val.txt", test::SampleText(200, 2));
  const Values trained = Run();
  const double loss = report_["val_loss"];
  options_.params = folder_.Write("start.params", folder_.Read("m-0001.params"));
  options_.data_train = folder_.Write("other.txt", "A very different text!");
  options_.lr = 0;
  for (const bool from_symbol : {false, true}) {
    if (from_symbol) {
      options_.network = "";
      options_.text = {};
      options_.symbol = folder_.Write("start.json", folder_.Read("m-symbol.json"));
    }
    EXPECT_EQ(Run(), trained);
    EXPECT_NEAR(report_["val_loss"], loss, 1e-6);
  }
  SaveParams(options_.params, {});
  EXPECT_THAT([&] { Run(); }, FailsWith("start.params", "not trained on text"));
}

TEST_P(TextNetworks, TrainOnTheShortestTextAndOnOneLongLine) {
  for (const size_t size : {10, 5000}) {
    options_.data_train = folder_.Write("train.txt", std::string(size, 'a'));
    Run();
    EXPECT_EQ(report_["val_samples"], size / 10);
  }
}

TEST(TextSymbols, NeedALengthAndALossThatIgnoresPadding) {
  const test::ScratchFolder folder;
  const Symbol bigrams = Symbol::Apply("Embedding", "table", {Symbol::Variable("data")},
                                       {{"input_dim", "16"}, {"output_dim", "16"}});
  TrainOptions options{.symbol = folder.Write("net.json", bigrams.ToJson()),
                       .data_train = folder.Write("train.txt", test::SampleText(20000)),
                       .lr = 0.3,
                       .wd = 0,
                       .kv_store = "local",
                       .report = folder / "report.json"};
  EXPECT_THAT([&] { Train(options); }, FailsWith("--label-train", "--seq-len"));
  options.text.seq_len = 20;
  Train(options);
  EXPECT_NEAR(json::parse(folder.Read("report.json"))["val_loss"], 1.02, 0.05);
  folder.Write(
      "net.json",
      Symbol::Apply("SoftmaxOutput", "loss", {bigrams}, {{"preserve_shape", "1"}}).ToJson());
  EXPECT_THAT([&] { Train(options); }, FailsWith("'loss'", "use_ignore"));
}

}  // namespace
}  // namespace shoal
