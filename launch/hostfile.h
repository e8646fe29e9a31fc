#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shoal::launch {

// One line of a hostfile: [USER@]NAME[:PORT] [slots=N].
struct Host {
  // As the hostfile has it.
  std::string label() const;

  std::string name;
  std::string user;  // For ssh.
  int port = 0;      // ssh's.
  int slots = 1;
};

// Both throw, naming the file and the line, unless there is a host and all lines make sense.
std::vector<Host> ReadHostfile(const std::string& path);
std::vector<Host> ParseHostfile(std::string_view text, const std::string& source);

// Where each process of a job runs. The scheduler runs on the first host.
struct Placement {
  // Workers fill the slots of the lines in turn, and start over when all are full. Servers go to
  // one host after another, beginning with the first that has no worker.
  static Placement Make(const std::vector<Host>& lines, int num_workers, int num_servers);

  std::vector<Host> hosts;      // Those that run something, each once. Slots count its workers.
  std::vector<size_t> workers;  // By rank, an index into `hosts`.
  std::vector<size_t> servers;
};

// Each host once, in the order of their first lines, with the slots of all its lines.
std::vector<Host> DistinctHosts(const std::vector<Host>& lines);

}  // namespace shoal::launch
