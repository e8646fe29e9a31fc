#include <nlohmann/json.hpp>

#include <fstream>

#include <shoal/ops/operator_property.h>

#include "graph/layer_list.h"
#include "graph/rewrite.h"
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
  EXPECT_THAT([] { Symbol::FromJson(std::string(1000000, '[')); }, FailsWith("limit of 64 levels"));
  const std::string whole = SmallNetwork().ToJson();
  for (size_t size = 0; size + 1 < whole.size(); size += 17) {
    EXPECT_THAT([&] { Symbol::FromJson(whole.substr(0, size)); },
                FailsWith(StrCat("byte ", size, ": "), "not valid JSON"));
  }
}

TEST(SymbolJson, AllUnsupportedOperatorsAreListedAtOnce) {
  EXPECT_THAT(
      [] {
        Symbol::FromJson(R"({"nodes": [{"op": "null", "name": "x"},
            {"op": "Custom", "name": "a", "inputs": [[0, 0]]},
            {"op": "Flaten", "name": "b", "inputs": [[1, 0]]},
            {"op": "Custom", "name": "c", "inputs": [[2, 1]]}], "heads": [[3, 0]]})");
      },
      FailsWith("2 operators are unsupported", "'Custom' (2 nodes", "'Flaten' (1 node; did you"));
}

TEST(SymbolJson, GraphsPastTheLimitsAreRefused) {
  const auto load = [](const std::string& name, const std::string& node, int copies) {
    std::string nodes = R"({"op": "null", "name": ")" + name + "\"}";
    while (copies-- > 0) nodes += ", " + node;
    return [nodes] { Symbol::FromJson(R"({"heads": [[9, 0]], "nodes": [)" + nodes + "]}"); };
  };
  const std::string split = R"({"op": "split", "name": "s", "inputs": [[0, 0]],
                                "attrs": {"num_outputs": "100000"}})";
  EXPECT_THAT(load("x", split, 11), FailsWith("node 11", "outputs are past the limit"));
  EXPECT_THAT(load(std::string(1025, 'x'), "", 0), FailsWith("node 0", "name of 1025 bytes"));
  EXPECT_THAT(load("x", "", 0), FailsWith("\"heads\"", "node 9"));
  EXPECT_THAT(
      [] {
        Symbol::Variable("x").InferShape({{"x", Shape(std::vector<int64_t>(65, 1))}});
      },
      FailsWith("65 axes"));
}

TEST(SymbolJson, EveryOperatorThatMxnetsProgramsUseExists) {
  std::istringstream names(
      "Activation BatchNorm Concat concat Convolution Dropout Flatten FullyConnected Pooling "
      "elemwise_add _add SoftmaxOutput Softmax LinearRegressionOutput LeakyReLU LRN Reshape tile "
      "_contrib_BilinearResize2D Embedding RNN SliceChannel split SwapAxis transpose sigmoid "
      "elemwise_mul Cast clip identity _copy SpatialTransformer _copyto _set_value _random_normal "
      "_random_uniform argmax_channel norm sqrt Crop sgd_update sgd_mom_update adam_update "
      "rmsprop_update rmspropalex_update signsgd_update signum_update _Greater_Equal _Not_Equal");
  for (std::string name; names >> name;) EXPECT_NO_THROW(OperatorProperty::Create(name)) << name;
  const auto expect_forms = [](const char* before, std::initializer_list<const char*> stems,
                               std::initializer_list<const char*> ends) {
    for (const char* stem : stems) {
      for (const char* end : ends)
        EXPECT_NO_THROW(OperatorProperty::Create(StrCat(before, stem, end)));
    }
  };
  expect_forms("_", {"Plus", "Minus", "Mul", "Div", "Mod", "Power", "Maximum", "Minimum"},
               {"", "Scalar"});
  expect_forms("_R", {"Minus", "Div", "Mod", "Power"}, {"Scalar"});
  expect_forms("_", {"plus", "minus", "mul", "div", "mod"}, {"", "_scalar"});
}

// Returns the number of BatchNorms that are left.
int64_t ExpectFoldingToKeepTheResults(const Symbol& symbol, const ShapeMap& shapes) {
  BoundSymbol bound(symbol, shapes);
  bound.Forward(/*is_train=*/false);
  std::vector<Values> expected;
  for (const NDArray& output : bound.executor.outputs()) expected.push_back(output.ToVector());
  ArrayMap weights = bound.executor.arg_dict();
  weights.insert(bound.executor.aux_dict().begin(), bound.executor.aux_dict().end());
  const Symbol folded = FoldBatchNorm(symbol, weights);
  EXPECT_EQ(folded.ListOutputs(), symbol.ListOutputs());
  BindArrays arrays;
  for (const std::string& name : folded.ListAuxiliaryStates()) {
    arrays.aux_states.insert(weights.extract(name));
  }
  arrays.arguments = weights;
  Executor executor(folded, arrays);
  executor.Forward(false);
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(AllClose(executor.outputs()[i].ToVector(), expected[i], 1e-4));
  }
  return std::ranges::count(ListLayers(folded), "BatchNorm", &LayerInfo::op);
}

TEST(FoldBatchNorm, KeepsTheResultsOfRandomGraphs) {
  for (uint32_t seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    const RandomGraph graph(seed);
    ExpectFoldingToKeepTheResults(graph.symbol, graph.shapes);
  }
}

