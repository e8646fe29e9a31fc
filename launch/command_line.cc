#include "launch/command_line.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "engine/text.h"
#include "launch/config_file.h"
#include "launch/features.h"
#include "launch/this_host.h"
#include "net/job.h"
#include "ops/optimizer.h"
#include "worker/usage_error.h"

namespace shoal::launch {
namespace {

template <class T>
struct Unwrapped {
  using type = T;
};
template <class T>
struct Unwrapped<std::optional<T>> {
  using type = T;
};

// Reads a number more strictly than CLI11, for which 010 is 8 and -1 is a large seed.
template <class Field, class T = typename Unwrapped<Field>::type>
CLI::Option* AddNumber(CLI::App& app, const std::string& names, Field& field,
                       const std::string& help, T least = std::numeric_limits<T>::lowest(),
                       T most = std::numeric_limits<T>::max()) {
  constexpr bool kWhole = std::is_integral_v<T>;
  const std::string flag = names.substr(names.rfind(',') + 1);
  const auto read = [&field, flag, least, most](const std::string& text) {
    const std::optional<T> value = ParseNumber<T>(text);
    RequireUsage(value && std::isfinite(*value), flag, " is '", text, "'; expected a ",
                 kWhole ? "whole number" : "number", std::is_signed_v<T> ? "" : " from 0 up");
    RequireUsage(least <= *value && *value <= most, flag, " is ", text, "; expected ", least,
                 " to ", most);
    field = *value;  // NOLINT(bugprone-optional-value-conversion): only some fields are optional.
  };
  CLI::Option* option = app.add_option_function<std::string>(names, read, help);
  if constexpr (std::is_same_v<Field, T>) option->default_str(StrCat(field));
  return option->type_name(kWhole ? "N" : "X");
}

CLI::Option* AddText(CLI::App& app, const std::string& names, const char* value_name,
                     std::string& field, const std::string& help) {
  // An empty text would pass for a flag that was not given, as after --model-prefix "$UNSET".
  const auto read = [&field, names](const std::string& text) {
    RequireUsage(!text.empty(), names, " is empty");
    field = text;
  };
  return app.add_option_function<std::string>(names, read, help)
      ->type_name(value_name)
      ->default_str(field);
}

void AddRepeated(CLI::App& app, const std::string& names, const char* value_name,
                 std::vector<std::string>& field, const std::string& help) {
  app.add_option(names, field, help + "; may be repeated")
      ->type_name(value_name)
      ->allow_extra_args(false)
      ->take_all();
}

// MXNet's scripts put 0 or 1 after such a flag.
void AddSwitch(CLI::App& app, const std::string& name, bool& field, const std::string& help) {
  const auto read = [&field, name](const std::string& text) {
    const std::string word = ToLower(text);
    field = word.empty() || word == "1" || word == "true";
    RequireUsage(field || word == "0" || word == "false", name, " is '", text,
                 "'; expected 0, 1 or nothing");
  };
  app.add_option_function<std::string>(name, read, help)->expected(0, 1)->type_name("[0|1]");
}

// As variables, these reach the library and every process that this one starts.
void DescribeNetwork(CLI::App& app) {
  const auto choose = [](const std::string& name) {
    RequireUsage(!name.empty(), "--interface is empty");
    setenv("SHOAL_INTERFACE", name.c_str(), 1);
  };
  app.add_option_function<std::string>("--interface", choose,
                                       "Such as eth1; default: the one that reaches the scheduler")
      ->type_name("NAME");
  app.add_flag_callback(
      "--trusted-network", [] { setenv("SHOAL_TRUSTED_NETWORK", "1", 1); },
      "Leave tensors unencrypted, for speed; peers still prove who they are");
}

void DescribeWatching(CLI::App& app, WatchOptions& options) {
  AddText(app, "--profile", "FILE", options.profile,
          "Write a trace of the whole job, for Perfetto");
  AddNumber(app, "--metrics-port", options.metrics_port,
            "Where worker 0 serves Prometheus; 0 takes a free one", 0, 65535);
  AddText(app, "--metrics-host", "ADDRESS", options.metrics_host,
          "Such as 0.0.0.0; default: 127.0.0.1");
}

void DescribeDevices(CLI::App& app, DeviceOptions& options, const char* list,
                     const std::string& help) {
  AddText(app, "--gpus", list, options.gpus, help);
  AddText(app, "--dtype", "TYPE", options.dtype, "What GPUs compute in: fp32, bf16 or fp16");
  app.add_flag("--deterministic", options.deterministic, "Only GPU kernels that repeat their bits");
}

void DescribePlaces(CLI::App& app, SplitFlags& flags) {
  AddText(app, "--group2ctx", "GROUP=PLACE,...", flags.group2ctx,
          "Places such as 1/gpu:0; with auto, the scheduler chooses the rest");
  AddText(app, "--plan", "FILE", flags.plan, "The places in a file from --save-plan");
}

void DescribePlanning(CLI::App& app, SplitFlags& flags) {
  DescribePlaces(app, flags);
  AddText(app, "--memory-limit", "SIZE", flags.memory_limit, "The most to use of a device, as 8G");
  AddText(app, "--save-plan", "FILE", flags.save_plan, "Write the plan as JSON");
  app.add_flag("--dry-run", flags.dry_run, "Stop once the plan is made");
}

void DescribeValues(CLI::App& app, ColumnFlags& flags, std::string& image_shape) {
  AddNumber(app, "--data-scale", flags.data_scale,
            "Multiplies the values of CSV, .npy or idx; default: 1, for idx images 1/255");
  AddText(app, "--image-shape", "C,H,W", image_shape, "The shape of one sample");
}

void DescribeTrainInputs(CLI::App& app, TrainOptions& options) {
  app.option_defaults()->group("Model");
  AddText(app, "--network", "NAME", options.network,
          "mlp, lenet, resnet18, resnet50; for text, lstm or gpt; for clicks, linear, fm or dlrm");
  AddText(app, "--symbol", "FILE", options.symbol, "A network as MXNet's symbol JSON");
  AddText(app, "--params", "FILE", options.params, "Weights to start from: .params or safetensors");
  AddText(app, "--layer-before-fullc", "LAYER", options.fine_tuning.layer_before_fullc,
          "Cut the network after this layer, and add a new head of --num-classes");
  AddRepeated(app, "--freeze", "PATTERN", options.fine_tuning.freeze,
              "Weights or layers not to train, such as 'stage[12]_*'");

  app.option_defaults()->group("Data");
  AddText(app, "--dataset", "NAME", options.dataset, "fashion-mnist or synthetic");
  AddText(app, "--data-dir", "DIR", options.data_dir,
          "Where fashion-mnist's four files are, or where the paths of a .lst start");
  AddText(app, "--data-train", "FILE", options.data_train,
          "Samples as CSV, .npy or idx, images as .rec, .lst or a folder, text, LibSVM or Criteo");
  AddText(app, "--label-train", "FILE", options.label_train, "Their labels");
  AddText(app, "--data-val", "FILE", options.data_val, "Validation samples, or text");
  AddText(app, "--label-val", "FILE", options.label_val, "Their labels");
  AddText(app, "--label-column", "NAME", options.columns.label_column,
          "Or its number, or last; default: label, class or target, or else the first");
  DescribeValues(app, options.columns, options.image_shape);
  AddNumber(app, "--num-classes", options.num_classes, "Default: what model or data imply");
  AddNumber(app, "--num-examples", options.num_examples, "The size of the synthetic data set");
}

void DescribePixels(CLI::App& app, ImageFlags& flags) {
  app.option_defaults()->group("Images");
  AddNumber(
      app, "--resize", flags.resize,
      "Scale the shorter side to this, or with 0 not at all; default: at most 8/7 of the crop");
  AddText(app, "--rgb-mean", "R,G,B", flags.rgb_mean, "Subtracted from pixels of 0 to 255");
  AddText(app, "--rgb-std", "R,G,B", flags.rgb_std,
          "Then divides them; default: 255, but 1 with --rgb-mean");
}

void DescribeImages(CLI::App& app, ImageFlags& flags) {
  DescribePixels(app, flags);
  AddSwitch(app, "--random-crop", flags.random_crop, "Crop anywhere, not in the centre");
  AddSwitch(app, "--random-resized-crop", flags.random_resized_crop,
            "Crop 8 to 100% of the area, and scale it");
  AddSwitch(app, "--random-mirror", flags.random_mirror, "Flip half of the images left to right");
  AddNumber(app, "--pad-size", flags.pad_size, "Pixels to add on every side before the crop");
  AddNumber(app, "--fill-value", flags.fill_value, "Their value; default: 127");
  AddNumber(app, "--brightness", flags.brightness, "Multiply it by 1 - X to 1 + X, at random");
  AddNumber(app, "--contrast", flags.contrast, "Likewise");
  AddNumber(app, "--saturation", flags.saturation, "Likewise");
  AddNumber(app, "--data-nthreads", flags.data_nthreads,
            "Threads that decode; default: the worker's cores");
  AddNumber(app, "--max-corrupt-images", flags.max_corrupt_images,
            "How many may be skipped; default: 0");
}

void DescribeText(CLI::App& app, TextOptions& options) {
  app.option_defaults()->group("Text (defaults for lstm; for gpt)");
  AddNumber(app, "--num-layers", options.num_layers, "Layers (1; 3)");
  AddNumber(app, "--num-hidden", options.num_hidden, "The width of a layer (256; 128)");
  AddNumber(app, "--num-embed", options.num_embed, "The width of lstm's embedding (64)");
  AddNumber(app, "--num-heads", options.num_heads, "Attention heads of gpt (4)");
  AddNumber(app, "--dropout", options.dropout, "The share of a layer's output to drop (0)");
  AddNumber(app, "--seq-len", options.seq_len, "The most characters in a sequence (128; 64)");
  AddNumber(app, "--num-buckets", options.num_buckets, "Lengths that sequences pad to (16; 1)");
}

void DescribeClicks(CLI::App& app, ClickFlags& flags) {
  app.option_defaults()->group(
      "Clicks (fm takes --num-embed, 8; dlrm that, 16, and --num-hidden, 128)");
  AddNumber(app, "--num-dense", flags.num_dense,
            "How many columns after the label are numbers; default: 13 of 40");
  AddNumber(app, "--admit-after", flags.admit_after,
            "The steps in which an id must come to get a row (1)");
  AddText(app, "--table-memory", "SIZE", flags.table_memory,
          "The table's budget on each server, as 8G");
  app.add_flag("--evict", flags.evict, "Past that, drop the stalest rows instead of stopping");
}

void DescribeOptimizer(CLI::App& app, TrainOptions& options) {
  app.option_defaults()->group("Optimizer");
  AddText(app, "--optimizer", "NAME", options.optimizer,
          fmt::format("{}; default: sgd, for text adamw, for clicks adagrad",
                      fmt::join(Optimizer::ListNames(), ", ")));
  AddNumber(app, "--lr", options.lr, "Learning rate; default: what suits network and optimizer");
  AddNumber(app, "--mom", options.mom, "Momentum of sgd, nag and signum; default: 0.9");
  AddNumber(app, "--wd", options.wd,
            "Weight decay; default: 0.0001, for adamw on text 0.1, for clicks 0");
  AddNumber(app, "--clip-global-norm", options.clip_global_norm,
            "The greatest norm of the whole gradient; default: 0 (any), for text 1");
  AddRepeated(app, "--optimizer-setting", "NAME=VALUE", options.optimizer_settings,
              "Any setting, such as beta2=0.99");

  ScheduleOptions& schedule = options.schedule;
  AddText(app, "--lr-schedule", "NAME", schedule.lr_schedule,
          "constant, step, polynomial or cosine; default: constant, for text cosine");
  AddText(app, "--lr-step-epochs", "30,60", schedule.lr_step_epochs, "When the rate steps down");
  AddNumber(app, "--lr-factor", schedule.lr_factor, "Multiplies the rate then; default: 0.1");
  AddNumber(app, "--final-lr", schedule.final_lr, "Where polynomial and cosine end; default: 0");
  AddNumber(app, "--warmup-epochs", schedule.warmup_epochs, "How long the rate rises from 0");
  AddNumber(app, "--warmup-steps", schedule.warmup_steps, "The same, in steps");
}

void DescribeTrain(CLI::App& app, TrainOptions& options) {
  DescribeTrainInputs(app, options);
  DescribeImages(app, options.images);
  DescribeText(app, options.text);
  DescribeClicks(app, options.clicks);

  app.option_defaults()->group("Training");
  AddNumber(
      app, "--batch-size", options.batch_size,
      "Samples in a step of each worker; default: 64, for lstm 32, for gpt 16, for clicks 256");
  AddNumber(app, "--num-epochs", options.num_epochs,
            "Default: 5, for text 4, for clicks 3, unless --max-steps is given");
  AddNumber(app, "--max-steps", options.max_steps, "Stop after this many steps");
  AddNumber(app, "--seed", options.seed, "For the first weights, shuffling and dropout");
  AddNumber(app, "--micro-batches", options.micro_batches,
            "Run a batch in this many parts, and add up their gradients");
  app.add_flag("--recompute", options.recompute, "Keep fewer activations, and compute them twice");

  DescribeOptimizer(app, options);

  app.option_defaults()->group("Devices");
  DescribeDevices(app, options.devices, "0,1", "GPUs that divide a worker's batch");
  AddNumber(app, "--cpus", options.cpus, "Contexts that divide a worker's batch and cores");
  AddText(app, "--kv-store", "TYPE", options.kv_store,
          "auto, local, device, dist_sync, dist_async, their dist_device_ forms, nccl or mpi");
  AddNumber(app, "--staleness", options.staleness,
            "For dist_async: the most steps by which one worker leads another", 0);
  AddText(app, "--compression", "CODEC", options.compression,
          "Of pushes to servers: bf16, fp16, 2bit[:THRESHOLD] or topk[:SHARE]");

  DescribeNetwork(app);

  app.option_defaults()->group("Splitting a model");
  DescribePlanning(app, options.split);
  AddNumber(app, "--replicas", options.split.replicas,
            "Copies of the model; default: what the places imply, or auto chooses");

  app.option_defaults()->group("Recovery");
  SnapshotOptions& snapshots = options.snapshots;
  AddText(app, "--snapshot-dir", "DIR", snapshots.folder, "Keep snapshots there, and resume");
  AddNumber(app, "--snapshot-steps", snapshots.every_steps, "Steps between snapshots");
  AddNumber(app, "--snapshot-seconds", snapshots.every_seconds,
            "Time between snapshots; default: 20, unless --snapshot-steps is given");

  app.option_defaults()->group("Results");
  AddText(app, "--model-prefix", "P", options.model_prefix, "Save P-symbol.json, P-0001.params...");
  AddText(app, "--params-format", "NAME", options.params_format,
          "Of those weights: params or safetensors; default: params");
  AddText(app, "--report", "FILE", options.report, "Write speed and accuracy as JSON");
  AddText(app, "--logdir", "DIR", options.logdir, "Write curves there, for TensorBoard");
  DescribeWatching(app, options.watch);
  AddNumber(app, "--disp-batches", options.disp_batches, "Steps between the lines of a log");
  AddNumber(app, "--untimed-steps", options.untimed_steps, "Steps left out of the reported speed");
  AddNumber(app, "--top-k", options.top_k, "Also score the best K guesses, if K is above 0");
}

void DescribePredict(CLI::App& app, PredictOptions& options) {
  AddText(app, "--symbol", "FILE", options.symbol, "The network")->required();
  AddText(app, "--params", "FILE", options.params, "Its weights")->required();
  AddText(app, "--data", "FILE", options.data,
          "Samples as CSV, .npy or idx, images as .rec or .lst, text, LibSVM or Criteo")
      ->required();
  AddText(app, "--data-dir", "DIR", options.data_dir, "Where the paths of a .lst start");
  AddText(app, "--output", "DIR", options.output, "Gets <output name>.npy")->required();
  AddNumber(app, "--batch-size", options.batch_size, "Samples at a time");
  AddText(app, "--label-column", "NAME", options.columns.label_column,
          "A column to leave out, as in train; default: one called label, class or target");
  DescribeValues(app, options.columns, options.image_shape);
  DescribeDevices(app, options.devices, "N", "The GPU to run on");
  DescribePlanning(app, options.split);
  DescribeNetwork(app);
  DescribePixels(app, options.images);
}

void DescribeInspect(CLI::App& app, InspectOptions& options) {
  AddText(app, "symbol", "FILE", options.symbol, "A network as MXNet's symbol JSON")->required();
  AddRepeated(app, "--shape", "NAME=1,3,224,224", options.shapes, "The shape of an input");
  app.add_flag("--json", options.json, "Answer in JSON");
  app.add_flag("--dot", options.dot, "Draw it for Graphviz, coloured by place or else by group");
  DescribePlaces(app, options.split);
}

void DescribePack(CLI::App& app, PackOptions& options) {
  AddText(app, "source", "SOURCE", options.source,
          "A folder with a subfolder for each class, or a .lst")
      ->required();
  AddText(app, "output", "OUT.rec", options.output,
          "Gets OUT.idx beside it, and for a folder OUT.lst")
      ->required();
  AddText(app, "--root", "DIR", options.root,
          "Where the paths of the .lst start; default: its folder");
  AddNumber(app, "--resize", options.resize, "Scale the shorter side to this, and store as JPEG");
  AddNumber(app, "--quality", options.quality, "Store as JPEG of this quality; with --resize, 95");
  AddNumber(app, "--num-thread", options.num_thread, "Default: one for each core");
  AddNumber(app, "--max-corrupt-images", options.max_corrupt_images, "How many may be left out");
  AddNumber(app, "--seed", options.seed,
            "Shuffles; default: 0 for a folder, and a .lst keeps its order");
}

void DescribeConvert(CLI::App& app, ConvertOptions& options) {
  AddText(app, "input", "IN", options.input, "Weights as .params or safetensors")->required();
  AddText(app, "output", "OUT", options.output, "Ends in .params or .safetensors")->required();
}

void DescribeHosts(CLI::App& app, HostOptions& options) {
  AddText(app, "--launcher", "NAME", options.launcher,
          "local, ssh, mpi or slurm; default: ssh with -H, and else local");
  AddText(app, "-H,--hostfile", "FILE", options.hostfile, "A line for each host: NAME [slots=N]");
  AddNumber(app, "--port", options.port, "The scheduler's port; 0 takes a free one", 0, 65535);
  DescribeNetwork(app);
}

void DescribeAgent(CLI::App& app, AgentOptions& options) {
  AddText(app, "--host", "NAME", options.host, "This host's name in messages")->required();
  AddText(app, "--folder", "DIR", options.folder, "Where the job runs")->required();
  AddNumber<int64_t, int64_t>(app, "--timeout-ms", options.timeout_ms,
                              "The longest silence of the launcher", 100, 10'000'000'000);
  app.add_flag("--find-gpus", options.find_gpus, "Report the GPUs");
}

void DescribeLaunch(CLI::App& app, LaunchOptions& options) {
  AddNumber(app, "-n,--num-workers", options.num_workers, "Copies of COMMAND", 1, kMaxWorkers)
      ->default_str("")
      ->required();
  AddNumber(app, "-s,--num-servers", options.num_servers,
            "Default: one for each worker; 0 suits --kv-store nccl", 0, kMaxServers);
  DescribeHosts(app, options.hosts);
  AddNumber(app, "--max-restarts", options.max_restarts,
            "How often to start the job again after a process or host is lost", 0, 1'000'000);
  app.add_flag("--mpi-ranks", options.mpi_ranks,
               "Start the workers with one mpirun, as --kv-store mpi needs and implies");
  AddText(app, "--sync-dst-dir", "DIR", options.sync_dst_dir,
          "Copy the current folder to DIR on every host, and run there");
  AddRepeated(app, "--env", "NAME[=VALUE]", options.env, "A variable for all processes");
  AddRepeated(app, "--env-worker", "NAME[=VALUE]", options.env_worker, "One for the workers");
  AddRepeated(app, "--env-server", "NAME[=VALUE]", options.env_server, "One for the servers");
  DescribeWatching(app, options.watch);
  app.add_flag("--p3")->description(
      "Changes nothing: tensors always go in slices, the front layers' first");
}

void DescribeStatus(CLI::App& app, StatusOptions& options) {
  AddNumber(app, "pid", options.pid, "The process id of one job's worker 0; default: all jobs", 1);
  app.add_flag("--once", options.once, "Do not keep it up to date on a terminal");
  app.add_flag("--json", options.json, "Answer once, in JSON");
}

// `example` is what follows the command's name.
CLI::App& AddCommand(CLI::App& app, const std::string& name, const std::string& help,
                     const std::string& example) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.footer(StrCat("Example:\n  shoal ", name, " ", example));
  command.add_option("--config", "Flags as lines of NAME = VALUE; those given here win")
      ->type_name("FILE");
  return command;
}

// Puts the flags from the files of --config before the rest, which so override them.
void ExpandConfigFiles(const CLI::App& app, std::vector<std::string>& words) {
  const auto named = app.get_subcommands([&](const CLI::App* command) {
    return !words.empty() && command->check_name(words.front());
  });
  if (named.empty()) return;
  std::vector<std::string> flags;
  for (size_t i = 1; i < words.size() && words[i] != "--"; ++i) {
    std::string file;
    if (words[i] == "--config" && i + 1 < words.size()) {
      file = words[++i];
    } else if (words[i].starts_with("--config=")) {
      file = words[i].substr(words[i].find('=') + 1);
    } else {
      continue;
    }
    std::ranges::move(ReadConfigFile(file, *named.front()), std::back_inserter(flags));
  }
  words.insert(words.begin() + 1, flags.begin(), flags.end());
}

// CLI11's own message lists every word that it did not expect, and suggests nothing.
void RejectUnknownWords(const CLI::App& app) {
  const std::vector<std::string> unknown = app.remaining();
  if (unknown.empty()) return;
  const std::string& word = unknown.front();
  std::vector<std::string> known;
  if (word.starts_with('-')) {
    for (const CLI::Option* option : app.get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
    const std::string flag = word.substr(0, word.find('='));
    throw UsageError(
        StrCat(app.get_name(), " has no flag '", flag, "'; ", SuggestName(flag, known)));
  }
  for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  RequireUsage(known.empty(), "'", word, "' is not a command; ", SuggestName(word, known));
  throw UsageError(StrCat(app.get_name(), " did not expect '", word, "'",
                          app.get_name() == "launch" ? "; put -- before the command" : ""));
}

// Returns the text to print instead, if the words ask for help or the version.
std::optional<Answer> Parse(CLI::App& app, std::vector<std::string> words) {
  std::reverse(words.begin(), words.end());
  std::optional<std::string> complaint;
  try {
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    return Answer{app.help()};
  } catch (const CLI::CallForVersion& version) {
    return Answer{StrCat(version.what(), '\n')};
  } catch (const CLI::ParseError& error) {
    complaint = error.what();
  }
  // A misspelt flag comes first, since it is often why another is missing.
  RejectUnknownWords(app);
  for (const CLI::App* command : app.get_subcommands()) RejectUnknownWords(*command);
  RequireUsage(!complaint, complaint.value_or(""), "; see --help");
  return std::nullopt;
}

// Removes "--" and all after it. CLI11 must not see those words: it would split "[a,b]" in two.
std::vector<std::string> TakeWorkerCommand(std::vector<std::string>& words) {
  const auto separator = std::find(words.begin(), words.end(), "--");
  if (separator == words.end() || (words.front() != "launch" && words.front() != "rank")) {
    return {};
  }
  std::vector<std::string> command(separator + 1, words.end());
  words.erase(separator, words.end());
  return command;
}

}  // namespace

Command ParseCommandLine(std::vector<std::string> words) {
  CLI::App app("Shoal trains neural networks across processes.", "shoal");
  app.set_version_flag("--version", "shoal " + Version() + ListFeatures());
  app.allow_extras()->require_subcommand(0, 1);
  // As in MXNet's scripts, a later flag overrides an earlier one.
  app.option_defaults()->take_last();

  TrainOptions train;
  PredictOptions predict;
  InspectOptions inspect;
  PackOptions pack;
  ConvertOptions convert;
  ServeOptions serve;
  DoctorOptions doctor;
  KeygenOptions keygen;
  StatusOptions status;
  AgentOptions agent;
  LaunchOptions launch{.command = TakeWorkerCommand(words)};
  DescribeTrain(
      AddCommand(
          app, "train", "Train a network, alone or as one worker",
          "--network lenet --dataset fashion-mnist --model-prefix lenet --logdir runs/lenet"),
      train);
  DescribePredict(
      AddCommand(
          app, "predict", "Run a trained network on samples",
          "--symbol lenet-symbol.json --params lenet-0005.params --data images.npy --output out"),
      predict);
  DescribeInspect(AddCommand(app, "inspect", "Describe a symbol file",
                             "lenet-symbol.json --shape data=1,1,28,28"),
                  inspect);
  DescribePack(
      AddCommand(app, "pack", "Pack images into a RecordIO file", "photos train.rec --resize 256"),
      pack);
  DescribeConvert(AddCommand(app, "convert", "Write weights in another format",
                             "lenet-0005.params lenet.safetensors"),
                  convert);
  DescribeLaunch(
      AddCommand(app, "launch", "Start and supervise a job; its COMMAND comes last, after --",
                 "-n 2 -s 1 -- shoal train --network lenet --dataset fashion-mnist"),
      launch);
  DescribeStatus(
      AddCommand(app, "status", "Show the jobs whose worker 0 is on this host", "--once"), status);
  DescribeHosts(AddCommand(app, "doctor", "Check the hosts before a job", "-H hosts"),
                doctor.hosts);
  AddText(AddCommand(app, "keygen", "Make a key for processes that are started by hand", "job.key"),
          "file", "FILE", keygen.file, "A new file, for SHOAL_KEY_FILE")
      ->required();
  CLI::App& serving = AddCommand(
      app, "serve", "Be the scheduler or the server that DMLC_ROLE names", "--interface eth1");
  serving.add_flag("--announce-joins", serve.announce_joins, "Tell the launcher who has joined");
  DescribeNetwork(serving);
  DescribeAgent(*app.add_subcommand("agent", "What launch and doctor run on each host")->group(""),
                agent);
  app.add_subcommand("rank", "What mpirun runs for launch --mpi-ranks")->group("");
  app.footer(
      "Example:\n  shoal train --network lenet --dataset fashion-mnist\n\n'shoal COMMAND --help' "
      "has each command's flags.");

  ExpandConfigFiles(app, words);
  if (auto answer = Parse(app, std::move(words))) return *answer;
  if (app.got_subcommand("train")) return train;
  if (app.got_subcommand("predict")) return predict;
  if (app.got_subcommand("inspect")) return inspect;
  if (app.got_subcommand("pack")) return pack;
  if (app.got_subcommand("convert")) return convert;
  if (app.got_subcommand("launch")) return launch;
  if (app.got_subcommand("status")) return status;
  if (app.got_subcommand("doctor")) return doctor;
  if (app.got_subcommand("keygen")) return keygen;
  if (app.got_subcommand("agent")) return agent;
  if (app.got_subcommand("rank")) return RankOptions{launch.command};
  RequireUsage(
      app.got_subcommand("serve"),
      "a command is missing: train, predict, inspect, pack, convert, launch, status, doctor, "
      "keygen or serve; see --help");
  return serve;
}

}  // namespace shoal::launch
