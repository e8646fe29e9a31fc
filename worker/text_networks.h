#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <shoal/graph/symbol.h>

#include "data/text_dataset.h"

namespace shoal {

struct TextSizes {
  int64_t num_layers = 0;
  int64_t num_hidden = 0;
  int64_t num_embed = 0;  // 0 for a network that has no such size.
  int64_t num_heads = 0;  // Likewise.
  double dropout = 0;
  TextCut cut;
};

// A built-in language model. It reads tokens of shape (batch, time) from "data", for any time up to
// seq_len, and ends in the SoftmaxOutput "softmax" of shape (batch, time, tokens).
struct TextNetwork {
  std::string name;
  TextSizes usual_sizes;
  Symbol (*build)(const TextSizes& sizes, int64_t num_tokens) = nullptr;
};

const std::vector<TextNetwork>& ListTextNetworks();
// Null if there is none of that name.
const TextNetwork* FindTextNetwork(const std::string& name);

// How the text that a built-in network was made for is cut. Other symbols do not say.
std::optional<TextCut> TextCutOf(const Symbol& symbol);

// The settings of a SoftmaxOutput with a distribution for each position, which ignores padding.
Attributes SequenceLossSettings();

}  // namespace shoal
