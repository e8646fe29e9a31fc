#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kvstore/row_desk.h"
#include "server/row_sums.h"

namespace shoal {

// Ids with a row of floats for each, in host memory.
struct HostRows {
  std::span<const uint64_t> ids;
  float* rows = nullptr;
};

// Turns one table's pushes and pulls into requests, in which each id comes once, and the replies
// into rows. It serves one exchange at a time, and keeps its memory for the next.
class RowExchange {
 public:
  RowExchange(int64_t table, const protocol::TableSpec& spec, int num_servers,
              const protocol::Tuning& tuning = {});

  // These append to `requests`. Every server gets a push, even one without rows.
  void AddPush(std::span<const HostRows> terms, std::vector<protocol::RowRequest>& requests);
  void AddPull(std::span<const HostRows> targets, bool peeks,
               std::vector<protocol::RowRequest>& requests);
  // Fills the targets of the last AddPull, from the replies to all of `requests`.
  void Deliver(std::span<const HostRows> targets, std::span<const protocol::Payload> replies);

 private:
  // Sorts the numbers of distinct ids into shares_.
  void Route(std::span<const uint64_t> ids);

  int64_t table_;
  std::string name_;
  int64_t width_;
  protocol::Tuning tuning_;
  RowSums sums_;
  std::vector<std::vector<uint32_t>> shares_;  // By server.
  std::vector<uint32_t> places_;               // The number of each id that is pulled.
  size_t first_pull_ = 0;                      // Among the requests.
  std::vector<const float*> sources_;          // By number.
};

}  // namespace shoal
