#include <algorithm>
#include <random>
#include <set>

#include "data/batch_loader.h"
#include "data/text_dataset.h"
#include "support/expect.h"
#include "support/sample_text.h"
#include "support/scratch.h"

namespace shoal {
namespace {

using test::FailsWith;
using testing::ElementsAre;

using Codes = std::vector<int32_t>;
using Values = std::vector<float>;

class Text : public testing::Test {
 protected:
  TextFile Open(const std::string& bytes) { return TextFile(folder_.Write("a.txt", bytes)); }

  Codes Decode(const std::string& bytes) {
    Codes codes;
    Open(bytes).ForEach([&](int32_t code) { codes.push_back(code); });
    return codes;
  }

  test::ScratchFolder folder_;
};

TEST_F(Text, IsReadAsUnicodeCharacters) {
  EXPECT_THAT(Decode("aé€😀"), ElementsAre('a', 0xE9, 0x20AC, 0x1F600));
  EXPECT_THAT(Decode("\xEF\xBB\xBFx\r\ny\r\r\n\r"), ElementsAre('x', '\n', 'y', '\r', '\n', '\r'));
}

TEST_F(Text, BytesThatAreNotUtf8StandForThemselves) {
  // The expected values are Python's bytes.decode("utf-8", "surrogateescape").
  EXPECT_THAT(Decode("\xE9t\xE9"), ElementsAre(0xDCE9, 't', 0xDCE9));
  EXPECT_THAT(Decode("\xC0\x80"), ElementsAre(0xDCC0, 0xDC80));
  EXPECT_THAT(Decode("\xED\xA0\x80"), ElementsAre(0xDCED, 0xDCA0, 0xDC80));
  EXPECT_THAT(Decode("\xF4\x90\x80\x80"), ElementsAre(0xDCF4, 0xDC90, 0xDC80, 0xDC80));
  EXPECT_THAT(Decode("x\xE2\x82"), ElementsAre('x', 0xDCE2, 0xDC82));
}

TEST_F(Text, OtherFilesAreNamedWithTheirFault) {
  EXPECT_THAT([&] { Open(""); }, FailsWith("a.txt", "empty"));
  EXPECT_THAT([&] { Open("\xEF\xBB\xBF"); }, FailsWith("empty"));
  EXPECT_THAT([&] { Open({"\x1F\x8B\x08\0", 4}); }, FailsWith("not a text file", "byte 3"));
  EXPECT_THAT([&] { Open({"\xFF\xFEx\0", 4}); }, FailsWith("UTF-16"));
  const TextFile tiny = Open("short");
  EXPECT_THAT([&] { HoldOutLastTenth(tiny, Vocabulary(tiny.alphabet()), {8}); },
              FailsWith("a.txt", "10 characters", "--data-val"));
}

TEST_F(Text, AVocabularyNumbersItsCharactersFromOne) {
  const Vocabulary vocabulary({'b', 'a', 'b'});
  EXPECT_THAT(vocabulary.Encode(Open("ba€!")), ElementsAre(0, 2, 1, 0, 0));
  EXPECT_EQ(Vocabulary::FromCodePoints(vocabulary.code_points()).size(), 3);
  for (const Codes& damaged : {Codes{}, {'a'}, {-1, 'b', 'a'}, {-2, -1}, {-1, 0x110000}}) {
    EXPECT_THAT([&] { Vocabulary::FromCodePoints(damaged); }, FailsWith("damaged"));
  }
}

// Appends the labels of every sequence, and checks that each value is the label before it.
void AppendLabels(const Dataset& dataset, const TextCut& cut, Values& text) {
  std::set<int64_t> buckets;
  for (int64_t index = 0; index < dataset.size(); ++index) {
    const int64_t padded = dataset.padded_length(index);
    ASSERT_LE(dataset.length(index), padded);
    ASSERT_LE(padded, cut.seq_len);
    buckets.insert(padded);
    Values values(padded);
    Values labels(padded);
    dataset.Read(index, values, labels);
    for (int64_t i = 0; i < dataset.length(index); ++i) {
      EXPECT_EQ(values[i], text.back());
      text.push_back(labels[i]);
    }
    EXPECT_EQ(std::count(labels.begin(), labels.end(), -1), padded - dataset.length(index));
  }
  EXPECT_LE(std::ssize(buckets), cut.num_buckets);
}

TEST_F(Text, EveryCharacterIsALabelOnceHoweverItIsCut) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const TextFile file = Open(test::SampleText(10 + random() % 500, seed));
    const Vocabulary vocabulary(file.alphabet());
    const TextCut cut{static_cast<int64_t>(1 + random() % 40),
                      static_cast<int64_t>(1 + random() % 9)};
    const TrainingData data = HoldOutLastTenth(file, vocabulary, cut);
    Values text = {Vocabulary::kOther};
    AppendLabels(*data.train, cut, text);
    EXPECT_EQ(std::ssize(text) - 1, file.size() * 9 / 10);
    AppendLabels(*data.validation, cut, text);
    const std::vector<Token> tokens = vocabulary.Encode(file);
    EXPECT_EQ(text, Values(tokens.begin(), tokens.end()));
  }
}

