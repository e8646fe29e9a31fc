#include <algorithm>
#include <random>

#include "data/file_datasets.h"
#include "data/npy_header.h"
#include "support/expect.h"
#include "support/picker.h"
#include "support/scratch.h"

namespace shoal {
namespace {

using namespace std::string_literals;
using test::FailsWith;
using testing::ElementsAre;
using Rows = std::vector<std::vector<float>>;

class Csv : public testing::Test {
 protected:
  std::shared_ptr<const Table> Open(const std::string& text) {
    return OpenTable(folder_.Write(StrCat("t", files_++, ".csv"), text));
  }

  Rows Read(const std::string& text) {
    const auto table = Open(text);
    Rows rows(table->rows(), std::vector<float>(table->row_shape().size()));
    for (int64_t row = 0; row < table->rows(); ++row) {
      table->ReadRow(row, DType::kFloat32, reinterpret_cast<std::byte*>(rows[row].data()));
    }
    return rows;
  }

  // The first sample's values, and then its label.
  std::vector<float> FirstSample(const std::string& text, const TableOptions& options = {}) {
    const auto dataset = OpenTableDataset(Open(text), options);
    std::vector<float> sample(dataset->sample_shape().size() + 1);
    dataset->Read(0, std::span(sample).first(sample.size() - 1), std::span(sample).last(1));
    return sample;
  }

  test::ScratchFolder folder_;
  int files_ = 0;
};

TEST_F(Csv, EveryMixOfHabitsGivesTheCleanResult) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const test::Picker<std::string> pick{random};
    const std::string separator = pick({",", ", ", ";", "\t", "|", "  "});
    const std::string end = pick({"\n", "\r\n", "\r"});
    const std::string quote = pick({"", "\""});
    const bool commas = random() % 2 == 0 && (separator[0] != ',' || !quote.empty());
    const std::string tail = pick({"", separator});
    const auto line = [&](const std::vector<std::string>& cells) {
      std::string text;
      for (const auto& cell : cells)
        text += StrCat(text.empty() ? "" : separator, quote, cell, quote);
      return StrCat(text, tail, end, pick({"", "", end, StrCat(separator, separator, end)}));
    };

    std::string text = pick({"", "\xEF\xBB\xBF"});
    text += pick({"", "Run 7, exported 2026-01-31" + end, StrCat("# a comment", end, end)});
    if (random() % 2 == 0) text += line({"Label", "x1", "x2", "x3", "x4"});
    Rows expected(1 + random() % 5);
    for (std::vector<float>& row : expected) {
      std::vector<std::string> cells;
      for (int column = 0; column < 5; ++column) {
        row.push_back(static_cast<float>(random() % 8000) / 4 - 1000);
        cells.push_back(StrCat(row.back()));
        if (commas) std::ranges::replace(cells.back(), '.', ',');
      }
      text += line(cells);
    }
    EXPECT_EQ(Read(text), expected) << "seed " << seed << ":\n" << text;
  }
}

TEST_F(Csv, WhatOtherProgramsAddIsPassedOver) {
  const Rows clean = {{7, 1.5, 1234}, {8, -2, 0}};
  for (const std::string text : {
           ",a,b,c\n0,7,1.5,1234\n1,8,-2,0\n",  // pandas' row numbers.
           ",0,1,2\n0,7,1.5,1234\n1,8,-2,0\n",
           "\"\",\"a\",\"b\",\"c\"\n\"1\",7,1.5,1234\n\"2\",8,-2,0\n",
           "# a b c\n7.0e+00 1.5e+00 1.234e+03\n+8 -2 1e-60",
           "sep=;\n7;1,5;1.234\n8;-2;0\n\x1A",
           "7,1.5,\"1,234\"\n8,-2,0\n",
           ",,,\n,Title,,\n,a,b,c\n,7,1.5,1234\n,8,-2,0\n",
           "a,b,c\n7,1.5,1234\na,b,c\n8,-2,0\n",
       }) {
    EXPECT_EQ(Read(text), clean) << text;
  }
  EXPECT_EQ(Read("label\n3\n\n4\n"), Rows({{3}, {4}}));
  EXPECT_EQ(Read("0,1,2,3\n4,5,6,7\n"), Rows({{0, 1, 2, 3}, {4, 5, 6, 7}}));
}

