#include "ops/elementwise.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "ops/simple_property.h"

namespace shoal {
namespace {

BackwardDependency NeedsOf(SlopeFrom from) {
  if (from == SlopeFrom::kFlat) return {};
  BackwardDependency needs{.output_grads = {0}};
  if (from == SlopeFrom::kInput) needs.inputs = {0};
  if (from == SlopeFrom::kOutput) needs.outputs = {0};
  return needs;
}

SlopeFrom SlopeOf(Binary function) {
  if (function >= Binary::kEqual) return SlopeFrom::kFlat;
  return function <= Binary::kSub ? SlopeFrom::kNothing : SlopeFrom::kInput;
}

class EachElement : public SimpleProperty {
 protected:
  explicit EachElement(SlopeFrom from) {
    traits_.needs = NeedsOf(from);
    traits_.same_shape = {0};
    traits_.any_layout = true;
    traits_.forward_inplace = true;
    traits_.backward_inplace = from != SlopeFrom::kFlat;
  }
};

class UnaryProperty final : public EachElement {
 public:
  UnaryProperty(Unary function, SlopeFrom from) : EachElement(from), plan_{function} {
    if (function == Unary::kHardSigmoid) plan_ = {function, 0.2F, 0.5F};
    if (function == Unary::kSmoothL1) plan_.a = 1;
  }

  void Describe(Settings& settings) override {
    if (plan_.function == Unary::kClip) {
      settings.Required("a_min", plan_.a, "The least result.");
      settings.Required("a_max", plan_.b, "The greatest result.");
    } else if (plan_.function == Unary::kHardSigmoid) {
      settings.Optional("alpha", plan_.a, "The slope.");
      settings.Optional("beta", plan_.b, "The value at 0.");
    } else if (plan_.function == Unary::kSmoothL1) {
      settings.Optional("scalar", plan_.a, "The line starts where |x| is 1 / scalar^2.");
    }
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(plan_, setup);
  }

 private:
  UnaryPlan plan_;
};

class ScalarProperty final : public EachElement {
 public:
  ScalarProperty(Binary function, bool reversed)
      : EachElement(function == Binary::kMul || (function == Binary::kDiv && !reversed)
                        ? SlopeFrom::kNothing
                        : SlopeOf(function)),
        plan_{.function = function, .reversed = reversed} {}

  void Describe(Settings& settings) override {
    settings.Optional("scalar", plan_.scalar, "The other operand.");
    settings.Ignored({"is_int"});
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(plan_, setup);
  }

 private:
  ScalarPlan plan_;
};

class BinaryProperty final : public SimpleProperty {
 public:
  BinaryProperty(Binary function, bool broadcasts) : function_(function) {
    traits_.arguments = {"lhs", "rhs"};
    traits_.needs = NeedsOf(SlopeOf(function));
    if (!traits_.needs.inputs.empty()) traits_.needs.inputs = {0, 1};
    traits_.forward_inplace = true;
    traits_.any_layout = !broadcasts;
    if (!broadcasts) traits_.same_shape = {0, 1};
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    const bool lhs_longer = inputs[0].ndim() >= inputs[1].ndim();
    Shape output = inputs[lhs_longer ? 0 : 1];
    const Shape& other = inputs[lhs_longer ? 1 : 0];
    for (int axis = 0; axis < other.ndim(); ++axis) {
      int64_t& extent = output[output.ndim() - other.ndim() + axis];
      Require(extent == other[axis] || extent == 1 || other[axis] == 1, "lhs of shape ", inputs[0],
              " and rhs of shape ", inputs[1], " do not broadcast; counting from the last axis, ",
              "extents must be equal or 1");
      extent = std::max(extent, other[axis]);
    }
    return {output};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    const auto view = [&](int i) {
      return Strided(setup.inputs[i].shape).Broadcast(setup.outputs[0].shape);
    };
    return KernelFor(BinaryPlan{function_, view(0), view(1)}, setup);
  }

 private:
  Binary function_;
};

class LeakyReluProperty final : public EachElement {
 public:
  LeakyReluProperty() : EachElement(SlopeFrom::kInput) {}

