#pragma once

#include <memory>

#include "support/cluster.h"
#include "support/jobs.h"

namespace shoal::test {

// A launcher on host0, and a hostfile that names host1 and host2.
class Launched : public ClusterTest {
 protected:
  void SetUp() override {
    ClusterTest::SetUp();
    if (IsSkipped()) return;
    const bool slurm = LauncherName() == "slurm";
    cluster_ = std::make_unique<Cluster>(ClusterOptions{.ssh = !slurm, .slurm = slurm});
    folder().Write("hosts", "host1\nhost2\n");
  }
  virtual std::string LauncherName() const { return "ssh"; }

  const Cluster& cluster() const { return *cluster_; }

  Words Launch(const std::string& flags) const {
    return cluster().On(0) + Shoal(StrCat("launch --launcher ", LauncherName(), " ", flags, " --"));
  }
  Words Script(const std::string& flags, const std::string& script) const {
    return Launch(flags) + Words{"sh", "-c", script};
  }
  Words Doctor(const std::string& flags) const {
    return cluster().On(0) + Shoal(StrCat("doctor --launcher ", LauncherName(), " ", flags));
  }

  void RunOn(int host, const std::string& script) const {
    Succeed(cluster().On(host) + Words{"sh", "-ec", "PATH=$PATH:/usr/sbin; " + script});
  }
  // Makes build/bin/shoal claim another version on that host alone.
  void InstallOtherVersion(int host) const {
    const std::string version = Split(Lines(RunToEnd(Shoal("--version")).output).front()).back();
    std::string program = ReadFile(Shoal().front());
    const std::string wanted = version + '\0';
    for (size_t at = 0; (at = program.find(wanted, at)) != std::string::npos;) program[at] = '9';
    folder().Write("other", program);
    RunOn(host, "chmod +x other; mount --bind other " + Shoal().front());
  }

 private:
  std::unique_ptr<Cluster> cluster_;
};

class EachLauncher : public Launched, public testing::WithParamInterface<const char*> {
 protected:
  std::string LauncherName() const override { return GetParam(); }
};

inline auto AllLaunchers() { return testing::Values("ssh", "mpi", "slurm"); }

inline std::string NameByLauncher(const testing::TestParamInfo<const char*>& info) {
  return info.param;
}

// What the workers wrote.
inline Words WorkerLines(const std::string& output) {
  Words lines = Lines(output);
  std::erase_if(lines, [](const std::string& line) {
    return line.starts_with("[launcher] ") || Count(line, "] using interface ") > 0;
  });
  return lines;
}

}  // namespace shoal::test
