#pragma once

#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "net/core.h"
#include "net/shared_memory.h"

namespace shoal::protocol {

// Moves the payloads of data connections within a host through shared memory; their headers stay on
// the connections. Each end offers its memory, and uses it once the other has said that it could
// map it. Until then, and whenever the memory is full, payloads travel in frames.
class MemoryLinks {
 public:
  explicit MemoryLinks(bool enabled) : enabled_(enabled) {}

  // These return what to send to the peer. The side that connects begins.
  std::optional<MemoryOffer> Begin(Peer peer);
  std::optional<MemoryOffer> OnOffer(Peer peer, const MemoryOffer& offer);

  // Replaces payloads by their places in memory, and back. The second throws for a wrong place.
  void Pack(Peer peer, Batch& batch);
  void Unpack(Peer peer, Batch& batch);
  // Between two calls, a payload that goes to several peers is copied once.
  void ForgetCopies() { copies_.clear(); }

 private:
  struct End {
    std::shared_ptr<SharedMemory> theirs;
    bool heard = false;
    bool maps_ours = false;
  };

  MemoryOffer OfferTo(const End& end);

  bool enabled_;
  std::shared_ptr<SharedMemory> own_;  // Made when first needed.
  std::map<Peer, End> ends_;
  // By address. Holding the original keeps its owner from changing it.
  std::map<const std::byte*, std::pair<Payload, Payload>> copies_;
};

}  // namespace shoal::protocol
