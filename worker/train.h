#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <shoal/kvstore/kvstore.h>
#include <shoal/worker/snapshots.h>

#include "watch/watch_options.h"
#include "worker/click_flags.h"
#include "worker/column_flags.h"
#include "worker/devices.h"
#include "worker/fine_tuning.h"
#include "worker/image_flags.h"
#include "worker/split_flags.h"
#include "worker/text_flags.h"
#include "worker/train_observer.h"

namespace shoal {

// How the learning rate changes.
struct ScheduleOptions {
  std::string lr_schedule;     // constant, step, polynomial or cosine.
  std::string lr_step_epochs;  // Such as "30,60".
  std::optional<double> lr_factor;
  std::optional<double> final_lr;
  std::optional<double> warmup_epochs;
  std::optional<int64_t> warmup_steps;
};

// The flags of `shoal train`, by their names. An empty text is a flag that was not given.
struct TrainOptions {
  // The model: one of `network` and `symbol`.
  std::string network;  // mlp, lenet, resnet18, resnet50, lstm, gpt, linear, fm or dlrm.
  std::string symbol;   // MXNet's symbol JSON.
  std::string params;   // Weights to start from.
  FineTuningFlags fine_tuning;

  // The data: one of `dataset` and `data_train`.
  std::string dataset;   // fashion-mnist or synthetic.
  std::string data_dir;  // Holds fashion-mnist's four files; by default Debian's folder.
  std::string data_train;
  std::string label_train;
  std::string data_val;
  std::string label_val;
  std::string image_shape;              // Of one sample, such as "3,224,224".
  std::optional<int64_t> num_classes;   // By default what the network or the data implies.
  std::optional<int64_t> num_examples;  // Training samples of the synthetic data set.

  ColumnFlags columns;
  ImageFlags images;
  TextOptions text;
  ClickFlags clicks;

  // The defaults of these depend on the network; see recipe.cc.
  std::optional<int64_t> batch_size;  // For each worker.
  std::optional<int64_t> num_epochs;  // No limit if only max_steps is given.
  std::optional<int64_t> max_steps;
  uint64_t seed = 0;

  std::string optimizer;
  std::optional<double> lr;
  std::optional<double> mom;
  std::optional<double> wd;
  std::optional<double> clip_global_norm;  // 0 does not clip.
  ScheduleOptions schedule;
  std::vector<std::string> optimizer_settings;  // NAME=VALUE. They override the other flags.

  int micro_batches = 1;  // The parts in which each device runs its share of a batch.
  bool recompute = false;

  std::string kv_store = "auto";
  std::optional<int> staleness;
  std::string compression;
  int cpus = 1;  // CPU contexts in this worker, which divide its batch and its cores.
  DeviceOptions devices;
  SplitFlags split;
  SnapshotOptions snapshots;  // --snapshot-dir, --snapshot-steps and --snapshot-seconds.

  std::string model_prefix;   // Writes P-symbol.json and P-0001.params, ...
  std::string params_format;  // params, which is the default, or safetensors.
  std::string report;         // A JSON file of results.
  std::string logdir;         // Gets an event file for TensorBoard.
  WatchOptions watch;
  int64_t disp_batches = 100;  // Steps between lines in a log.
  int64_t untimed_steps = 5;   // Steps left out of samples_per_second.
  int64_t top_k = 0;  // If above 0, also scores how often the label is among that many guesses.
};

// Each has flags of its own, and a file that checks them and opens its data: column_flags.h,
// image_flags.h, text_flags.h and click_flags.h. Columns include those of --dataset.
enum class DataKind { kColumns, kImages, kText, kClicks };

// The network decides, and where it cannot, the name of --data-train.
DataKind DataKindOf(const TrainOptions& options);

StoreOptions StoreOptionsOf(const TrainOptions& options);

// Checks all that needs no file and no peer, and throws UsageError. Train does this first.
void CheckTrainOptions(const TrainOptions& options);

// Runs one worker of a job to its end. Throws UsageError for a wrong call, and Error otherwise.
Report Train(const TrainOptions& options, const Observers& observers = {});

}  // namespace shoal
