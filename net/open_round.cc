#include "net/open_round.h"

#include <algorithm>
#include <utility>

#include <shoal/engine/error.h>

namespace shoal::protocol {

void OpenRound::Add(Time now, int64_t calls_done, int sender, Item item) {
  const std::vector<int> ranks =
      item.summed_ranks.empty() ? std::vector{sender} : item.summed_ranks;
  if (std::ranges::any_of(ranks, [this](int rank) { return ranks_.contains(rank); })) return;
  if (pushes_.empty()) {
    opened_ = now;
    calls_done_ = calls_done;
  }
  ranks_.insert(ranks.begin(), ranks.end());
  pushes_.emplace(ranks.front(), Push{sender, std::move(item)});
}

std::vector<const void*> OpenRound::Terms() const {
  std::vector<const void*> terms;
  terms.reserve(pushes_.size());
  for (const auto& [rank, push] : pushes_) terms.push_back(push.item.payload.bytes.data());
  return terms;
}

std::string OpenRound::Describe(const KeySpec& key) const {
  return StrCat(NameRanks(Role::kWorker, {ranks_.begin(), ranks_.end()}), " pushed key '", key.name,
                "' for round ", pushes_.begin()->second.item.round);
}

std::string OpenRound::DescribeLateness(const KeySpec& key, std::vector<int> expected,
                                        Time timeout) const {
  std::erase_if(expected, [this](int rank) { return ranks_.contains(rank); });
  return StrCat(Describe(key), ", but ", NameRanks(Role::kWorker, expected), " did not within ",
                FormatSeconds(timeout), " (SHOAL_STALL_TIMEOUT)");
}

// A worker finishes its rounds before it enters a call.
std::optional<std::string> OpenRound::FindDeadlock(const KeySpec& key,
                                                   const std::optional<Waiting>& waiting) const {
  if (pushes_.empty() || !waiting || waiting->sequence != calls_done_) return std::nullopt;
  return StrCat(Describe(key), ", but worker ", waiting->rank, " called ", waiting->kind,
                " instead; every worker must push it equally often");
}

Item ReplyTo(const Item& request, const Payload& value) {
  const Op op = AnswerTo(request.op);
  return {.op = op,
          .chunk = request.chunk,
          .round = request.round,
          .priority = request.priority,
          .payload = HasPayload(op) ? value : Payload()};
}

}  // namespace shoal::protocol
