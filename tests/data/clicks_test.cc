#include <cmath>
#include <numeric>
#include <random>

#include "data/click_dataset.h"
#include "support/expect.h"
#include "support/scratch.h"

namespace shoal::test {
namespace {

using testing::ElementsAre;

class Clicks : public testing::Test {
 protected:
  ClickBatch Read(const std::string& text, const ClickOptions& options = {}) const {
    const ClickDataset dataset(folder_.Write("clicks", text), options);
    std::vector<int64_t> all(dataset.size());
    std::iota(all.begin(), all.end(), 0);
    return dataset.ReadBatch(all);
  }

  void ExpectSame(const std::string& clean, const std::vector<std::string>& others,
                  const ClickOptions& options = {}) const {
    const auto parts = [&](const std::string& text) {
      const auto [samples, labels] = Read(text, options);
      return std::tuple(samples.ids, samples.values, samples.offsets, labels);
    };
    for (const std::string& other : others) EXPECT_EQ(parts(other), parts(clean)) << other;
  }

  auto Reading(const std::string& text, const ClickOptions& options = {}) const {
    return [this, text, options] { Read(text, options); };
  }

  ScratchFolder folder_;
};

TEST_F(Clicks, LibSvmAsPeopleSaveIt) {
  const std::string clean = "1 0:0.5 18446744073709551615:2\n0\n0 16777217:-1\n";
  const auto [samples, labels] = Read(clean);
  EXPECT_THAT(samples.ids, ElementsAre(0, ~uint64_t{0}, 16'777'217));
  EXPECT_THAT(samples.values, ElementsAre(0.5, 2, -1));
  EXPECT_THAT(samples.offsets, ElementsAre(0, 2, 2, 3));
  EXPECT_THAT(labels, ElementsAre(1, 0, 0));
  ExpectSame(clean, {"+1 0:.5 18446744073709551615:2e0 \r\n-1 \r\n\r\n-1.0 16777217:-1",
                     "\xEF\xBB\xBFMy clicks\n# note\n1 qid:4 0:0.5 18446744073709551615:+2 # a:b\n"
                     "0 QID:4\n 0\tqid:5\t16777217:-1#\n\n",
                     "1,0:0.5,18446744073709551615:2\r0,,\r,,\r0,16777217:-1,\r"});
}

TEST_F(Clicks, ColumnsAsPeopleSaveThem) {
  const std::string clean = "1\t-1.5\ta b\ta b\n0\t\t\tc\n";
  const auto [samples, labels] = Read(clean, {.numbers = 1});
  EXPECT_THAT(samples.values, ElementsAre(-std::log1p(1.5F), 1, 1, 0, 1, 1));
  EXPECT_EQ(std::set(samples.ids.begin(), samples.ids.end()).size(), 5);
  // Saved tables hold these ids, so the hash must never change.
  EXPECT_EQ(samples.ids[4], 0x2D06800538D394C2);
  ExpectSame(clean,
             {"Day 1\r\n\r\nLabel\tI1\tC1\tC2\r\n1\t-1.5\ta b\ta b\r\n\t\t\t\r\n0\t\t\tc",
              "\"label\",\"I1\",\"C1\",\"C2\"\n1,-1.5,\"a b\", a b\n0,,\"\",c\n",
              "1;-1,5;a b;a b\n-1;;;c\n"},
             {.numbers = 1});
  const ClickOptions predicting{.layout = ClickLayout{1, 2}, .needs_labels = false};
  EXPECT_EQ(Read("-1.5\ta b\ta b\n\t\tc\n", predicting).samples.ids, samples.ids);
}

TEST_F(Clicks, OnlyQuotesThatOpenACellHideASeparator) {
  ExpectSame("1\ta,b\t5\" disk\t7\"\n", {"1,\"a,b\",5\" disk,7\"\n", "1, \"a,b\" ,5\" disk,7\"\n"},
             {.numbers = 0});
}

TEST_F(Clicks, ABadLineIsNamed) {
  const std::string start = "# note\r\n1 1:1\r\n\r\n";
  for (const char* word :
       {"3", "3:", "-3:1", "3.5:1", "3:nan", "3:1e39", "18446744073709551616:1"}) {
    EXPECT_THAT(Reading(start + "0 " + word), FailsWith("clicks\", line 4", word));
  }
  EXPECT_THAT(Reading(start + "2 1:1"), FailsWith("line 4", "label is 2"));
  EXPECT_THAT(Reading(start + "1:1"), FailsWith("line 4", "no label"));
  EXPECT_THAT(Reading("yes 1:1\n0 1:1"), FailsWith("line 1", "yes"));
  EXPECT_THAT(Reading("1\t2\ta\n"), FailsWith("line 1", "3 columns", "--num-dense"));
  EXPECT_THAT(Reading("1\t2\ta\n0\t2\n", {.numbers = 1}),
              FailsWith("line 2", "2 columns; expected 3"));
  EXPECT_THAT(Reading("1\t2\ta\n", {.numbers = 2}), FailsWith("line 1", "column 3"));
  EXPECT_THAT(Reading("1 1:1\n", {.layout = ClickLayout{13, 26}}), FailsWith("26 categories"));
  EXPECT_THAT(Reading("1,a,b\n#N/A,a,b\n", {.numbers = 0}), FailsWith("line 2", "#N/A"));
  EXPECT_THAT(Reading("label,c,d\nyes,a,b\n1,12:30,b\n", {.numbers = 0}),
              FailsWith("line 2", "yes"));
  EXPECT_THAT(Reading("a,b\n1,2\n", {.layout = ClickLayout{0, 2}, .needs_labels = false}),
              FailsWith("a label"));
  EXPECT_THAT(Reading("# nothing\n"), FailsWith("no samples"));
  EXPECT_THAT(Reading("\x1F\x8B\x08"), FailsWith("compressed"));
  EXPECT_THAT(Reading(std::string(LineFile::kMaxLineBytes + 1, '1')), FailsWith("line 1", "limit"));
}

TEST_F(Clicks, LinesAreFoundAcrossBlocks) {
  std::mt19937 random(1);
  std::string text;
  std::vector<std::string> expected;
  while (text.size() < 5'000'000) {
    expected.emplace_back(1 + random() % (expected.size() == 100 ? 2'500'000 : 40), 'x');
    text += expected.back() + std::array{"\n", "\r\n", "\r", "\n\n"}[random() % 4];
  }
  const LineFile lines(folder_.Write("lines", text));
  ASSERT_EQ(lines.size(), expected.size());
  std::string buffer;
  for (int64_t i = 0; i < lines.size(); ++i) ASSERT_EQ(lines.Read(i, buffer), expected[i]) << i;
}

}  // namespace
}  // namespace shoal::test
