#include "worker/trainer.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include <shoal/engine/error.h>

#include "kvstore/store_types.h"
#include "net/job.h"
#include "worker/base_of.h"
#include "worker/checkpoints.h"
#include "worker/corrupt_count.h"
#include "worker/time_summary.h"
#include "worker/weights.h"

namespace shoal {
namespace {

// Enough to hide the queueing and the loading of a batch behind the running step.
constexpr int64_t kStepsAhead = 2;

int64_t CountLabels(const Dataset& dataset) {
  if (!dataset.has_sequences()) return dataset.size();
  int64_t labels = 0;
  for (int64_t index = 0; index < dataset.size(); ++index) labels += dataset.length(index);
  return labels;
}

// The mean over full batches. One divisor for all steps makes every label weigh the same.
double LabelsPerStep(const Dataset& dataset, const Sharding& sharding) {
  return static_cast<double>(CountLabels(dataset)) / static_cast<double>(dataset.size()) *
         static_cast<double>(sharding.global_batch_size);
}

// Workers that walk through the data differently would wait for each other or repeat samples.
void RequireAgreement(KVStore& store, const std::map<std::string, uint64_t>& settings) {
  std::vector<double> halves;  // Sums of 32-bit numbers are exact.
  for (const auto& entry : settings) {
    halves.push_back(static_cast<uint32_t>(entry.second));
    halves.push_back(static_cast<uint32_t>(entry.second >> 32U));
  }
  const std::vector<double> sums = store.SumOverWorkers(halves);
  const auto agrees = [&](size_t i) { return sums[i] == halves[i] * store.num_workers(); };
  size_t index = 0;
  for (const auto& [name, value] : settings) {
    Require(agrees(index) && agrees(index + 1), "the workers disagree on ", name, ": rank ",
            store.rank(), " has ", value, "; give every worker the same flags and files");
    index += 2;
  }
}

[[noreturn]] void FailForLoss(const TrainOptions& options, int64_t step) {
  const bool scales = !options.data_train.empty() && DataKindOf(options) == DataKind::kColumns;
  Fail("the loss is not finite at step ", step,
       "; lower --lr, or look for NaN and huge values in the data",
       scales ? ", which --data-scale shrinks" : "");
}

// Gives the replica its first weights, and shares them.
WeightSync StartWeights(const TrainOptions& options, const Model& model, const Replica& replica,
                        const OptimizerSpec& optimizer, const Team& team) {
  Require(!model.weight_names().empty(), "the network has no weights to train");
  const std::vector<BindArrays> copies = replica.arrays();
  if (options.params.empty()) {
    InitializeWeights(model, options.seed, copies.front());
  } else {
    LoadWeights(model, options.params, copies.front(), options.seed);
  }
  return {model, copies, team.replicas(), optimizer, team.store};
}

int64_t CountUpdatesPerStep(const KVStore& store) {
  return IsAsynchronous(store.type()) ? store.num_workers() : 1;
}

Score TakeFirst(std::deque<NDArray>& scores) {
  const NDArray first = std::move(scores.front());
  scores.pop_front();
  return ReadScore(first);
}

std::string Describe(const std::string& part, const Score& score, int64_t top_k) {
  std::string text =
      fmt::format("{0} loss {1:.4f}, {0} accuracy {2:.4f}", part, score.loss(), score.accuracy());
  if (top_k > 0) text += fmt::format(" (top {}: {:.4f})", top_k, score.top_k_accuracy());
  return text;
}

std::string Summarize(const Report& report, int64_t num_epochs) {
  std::string text = StrCat("epoch ", report.epochs, "/", num_epochs, ": ",
                            Describe("train", report.train, report.top_k));
  if (report.validation) text += ", " + Describe("validation", *report.validation, report.top_k);
  if (report.validation_auc) text += fmt::format(", AUC {:.4f}", *report.validation_auc);
  if (report.table_rows) text += StrCat(", ", *report.table_rows, " rows in the table");
  if (report.corrupt_images > 0)
    text += StrCat(", corrupt images skipped: ", report.corrupt_images);
  return text;
}

uint64_t HashOfVocabulary(const Problem& problem) {
  if (!problem.vocabulary) return 0;
  const auto bytes = std::as_bytes(std::span(problem.vocabulary->code_points()));
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

std::string DescribeData(const Problem& problem) {
  const Dataset& train = *problem.data.train;
  if (!problem.vocabulary) return StrCat(train.size(), " samples");
  return StrCat(CountLabels(train), " characters (", problem.vocabulary->size() - 1,
                " different) in ", train.size(), " sequences");
}

}  // namespace

Sharding Team::ShardingOf(const Dataset& dataset) const {
  return {.num_samples = dataset.size(),
          .global_batch_size = resumption.global_batch_size(),
          .num_workers = replicas(),
          .rank = store.rank() / replica_size};
}

Trainer::Trainer(const TrainOptions& options, const Problem& problem, Engine& engine,
                 const Team& team, Replica& replica)
    : options_(options),
      problem_(problem),
      engine_(engine),
      team_(team),
      store_(team.store),
      replica_(replica),
      train_loader_(problem.data.train, team.ShardingOf(*problem.data.train), engine, team.host),
      length_(RunLengthOf(options, train_loader_.sharding().steps_per_epoch())),
      optimizer_spec_(AgreeOnOptimizer()),
      optimizer_(Optimizer::Create(optimizer_spec_)),
      sync_(StartWeights(options, problem.model, replica, optimizer_spec_, team)) {
  const std::shared_ptr<const Dataset>& validation = problem.data.validation;
  if (validation != nullptr) {
    validation_loader_.emplace(validation, team.ShardingOf(*validation), engine, team.host);
  }
  if (!options.params.empty() && team.resumption.first_step() == 0)
    replica.LoadTables(options.params);
  if (team.resumption.keeper() != nullptr) StartSnapshots();
}

void Trainer::StartSnapshots() {
  Require(team_.resumption.first_step() <= length_.steps, "the snapshot in ",
          options_.snapshots.folder, " is of step ", team_.resumption.first_step(),
          ", and this run ends at ", length_.steps, "; train for longer, or give another folder");
  WorkerArrays arrays = {{"loss scale", replica_.loss_scales()}};
  for (const BindArrays& copy : replica_.arrays()) {
    for (const auto& [name, state] : copy.aux_states) arrays["aux:" + name].push_back(state);
  }
  SnapshotKeeper& keeper = *team_.resumption.keeper();
  keeper.SetUpdatesPerStep(CountUpdatesPerStep(store_));
  keeper.Start(BaseOf(store_), std::move(arrays), engine_);
  sync_.Pull();
  summed_score_ = team_.resumption.RecallScore();
}

// Checks the optimizer's causes first: its settings would differ too, and less clearly.
OptimizerSpec Trainer::AgreeOnOptimizer() {
  const auto& [train, validation] = problem_.data;
  RequireAgreement(
      store_,
      {{"--batch-size", BatchSizeOf(options_)},
       {"--seed", options_.seed},
       {"--max-corrupt-images", options_.images.max_corrupt_images.value_or(0)},
       {"whether to save a split model", team_.replica_size > 1 && !options_.model_prefix.empty()},
       {"whether to save a table", problem_.clicks && !options_.model_prefix.empty()},
       {"--seq-len", problem_.model.max_length()},
       {"the checksum of the frozen weights", ChecksumOfFrozen(problem_.model, options_.params)},
       {"the number of steps", length_.steps},
       {"the number of training tokens", CountLabels(*train)},
       {"the hash of the vocabulary", HashOfVocabulary(problem_)},
       {"the number of training samples", train->size()},
       {"the number of validation samples", validation ? validation->size() : 0}});
  RunLength length = length_;
  length.updates_per_step = CountUpdatesPerStep(store_);
  const double labels = LabelsPerStep(*train, train_loader_.sharding());
  return OptimizerOf(options_, length, labels / static_cast<double>(length.updates_per_step));
}

Report Trainer::Run(const Observers& observers) {
  observers_ = observers;
  const int64_t num_epochs =
      (length_.steps + length_.steps_per_epoch - 1) / length_.steps_per_epoch;
  const bool leads = store_.rank() == 0;
  // A snapshot comes before all that follows its step, such as the end of an epoch.
  const int64_t first_step = team_.resumption.first_step();
  Report report{.num_workers = store_.num_workers(),
                .global_batch_size = train_loader_.sharding().global_batch_size,
                .epochs = std::max<int64_t>(0, first_step - 1) / length_.steps_per_epoch,
                .top_k = options_.top_k};
  report.restarts = static_cast<int>(JobConfig::GenerationFromEnvironment());
  LOG_IF(INFO, leads) << "training on " << DescribeData(problem_) << " for " << length_.steps
                      << " steps, with a global batch of " << report.global_batch_size;
  LOG_IF(INFO, leads && !problem_.model.tuning().frozen_weights.empty())
      << problem_.model.tuning().frozen_weights.size() << " of "
      << problem_.model.weight_names().size() << " weights are frozen";
  Progress progress({.num_epochs = num_epochs,
                     .num_steps = length_.steps,
                     .steps_per_line = options_.disp_batches,
                     .rank = store_.rank(),
                     .first_step = first_step});
  while (report.epochs < num_epochs) {
    TrainEpoch(report.epochs++, progress);
    report.steps = std::min(length_.steps, report.epochs * length_.steps_per_epoch);
    report.samples_per_second = throughput_.samples_per_second();
    SumScores();
    report.train = std::exchange(summed_score_, {});
    sync_.Settle();
    if (validation_loader_) {
      report.validation = SumOverWorkers(Validate());
      Require(std::isfinite(report.validation->loss()),
              "the validation loss is not finite after step ", report.steps,
              "; lower --lr, or look for NaN in the validation data");
    }
    replica_.Summarize(report);
    progress.EraseBar();
    report.corrupt_images = CountCorruptImages(options_.images, problem_.data, store_);
    LOG_IF(INFO, leads) << Summarize(report, num_epochs);
    if (!options_.model_prefix.empty())
      SaveCheckpoint(options_, report.epochs, problem_, replica_, leads);
    if (!AllGoOn(report)) break;
  }
  if (SnapshotKeeper* keeper = team_.resumption.keeper()) keeper->Close();
  LOG_IF(INFO, leads) << fmt::format("finished {} steps at {:.1f} samples/s", report.steps,
                                     report.samples_per_second);
  if (report.samples_per_second == 0) return report;
  report.time = DiagnoseJob(throughput_.time(), store_);
  for (const std::string& line : SummarizeTime(*report.time, throughput_, options_, store_))
    LOG_IF(INFO, leads) << line;
  return report;
}

// `epoch` counts from 0.
void Trainer::TrainEpoch(int64_t epoch, Progress& progress) {
  train_loader_.Shuffle(options_.seed, epoch);
  progress.StartEpoch(epoch + 1);
  const int64_t first_step = team_.resumption.first_step();
  Range steps{std::max(first_step, epoch * length_.steps_per_epoch),
              std::min(length_.steps, (epoch + 1) * length_.steps_per_epoch)};
  const int64_t warm = first_step + options_.untimed_steps;
  if (steps.begin < warm && warm <= steps.end && warm < length_.steps) {
    TrainSteps({steps.begin, warm}, progress);
    throughput_ = {};
    steps.begin = warm;
  }
  TrainSteps(steps, progress);
}

// Returns once the last update has arrived. The steps count from the start of the run, and lie in
// one epoch.
void Trainer::TrainSteps(Range steps, Progress& progress) {
  throughput_.Start();
  SnapshotKeeper* keeper = team_.resumption.keeper();
  std::deque<NDArray> scores;
  int64_t global_samples = 0;
  int64_t scored = steps.begin;
  for (int64_t step = steps.begin; step < steps.end; ++step) {
    const Batch batch = train_loader_.Load(step % length_.steps_per_epoch);
    scores.push_back(replica_.Train(batch, options_.seed, step));
    sync_.Update();
    const bool snapshot = keeper != nullptr && (keeper->FinishStep() || step + 1 == length_.steps);
    const int64_t unscored = snapshot || step + 1 == steps.end ? 0 : kStepsAhead - 1;
    while (std::ssize(scores) > unscored) {
      const Score score = TakeFirst(scores);
      if (!std::isfinite(score.cross_entropy)) FailForLoss(options_, scored + 1);
      const int64_t labels = train_loader_.CountGlobalLabels(scored++ % length_.steps_per_epoch);
      progress.FinishStep(score, labels);
      Announce(scored, score, labels);
      global_samples += labels;
      own_score_ += score;
    }
    if (!snapshot) continue;
    SumScores();
    team_.resumption.KeepScore(summed_score_);
    throughput_.TimeSnapshot([keeper] { keeper->Take(); });
  }
  engine_.WaitForAll();
  throughput_.Stop(global_samples);
}

void Trainer::Announce(int64_t step, const Score& score, int64_t global_samples) {
  Ledger::OfProcess().FinishStep(step, score.samples);
  const StepResult result{
      .epoch = (step - 1) / length_.steps_per_epoch + 1,
      .step = step,
      .num_steps = length_.steps,
      .score = score,
      .global_samples = global_samples,
      .learning_rate = optimizer_->LearningRate((step - 1) * CountUpdatesPerStep(store_) + 1)};
  for (TrainObserver* observer : observers_) observer->OnStep(result);
}

bool Trainer::AllGoOn(const Report& report) {
  double stops = 0;
  for (TrainObserver* observer : observers_) stops += observer->OnEpoch(report) ? 0 : 1;
  return store_.SumOverWorkers({stops})[0] == 0;
}

void Trainer::SumScores() { summed_score_ += SumOverWorkers(std::exchange(own_score_, {})); }

Score Trainer::Validate() {
  std::deque<NDArray> scores;
  Score total;
  for (int64_t step = 0; step < validation_loader_->sharding().steps_per_epoch(); ++step) {
    const Batch batch = validation_loader_->Load(step);
    scores.push_back(replica_.Evaluate(batch, options_.seed));
    if (scores.size() == kStepsAhead) total += TakeFirst(scores);
  }
  while (!scores.empty()) total += TakeFirst(scores);
  return total;
}

// All workers of a replica have its score.
Score Trainer::SumOverWorkers(const Score& of_replica) {
  const Score score = store_.rank() % team_.replica_size == 0 ? of_replica : Score();
  const std::vector<double> sums = store_.SumOverWorkers(
      {score.cross_entropy, static_cast<double>(score.correct), static_cast<double>(score.samples),
       static_cast<double>(score.correct_in_top_k)});
  return {sums[0], static_cast<int64_t>(sums[1]), static_cast<int64_t>(sums[2]),
          static_cast<int64_t>(sums[3])};
}

}  // namespace shoal
