#pragma once

#include <cstdint>
#include <memory>

#include "data/dataset.h"
#include "data/text_file.h"

namespace shoal {

// How a text is cut into sequences.
struct TextCut {
  int64_t seq_len = 0;  // The most characters in a sequence.
  // With one bucket every sequence but the last is full. With more, a sequence ends at its last
  // newline, if it has one, and is padded to the next of that many evenly spaced lengths.
  int64_t num_buckets = 1;
};

// Sequences whose labels are the characters of `file`, each once and in order, and whose values
// are the characters before those.
std::shared_ptr<const Dataset> OpenTextDataset(const TextFile& file, const Vocabulary& vocabulary,
                                               const TextCut& cut);

// Likewise, with the last tenth of the characters for validation.
TrainingData HoldOutLastTenth(const TextFile& file, const Vocabulary& vocabulary,
                              const TextCut& cut);

}  // namespace shoal