  void Describe(Settings& settings) override {
    settings.Choice("act_type", type_, {"leaky", "elu", "selu", "gelu", "prelu", "rrelu"},
                    "prelu learns its slopes, as a second input, gamma; rrelu draws them.");
    settings.Optional("slope", slope_, "For leaky and elu.");
    settings.Optional("lower_bound", random_.lower, "The least slope of rrelu.");
    settings.Optional("upper_bound", random_.upper, "The greatest slope of rrelu.");
  }

  void Complete() override {
    if (type_ == Type::kPrelu) {
      traits_ = {.arguments = {"data", "gamma"},
                 .needs = {.output_grads = {0}, .inputs = {0, 1}},
                 .same_shape = {0}};
    } else if (type_ == Type::kRrelu) {
      traits_ = {.needs = {{0}, {0}, {1}}, .same_shape = {0}, .random = true};
      AddHiddenOutput("mask");
    }
  }

  void InferPartly(OperandShapes& shapes) const override {
    const Shape& data = shapes.inputs[0];
    if (type_ == Type::kRrelu) shapes.outputs[1] = data;
    if (type_ == Type::kPrelu && shapes.inputs[1].ndim() <= 1 && data.ndim() > 1 &&
        !shapes.inputs[1].known()) {
      shapes.inputs[1] = {data[1]};
    }
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    if (type_ == Type::kPrelu) SlopesOf(inputs);
    return {};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    if (type_ == Type::kRrelu) return KernelFor(random_, setup);
    if (type_ == Type::kPrelu) {
      const Shapes inputs = ShapesOf(setup.inputs);
      return KernelFor(BinaryPlan{Binary::kPrelu, Strided(inputs[0]), SlopesOf(inputs)}, setup);
    }
    const std::array plans = {UnaryPlan{Unary::kLeaky, slope_}, UnaryPlan{Unary::kElu, slope_, 1},
                              UnaryPlan{Unary::kElu, 1.6732632424F, 1.0507009874F},
                              UnaryPlan{Unary::kGelu}};
    return KernelFor(plans.at(static_cast<size_t>(type_)), setup);
  }

 private:
  enum class Type { kLeaky, kElu, kSelu, kGelu, kPrelu, kRrelu };

  // gamma's axes are those of the data from the channels on, unless it has them all.
  static Strided SlopesOf(const Shapes& inputs) {
    std::vector<int64_t> dims = inputs[1].dims();
    if (std::ssize(dims) < inputs[0].ndim()) dims.insert(dims.begin(), 1);
    dims.resize(std::max<size_t>(dims.size(), inputs[0].ndim()), 1);
    return Strided(Shape(dims)).Broadcast(inputs[0]);
  }

  Type type_ = Type::kLeaky;
  float slope_ = 0.25;
  RandomLeakPlan random_{0.125F, 0.334F};
};

class WhereProperty final : public SimpleProperty {
 public:
  WhereProperty() {
    traits_ = {.arguments = {"condition", "x", "y"},
               .needs = {.output_grads = {0}, .inputs = {0}},
               .same_shape = {1, 2},
               .inputs_of_any_type = {0}};
  }

  void InferPartly(OperandShapes& shapes) const override {
    if (shapes.inputs[0].ndim() > 1) UnifyShapes("condition", shapes.outputs[0], shapes.inputs[0]);
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    Require(inputs[0][0] == inputs[1][0], "condition has shape ", inputs[0], "; expected x's, ",
            inputs[1], ", or one element for each of its rows");
    return {};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(WherePlan{setup.inputs[1].shape.size() / setup.inputs[0].shape.size()}, setup);
  }
};

class SumProperty final : public SimpleProperty {
 public:
  SumProperty() { traits_ = {.input_count_setting = "num_args", .any_layout = true}; }

  void Describe(Settings& settings) override {
    settings.Required("num_args", count_, "The number of inputs.");
  }

  void Complete() override {
    NumberArguments(count_);
    traits_.same_shape.resize(count_);
    std::iota(traits_.same_shape.begin(), traits_.same_shape.end(), 0);
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(SumPlan{}, setup);
  }

 private:
  int64_t count_ = 0;
};

class CastProperty final : public SimpleProperty {
 public:
  void Describe(Settings& settings) override {
    settings.Required("dtype", dtype_, "The new type.");
  }

  void Complete() override { traits_ = {.same_shape = {0}, .output_types = {{0, dtype_}}}; }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(CastPlan{}, setup);
  }

