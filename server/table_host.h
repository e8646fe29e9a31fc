#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "net/core.h"
#include "server/pace.h"
#include "server/row_sums.h"
#include "server/row_table.h"

namespace shoal::protocol {

// Serves one server's share of a table. Each worker's requests take effect in the order of their
// rounds, and those behind a push wait until it is answered. A synchronous table's pushes are
// summed in rank order.
class TableHost {
 public:
  using Replies = std::vector<Pace::Due>;

  TableHost(TableSpec spec, std::shared_ptr<const Optimizer> optimizer, int num_workers,
            const Tuning& tuning);

  RowTable& table() { return table_; }

  std::optional<std::string> FindFault(int rank, const Item& request) const;
  // Takes a request without a fault. Throws if the table cannot do what is asked.
  Replies OnRequest(Time now, int64_t calls_done, int rank, Item request);

  // As in Pace.
  std::optional<std::string> FindStall(Time now, Time timeout) const;
  std::optional<std::string> FindDeadlock(const std::optional<Waiting>& waiting) const;

 private:
  struct Queued {
    Item request;
    int64_t calls_done = 0;
  };

  struct Worker {
    std::map<int64_t, Queued> queue;  // By round.
    int64_t next_round = 0;
    std::vector<Payload> pushed;  // The parts of its push so far.
    bool held = false;
    std::vector<uint64_t> scanned_ids;
  };

  // Appends to `released` the workers that can go on again.
  void Serve(Time now, int rank, Queued next, Replies& replies, std::vector<int>& released);
  Payload Answer(Worker& worker, const Item& request);
  Payload Scan(Worker& worker, const ScanRequest& scan);
  void Apply(std::span<Worker> workers);

  RowTable table_;
  Tuning tuning_;
  KeySpec key_;  // For Pace's messages.
  Pace pace_;
  std::vector<Worker> workers_;
  RowSums sums_;
};

}  // namespace shoal::protocol