TEST_F(Csv, WhatIsAmbiguousOrDamagedIsNamed) {
  const auto expect = [&](const std::string& text, const auto&... parts) {
    EXPECT_THAT([&] { Read(text); }, FailsWith(".csv", parts...)) << text;
  };
  expect("1;1,234\n2;5\n", "line 1", "'1,234'", "fraction or thousands");
  expect("1;1.234\n2;5\n", "line 1", "'1.234'", "fraction or thousands");
  expect("1;1.5\n2;2,5\n", "line 2", "decimal comma", "line 1");
  expect("0,1,2,3\n7,0,0,9\n", "line 1", "pandas");
  expect("1,oops,3\n4,5,6\n", "line 1", "column 2", "'oops'");
  expect("1,,3\n4,5,6\n", "line 1", "column 2 is empty");
  expect(",2,3\n4,5,6\n", "line 1", "column 1 is empty");
  expect("a,b,c\n\n1,2,3\r\n4,nan,6\n", "line 4", "'nan'");
  expect("a,b,c\n#N/A,2,3\n4,5,6\n", "line 2", "'#N/A'");
  expect("a,b,c,d\nNA,NA,NA,1.5\n1,2,3,4\n", "line 2", "'NA'");
  expect("a,b,c,d\nx,y,z,1.5\n1,2,3,4\n", "line 2", "'x'");
  expect("nan,nan,nan\n4,5,6\n", "line 1", "'nan'");
  expect("1,2,3\n#DIV/0!,5,6\n", "line 2", "'#DIV/0!'");
  expect("1,2,3\n4,1e39,6\n", "line 2", "'1e39'");
  expect("1,2,3\n4,5", "line 2", "2 values", "has 3");
  expect("x,label\n1,2,3\n", "line 1", "2 names");
  expect("a,b,kind\n5.1,3.5,setosa\n", "line 2", "column 3", "'setosa'");
  expect("a,b\n", "no row of numbers");
  expect("", "no row of numbers");
  expect("\xFF\xFE\x31\0"s, "UTF-16");
  expect("1\n" + std::string((16U << 20U) + 1, '1'), "line 2", "limit");
}

TEST_F(Csv, WholeNumbersAreNeverRounded) {
  const auto table = Open("9007199254740991\n9007199254740993\n0.5\n");
  int64_t value = 0;
  auto* target = reinterpret_cast<std::byte*>(&value);
  table->ReadRow(0, DType::kInt64, target);
  EXPECT_EQ(value, 9007199254740991);
  EXPECT_THAT([&] { table->ReadRow(1, DType::kInt64, target); }, FailsWith("line 2", "rounded"));
  EXPECT_THAT([&] { table->ReadRow(1, DType::kUint64, target); }, FailsWith("line 2", "rounded"));
  EXPECT_THAT([&] { table->ReadRow(2, DType::kInt64, target); }, FailsWith("line 3", "0.5"));
}

