#include "worker/model.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <numeric>

#include <shoal/graph/executor.h>

#include "support/expect.h"
#include "support/scratch.h"
#include "worker/initializer.h"
#include "worker/inspect.h"
#include "worker/networks.h"
#include "worker/progress.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

using nlohmann::json;
using test::FailsWith;
using testing::Each;
using testing::HasSubstr;

Symbol Build(const std::string& name) {
  const Network& network = FindNetwork(name);
  return network.build(network.sample_shape, network.num_classes);
}

Shape ShapeOf(const Symbol& symbol, const std::string& output, const Shape& data) {
  return symbol.GetInternals().GetOutput(output).InferShape({{"data", data}}).outputs.front();
}

TEST(Networks, HaveTheKnownNumbersOfParameters) {
  // The ResNets' are those of torchvision's models.
  const std::map<std::string, int64_t> known = {
      {"mlp", 535818}, {"lenet", 431080}, {"resnet18", 11689512}, {"resnet50", 25557032}};
  for (const auto& [name, expected] : known) {
    const Model model(Build(name), FindNetwork(name).sample_shape);
    const ShapeMap shapes = ByName(model.symbol().ListArguments(),
                                   model.symbol().InferShape(model.InputShapes(2)).arguments);
    int64_t parameters = 0;
    for (const std::string& weight : model.weight_names()) parameters += shapes.at(weight).size();
    EXPECT_EQ(parameters, expected) << name;
    EXPECT_EQ(CountClasses(model), FindNetwork(name).num_classes);
    EXPECT_THAT(model.symbol().ListOutputs(), testing::ElementsAre("softmax_output"));
  }
}

TEST(Networks, ResnetsStrideWhereVersionOnePointFiveDoes) {
  const Symbol large = Build("resnet50");
  EXPECT_EQ(ShapeOf(large, "layer2_0_conv1_output", {1, 3, 224, 224}), Shape({1, 128, 56, 56}));
  EXPECT_EQ(ShapeOf(large, "layer2_0_conv2_output", {1, 3, 224, 224}), Shape({1, 128, 28, 28}));
  const Symbol small = FindNetwork("resnet18").build({3, 64, 64}, 10);
  EXPECT_EQ(ShapeOf(small, "layer4_1_relu_output", {1, 3, 64, 64}), Shape({1, 512, 8, 8}));
}

TEST(Model, GreyImagesGainAChannelOnlyWhereItIsNeeded) {
  EXPECT_EQ(Model(Build("lenet"), {28, 28}).InputShapes(3).at("data"), Shape({3, 1, 28, 28}));
  EXPECT_EQ(Model(Build("mlp"), {28, 28}).InputShapes(3).at("data"), Shape({3, 28, 28}));
  EXPECT_THAT([] { Model(Build("lenet"), {784}); }, FailsWith("(784,)", "conv1"));
}

TEST(Model, SeveralOutputsMustAllBeLosses) {
  const Symbol net = Build("mlp");
  const Symbol both = Symbol::Group({net, net.GetInternals().GetOutput("relu1_output")});
  EXPECT_THAT([&] { WithLossHead(both); }, FailsWith("relu1_output"));
}

TEST(Initializer, NamesDecideConstants) {
  for (const char* name : {"fc_bias", "bn_beta", "bn_moving_mean"}) {
    EXPECT_THAT(InitialValues(name, {5}, "", {}), Each(0));
  }
  for (const char* name : {"bn_gamma", "bn_moving_var", "bn_running_var"}) {
    EXPECT_THAT(InitialValues(name, {5}, "", {}), Each(1));
  }
  EXPECT_THAT(InitialValues("a_bias", {5}, "ones", {}), Each(1));
  EXPECT_THAT(InitialValues("a_gamma", {5}, R"(["Constant", {"value": 0.25}])", {}), Each(0.25));
}

TEST(Initializer, DistributionsHaveTheirVariance) {
  // The fans of the shape below are 450 in and 900 out.
  const std::map<std::string, double> variances = {
      {"", 2.0 / 450},
      {"uniform", 0.07 * 0.07 / 3},
      {R"(["normal", {"sigma": 2}])", 4},
      {"xavier", 1.0 / 675},
      {R"(["xavier", {"rnd_type": "gaussian", "factor_type": "out", "magnitude": 2}])", 2.0 / 900},
      {R"(["msraprelu", {"slope": 1}])", 1.0 / 675}};
  for (const auto& [text, variance] : variances) {
    const std::vector<float> values = InitialValues("w_weight", {100, 50, 3, 3}, text, {.seed = 1});
    const double sum = std::accumulate(values.begin(), values.end(), 0.0);
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    EXPECT_NEAR(sum / values.size(), 0, 0.02 * std::sqrt(variance)) << text;
    EXPECT_NEAR(squares / values.size(), variance, 0.03 * variance) << text;
  }
}

TEST(Initializer, AnUnknownOneNamesItsVariable) {
  for (const char* text : {"fusedrnn", "[1]", "[\"normal\", {\"sigma\": \"x\"}]", "[oops"}) {
    EXPECT_THAT([&] { InitialValues("w", {2, 2}, text, {}); }, FailsWith("'w'", text, "--params"));
  }
}

