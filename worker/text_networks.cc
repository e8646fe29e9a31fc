#include "worker/text_networks.h"

#include <cmath>

#include <shoal/engine/error.h>

#include "worker/network_parts.h"

namespace shoal {
namespace {

constexpr const char* kSeqLenTag = "__seq_len__";
constexpr const char* kNumBucketsTag = "__num_buckets__";

std::string NormalInit(double sigma) { return StrCat(R"(["normal", {"sigma": )", sigma, "}]"); }

Symbol Tokens(const TextCut& cut) {
  return Symbol::Variable(
      "data", {{kSeqLenTag, StrCat(cut.seq_len)}, {kNumBucketsTag, StrCat(cut.num_buckets)}});
}

Symbol Embed(const Symbol& tokens, int64_t num_tokens, int64_t width, double sigma) {
  const Symbol weight = Symbol::Variable("embed_weight", {{"__init__", NormalInit(sigma)}});
  return Symbol::Apply("Embedding", "embed", {tokens, weight},
                       {{"input_dim", StrCat(num_tokens)}, {"output_dim", StrCat(width)}});
}

// The same dense layer for each token.
Symbol TokenDense(const std::string& name, const Symbol& input, int64_t units, double gain = 1) {
  return Dense(name, {input, ScaledWeight(name, gain)}, units, {{"flatten", "False"}});
}

Symbol Drop(const std::string& name, const Symbol& input, double share) {
  return share == 0 ? input : Symbol::Apply("Dropout", name, {input}, {{"p", StrCat(share)}});
}

Symbol SwapBatchAndTime(const std::string& name, const Symbol& input) {
  return Symbol::Apply("SwapAxis", name, {input}, {{"dim1", "0"}, {"dim2", "1"}});
}

Symbol Loss(const Symbol& scores) {
  return Symbol::Apply("SoftmaxOutput", "softmax", {scores}, SequenceLossSettings());
}

// One layer, from a state of zeros. Inference fills in the batch size that its shape leaves at 0.
Symbol LstmLayer(const std::string& name, const Symbol& input, int64_t units) {
  const Symbol parameters = Symbol::Variable(
      name + "_parameters",
      {{"__init__", StrCat(R"(["uniform", {"scale": )", 1 / std::sqrt(units), "}]")},
       {"__wd_mult__", "1"}});
  const Symbol zeros =
      Symbol::Apply("_zeros", name + "_start", {}, {{"shape", StrCat(Shape{1, 0, units})}});
  return Symbol::Apply("RNN", name, {input, parameters, zeros, zeros},
                       {{"mode", "lstm"}, {"state_size", StrCat(units)}, {"num_layers", "1"}});
}

// Dropout draws by sample along its first axis, and so does not depend on how a batch is split.
Symbol DropTimeFirst(const std::string& name, const Symbol& input, double share) {
  if (share == 0) return input;
  return SwapBatchAndTime(name + "_after",
                          Drop(name, SwapBatchAndTime(name + "_before", input), share));
}

// RNN wants time first. The axes are swapped where the values are fewest: in tokens and scores.
Symbol Lstm(const TextSizes& sizes, int64_t num_tokens) {
  Symbol net =
      Embed(SwapBatchAndTime("time_first", Tokens(sizes.cut)), num_tokens, sizes.num_embed, 1);
  for (int64_t layer = 1; layer <= sizes.num_layers; ++layer) {
    net = DropTimeFirst(StrCat("drop", layer),
                        LstmLayer(StrCat("lstm", layer), net, sizes.num_hidden), sizes.dropout);
  }
  return Loss(SwapBatchAndTime("batch_first", TokenDense("head", net, num_tokens)));
}

Symbol Normalize(const std::string& name, const Symbol& input) {
  const Symbol gamma = Symbol::Variable(name + "_gamma", {{"__wd_mult__", "0"}});
  return Symbol::Apply("LayerNorm", name, {input, gamma});
}

// Adds a branch to the residual stream. Deeper networks start with weaker branches.
Symbol Rejoin(const std::string& name, const Symbol& stream, const Symbol& branch,
              const TextSizes& sizes) {
  const double gain = 1 / static_cast<double>(2 * sizes.num_layers);
  const Symbol projected = Drop(
      name + "_drop", TokenDense(name + "_out", branch, sizes.num_hidden, gain), sizes.dropout);
  return Symbol::Apply("elemwise_add", name + "_add", {stream, projected});
}

Symbol GptBlock(const std::string& prefix, const Symbol& input, const TextSizes& sizes) {
  const Symbol query_key_value =
      TokenDense(prefix + "qkv", Normalize(prefix + "norm1", input), 3 * sizes.num_hidden);
  const Symbol attention = Symbol::Apply("CausalAttention", prefix + "attention", {query_key_value},
                                         {{"num_heads", StrCat(sizes.num_heads)}});
  const Symbol stream = Rejoin(prefix + "attention", input, attention, sizes);
  const Symbol wide =
      TokenDense(prefix + "mlp", Normalize(prefix + "norm2", stream), 4 * sizes.num_hidden);
  return Rejoin(prefix + "mlp", stream,
                Symbol::Apply("LeakyReLU", prefix + "gelu", {wide}, {{"act_type", "gelu"}}), sizes);
}

// GPT-2's layers, with a head of its own instead of the embedding's weights.
Symbol Gpt(const TextSizes& sizes, int64_t num_tokens) {
  constexpr double kEmbeddingSigma = 0.1;
  const Symbol tokens = Tokens(sizes.cut);
  const Symbol all_positions = Symbol::Variable(
      "position_weight", {{"__shape__", StrCat(Shape{1, sizes.cut.seq_len, sizes.num_hidden})},
                          {"__init__", NormalInit(kEmbeddingSigma)}});
  const Symbol positions =
      Symbol::Apply("slice_like", "position", {all_positions, tokens}, {{"axes", "(1,)"}});
  Symbol net =
      Symbol::Apply("broadcast_add", "placed",
                    {Embed(tokens, num_tokens, sizes.num_hidden, kEmbeddingSigma), positions});
  for (int64_t layer = 1; layer <= sizes.num_layers; ++layer) {
    net = GptBlock(StrCat("block", layer, "_"), net, sizes);
  }
  return Loss(TokenDense("head", Normalize("norm", net), num_tokens));
}

}  // namespace

const std::vector<TextNetwork>& ListTextNetworks() {
  static const std::vector<TextNetwork> networks = {
      {"lstm", {.num_layers = 1, .num_hidden = 256, .num_embed = 64, .cut = {128, 16}}, Lstm},
      {"gpt", {.num_layers = 3, .num_hidden = 128, .num_heads = 4, .cut = {64, 1}}, Gpt},
  };
  return networks;
}

const TextNetwork* FindTextNetwork(const std::string& name) {
  for (const TextNetwork& network : ListTextNetworks()) {
    if (network.name == name) return &network;
  }
  return nullptr;
}

std::optional<TextCut> TextCutOf(const Symbol& symbol) {
  Attributes tags = symbol.ListVariableAttributes()["data"];
  if (!tags.contains(kSeqLenTag)) return std::nullopt;
  tags.try_emplace(kNumBucketsTag, "1");
  return TextCut{ReadTag("data", tags, kSeqLenTag, 1, kMaxSeqLen),
                 ReadTag("data", tags, kNumBucketsTag, 1, kMaxSeqLen)};
}

Attributes SequenceLossSettings() { return {{"preserve_shape", "True"}, {"use_ignore", "True"}}; }

}  // namespace shoal
