#include "launch/launcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "engine/text.h"
#include "net/core.h"
#include "worker/usage_error.h"

namespace shoal::launch {
namespace {

using Kind = HostChoice::Kind;

constexpr std::chrono::seconds kReleaseTimeout{2};

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string Join(const Words& words, const char* separator) {
  return fmt::format("{}", fmt::join(words, separator));
}

// One word to any shell.
std::string Quote(const std::string& word) {
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

std::chrono::milliseconds StartTimeout() {
  return JobConfig::SettingsFromEnvironment().start_timeout;
}

std::string DescribeStartTimeout() {
  return protocol::FormatSeconds(StartTimeout()) + " (SHOAL_START_TIMEOUT)";
}

// Without the host's name. A connection that other jobs came to share would end with this one.
Words Ssh(const Host& host) {
  Words ssh = {"ssh", "-T", "-o", "BatchMode=yes", "-o", "ControlMaster=no"};
  if (!host.user.empty()) ssh = ssh + Words{"-l", host.user};
  if (host.port != 0) ssh = ssh + Words{"-p", std::to_string(host.port)};
  return ssh;
}

bool InSlurmJob() { return std::getenv("SLURM_JOB_ID") != nullptr; }

Kind ParseKind(const HostOptions& options) {
  const std::string& name = options.launcher;
  if (name.empty()) return options.hostfile.empty() ? Kind::kLocal : Kind::kSsh;
  RequireUsage(name != "sge" && name != "yarn", "--launcher is '", name,
               "', which Shoal lacks; expected local, ssh, mpi or slurm. In a job of ", name,
               ", use ssh with a hostfile", name == "sge" ? ", or mpi" : "");
  const Words known = {"local", "ssh", "mpi", "slurm"};  // In the order of Kind.
  const auto found = std::ranges::find(known, name);
  RequireUsage(found != known.end(), "--launcher is '", name, "'; ", SuggestName(name, known));
  return static_cast<Kind>(found - known.begin());
}

}  // namespace

HostChoice HostChoice::Read(const HostOptions& options) {
  HostChoice choice{.kind = ParseKind(options)};
  if (options.hostfile.empty()) {
    RequireUsage(choice.kind != Kind::kSsh, "--launcher ssh needs the hosts; give -H HOSTFILE");
    return choice;
  }
  RequireUsage(choice.kind != Kind::kLocal,
               "--launcher local runs on this machine alone; leave out -H, or choose ssh, mpi or "
               "slurm");
  choice.lines = ReadHostfile(options.hostfile);
  for (const Host& host : choice.lines) {
    RequireUsage(choice.kind == Kind::kSsh || host.label() == host.name, "the hostfile has '",
                 host.label(),
                 "', but only --launcher ssh takes a user or a port; for a number of ",
                 "workers, write '", host.name, " slots=N'");
  }
  return choice;
}

bool HostChoice::allocates() const { return kind == Kind::kSlurm && !InSlurmJob(); }

std::vector<Host> Launcher::FindHosts(int num_tasks) {
  if (kind_ == Kind::kLocal) return {{.name = "localhost"}};
  Words command = Mpirun() + Words{"hostname"};
  if (kind_ == Kind::kSlurm) {
    const Words size = InSlurmJob() ? Words{} : Words{StrCat("--ntasks=", num_tasks)};
    if (!InSlurmJob()) Allocate(size);
    command = Srun() + size + Words{"printenv", "SLURMD_NODENAME"};
  }
  Tool tool(loop_, command);
  tool.CloseInput();
  Require(loop_.Await([&] { return tool.has_ended(); }, Clock::now() + StartTimeout()),
          command.front(), " did not list its hosts within ", DescribeStartTimeout());
  Require(tool.has_succeeded(), "cannot list the hosts: ", tool.DescribeEnd());
  Words names = tool.TakeLines();
  std::ranges::sort(names);  // They answer in any order.
  return ParseHostfile(Join(names, "\n"), "the answer of " + command.front());
}

void Launcher::Reserve(const std::vector<Host>& hosts) {
  if (kind_ != Kind::kSlurm || InSlurmJob() || allocation_) return;
  Words names;
  int slots = 1;
  for (const Host& host : hosts) {
    names.push_back(host.name);
    slots = std::max(slots, host.slots);
  }
  Allocate({StrCat("--nodes=", hosts.size()), "--nodelist=" + Join(names, ","),
            StrCat("--ntasks-per-node=", slots)});
}

// Slurm keeps the hosts until `cat` ends, which is at the latest when this process does. After
// SIGTERM, one thread of salloc may reap `cat` while another waits for it for ever.
void Launcher::Allocate(const Words& request) {
  Tool& salloc = allocation_.emplace(loop_,
                                     Words{"salloc", "--quiet", "--job-name=shoal"} + request +
                                         Words{"sh", "-c", "echo $SLURM_JOB_ID; exec cat"},
                                     SIGHUP);
  const auto answered = [&] {
    for (const std::string& line : salloc.TakeLines()) slurm_job_ = line;
    return !slurm_job_.empty() || salloc.has_ended();
  };
  Require(loop_.Await(answered, Clock::now() + StartTimeout()),
          "Slurm did not grant the hosts within ", DescribeStartTimeout(),
          "; to wait in its queue, run this command from sbatch");
  Require(!slurm_job_.empty(), "Slurm did not grant the hosts: ", salloc.DescribeEnd());
}

std::map<std::string, std::string> Launcher::CopyFolder(const std::vector<Host>& hosts,
                                                        const std::string& folder) {
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(StartTimeout()).count();
  std::deque<Tool> copies;
  for (const Host& host : hosts) {
    const std::string ssh = StrCat(Join(Ssh(host), " "), " -o ConnectTimeout=", seconds);
    copies.emplace_back(loop_, Words{"rsync", "--archive", "--mkpath", "--protect-args",
                                     StrCat("--timeout=", seconds), "--rsh=" + ssh, "./",
                                     StrCat(host.name, ":", folder, "/")});
  }
  std::map<std::string, std::string> failures;
  for (size_t i = 0; i < hosts.size(); ++i) {
    loop_.Await([&] { return copies[i].has_ended(); });  // rsync keeps the deadline.
    if (!copies[i].has_succeeded()) failures[hosts[i].label()] = copies[i].DescribeEnd();
  }
  return failures;
}

// One mpirun or srun for each host: mpirun gives its stdin to one rank only, and either would end
// all of its hosts with the first that fails, before the cause is known.
Words Launcher::Reach(const Host& host, const Words& command) const {
  if (kind_ == Kind::kLocal) return command;
  if (kind_ == Kind::kMpi) return Mpirun() + Words{"--host", host.name, "-n", "1"} + command;
  if (kind_ == Kind::kSlurm) {
    return Srun() +
           Words{"--nodelist=" + host.name, "--nodes=1", "--ntasks=1", "--ntasks-per-node=1",
                 "--whole"} +
           command;
  }
  Words quoted = {"exec"};
  for (const std::string& word : command) quoted.push_back(Quote(word));
  return Ssh(host) + Words{"--", host.name, Join(quoted, " ")};
}

Words Launcher::Srun() const {
  return Words{"srun", "--quiet", "--overlap", "--cpu-bind=none", "--mpi=none"} +
         (slurm_job_.empty() ? Words{} : Words{"--jobid=" + slurm_job_});
}

void Launcher::Release() {
  if (!allocation_ || slurm_job_.empty()) return;
  allocation_->CloseInput();
  loop_.Outlast([this] { return allocation_->has_ended(); }, Clock::now() + kReleaseTimeout);
}

Words Mpirun() {
  return Words{"mpirun", "--bind-to", "none"} +
         (geteuid() == 0 ? Words{"--allow-run-as-root"} : Words{});
}

std::string ListNames(const Words& names) {
  constexpr size_t kMaxNamed = 8;
  if (names.size() < 2) return Join(names, "");
  const size_t listed = std::min(names.size() - 1, kMaxNamed);
  return StrCat(Join({names.begin(), names.begin() + listed}, ", "), " and ",
                listed + 1 == names.size() ? names.back() : StrCat(names.size() - listed, " more"));
}

}  // namespace shoal::launch
