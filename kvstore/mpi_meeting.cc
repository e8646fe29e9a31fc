#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <sstream>
#include <utility>

#include <shoal/engine/error.h>

#include "kvstore/meeting.h"
#include "kvstore/mpi_world.h"
#include "net/address.h"
#include "net/key_request.h"
#include "net/variables.h"

namespace shoal {
namespace {

// With a space after each, and the likeliest first.
std::string OfferAddresses(const std::string& interface) {
  if (const auto chosen = protocol::FindInterface(interface)) return chosen->address;
  std::vector<protocol::Interface> all = protocol::ListInterfaces();
  if (all.size() > 1) {
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), HOST_NAME_MAX);
    const std::vector<std::string> named = protocol::LookUp(name.data());
    std::stable_partition(all.begin(), all.end(), [&named](const protocol::Interface& one) {
      return std::ranges::count(named, one.address) > 0;
    });
  }
  std::string offer;
  for (const protocol::Interface& one : all) offer += one.address + " ";
  return offer;
}

// An address that every host has, such as that of Docker's bridge, leads to none of the others.
double VoteFor(const std::string& address) {
  if (protocol::IsOwnAddress(address)) return 0;
  return protocol::IsOnOwnSubnet(address) ? 2 : 1;
}

// A key that the user has given is not sent, and none that is sent replaces it.
void ShareKey(MpiWorld& world, std::optional<JobKey>& key) {
  const char* what = "sharing the job's key";
  const KeyRequest request;
  const std::string requests = world.Gather(what, request.bytes());
  std::string answers;
  if (world.rank() == 0 && !key) {
    key = JobKey::Generate();
    for (size_t at = 0; at < requests.size(); at += KeyRequest::kBytes) {
      answers += KeyRequest::Answer(requests.substr(at, KeyRequest::kBytes), *key);
    }
  }
  const std::string answer = world.Scatter(what, std::move(answers), KeyRequest::kAnswerBytes);
  if (!key) key = request.Open(answer);
  Require(key.has_value(), "rank 0 has a key of its own, but here SHOAL_KEY_FILE is not set; ",
          "pass it to every rank, as with 'mpirun -x SHOAL_KEY_FILE', or to none");
}

// The world stays open, so that a rank that fails does not wait in MPI_Finalize.
class MpiSeat final : public Seat {
 public:
  MpiSeat(const Origin& origin, JobConfig job) : job_(std::move(job)) {
    job_.task_id = world_.rank();
    job_.num_workers = world_.count();
    job_.job_id = ReadVariable("PMIX_NAMESPACE").value_or("");
    job_.root_host = AgreeOnRootAddress(world_, origin);
    ShareKey(world_, job_.key);
    protocol::OpenPort root;
    if (world_.rank() == 0) {
      root = protocol::OpenFreePort(job_.root_host);
      job_.listen_fd = root.fd;
    }
    job_.root_port = std::stoi(world_.Broadcast("finding the scheduler", 0, StrCat(root.port)));
  }

  const JobConfig& job() const override { return job_; }
  void Leave() override { world_.Close(); }

 private:
  MpiWorld world_;
  JobConfig job_;
};

}  // namespace

std::string AgreeOnRootAddress(MpiWorld& world, const Origin& origin) {
  if (origin.on_one_host()) return "127.0.0.1";
  std::istringstream offer(world.Broadcast(
      "finding the scheduler", 0, world.rank() == 0 ? OfferAddresses(world.job().interface) : ""));
  std::vector<std::string> addresses;
  std::vector<double> votes;
  for (std::string address; offer >> address;) {
    addresses.push_back(address);
    votes.push_back(VoteFor(address));
  }
  if (addresses.empty()) return "127.0.0.1";
  votes = world.Call({.numbers = votes});
  return addresses[std::ranges::max_element(votes) - votes.begin()];
}

std::unique_ptr<Seat> MeetThroughMpi(const Origin& origin, JobConfig job) {
  return std::make_unique<MpiSeat>(origin, std::move(job));
}

}  // namespace shoal
