#include <set>

#include <shoal/ops/operator_property.h>

#include "support/expect.h"
#include "support/gradient_check.h"
#include "support/operator_cases.h"

namespace shoal::test {
namespace {

TEST(Gradients, MatchFiniteDifferences) {
  for (const OperatorCase& c : OperatorCases()) {
    for (const bool is_train : {true, false}) {
      SCOPED_TRACE(StrCat(c, is_train ? ", training" : ", predicting"));
      BoundSymbol bound(c.MakeSymbol(), c.Shapes());
      CheckGradients(bound, WeightedOutputs, is_train);
    }
  }
}

TEST(Gradients, EveryOperatorIsChecked) {
  std::set<std::string> checked = {"SoftmaxOutput"};
  for (const auto& cases : {OperatorCases(), LossCases()}) {
    for (const OperatorCase& c : cases)
      checked.insert(OperatorProperty::Create(c.type)->TypeString());
  }
  for (const std::string& name : OperatorProperty::ListTypes()) {
    // The executor's own operators are compared with the plain ones in the graph tests.
    if (name.starts_with("_shoal_") || name.ends_with("_update")) continue;
    EXPECT_TRUE(checked.contains(OperatorProperty::Create(name)->TypeString())) << name;
  }
}

TEST(Gradients, HonourAddAndNullRequests) {
  for (const OperatorCase& c : OperatorCases()) {
    SCOPED_TRACE(StrCat(c));
    BoundSymbol written(c.MakeSymbol(), c.Shapes());
    BoundSymbol added(c.MakeSymbol(), c.Shapes(), {}, OpRequest::kAdd);
    written.ForwardBackward();
    added.ForwardBackward();
    for (const auto& [name, array] : written.executor.grad_dict()) {
      Values expected = array.ToVector();
      for (float& value : expected) value += 1;
      EXPECT_TRUE(AllClose(added.Gradient(name), expected)) << name;

      // This gradient alone, with a null request for the others.
      const BindArrays arrays{
          added.executor.arg_dict(), written.executor.aux_dict(), {{name, NDArray(array.shape())}}};
      Executor alone(c.MakeSymbol(), arrays);
      alone.SetRandomPosition({.seed = 7});
      alone.Forward(true);
      alone.Backward(written.heads);
      EXPECT_TRUE(AllClose(alone.grad_dict().at(name).ToVector(), array.ToVector())) << name;
    }
  }
}

// The cross-entropy that SoftmaxOutput stands for, over data of shape (outer, classes, inner).
struct CrossEntropy {
  int64_t classes;
  int64_t inner = 1;
  double scale = 1;
  double smoothing = 0;
  float ignored = -1;

  double operator()(const BoundSymbol& bound) const {
    const Values p = bound.executor.outputs()[0].ToVector();
    const Values labels = bound.Argument("op_label");
    double loss = 0;
    for (int64_t i = 0; i < std::ssize(p); ++i) {
      if (labels.size() == p.size()) {
        loss -= labels[i] * std::log(p[i]);
        continue;
      }
      const float label = labels[i / inner / classes * inner + i % inner];
      const bool hit = static_cast<int64_t>(label) == i / inner % classes;
      const double target = hit ? 1 - smoothing : smoothing / static_cast<double>(classes - 1);
      if (label != ignored) loss -= target * std::log(p[i]);
    }
    return loss * scale;
  }
};

TEST(Gradients, SoftmaxOutputMatchesItsLoss) {
  const std::vector<std::pair<OperatorCase, CrossEntropy>> cases = {
      {{"SoftmaxOutput", {}, {{4, 5}}}, {5}},
      {{"SoftmaxOutput", {}, {{4, 3, 2}}}, {6}},
      {{"SoftmaxOutput", {{"normalization", "batch"}, {"grad_scale", "2"}}, {{4, 5}}}, {5, 1, 0.5}},
      {{"SoftmaxOutput", {{"smooth_alpha", "0.2"}}, {{4, 5}}}, {5, 1, 1, 0.2}},
      {{"SoftmaxOutput", {{"preserve_shape", "true"}}, {{2, 3, 4}}}, {4}},
      {{"SoftmaxOutput", {{"multi_output", "true"}}, {{2, 3, 4}}}, {3, 4, 0.25}},
      {{"SoftmaxOutput", {{"multi_output", "true"}, {"normalization", "batch"}}, {{2, 3, 4}}},
       {3, 4, 0.125}},
      // Half of the labels are 0 and half are 1.
      {{"SoftmaxOutput",
        {{"use_ignore", "true"}, {"ignore_label", "0"}, {"normalization", "valid"}},
        {{8, 3}}},
       {3, 1, 0.25, 0, 0}},
  };
  for (const auto& [c, loss] : cases) {
    SCOPED_TRACE(StrCat(c));
    BoundSymbol bound(c.MakeSymbol(), c.Shapes());
    CheckGradients(bound, loss);
  }
}

TEST(Gradients, TheOtherHeadsMatchTheirLosses) {
  // By output and label, in the order of LossCases. A row has 3 of 12 outputs, and 6 are positive.
  const std::vector<double (*)(double, double)> terms = {
      [](double y, double label) { return (y - label) * (y - label) / 3; },
      [](double y, double label) { return -std::log(label == 1 ? y : 1 - y) / 3; },
      [](double y, double label) { return std::abs(y - label) / 3; },
      [](double y, double) { return y / 2; },
      [](double y, double) { return y / 6; },
      [](double y, double) { return y; },
      [](double, double) { return 0.0; }};
  auto term = terms.begin();
  for (const OperatorCase& c : LossCases()) {
    SCOPED_TRACE(c);
    BoundSymbol bound(c.MakeSymbol(), c.Shapes());
    const Values labels = c.type.ends_with("Output") ? bound.Argument("op_label") : Values(12);
    CheckGradients(bound, [&](const BoundSymbol& after) {
      const Values y = after.executor.outputs()[0].ToVector();
      return std::inner_product(y.begin(), y.end(), labels.begin(), 0.0, std::plus(), *term);
    });
    ++term;
  }
}

TEST(Gradients, SoftmaxOutputTakesSoftLabels) {
  const OperatorCase c{"SoftmaxOutput", {}, {}};
  BoundSymbol bound(c.MakeSymbol(), {{"op_data", {2, 3}}, {"op_label", {2, 3}}});
  bound.Set("op_label", {0.2F, 0.3F, 0.5F, 0.9F, 0, 0.1F});
  CheckGradients(bound, CrossEntropy{3});
}

}  // namespace
}  // namespace shoal::test