TEST_F(Text, BucketedSequencesEndWithALineUnlessItIsTooLong) {
  const TextFile file = Open("a\nbb\nccccc\n" + std::string(19, 'd'));
  const auto dataset = OpenTextDataset(file, Vocabulary(file.alphabet()), {8, 4});
  std::vector<std::pair<int64_t, int64_t>> lengths;
  lengths.reserve(dataset->size());
  for (int64_t index = 0; index < dataset->size(); ++index) {
    lengths.emplace_back(dataset->length(index), dataset->padded_length(index));
  }
  EXPECT_EQ(lengths, (decltype(lengths){{5, 6}, {6, 6}, {8, 8}, {8, 8}, {3, 4}}));
}

// The labels of each step of the whole job, with their padding.
std::vector<Values> GlobalLabels(const std::shared_ptr<const Dataset>& dataset, int64_t batch_size,
                                 int workers, int64_t epoch) {
  Sharding sharding{dataset->size(), batch_size * workers, workers};
  std::vector<Values> steps(sharding.steps_per_epoch());
  for (; sharding.rank < workers; ++sharding.rank) {
    BatchLoader loader(dataset, sharding, Engine::Default());
    loader.Shuffle(7, epoch);
    for (size_t step = 0; step < steps.size(); ++step) {
      Values& labels = steps[step];
      for (const float label : loader.Load(step).labels.ToVector()) labels.push_back(label);
      if (sharding.rank + 1 < workers) continue;
      EXPECT_EQ(loader.CountGlobalLabels(step),
                std::ssize(labels) - std::count(labels.begin(), labels.end(), -1));
    }
  }
  return steps;
}

TEST_F(Text, BatchesKeepToABucketAndDoNotDependOnTheWorkers) {
  const TextFile file = Open(test::SampleText(5000));
  const auto dataset = OpenTextDataset(file, Vocabulary(file.alphabet()), {30, 10});
  const std::vector<Values> steps = GlobalLabels(dataset, 6, 1, 0);
  EXPECT_EQ(GlobalLabels(dataset, 2, 3, 0), steps);
  EXPECT_NE(GlobalLabels(dataset, 6, 1, 1), steps);
  std::vector<size_t> sizes;
  int64_t characters = 0;
  int64_t padding = 0;
  for (const Values& labels : steps) {
    sizes.push_back(labels.size());
    for (const float label : labels) ++(label < 0 ? padding : characters);
  }
  EXPECT_EQ(characters, 5000);
  EXPECT_LT(padding, 200);
  EXPECT_FALSE(std::is_sorted(sizes.begin(), sizes.end() - 1));
}

}  // namespace
}  // namespace shoal
