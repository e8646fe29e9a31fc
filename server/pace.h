#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "net/core.h"

namespace shoal::protocol {

// How far each worker has come with an asynchronous chunk. A worker's push number n is answered
// once every worker has made n - staleness of them.
class Pace {
 public:
  struct Due {
    int rank = 0;
    Item request;
  };

  Pace(int num_workers, int64_t staleness);

  // The highest round that a request from the worker can have now.
  int64_t LatestRound(int rank) const;
  bool IsRepeat(int rank, const Item& request) const {
    return request.round <= workers_[rank].round;
  }
  // Notes a request that is neither a repeat nor early, and returns those to be answered now.
  std::vector<Due> Admit(Time now, int64_t calls_done, int rank, Item request);

  // These give the cause, if a push has waited for `timeout`, or for a worker that is in a call.
  std::optional<std::string> FindStall(const KeySpec& key, Time now, Time timeout) const;
  std::optional<std::string> FindDeadlock(const KeySpec& key,
                                          const std::optional<Waiting>& waiting) const;

 private:
  struct Worker {
    int64_t round = 0;
    int64_t pushes = 0;
    bool held = false;
  };

  struct Held {
    Due due;
    Time since{};
    int64_t calls_done = 0;
  };

  bool HoldsBack(int rank, const Held& held) const;
  std::string Describe(const KeySpec& key, const Held& held) const;

  int64_t staleness_;
  std::vector<Worker> workers_;
  std::map<int64_t, int> standings_;  // How many workers have made each number of pushes.
  // All have the same number, since a worker gets no further than its first that is held.
  std::vector<Held> held_;
};

}  // namespace shoal::protocol
