#include "worker/resumption.h"

#include <fmt/core.h>
#include <glog/logging.h>
#include <nlohmann/json.hpp>

#include <sstream>

#include "engine/text.h"
#include "net/variables.h"
#include "worker/recipe.h"
#include "worker/weights.h"

namespace shoal {
namespace {

constexpr std::string_view kPlaceNote = "place:";

// Each operator with its settings and inputs. Tags such as ctx_group change no result.
void DescribeOperators(const Symbol& symbol, Texts& identity) {
  const nlohmann::json nodes = nlohmann::json::parse(symbol.ToJson()).at("nodes");
  for (const nlohmann::json& node : nodes) {
    if (node.at("op") == "null") continue;
    std::string text = node.at("op").get<std::string>() + "(";
    for (const nlohmann::json& input : node.at("inputs")) {
      text += nodes.at(input.at(0).get<size_t>()).at("name").get<std::string>() + ", ";
    }
    const nlohmann::json settings = node.value("attrs", nlohmann::json::object());
    for (const auto& [name, value] : settings.items()) {
      if (!name.starts_with("__")) text += StrCat(name, "=", value.get<std::string>(), ", ");
    }
    if (text.ends_with(", ")) text.resize(text.size() - 2);
    identity[StrCat("the operator '", node.at("name").get<std::string>(), "'")] += text + ")";
  }
}

Texts IdentityOf(const TrainOptions& options, const Problem& problem) {
  const Model& model = problem.model;
  Texts identity = {{"--optimizer", OptimizerOf(options, {}, 1).name},
                    {"--seed", StrCat(options.seed)},
                    {"a batch of one", StrCat(model.InputShapes(1).at(model.data_name()))},
                    {"the number of training samples", StrCat(problem.data.train->size())}};
  // No snapshot holds these, so a resumed job must read the same ones again.
  if (!model.tuning().frozen_weights.empty() || !model.tuning().frozen_states.empty()) {
    identity["the checksum of what --freeze takes from --params"] =
        StrCat(ChecksumOfFrozen(model, options.params));
  }
  if (problem.clicks) {
    const ClickLayout& layout = problem.clicks->layout;
    identity["the columns"] =
        StrCat(layout.numbers, " numbers and ", layout.categories, " categories");
    identity["the table's width"] = StrCat(problem.clicks->width);
  }
  DescribeOperators(model.saved_symbol(), identity);
  return identity;
}

// The launcher sets the variable once it goes on with fewer.
int CountFirstWorkers(const Party& party) {
  return ReadInteger("SHOAL_FIRST_NUM_WORKER", 1, kMaxWorkers).value_or(party.count);
}

}  // namespace

Resumption::Resumption(const TrainOptions& options, const Problem& problem, const Party& party)
    : global_batch_size_(BatchSizeOf(options) * CountFirstWorkers(party)) {
  if (options.snapshots.folder.empty()) return;
  SnapshotOptions snapshots = options.snapshots;
  snapshots.identity = IdentityOf(options, problem);
  keeper_ = std::make_unique<SnapshotKeeper>(std::move(snapshots), party);
  first_step_ = keeper_->step();

  const SplitFlags& split = options.split;
  placement_flags_ =
      fmt::format("{} {} {} {} {} {} {}", party.count, split.group2ctx, split.replicas.value_or(0),
                  split.memory_limit, options.micro_batches, options.devices.gpus, options.cpus);

  const std::string own = StrCat(BatchSizeOf(options));
  if (const auto kept = ParseNumber<int64_t>(Recall("global batch")); kept > 0) {
    Require(*kept == global_batch_size_ || Recall("--batch-size") == own, "the snapshots in ",
            options.snapshots.folder, " have a global batch of ", *kept, ", from --batch-size ",
            Recall("--batch-size"), ", and this job has --batch-size ", own,
            "; resume with theirs, or give another folder");
    LOG_IF(INFO, party.leads() && *kept != global_batch_size_)
        << "keeping the snapshot's global batch of " << *kept;
    global_batch_size_ = *kept;
  }
  keeper_->SetNote("global batch", StrCat(global_batch_size_));
  keeper_->SetNote("--batch-size", own);
}

std::string Resumption::Recall(const std::string& note) const {
  if (!keeper_) return "";
  const auto found = keeper_->notes().find(note);
  return found == keeper_->notes().end() ? "" : found->second;
}

void Resumption::RecallLayout(PlaceWishes& wishes) const {
  if (!keeper_ || !wishes.automatic || Recall("placement flags") != placement_flags_) return;
  wishes.replica_size = ParseNumber<int>(Recall("replica size"));
  for (const auto& [note, text] : keeper_->notes()) {
    if (note.starts_with(kPlaceNote))
      wishes.fixed[note.substr(kPlaceNote.size())] = Place::Parse(text);
  }
}

void Resumption::KeepLayout(const Layout& layout) {
  if (!keeper_) return;
  keeper_->SetNote("placement flags", placement_flags_);
  keeper_->SetNote("replica size", StrCat(layout.replica_size));
  for (const auto& [group, place] : layout.places) {
    keeper_->SetNote(StrCat(kPlaceNote, group), StrCat(place));
  }
}

Score Resumption::RecallScore() const {
  Score score;
  std::istringstream(Recall("score")) >> score.cross_entropy >> score.correct >> score.samples >>
      score.correct_in_top_k;
  return score;
}

void Resumption::KeepScore(const Score& score) {
  keeper_->SetNote("score", fmt::format("{} {} {} {}", score.cross_entropy, score.correct,
                                        score.samples, score.correct_in_top_k));
}

}  // namespace shoal
