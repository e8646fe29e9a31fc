#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "net/squares.h"

namespace shoal::protocol {

// Worker 0's part in an optimizer's norms: it adds up what the servers say of each chunk. The order
// of the sum depends neither on the servers nor on when their parts came.
class NormAdder {
 public:
  // A key whose gradient is pushed. Its chunks have consecutive numbers.
  struct Pushed {
    int64_t first_chunk = 0;
    int64_t num_chunks = 0;
    int64_t round = 0;
  };

  // A global norm is that of the keys in one such call.
  void StartPush(const std::vector<Pushed>& keys);
  // The answers that a server's question completes, if any. Repeats are ignored.
  std::vector<Item> OnQuestion(const Item& question);

 private:
  struct Part {
    std::optional<Op> last_question;
    SquareSums sums{};
  };

  struct Key {
    Pushed pushed;
    std::vector<Part> parts;
    int64_t missing_parts = 0;  // Of its own norm.
  };

  struct Push {
    std::vector<Key> keys;
    int64_t missing_parts = 0;  // Of the global norm.
  };

  static std::vector<Item> Answer(Op op, std::span<const Key> keys);

  // By a key's first chunk: its last push, and its place there.
  std::map<int64_t, std::pair<std::shared_ptr<Push>, size_t>> pushes_;
};

}  // namespace shoal::protocol
