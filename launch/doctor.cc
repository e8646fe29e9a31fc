#include "launch/doctor.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <map>

#include "engine/text.h"
#include "launch/failure.h"
#include "launch/root.h"
#include "launch/this_host.h"

namespace shoal::launch {
namespace {

using Kind = HostChoice::Kind;

// A link is pointed out if the fastest is this many times as fast.
constexpr double kSlowFactor = 4;

std::string FormatRate(double bytes_per_second) {
  const double megabits = bytes_per_second * 8 / 1e6;
  return megabits < 1000 ? fmt::format("{:.0f} Mbit/s", megabits)
                         : fmt::format("{:.1f} Gbit/s", megabits / 1000);
}

std::string FormatTable(const std::vector<Words>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Words& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const Words& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:{}}  ", row[i], widths[i]);
    table += StrCat(Trim(line), '\n');
  }
  return table;
}

// A command that shows whether the launcher can run anything on the host.
std::string SuggestTrial(Kind kind, const Host& host) {
  if (kind == Kind::kMpi) return StrCat("mpirun --host ", host.name, " true");
  if (kind == Kind::kSlurm) return StrCat("srun --nodelist=", host.name, " true");
  return StrCat("ssh ", host.port == 0 ? "" : "ssh://", host.label(), " true");
}

class Examination {
 public:
  Examination(EventLoop& loop, const HostChoice& choice)
      : loop_(loop), choice_(choice), fleet_(loop, choice.kind) {}

  void Run(int port) {
    try {
      CheckHosts();
      if (!fit_.empty()) CheckNetwork(port);
    } catch (const Error& error) {
      problems_.emplace_back(error.what());
    }
    fleet_.End();
  }

  // Throws after printing, if there is a problem.
  void Print() const {
    if (!fleet_.agents().empty()) std::cout << FormatTable(MakeRows()) << '\n';
    for (const std::string& note : notes_) std::cout << "note: " << note << '\n';
    for (const std::string& problem : problems_) std::cout << "problem: " << Tame(problem) << '\n';
    if (problems_.empty()) std::cout << "No problem found.\n";
    Require(std::cout.flush().good(), "cannot write to stdout");
    if (problems_.empty()) return;
    Fail("found ", problems_.size(),
         problems_.size() == 1 ? " problem: " : " problems, first: ", problems_.front());
  }

 private:
  struct Link {
    std::string address;
    std::string target;
    double bytes_per_second = 0;
  };

  void CheckHosts() {
    Launcher& launcher = fleet_.launcher();
    const std::vector<Host> hosts =
        DistinctHosts(choice_.lines.empty() ? launcher.FindHosts(1) : choice_.lines);
    launcher.Reserve(hosts);
    const std::string folder = std::filesystem::current_path();
    fleet_.Start(hosts, {HostFacts::OfThisHost().shoal, folder, /*find_gpus=*/true});

    for (size_t i = 0; i < hosts.size(); ++i) {
      AgentHandle& agent = fleet_.agents()[i];
      loop_.Await([&] { return agent.has_answered() || !agent.failure().empty(); });
      if (!agent.failure().empty()) {
        problems_.push_back(StrCat(agent.name(), ": ", agent.failure()));
        if (agent.has_answered() || choice_.kind == Kind::kLocal) continue;
        problems_.back() += StrCat(". Check that '", SuggestTrial(choice_.kind, hosts[i]),
                                   "' works without a question");
        continue;
      }
      fit_.push_back(&agent);
      const wire::Hello& hello = agent.hello();
      if (!hello.folder_error().empty()) {
        notes_.push_back(StrCat(agent.name(), " cannot enter ", folder, " (", hello.folder_error(),
                                "); launch from a shared folder, or with --sync-dst-dir"));
      }
      if (!hello.gpu_error().empty()) {
        problems_.push_back(StrCat(agent.name(), " has NVIDIA's driver, but ", hello.gpu_error(),
                                   "; check nvidia-smi there, and that Shoal is built with CUDA"));
      }
      if (const AgentHandle& first = *fit_.front(); hello.gpus() != first.hello().gpus()) {
        notes_.push_back(StrCat(agent.name(), " and ", first.name(), " differ in their number of ",
                                "GPUs; --gpus can name only those that every worker's host has"));
      }
    }
  }

