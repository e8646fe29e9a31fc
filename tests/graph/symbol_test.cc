#include <nlohmann/json.hpp>

#include <fstream>

#include "support/bound_symbol.h"
#include "support/expect.h"
#include "support/random_graph.h"

namespace shoal::test {
namespace {

using testing::ElementsAre;

Symbol SmallNetwork() {
  const Symbol dense =
      Symbol::Apply("FullyConnected", "fc", {Symbol::Variable("data")},
                    {{"num_hidden", "3"}, {"weight_lr_mult", "2"}, {"ctx_group", "a"}});
  return Symbol::Apply("SoftmaxOutput", "softmax", {Symbol::Apply("BatchNorm", "bn", {dense})});
}

TEST(Symbol, ListsNamesAsMxnetDoes) {
  const Symbol symbol = SmallNetwork();
  EXPECT_THAT(symbol.ListArguments(),
              ElementsAre("data", "fc_weight", "fc_bias", "bn_gamma", "bn_beta", "softmax_label"));
  EXPECT_THAT(symbol.ListAuxiliaryStates(), ElementsAre("bn_moving_mean", "bn_moving_var"));
  EXPECT_THAT(symbol.ListOutputs(), ElementsAre("softmax_output"));
  EXPECT_THAT(symbol.GetInternals().GetOutput("fc_output").ListArguments(),
              ElementsAre("data", "fc_weight", "fc_bias"));
  EXPECT_EQ(symbol.ListVariableAttributes().at("fc_weight"),
            Attributes({{"__ctx_group__", "a"}, {"__lr_mult__", "2"}}));
}

TEST(Symbol, InfersShapesInBothDirections) {
  const Symbol dense =
      Symbol::Apply("FullyConnected", "fc", {Symbol::Variable("data", {{"__shape__", "(0, 7)"}})},
                    {{"num_hidden", "3"}});
  const Symbol sum = Symbol::Apply("elemwise_add", "sum", {dense, Symbol::Variable("other")});
  EXPECT_THAT(sum.InferShape({{"other", {5, 0}}}).arguments,
              ElementsAre(Shape{5, 7}, Shape{3, 7}, Shape{3}, Shape{5, 3}));
  EXPECT_THAT([&] { sum.InferShape({}); }, FailsWith("cannot infer", "'data'"));
  EXPECT_THAT([&] { sum.InferShape({{"other", {5, 4}}}); }, FailsWith("'sum'", "(5, 4)"));
  EXPECT_THAT([&] { sum.InferShape({{"date", {5, 7}}}); }, FailsWith("did you mean 'data'"));
}

TEST(Symbol, InfersTypes) {
  EXPECT_THAT(SmallNetwork().InferType({}).arguments, testing::Each(DType::kFloat32));
  EXPECT_THAT(SmallNetwork().InferType({{"fc_bias", DType::kFloat64}}).outputs,
              ElementsAre(DType::kFloat64));
  EXPECT_THAT(
      [] {
        SmallNetwork().InferType({{"data", DType::kFloat32}, {"fc_bias", DType::kInt32}});
      },
      FailsWith("'fc'", "float32", "int32"));
}

TEST(Symbol, ALongChainNeedsNoDeepStack) {
  Symbol chain = Symbol::Variable("data");
  for (int i = 0; i < 100000; ++i) chain = Symbol::Apply("Flatten", "f", {chain});
  EXPECT_THAT(chain.InferShape({{"data", {2, 3}}}).outputs, ElementsAre(Shape{2, 3}));
}

TEST(SymbolJson, RoundTripsKeepTheResults) {
  for (uint32_t seed = 0; seed < 5; ++seed) {
    const RandomGraph graph(seed);
    const Symbol loaded = Symbol::FromJson(graph.symbol.ToJson());
    EXPECT_EQ(loaded.ToJson(), graph.symbol.ToJson());
    EXPECT_EQ(BoundSymbol(loaded, graph.shapes).Forward(),
              BoundSymbol(graph.symbol, graph.shapes).Forward());
  }
  EXPECT_EQ(Symbol::FromJson(SmallNetwork().ToJson()).ListVariableAttributes(),
            SmallNetwork().ListVariableAttributes());
}

TEST(SymbolJson, BadFilesNameTheCause) {
  const auto load = [](const std::string& node) {
    return [node] {
      Symbol::FromJson(R"({"nodes": [{"op": "null", "name": "x"}, )" + node +
                       R"(], "heads": [[1, 0]]})");
    };
  };
  EXPECT_THAT(load(R"({"op": "Flatten", "name": "f", "inputs": [[1, 0]]})"),
              FailsWith("node 1", "cycle"));
  EXPECT_THAT(load(R"({"op": "Flatten", "name": "f", "inputs": [[0, 1]]})"),
              FailsWith("output 1 of 'x'"));
  EXPECT_THAT(load(R"({"op": "Flatten", "name": "f", "inputs": [[-1, 0]]})"),
              FailsWith("[node, output]"));
  EXPECT_THAT(load(R"({"op": "Flatten", "name": "f", "inputs": []})"), FailsWith("takes 1 inputs"));
  EXPECT_THAT(load(R"({"op": "Flatten", "inputs": []})"), FailsWith("\"name\""));
  EXPECT_THAT(load(R"({"op": "Warp", "name": "f", "inputs": []})"),
              FailsWith("unknown operator 'Warp'"));
  EXPECT_THAT([] { Symbol::FromJson(std::string(1000000, '[')); }, FailsWith("not valid JSON"));
  const std::string whole = SmallNetwork().ToJson();
  for (size_t size = 0; size + 1 < whole.size(); size += 17) {
    EXPECT_THAT([&] { Symbol::FromJson(whole.substr(0, size)); }, FailsWith("not valid JSON"));
  }
}

TEST(SymbolJson, AnAxisOfMinusOneOnceMeantTheWholeArray) {
  const auto shape_of = [](const std::string& version) {
    const Symbol symbol = Symbol::FromJson(R"({"nodes": [{"op": "null", "name": "x"},
        {"op": "argmax", "name": "best", "attr": {"axis": "-1"}, "inputs": [[0, 0]]}],
        "heads": [[1, 0]])" + version + "}");
    return symbol.InferShape({{"x", {2, 3}}}).outputs[0];
  };
  EXPECT_EQ(shape_of(""), Shape{1});
  EXPECT_EQ(shape_of(R"(, "attrs": {"mxnet_version": ["int", 904]})"), Shape{1});
  EXPECT_EQ(shape_of(R"(, "attrs": {"mxnet_version": ["int", 905]})"), Shape{2});
  EXPECT_THAT([&] { shape_of(R"(, "attrs": {"mxnet_version": 905})"); },
              FailsWith("mxnet_version"));
}

