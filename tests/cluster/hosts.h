#pragma once

#include <sys/stat.h>

#include <set>
#include <sstream>

#include "net/job_key.h"
#include "support/cluster.h"
#include "support/jobs.h"

// Gives a cluster's hosts the quirks of real ones, and jobs to run.

namespace shoal::test {

// Returns the variable that names the file.
inline std::string WriteKey(const ScratchFolder& folder, const std::string& name) {
  const std::string path = folder.Write(name, JobKey::Generate().Text() + "\n");
  chmod(path.c_str(), 0600);
  return "SHOAL_KEY_FILE=" + path;
}

inline void RunScript(const Cluster& cluster, int host, const std::string& script) {
  Succeed(cluster.On(host) + Words{"sh", "-ec", "PATH=$PATH:/usr/sbin:/sbin; " + script});
}

// As Debian's installer does.
inline void MapOwnNameToLoopback(const Cluster& cluster, int host) {
  RunScript(cluster, host,
            R"(sed "s/.* $(hostname)$/127.0.1.1 $(hostname)/" /etc/hosts >/dev/shm/hosts; )"
            "mount --bind /dev/shm/hosts /etc/hosts");
}

// The interface eth0:fast, at 10.78.0.`host`+1.
inline void AddSecondNetwork(const Cluster& cluster, int host) {
  RunScript(cluster, host,
            StrCat("ip address add 10.78.0.", host + 1, "/24 dev eth0 label eth0:fast"));
}

// The TCP addresses at which processes called shoal listen.
inline std::set<std::string> ListeningAddresses(const Cluster& cluster, int host) {
  std::set<std::string> addresses;
  for (const std::string& line : Lines(Succeed(cluster.On(host) + Split("ss -Hltnp")))) {
    std::string address;
    std::istringstream(line) >> address >> address >> address >> address;
    if (Count(line, "\"shoal\"") > 0) addresses.insert(address.substr(0, address.rfind(':')));
  }
  return addresses;
}

// The global batch is 48.
inline Words ShortTraining(int workers, const std::string& prefix) {
  return Shoal(StrCat("train --network mlp --dataset synthetic --lr 0.01 --seed 1 --max-steps 2 ",
                      "--batch-size ", 48 / workers, " --model-prefix ", prefix));
}

inline void ExpectSameAsOneProcess(const std::string& prefix) {
  if (!std::filesystem::exists("one-0001.params")) Succeed(ShortTraining(1, "one"));
  EXPECT_LE(LargestDifference("one-0001.params", prefix + "-0001.params"), 1e-6) << prefix;
}

inline Words EndlessTraining() {
  return Shoal("train --network mlp --dataset synthetic --max-steps 100000000 --disp-batches 2");
}

}  // namespace shoal::test
