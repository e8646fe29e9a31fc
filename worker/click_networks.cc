#include "worker/click_networks.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "net/messages.h"
#include "worker/network_parts.h"

namespace shoal {
namespace {

constexpr const char* kWidthTag = "__table_width__";
constexpr const char* kNumbersTag = "__numbers__";
constexpr const char* kCategoriesTag = "__categories__";
constexpr const char* kFieldsTag = "__fields__";

Symbol Rows(const ClickSpec& spec) {
  return Symbol::Variable(kRowsInput, {{kWidthTag, StrCat(spec.width)},
                                       {kNumbersTag, StrCat(spec.layout.numbers)},
                                       {kCategoriesTag, StrCat(spec.layout.categories)},
                                       {kFieldsTag, spec.has_fields ? "1" : "0"}});
}

// Each sample's sum of rows times values.
Symbol Pool(const std::string& name, const Symbol& rows, const Symbol& scales) {
  return Symbol::Apply(
      "EmbeddingBag", name,
      {Symbol::Variable(kPlacesInput), Symbol::Variable(kOffsetsInput), rows, scales},
      {{"use_scales", "True"}});
}

Symbol Square(const std::string& name, const Symbol& input) {
  return Symbol::Apply("square", name, {input});
}

Symbol Columns(const std::string& name, const Symbol& input, int64_t begin, int64_t end) {
  return Symbol::Apply("slice_axis", name, {input},
                       {{"axis", "1"}, {"begin", StrCat(begin)}, {"end", StrCat(end)}});
}

Symbol ReluLayer(const std::string& name, const Symbol& input, int64_t units) {
  return Relu(name + "_relu", Dense(name, {input}, units));
}

Symbol Join(const std::string& name, const std::vector<Symbol>& inputs) {
  return Symbol::Apply("Concat", name, inputs, {{"dim", "1"}, {"num_args", StrCat(inputs.size())}});
}

Symbol Reshape(const std::string& name, const Symbol& input, const Shape& shape) {
  return Symbol::Apply("Reshape", name, {input}, {{"shape", StrCat(shape)}});
}

Symbol ClickLoss(const Symbol& logit) {
  return Symbol::Apply("LogisticRegressionOutput", "click",
                       {logit, Symbol::Variable(kLabelsInput)});
}

Symbol WithBias(const Symbol& logit) {
  const Symbol bias = Symbol::Variable("logit_bias", {{"__shape__", "(1,1)"}});
  return Symbol::Apply("broadcast_add", "logit", {logit, bias});
}

Symbol Linear(const ClickSizes& /*sizes*/, const ClickLayout& layout) {
  return ClickLoss(WithBias(Pool("sum", Rows({1, layout}), Symbol::Variable(kScalesInput))));
}

// A row is an id's own weight, and then its factors. The products of all pairs of ids add up to
// half of the square of the sum, less the sum of the squares.
Symbol FactorizationMachine(const ClickSizes& sizes, const ClickLayout& layout) {
  const int64_t width = 1 + sizes.num_embed;
  const Symbol rows = Rows({width, layout});
  const Symbol scales = Symbol::Variable(kScalesInput);
  const Symbol sum = Pool("sum", rows, scales);
  const Symbol squares =
      Pool("squares", Square("row_square", rows), Square("scale_square", scales));
  const Symbol twice = Symbol::Apply("elemwise_sub", "twice", {Square("sum_square", sum), squares});
  const Symbol pairs = Symbol::Apply("sum", "pairs", {Columns("factors", twice, 1, width)},
                                     {{"axis", "1"}, {"keepdims", "True"}});
  const Symbol half = Symbol::Apply("_mul_scalar", "half", {pairs}, {{"scalar", "0.5"}});
  return ClickLoss(
      WithBias(Symbol::Apply("elemwise_add", "both", {Columns("linear", sum, 0, 1), half})));
}

// The numbers pass through layers of their own to one more vector. The top layers see that, and
// the dot products of all the vectors.
Symbol Dlrm(const ClickSizes& sizes, const ClickLayout& layout) {
  Require(layout.categories > 0, "dlrm needs columns with categories, as in Criteo's TSV; for ",
          layout.columns() == 0 ? "LibSVM" : "numbers alone", ", use linear or fm");
  const int64_t width = sizes.num_embed;
  Symbol vectors = Reshape("fields", Rows({width, layout, true}), {-1, layout.categories * width});
  Symbol bottom;
  if (layout.numbers > 0) {
    bottom = ReluLayer(
        "bottom2", ReluLayer("bottom1", Symbol::Variable(kNumbersInput), sizes.num_hidden), width);
    vectors = Join("all_fields", {bottom, vectors});
  }
  const Symbol stack = Reshape("stack", vectors, {0, -1, width});
  const Symbol dots = Symbol::Apply("batch_dot", "dots", {stack, stack}, {{"transpose_b", "True"}});
  Symbol features = Symbol::Apply("Flatten", "flat_dots", {dots});
  if (layout.numbers > 0) features = Join("features", {bottom, features});
  const Symbol top =
      ReluLayer("top2", ReluLayer("top1", features, sizes.num_hidden), sizes.num_hidden);
  return ClickLoss(Dense("logit", {top}, 1));
}

}  // namespace

const std::vector<ClickNetwork>& ListClickNetworks() {
  static const std::vector<ClickNetwork> networks = {
      {"linear", {}, 0.1, 0, Linear},
      {"fm", {.num_embed = 8}, 0.05, 0.01F, FactorizationMachine},
      {"dlrm", {.num_embed = 16, .num_hidden = 128}, 0.02, 0.05F, Dlrm},
  };
  return networks;
}

const ClickNetwork* FindClickNetwork(const std::string& name) {
  const std::vector<ClickNetwork>& networks = ListClickNetworks();
  const auto found = std::ranges::find(networks, name, &ClickNetwork::name);
  return found == networks.end() ? nullptr : &*found;
}

std::optional<ClickSpec> ClickSpecOf(const Symbol& symbol) {
  const Attributes tags = symbol.ListVariableAttributes()[kRowsInput];
  if (!tags.contains(kWidthTag)) return std::nullopt;
  const auto read = [&tags](const char* key, int64_t least) {
    return ReadTag(kRowsInput, tags, key, least, protocol::kMaxRowWidth);
  };
  const bool has_fields = read(kFieldsTag, 0) > 0;
  return ClickSpec{read(kWidthTag, 1),
                   {read(kNumbersTag, 0), read(kCategoriesTag, has_fields ? 1 : 0)},
                   has_fields};
}

Model MakeClickModel(Symbol symbol, const ClickSpec& spec) {
  return Model::OfInputs(std::move(symbol), kRowsInput, [spec](int64_t samples, int64_t capacity) {
    capacity = spec.has_fields ? samples * spec.layout.categories : std::max<int64_t>(1, capacity);
    ShapeMap shapes = {{kRowsInput, {capacity, spec.width}}, {kLabelsInput, {samples, 1}}};
    if (!spec.has_fields) {
      shapes.insert(
          {{kPlacesInput, {capacity}}, {kOffsetsInput, {samples + 1}}, {kScalesInput, {capacity}}});
    } else if (spec.layout.numbers > 0) {
      shapes[kNumbersInput] = {samples, spec.layout.numbers};
    }
    return shapes;
  });
}

}  // namespace shoal