TEST(Progress, TheBarSaysEverythingAndFitsTheTerminal) {
  const ProgressState state{.epoch = 2,
                            .num_epochs = 4,
                            .step = 50,
                            .num_steps = 100,
                            .score = {.cross_entropy = 3, .correct = 9, .samples = 12},
                            .samples_per_second = 12345.2,
                            .seconds_left = 3725};
  EXPECT_EQ(FormatProgressBar(state, 71),
            "epoch 2/4 [#####     ]  50%  loss 0.250  12345 samples/s  1:02:05 left");
  for (int columns = 0; columns < 200; ++columns) {
    EXPECT_LE(FormatProgressBar(state, columns).size(), columns);
  }
}

class Inspecting : public testing::Test {
 protected:
  std::string Run(const std::vector<std::string>& shapes, bool as_json) {
    std::ostringstream out;
    Inspect(
        {.symbol = folder_.Write("net.json", symbol_.ToJson()), .shapes = shapes, .json = as_json},
        out);
    return out.str();
  }

  test::ScratchFolder folder_;
  Symbol symbol_ = Build("lenet");
};

TEST_F(Inspecting, GivesShapesParametersAndMemory) {
  const json described = json::parse(Run({"data=4,1,28,28"}, true));
  EXPECT_EQ(described["outputs"], json::parse(R"([{"name": "softmax_output", "shape": [4, 10]}])"));
  EXPECT_EQ(described["parameters"], 431080);
  EXPECT_EQ(described["layers"][0]["parameters"], 520);
  EXPECT_GT(described["planned_inference_bytes"], 0);
  EXPECT_GT(described["planned_training_bytes"], described["planned_inference_bytes"]);
  EXPECT_THAT(Run({"data=4,1,28,28"}, false),
              testing::ContainsRegex("conv1 +Convolution +\\(4, 20, 24, 24\\) +520 +2304000\n"));
}

TEST_F(Inspecting, CountsTwoFlopsForEachMultiplyAdd) {
  const auto flops = [this](const Symbol& symbol, const std::vector<std::string>& shapes) {
    symbol_ = symbol;
    return json::parse(Run(shapes, true))["flops"].get<int64_t>();
  };
  // torchvision gives 1.814 billion multiply-adds for its own.
  EXPECT_EQ(flops(Build("resnet18"), {"data=1,3,224,224"}), 3'628'146'688);
  const Symbol data = Symbol::Variable("data");
  const auto layer = [&data](const char* type, const Attributes& settings) {
    return Symbol::Apply(type, "layer", {data}, settings);
  };
  const Attributes window = {{"kernel", "(3, 3)"}, {"num_filter", "6"}, {"num_group", "2"}};
  EXPECT_EQ(flops(layer("Convolution", window), {"data=1,4,5,5"}), 2 * (6 * 3 * 3) * (2 * 9));
  EXPECT_EQ(flops(layer("Deconvolution", window), {"data=1,4,5,5"}), 2 * (4 * 5 * 5) * (3 * 9));
  EXPECT_EQ(flops(layer("batch_dot", {{"transpose_a", "1"}}), {"data=2,3,4", "layer_rhs=2,3,5"}),
            2 * (2 * 4 * 5) * 3);
  EXPECT_EQ(flops(layer("RNN", {{"mode", "gru"}, {"state_size", "5"}, {"num_layers", "2"}}),
                  {"data=7,2,3"}),
            2 * (7 * 2) * (3 * 5) * (3 + 5 + 5 + 5));
}

TEST_F(Inspecting, PlansAsBindingDoesButAllocatesNothing) {
  const ShapeMap shapes = {{"data", {4, 1, 28, 28}}, {"softmax_label", {4}}};
  EXPECT_EQ(json::parse(Run({"data=4,1,28,28"}, true))["planned_training_bytes"],
            Executor::SimpleBind(symbol_, {.shapes = shapes}).planned_bytes());
  symbol_ = Symbol::Apply("FullyConnected", "fc", {Symbol::Variable("data")},
                          {{"num_hidden", "10000000"}, {"no_bias", "1"}});
  EXPECT_EQ(json::parse(Run({"data=1,10000000"}, true))["parameters"], 100'000'000'000'000);
}

TEST_F(Inspecting, ListsLayersWithoutShapes) {
  EXPECT_THAT(Run({}, false), testing::AllOf(HasSubstr("conv2"), HasSubstr("--shape")));
  EXPECT_TRUE(json::parse(Run({}, true))["outputs"][0]["shape"].is_null());
}

TEST_F(Inspecting, RefusesWrongShapes) {
  for (const char* flag : {"data", "data=1,x", "data=0,1", "dta=1,1,28,28"}) {
    EXPECT_THROW(Run({flag}, false), UsageError) << flag;
  }
  EXPECT_THAT([&] { Run({"data=1,1,2,2"}, false); }, FailsWith("conv1"));
}

TEST_F(Inspecting, NamesStayText) {
  symbol_ = Symbol::Apply("Flatten", "a\033[2J", {Symbol::Variable("data")});
  EXPECT_THAT(Run({"data=1,2"}, false), testing::Not(HasSubstr("\033")));
}

}  // namespace
}  // namespace shoal
