#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>

#include <shoal/graph/executor.h>

namespace shoal::test {

using Values = std::vector<float>;

// Distinct values in (-1, 1) in random order, none near 0 or another, so that a small change moves
// none across a ReLU's kink or a maximum.
inline Values SpreadValues(int64_t count, std::mt19937& random) {
  Values values(count);
  const auto even_count = static_cast<float>(count + count % 2);
  for (int64_t i = 0; i < count; ++i) values[i] = (2 * static_cast<float>(i) + 1) / even_count - 1;
  std::shuffle(values.begin(), values.end(), random);
  return values;
}

// Within `tolerance`, absolute plus relative.
inline testing::AssertionResult AllClose(const Values& actual, const Values& expected,
                                         double tolerance = 1e-5) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " values, expected " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= tolerance * (1 + std::abs(expected[i]))) continue;
    return testing::AssertionFailure() << "element " << i << " of " << actual.size() << " is "
                                       << actual[i] << ", expected " << expected[i];
  }
  return testing::AssertionSuccess();
}

// An executor with seeded values in all its arrays, and head gradients for it. Everything but the
// labels has a gradient.
class BoundSymbol {
 public:
  BoundSymbol(const Symbol& symbol, const ShapeMap& shapes, const BindOptions& options = {},
              OpRequest request = OpRequest::kWrite, uint32_t seed = 1)
      : executor(symbol, MakeArrays(symbol, shapes, options.ctx, request, seed), options) {
    std::mt19937 random(seed + 1);
    for (const NDArray& output : executor.outputs()) {
      heads.emplace_back(output.shape(), options.ctx).CopyFrom(SpreadValues(output.size(), random));
    }
  }

  Values Argument(const std::string& name) const { return executor.arg_dict().at(name).ToVector(); }
  Values Gradient(const std::string& name) const {
    return executor.grad_dict().at(name).ToVector();
  }
  void Set(const std::string& name, const Values& values) const {
    executor.arg_dict().at(name).CopyFrom(values);
  }

  // Always from the same random position, so Dropout keeps its mask.
  Values Forward(bool is_train = true) {
    executor.SetRandomPosition({.seed = 7});
    executor.Forward(is_train);
    return executor.outputs()[0].ToVector();
  }

  void ForwardBackward(bool is_train = true) {
    Forward(is_train);
    executor.Backward(heads);
  }

  // Every output, gradient and auxiliary state.
  std::map<std::string, Values> Results() const {
    std::map<std::string, Values> results;
    for (const NDArray& output : executor.outputs()) {
      results["output " + std::to_string(results.size())] = output.ToVector();
    }
    for (const auto& [name, array] : executor.grad_dict())
      results["gradient of " + name] = array.ToVector();
    for (const auto& [name, array] : executor.aux_dict()) results[name] = array.ToVector();
    return results;
  }

  Executor executor;
  std::vector<NDArray> heads;

 private:
  static BindArrays MakeArrays(const Symbol& symbol, const ShapeMap& shapes, Context ctx,
                               OpRequest request, uint32_t seed) {
    std::mt19937 random(seed);
    const auto make = [&](const Shape& shape, const std::function<float(float)>& transform) {
      Values values = SpreadValues(shape.size(), random);
      std::transform(values.begin(), values.end(), values.begin(), transform);
      NDArray array(shape, ctx);
      array.CopyFrom(values);
      return array;
    };
    const Inferred<Shape> inferred = symbol.InferShape(shapes);
    BindArrays arrays;
    size_t next = 0;
    for (const std::string& name : symbol.ListArguments()) {
      const Shape& shape = inferred.arguments[next++];
      if (name.ends_with("label")) {
        arrays.arguments[name] = make(shape, [](float x) { return x > 0 ? 1.0F : 0.0F; });
        continue;
      }
      // Weights are scaled so that values stay near 1 through many layers.
      const float scale = name.ends_with("weight") && shape.ndim() > 1
                              ? 2 / std::sqrt(static_cast<float>(shape.Product(1, shape.ndim())))
                              : 1;
      arrays.arguments[name] = make(shape, [scale](float x) { return x * scale; });
      arrays.gradients[name] = make(shape, [](float /*x*/) { return 1.0F; });
      arrays.requests[name] = request;
    }
    next = 0;
    for (const std::string& name : symbol.ListAuxiliaryStates()) {
      arrays.aux_states[name] =
          make(inferred.aux_states[next++], [](float x) { return 1 + x / 2; });
    }
    return arrays;
  }
};

inline void ExpectSameResults(const BoundSymbol& actual, const BoundSymbol& expected,
                              double tolerance) {
  const auto results = actual.Results();
  for (const auto& [name, values] : expected.Results()) {
    EXPECT_TRUE(AllClose(results.at(name), values, tolerance)) << name;
  }
}

}  // namespace shoal::test
