#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "net/open_round.h"

namespace shoal::protocol {

// Stands between a host's workers and the servers for some chunks, so that the network carries one
// push and one reply for all of them. A chunk's round gathers, is forwarded, and is answered.
class Relay {
 public:
  // `ranks` are those of the host's workers, in rising order.
  explicit Relay(std::vector<int> ranks) : ranks_(std::move(ranks)) {}

  void AddChunk(int64_t id, std::shared_ptr<const KeySpec> key, int64_t size);

  std::optional<std::string> FindFault(int rank, const Item& push) const;
  // Needs a push without fault. With the round's last, returns the push for the server, whose
  // payload is left to TakeSum: the sum is best made just before it leaves.
  std::optional<Item> Gather(Time now, int64_t calls_done, int rank, Item push);
  Payload TakeSum(int64_t id);
  // The replies to each worker's push, if `reply` answers the one that was forwarded.
  std::vector<OpenRound::Push> Distribute(const Item& reply);

  // These give the cause, if a round has waited for `timeout`, or for a worker that is in a call.
  std::optional<std::string> FindStall(Time now, Time timeout) const;
  std::optional<std::string> FindDeadlock(const std::optional<Waiting>& waiting) const;
  std::optional<std::string> FindDeadlock(int64_t id, const std::optional<Waiting>& waiting) const;

 private:
  struct Chunk {
    int64_t size_bytes() const { return size * SizeOf(key->dtype); }

    std::shared_ptr<const KeySpec> key;
    int64_t size = 0;
    int64_t round = 0;  // The last that has all its pushes.
    OpenRound open;
    // Of that round: the terms until they are summed, and then the pushes until they are answered.
    OpenRound full;
    std::vector<OpenRound::Push> unanswered;
    bool wants_value = false;
  };

  std::vector<int> ranks_;
  std::map<int64_t, Chunk> chunks_;
};

}  // namespace shoal::protocol
