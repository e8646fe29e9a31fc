#include <shoal/ops/operator_property.h>

#include "support/bound_symbol.h"
#include "support/expect.h"
#include "support/operator_cases.h"

namespace shoal::test {
namespace {

TEST(Misuse, NamesTheNodeTheRuleAndTheValues) {
  const std::vector<std::pair<OperatorCase, std::string>> cases = {
      {{"broadcast_add", {}, {{2, 3}, {4}}}, "(2, 3) and rhs of shape (4,) do not broadcast"},
      {{"elemwise_mul", {}, {{2, 3}, {3, 2}}}, "rhs has shape (3, 2) but must have (2, 3)"},
      {{"Reshape", {{"shape", "(4, -1)"}}, {{2, 3}}}, "(2, 3) the shape (4, -1): the numbers"},
      {{"transpose", {{"axes", "(0, 0)"}}, {{2, 3}}}, "axes is (0, 0); expected each axis"},
      {{"slice", {{"begin", "(2,)"}, {"end", "(1,)"}}, {{4}}}, "from 2 to 1 along axis 0"},
      {{"sum", {{"axis", "2"}}, {{2, 3}}}, "axis is 2, but shape (2, 3)"},
      {{"sum", {{"keepdim", "1"}}, {{2, 3}}}, "did you mean 'keepdims'"},
      {{"topk", {{"k", "4"}}, {{2, 3}}}, "k is 4"},
      {{"SliceChannel", {{"num_outputs", "2"}}, {{2, 3}}}, "does not split into 2"},
      {{"_random_normal", {{"scale", "-1"}}}, "scale -1"}};
  for (const auto& [c, message] : cases) {
    const OperatorCase& wrong = c;
    EXPECT_THAT([&] { wrong.MakeSymbol().InferShape(wrong.Shapes()); },
                FailsWith(c.type + " 'op'", message));
  }
}

// A sanitizer or a crash shows a check that is missing.
TEST(Misuse, AnyChangedSettingOrShapeRunsOrIsRefused) {
  const std::vector<std::string> values = {"0",
                                           "1",
                                           "-1",
                                           "2",
                                           "-7",
                                           "9",
                                           "None",
                                           "()",
                                           "(0,0)",
                                           "(-1,2)",
                                           "(3,3,3)",
                                           "(1,0,2,0)",
                                           "nan",
                                           "9223372036854775807",
                                           "-9223372036854775808",
                                           "(9223372036854775807,2)"};
  std::mt19937 random(1);
  int ran = 0;
  for (const OperatorCase& original : TensorCases()) {
    const auto settings = OperatorProperty::Create(original.type)->ListSettings();
    for (size_t round = 0; round < 2 + 6 * settings.size(); ++round) {
      OperatorCase c = original;
      if (!c.inputs.empty() && (settings.empty() || random() % 3 == 0)) {
        std::vector<int64_t> dims(1 + random() % 4);
        for (int64_t& extent : dims) extent = static_cast<int64_t>(1 + random() % 4);
        c.inputs[random() % c.inputs.size()] = Shape(dims);
      } else if (!settings.empty()) {
        c.settings[settings[random() % settings.size()].name] = values[random() % values.size()];
      }
      SCOPED_TRACE(c);
      try {
        BoundSymbol(c.MakeSymbol(), c.Shapes()).ForwardBackward();
        ++ran;
      } catch (const Error&) {
        continue;
      }
    }
  }
  Engine::Default().WaitForAll();
  EXPECT_GT(ran, 500);
}

}  // namespace
}  // namespace shoal::test
