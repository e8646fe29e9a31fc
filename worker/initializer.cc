#include "worker/initializer.h"

#include <nlohmann/json.hpp>

#include <array>
#include <cmath>
#include <map>
#include <numbers>

#include <shoal/engine/error.h>
#include <shoal/worker/initialize.h>

#include "data/convert.h"
#include "engine/text.h"
#include "ops/settings.h"
#include "worker/initializer_patterns.h"

namespace shoal {
namespace {

using Values = std::vector<float>;

enum class Distribution { kUniform, kNormal };
enum class Fan { kAverage, kIn, kOut };

// Four values of unit scale.
std::array<float, 4> DrawFour(Distribution distribution, const philox4x32_ctr_t& bits) {
  std::array<float, 4> values{};
  for (int i = 0; i < 4; i += 2) {
    const float first = UniformFromBits(bits.v[i]);
    const float second = UniformFromBits(bits.v[i + 1]);
    if (distribution == Distribution::kUniform) {
      values[i] = 2 * first - 1;
      values[i + 1] = 2 * second - 1;
    } else {  // Box and Muller's transform.
      const float radius = std::sqrt(-2 * std::log(1 - first));
      values[i] = radius * std::cos(2 * std::numbers::pi_v<float> * second);
      values[i + 1] = radius * std::sin(2 * std::numbers::pi_v<float> * second);
    }
  }
  return values;
}

// What is to be filled, and from which random bits.
struct Target {
  const Shape& shape;
  const RandomStream& stream;

  Values Fill(double value) const {
    Require(std::isfinite(static_cast<float>(value)), "its scale or value comes to ", value,
            "; expected a finite number");
    Values values(shape.size(), static_cast<float>(value));
    return values;
  }

  // `scale` is the bound or the standard deviation.
  Values Draw(Distribution distribution, double scale) const {
    Values values = Fill(scale);
    for (size_t start = 0; start < values.size(); start += 4) {
      const uint64_t block = start / 4;
      const std::array<float, 4> drawn = DrawFour(distribution, stream.Bits(block >> 32U, block));
      for (size_t i = 0; i < 4 && start + i < values.size(); ++i) values[start + i] *= drawn[i];
    }
    return values;
  }

  // Xavier's rule divides by how many values feed, or are fed by, one unit.
  Values DrawByFan(Distribution distribution, double magnitude, Fan fan) const {
    Require(shape.ndim() >= 2, "it needs two axes or more, but the shape is ", shape);
    if (shape.size() == 0) return {};
    const auto in = static_cast<double>(shape.Product(1, shape.ndim()));
    const auto out = static_cast<double>(shape[0] * shape.Product(2, shape.ndim()));
    const double divisor = fan == Fan::kAverage ? (in + out) / 2 : (fan == Fan::kIn ? in : out);
    return Draw(distribution, std::sqrt(magnitude / divisor));
  }
};

// The initializers. Their names, settings and defaults are those of mxnet.initializer.

template <int Value>
struct Fixed {
  void Describe(Settings& /*settings*/) {}
  Values Make(const Target& target) const { return target.Fill(Value); }
};

struct Constant {
  std::string value;

  void Describe(Settings& settings) {
    settings.Required("value", value, "A number, or nested lists of one for each element.");
  }

  Values Make(const Target& target) const {
    const nlohmann::json given = nlohmann::json::parse(value);
    if (!given.is_array()) return target.Fill(given.get<double>());
    Values values;
    for (std::vector<const nlohmann::json*> stack = {&given}; !stack.empty();) {
      const nlohmann::json& top = *stack.back();
      stack.pop_back();
      if (!top.is_array()) {
        values.push_back(top.get<float>());
        continue;
      }
      for (size_t i = top.size(); i-- > 0;) stack.push_back(&top[i]);
    }
    Require(std::ssize(values) == target.shape.size(), "it lists ", values.size(),
            " values, but the shape is ", target.shape);
    return values;
  }
};

struct Uniform {
  double scale = 0.07;

  void Describe(Settings& settings) { settings.Optional("scale", scale, "The bound."); }
  Values Make(const Target& target) const { return target.Draw(Distribution::kUniform, scale); }
};

struct Normal {
  double sigma = 0.01;

  void Describe(Settings& settings) { settings.Optional("sigma", sigma, "The deviation."); }
  Values Make(const Target& target) const { return target.Draw(Distribution::kNormal, sigma); }
};

void DescribeFan(Settings& settings, Fan& fan) {
  settings.Choice("factor_type", fan, {"avg", "in", "out"}, "Which fan divides.");
}

struct Xavier {
  Distribution distribution = Distribution::kUniform;
  Fan fan = Fan::kAverage;
  double magnitude = 3;

  void Describe(Settings& settings) {
    settings.Choice("rnd_type", distribution, {"uniform", "gaussian"}, "The distribution.");
    DescribeFan(settings, fan);
    settings.Optional("magnitude", magnitude, "The square of the scale, times the fan.");
  }

  Values Make(const Target& target) const { return target.DrawByFan(distribution, magnitude, fan); }
};

struct MsraPrelu {
  Fan fan = Fan::kAverage;
  double slope = 0.25;

  void Describe(Settings& settings) {
    DescribeFan(settings, fan);
    settings.Optional("slope", slope, "That of the activation below 0.");
  }

