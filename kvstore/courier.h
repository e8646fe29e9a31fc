#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "net/core.h"

namespace shoal::protocol {

struct ParcelId {
  bool outgoing = false;
  int rank = 0;          // Of the other worker.
  int64_t sequence = 0;  // Counts those in one direction between the two.

  friend auto operator<=>(const ParcelId&, const ParcelId&) = default;
};

// A worker's parcels. One that comes before it is expected is kept, and its sender waits for the
// receipt; so no more are kept than the senders have arrays.
class Courier {
 public:
  explicit Courier(int64_t part_bytes) : part_bytes_(part_bytes) {}

  // Returns the parts to send. `bytes` is not empty, and must not change until it is finished.
  std::vector<Item> Send(Time now, ParcelId id, const Payload& bytes);
  // This and OnPart throw if the parcel has another size than its target.
  void Expect(Time now, ParcelId id, std::span<std::byte> target);

  std::optional<std::string> FindFault(const Item& part) const;
  // Needs a part without fault.
  void OnPart(Time now, int rank, Item part);
  void OnReceipt(int rank, int64_t sequence);
  // An incoming parcel among these is owed its receipt.
  std::vector<ParcelId> TakeFinished() { return std::exchange(finished_, {}); }

  // These finish a sentence that begins with this worker's name, if a parcel has waited for
  // `timeout`, or for a worker that is in the next call.
  std::optional<std::string> FindStall(Time now, Time timeout) const;
  std::optional<std::string> FindDeadlock(const Waiting& waiting) const;

 private:
  struct Incoming {
    std::optional<std::span<std::byte>> target;
    std::vector<Item> early;
    std::set<int64_t> parts;  // That have come.
    int64_t copied_bytes = 0;
  };

  // The parcels that have been received from one worker.
  struct Record {
    int64_t all_below = 0;
    std::set<int64_t> others;
  };

  void Copy(ParcelId id, Incoming& incoming);

  int64_t part_bytes_;
  std::map<ParcelId, Time> waiting_since_;  // Of all that are sent or expected.
  std::map<ParcelId, Incoming> incoming_;
  std::map<int, Record> received_;
  std::vector<ParcelId> finished_;
};

}  // namespace shoal::protocol