TEST(SymbolJson, RealFilesOfEveryEraInferTheirShapesAndBind) {
  if (!std::filesystem::exists(SharedData("shapes.json")))
    GTEST_SKIP() << "the shared data is absent";
  const auto expected = nlohmann::json::parse(std::ifstream(SharedData("shapes.json")));
  for (const auto& file : expected.items()) {
    SCOPED_TRACE(file.key());
    ShapeMap shapes;
    for (const auto& input : file.value()["inputs"].items()) {
      shapes[input.key()] = Shape(input.value().get<std::vector<int64_t>>());
    }
    std::vector<Shape> outputs;
    for (const auto& dims : file.value()["outputs"]) {
      outputs.emplace_back(dims.get<std::vector<int64_t>>());
    }
    const Symbol symbol = Symbol::FromJson(StrCat(std::ifstream(SharedData(file.key())).rdbuf()));
    EXPECT_EQ(symbol.InferShape(shapes).outputs, outputs);
    Executor executor =
        Executor::SimpleBind(symbol, {.shapes = shapes, .request = OpRequest::kNull});
    executor.Forward(false);
    executor.engine().WaitForAll();
    EXPECT_EQ(executor.outputs().back().shape(), outputs.back());
  }
}

}  // namespace
}  // namespace shoal::test
