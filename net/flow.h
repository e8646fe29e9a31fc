#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <tuple>

#include "net/messages.h"

namespace shoal::protocol {

// One end of the traffic on a data connection. Items wait here, where a more urgent one can still
// pass them, until the other end has credit for them. Both ends work alike.
class Flow {
 public:
  explicit Flow(const Tuning& tuning) : tuning_(tuning) {}

  // An item that is already queued is not queued twice.
  void Add(Item item);
  // Makes the other end send something.
  void AskForAnswer() { wants_answer_ = true; }
  // Notes the credit that a received batch returns, and the credit that it is owed.
  void OnReceived(const Batch& batch);
  // Whether the other end is sure to send more, given credit.
  bool expects_more() const { return expects_more_; }
  // Keeps back the credit for so many of the received bytes, until the next call.
  void Withhold(int64_t bytes) { withheld_bytes_ = bytes; }
  // The next batch to send now: the most urgent items, fused, or only returned credit.
  // `prepare` may change each item as it leaves.
  std::optional<Batch> TakeBatch(const std::function<void(Item&)>& prepare = {});

 private:
  // Highest priority first. Ties go by chunk, so that all workers send in one order.
  using Place = std::tuple<int64_t, int64_t, int64_t, Op>;

  bool CanSend() const;

  Tuning tuning_;
  std::map<Place, Item> queue_;
  int64_t sent_bytes_ = 0;
  int64_t credited_bytes_ = 0;  // Of those sent.
  int64_t received_bytes_ = 0;
  int64_t returned_bytes_ = 0;  // Of those received.
  int64_t withheld_bytes_ = 0;
  bool expects_more_ = false;
  bool wants_answer_ = false;
  bool owes_answer_ = false;
};

}  // namespace shoal::protocol