TEST_F(Csv, TheLabelIsTheNamedColumnOrElseTheFirst) {
  EXPECT_THAT(FirstSample("3,5,7\n"), ElementsAre(5, 7, 3));
  EXPECT_THAT(FirstSample("a, CLASS ,b\ncm,,cm\n3,5,7\n"), ElementsAre(3, 7, 5));
  EXPECT_THAT(FirstSample("0,1,2,target\n3,5,7,9\n"), ElementsAre(3, 5, 7, 9));
  EXPECT_THAT(FirstSample("a,Kind,b\n3,5,7\n", {.label_column = "kind"}), ElementsAre(3, 7, 5));
  EXPECT_THAT(FirstSample("3,5,7\n", {.label_column = "2"}), ElementsAre(3, 7, 5));
  EXPECT_THAT(FirstSample("4,6,7\n", {.label_column = "last", .scale = 0.5}), ElementsAre(2, 3, 7));
  EXPECT_THAT(FirstSample("3,5\n", {.labels = folder_.Write("y", "y\n9\n")}), ElementsAre(3, 5, 9));
  EXPECT_THAT([&] { FirstSample("label,class\n1,2\n"); }, FailsWith("1 and 2", "--label-column"));
  EXPECT_THAT([&] { FirstSample("a,kind\n1,2\n", {.label_column = "kinds"}); },
              FailsWith("'kind'"));
  EXPECT_THAT([&] { FirstSample("1,2\n", {.label_column = "3"}); }, FailsWith("columns 1 to 2"));
}

TEST_F(Csv, ALabelOutOfRangeNamesItsLine) {
  const auto dataset = OpenTableDataset(Open("Title\r\nlabel,x\r\n1,0\r\n\r\n4,0\r\n"), {});
  dataset->RequireLabelsBelow(5);
  EXPECT_THAT([&] { dataset->RequireLabelsBelow(4); }, FailsWith("line 5", "label is 4"));
}

class NpyTable : public Csv {
 protected:
  static std::string FileOf(const std::vector<int64_t>& values) {
    return FormatNpyHeader({std::ssize(values)}, DType::kInt64) +
           std::string(reinterpret_cast<const char*>(values.data()),
                       values.size() * sizeof(int64_t));
  }
};

TEST_F(NpyTable, IntegersThatAFloatWouldRoundAreRefused) {
  EXPECT_EQ(Read(FileOf({16777216, -16777218, int64_t{1} << 62})),
            Rows({{0x1p24F}, {-16777218.0F}, {0x1p62F}}));
  for (const int64_t value : std::vector<int64_t>{16777217, -16777217, INT64_MAX}) {
    const std::string file = FileOf({0, value});
    EXPECT_THAT([&] { Read(file); }, FailsWith("row 1", "float32 would round", StrCat(value)));
  }
  const auto table = Open(FileOf({16777217, 9007199254740993}));
  double value = 0;
  auto* target = reinterpret_cast<std::byte*>(&value);
  table->ReadRow(0, DType::kFloat64, target);
  EXPECT_EQ(value, 16777217);
  EXPECT_THAT([&] { table->ReadRow(1, DType::kFloat64, target); },
              FailsWith("float64 would round"));
}

using IdxTable = Csv;

TEST_F(IdxTable, IntegersThatAFloatWouldRoundAreRefused) {
  EXPECT_THAT([&] { Read("\0\0\x0C\1\0\0\0\1\1\0\0\1"s); }, FailsWith(".csv", "row 0", "16777217"));
}

TEST_F(IdxTable, WiderTypesAreBigEndian) {
  EXPECT_EQ(Read("\0\0\x0B\1\0\0\0\2\x01\x02\xFF\xFE"s), Rows({{258}, {-2}}));
  EXPECT_EQ(Read("\0\0\x0D\2\0\0\0\1\0\0\0\1\x3F\xC0\0\0"s), Rows({{1.5}}));
}

TEST_F(IdxTable, ImagesAreScaledAndGainAChannel) {
  const std::string images = "\0\0\x08\3\0\0\0\1\0\0\0\1\0\0\0\2\0\xFF"s;
  const TableOptions options{.labels = folder_.Write("y", "\0\0\x08\1\0\0\0\1\7"s)};
  EXPECT_THAT(FirstSample(images, options), ElementsAre(0, 1, 7));
  EXPECT_EQ(OpenTableDataset(Open(images), options)->sample_shape(), Shape({1, 1, 2}));
}

}  // namespace
}  // namespace shoal
