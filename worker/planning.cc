#include "worker/planning.h"

#include <glog/logging.h>

#include <algorithm>
#include <set>

#include "data/atomic_file.h"
#include "engine/text.h"
#include "net/core.h"
#include "scheduler/step_estimate.h"
#include "worker/placement_cases.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

std::string DescribeWishes(const PlaceWishes& wishes) {
  std::string text = StrCat(wishes.automatic, " ", wishes.replicas.value_or(0), " ",
                            wishes.replica_size.value_or(0));
  for (const auto& [group, place] : wishes.fixed) text += StrCat(",", group, "=", place);
  return text;
}

// Each pair is a subject, and a text that must be the same on every worker.
void RequireAgreement(Mesh& mesh,
                      const std::vector<std::pair<const char*, std::string>>& subjects) {
  std::vector<double> hashes;
  hashes.reserve(subjects.size());
  for (const auto& [subject, text] : subjects) hashes.push_back(HashToGather(text));
  const std::vector<std::vector<double>> all = mesh.Gather(hashes);
  for (size_t index = 0; index < subjects.size(); ++index) {
    std::vector<int> alike;
    std::vector<int> others;
    for (int rank = 0; rank < mesh.num_workers(); ++rank) {
      (all[rank][index] == all[0][index] ? alike : others).push_back(rank);
    }
    Require(others.empty(), "the workers disagree on ", subjects[index].first, ": that of ",
            protocol::NameRanks(Role::kWorker, others), " is not that of ",
            protocol::NameRanks(Role::kWorker, alike),
            "; give every worker the same flags and files");
  }
}

SplitPlan PlanOf(const ReplicaCase& chosen, const GroupedModel& model,
                 const std::vector<int>& devices, int num_workers) {
  const std::vector<std::string>& groups = model.groups.names;
  const protocol::PlacementCase& figures = chosen.figures;
  protocol::StepEstimate estimate(figures);
  estimate.Update(devices);
  SplitPlan plan{.layout = {.replica_size = chosen.replica_size},
                 .replicas = num_workers / chosen.replica_size,
                 .micro_batches = figures.micro_batches,
                 .step_seconds = estimate.seconds()};
  for (size_t group = 0; group < groups.size(); ++group) {
    const int device = devices[group];
    plan.layout.places[groups[group]] = chosen.places[device];
    plan.groups.push_back({groups[group]});
    plan.devices[chosen.places[device]] = {
        static_cast<int64_t>(estimate.DeviceBytes(device)),
        static_cast<int64_t>(figures.devices[device].free_bytes)};
  }
  for (int index = 0; index < std::ssize(figures.parts); ++index) {
    const protocol::PlacementCase::Part& part = figures.parts[index];
    plan.groups[part.group].bytes += static_cast<int64_t>(estimate.PartBytes(index));
    int64_t& scratch = plan.groups[part.group].scratch_bytes;
    scratch = std::max(scratch, static_cast<int64_t>(part.scratch_bytes));
    plan.devices[chosen.places[devices[part.group]]].summed_bytes +=
        static_cast<int64_t>(part.trained_bytes) * 2 * (plan.replicas - 1) / plan.replicas;
    plan.groups[part.group].seconds += figures.micro_batches * part.seconds[devices[part.group]];
  }
  std::set<std::pair<int, Place>> sent;  // A value goes to a place once, whoever reads it there.
  for (size_t index = 0; index < figures.edges.size(); ++index) {
    const protocol::PlacementCase::Edge& edge = figures.edges[index];
    const Place from = chosen.places[devices[figures.parts[edge.from].group]];
    const Place to = chosen.places[devices[figures.parts[edge.to].group]];
    if (from == to || !sent.emplace(model.partition.links()[index].value, to).second) continue;
    const auto bytes = static_cast<int64_t>(edge.bytes) * figures.micro_batches;
    plan.link_bytes[{from, to}] += bytes;
    if (edge.crossings > 1) plan.link_bytes[{to, from}] += bytes;
  }
  return plan;
}

void RequireFit(const SplitPlan& plan, bool automatic) {
  const auto missing = [](const auto& entry) {
    return entry.second.bytes - entry.second.free_bytes;
  };
  const auto& [place, device] = *std::ranges::max_element(plan.devices, {}, missing);
  if (device.bytes <= device.free_bytes) return;
  std::vector<SplitPlan::Group> there = plan.groups;
  std::erase_if(there, [&, at = place](const SplitPlan::Group& group) {
    return plan.layout.places.at(group.name) != at;
  });
  const auto need = [](const SplitPlan::Group& group) { return group.bytes + group.scratch_bytes; };
  const SplitPlan::Group& largest = *std::ranges::max_element(there, {}, need);
  Fail("the model does not fit: ", automatic ? "at best, " : "", place, " needs ",
       FormatBytes(device.bytes), " and has ", FormatBytes(device.free_bytes), " free; the group '",
       largest.name, "' needs ", FormatBytes(need(largest)),
       there.size() > 1 ? StrCat(", and is the largest of ", there.size(), " there") : "",
       "; use more workers, more --micro-batches or a smaller batch");
}

