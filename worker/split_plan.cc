#include "worker/split_plan.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include <shoal/engine/error.h>

#include "data/atomic_file.h"
#include "data/mapped_file.h"
#include "engine/printable.h"
#include "engine/text.h"
#include "net/job.h"

namespace shoal {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kPlanVersion = 1;
constexpr int64_t kMaxPlanBytes = int64_t{16} << 20;
constexpr int kMaxPlanDepth = 8;

std::string Counted(int count, const char* one, const char* several) {
  return StrCat(count, " ", count == 1 ? one : several);
}

Layout ParseLayout(std::string_view text) {
  Require(std::ssize(text) <= kMaxPlanBytes, "a plan has at most ", FormatBytes(kMaxPlanBytes));
  using Event = nlohmann::json::parse_event_t;
  std::set<std::string> names;  // In the latest object of the second level.
  const auto shallow = [&names](int depth, Event event, const nlohmann::json& parsed) {
    Require(depth <= kMaxPlanDepth, "it is nested too deeply to be a plan");
    if (event == Event::key && depth == 1) names.clear();
    if (event == Event::key && depth == 2) {
      Require(names.insert(parsed.get<std::string>()).second, "it has ", parsed.dump(), " twice");
    }
    return true;
  };
  const nlohmann::json json = nlohmann::json::parse(text, shallow);
  for (const char* key : {"version", "workers_per_replica", "places"}) {
    Require(json.contains(key), "it has no \"", key, "\"; expected a file from --save-plan");
  }
  Require(json["version"] == kPlanVersion, "its version is ", json["version"].dump(),
          ", and this Shoal reads plans of version ", kPlanVersion);
  const nlohmann::json& size = json["workers_per_replica"];
  Require(size.is_number_integer() && size >= 1 && size <= kMaxWorkers, "workers_per_replica is ",
          size.dump(), "; expected 1 to ", kMaxWorkers);
  Require(json["places"].is_object(), "\"places\" must map each group to a place");
  Layout layout{.replica_size = size};
  for (const auto& [group, place] : json["places"].items()) {
    try {
      layout.places[group] =
          Place::Parse(place.is_string() ? place.get<std::string>() : place.dump());
    } catch (const Error& error) {
      Fail("the group '", group, "': ", error.what());
    }
  }
  return layout;
}

}  // namespace

std::map<std::string, Place> Layout::PlacesAround(int rank) const {
  std::map<std::string, Place> around = places;
  for (auto& [group, place] : around) place.rank += rank - rank % replica_size;
  return around;
}

std::vector<std::string> SplitPlan::Describe() const {
  std::vector<std::string> lines = {fmt::format(
      "plan: {} of {}, {}; a step is predicted to take {:.1f} ms",
      Counted(replicas, "replica", "replicas"), Counted(layout.replica_size, "worker", "workers"),
      Counted(micro_batches, "micro-batch", "micro-batches"), 1000 * step_seconds)};
  size_t width = std::string_view("group").size();
  for (const Group& group : groups) width = std::max(width, Printable(group.name).size());
  const auto row = [&](const std::string& name, const auto&... cells) {
    lines.push_back(
        fmt::format("  {1:{0}}  {2:9}  {3:>10}  {4:>10}  {5:>10}", width, name, cells...));
  };
  row("group", "place", "memory", "scratch", "time");
  for (const Group& group : groups) {
    row(Printable(group.name), StrCat(layout.places.at(group.name)), FormatBytes(group.bytes),
        FormatBytes(group.scratch_bytes), fmt::format("{:.1f} ms", 1000 * group.seconds));
  }
  for (const auto& [place, device] : devices) {
    lines.push_back(StrCat("  ", place, " holds ", FormatBytes(device.bytes), " of ",
                           FormatBytes(device.free_bytes), " free"));
    if (device.summed_bytes == 0) continue;
    lines.push_back(StrCat("  ", place, " sends the other replicas ",
                           FormatBytes(device.summed_bytes), " in each step"));
  }
  for (const auto& [ends, bytes] : link_bytes) {
    lines.push_back(
        StrCat("  ", ends.first, " sends ", ends.second, " ", FormatBytes(bytes), " in each step"));
  }
  return lines;
}

void SplitPlan::Save(const std::filesystem::path& path) const {
  Json places = Json::object();
  Json estimates = Json::array();
  for (const Group& group : groups) {
    places[group.name] = StrCat(layout.places.at(group.name));
    estimates.push_back({{"name", group.name}, {"bytes", group.bytes}, {"seconds", group.seconds}});
  }
  Json links = Json::array();
  for (const auto& [ends, bytes] : link_bytes) {
    links.push_back({{"from", StrCat(ends.first)}, {"to", StrCat(ends.second)}, {"bytes", bytes}});
  }
  const Json json = {{"version", kPlanVersion},
                     {"workers_per_replica", layout.replica_size},
                     {"places", places},
                     {"predicted",
                      {{"replicas", replicas},
                       {"micro_batches", micro_batches},
                       {"step_seconds", step_seconds},
                       {"groups", estimates},
                       {"links", links}}}};
  WriteTextFile(path, json.dump(2) + "\n");
}

Layout LoadLayout(const std::filesystem::path& path) {
  const MappedFile file(path);
  try {
    return ParseLayout(file.text());
  } catch (const std::exception& error) {
    Fail(path, ": ", error.what());
  }
}

}  // namespace shoal
