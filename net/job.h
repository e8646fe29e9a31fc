#pragma once

#include <chrono>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>

#include "net/job_key.h"

namespace shoal {

// The values travel in messages.
enum class Role { kWorker = 0, kServer = 1, kScheduler = 2 };

// As DMLC_ROLE spells it.
std::ostream& operator<<(std::ostream& out, Role role);

constexpr int kMaxWorkers = 65536;
constexpr int kMaxServers = 4096;

// What a process knows of its job before it joins.
struct JobConfig {
  // Empty if DMLC_ROLE is not set. Throws if it names no role.
  static std::optional<Role> RoleFromEnvironment();
  // Throws, naming the variable that is missing or wrong.
  static JobConfig FromEnvironment();
  // Reads the timeouts and the settings of the network, but nothing of who the job's members are.
  static JobConfig SettingsFromEnvironment();
  // Reads only the timeouts, for a job that has no scheduler.
  static JobConfig TimeoutsFromEnvironment();
  // How often the job has been restarted.
  static uint32_t GenerationFromEnvironment();

  // "server 1", or only the role if the scheduler has yet to give a rank.
  std::string name() const;

  Role role = Role::kWorker;            // DMLC_ROLE
  int num_workers = 1;                  // DMLC_NUM_WORKER
  int num_servers = 1;                  // DMLC_NUM_SERVER
  std::string root_host = "127.0.0.1";  // DMLC_PS_ROOT_URI
  int root_port = 0;                    // DMLC_PS_ROOT_PORT
  // DMLC_TASK_ID: the rank wanted within the role. Without it, the scheduler gives a free one.
  std::optional<int> task_id;
  std::string job_id;       // SHOAL_JOB_ID: keeps apart jobs that meet at one port.
  uint32_t generation = 0;  // DMLC_NUM_ATTEMPT: keeps apart the runs of one job.
  // SHOAL_START_TIMEOUT, in seconds: how long to wait for every process to join.
  std::chrono::milliseconds start_timeout = std::chrono::seconds(60);
  // SHOAL_PEER_TIMEOUT, in seconds: the silence after which a process is taken to be dead.
  std::chrono::milliseconds peer_timeout = std::chrono::seconds(6);
  // SHOAL_STALL_TIMEOUT, in seconds: how long a round or a barrier waits for a living worker.
  std::chrono::milliseconds stall_timeout = std::chrono::minutes(30);
  // SHOAL_LISTEN_FD: a TCP socket that already listens at the root port. The scheduler takes it
  // over, and other roles ignore it.
  std::optional<int> listen_fd;
  // From the file that SHOAL_KEY_FILE names. Only a job on loopback may go without.
  std::optional<JobKey> key;
  // SHOAL_INTERFACE, DMLC_NODE_HOST or DMLC_INTERFACE: an interface's name or one of this host's
  // addresses. If empty, the one that reaches the scheduler.
  std::string interface;
  // SHOAL_TRUSTED_NETWORK: tensors go unencrypted, over connections that are still authenticated.
  bool trusted_network = false;
  // SHOAL_SHARED_MEMORY: peers on one host exchange tensors through shared memory, not TCP.
  bool shared_memory = true;
  // SHOAL_SEND_BUFFER: SO_SNDBUF for tensors, or 0 for the kernel's own sizing. That one grows to
  // megabytes, which under BBR slow a fast link by a third.
  int send_buffer_bytes = 512 << 10;
  // Set by the worker itself: it exchanges arrays with the other workers, and not with servers.
  bool meshed = false;
};

}  // namespace shoal
