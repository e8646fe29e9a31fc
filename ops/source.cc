// Operators that make values: constants, ranges and random numbers.
#include "ops/source.h"

#include <array>
#include <cmath>

#include "ops/simple_property.h"

namespace shoal {
namespace {

using Law = RandomPlan::Law;

// Extents that `shape_` leaves 0, or all of them, follow from what uses the output.
class Source : public SimpleProperty {
 protected:
  void DescribeType(Settings& settings) {
    settings.Optional("dtype", dtype_, "The type of the output.");
    settings.Ignored({"ctx"});
  }

  void Describe(Settings& settings) override {
    settings.Optional("shape", shape_, "An extent of 0 is inferred.");
    DescribeType(settings);
  }

  void Complete() override {
    traits_ = {.arguments = {}, .needs = {}, .output_types = {{0, dtype_}}};
  }

  Shapes OutputShapes(const Shapes& /*inputs*/) const override { return {shape_}; }

  Shape shape_;
  DType dtype_ = DType::kFloat32;
};

class Fill final : public Source {
 public:
  Fill(double value, const char* setting) : value_(value), setting_(setting) {}

 private:
  void Describe(Settings& settings) override {
    // First, since mxnet-cpp's programs give that of _set_value by position.
    if (setting_ != nullptr) settings.Required(setting_, value_, "Every element.");
    Source::Describe(settings);
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(FillPlan{value_}, setup);
  }

  double value_;
  const char* setting_;
};

class FillLike final : public SimpleProperty {
 public:
  explicit FillLike(double value) : value_(value) { traits_ = {.needs = {}, .same_shape = {0}}; }

 private:
  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(FillPlan{value_}, setup);
  }

  double value_;
};

class Range final : public Source {
  void Describe(Settings& settings) override {
    settings.Required("start", plan_.start, "The first value; without stop, the stop after 0.");
    settings.Optional("stop", stop_, "The first value that is left out.");
    settings.Optional("step", plan_.step, "The distance between values.");
    settings.Optional("repeat", plan_.repeat, "The copies of each.");
    settings.Optional("infer_range", infers_, "Without stop, takes the length from what uses it.");
    DescribeType(settings);
  }

  void Complete() override {
    Source::Complete();
    Require(plan_.repeat > 0, "repeat is ", plan_.repeat, "; expected at least 1");
    if (infers_ && !stop_) return;
    if (!stop_) stop_ = std::exchange(plan_.start, 0);
    const double count = std::ceil((*stop_ - plan_.start) / plan_.step);
    Require(count >= 1 && count < 0x1p56, "the range from ", plan_.start, " to ", *stop_,
            " in steps of ", plan_.step, " is empty or endless");
    shape_ = {Shape{static_cast<int64_t>(count), plan_.repeat}.size()};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(plan_, setup);
  }

  FillPlan plan_{.step = 1};
  std::optional<double> stop_;
  bool infers_ = false;
};

class Eye final : public Source {
  void Describe(Settings& settings) override {
    settings.Required("N", rows_, "The rows.");
    settings.Optional("M", plan_.columns, "The columns; N if 0.");
    settings.Optional("k", plan_.diagonal, "How far the ones lie above the main diagonal.");
    DescribeType(settings);
  }

  void Complete() override {
    Source::Complete();
    if (plan_.columns == 0) plan_.columns = rows_;
    shape_ = {rows_, plan_.columns};
    Require(shape_.known(), "N is ", rows_, " and M ", plan_.columns, "; expected at least 1");
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(plan_, setup);
  }

  int64_t rows_ = 0;
  EyePlan plan_{};
};

struct LawNames {
  RandomPlan plan;  // With the defaults.
  std::string name;
  const char* help;
  std::vector<std::string> settings;
  std::vector<std::string> inputs;
};

void CheckLaw(const LawNames& names, const RandomPlan& plan) {
  const auto [law, a, b] = plan;
  bool valid = a > 0 && b > 0;
  if (law == Law::kUniform) valid = a <= b;
  if (law == Law::kInteger)
    valid = a < b && a == std::floor(a) && b == std::floor(b) && -a <= 0x1p53 && b <= 0x1p53;
  if (law == Law::kNormal) valid = b >= 0;
  if (law == Law::kPoisson || law == Law::kGeneralizedNegativeBinomial) valid = a >= 0 && b >= 0;
  if (law == Law::kNegativeBinomial) valid = valid && b <= 1;
  Require(valid && std::isfinite(a) && std::isfinite(b), "there is no ", names.name,
          " distribution with ", names.settings[0], " ", a,
          names.settings.size() > 1 ? StrCat(" and ", names.settings[1], " ", b) : "");
}

class Random final : public Source {
 public:
  explicit Random(LawNames names) : names_(std::move(names)), plan_(names_.plan) {
    if (plan_.law == Law::kInteger) dtype_ = DType::kInt32;
  }

 private:
  void Describe(Settings& settings) override {
    const std::array fields = {&plan_.a, &plan_.b};
    for (size_t i = 0; i < names_.settings.size(); ++i) {
      const char* help = i == 0 ? "The first parameter." : "The second.";
      if (plan_.law == Law::kInteger) {
        settings.Required(names_.settings[i].c_str(), *fields.at(i), help);
      } else {
        settings.Optional(names_.settings[i].c_str(), *fields.at(i), help);
      }
    }
    Source::Describe(settings);
  }

