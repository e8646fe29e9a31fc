#include <set>

#include <shoal/ops/operator_property.h>

#include "cases.h"

namespace shoal::test {
namespace {

using OperatorParity = WithMxnet;

std::string Seed() {
  const char* given = std::getenv("SHOAL_TEST_SEED");
  return given != nullptr ? given : "1";
}

// Kolmogorov and Smirnov's distance between two samples.
double LargestGap(Values first, Values second) {
  std::ranges::sort(first);
  std::ranges::sort(second);
  double largest = 0;
  for (const Values* sample : {&first, &second}) {
    for (const float value : *sample) {
      const auto share = [value](const Values& of) {
        const auto below =
            std::ranges::upper_bound(of, value + 1e-5F * std::abs(value)) - of.begin();
        return static_cast<double>(below) / static_cast<double>(of.size());
      };
      largest = std::max(largest, std::abs(share(first) - share(second)));
    }
  }
  return largest;
}

TEST_F(OperatorParity, OutputsAndGradientsMatchOnRandomShapesAndSettings) {
  // Some have suites of their own here, or are compared by distribution. MXNet lacks
  // CausalAttention and EmbeddingBag, and has _set_value only for arrays.
  std::set<std::string> covered = {"RNN",      "LayerNorm",       "dot",          "batch_dot",
                                   "_shuffle", "CausalAttention", "EmbeddingBag", "_set_value"};
  RunScript("operators.py", {"exact", Seed(), "5"});
  for (MxnetCase& c : ReadCases()) {
    ExpectSameAsMxnet(c);
    covered.insert(c.type);
  }
  for (const std::string& name : OperatorProperty::ListTypes()) {
    const std::string type = OperatorProperty::Create(name)->TypeString();
    EXPECT_TRUE(covered.contains(type) || type.starts_with("_shoal_") ||
                type.ends_with("_update") || type.starts_with("_random_") ||
                type.starts_with("_sample_"))
        << type << " has no case";
  }
}

TEST_F(OperatorParity, RandomOperatorsMatchByDistribution) {
  RunScript("operators.py", {"random", Seed(), "1"});
  std::set<std::string> covered;
  for (MxnetCase& c : ReadCases()) {
    covered.insert(c.type);
    const Executor executor = c.Replay();
    for (const auto& [index, expected] : c.arrays["output"]) {
      const NDArray& actual = executor.outputs().at(std::stoi(index));
      EXPECT_EQ(actual.shape(), expected.shape()) << c.title;
      EXPECT_EQ(actual.dtype(), expected.dtype()) << c.title;
      // Two samples of 20,000 from one law differ by more once in 100,000 times.
      EXPECT_LT(LargestGap(AsFloats(actual), AsFloats(expected)), 0.025) << c.title;
    }
  }
  for (const std::string& type : OperatorProperty::ListTypes()) {
    EXPECT_TRUE(covered.contains(type) ||
                !(type.starts_with("_random_") || type.starts_with("_sample_")))
        << type;
  }
}

}  // namespace
}  // namespace shoal::test
