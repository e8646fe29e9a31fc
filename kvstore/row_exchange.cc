#include "kvstore/row_exchange.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "net/pooled_payload.h"
#include "net/row_hash.h"

namespace shoal {
namespace {

using protocol::Op;
using protocol::Payload;
using Numbers = std::span<const uint32_t>;

constexpr int64_t kIdBytes = sizeof(uint64_t);
constexpr int64_t kFloatBytes = sizeof(float);

size_t CountIds(std::span<const HostRows> lists) {
  size_t count = 0;
  for (const HostRows& list : lists) count += list.ids.size();
  return count;
}

// As those of a row_sparse array do. They are then distinct, without a hash map to tell.
bool IdsRise(std::span<const HostRows> lists) {
  return lists.size() == 1 &&
         std::ranges::adjacent_find(lists[0].ids, std::greater_equal()) == lists[0].ids.end();
}

// Calls visit(numbers, whether they are the last) for what goes into each message.
template <class Visit>
void ForEachMessage(Numbers share, size_t most, const Visit& visit) {
  for (size_t first = 0; first < share.size(); first += most) {
    visit(share.subspan(first, std::min(most, share.size() - first)), first + most >= share.size());
  }
}

// As RowsView reads it.
Payload Pack(std::span<const uint64_t> all_ids, const float* all_rows, Numbers numbers,
             int64_t width) {
  const int64_t bytes = std::ssize(numbers) * (kIdBytes + width * kFloatBytes);
  return protocol::PooledPayload(bytes, [&](std::byte* start) {
    auto* ids = reinterpret_cast<uint64_t*>(start);
    auto* rows = reinterpret_cast<float*>(ids + numbers.size());
    for (const uint32_t number : numbers) {
      *ids++ = all_ids[number];
      rows = std::copy_n(all_rows + number * width, width, rows);
    }
  });
}

}  // namespace

RowExchange::RowExchange(int64_t table, const protocol::TableSpec& spec, int num_servers,
                         const protocol::Tuning& tuning)
    : table_(table),
      name_(spec.name),
      width_(spec.width),
      tuning_(tuning),
      sums_(spec.width),
      shares_(num_servers) {}

void RowExchange::Route(std::span<const uint64_t> ids) {
  for (std::vector<uint32_t>& share : shares_) share.clear();
  uint32_t number = 0;
  for (const uint64_t id : ids) {
    shares_[protocol::ServerOfId(id, static_cast<int>(shares_.size()))].push_back(number++);
  }
}

void RowExchange::AddPush(std::span<const HostRows> terms,
                          std::vector<protocol::RowRequest>& requests) {
  const bool distinct = IdsRise(terms);
  if (!distinct) {
    sums_.Start(CountIds(terms));
    for (const HostRows& term : terms) sums_.Add(term.ids, term.rows);
  }
  const std::span<const uint64_t> ids = distinct ? terms[0].ids : sums_.ids();
  const float* rows = distinct ? terms[0].rows : sums_.sums();
  Route(ids);
  const int64_t most = RowsPerMessage(tuning_, kIdBytes + width_ * kFloatBytes);
  for (int server = 0; server < std::ssize(shares_); ++server) {
    if (shares_[server].empty()) requests.push_back({server, table_, Op::kPushRows});
    ForEachMessage(shares_[server], most, [&](Numbers numbers, bool is_last) {
      requests.push_back({server, table_, is_last ? Op::kPushRows : Op::kAddRows,
                          Pack(ids, rows, numbers, width_)});
    });
  }
}

void RowExchange::AddPull(std::span<const HostRows> targets, bool peeks,
                          std::vector<protocol::RowRequest>& requests) {
  const bool distinct = IdsRise(targets);
  places_.resize(distinct ? CountIds(targets) : 0);
  std::iota(places_.begin(), places_.end(), 0);
  if (!distinct) {
    sums_.Start(CountIds(targets));
    for (const HostRows& target : targets) sums_.Number(target.ids, places_);
  }
  const std::span<const uint64_t> ids = distinct ? targets[0].ids : sums_.ids();
  Route(ids);
  sources_.resize(ids.size());
  first_pull_ = requests.size();
  const int64_t most = RowsPerMessage(tuning_, kIdBytes + width_ * kFloatBytes);
  for (int server = 0; server < std::ssize(shares_); ++server) {
    ForEachMessage(shares_[server], most, [&](Numbers numbers, bool /*is_last*/) {
      requests.push_back(
          {server, table_, peeks ? Op::kPeekRows : Op::kPullRows, Pack(ids, nullptr, numbers, 0)});
    });
  }
}

void RowExchange::Deliver(std::span<const HostRows> targets, std::span<const Payload> replies) {
  const int64_t width = width_;
  const int64_t most = RowsPerMessage(tuning_, kIdBytes + width * kFloatBytes);
  size_t next = first_pull_;
  for (int server = 0; server < std::ssize(shares_); ++server) {
    ForEachMessage(shares_[server], most, [&](Numbers numbers, bool /*is_last*/) {
      const Payload& reply = replies[next++];
      Require(reply.size() == std::ssize(numbers) * width * kFloatBytes, "server ", server,
              " sent ", reply.size(), " bytes for ", numbers.size(), " rows of table '", name_,
              "'");
      const float* row = protocol::FloatsOf(reply).data();
      for (const uint32_t number : numbers) sources_[number] = std::exchange(row, row + width);
    });
  }
  const uint32_t* place = places_.data();
  for (const HostRows& target : targets) {
    for (size_t i = 0; i < target.ids.size(); ++i) {
      std::copy_n(sources_[*place++], width, target.rows + i * width);
    }
  }
}

}  // namespace shoal
