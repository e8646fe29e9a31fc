#include "launch/job_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "kvstore/store_types.h"
#include "launch/config_file.h"
#include "launch/launcher.h"
#include "net/notice.h"
#include "net/variables.h"
#include "worker/usage_error.h"

namespace shoal::launch {
namespace {

// A slip of the finger should not bring a machine down.
constexpr int kMaxProcessesOnHost = 4096;

bool IsSetByLauncher(std::string_view name) {
  constexpr std::array<std::string_view, 12> kNames = {
      "DMLC_ROLE",        "DMLC_TASK_ID",      "DMLC_NUM_WORKER",        "DMLC_NUM_SERVER",
      "DMLC_PS_ROOT_URI", "DMLC_PS_ROOT_PORT", "DMLC_NUM_ATTEMPT",       "SHOAL_JOB_ID",
      "SHOAL_LISTEN_FD",  "SHOAL_KEY_FILE",    "SHOAL_FIRST_NUM_WORKER", kSupervisedVariable};
  return std::ranges::find(kNames, name) != kNames.end();
}

Variables CollectSettings() {
  Variables settings;
  for (const auto& [name, value] : ListVariables()) {
    const bool wanted = name.starts_with("SHOAL_") || name.starts_with("NCCL_") ||
                        name == "DMLC_INTERFACE" || name == "LD_LIBRARY_PATH" ||
                        name == "OMP_NUM_THREADS" || name == "PYTHONUNBUFFERED";
    if (wanted && !IsSetByLauncher(name) && !value.empty()) settings[name] = value;
  }
  return settings;
}

// Each is NAME=VALUE, NAME:VALUE as MXNet has it, or NAME for the launcher's own value.
Variables ParseVariables(const char* flag, const Words& words) {
  Variables variables;
  for (const std::string& word : words) {
    const std::string name = word.substr(0, word.find_first_of("=:"));
    const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    RequireUsage(!name.empty() && std::ranges::all_of(name, fits), flag, " has '", name,
                 "' for a variable's name; expected NAME or NAME=VALUE");
    RequireUsage(!IsSetByLauncher(name), flag, " names ", name, ", which the launcher sets itself");
    const char* value = name == word ? std::getenv(name.c_str()) : &word[name.size() + 1];
    RequireUsage(value != nullptr, flag, " names ", name, ", which is not set; export it, or give ",
                 name, "=VALUE");
    variables[name] = value;
  }
  return variables;
}

// Later layers win.
Variables Stack(std::initializer_list<Variables> layers) {
  Variables variables;
  for (const Variables& layer : layers) {
    for (const auto& [name, value] : layer) variables[name] = value;
  }
  return variables;
}

std::string MakeJobId() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

bool AsksForMpi(const Words& command) {
  std::string store;
  const std::span train(std::ranges::find(command, "train"), command.end());
  for (const std::string& file : FindValues(train, "--config")) {
    store = PeekAtConfigFile(file, "train", "kv-store").value_or(store);
  }
  if (const Words flags = FindValues(command, "--kv-store"); !flags.empty()) store = flags.back();
  return CanonicalStoreType(store) == "mpi";
}

int64_t CountSlots(const std::vector<Host>& lines) {
  int64_t slots = 0;
  for (const Host& line : lines) slots += line.slots;
  return slots;
}

}  // namespace

JobPlan::JobPlan(const LaunchOptions& options)
    : job_id_(MakeJobId()),
      mpi_ranks_(options.mpi_ranks || AsksForMpi(options.command)),
      num_workers_(options.num_workers),
      num_servers_(options.num_servers.value_or(options.num_workers)),
      command_(options.command),
      settings_(CollectSettings()),
      for_all_(ParseVariables("--env", options.env)),
      for_workers_(ParseVariables("--env-worker", options.env_worker)),
      for_servers_(ParseVariables("--env-server", options.env_server)) {
  const WatchOptions& watch = options.watch;
  if (const auto fault = watch.WithEnvironment().FindFault()) throw UsageError(*fault);
  if (!watch.profile.empty()) for_workers_["SHOAL_PROFILE"] = watch.profile;
  if (watch.metrics_port) for_workers_["SHOAL_METRICS_PORT"] = StrCat(*watch.metrics_port);
  if (!watch.metrics_host.empty()) for_workers_["SHOAL_METRICS_HOST"] = watch.metrics_host;
  // The launcher and its agents go by these too.
  for (const auto& [name, value] : for_all_) {
    if (name.starts_with("SHOAL_") || name == "DMLC_INTERFACE")
      setenv(name.c_str(), value.c_str(), 1);
  }
  RequireUsage(!command_.empty(),
               "the workers' command is missing; give it after --, as in: shoal launch -n 2 -- "
               "shoal train --network mlp --dataset synthetic");
}

Placement JobPlan::Place(const std::vector<Host>& lines) const {
  std::vector<Host> left = lines;
  std::erase_if(left, [this](const Host& line) { return lost_hosts_.contains(line.label()); });
  Require(!left.empty(),
          "every host is lost: ", ListNames({lost_hosts_.begin(), lost_hosts_.end()}));
  // A slot gets no more workers than the fullest had at first.
  const int64_t per_slot = (num_workers_ + CountSlots(lines) - 1) / CountSlots(lines);
  const int64_t room = std::min<int64_t>(num_workers_, per_slot * CountSlots(left));
  Placement placement =
      Placement::Make(left, static_cast<int>(room), mpi_ranks_ ? 0 : num_servers_);
  for (size_t host = 0; host < placement.hosts.size(); ++host) {
    const int workers = placement.hosts[host].slots;
    const auto servers = std::ranges::count(placement.servers, host);
    RequireUsage(workers + servers <= kMaxProcessesOnHost, workers, " workers and ", servers,
                 " servers are too many for one machine; the limit is ", kMaxProcessesOnHost,
                 " in all");
  }
  return placement;
}

Variables JobPlan::DescribeJob(const Placement& placement) const {
  Variables job = {{"DMLC_NUM_ATTEMPT", std::to_string(restarts_)},
                   {"SHOAL_JOB_ID", job_id_},
                   {kSupervisedVariable, "1"}};
  if (std::ssize(placement.workers) < num_workers_) {
    job["SHOAL_FIRST_NUM_WORKER"] = std::to_string(num_workers_);
  }
  return job;
}

Variables JobPlan::DescribeWorker(const Site& site) const {
  Variables defaults = {
      {"PYTHONUNBUFFERED", "1"},  // Python would keep back what it prints into a pipe.
      {"PATH", site.facts.path}};
  // Equal shares, because a step is as slow as its slowest worker. A rank finds its own.
  if (!mpi_ranks_) {
    defaults["OMP_NUM_THREADS"] = std::to_string(std::max(1, site.facts.cores / site.num_workers));
  }
  Variables own = Stack({defaults, settings_, for_all_, for_workers_});
  // Lets the command be plain `shoal train` where Shoal is not installed.
  own["PATH"] += ":" + std::filesystem::path(site.facts.shoal).parent_path().string();
  return own;
}

Task JobPlan::MakeMpirun(const Placement& placement, const Site& site) const {
  Task task{.host = site.name,
            .command = Mpirun(),
            .variables = Stack({DescribeWorker(site), DescribeJob(placement)}),
            .runs_ranks = true};
  const auto add = [&task](const Words& words) {
    task.command.insert(task.command.end(), words.begin(), words.end());
  };
  // By default it takes two seconds to end the ranks that outlive a failure.
  add({"--oversubscribe", "--mca", "odls_base_sigkill_timeout", "0", "-n",
       StrCat(placement.workers.size())});
  if (site.name.empty()) {
    add({"--mca", "oob_tcp_if_include", "lo"});
  } else {
    std::string hosts;
    for (const Host& host : placement.hosts) {
      hosts += StrCat(hosts.empty() ? "" : ",", host.name, ":", host.slots);
    }
    add({"--host", hosts});
  }
  for (const auto& [name, value] : task.variables) add({"-x", name});
  add({site.facts.shoal, "rank", "--"});
  add(command_);
  return task;
}

std::vector<Task> JobPlan::MakeTasks(const Placement& placement, const std::vector<Site>& sites,
                                     const std::string& root_address, int root_port) const {
  if (mpi_ranks_) return {MakeMpirun(placement, sites.front())};
  const Variables job = Stack({DescribeJob(placement),
                               {{"DMLC_NUM_WORKER", std::to_string(placement.workers.size())},
                                {"DMLC_NUM_SERVER", std::to_string(num_servers_)},
                                {"DMLC_PS_ROOT_URI", root_address},
                                {"DMLC_PS_ROOT_PORT", std::to_string(root_port)}}});
  std::vector<Task> tasks;
  const auto add = [&](Role role, int rank, const Site& site, Words command, const Variables& own) {
    const Variables place = {{"DMLC_ROLE", StrCat(role)}, {"DMLC_TASK_ID", std::to_string(rank)}};
    tasks.push_back({role, rank, site.name, std::move(command), Stack({own, job, place})});
  };

  const Variables serving = Stack({settings_, {{"OMP_NUM_THREADS", "1"}}, for_all_});
  add(Role::kScheduler, 0, sites.front(), {sites.front().facts.shoal, "serve", "--announce-joins"},
      serving);
  for (int rank = 0; rank < num_servers_; ++rank) {
    const Site& site = sites[placement.servers[rank]];
    add(Role::kServer, rank, site, {site.facts.shoal, "serve"}, Stack({serving, for_servers_}));
  }
  for (int rank = 0; rank < std::ssize(placement.workers); ++rank) {
    const Site& site = sites[placement.workers[rank]];
    add(Role::kWorker, rank, site, command_, DescribeWorker(site));
  }
  return tasks;
}

}  // namespace shoal::launch
