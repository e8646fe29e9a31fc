#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "net/core.h"

namespace shoal::protocol {

// The pushes that a server or a relay has for a chunk's next sum.
class OpenRound {
 public:
  struct Push {
    int sender = 0;
    Item item;
  };

  // Ignores a push that has a term which is here already. `calls_done` is the sender's.
  void Add(Time now, int64_t calls_done, int sender, Item item);

  // By the lowest rank in each, which is the order of the sum.
  const std::map<int, Push>& pushes() const { return pushes_; }
  std::vector<const void*> Terms() const;
  // Of all the workers whose terms are here.
  const std::set<int>& ranks() const { return ranks_; }
  bool IsOlderThan(Time now, Time age) const { return !pushes_.empty() && now - opened_ >= age; }

  // "worker 0 pushed key 'w' for round 3". This and the rest need a push.
  std::string Describe(const KeySpec& key) const;
  std::string DescribeLateness(const KeySpec& key, std::vector<int> expected, Time timeout) const;
  // Why the round can never end, if a worker is waiting in the call that comes after it.
  std::optional<std::string> FindDeadlock(const KeySpec& key,
                                          const std::optional<Waiting>& waiting) const;

 private:
  std::map<int, Push> pushes_;
  std::set<int> ranks_;
  Time opened_{};
  int64_t calls_done_ = 0;
};

// The answer to a request. `value` is left out unless the request wants it.
Item ReplyTo(const Item& request, const Payload& value);

}  // namespace shoal::protocol
