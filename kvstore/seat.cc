#include "kvstore/seat.h"

#include <glog/logging.h>

#include <algorithm>
#include <exception>
#include <thread>
#include <utility>

#include <shoal/engine/error.h>

#include "kvstore/meeting.h"
#include "net/address.h"
#include "net/log.h"
#include "net/peer_error.h"
#include "net/variables.h"
#include "scheduler/scheduler.h"
#include "server/server.h"

namespace shoal {
namespace {

// In the job that the DMLC_* variables describe.
class GivenSeat final : public Seat {
 public:
  explicit GivenSeat(JobConfig job) : job_(std::move(job)) {}

  const JobConfig& job() const override { return job_; }

 private:
  JobConfig job_;
};

// A scheduler or a server as a thread. Its failure reaches the worker as any other process's does.
class RoleThread {
 public:
  RoleThread(JobConfig job, Role role) {
    job.role = role;
    if (role == Role::kScheduler) job.task_id.reset();
    thread_ = std::jthread([this, job](const std::stop_token& stop) { Run(job, stop); });
  }

  void Join() {
    if (thread_.joinable()) thread_.join();
    if (error_) std::rethrow_exception(error_);
  }

 private:
  void Run(const JobConfig& job, const std::stop_token& stop) {
    const ThreadLogTag tag(job.name());
    try {
      (job.role == Role::kScheduler ? RunScheduler : RunServer)(job, stop);
    } catch (const PeerError&) {
      error_ = std::current_exception();
    } catch (const std::exception& error) {
      LOG(ERROR) << error.what();
      error_ = std::current_exception();
    }
  }

  std::exception_ptr error_;
  std::jthread thread_;
};

std::unique_ptr<Seat> Meet(const Origin& origin, JobConfig job) {
  if (!origin.starter.empty()) {
    IntroduceRank(origin);
    return (origin.has_mpi ? MeetThroughMpi : MeetThroughSlurm)(origin, std::move(job));
  }
  LOG(INFO) << "no launcher has started this worker, so it is a job of one, with its own server";
  const protocol::OpenPort root = protocol::OpenFreePort(job.root_host);
  job.listen_fd = root.fd;
  job.root_port = root.port;
  job.interface.clear();
  return std::make_unique<GivenSeat>(std::move(job));
}

// Under mpirun or srun, or alone: with a server beside the worker, and the scheduler beside worker
// 0.
class HostingSeat final : public Seat {
 public:
  HostingSeat(const Origin& origin, bool needs_servers) {
    job_ = JobConfig::SettingsFromEnvironment();
    job_.key = JobKey::FromEnvironment();
    job_.num_workers = origin.num_workers;
    job_.task_id = origin.rank;
    // Nobody but root can listen in on loopback, so the key only has to keep other users out.
    job_.trusted_network |= origin.on_one_host();
    met_ = Meet(origin, job_);
    job_ = met_->job();
    job_.num_servers = needs_servers ? std::min(job_.num_workers, kMaxServers) : 0;
    protocol::Site::Find(job_);  // So that a wrong interface is one error, and not three.
    if (job_.task_id == 0) scheduler_.emplace(job_, Role::kScheduler);
    if (job_.task_id < job_.num_servers) server_.emplace(job_, Role::kServer);
  }

  const JobConfig& job() const override { return job_; }

  void Leave() override {
    if (server_) server_->Join();
    if (scheduler_) scheduler_->Join();
    met_->Leave();
  }

 private:
  JobConfig job_;
  std::unique_ptr<Seat> met_;
  std::optional<RoleThread> scheduler_;
  std::optional<RoleThread> server_;  // It goes first, because it needs the scheduler to end.
};

}  // namespace

std::unique_ptr<Seat> Seat::Take(const std::string& type, bool needs_servers) {
  const Origin origin = Origin::FromEnvironment();
  // Half a job's variables are a mistake, and not a wish to train alone.
  const bool alone = origin.starter.empty() && !ReadVariable("DMLC_NUM_WORKER");
  if (origin.has_only_workers() || alone)
    return std::make_unique<HostingSeat>(origin, needs_servers);
  JobConfig job = JobConfig::FromEnvironment();
  Require(job.role == Role::kWorker, "kvstore '", type, "' is for workers, but DMLC_ROLE is ",
          job.role);
  Require(job.num_servers > 0 || !needs_servers, "kvstore '", type,
          "' needs a server, but DMLC_NUM_SERVER is 0; give 'shoal launch' -s 1 or more");
  return std::make_unique<GivenSeat>(std::move(job));
}

}  // namespace shoal
