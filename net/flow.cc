#include "net/flow.h"

#include <algorithm>
#include <utility>

namespace shoal::protocol {
namespace {

// Makes items without a payload count against the window too.
constexpr int64_t kItemOverheadBytes = 32;

}  // namespace

void Flow::Add(Item item) {
  Place place(-int64_t{item.priority}, item.chunk, item.round, item.op);
  // Parcels go whole, one after another.
  if (item.op == Op::kParcel) std::swap(std::get<1>(place), std::get<2>(place));
  queue_.emplace(place, std::move(item));
}

void Flow::OnReceived(const Batch& batch) {
  // Running totals make a repeated or overtaken batch harmless.
  credited_bytes_ = std::clamp(batch.received_bytes, credited_bytes_, sent_bytes_);
  if (batch.sent_bytes > received_bytes_) expects_more_ = batch.has_more;
  received_bytes_ = std::max(received_bytes_, batch.sent_bytes);
  owes_answer_ = owes_answer_ || batch.wants_answer;
}

bool Flow::CanSend() const {
  return !queue_.empty() && sent_bytes_ - credited_bytes_ < tuning_.window_bytes;
}

std::optional<Batch> Flow::TakeBatch(const std::function<void(Item&)>& prepare) {
  // Less credit than this can wait for the next items: the other end is not short of it.
  const int64_t due_bytes = std::max(returned_bytes_, received_bytes_ - withheld_bytes_);
  const bool owes_credit = due_bytes - returned_bytes_ > tuning_.window_bytes / 2;
  if (!CanSend() && !owes_credit && !owes_answer_ && !wants_answer_) return std::nullopt;
  owes_answer_ = false;
  Batch batch{.wants_answer = std::exchange(wants_answer_, false)};
  const int64_t full = sent_bytes_ + tuning_.chunk_bytes;
  while (CanSend() && sent_bytes_ < full && std::ssize(batch.items) < kMaxItemsPerBatch) {
    batch.items.push_back(std::move(queue_.extract(queue_.begin()).mapped()));
    if (prepare) prepare(batch.items.back());
    sent_bytes_ += batch.items.back().payload.size() + kItemOverheadBytes;
  }
  batch.sent_bytes = sent_bytes_;
  batch.received_bytes = returned_bytes_ = due_bytes;
  batch.has_more = !queue_.empty();
  return batch;
}

}  // namespace shoal::protocol
