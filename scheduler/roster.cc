#include "scheduler/roster.h"

#include <algorithm>
#include <utility>

#include <shoal/engine/error.h>

namespace shoal::protocol {

std::string Member::name() const { return rank ? StrCat(role, " ", *rank) : StrCat("a ", role); }

Roster::Roster(int num_workers, int num_servers)
    : workers_{.role = Role::kWorker, .by_rank = std::vector<Member*>(num_workers)},
      servers_{.role = Role::kServer, .by_rank = std::vector<Member*>(num_servers)} {}

std::optional<std::string> Roster::Admit(Time now, Peer peer, const Join& join) {
  if (join.num_workers != std::ssize(workers()) || join.num_servers != std::ssize(servers())) {
    return StrCat("it has DMLC_NUM_WORKER=", join.num_workers,
                  " and DMLC_NUM_SERVER=", join.num_servers, ", but the job has ", workers().size(),
                  " and ", servers().size());
  }
  Seats& seats = join.role == Role::kWorker ? workers_ : servers_;
  if (seats.full()) return StrCat("the job has all its ", join.role, "s already");
  const auto differs = [&join](const auto& entry) {
    return entry.second.role == Role::kWorker && entry.second.meshed != join.meshed;
  };
  // All that have joined agree, so one of them stands for the rest.
  if (join.role == Role::kWorker && workers_meshed_.value_or(join.meshed) != join.meshed) {
    return StrCat("it has ", join.meshed ? "" : "no ", "--group2ctx or --plan, unlike ",
                  std::ranges::find_if(members_, differs)->second.name(),
                  "; give every worker the same flags");
  }
  if (join.role == Role::kWorker) workers_meshed_ = join.meshed;
  if (join.rank && seats.by_rank.at(*join.rank) != nullptr) {
    return StrCat("another ", join.role, " has rank ", *join.rank, " (DMLC_TASK_ID)");
  }
  Member& member = members_[peer.id] = {.peer = peer,
                                        .role = join.role,
                                        .rank = join.rank,
                                        .endpoint = join.endpoint,
                                        .pulse = {.heard = now},
                                        .meshed = join.meshed};
  if (join.rank) {
    seats.by_rank[*join.rank] = &member;
  } else {
    seats.unranked.push_back(&member);
  }
  ++seats.taken;
  if (seats.full()) seats.RankTheRest();
  return std::nullopt;
}

bool Roster::complete() const { return workers_.full() && servers_.full(); }

std::string Roster::NameMissing() const {
  if (servers_.full()) return workers_.NameMissing();
  if (workers_.full()) return servers_.NameMissing();
  return workers_.NameMissing() + " and " + servers_.NameMissing();
}

std::vector<std::vector<const Member*>> Roster::ListNeighbourhoods() const {
  std::map<std::string, std::vector<const Member*>> hosts;
  for (const Member* worker : workers()) {
    if (!worker->meshed) hosts[worker->endpoint.host].push_back(worker);
  }
  for (const Member* server : servers()) hosts[server->endpoint.host];
  std::vector<std::vector<const Member*>> neighbourhoods;
  if (servers().empty() || hosts.size() == 1) return neighbourhoods;
  for (auto& [host, members] : hosts) {
    if (members.size() > 1) neighbourhoods.push_back(std::move(members));
  }
  return neighbourhoods;
}

Member* Roster::Find(Peer peer) {
  const auto found = members_.find(peer.id);
  return found == members_.end() ? nullptr : &found->second;
}

std::vector<int> Roster::Seats::FreeRanks() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
    if (by_rank[rank] == nullptr) ranks.push_back(rank);
  }
  return ranks;
}

void Roster::Seats::RankTheRest() {
  const std::vector<int> ranks = FreeRanks();
  for (size_t i = 0; i < ranks.size(); ++i) {
    unranked[i]->rank = ranks[i];
    by_rank[ranks[i]] = unranked[i];
  }
}

std::string Roster::Seats::NameMissing() const {
  if (unranked.empty()) return NameRanks(role, FreeRanks());
  return StrCat(by_rank.size() - taken, " of ", by_rank.size(), " ", role, "s");
}

}  // namespace shoal::protocol
