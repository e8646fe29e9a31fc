#include "scheduler/step_estimate.h"

#include <algorithm>

#include "engine/pipeline_slots.h"

namespace shoal::protocol {

StepEstimate::StepEstimate(const PlacementCase& of)
    : case_(of), parts_(of.parts.size()), loads_(of.devices.size()) {}

void StepEstimate::CountMemory() {
  for (auto edge = case_.edges.rbegin(); edge != case_.edges.rend(); ++edge) {
    PartState& from = parts_[edge->from];
    PartState& to = parts_[edge->to];
    const bool crosses = from.device != to.device;
    from.depth = std::max(from.depth, to.depth + (crosses ? 1 : 0));
    if (!crosses) continue;
    // The reader has a copy, and each end has room for the gradient.
    to.bytes += edge->bytes * edge->crossings;
    from.bytes += edge->bytes * (edge->crossings - 1);
  }
  for (size_t index = 0; index < parts_.size(); ++index) {
    const PlacementCase::Part& part = case_.parts[index];
    PartState& state = parts_[index];
    Load& load = loads_[state.device];
    const int slots = CountSlots(state.depth, case_.micro_batches);
    state.bytes = part.fixed_bytes + slots * (part.kept_bytes + state.bytes);
    load.bytes += state.bytes;
    load.scratch_bytes = std::max(load.scratch_bytes, slots * part.scratch_bytes);
    load.trained_bytes += part.trained_bytes;
  }
}

// Returns when it ends. Branches on different devices run at the same time.
double StepEstimate::WalkOneMicroBatch() {
  double end = 0;
  auto edge = case_.edges.begin();
  for (int index = 0; index < std::ssize(parts_); ++index) {
    const int device = parts_[index].device;
    Load& load = loads_[device];
    double start = load.free_from;
    for (; edge != case_.edges.end() && edge->to == index; ++edge) {
      const PartState& from = parts_[edge->from];
      if (from.device == device) continue;
      const PlacementCase::Device& sender = case_.devices[from.device];
      const double passage = edge->bytes * sender.seconds_per_byte[device];
      start = std::max(start,
                       from.finish + edge->crossings * (passage + sender.latency_seconds[device]));
      // Handing a value over takes some of both devices' time.
      load.busy += edge->crossings * sender.latency_seconds[device];
      loads_[from.device].busy += edge->crossings * sender.latency_seconds[device];
      loads_[from.device].sending += passage;
      load.receiving += passage;
      load.sending += passage * (edge->crossings - 1);
      loads_[from.device].receiving += passage * (edge->crossings - 1);
    }
    const double seconds = case_.parts[index].seconds[device];
    load.busy += seconds;
    parts_[index].finish = load.free_from = start + seconds;
    end = std::max(end, load.free_from);
  }
  return end;
}

void StepEstimate::Update(std::span<const int> devices) {
  for (size_t index = 0; index < parts_.size(); ++index) {
    parts_[index] = {.device = devices[case_.parts[index].group]};
  }
  std::ranges::fill(loads_, Load());
  CountMemory();
  const double first = WalkOneMicroBatch();
  double slowest = 0;
  double update = 0;
  missing_bytes_ = 0;
  for (int index = 0; index < std::ssize(loads_); ++index) {
    const PlacementCase::Device& device = case_.devices[index];
    const Load& load = loads_[index];
    slowest = std::max({slowest, load.busy, load.sending, load.receiving});
    // Sums begin during the last backward pass, which hides some of them.
    const double sums = load.trained_bytes * device.sum_seconds_per_byte;
    update = std::max(update, load.trained_bytes * device.update_seconds_per_byte + sums -
                                  std::min(sums, load.busy) / 3);
    missing_bytes_ += std::max(0.0, DeviceBytes(index) - device.free_bytes);
  }
  seconds_ = first + (case_.micro_batches - 1) * slowest + update;
}

}  // namespace shoal::protocol
