#include <algorithm>
#include <optional>
#include <vector>

#include "data/dataset.h"
#include "kvstore/store_types.h"
#include "worker/data_file_flags.h"
#include "worker/flags.h"
#include "worker/networks.h"
#include "worker/recipe.h"
#include "worker/train.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

constexpr int kMaxCpuContexts = 1024;
constexpr int kMaxMicroBatches = 4096;

void CheckModel(const TrainOptions& options, DataKind kind) {
  RequireUsage(options.network.empty() != options.symbol.empty(),
               "give one of --network and --symbol, such as --network lenet");
  const bool classifies = kind == DataKind::kColumns || kind == DataKind::kImages;
  if (classifies && !options.network.empty()) FindNetwork(options.network);
  if (options.num_classes) RequireInRange("--num-classes", *options.num_classes, 1, kMaxClasses);
  if (options.params_format.empty()) return;
  RequireOneOf("--params-format", options.params_format, {"params", "safetensors"});
  RequireUsage(!options.model_prefix.empty(), "--params-format needs --model-prefix");
}

void CheckSamples(const TrainOptions& options) {
  RequireUsage(options.dataset.empty() != options.data_train.empty(),
               "give one of --dataset and --data-train, such as --dataset fashion-mnist");
  if (!options.dataset.empty()) {
    RequireOneOf("--dataset", options.dataset, {"fashion-mnist", "synthetic"});
    RequireUsage(options.data_val.empty(), "--data-val goes with --data-train, not --dataset");
  }
  RequireUsage(options.data_dir.empty() || options.dataset == "fashion-mnist",
               "--data-dir is only for --dataset fashion-mnist");
  if (options.num_examples) {
    RequireUsage(options.dataset == "synthetic", "--num-examples is only for --dataset synthetic");
    RequireInRange("--num-examples", *options.num_examples, 1, kMaxSamples);
  }
  if (options.image_shape.empty()) {
    RequireUsage(options.symbol.empty() || options.dataset != "synthetic",
                 "--symbol with --dataset synthetic needs --image-shape, such as 3,224,224");
  } else {
    ParseShapeFlag("--image-shape", options.image_shape);
  }
}

void CheckInputs(const TrainOptions& options, DataKind kind) {
  switch (kind) {
    case DataKind::kColumns:
      return CheckSamples(options);
    case DataKind::kImages:
      return;  // CheckImageFlags covers them.
    case DataKind::kText:
      return RequireOnlyDataFile(options, "text",
                                 "text, which is its own labels and decides its shapes");
    case DataKind::kClicks:
      return CheckClickInputs(options);
  }
}

void CheckCounts(const TrainOptions& options) {
  RequireInRange("--batch-size", BatchSizeOf(options), 1, kMaxSamples);
  if (options.num_epochs) RequireInRange("--num-epochs", *options.num_epochs, 1, kMaxSteps);
  if (options.max_steps) RequireInRange("--max-steps", *options.max_steps, 1, kMaxSteps);
  RequireInRange("--disp-batches", options.disp_batches, 1, kMaxSteps);
  RequireInRange("--untimed-steps", options.untimed_steps, 0, kMaxSteps);
  RequireInRange("--top-k", options.top_k, 0, kMaxClasses);
}

void CheckSnapshots(const SnapshotOptions& flags) {
  RequireUsage(!flags.folder.empty() || (!flags.every_steps && !flags.every_seconds),
               flags.every_steps ? "--snapshot-steps" : "--snapshot-seconds",
               " needs --snapshot-dir");
  RequireInRange("--snapshot-steps", flags.every_steps.value_or(1), 1, kMaxSteps);
  RequireUsage(flags.every_seconds.value_or(1) > 0, "--snapshot-seconds is ",
               flags.every_seconds.value_or(1), "; expected more than 0");
}

void CheckStore(const TrainOptions& options) {
  const std::string type = CanonicalStoreType(options.kv_store);
  RequireOneOf("--kv-store", type, ListStoreTypes());
  try {
    CheckStoreOptions(type, StoreOptionsOf(options));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

void CheckSplit(const TrainOptions& options) {
  RequireInRange("--micro-batches", options.micro_batches, 1, kMaxMicroBatches);
  RequireUsage(BindOptionsOf(options.devices).compute_type != DType::kFloat16,
               "--dtype fp16 keeps its loss scale on one device; with places, use bf16");
  RequireUsage(!IsAsynchronous(CanonicalStoreType(options.kv_store)) && !options.staleness &&
                   options.compression.empty(),
               "the stages of a placed model sum their gradients exactly and in step, without "
               "servers; leave out dist_async, --staleness and --compression");
}

void CheckPlacement(const TrainOptions& options) {
  const int64_t batch_size = BatchSizeOf(options);
  RequireInRange("--cpus", options.cpus, 1, kMaxCpuContexts);
  CheckSplitFlags(options.split);
  if (options.split.given()) return CheckSplit(options);
  RequireUsage(options.cpus <= batch_size, "--cpus is ", options.cpus, ", but --batch-size is ",
               batch_size, "; each context needs a sample");
  BindOptionsOf(options.devices);
  const int64_t gpus = std::ssize(ParseGpus(options.devices));
  RequireUsage(gpus == 0 || options.cpus == 1, "give --cpus or --gpus, not both");
  RequireUsage(gpus <= batch_size, "--gpus lists ", gpus, ", but --batch-size is ", batch_size,
               "; each GPU needs a sample");
  RequireUsage(gpus > 0 || CanonicalStoreType(options.kv_store) != "nccl",
               "--kv-store nccl needs --gpus; on the CPU, use mpi or dist_sync");
  const int64_t share = batch_size / std::max<int64_t>(gpus, options.cpus);
  RequireUsage(1 <= options.micro_batches && options.micro_batches <= share, "--micro-batches is ",
               options.micro_batches, "; expected 1 to ", share,
               ", a device's share of --batch-size");
}

}  // namespace

DataKind DataKindOf(const TrainOptions& options) {
  if (TrainsOnClicks(options)) return DataKind::kClicks;
  if (TrainsOnText(options)) return DataKind::kText;
  return TrainsOnImages(options) ? DataKind::kImages : DataKind::kColumns;
}

StoreOptions StoreOptionsOf(const TrainOptions& options) {
  return {.staleness = options.staleness,
          .compression = options.compression,
          .num_gpus = static_cast<int>(ParseGpus(options.devices).size())};
}

void CheckTrainOptions(const TrainOptions& options) {
  if (const auto fault = options.watch.WithEnvironment().FindFault()) throw UsageError(*fault);
  const DataKind kind = DataKindOf(options);
  CheckModel(options, kind);
  CheckInputs(options, kind);
  CheckColumnFlags(options);
  CheckImageFlags(options);
  CheckTextFlags(options);
  CheckCounts(options);
  CheckOptimizerOptions(options);
  CheckClickFlags(options);
  CheckPlacement(options);
  CheckStore(options);
  CheckSnapshots(options.snapshots);
  RequireUsage(!options.model_prefix.ends_with('/'), "--model-prefix is '", options.model_prefix,
               "'; expected the start of a file's name, such as ", options.model_prefix, "model");
}

}  // namespace shoal
