#include <atomic>
#include <utility>

#include <shoal/engine/error.h>

#include "engine/text.h"
#include "kvstore/key_desk.h"
#include "kvstore/meeting.h"
#include "net/address.h"
#include "net/variables.h"

namespace shoal {
namespace {

using protocol::Endpoint;

// Below the ports that Linux hands out by itself.
constexpr int kFirstPort = 20000;
constexpr int kPlaces = 2999;

std::string SlurmVariable(const char* name) {
  const std::optional<std::string> value = ReadVariable(name);
  Require(value.has_value(), name, " is not set, though SLURM_STEP_NUM_TASKS is");
  return *value;
}

// One that every task works out alike, and that neighbouring jobs, steps and meetings do not share.
int PortOfStep(int meeting) {
  const auto number = [](const char* name) {
    return ParseNumber<uint64_t>(SlurmVariable(name)).value_or(0);
  };
  const uint64_t place = number("SLURM_JOB_ID") * 251 + number("SLURM_STEP_ID") * 13 + meeting;
  return kFirstPort + static_cast<int>(place % kPlaces) * KeyDesk::kPorts;
}

std::string HostOfRankZero(const Origin& origin) {
  if (origin.on_one_host()) return "127.0.0.1";
  if (std::optional<std::string> given = ReadVariable("DMLC_PS_ROOT_URI")) return *given;
  std::string first = FirstHost(SlurmVariable("SLURM_STEP_NODELIST"));
  Require(origin.rank != 0 || SlurmVariable("SLURM_NODEID") == "0", "task 0 is not on '", first,
          "', where the others look for it; name its host in DMLC_PS_ROOT_URI");
  return first;
}

class SlurmSeat final : public Seat {
 public:
  SlurmSeat(const Origin& origin, JobConfig job) : job_(std::move(job)) {
    static std::atomic<int> meetings = 0;
    const int meeting = meetings++;
    job_.job_id =
        StrCat(SlurmVariable("SLURM_JOB_ID"), ".", SlurmVariable("SLURM_STEP_ID"), ".", meeting);
    job_.root_host = HostOfRankZero(origin);
    job_.root_port =
        ReadInteger("DMLC_PS_ROOT_PORT", 1, 65536 - KeyDesk::kPorts).value_or(PortOfStep(meeting));
    if (job_.key) return;  // With nothing to fetch, the scheduler itself is at that port.
    const Endpoint desk = {protocol::LookUpRoot(job_.root_host), job_.root_port};
    if (origin.rank != 0) {
      KeyDesk::Visit(desk, job_);
    } else {
      OpenDesk(desk, origin);
    }
  }

  const JobConfig& job() const override { return job_; }

 private:
  void OpenDesk(Endpoint desk, const Origin& origin) {
    job_.key = JobKey::Generate();
    const std::string address = protocol::Site::Find(job_).own.address;
    const protocol::OpenPort root = protocol::OpenFreePort(address);
    job_.root_host = address;
    job_.root_port = root.port;
    job_.listen_fd = root.fd;
    // This host knows its name only as loopback, and so not which address the others will call.
    if (!origin.on_one_host() && protocol::IsLoopback(desk.host)) desk.host = "0.0.0.0";
    desk_.emplace(desk, job_);
  }

  JobConfig job_;
  std::optional<KeyDesk> desk_;
};

}  // namespace

std::string FirstHost(const std::string& list) {
  std::string host;
  for (size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      host += list[at];
      continue;
    }
    const size_t end = list.find(']', at);
    Require(end != std::string::npos, "SLURM_STEP_NODELIST is '", list, "', which lacks a ']'");
    host += list.substr(at + 1, list.find_first_of(",-]", at) - at - 1);
    at = end;
  }
  return host;
}

std::unique_ptr<Seat> MeetThroughSlurm(const Origin& origin, JobConfig job) {
  return std::make_unique<SlurmSeat>(origin, std::move(job));
}

}  // namespace shoal
