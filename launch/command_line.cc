#include "launch/command_line.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "kvstore/store_types.h"
#include "launch/features.h"
#include "launch/flag_parser.h"
#include "launch/this_host.h"
#include "net/job.h"
#include "ops/optimizer.h"
#include "worker/usage_error.h"

namespace shoal::launch {
namespace {

// As variables, these reach the library and every process that this one starts.
void DescribeNetwork(Flags command) {
  const auto choose = [](const std::string& name) {
    RequireUsage(!name.empty(), "--interface is empty");
    setenv("SHOAL_INTERFACE", name.c_str(), 1);
  };
  command.AddValue("--interface", "NAME", choose,
                   "Such as eth1; default: the one that reaches the scheduler");
  command.AddAction(
      "--trusted-network", [] { setenv("SHOAL_TRUSTED_NETWORK", "1", 1); },
      "Leave tensors unencrypted, for speed; peers still prove who they are");
}

void DescribeWatching(Flags command, WatchOptions& options) {
  command.AddText("--profile", "FILE", options.profile,
                  "Write a trace of the whole job, for Perfetto");
  command.AddNumber("--metrics-port", options.metrics_port,
                    "Where worker 0 serves Prometheus; 0 takes a free one", 0, 65535);
  command.AddText("--metrics-host", "ADDRESS", options.metrics_host,
                  "Such as 0.0.0.0; default: 127.0.0.1");
}

void DescribeDevices(Flags command, DeviceOptions& options, const char* list,
                     const std::string& help) {
  command.AddText("--gpus", list, options.gpus, help);
  command.AddKeyword("--dtype", "TYPE", options.dtype, "What GPUs compute in: fp32, bf16 or fp16");
  command.AddFlag("--deterministic", options.deterministic,
                  "Only GPU kernels that repeat their bits");
}

void DescribePlaces(Flags command, SplitFlags& flags) {
  command.AddText("--group2ctx", "GROUP=PLACE,...", flags.group2ctx,
                  "Places such as 1/gpu:0; with auto, the scheduler chooses the rest");
  command.AddText("--plan", "FILE", flags.plan, "The places in a file from --save-plan");
}

void DescribePlanning(Flags command, SplitFlags& flags) {
  DescribePlaces(command, flags);
  command.AddText("--memory-limit", "SIZE", flags.memory_limit,
                  "The most to use of a device, as 8G");
  command.AddText("--save-plan", "FILE", flags.save_plan, "Write the plan as JSON");
  command.AddFlag("--dry-run", flags.dry_run, "Stop once the plan is made");
}

void DescribeValues(Flags command, ColumnFlags& flags, std::string& image_shape) {
  command.AddNumber("--data-scale", flags.data_scale,
                    "Multiplies the values of CSV, .npy or idx; default: 1, for idx images 1/255");
  command.AddText("--image-shape", "C,H,W", image_shape, "The shape of one sample");
}

void DescribeTrainInputs(Flags command, TrainOptions& options) {
  command.StartGroup("Model");
  command.AddKeyword(
      "--network", "NAME", options.network,
      "mlp, lenet, resnet18, resnet50; for text, lstm or gpt; for clicks, linear, fm or dlrm");
  command.AddText("--symbol", "FILE", options.symbol, "A network as MXNet's symbol JSON");
  command.AddText("--params", "FILE", options.params,
                  "Weights to start from: .params or safetensors");
  command.AddText("--layer-before-fullc", "LAYER", options.fine_tuning.layer_before_fullc,
                  "Cut the network after this layer, and add a new head of --num-classes");
  command.AddRepeated("--freeze", "PATTERN", options.fine_tuning.freeze,
                      "Weights or layers not to train, such as 'stage[12]_*'");

  command.StartGroup("Data");
  command.AddKeyword("--dataset", "NAME", options.dataset, "fashion-mnist or synthetic");
  command.AddText("--data-dir", "DIR", options.data_dir,
                  "Where fashion-mnist's four files are, or where the paths of a .lst start");
  command.AddText(
      "--data-train", "FILE", options.data_train,
      "Samples as CSV, .npy or idx, images as .rec, .lst or a folder, text, LibSVM or Criteo");
  command.AddText("--label-train", "FILE", options.label_train, "Their labels");
  command.AddText("--data-val", "FILE", options.data_val, "Validation samples, or text");
  command.AddText("--label-val", "FILE", options.label_val, "Their labels");
  command.AddText("--label-column", "NAME", options.columns.label_column,
                  "Or its number, or last; default: label, class or target, or else the first");
  DescribeValues(command, options.columns, options.image_shape);
  command.AddNumber("--num-classes", options.num_classes, "Default: what model or data imply");
  command.AddNumber("--num-examples", options.num_examples, "The size of the synthetic data set");
}

void DescribePixels(Flags command, ImageFlags& flags) {
  command.StartGroup("Images");
  command.AddNumber(
      "--resize", flags.resize,
      "Scale the shorter side to this, or with 0 not at all; default: at most 8/7 of the crop");
  command.AddText("--rgb-mean", "R,G,B", flags.rgb_mean, "Subtracted from pixels of 0 to 255");
  command.AddText("--rgb-std", "R,G,B", flags.rgb_std,
                  "Then divides them; default: 255, but 1 with --rgb-mean");
}

void DescribeImages(Flags command, ImageFlags& flags) {
  DescribePixels(command, flags);
  command.AddSwitch("--random-crop", flags.random_crop, "Crop anywhere, not in the centre");
  command.AddSwitch("--random-resized-crop", flags.random_resized_crop,
                    "Crop 8 to 100% of the area, and scale it");
  command.AddSwitch("--random-mirror", flags.random_mirror,
                    "Flip half of the images left to right");
  command.AddNumber("--pad-size", flags.pad_size, "Pixels to add on every side before the crop");
  command.AddNumber("--fill-value", flags.fill_value, "Their value; default: 127");
  command.AddNumber("--brightness", flags.brightness, "Multiply it by 1 - X to 1 + X, at random");
  command.AddNumber("--contrast", flags.contrast, "Likewise");
  command.AddNumber("--saturation", flags.saturation, "Likewise");
  command.AddNumber("--data-nthreads", flags.data_nthreads,
                    "Threads that decode; default: the worker's cores");
  command.AddNumber("--max-corrupt-images", flags.max_corrupt_images,
                    "How many may be skipped; default: 0");
}

void DescribeText(Flags command, TextOptions& options) {
  command.StartGroup("Text (defaults for lstm; for gpt)");
  command.AddNumber("--num-layers", options.num_layers, "Layers (1; 3)");
  command.AddNumber("--num-hidden", options.num_hidden, "The width of a layer (256; 128)");
  command.AddNumber("--num-embed", options.num_embed, "The width of lstm's embedding (64)");
  command.AddNumber("--num-heads", options.num_heads, "Attention heads of gpt (4)");
  command.AddNumber("--dropout", options.dropout, "The share of a layer's output to drop (0)");
  command.AddNumber("--seq-len", options.seq_len, "The most characters in a sequence (128; 64)");
  command.AddNumber("--num-buckets", options.num_buckets, "Lengths that sequences pad to (16; 1)");
}

void DescribeClicks(Flags command, ClickFlags& flags) {
  command.StartGroup("Clicks (fm takes --num-embed, 8; dlrm that, 16, and --num-hidden, 128)");
  command.AddNumber("--num-dense", flags.num_dense,
                    "How many columns after the label are numbers; default: 13 of 40");
  command.AddNumber("--admit-after", flags.admit_after,
                    "The steps in which an id must come to get a row (1)");
  command.AddText("--table-memory", "SIZE", flags.table_memory,
                  "The table's budget on each server, as 8G");
  command.AddFlag("--evict", flags.evict, "Past that, drop the stalest rows instead of stopping");
}

void DescribeOptimizer(Flags command, TrainOptions& options) {
  command.StartGroup("Optimizer");
  command.AddKeyword("--optimizer", "NAME", options.optimizer,
                     fmt::format("{}; default: sgd, for text adamw, for clicks adagrad",
                                 fmt::join(Optimizer::ListNames(), ", ")));
  command.AddNumber("--lr", options.lr, "Learning rate; default: what suits network and optimizer");
  command.AddNumber("--mom", options.mom, "Momentum of sgd, nag and signum; default: 0.9");
  command.AddNumber("--wd", options.wd,
                    "Weight decay; default: 0.0001, for adamw on text 0.1, for clicks 0");
  command.AddNumber("--clip-global-norm", options.clip_global_norm,
                    "The greatest norm of the whole gradient; default: 0 (any), for text 1");
  command.AddRepeated("--optimizer-setting", "NAME=VALUE", options.optimizer_settings,
                      "Any setting, such as beta2=0.99");

  ScheduleOptions& schedule = options.schedule;
  command.AddKeyword("--lr-schedule", "NAME", schedule.lr_schedule,
                     "constant, step, polynomial or cosine; default: constant, for text cosine");
  command.AddText("--lr-step-epochs", "30,60", schedule.lr_step_epochs, "When the rate steps down");
  command.AddNumber("--lr-factor", schedule.lr_factor, "Multiplies the rate then; default: 0.1");
  command.AddNumber("--final-lr", schedule.final_lr, "Where polynomial and cosine end; default: 0");
  command.AddNumber("--warmup-epochs", schedule.warmup_epochs, "How long the rate rises from 0");
  command.AddNumber("--warmup-steps", schedule.warmup_steps, "The same, in steps");
}

void DescribeTrain(Flags command, TrainOptions& options) {
  DescribeTrainInputs(command, options);
  DescribeImages(command, options.images);
  DescribeText(command, options.text);
  DescribeClicks(command, options.clicks);

  command.StartGroup("Training");
  command.AddNumber(
      "--batch-size", options.batch_size,
      "Samples in a step of each worker; default: 64, for lstm 32, for gpt 16, for clicks 256");
  command.AddNumber("--num-epochs", options.num_epochs,
                    "Default: 5, for text 4, for clicks 3, unless --max-steps is given");
  command.AddNumber("--max-steps", options.max_steps, "Stop after this many steps");
  command.AddNumber("--seed", options.seed, "For the first weights, shuffling and dropout");
  command.AddNumber("--micro-batches", options.micro_batches,
                    "Run a batch in this many parts, and add up their gradients");
  command.AddFlag("--recompute", options.recompute,
                  "Keep fewer activations, and compute them twice");

  DescribeOptimizer(command, options);

  command.StartGroup("Devices");
  DescribeDevices(command, options.devices, "0,1", "GPUs that divide a worker's batch");
  command.AddNumber("--cpus", options.cpus, "Contexts that divide a worker's batch and cores");
  command.AddKeyword("--kv-store", "TYPE", options.kv_store,
                     fmt::format("{}", fmt::join(ListStoreTypes(), ", ")));
  command.AddNumber("--staleness", options.staleness,
                    "For dist_async: the most steps by which one worker leads another", 0);
  command.AddKeyword("--compression", "CODEC", options.compression,
                     "Of pushes to servers: bf16, fp16, 2bit[:THRESHOLD] or topk[:SHARE]");

  DescribeNetwork(command);

  command.StartGroup("Splitting a model");
  DescribePlanning(command, options.split);
  command.AddNumber("--replicas", options.split.replicas,
                    "Copies of the model; default: what the places imply, or auto chooses");

  command.StartGroup("Recovery");
  SnapshotOptions& snapshots = options.snapshots;
  command.AddText("--snapshot-dir", "DIR", snapshots.folder, "Keep snapshots there, and resume");
  command.AddNumber("--snapshot-steps", snapshots.every_steps, "Steps between snapshots");
  command.AddNumber("--snapshot-seconds", snapshots.every_seconds,
                    "Time between snapshots; default: 20, unless --snapshot-steps is given");

  command.StartGroup("Results");
  command.AddText("--model-prefix", "P", options.model_prefix,
                  "Save P-symbol.json, P-0001.params...");
  command.AddKeyword("--params-format", "NAME", options.params_format,
                     "Of those weights: params or safetensors; default: params");
  command.AddText("--report", "FILE", options.report, "Write speed and accuracy as JSON");
  command.AddText("--logdir", "DIR", options.logdir, "Write curves there, for TensorBoard");
  DescribeWatching(command, options.watch);
  command.AddNumber("--disp-batches", options.disp_batches, "Steps between the lines of a log");
  command.AddNumber("--untimed-steps", options.untimed_steps,
                    "Steps left out of the reported speed");
  command.AddNumber("--top-k", options.top_k, "Also score the best K guesses, if K is above 0");
}

void DescribePredict(Flags command, PredictOptions& options) {
  command.AddText("--symbol", "FILE", options.symbol, "The network").MakeRequired();
  command.AddText("--params", "FILE", options.params, "Its weights").MakeRequired();
  command
      .AddText("--data", "FILE", options.data,
               "Samples as CSV, .npy or idx, images as .rec or .lst, text, LibSVM or Criteo")
      .MakeRequired();
  command.AddText("--data-dir", "DIR", options.data_dir, "Where the paths of a .lst start");
  command.AddText("--output", "DIR", options.output, "Gets <output name>.npy").MakeRequired();
  command.AddNumber("--batch-size", options.batch_size, "Samples at a time");
  command.AddText("--label-column", "NAME", options.columns.label_column,
                  "A column to leave out, as in train; default: one called label, class or target");
  DescribeValues(command, options.columns, options.image_shape);
  DescribeDevices(command, options.devices, "N", "The GPU to run on");
  DescribePlanning(command, options.split);
  DescribeNetwork(command);
  DescribePixels(command, options.images);
}

void DescribeInspect(Flags command, InspectOptions& options) {
  command.AddText("symbol", "FILE", options.symbol, "A network as MXNet's symbol JSON")
      .MakeRequired();
  command.AddRepeated("--shape", "NAME=1,3,224,224", options.shapes, "The shape of an input");
  command.AddFlag("--json", options.json, "Answer in JSON");
  command.AddFlag("--dot", options.dot, "Draw it for Graphviz, coloured by place or else by group");
  DescribePlaces(command, options.split);
}

void DescribePack(Flags command, PackOptions& options) {
  command
      .AddText("source", "SOURCE", options.source,
               "A folder with a subfolder for each class, or a .lst")
      .MakeRequired();
  command
      .AddText("output", "OUT.rec", options.output,
               "Gets OUT.idx beside it, and for a folder OUT.lst")
      .MakeRequired();
  command.AddText("--root", "DIR", options.root,
                  "Where the paths of the .lst start; default: its folder");
  command.AddNumber("--resize", options.resize,
                    "Scale the shorter side to this, and store as JPEG");
  command.AddNumber("--quality", options.quality,
                    "Store as JPEG of this quality; with --resize, 95");
  command.AddNumber("--num-thread", options.num_thread, "Default: one for each core");
  command.AddNumber("--max-corrupt-images", options.max_corrupt_images, "How many may be left out");
  command.AddNumber("--seed", options.seed,
                    "Shuffles; default: 0 for a folder, and a .lst keeps its order");
}

void DescribeConvert(Flags command, ConvertOptions& options) {
  command.AddText("input", "IN", options.input, "Weights as .params or safetensors").MakeRequired();
  command.AddText("output", "OUT", options.output, "Ends in .params or .safetensors")
      .MakeRequired();
}

void DescribeHosts(Flags command, HostOptions& options) {
  command.AddKeyword("--launcher", "NAME", options.launcher,
                     "local, ssh, mpi or slurm; default: ssh with -H, and else local");
  command.AddText("-H,--hostfile", "FILE", options.hostfile,
                  "A line for each host: NAME [slots=N]");
  command.AddNumber("--port", options.port, "The scheduler's port; 0 takes a free one", 0, 65535);
  DescribeNetwork(command);
}

void DescribeAgent(Flags command, AgentOptions& options) {
  command.AddText("--host", "NAME", options.host, "This host's name in messages").MakeRequired();
  command.AddText("--folder", "DIR", options.folder, "Where the job runs").MakeRequired();
  command.AddNumber<int64_t, int64_t>("--timeout-ms", options.timeout_ms,
                                      "The longest silence of the launcher", 100, 10'000'000'000);
  command.AddFlag("--find-gpus", options.find_gpus, "Report the GPUs");
}

void DescribeLaunch(Flags command, LaunchOptions& options) {
  command.AddNumber("-n,--num-workers", options.num_workers, "Copies of COMMAND", 1, kMaxWorkers)
      .MakeRequired();
  command.AddNumber("-s,--num-servers", options.num_servers,
                    "Default: one for each worker; 0 suits --kv-store nccl", 0, kMaxServers);
  DescribeHosts(command, options.hosts);
  command.AddNumber("--max-restarts", options.max_restarts,
                    "How often to start the job again after a process or host is lost", 0,
                    1'000'000);
  command.AddFlag("--mpi-ranks", options.mpi_ranks,
                  "Start the workers with one mpirun, as --kv-store mpi needs and implies");
  command.AddText("--sync-dst-dir", "DIR", options.sync_dst_dir,
                  "Copy the current folder to DIR on every host, and run there");
  command.AddRepeated("--env", "NAME[=VALUE]", options.env, "A variable for all processes");
  command.AddRepeated("--env-worker", "NAME[=VALUE]", options.env_worker, "One for the workers");
  command.AddRepeated("--env-server", "NAME[=VALUE]", options.env_server, "One for the servers");
  DescribeWatching(command, options.watch);
  command.AddIgnored("--p3",
                     "Changes nothing: tensors always go in slices, the front layers' first");
}

void DescribeStatus(Flags command, StatusOptions& options) {
  command.AddNumber("pid", options.pid, "The process id of one job's worker 0; default: all jobs",
                    1);
  command.AddFlag("--once", options.once, "Do not keep it up to date on a terminal");
  command.AddFlag("--json", options.json, "Answer once, in JSON");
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
  FlagParser parser("shoal", "Shoal trains neural networks across processes.",
                    "shoal " + Version() + ListFeatures());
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
      parser.AddCommand(
          "train", "Train a network, alone or as one worker",
          "--network lenet --dataset fashion-mnist --model-prefix lenet --logdir runs/lenet"),
      train);
  DescribePredict(
      parser.AddCommand(
          "predict", "Run a trained network on samples",
          "--symbol lenet-symbol.json --params lenet-0005.params --data images.npy --output out"),
      predict);
  DescribeInspect(parser.AddCommand("inspect", "Describe a symbol file",
                                    "lenet-symbol.json --shape data=1,1,28,28"),
                  inspect);
  DescribePack(parser.AddCommand("pack", "Pack images into a RecordIO file",
                                 "photos train.rec --resize 256"),
               pack);
  DescribeConvert(parser.AddCommand("convert", "Write weights in another format",
                                    "lenet-0005.params lenet.safetensors"),
                  convert);
  DescribeLaunch(
      parser.AddCommand("launch", "Start and supervise a job; its COMMAND comes last, after --",
                        "-n 2 -s 1 -- shoal train --network lenet --dataset fashion-mnist"),
      launch);
  DescribeStatus(
      parser.AddCommand("status", "Show the jobs whose worker 0 is on this host", "--once"),
      status);
  DescribeHosts(parser.AddCommand("doctor", "Check the hosts before a job", "-H hosts"),
                doctor.hosts);
  parser.AddCommand("keygen", "Make a key for processes that are started by hand", "job.key")
      .AddText("file", "FILE", keygen.file, "A new file, for SHOAL_KEY_FILE")
      .MakeRequired();
  Flags serving = parser.AddCommand("serve", "Be the scheduler or the server that DMLC_ROLE names",
                                    "--interface eth1");
  serving.AddFlag("--announce-joins", serve.announce_joins, "Tell the launcher who has joined");
  DescribeNetwork(serving);
  DescribeAgent(parser.AddHiddenCommand("agent", "What launch and doctor run on each host"), agent);
  parser.AddHiddenCommand("rank", "What mpirun runs for launch --mpi-ranks");
  parser.SetFooter(
      "Example:\n  shoal train --network lenet --dataset fashion-mnist\n\n'shoal COMMAND --help' "
      "has each command's flags.");

  if (auto text = parser.Parse(std::move(words))) return Answer{*std::move(text)};
  if (parser.Found("train")) return train;
  if (parser.Found("predict")) return predict;
  if (parser.Found("inspect")) return inspect;
  if (parser.Found("pack")) return pack;
  if (parser.Found("convert")) return convert;
  if (parser.Found("launch")) return launch;
  if (parser.Found("status")) return status;
  if (parser.Found("doctor")) return doctor;
  if (parser.Found("keygen")) return keygen;
  if (parser.Found("agent")) return agent;
  if (parser.Found("rank")) return RankOptions{launch.command};
  RequireUsage(
      parser.Found("serve"),
      "a command is missing: train, predict, inspect, pack, convert, launch, status, doctor, "
      "keygen or serve; see --help");
  return serve;
}

}  // namespace shoal::launch