 private:
  DType dtype_ = DType::kFloat32;
};

struct BinaryNames {
  Binary function;
  const char* help;
  std::string stem;
  std::string old;  // As in _Maximum and _MaximumScalar.
};

void DefineBinary(Registry& registry, const BinaryNames& names) {
  const auto& [function, help, stem, old] = names;
  const std::string short_stem =
      function == Binary::kSub ? "sub" : (function == Binary::kAdd ? "add" : stem);
  std::vector<std::string> same = {"_" + stem, "_" + old};
  // Where that has two words, MXNet parts them: _Greater_Equal, but _GreaterEqualScalar.
  if (const size_t gap = stem.find('_'); gap != std::string::npos) {
    same.back().insert(gap + 1, "_");
  }
  if (function <= Binary::kDiv) same.insert(same.begin(), "elemwise_" + short_stem);
  std::vector<std::string> broadcast = {"broadcast_" + short_stem};
  if (short_stem != stem) {
    same.push_back("_" + short_stem);
    broadcast.push_back("broadcast_" + stem);
  }
  // elemwise_add has a family of its own, which works in 16 bits too.
  if (function != Binary::kAdd) Define<BinaryProperty>(registry, same, help, function, false);
  Define<BinaryProperty>(registry, broadcast, help, function, true);
  Define<ScalarProperty>(registry, {"_" + stem + "_scalar", "_" + old + "Scalar"}, help, function,
                         false);
  if (function == Binary::kSub || (function >= Binary::kDiv && function <= Binary::kPower)) {
    Define<ScalarProperty>(registry, {"_r" + stem + "_scalar", "_R" + old + "Scalar"}, help,
                           function, true);
  }
}

}  // namespace

void RegisterElementwise(Registry& registry) {
  struct Row {
    Unary function;
    const char* name;
    SlopeFrom from;
    const char* help;
  };
#define SHOAL_ROW(enumerator, name, from, value, slope, help) \
  Row{Unary::enumerator, name, SlopeFrom::from, help},
  for (const Row& row : {SHOAL_UNARY_FUNCTIONS(SHOAL_ROW)}) {
    if (row.name == nullptr) continue;
    Define<UnaryProperty>(registry, {row.name}, row.help, row.function, row.from);
  }
#undef SHOAL_ROW

  using enum Binary;
  for (const BinaryNames& names : std::vector<BinaryNames>{
           {kAdd, "The sum.", "plus", "Plus"},
           {kSub, "The difference.", "minus", "Minus"},
           {kMul, "The product.", "mul", "Mul"},
           {kDiv, "The quotient.", "div", "Div"},
           {kMod, "The remainder, with the divisor's sign.", "mod", "Mod"},
           {kPower, "The first operand to the power of the second.", "power", "Power"},
           {kMaximum, "The greater.", "maximum", "Maximum"},
           {kMinimum, "The lesser.", "minimum", "Minimum"},
           {kHypot, "The root of the sum of the squares.", "hypot", "Hypot"},
           {kEqual, "==, as 1 or 0.", "equal", "Equal"},
           {kNotEqual, "!=, as 1 or 0.", "not_equal", "NotEqual"},
           {kGreater, ">, as 1 or 0.", "greater", "Greater"},
           {kGreaterEqual, ">=, as 1 or 0.", "greater_equal", "GreaterEqual"},
           {kLesser, "<, as 1 or 0.", "lesser", "Lesser"},
           {kLesserEqual, "<=, as 1 or 0.", "lesser_equal", "LesserEqual"},
           {kLogicalAnd, "1 where neither is 0.", "logical_and", "LogicalAnd"},
           {kLogicalOr, "1 where either is not 0.", "logical_or", "LogicalOr"},
           {kLogicalXor, "1 where just one is 0.", "logical_xor", "LogicalXor"}}) {
    DefineBinary(registry, names);
  }
  Define<LeakyReluProperty>(registry, {"LeakyReLU"}, "ReLU's relatives that pass negative values.");
  Define<WhereProperty>(registry, {"where"}, "x where the condition is not 0, and else y.");
  Define<SumProperty>(registry, {"add_n", "ElementWiseSum"}, "The sum of arrays of one shape.");
  Define<CastProperty>(registry, {"Cast", "cast"}, "Converts the elements to another type.");
}

}  // namespace shoal
