// The trainer and its readers, which take the flags of `shoal train`.

#include "blocking.h"
#include "data/batch_loader.h"
#include "launch/command_line.h"
#include "net/log.h"
#include "worker/problem.h"
#include "worker/usage_error.h"

namespace shoal::python {
namespace {

using Words = std::vector<std::string>;

TrainOptions ParseFlags(Words flags) {
  flags.insert(flags.begin(), "train");
  const launch::Command command = launch::ParseCommandLine(std::move(flags));
  RequireUsage(std::holds_alternative<TrainOptions>(command),
               "'shoal train --help' lists the options");
  return std::get<TrainOptions>(command);
}

// The keys are the fields of shoal.TimeShares.
nb::dict FieldsOf(const Diagnosis& time) {
  nb::dict fields;
  fields["input"] = time.input;
  fields["compute"] = time.compute;
  fields["network"] = time.network;
  fields["waiting"] = time.waiting;
  fields["other"] = time.other;
  fields["limited_by"] = NameOf(time.cause);
  fields["slow_worker"] = time.holds_up_others ? std::optional(time.slowest) : std::nullopt;
  return fields;
}

// The keys are the fields of shoal.Report.
nb::dict FieldsOf(const Report& report) {
  const auto validation = [&report](double (Score::*measure)() const) {
    return report.validation ? std::optional((*report.validation.*measure)()) : std::nullopt;
  };
  nb::dict fields;
  fields["epochs"] = report.epochs;
  fields["steps"] = report.steps;
  fields["num_workers"] = report.num_workers;
  fields["global_batch_size"] = report.global_batch_size;
  fields["samples_per_second"] = report.samples_per_second;
  fields["train_loss"] = report.train.loss();
  fields["train_accuracy"] = report.train.accuracy();
  fields["val_loss"] = validation(&Score::loss);
  fields["val_accuracy"] = validation(&Score::accuracy);
  fields["val_top_k_accuracy"] =
      report.top_k > 0 ? validation(&Score::top_k_accuracy) : std::nullopt;
  fields["val_auc"] = report.validation_auc;
  fields["restarts"] = report.restarts;
  fields["time"] = report.time ? nb::object(FieldsOf(*report.time)) : nb::none();
  return fields;
}

class Callbacks final : public TrainObserver {
 public:
  Callbacks(nb::handle on_step, nb::handle on_epoch) : on_step_(on_step), on_epoch_(on_epoch) {}

  void OnStep(const StepResult& result) override {
    CallPython([&] {
      if (on_step_.is_none()) return;
      CallBack(on_step_,
               nb::make_tuple(result.epoch, result.step, result.num_steps, result.score.loss(),
                              result.score.accuracy(), result.learning_rate));
    });
  }

  bool OnEpoch(const Report& so_far) override {
    bool goes_on = true;
    CallPython(
        [&] { goes_on = nb::cast<bool>(CallBack(on_epoch_, nb::make_tuple(FieldsOf(so_far)))); });
    return goes_on;
  }

 private:
  nb::handle on_step_;
  nb::handle on_epoch_;
};

nb::dict TrainWith(const Words& flags, nb::handle on_step, nb::handle on_epoch) {
  const TrainOptions options = ParseFlags(flags);
  Callbacks callbacks(on_step, on_epoch);
  SetLogTag("worker 0");  // Until a job gives it another rank.
  const Report report = [&] {
    const Blocking blocking;
    return Train(options, {&callbacks});
  }();
  return FieldsOf(report);
}

struct Samples {
  std::shared_ptr<const Dataset> dataset;
  Shape shape;
};

TrainingData OpenData(const TrainOptions& options) {
  if (!options.network.empty() || !options.symbol.empty()) {
    CheckTrainOptions(options);
    return OpenProblem(options).data;
  }
  RequireUsage(options.dataset.empty() != options.data_train.empty(),
               "give one of --dataset and --data-train");
  CheckImageFlags(options);
  CheckColumnFlags(options);
  if (options.dataset == "fashion-mnist") return OpenFashionMnist(options.data_dir);
  RequireUsage(options.dataset.empty(), "--dataset is '", options.dataset,
               "'; expected fashion-mnist, or with --network synthetic");
  RequireUsage(!TrainsOnText(options), "--data-train needs --label-train or --label-column, or ",
               "for text --network lstm or gpt");
  return TrainsOnImages(options) ? OpenImages(options) : OpenColumns(options);
}

std::vector<Samples> OpenSamples(const Words& flags) {
  const TrainOptions options = ParseFlags(flags);
  const TrainingData data = OpenData(options);
  RequireUsage(!data.train->has_ids(), "the samples of a click model are ids, and fit no array");
  std::vector<Samples> sets;
  for (const std::shared_ptr<const Dataset>& dataset : {data.train, data.validation}) {
    if (dataset == nullptr) continue;
    const Shape stored = dataset->sample_shape();
    const Shape shape = options.image_shape.empty() ? stored : Shape::Parse(options.image_shape);
    RequireUsage(shape.size() == stored.size(), "--image-shape is ", shape,
                 ", but the samples have shape ", stored);
    sets.push_back({dataset, shape});
  }
  return sets;
}

BatchLoader MakeLoader(const Samples& samples, int64_t global_batch_size, int num_workers, int rank,
                       std::optional<uint64_t> seed, int64_t epoch) {
  BatchLoader loader(samples.dataset,
                     {samples.dataset->size(), global_batch_size, num_workers, rank},
                     Engine::Default());
  if (seed) loader.Shuffle(*seed, epoch);
  return loader;
}

// The loader fills its arrays again, and Python may keep a batch for ever.
NDArray CopyOf(const NDArray& array) {
  NDArray copy(array.shape());
  array.CopyTo(copy);
  return copy;
}

std::tuple<NDArray, NDArray, int64_t> LoadBatch(BatchLoader& loader, int64_t step) {
  const Batch batch = loader.Load(step);
  return {CopyOf(batch.data), CopyOf(batch.labels), batch.first_sample};
}

}  // namespace

void BindTraining(nb::module_& module) {
  using nb::arg;
  nb::class_<BatchLoader>(module, "Loader").def("load", LoadBatch, Blocks());
  nb::class_<Samples>(module, "Samples")
      .def_ro("shape", &Samples::shape)
      .def_prop_ro("size", [](const Samples& samples) { return samples.dataset->size(); })
      .def_prop_ro("has_sequences",
                   [](const Samples& samples) { return samples.dataset->has_sequences(); })
      .def("loader", MakeLoader, arg(), arg(), arg(), arg().none(), arg(), Blocks());
  module.def("open_samples", OpenSamples, Blocks())
      .def("train", TrainWith, arg(), arg().none(), arg());
}

}  // namespace shoal::python