TEST(FoldBatchNorm, MergesOnlyWhatNothingElseReads) {
  const Symbol data = Symbol::Variable("data");
  const auto left = [](const Symbol& symbol) {
    return ExpectFoldingToKeepTheResults(symbol, {{"data", {2, 4, 4, 4}}});
  };
  const auto norm = [](const Symbol& input, const Attributes& settings = {}) {
    return Symbol::Apply("BatchNorm", "norm", {input}, settings);
  };
  const auto convolve = [](const char* name, const std::vector<Symbol>& inputs, bool no_bias) {
    return Symbol::Apply("Convolution", name, inputs,
                         {{"kernel", "(1, 1)"},
                          {"num_filter", "4"},
                          {"num_group", "2"},
                          {"no_bias", StrCat(no_bias)}});
  };
  const auto dense = [&data](const char* flatten) {
    return Symbol::Apply("FullyConnected", "fc", {data},
                         {{"num_hidden", "4"}, {"flatten", flatten}});
  };
  const Symbol convolution = convolve("conv", {data}, false);
  EXPECT_EQ(left(norm(convolution)), 0);
  EXPECT_EQ(left(norm(convolve("conv", {data}, true), {{"fix_gamma", "0"}, {"eps", "0.5"}})), 0);
  EXPECT_EQ(left(norm(dense("1"))), 0);
  EXPECT_EQ(left(norm(dense("0"), {{"axis", "-1"}})), 0);

  EXPECT_EQ(left(norm(dense("0"))), 1);
  EXPECT_EQ(left(norm(convolution, {{"axis", "2"}})), 1);
  EXPECT_EQ(left(norm(convolution, {{"output_mean_var", "1"}})), 1);
  EXPECT_EQ(left(Symbol::Group({norm(convolution), convolution})), 1);
  EXPECT_EQ(left(convolve("twin", {norm(convolution), Symbol::Variable("conv_weight")}, true)), 1);
}

TEST(SymbolJson, SyncBatchNormIsBatchNorm) {
  const Symbol symbol = Symbol::FromJson(R"({"nodes": [{"op": "null", "name": "x"},
      {"op": "null", "name": "n_gamma"}, {"op": "null", "name": "n_beta"},
      {"op": "_contrib_SyncBatchNorm", "name": "n", "inputs": [[0, 0], [1, 0], [2, 0]],
       "attrs": {"eps": "1e-05", "key": "n_", "ndev": "4"}}], "heads": [[3, 0]]})");
  EXPECT_EQ(symbol.ToJson(),
            Symbol::Apply("BatchNorm", "n", {Symbol::Variable("x")}, {{"eps", "1e-05"}}).ToJson());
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

// Faster than drawing a value for each of a real network's weights.
void FillByRepeating(const NDArray& array, float centre, float spread) {
  static const Values pattern = [] {
    std::mt19937 random(1);
    return SpreadValues(1009, random);
  }();
  Values run = pattern;
  for (float& value : run) value = centre + spread * value;
  array.WaitToWrite();
  for (int64_t at = 0; at < array.size(); at += std::ssize(run)) {
    std::copy_n(run.begin(), std::min(std::ssize(run), array.size() - at),
                array.data<float>() + at);
  }
}

void ExpectBothPassesToRun(const Symbol& symbol, const ShapeMap& shapes,
                           const std::vector<Shape>& output_shapes) {
  Executor executor = Executor::SimpleBind(symbol, {.shapes = shapes});
  for (const auto& [name, array] : executor.arg_dict()) {
    const Shape& shape = array.shape();
    if (name == "data" || name.ends_with("_weight")) {
      FillByRepeating(array, 0, name == "data" ? 1 : 2 / std::sqrt(shape.Product(1, shape.ndim())));
    } else if (!name.ends_with("_label")) {
      FillByRepeating(array, name.ends_with("_bias") || name.ends_with("_parameters") ? 0 : 1, 0.1);
    }
  }
  // Not the outputs themselves, whose gradient through L2Normalization is zero.
  std::vector<NDArray> heads;
  for (const Shape& shape : output_shapes) FillByRepeating(heads.emplace_back(shape), 0, 1);
  executor.Forward(true);
  executor.Backward(heads);
  const auto is_finite = [](float x) { return std::isfinite(x); };
  for (size_t i = 0; i < output_shapes.size(); ++i) {
    EXPECT_EQ(executor.outputs().at(i).shape(), output_shapes[i]);
    EXPECT_TRUE(std::ranges::all_of(executor.outputs()[i].ToVector(), is_finite));
  }
  const std::vector<std::string> names = symbol.ListArguments();
  const auto first =
      std::ranges::find_if(names, [](auto& name) { return name.ends_with("_weight"); });
  const NDArray& gradient = executor.grad_dict().at(*first);
  const auto is_zero = [&] {
    return std::ranges::count(gradient.ToVector(), 0) == gradient.size();
  };
  // In training, a BatchNorm that sees one value for each channel passes no gradient.
  if (is_zero()) {
    executor.Forward(false);
    executor.Backward(heads);
  }
  EXPECT_FALSE(is_zero());
  EXPECT_TRUE(std::ranges::all_of(gradient.ToVector(), is_finite));
}

TEST(SymbolJson, RealFilesOfEveryEraRunForwardAndBackward) {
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
    ExpectBothPassesToRun(symbol, shapes, outputs);
  }
}

}  // namespace
}  // namespace shoal::test
