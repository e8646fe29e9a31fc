#include "kvstore/norm_adder.h"

#include <iterator>

namespace shoal::protocol {

void NormAdder::StartPush(const std::vector<Pushed>& keys) {
  const auto push = std::make_shared<Push>();
  for (const Pushed& key : keys) {
    if (key.num_chunks == 0) continue;
    pushes_[key.first_chunk] = {push, push->keys.size()};
    push->keys.push_back({key, std::vector<Part>(key.num_chunks), key.num_chunks});
    push->missing_parts += key.num_chunks;
  }
}

std::vector<Item> NormAdder::OnQuestion(const Item& question) {
  const auto after = pushes_.upper_bound(question.chunk);
  if (after == pushes_.begin()) return {};
  const auto& [push, place] = std::prev(after)->second;
  Key& key = push->keys[place];
  const int64_t index = question.chunk - key.pushed.first_chunk;
  if (index >= key.pushed.num_chunks || question.round != key.pushed.round) return {};
  Part& part = key.parts[index];
  // A round's questions come in the order of their operations, so any other is a repeat.
  if (part.last_question >= question.op) return {};
  part = {question.op, SquaresOf(question)};
  if (question.op == Op::kTensorSquares) {
    return --key.missing_parts == 0 ? Answer(question.op, {&key, 1}) : std::vector<Item>();
  }
  return --push->missing_parts == 0 ? Answer(question.op, push->keys) : std::vector<Item>();
}

std::vector<Item> NormAdder::Answer(Op op, std::span<const Key> keys) {
  const auto add = [](SquareSums& sum, const SquareSums& term) {
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += term[i];
  };
  SquareSums whole{};
  for (const Key& key : keys) {
    SquareSums of_key{};
    for (const Part& part : key.parts) add(of_key, part.sums);
    add(whole, of_key);
  }
  std::vector<Item> answers;
  for (const Key& key : keys) {
    for (int64_t i = 0; i < key.pushed.num_chunks; ++i) {
      answers.push_back(SquaresItem(op, key.pushed.first_chunk + i, key.pushed.round, whole));
    }
  }
  return answers;
}

}  // namespace shoal::protocol