  void Complete() override {
    Source::Complete();
    CheckLaw(names_, plan_);
    traits_.random = true;
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(plan_, setup);
  }

  LawNames names_;
  RandomPlan plan_;
};

Shape Followed(std::vector<int64_t> dims, const Shape& more) {
  dims.insert(dims.end(), more.dims().begin(), more.dims().end());
  return ShapeOrOne(dims);
}

class Sample final : public SimpleProperty {
 public:
  explicit Sample(const LawNames& names) : plan_(names.plan) {
    traits_ = {.arguments = names.inputs, .needs = {}, .random = true};
  }

 private:
  void Describe(Settings& settings) override {
    settings.Optional("shape", shape_, "Of the draws for each element of the inputs.");
    settings.Optional("dtype", dtype_, "The type of the output.");
  }

  void Complete() override { traits_.output_types[0] = dtype_; }

  void InferPartly(OperandShapes& shapes) const override {
    UnifyShapes(traits_.arguments.back(), shapes.inputs.front(), shapes.inputs.back());
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    return {Followed(inputs[0].dims(), shape_)};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(plan_, setup);
  }

  RandomPlan plan_;
  Shape shape_;
  DType dtype_ = DType::kFloat32;
};

class Multinomial final : public SimpleProperty {
  void Describe(Settings& settings) override {
    settings.Optional("shape", shape_, "Of the draws from each distribution.");
    settings.Optional("get_prob", gives_chances_, "Also gives the logarithms of their chances.");
    settings.Optional("dtype", dtype_, "The type of the indices.");
  }

  void Complete() override {
    traits_ = {.needs = {}, .output_types = {{0, dtype_}}, .random = true};
    if (!gives_chances_) return;
    traits_.outputs = {"output0", "output1"};
    traits_.needs = {{1}, {0}, {0}};
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    return Shapes(NumOutputs(),
                  Followed({inputs[0].dims().begin(), inputs[0].dims().end() - 1}, shape_));
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(
        MultinomialPlan{setup.inputs[0].shape.dims().back(), shape_.Product(0, shape_.ndim())},
        setup);
  }

  Shape shape_;
  bool gives_chances_ = false;
  DType dtype_ = DType::kInt32;
};

class Shuffle final : public SimpleProperty {
 public:
  Shuffle() { traits_ = {.needs = {}, .same_shape = {0}, .random = true}; }

 private:
  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(ShufflePlan{}, setup);
  }
};

}  // namespace

void RegisterSource(Registry& registry) {
  const char* none = nullptr;
  Define<Fill>(registry, {"_zeros"}, "Zeros.", 0.0, none);
  Define<Fill>(registry, {"_ones"}, "Ones.", 1.0, none);
  Define<Fill>(registry, {"_full"}, "One value throughout.", 0.0, "value");
  Define<Fill>(registry, {"_set_value"}, "One value throughout a given output.", 0.0, "src");
  Define<FillLike>(registry, {"zeros_like"}, "Zeros, in the input's shape and type.", 0.0);
  Define<FillLike>(registry, {"ones_like"}, "Ones, in the input's shape and type.", 1.0);
  Define<Range>(registry, {"_arange"}, "Evenly spaced values.");
  Define<Eye>(registry, {"_eye"}, "A matrix with ones on a diagonal.");

  for (const LawNames& law : std::vector<LawNames>{
           {{Law::kUniform, 0, 1},
            "uniform",
            "Uniform in [low, high).",
            {"low", "high"},
            {"low", "high"}},
           {{Law::kNormal, 0, 1},
            "normal",
            "Normal, by mean and standard deviation.",
            {"loc", "scale"},
            {"mu", "sigma"}},
           {{Law::kExponential, 1, 1}, "exponential", "Exponential, by rate.", {"lam"}, {"lam"}},
           {{Law::kGamma, 1, 1},
            "gamma",
            "Gamma, by shape and scale.",
            {"alpha", "beta"},
            {"alpha", "beta"}},
           {{Law::kPoisson, 1, 1}, "poisson", "Poisson, by mean.", {"lam"}, {"lam"}},
           {{Law::kNegativeBinomial, 1, 1},
            "negative_binomial",
            "Failures before k successes of chance p.",
            {"k", "p"},
            {"k", "p"}},
           {{Law::kGeneralizedNegativeBinomial, 1, 1},
            "generalized_negative_binomial",
            "Negative binomial, by mean and dispersion.",
            {"mu", "alpha"},
            {"mu", "alpha"}},
           {{Law::kInteger, 0, 0},
            "randint",
            "Whole numbers in [low, high).",
            {"low", "high"},
            {}}}) {
    std::vector<std::string> names = {"_random_" + law.name, "random_" + law.name};
    if (law.plan.law <= Law::kNormal) names.push_back(law.name);
    Define<Random>(registry, names, law.help, law);
    if (law.inputs.empty()) continue;
    Define<Sample>(registry, {"_sample_" + law.name, "sample_" + law.name}, law.help, law);
  }
  Define<Multinomial>(registry, {"_sample_multinomial", "sample_multinomial"},
                      "Indices, with the chances along the last axis.");
  Define<Shuffle>(registry, {"_shuffle", "shuffle"}, "The rows in random order.");
}

}  // namespace shoal
