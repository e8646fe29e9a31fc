#include "worker/click_flags.h"

#include <limits>

#include "net/messages.h"
#include "worker/click_networks.h"
#include "worker/data_file_flags.h"
#include "worker/flags.h"
#include "worker/problem.h"
#include "worker/recipe.h"
#include "worker/table_file.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

constexpr int64_t kMaxEmbed = 4096;
constexpr int64_t kMaxHidden = 65536;

}  // namespace

bool TrainsOnClicks(const TrainOptions& options) {
  return FindClickNetwork(options.network) != nullptr;
}

void CheckClickInputs(const TrainOptions& options) {
  const std::string user = "--network " + options.network;
  RequireOnlyDataFile(options, "LibSVM or Criteo", user);
  const auto refuse = [&user](std::string_view flag, bool given) {
    RequireUsage(!given, flag, " is not for ", user);
  };
  const ClickSizes& usual = FindClickNetwork(options.network)->usual_sizes;
  refuse("--label-column", !options.columns.label_column.empty());
  refuse("--data-scale", options.columns.data_scale.has_value());
  refuse("--freeze", !options.fine_tuning.freeze.empty());
  refuse("--top-k", options.top_k != 0);
  refuse("--micro-batches", options.micro_batches != 1);
  refuse("Splitting a model", options.split.given());
  refuse("--dtype fp16", BindOptionsOf(options.devices).compute_type == DType::kFloat16);
  refuse("--num-embed", options.text.num_embed && usual.num_embed == 0);
  refuse("--num-hidden", options.text.num_hidden && usual.num_hidden == 0);
  RequireInRange("--num-embed", options.text.num_embed.value_or(1), 1, kMaxEmbed);
  RequireInRange("--num-hidden", options.text.num_hidden.value_or(1), 1, kMaxHidden);
}

void CheckClickFlags(const TrainOptions& options) {
  const ClickFlags& flags = options.clicks;
  for (const auto& [flag, given] : {std::pair("--num-dense", flags.num_dense.has_value()),
                                    {"--admit-after", flags.admit_after.has_value()},
                                    {"--table-memory", !flags.table_memory.empty()},
                                    {"--evict", flags.evict}}) {
    RequireUsage(!given || TrainsOnClicks(options), flag,
                 " is only for --network linear, fm or dlrm");
  }
  if (!TrainsOnClicks(options)) return;
  RequireInRange("--num-dense", flags.num_dense.value_or(0), 0, std::numeric_limits<int>::max());
  RequireInRange("--admit-after", flags.admit_after.value_or(1), 1, protocol::kMaxAdmitAfter);
  RequireUsage(ClickTableOf(options, 1).budget_bytes > 0 || !flags.evict,
               "--evict needs --table-memory");
  const std::string user = FindUserOfNorms(options);
  RequireUsage(user.empty(), "a table is updated row by row, so it cannot take the norms that ",
               user, " needs");
}

Problem OpenClickProblem(const TrainOptions& options) {
  const auto train = std::make_shared<ClickDataset>(
      options.data_train, ClickOptions{.numbers = options.clicks.num_dense});
  TrainingData data{.train = train};
  if (!options.data_val.empty()) {
    data.validation =
        std::make_shared<ClickDataset>(options.data_val, ClickOptions{.layout = train->layout()});
  }
  const ClickNetwork& network = *FindClickNetwork(options.network);
  Symbol symbol = network.build({options.text.num_embed.value_or(network.usual_sizes.num_embed),
                                 options.text.num_hidden.value_or(network.usual_sizes.num_hidden)},
                                train->layout());
  const std::optional<ClickSpec> spec = ClickSpecOf(symbol);
  if (!spec) Fail("the network has no table");
  if (!options.params.empty()) TableFile(TablePathOf(options.params)).RequireWidth(spec->width);
  return {
      .model = MakeClickModel(std::move(symbol), *spec), .data = std::move(data), .clicks = spec};
}

TableInit ClickTableOf(const TrainOptions& options, int64_t width) {
  const ClickFlags& flags = options.clicks;
  return {.key = "embed",
          .width = width,
          .init_scale = FindClickNetwork(options.network)->init_scale,
          .seed = options.seed,
          .admit_after = flags.admit_after.value_or(1),
          .budget_bytes =
              flags.table_memory.empty() ? 0 : ParseSizeFlag("--table-memory", flags.table_memory),
          .evict = flags.evict};
}

std::filesystem::path TablePathOf(std::filesystem::path params) {
  return params.replace_extension(".table");
}

}  // namespace shoal
