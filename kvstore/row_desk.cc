#include "kvstore/row_desk.h"

#include <algorithm>

namespace shoal::protocol {
namespace {

// A step cannot begin without its rows, so they pass the keys of dense weights.
constexpr int kRowPriority = 2;

}  // namespace

std::vector<Item> RowDesk::Start(Time now, int64_t ticket,
                                 const std::vector<RowRequest>& requests) {
  open_[ticket] = {std::vector<Payload>(requests.size()), requests.size()};
  std::vector<Item> items;
  items.reserve(requests.size());
  for (const auto& [server, table, op, payload] : requests) {
    const int64_t round = next_rounds_[{server, table}]++;
    awaited_[{server, table, round}] = {ticket, items.size(), now};
    heard_.try_emplace(server, now);
    items.push_back(
        {.op = op, .chunk = table, .round = round, .priority = kRowPriority, .payload = payload});
  }
  return items;
}

void RowDesk::OnReply(Time now, int server, Item reply) {
  const auto entry = awaited_.extract({server, reply.chunk, reply.round});
  if (entry.empty()) return;
  heard_[server] = now;
  const int64_t ticket = entry.mapped().ticket;
  Open& open = open_.at(ticket);
  open.replies[entry.mapped().index] = std::move(reply.payload);
  if (--open.missing > 0) return;
  finished_.push_back({ticket, std::move(open.replies)});
  open_.erase(ticket);
}

std::optional<std::pair<int, std::string>> RowDesk::FindStall(Time now, Time timeout) const {
  for (const auto& [address, awaited] : awaited_) {
    if (now - std::max(awaited.since, heard_.at(address.server)) < timeout) continue;
    return std::pair(address.server, names_.at(address.table));
  }
  return std::nullopt;
}

}  // namespace shoal::protocol
