#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "net/core.h"

namespace shoal::protocol {

struct Member {
  Peer peer;
  Role role = Role::kWorker;
  std::optional<int> rank;  // Set for all once the roster is complete.
  Endpoint endpoint;
  Pulse pulse;
  bool meshed = false;
  bool gone = false;

  std::string name() const;
};

// Who has joined a job, and with what rank. Members are never removed, nor moved in memory.
class Roster {
 public:
  Roster(int num_workers, int num_servers);

  // Returns why the process may not join, or else adds it. When a role is full, those in it
  // who asked for no rank get the free ones, in the order of their arrival.
  std::optional<std::string> Admit(Time now, Peer peer, const Join& join);
  bool complete() const;
  // "worker 1 and server 0", or "1 of 2 workers" where ranks were not asked for.
  std::string NameMissing() const;

  // The workers that should sum their pushes with each other, by rank: those that share a host, in
  // a job that has servers and several hosts. Needs a complete roster.
  std::vector<std::vector<const Member*>> ListNeighbourhoods() const;

  // Null for a stranger.
  Member* Find(Peer peer);
  std::map<uint64_t, Member>& members() { return members_; }
  // By rank. Null where the roster is not complete.
  const std::vector<Member*>& workers() const { return workers_.by_rank; }
  const std::vector<Member*>& servers() const { return servers_.by_rank; }

 private:
  struct Seats {
    Role role;
    std::vector<Member*> by_rank;
    std::vector<Member*> unranked;
    size_t taken = 0;

    bool full() const { return taken == by_rank.size(); }
    std::vector<int> FreeRanks() const;
    void RankTheRest();
    std::string NameMissing() const;
  };

  std::map<uint64_t, Member> members_;
  Seats workers_;
  std::optional<bool> workers_meshed_;
  Seats servers_;
};

}  // namespace shoal::protocol
