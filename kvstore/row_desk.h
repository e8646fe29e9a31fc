#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "net/core.h"

namespace shoal::protocol {

// One operation on one server's share of a table.
struct RowRequest {
  int server = 0;
  int64_t table = 0;  // Counts the tables of all InitTables calls, in order.
  Op op = Op::kPullRows;
  Payload payload;
};

// A worker's requests about rows, from their start to their replies.
class RowDesk {
 public:
  struct Finished {
    int64_t ticket = 0;
    std::vector<Payload> replies;  // In the order of the requests.
  };

  void AddTable(const TableSpec& spec) { names_.push_back(spec.name); }

  // Gives the item to send for each request. There is at least one, and the ticket is new.
  std::vector<Item> Start(Time now, int64_t ticket, const std::vector<RowRequest>& requests);
  // Passes over one that is not awaited.
  void OnReply(Time now, int server, Item reply);
  std::vector<Finished> TakeFinished() { return std::exchange(finished_, {}); }

  // The server and the table's name, if the server has owed a reply for `timeout`.
  std::optional<std::pair<int, std::string>> FindStall(Time now, Time timeout) const;

 private:
  struct Address {
    friend auto operator<=>(const Address&, const Address&) = default;

    int server = 0;
    int64_t table = 0;
    int64_t round = 0;
  };

  struct Awaited {
    int64_t ticket = 0;
    size_t index = 0;
    Time since{};
  };

  struct Open {
    std::vector<Payload> replies;
    size_t missing = 0;
  };

  std::vector<std::string> names_;
  std::map<std::pair<int, int64_t>, int64_t> next_rounds_;  // By server and table.
  std::map<int, Time> heard_;                               // By server.
  std::map<Address, Awaited> awaited_;
  std::map<int64_t, Open> open_;  // By ticket.
  std::vector<Finished> finished_;
};

}  // namespace shoal::protocol
