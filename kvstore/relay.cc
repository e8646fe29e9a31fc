#include "kvstore/relay.h"

#include <algorithm>
#include <utility>

#include <shoal/engine/error.h>

#include "net/pooled_payload.h"
#include "ops/sum.h"

namespace shoal::protocol {

void Relay::AddChunk(int64_t id, std::shared_ptr<const KeySpec> key, int64_t size) {
  chunks_.emplace(id, Chunk{.key = std::move(key), .size = size});
}

std::optional<std::string> Relay::FindFault(int rank, const Item& push) const {
  const auto found = chunks_.find(push.chunk);
  if (found == chunks_.end()) return "this worker does not relay it";
  const Chunk& chunk = found->second;
  if (!std::ranges::binary_search(ranks_, rank)) return "that worker is on another host";
  if (!IsPush(push.op) || !push.summed_ranks.empty()) return "a relay takes only single pushes";
  if (push.payload.size() != chunk.size_bytes()) {
    return StrCat("it has ", chunk.size_bytes(), " bytes, not ", push.payload.size());
  }
  const bool answered = chunk.full.pushes().empty() && chunk.unanswered.empty();
  if (push.round > chunk.round + (answered ? 1 : 0)) {
    return StrCat("round ", push.round, " has not begun");
  }
  return std::nullopt;
}

std::optional<Item> Relay::Gather(Time now, int64_t calls_done, int rank, Item push) {
  Chunk& chunk = chunks_.at(push.chunk);
  if (push.round <= chunk.round) return std::nullopt;
  Item sum{.chunk = push.chunk, .round = push.round, .priority = push.priority};
  chunk.open.Add(now, calls_done, rank, std::move(push));
  if (chunk.open.ranks().size() < ranks_.size()) return std::nullopt;

  ++chunk.round;
  chunk.full = std::exchange(chunk.open, {});
  chunk.wants_value = false;
  for (const auto& [sender, term] : chunk.full.pushes()) {
    chunk.wants_value = chunk.wants_value || WantsValue(term.item.op);
    sum.priority = std::max(sum.priority, term.item.priority);
  }
  sum.op = chunk.wants_value ? Op::kPushPull : Op::kPush;
  sum.summed_ranks = ranks_;
  return sum;
}

Payload Relay::TakeSum(int64_t id) {
  Chunk& chunk = chunks_.at(id);
  const OpenRound full = std::exchange(chunk.full, {});
  for (const auto& [sender, term] : full.pushes()) {
    chunk.unanswered.emplace_back(term).item.payload = {};
  }
  return PooledPayload(chunk.size_bytes(), [&](std::byte* sum) {
    SumInOrder({}, chunk.key->dtype, chunk.size, full.Terms(), sum);
  });
}

std::vector<OpenRound::Push> Relay::Distribute(const Item& reply) {
  const auto found = chunks_.find(reply.chunk);
  if (found == chunks_.end()) return {};
  Chunk& chunk = found->second;
  if (reply.round != chunk.round || reply.op != (chunk.wants_value ? Op::kValue : Op::kDone)) {
    return {};
  }
  std::vector<OpenRound::Push> replies = std::exchange(chunk.unanswered, {});
  for (OpenRound::Push& push : replies) push.item = ReplyTo(push.item, reply.payload);
  return replies;
}

std::optional<std::string> Relay::FindStall(Time now, Time timeout) const {
  for (const auto& [id, chunk] : chunks_) {
    if (chunk.open.IsOlderThan(now, timeout)) {
      return chunk.open.DescribeLateness(*chunk.key, ranks_, timeout);
    }
  }
  return std::nullopt;
}

std::optional<std::string> Relay::FindDeadlock(const std::optional<Waiting>& waiting) const {
  for (const auto& [id, chunk] : chunks_) {
    if (auto cause = chunk.open.FindDeadlock(*chunk.key, waiting)) return cause;
  }
  return std::nullopt;
}

std::optional<std::string> Relay::FindDeadlock(int64_t id,
                                               const std::optional<Waiting>& waiting) const {
  const Chunk& chunk = chunks_.at(id);
  return chunk.open.FindDeadlock(*chunk.key, waiting);
}

}  // namespace shoal::protocol
