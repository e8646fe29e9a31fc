#include <algorithm>

#include "net/numbers.h"
#include "scheduler/placement.h"

namespace shoal::protocol {
namespace {

template <class Numbers>
void Describe(Numbers& field, PlacementCase& one) {
  field(one.micro_batches);
  field(one.fixed);
  field.List(one.devices, [&](PlacementCase::Device& device) {
    field(device.free_bytes);
    field(device.update_seconds_per_byte);
    field(device.sum_seconds_per_byte);
    field(device.seconds_per_byte);
    field(device.latency_seconds);
  });
  field.List(one.parts, [&](PlacementCase::Part& part) {
    field(part.group);
    field(part.trained_bytes);
    field(part.fixed_bytes);
    field(part.kept_bytes);
    field(part.scratch_bytes);
    field(part.seconds);
  });
  field.List(one.edges, [&](PlacementCase::Edge& edge) {
    field(edge.from);
    field(edge.to);
    field(edge.bytes);
    field(edge.crossings);
  });
}

bool IsConsistent(const PlacementCase& one) {
  const size_t devices = one.devices.size();
  const auto has_links = [&](const PlacementCase::Device& device) {
    return device.seconds_per_byte.size() == devices && device.latency_seconds.size() == devices;
  };
  const auto has_times = [&](const PlacementCase::Part& part) {
    return 0 <= part.group && part.group < std::ssize(one.fixed) && part.seconds.size() == devices;
  };
  const auto leads_on = [&](const PlacementCase::Edge& edge) {
    return 0 <= edge.from && edge.from < edge.to && edge.to < std::ssize(one.parts);
  };
  return one.micro_batches > 0 && devices > 0 && !one.fixed.empty() &&
         std::ranges::max(one.fixed) < std::ssize(one.devices) &&
         std::ranges::all_of(one.devices, has_links) && std::ranges::all_of(one.parts, has_times) &&
         std::ranges::all_of(one.edges, leads_on) &&
         std::ranges::is_sorted(one.edges, {}, &PlacementCase::Edge::to);
}

}  // namespace

PlacementTask PlacementTask::Read(std::span<const double> numbers) {
  NumberReader reader(numbers);
  PlacementTask task;
  reader.List(task.cases, [&](PlacementCase& one) { Describe(reader, one); });
  Require(!task.cases.empty() && std::ranges::all_of(task.cases, IsConsistent),
          "worker 0's description of the model and the devices is inconsistent");
  return task;
}

std::vector<double> PlacementTask::Write() {
  NumberWriter writer;
  writer.List(cases, [&](PlacementCase& one) { Describe(writer, one); });
  return std::move(writer.numbers);
}

Placement Placement::Read(std::span<const double> numbers) {
  NumberReader reader(numbers);
  Placement placement;
  reader(placement.chosen_case);
  reader(placement.devices);
  return placement;
}

std::vector<double> Placement::Write() {
  NumberWriter writer;
  writer(chosen_case);
  writer(devices);
  return std::move(writer.numbers);
}

}  // namespace shoal::protocol