  void CheckNetwork(int port_number) {
    const Root root = Root::Open(fit_, port_number);
    std::vector<Port> ports = {root.port};
    for (size_t i = 1; i < fit_.size(); ++i) ports.push_back(OpenAsServer(*fit_[i], root, i));
    for (size_t i = 0; i < fit_.size(); ++i) links_[fit_[i]].address = ports[i].address;
    if (CheckAllPairs(ports)) MeasureRing(ports);
  }

  static Port OpenAsServer(AgentHandle& agent, const Root& root, size_t index) {
    const bool chosen = !ChosenInterface().empty() && !root.port.address.starts_with("127.");
    return Port::Open(agent, chosen ? UsableAddresses(agent).front() : root.addresses[index], 0);
  }

  // Any host may run a server, on any port, for workers on all others.
  bool CheckAllPairs(const std::vector<Port>& ports) {
    for (AgentHandle* caller : fit_) {
      for (size_t target = 0; target < ports.size(); ++target)
        ports[target].CallFrom(*caller, target);
    }
    std::map<std::pair<size_t, std::string>, Words> refused;  // By target and error.
    for (AgentHandle* caller : fit_) {
      for (size_t call = 0; call < ports.size(); ++call) {
        const wire::Dialed result = caller->AwaitReport().dialed();
        if (!result.error().empty())
          refused[{result.id(), result.error()}].push_back(caller->name());
      }
    }
    for (const auto& [what, callers] : refused) {
      const Port& port = ports.at(what.first);
      problems_.push_back(StrCat(fit_[what.first]->name(), " cannot be reached at ", port.address,
                                 ":", port.socket.port(), " from ", ListNames(callers), " (",
                                 what.second, "); let the hosts connect to each other on any TCP ",
                                 "port, or choose another --interface"));
    }
    return refused.empty();
  }

  // One link at a time, so that they do not compete.
  void MeasureRing(const std::vector<Port>& ports) {
    double fastest = 0;
    for (size_t i = 0; i < fit_.size(); ++i) {
      const size_t next = (i + 1) % fit_.size();
      ports[next].CallFrom(*fit_[i], next, /*measures=*/true);
      const wire::Dialed result = fit_[i]->AwaitReport().dialed();
      Require(result.error().empty() && result.bytes_per_second() > 0, fit_[i]->name(),
              " connects to ", fit_[next]->name(), ", but gets no data through",
              result.error().empty() ? "" : ": ", result.error(),
              "; check that both have the network's MTU");
      links_[fit_[i]].target = fit_[next]->name();
      links_[fit_[i]].bytes_per_second = result.bytes_per_second();
      fastest = std::max(fastest, result.bytes_per_second());
    }
    for (const AgentHandle* agent : fit_) {
      const Link& link = links_[agent];
      if (link.bytes_per_second * kSlowFactor >= fastest) continue;
      notes_.push_back(StrCat(agent->name(), " to ", link.target,
                              " is much slower than the fastest ",
                              "link, and the slowest sets a job's pace; check its cables and ",
                              "other traffic, or choose another --interface"));
    }
  }

  std::vector<Words> MakeRows() const {
    std::vector<Words> rows = {{"HOST", "SHOAL", "CORES", "MEMORY", "GPUS", "ADDRESS", "SENDS"}};
    for (const AgentHandle& agent : fleet_.agents()) {
      Words row = {agent.name()};
      if (agent.has_answered()) {
        const wire::Hello& hello = agent.hello();
        row = {agent.name(), Tame(hello.version()), StrCat(hello.cores()),
               FormatBytes(hello.memory_bytes()), StrCat(hello.gpus())};
      }
      if (const auto found = links_.find(&agent); found != links_.end()) {
        const Link& link = found->second;
        row.push_back(link.address);
        if (!link.target.empty())
          row.push_back(FormatRate(link.bytes_per_second) + " to " + link.target);
      }
      row.resize(rows.front().size(), "-");
      rows.push_back(std::move(row));
    }
    return rows;
  }

  EventLoop& loop_;
  const HostChoice& choice_;
  Fleet fleet_;
  std::vector<AgentHandle*> fit_;
  std::map<const AgentHandle*, Link> links_;
  Words notes_;
  Words problems_;
};

}  // namespace

int Doctor(const DoctorOptions& options) {
  const HostChoice choice = HostChoice::Read(options.hosts);
  return RunGuarded("the doctor", [&](const Controls& controls) {
    EventLoop loop(controls);
    Examination examination(loop, choice);
    examination.Run(options.hosts.port);
    examination.Print();
    return 0;
  });
}

}  // namespace shoal::launch
