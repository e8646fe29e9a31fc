#include "worker/text_flags.h"

#include <utility>

#include "data/text_dataset.h"
#include "graph/node.h"
#include "ops/builtin_property.h"
#include "ops/softmax_output.h"
#include "worker/flags.h"
#include "worker/problem.h"
#include "worker/text_networks.h"
#include "worker/usage_error.h"
#include "worker/weights.h"

namespace shoal {
namespace {

constexpr int64_t kMaxLayers = 1024;
constexpr int64_t kMaxUnits = int64_t{1} << 20;

TextCut Override(TextCut cut, const TextOptions& flags) {
  return {flags.seq_len.value_or(cut.seq_len), flags.num_buckets.value_or(cut.num_buckets)};
}

TextSizes SizesOf(const TextNetwork& network, const TextOptions& flags) {
  const TextSizes& usual = network.usual_sizes;
  return {.num_layers = flags.num_layers.value_or(usual.num_layers),
          .num_hidden = flags.num_hidden.value_or(usual.num_hidden),
          .num_embed = flags.num_embed.value_or(usual.num_embed),
          .num_heads = flags.num_heads.value_or(usual.num_heads),
          .dropout = flags.dropout.value_or(usual.dropout),
          .cut = Override(usual.cut, flags)};
}

// Weights keep the vocabulary that they were trained with.
Vocabulary VocabularyOf(const TrainOptions& options, const TextFile& train,
                        const std::optional<TextFile>& validation) {
  if (!options.params.empty()) return LoadVocabulary(options.params);
  std::vector<int32_t> characters = train.alphabet();
  if (validation) {
    characters.insert(characters.end(), validation->alphabet().begin(),
                      validation->alphabet().end());
  }
  return Vocabulary(std::move(characters));
}

// Otherwise the padding at the end of a sequence would be learned.
void RequireHeadsToIgnorePadding(const Symbol& symbol) {
  for (const NodeEntry& head : EntriesOf(symbol)) {
    const SoftmaxOutputParams& params =
        dynamic_cast<const BuiltinProperty<SoftmaxOutputParams>&>(*head.node->op).params();
    Require(params.use_ignore && params.ignore_label == kPaddingLabel, "SoftmaxOutput '",
            head.node->name,
            "' would train on padding; for text it needs use_ignore, with ignore_label -1");
  }
}

TextCut CutForSymbol(const TrainOptions& options, const Symbol& symbol) {
  RequireUsage(!ClickSpecOf(symbol), options.symbol,
               " is a click model; to train it further, give its --network and --params");
  const std::optional<TextCut> saved = TextCutOf(symbol);
  RequireUsage(saved || options.text.seq_len, "--symbol with --data-train needs --label-train for ",
               "samples in a .npy file, or --seq-len for text");
  return Override(saved.value_or(TextCut()), options.text);
}

}  // namespace

bool TrainsOnText(const TrainOptions& options) {
  if (!options.network.empty()) return FindTextNetwork(options.network) != nullptr;
  return !options.data_train.empty() && options.dataset.empty() && options.label_train.empty() &&
         options.columns.label_column.empty() && !HasCsvName(options.data_train) &&
         !TrainsOnImages(options);
}

void CheckTextFlags(const TrainOptions& options) {
  const TextOptions& flags = options.text;
  const TextNetwork* network = FindTextNetwork(options.network);
  const TextSizes usual = network != nullptr ? network->usual_sizes : TextSizes();
  const auto check = [](std::string_view flag, std::optional<int64_t> value, int64_t most,
                        bool applies, std::string_view purpose) {
    if (!value) return;
    RequireUsage(applies, flag, " is only for ", purpose);
    RequireInRange(flag, *value, 1, most);
  };
  constexpr std::string_view kBoth = "--network lstm or gpt";
  check("--num-layers", flags.num_layers, kMaxLayers, network != nullptr, kBoth);
  if (!TrainsOnClicks(options)) {
    check("--num-hidden", flags.num_hidden, kMaxUnits, network != nullptr,
          "--network lstm, gpt or dlrm");
    check("--num-embed", flags.num_embed, kMaxUnits, usual.num_embed > 0,
          "--network lstm, fm or dlrm");
  }
  check("--num-heads", flags.num_heads, kMaxUnits, usual.num_heads > 0, "--network gpt");
  check("--seq-len", flags.seq_len, kMaxSeqLen, TrainsOnText(options), "text");
  check("--num-buckets", flags.num_buckets, kMaxSeqLen, TrainsOnText(options), "text");
  RequireUsage(!flags.dropout || network != nullptr, "--dropout is only for ", kBoth);
  if (network == nullptr) return;
  const TextSizes sizes = SizesOf(*network, flags);
  RequireUsage(sizes.dropout >= 0 && sizes.dropout < 1, "--dropout is ", sizes.dropout,
               "; expected at least 0 and less than 1");
  RequireUsage(sizes.num_heads == 0 || sizes.num_hidden % sizes.num_heads == 0, "--num-hidden is ",
               sizes.num_hidden, "; expected a multiple of --num-heads, which is ",
               sizes.num_heads);
}

Problem OpenTextProblem(const TrainOptions& options) {
  const TextNetwork* network = FindTextNetwork(options.network);
  Symbol symbol = network != nullptr
                      ? Symbol()
                      : WithLossHead(LoadSymbol(options.symbol), SequenceLossSettings());
  const TextCut cut =
      network != nullptr ? SizesOf(*network, options.text).cut : CutForSymbol(options, symbol);

  const TextFile train(options.data_train);
  std::optional<TextFile> validation;
  if (!options.data_val.empty()) validation.emplace(options.data_val);
  Vocabulary vocabulary = VocabularyOf(options, train, validation);
  TrainingData data = validation ? TrainingData{OpenTextDataset(train, vocabulary, cut),
                                                OpenTextDataset(*validation, vocabulary, cut)}
                                 : HoldOutLastTenth(train, vocabulary, cut);

  if (network != nullptr)
    symbol = network->build(SizesOf(*network, options.text), vocabulary.size());
  RequireHeadsToIgnorePadding(symbol);
  Model model = Model::OfSequences(std::move(symbol), cut.seq_len);
  Freeze(model, options.fine_tuning.freeze);
  return {std::move(model), std::move(data), std::move(vocabulary)};
}

}  // namespace shoal
