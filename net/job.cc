#include "net/job.h"

#include <cmath>
#include <limits>
#include <ostream>

#include <shoal/engine/error.h>

#include "engine/text.h"
#include "net/variables.h"

namespace shoal {
namespace {

constexpr size_t kMaxJobIdBytes = 256;

template <class T>
T Needed(const char* name, std::optional<T> value) {
  if (!value) {
    Fail(name, " is not set; start the job with 'shoal launch', mpirun or srun, or set DMLC_ROLE, ",
         "DMLC_NUM_WORKER, DMLC_NUM_SERVER, DMLC_PS_ROOT_URI and DMLC_PS_ROOT_PORT");
  }
  return *std::move(value);
}

std::optional<std::chrono::milliseconds> Seconds(const char* name) {
  const std::optional<std::string> text = ReadVariable(name);
  if (!text) return std::nullopt;
  const double seconds = ParseNumber<double>(*text).value_or(0);
  Require(seconds >= 0.1 && seconds <= 1e7, name, " is '", *text,
          "'; expected a number of seconds from 0.1 to 10000000");
  return std::chrono::milliseconds(std::llround(seconds * 1000));
}

std::optional<bool> Switch(const char* name) {
  const std::optional<std::string> text = ReadVariable(name);
  if (!text) return std::nullopt;
  Require(*text == "0" || *text == "1", name, " is '", *text, "'; expected 0 or 1");
  return *text == "1";
}

}  // namespace

std::ostream& operator<<(std::ostream& out, Role role) {
  if (role == Role::kScheduler) return out << "scheduler";
  return out << (role == Role::kWorker ? "worker" : "server");
}

std::optional<Role> JobConfig::RoleFromEnvironment() {
  const std::optional<std::string> name = ReadVariable("DMLC_ROLE");
  if (!name) return std::nullopt;
  for (const Role role : {Role::kWorker, Role::kServer, Role::kScheduler}) {
    if (*name == StrCat(role)) return role;
  }
  Fail("DMLC_ROLE is '", *name, "'; expected worker, server or scheduler");
}

std::string JobConfig::name() const { return task_id ? StrCat(role, " ", *task_id) : StrCat(role); }

JobConfig JobConfig::FromEnvironment() {
  constexpr int kAny = std::numeric_limits<int>::max();
  JobConfig job = SettingsFromEnvironment();
  job.role = Needed("DMLC_ROLE", RoleFromEnvironment());
  job.num_workers = Needed("DMLC_NUM_WORKER", ReadInteger("DMLC_NUM_WORKER", 1, kMaxWorkers));
  job.num_servers = Needed("DMLC_NUM_SERVER", ReadInteger("DMLC_NUM_SERVER", 0, kMaxServers));
  job.root_host = Needed("DMLC_PS_ROOT_URI", ReadVariable("DMLC_PS_ROOT_URI"));
  job.root_port = Needed("DMLC_PS_ROOT_PORT", ReadInteger("DMLC_PS_ROOT_PORT", 1, 65535));
  if (job.role == Role::kScheduler) {
    job.listen_fd = ReadInteger("SHOAL_LISTEN_FD", 0, kAny);
  } else {
    const int count = job.role == Role::kWorker ? job.num_workers : job.num_servers;
    Require(count > 0, "DMLC_ROLE is server, but DMLC_NUM_SERVER is 0");
    // MXNet's launchers set the first, and count tasks across the roles.
    if (!ReadVariable("DMLC_JOB_CLUSTER")) job.task_id = ReadInteger("DMLC_TASK_ID", 0, count - 1);
  }
  job.job_id = ReadVariable("SHOAL_JOB_ID").value_or("");
  Require(job.job_id.size() <= kMaxJobIdBytes, "SHOAL_JOB_ID has ", job.job_id.size(),
          " bytes; expected at most ", kMaxJobIdBytes);
  job.generation = GenerationFromEnvironment();
  job.key = JobKey::FromEnvironment();
  return job;
}

uint32_t JobConfig::GenerationFromEnvironment() {
  return ReadInteger("DMLC_NUM_ATTEMPT", 0, std::numeric_limits<int>::max()).value_or(0);
}

JobConfig JobConfig::SettingsFromEnvironment() {
  JobConfig job = TimeoutsFromEnvironment();
  for (const char* name : {"SHOAL_INTERFACE", "DMLC_NODE_HOST", "DMLC_INTERFACE"}) {
    if (job.interface.empty()) job.interface = ReadVariable(name).value_or("");
  }
  job.trusted_network = Switch("SHOAL_TRUSTED_NETWORK").value_or(job.trusted_network);
  job.shared_memory = Switch("SHOAL_SHARED_MEMORY").value_or(job.shared_memory);
  job.send_buffer_bytes =
      ReadInteger("SHOAL_SEND_BUFFER", 0, 1 << 30).value_or(job.send_buffer_bytes);
  return job;
}

JobConfig JobConfig::TimeoutsFromEnvironment() {
  JobConfig job;
  job.start_timeout = Seconds("SHOAL_START_TIMEOUT").value_or(job.start_timeout);
  job.peer_timeout = Seconds("SHOAL_PEER_TIMEOUT").value_or(job.peer_timeout);
  job.stall_timeout = Seconds("SHOAL_STALL_TIMEOUT").value_or(job.stall_timeout);
  return job;
}

}  // namespace shoal
