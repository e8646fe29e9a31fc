#include "cases.h"

namespace shoal::test {
namespace {

using SequenceParity = WithMxnet;

TEST_F(SequenceParity, OutputsAndGradientsMatchOnRandomShapesAndSettings) {
  const char* seed = std::getenv("SHOAL_TEST_SEED");
  RunScript("sequence.py", {seed != nullptr ? seed : "1", "48"});
  std::map<std::string, int> counts;
  for (MxnetCase& c : ReadCases()) {
    EXPECT_FALSE(c.arrays["gradient"].empty()) << c.title;
    ExpectSameAsMxnet(c);
    ++counts[c.type];
  }
  EXPECT_EQ(counts,
            (decltype(counts){{"RNN", 48}, {"LayerNorm", 48}, {"dot", 48}, {"batch_dot", 48}}));
}

}  // namespace
}  // namespace shoal::test
