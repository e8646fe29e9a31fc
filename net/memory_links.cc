#include "net/memory_links.h"

#include <glog/logging.h>

#include <shoal/engine/error.h>

namespace shoal::protocol {
namespace {

// Smaller payloads cost little in frames, and would waste most of a place.
constexpr int64_t kShareFromBytes = int64_t{16} << 10;

}  // namespace

MemoryOffer MemoryLinks::OfferTo(const End& end) {
  if (own_ == nullptr) own_ = SharedMemory::Create();
  MemoryOffer offer = own_ != nullptr ? own_->offer() : MemoryOffer();
  offer.mapped_yours = end.theirs != nullptr;
  return offer;
}

std::optional<MemoryOffer> MemoryLinks::Begin(Peer peer) {
  if (!enabled_) return std::nullopt;
  return OfferTo(ends_[peer]);
}

std::optional<MemoryOffer> MemoryLinks::OnOffer(Peer peer, const MemoryOffer& offer) {
  if (!enabled_) return std::nullopt;
  End& end = ends_[peer];
  end.maps_ours = offer.mapped_yours && own_ != nullptr;
  if (std::exchange(end.heard, true)) return std::nullopt;
  end.theirs = SharedMemory::Map(offer);
  return OfferTo(end);
}

void MemoryLinks::Pack(Peer peer, Batch& batch) {
  const auto end = ends_.find(peer);
  if (end == ends_.end()) return;
  for (Item& item : batch.items) {
    if (item.payload.size() < kShareFromBytes) continue;
    // Not at the offer: a peer that needs nothing of this one may have ended by then.
    if (end->second.heard && end->second.theirs == nullptr) {
      LOG_FIRST_N(WARNING, 1)
          << "cannot map the memory of a peer on this host, so tensors go by TCP; "
             "they must be of one user and container, without ulimit -v or -f";
    }
    if (!end->second.maps_ours) return;
    auto& [original, copy] = copies_[item.payload.bytes.data()];
    if (copy.size() != item.payload.size()) {
      original = item.payload;
      copy = own_->Store(item.payload).value_or(Payload());
    }
    if (copy.size() == 0) continue;
    item.shared = own_->Lend(copy);
    item.payload = {};
  }
}

void MemoryLinks::Unpack(Peer peer, Batch& batch) {
  const auto end = ends_.find(peer);
  for (Item& item : batch.items) {
    if (!item.shared) continue;
    Require(end != ends_.end() && end->second.theirs != nullptr,
            "a payload is in memory that is not shared with this process");
    item.payload = end->second.theirs->Adopt(*std::exchange(item.shared, std::nullopt));
  }
}

}  // namespace shoal::protocol