  Values Make(const Target& target) const {
    return target.DrawByFan(Distribution::kNormal, 2 / (1 + slope * slope), fan);
  }
};

struct Orthogonal {
  double scale = 1.414;
  Distribution distribution = Distribution::kUniform;

  void Describe(Settings& settings) {
    settings.Optional("scale", scale, "The length of each vector.");
    settings.Choice("rand_type", distribution, {"uniform", "normal"}, "What it starts from.");
  }

  Values Make(const Target& target) const {
    return Orthogonalize(target.Draw(distribution, 1), target.shape, scale);
  }
};

struct Bilinear {
  void Describe(Settings& /*settings*/) {}
  Values Make(const Target& target) const { return BilinearKernels(target.shape); }
};

struct ForgetBias {
  float forget_bias = 1;

  void Describe(Settings& settings) {
    settings.Optional("forget_bias", forget_bias, "That of the forget gate.");
  }

  Values Make(const Target& target) const { return LstmBias(target.shape, forget_bias); }
};

template <class Initializer>
Values Make(const Attributes& settings, const Target& target) {
  Initializer initializer;
  Settings::Read(settings, initializer);
  return initializer.Make(target);
}

Values ByType(const std::string& type, const Attributes& settings, const Target& target) {
  static const std::map<std::string, Values (*)(const Attributes&, const Target&)> makers = {
      {"zero", Make<Fixed<0>>},       {"zeros", Make<Fixed<0>>},
      {"one", Make<Fixed<1>>},        {"ones", Make<Fixed<1>>},
      {"constant", Make<Constant>},   {"uniform", Make<Uniform>},
      {"normal", Make<Normal>},       {"xavier", Make<Xavier>},
      {"msraprelu", Make<MsraPrelu>}, {"orthogonal", Make<Orthogonal>},
      {"bilinear", Make<Bilinear>},   {"lstmbias", Make<ForgetBias>}};
  if (const auto found = makers.find(ToLower(type)); found != makers.end()) {
    return found->second(settings, target);
  }
  std::vector<std::string> names;
  names.reserve(makers.size());
  for (const auto& [name, make] : makers) names.push_back(name);
  Fail("unknown initializer '", type, "'; ", SuggestName(type, names));
}

// The library's own dump recurses without a limit.
bool RequireShallow(int depth, nlohmann::json::parse_event_t /*event*/,
                    nlohmann::json& /*parsed*/) {
  constexpr int kMaxDepth = 64;
  Require(depth <= kMaxDepth, "it is nested more than ", kMaxDepth, " deep");
  return true;
}

Values ByAttribute(const std::string& text, const Target& target) {
  if (!Trim(text).starts_with('[')) return ByType(std::string(Trim(text)), {}, target);
  const nlohmann::json call = nlohmann::json::parse(text, RequireShallow);
  Require(call.size() == 2 && call[0].is_string() && call[1].is_object(),
          R"(expected a name and its settings, such as ["normal", {"sigma": 0.1}])");
  Attributes settings;
  for (const auto& [name, value] : call[1].items()) {
    settings[name] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return ByType(call[0].get<std::string>(), settings, target);
}

Values ByName(const std::string& name, const Target& target) {
  if (name.ends_with("gamma") || name.ends_with("_var")) return target.Fill(1);
  // RNN's packed vector, whose shape does not tell its fans.
  if (name.ends_with("_parameters") && target.shape.ndim() == 1) return Uniform().Make(target);
  if (name.ends_with("bias") || target.shape.ndim() < 2) return target.Fill(0);
  // He's rule, which keeps the variance steady through ReLU layers.
  return target.DrawByFan(Distribution::kUniform, 6, Fan::kIn);
}

Values FirstValues(const std::string& name, const std::string& initializer, const Target& target,
                   const char* remedy) {
  if (initializer.empty()) return ByName(name, target);
  try {
    return ByAttribute(initializer, target);
  } catch (const std::exception& error) {
    Fail("cannot initialise '", name, "' by its __init__, ", initializer, ": ", error.what(),
         remedy);
  }
}

// FNV-1a, since std::hash differs between libraries.
RandomStream StreamOf(const std::string& name, uint64_t seed) {
  uint64_t hash = 0xCBF29CE484222325U;
  for (const unsigned char byte : name) hash = (hash ^ byte) * 0x100000001B3U;
  return {.seed = seed,
          .purpose = RandomPurpose::kInitializer,
          .subject = static_cast<uint32_t>(hash >> 36U),
          .step = static_cast<uint32_t>(hash)};
}

}  // namespace

std::vector<float> InitialValues(const std::string& name, const Shape& shape,
                                 const std::string& initializer, const RandomStream& stream) {
  return FirstValues(name, initializer, {shape, stream},
                     "; change the attribute, or give the weights with --params");
}

void Initialize(const std::string& name, const NDArray& array, const InitializeOptions& options) {
  Require(!array.is_null(), "cannot initialise '", name, "': its array is null");
  const Values values =
      FirstValues(name, options.initializer, {array.shape(), StreamOf(name, options.seed)}, "");
  if (array.dtype() == DType::kFloat32) return array.CopyFrom(values);
  std::vector<std::byte> converted(array.size_bytes());
  try {
    ConvertElements(DType::kFloat32, std::as_bytes(std::span(values)).data(), array.dtype(),
                    converted.data(), array.size());
  } catch (const Error& error) {
    Fail("cannot initialise '", name, "': ", error.what());
  }
  array.CopyFromBytes(converted);
}

}  // namespace shoal
