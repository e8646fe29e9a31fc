#include "kvstore/mesh.h"

#include <algorithm>

#include <shoal/engine/error.h>
#include <shoal/kvstore/kvstore.h>

#include "engine/profiler.h"
#include "kvstore/gpu_link.h"
#include "kvstore/scheduler_peers.h"
#include "net/address.h"
#include "scheduler/placement.h"

namespace shoal {
namespace {

std::shared_ptr<SchedulerPeers> Join(bool uses_nccl) {
  if (Origin::FromEnvironment().starter.empty()) return nullptr;
  std::unique_ptr<Seat> seat = Seat::Take("split", /*needs_servers=*/false);
  if (uses_nccl) KeepNcclOn(protocol::Site::Find(seat->job()).own.name);
  return std::make_shared<SchedulerPeers>(std::move(seat), /*meshed=*/true);
}

Task TaskOf(const NDArray& array, bool outgoing, const Var& ended, Lane lane) {
  Task task{.writes = {ended}, .lane = lane};
  if (outgoing) {
    task.reads.push_back(array.var());
  } else {
    array.DeclareWrite(task);
  }
  return task;
}

}  // namespace

Mesh::Mesh(bool uses_nccl)
    : peers_(Join(uses_nccl)),
      uses_nccl_(uses_nccl),
      watch_([this](const std::string& cause) { peers_->session().Fail(cause); }) {
  try {
    Call({});  // No parcel may reach a worker before its welcome does.
  } catch (const std::exception& error) {
    Abort(error.what());
    throw;
  }
}

Mesh::~Mesh() { Abort("it left the job without closing its channel"); }

int Mesh::rank() const { return peers_ ? peers_->rank() : 0; }

int Mesh::num_workers() const { return peers_ ? peers_->count() : 1; }

void Mesh::Close() {
  watch_.Drain();
  if (peers_) peers_->Close();
}

void Mesh::Abort(const std::string& reason) {
  if (peers_) peers_->Abort(reason);
}

std::vector<double> Mesh::Call(protocol::Call call) {
  protocol::Validate(call);
  watch_.Drain();
  if (peers_) return peers_->Call(std::move(call));
  if (call.kind != protocol::CallKind::kPlace) return call.numbers;
  return ChoosePlacement(protocol::PlacementTask::Read(call.numbers)).Write();
}

std::vector<std::vector<double>> Mesh::Gather(const std::vector<double>& numbers) {
  const int64_t size = std::ssize(numbers);
  std::vector<double> all(size * num_workers());
  std::ranges::copy(numbers, all.begin() + size * rank());
  all = Call({.numbers = std::move(all)});
  std::vector<std::vector<double>> gathered(num_workers());
  for (int other = 0; other < num_workers(); ++other) {
    gathered[other].assign(all.begin() + size * other, all.begin() + size * (other + 1));
  }
  return gathered;
}

void Mesh::Queue(const NDArray& array, Place other, bool outgoing) {
  const char* call = outgoing ? "Send" : "Receive";
  Require(!array.is_null(), call, ": the array is null");
  Require(0 <= other.rank && other.rank < num_workers() && other.rank != rank(), call, ": worker ",
          other.rank, " is not another of the job's, whose ranks are 0 to ", num_workers() - 1);
  if (array.size() == 0) return;
  if (!array.ctx().is_gpu()) return QueueParcel(array, other.rank, outgoing);
  if (uses_nccl_ && other.ctx.is_gpu()) return QueueOnGpus(array, other, outgoing);
  const NDArray staged(array.shape(), Context::Pinned(array.ctx().id), array.dtype(),
                       array.engine());
  if (outgoing) array.CopyTo(staged);
  QueueParcel(staged, other.rank, outgoing);
  if (!outgoing) staged.CopyTo(array);
}

void Mesh::QueueParcel(const NDArray& array, int other, bool outgoing) {
  const protocol::ParcelId id{outgoing, other, sequences_[{outgoing, other}]++};
  const Var ended;
  array.engine().PushAsync(
      TaskOf(array, outgoing, ended, Lane::kInline),
      [peers = peers_, id, array](const RunContext&, Completion done) {
        peers->session().Start(
            id, array,
            TimeExchange(id.outgoing ? "send to worker" : "receive from worker",
                         std::to_string(id.rank), array.size_bytes(), std::move(done)));
      });
  watch_.Add(array.engine(), ended);
}

// As in an allreduce, a task on the host starts once the GPU has filled or left the array.
void Mesh::QueueOnGpus(const NDArray& array, Place other, bool outgoing) {
  Engine& engine = array.engine();
  const Var ended;
  Task task = TaskOf(array, outgoing, ended, Lane::kCommunicate);
  task.reads.push_back(gpu_order_);
  task.writes.push_back(gpu_order_);
  std::shared_ptr<GpuLink>& link = gpu_links_[{array.ctx(), other}];
  NDArray name;
  if (link == nullptr) {
    const bool names = rank() < other.rank;
    name = names ? GpuLink::MakeName(engine) : GpuLink::MakeRoomForName(engine);
    QueueParcel(name, other.rank, names);
    task.reads.push_back(name.var());
    link = GpuLink::Create(peers_, array.ctx(), names ? 0 : 1);
  }
  engine.Push(std::move(task), [link, name, array, outgoing](const RunContext&) {
    if (!name.is_null()) link->Join(name);
    const int64_t bytes = array.size_bytes();
    const BlockingExchange exchange(outgoing ? "send" : "receive", outgoing ? bytes : 0,
                                    outgoing ? 0 : bytes);
    link->Transfer(array, outgoing);
  });
  watch_.Add(engine, ended);
}

std::unique_ptr<Channel> ConnectWorkers(const ChannelOptions& options) {
  return std::make_unique<Mesh>(options.nccl);
}

}  // namespace shoal