std::vector<ReplicaCase> ListCases(const SplitTask& task, const GroupedModel& model,
                                   const std::vector<int>& sizes,
                                   const std::vector<Survey>& surveys) {
  std::vector<ReplicaCase> cases;
  std::exception_ptr refusal;
  for (size_t index = 0; index < sizes.size(); ++index) {
    try {
      ReplicaCase one(task, model, surveys, sizes[index], index);
      RequireUsage(!one.places.empty(), "the replicas have no kind of device in common");
      cases.push_back(std::move(one));
    } catch (const UsageError&) {
      refusal = std::current_exception();
    }
  }
  if (cases.empty()) std::rethrow_exception(refusal);
  return cases;
}

SplitPlan Choose(const SplitTask& task, const GroupedModel& model, const std::vector<int>& sizes,
                 const std::vector<Survey>& surveys, Mesh& mesh) {
  const std::vector<ReplicaCase> cases = ListCases(task, model, sizes, surveys);
  protocol::PlacementTask request;
  for (const ReplicaCase& one : cases) request.cases.push_back(one.figures);
  const std::vector<double> numbers = request.Write();
  Require(std::ssize(numbers) <= protocol::kMaxNumbers, model.groups.names.size(),
          " groups are too many to plan for ", cases.back().places.size(),
          " devices; tag the symbol with fewer, or give --replicas");
  const protocol::Placement placement = protocol::Placement::Read(
      mesh.Call({.kind = protocol::CallKind::kPlace, .numbers = numbers}));
  SplitPlan plan =
      PlanOf(cases.at(placement.chosen_case), model, placement.devices, mesh.num_workers());
  RequireFit(plan, task.wishes.automatic);
  return plan;
}

// Worker 0's, as a sum to which the others add zeros.
Layout Share(const Layout& layout, const std::vector<std::string>& groups, Mesh& mesh) {
  std::vector<double> numbers(3 * groups.size() + 1);
  for (size_t group = 0; group < groups.size() && mesh.rank() == 0; ++group) {
    const Place place = layout.places.at(groups[group]);
    numbers[3 * group] = place.rank;
    numbers[3 * group + 1] = static_cast<int>(place.ctx.type);
    numbers[3 * group + 2] = place.ctx.id;
    numbers.back() = layout.replica_size;
  }
  const std::vector<double> sums = mesh.Call({.numbers = numbers});
  const std::vector<int> whole(sums.begin(), sums.end());
  Layout shared{.replica_size = whole.back()};
  for (size_t group = 0; group < groups.size(); ++group) {
    shared.places[groups[group]] = {
        whole[3 * group], {static_cast<DeviceType>(whole[3 * group + 1]), whole[3 * group + 2]}};
  }
  return shared;
}

SplitPlan SurveyAndChoose(const SplitTask& task, Mesh& mesh, const std::string& save_path) {
  RequireAgreement(mesh, {{"the graph", task.model.symbol().ToJson()},
                          {"the shape of a sample",
                           StrCat(task.model.InputShapes(1).at(task.model.data_name()))},
                          {"the batch", StrCat(task.global_rows)},
                          {"--micro-batches", StrCat(task.micro_batches)},
                          {"the placement", DescribeWishes(task.wishes)}});
  const GroupedModel model(task);
  task.wishes.RequireGroups(model.groups.names);
  const std::vector<int> sizes = task.wishes.ListReplicaSizes(mesh.num_workers());
  const bool saves = mesh.rank() == 0 && !save_path.empty();
  if (saves) RequireWritable(save_path);

  const std::vector<Survey> surveys = SurveyWorkers(task, model, sizes, mesh);
  SplitPlan plan;
  if (mesh.rank() == 0) {
    plan = Choose(task, model, sizes, surveys, mesh);
    for (const std::string& line : plan.Describe()) LOG(INFO) << line;
    if (saves) plan.Save(save_path);
  } else {
    mesh.Call({.kind = protocol::CallKind::kPlace});
  }
  plan.layout = Share(plan.layout, model.groups.names, mesh);
  return plan;
}

}  // namespace

SplitPlan PlanSplit(const SplitTask& task, Mesh& mesh, const std::string& save_path) {
  try {
    return SurveyAndChoose(task, mesh, save_path);
  } catch (const std::exception& error) {
    mesh.Abort(error.what());  // So that the other workers show the cause too.
    throw;
  }
}

}  // namespace shoal
