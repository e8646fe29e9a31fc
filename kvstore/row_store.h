#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <shoal/kvstore/kvstore.h>

#include "kvstore/row_carrier.h"
#include "net/rows.h"

namespace shoal {

class RowExchange;

// A store's tables, by their numbers, as one worker sees them. Use it from one thread.
class RowStore {
 public:
  RowStore(std::shared_ptr<RowCarrier> carrier, Engine& engine);
  RowStore(const RowStore&) = delete;
  RowStore& operator=(const RowStore&) = delete;
  ~RowStore();

  RowCarrier& carrier() const { return *carrier_; }
  const std::vector<protocol::TableSpec>& specs() const { return specs_; }
  // A task that updates one follows the table's earlier tasks.
  const std::vector<Var>& orders() const { return orders_; }
  std::optional<int64_t> Find(const std::string& name) const;
  // It rises whenever rows have changed in a way that their stamps do not show.
  int64_t edition() const { return edition_; }

  // Throws unless the entry fits the table.
  void Check(int64_t table, const KeyRows& entry) const;
  // Queues one push of all `pushes` if there are any, and then the pulls. They are checked.
  void Queue(int64_t table, const std::vector<KeyRows>& pushes, const std::vector<KeyRows>& pulls,
             bool peeks);

  // The rest block, and need all queued work to have ended. All workers make the first two.
  void Add(const std::vector<protocol::TableSpec>& specs);
  void UseOptimizer(const protocol::Call& call);

  std::vector<protocol::TableState> ReadStates(int64_t table);  // By server.
  // The records that follow `request.first`. Empty after the last.
  protocol::Payload Scan(int64_t table, int server, const protocol::ScanRequest& request);
  // All workers call it, and the one that `leads` empties the table.
  void Reset(int64_t table, const protocol::TableState& state, bool leads);

  // Sends records to their servers. Those that come after the last Flush are lost.
  class Writer {
   public:
    Writer(RowStore& store, int64_t table, int64_t runs);

    void Add(const protocol::RecordHeader& header, std::span<const std::byte> floats);
    void Flush();

   private:
    RowStore& store_;
    int64_t table_;
    int64_t runs_;
    std::vector<std::vector<std::byte>> pages_;  // By server.
    size_t bytes_ = 0;
  };

 private:
  std::vector<protocol::Payload> Ask(std::vector<protocol::RowRequest> requests);
  std::vector<protocol::Payload> AskAll(int64_t table, protocol::Op op,
                                        const protocol::Payload& payload);

  std::shared_ptr<RowCarrier> carrier_;  // Queued tasks may outlive the store.
  Engine& engine_;
  std::vector<protocol::TableSpec> specs_;
  std::vector<Var> orders_;
  std::vector<std::shared_ptr<RowExchange>> exchanges_;
  int64_t edition_ = 0;
};

}  // namespace shoal
