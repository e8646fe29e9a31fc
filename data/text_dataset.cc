#include "data/text_dataset.h"

#include <algorithm>
#include <utility>
#include <vector>

#include <shoal/engine/error.h>

#include "data/sharding.h"

namespace shoal {
namespace {

// As Vocabulary::Encode returns them: character i is token i + 1.
using Tokens = std::shared_ptr<const std::vector<Token>>;

class TextDataset final : public Dataset {
 public:
  TextDataset(Tokens tokens, Range characters, const Vocabulary& vocabulary, const TextCut& cut)
      : tokens_(std::move(tokens)),
        cut_(cut),
        num_tokens_(vocabulary.size()),
        starts_{characters.begin} {
    while (starts_.back() < characters.end) {
      starts_.push_back(EndOfSequence({starts_.back(), characters.end}, vocabulary));
    }
    Require(size() <= kMaxSamples, "the text makes ", size(), " sequences; the limit is ",
            kMaxSamples, ", so raise --seq-len");
  }

  int64_t size() const override { return std::ssize(starts_) - 1; }
  Shape sample_shape() const override { return {cut_.seq_len}; }
  bool has_sequences() const override { return true; }
  int64_t length(int64_t index) const override { return starts_[index + 1] - starts_[index]; }

  int64_t padded_length(int64_t index) const override {
    const int64_t bucket = (length(index) * cut_.num_buckets + cut_.seq_len - 1) / cut_.seq_len;
    return bucket * cut_.seq_len / cut_.num_buckets;
  }

  void Read(int64_t index, std::span<float> values, std::span<float> labels) const override {
    const Token* before = &(*tokens_)[starts_[index]];
    std::fill(std::copy_n(before, length(index), values.begin()), values.end(), Vocabulary::kOther);
    std::fill(std::copy_n(before + 1, length(index), labels.begin()), labels.end(), kPaddingLabel);
  }

  void RequireLabelsBelow(int64_t num_classes) const override {
    Require(num_tokens_ <= num_classes, "the text needs ", num_tokens_,
            " tokens, one for each different character and one more, but the network has ",
            num_classes, " classes");
  }

 private:
  int64_t EndOfSequence(Range rest, const Vocabulary& vocabulary) const {
    if (rest.size() <= cut_.seq_len) return rest.end;
    const int64_t full = rest.begin + cut_.seq_len;
    if (cut_.num_buckets == 1) return full;
    for (int64_t end = full; end > rest.begin; --end) {
      if (vocabulary.code_points()[(*tokens_)[end]] == '\n') return end;
    }
    return full;
  }

  Tokens tokens_;
  TextCut cut_;
  int64_t num_tokens_;
  std::vector<int64_t> starts_;  // And the end of the last sequence.
};

}  // namespace

std::shared_ptr<const Dataset> OpenTextDataset(const TextFile& file, const Vocabulary& vocabulary,
                                               const TextCut& cut) {
  return std::make_shared<TextDataset>(
      std::make_shared<std::vector<Token>>(vocabulary.Encode(file)), Range{0, file.size()},
      vocabulary, cut);
}

TrainingData HoldOutLastTenth(const TextFile& file, const Vocabulary& vocabulary,
                              const TextCut& cut) {
  Require(file.size() >= 10, file.path(), " is too short to hold out a tenth: its length is ",
          file.size(), "; expected at least 10 characters, or give --data-val");
  const Tokens tokens = std::make_shared<std::vector<Token>>(vocabulary.Encode(file));
  const int64_t split = file.size() * 9 / 10;
  return {.train = std::make_shared<TextDataset>(tokens, Range{0, split}, vocabulary, cut),
          .validation =
              std::make_shared<TextDataset>(tokens, Range{split, file.size()}, vocabulary, cut)};
}

}  // namespace shoal
