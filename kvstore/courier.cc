#include "kvstore/courier.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include <shoal/engine/error.h>

namespace shoal::protocol {

std::vector<Item> Courier::Send(Time now, ParcelId id, const Payload& bytes) {
  waiting_since_[id] = now;
  std::vector<Item> parts;
  for (int64_t offset = 0; offset < bytes.size(); offset += part_bytes_) {
    parts.push_back({.op = Op::kParcel,
                     .chunk = offset / part_bytes_,
                     .round = id.sequence,
                     .payload = bytes.Slice(offset, std::min(part_bytes_, bytes.size() - offset)),
                     .parcel_bytes = bytes.size()});
  }
  return parts;
}

void Courier::Expect(Time now, ParcelId id, std::span<std::byte> target) {
  waiting_since_[id] = now;
  Incoming& incoming = incoming_[id];
  incoming.target = target;
  Copy(id, incoming);
}

std::optional<std::string> Courier::FindFault(const Item& part) const {
  if (part.op != Op::kParcel) return "it is no parcel";
  if (part.payload.size() == std::min(part_bytes_, part.parcel_bytes - part.chunk * part_bytes_)) {
    return std::nullopt;
  }
  return StrCat("part ", part.chunk, " of a parcel of ", part.parcel_bytes, " bytes has ",
                part.payload.size());
}

void Courier::OnPart(Time now, int rank, Item part) {
  const Record& record = received_[rank];
  if (part.round < record.all_below || record.others.contains(part.round)) return;
  const ParcelId id{false, rank, part.round};
  Incoming& incoming = incoming_[id];
  if (!incoming.parts.insert(part.chunk).second) return;
  incoming.early.push_back(std::move(part));
  if (!incoming.target) return;
  waiting_since_[id] = now;
  Copy(id, incoming);
}

void Courier::Copy(ParcelId id, Incoming& incoming) {
  const std::span<std::byte> target = *incoming.target;
  for (const Item& part : std::exchange(incoming.early, {})) {
    Require(part.parcel_bytes == std::ssize(target), "worker ", id.rank, " sent ",
            part.parcel_bytes, " bytes as its array number ", id.sequence, ", but ", target.size(),
            " were expected; every worker must run the same graph on the same shapes");
    std::memcpy(&target[part.chunk * part_bytes_], part.payload.bytes.data(), part.payload.size());
    incoming.copied_bytes += part.payload.size();
  }
  if (incoming.copied_bytes < std::ssize(target)) return;
  incoming_.erase(id);
  waiting_since_.erase(id);
  finished_.push_back(id);
  Record& record = received_[id.rank];
  record.others.insert(id.sequence);
  while (record.others.erase(record.all_below) > 0) ++record.all_below;
}

void Courier::OnReceipt(int rank, int64_t sequence) {
  const ParcelId id{true, rank, sequence};
  if (waiting_since_.erase(id) > 0) finished_.push_back(id);
}

std::optional<std::string> Courier::FindStall(Time now, Time timeout) const {
  for (const auto& [id, since] : waiting_since_) {
    if (now - since < timeout) continue;
    return StrCat(" has waited for worker ", id.rank, " to ", id.outgoing ? "take" : "send",
                  " an array for ", FormatSeconds(timeout), " (SHOAL_STALL_TIMEOUT)");
  }
  return std::nullopt;
}

// A worker has the receipts of all its parcels before it enters a call.
std::optional<std::string> Courier::FindDeadlock(const Waiting& waiting) const {
  const auto first = waiting_since_.lower_bound({false, waiting.rank, 0});
  if (first == waiting_since_.end() || first->first.outgoing || first->first.rank != waiting.rank) {
    return std::nullopt;
  }
  return StrCat(" expects an array from worker ", waiting.rank, ", which called ", waiting.kind,
                " instead");
}

}  // namespace shoal::protocol
