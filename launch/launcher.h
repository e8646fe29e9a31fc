#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launch/host_options.h"
#include "launch/hostfile.h"
#include "launch/task.h"
#include "launch/tool.h"

namespace shoal::launch {

// What --launcher and -H say: the hosts, and how a command gets to run on one.
struct HostChoice {
  enum class Kind { kLocal, kSsh, kMpi, kSlurm };

  // Throws if the flags are at odds, or the hostfile is wrong.
  static HostChoice Read(const HostOptions& options);

  // Whether Launcher::FindHosts asks Slurm for hosts, which may be others each time.
  bool allocates() const;

  Kind kind = Kind::kLocal;
  std::vector<Host> lines;  // Empty without a hostfile.
};

// Drives ssh, mpirun or Slurm. Its waits turn the loop, and end at SHOAL_START_TIMEOUT.
class Launcher {
 public:
  Launcher(EventLoop& loop, HostChoice::Kind kind) : loop_(loop), kind_(kind) {}

  // For want of a hostfile, those of the batch job that this runs in, a line for each slot. Outside
  // one, Slurm is asked for that many tasks.
  std::vector<Host> FindHosts(int num_tasks);
  // Outside a batch job, asks Slurm for the hosts, with a task for each slot.
  void Reserve(const std::vector<Host>& hosts);
  // Copies the current folder to `folder` on every host. Returns why it failed, by host.
  std::map<std::string, std::string> CopyFolder(const std::vector<Host>& hosts,
                                                const std::string& folder);

  // The command that runs `command` on the host, with stdin and stdout passed through.
  Words Reach(const Host& host, const Words& command) const;

  // Gives back what was reserved.
  void Release();

 private:
  void Allocate(const Words& request);
  Words Srun() const;

  EventLoop& loop_;
  HostChoice::Kind kind_;
  std::optional<Tool> allocation_;
  std::string slurm_job_;
};

// The start of its command line.
Words Mpirun();

// "a", "a and b", "a, b and c", or the first few and how many more.
std::string ListNames(const Words& names);

}  // namespace shoal::launch
