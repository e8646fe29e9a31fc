#include "kvstore/peers.h"

#include <glog/logging.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include <shoal/engine/error.h>

#include "kvstore/meeting.h"
#include "kvstore/mpi_world.h"
#include "kvstore/scheduler_peers.h"
#include "net/address.h"
#include "net/core.h"
#include "net/log.h"

namespace shoal {
namespace {

using namespace std::chrono_literals;

class LonePeer final : public Peers {
 public:
  LonePeer() : Peers(JobConfig::TimeoutsFromEnvironment()) {}

  std::vector<double> Call(protocol::Call call) override { return call.numbers; }
  void Close() override {}
  void Abort(const std::string& /*reason*/) override { aborted_ = true; }
  void ThrowIfFailed() override { Require(!aborted_, "kvstore: the job was aborted"); }
  [[noreturn]] void FailStalled(const std::string& complaint) override { Fail(complaint); }

 private:
  std::atomic<bool> aborted_ = false;
};

std::string InterfaceOfRank(MpiWorld& world, const Origin& origin) {
  const std::string root = AgreeOnRootAddress(world, origin);
  if (protocol::IsLoopback(root)) return "lo";
  std::optional<protocol::Interface> own = protocol::FindInterface(world.job().interface);
  if (!own) own = protocol::InterfaceThatReaches({.host = root, .port = 1});
  LOG(INFO) << "using interface " << own->name << " (" << own->address << ")";
  return own->name;
}

}  // namespace

// Without "=" the name is a prefix.
void KeepNcclOn(const std::string& interface) {
  setenv("NCCL_SOCKET_IFNAME", ("=" + interface).c_str(), /*replace=*/0);
}

void Peers::SetPlace(int rank, int count) {
  rank_ = rank;
  count_ = count;
  SetLogTag(StrCat(Role::kWorker, " ", rank));
}

void Peers::Pause(const std::string& what, Clock::time_point start) {
  ThrowIfFailed();
  const Clock::duration waited = Clock::now() - start;
  if (waited >= job_.stall_timeout) {
    FailStalled(StrCat("worker ", rank_, " has waited in ", what, " for ",
                       protocol::FormatSeconds(job_.stall_timeout), " (SHOAL_STALL_TIMEOUT)"));
  }
  // A step's waits are short, and what follows them is urgent.
  if (waited < 1ms) return std::this_thread::yield();
  std::this_thread::sleep_for(waited < 1s ? 20us : 200us);
}

std::shared_ptr<Peers> JoinForMpi() {
  const Origin origin = Origin::FromEnvironment();
  if (origin.starter.empty()) return std::make_shared<LonePeer>();
  Require(origin.has_only_workers(),
          "kvstore 'mpi' needs workers that one mpirun has started; give 'shoal launch' ",
          "--mpi-ranks, or use 'dist_sync' or 'nccl'");
  Require(origin.has_mpi, "kvstore 'mpi' cannot find the other tasks, because srun has started ",
          "them without PMIx; use 'srun --mpi=pmix' or mpirun, or the kvstore 'dist_sync'");
  IntroduceRank(origin);
  return std::make_shared<MpiWorld>();
}

std::shared_ptr<Peers> JoinForNccl() {
  const Origin origin = Origin::FromEnvironment();
  if (origin.starter.empty()) {
    KeepNcclOn("lo");
    return std::make_shared<LonePeer>();
  }
  if (origin.has_mpi) {
    IntroduceRank(origin);
    auto world = std::make_shared<MpiWorld>();
    KeepNcclOn(InterfaceOfRank(*world, origin));
    return world;
  }
  std::unique_ptr<Seat> seat = Seat::Take("nccl", /*needs_servers=*/false);
  KeepNcclOn(protocol::Site::Find(seat->job()).own.name);
  return std::make_shared<SchedulerPeers>(std::move(seat));
}

}  // namespace shoal
