#include "net/core.h"

#include <algorithm>

#include <shoal/engine/error.h>

namespace shoal::protocol {

Time Core::tick() const { return std::clamp(job_.peer_timeout / 12, Time(1), Time(500)); }

void Pulse::Record(Time now, const Heartbeat& beat) {
  if (beat.progress <= progress) return;
  progress = beat.progress;
  heard = now;
}

std::string FormatSeconds(Time time) {
  return StrCat(std::chrono::duration<double>(time).count(), " s");
}

std::string NameRanks(Role role, const std::vector<int>& ranks) {
  constexpr size_t kMaxNamed = 8;
  std::string text = StrCat(role, ranks.size() == 1 ? " " : "s ");
  for (size_t i = 0; i < std::min(ranks.size(), kMaxNamed); ++i) {
    if (i > 0) text += i + 1 == ranks.size() ? " and " : ", ";
    text += std::to_string(ranks[i]);
  }
  if (ranks.size() > kMaxNamed) text += StrCat(" and ", ranks.size() - kMaxNamed, " more");
  return text;
}

std::string DescribeSilence(const std::string& who, Time timeout) {
  return StrCat(who, " is dead or frozen: it has been silent for ", FormatSeconds(timeout),
                " (SHOAL_PEER_TIMEOUT)");
}

std::string DescribeClosedConnection(const std::string& who) {
  return who + " is dead: its connection has closed";
}

std::string DescribeStall(const std::string& complaint, const std::vector<int>& late) {
  if (!late.empty())
    return StrCat(complaint, "; ", NameRanks(Role::kWorker, late), " did not come");
  return complaint + "; all workers are waiting, so they have made different calls, or cannot " +
         "reach each other";
}

}  // namespace shoal::protocol
