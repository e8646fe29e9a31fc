#include "worker/split_flags.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "engine/text.h"
#include "net/job.h"
#include "worker/flags.h"
#include "worker/split_plan.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

void ReadGroup2Ctx(const std::string& flag, PlaceWishes& wishes) {
  std::istringstream list(flag);
  for (std::string item; std::getline(list, item, ',');) {
    if (Trim(item).empty()) continue;
    if (ToLower(Trim(item)) == "auto") {
      wishes.automatic = true;
      continue;
    }
    const size_t equals = item.rfind('=');
    RequireUsage(equals != item.npos, "--group2ctx has '", item,
                 "'; expected auto or GROUP=PLACE, such as stage1=0/cpu,stage2=1/gpu:0");
    const std::string group(Trim(std::string_view(item).substr(0, equals)));
    RequireUsage(!wishes.fixed.contains(group), "--group2ctx places '", group, "' twice");
    try {
      wishes.fixed[group] = Place::Parse(item.substr(equals + 1));
    } catch (const Error& error) {
      throw UsageError(StrCat("--group2ctx: ", error.what()));
    }
  }
}

PlaceWishes WishesOfFlagsAlone(const SplitFlags& flags) {
  PlaceWishes wishes{.source = "--group2ctx", .replicas = flags.replicas};
  ReadGroup2Ctx(flags.group2ctx, wishes);
  if (!flags.memory_limit.empty())
    wishes.memory_limit_bytes = ParseSizeFlag("--memory-limit", flags.memory_limit);
  return wishes;
}

}  // namespace

void CheckSplitFlags(const SplitFlags& flags) {
  RequireUsage(flags.group2ctx.empty() || flags.plan.empty(),
               "give --group2ctx or --plan, not both");
  RequireUsage(!flags.replicas || flags.plan.empty(),
               "--replicas is not for --plan, which has its replicas' size");
  const auto require_places = [&flags](const char* flag, bool given) {
    RequireUsage(!given || flags.given(), flag, " needs --group2ctx, such as auto, or --plan");
  };
  require_places("--save-plan", !flags.save_plan.empty());
  require_places("--replicas", flags.replicas.has_value());
  require_places("--memory-limit", !flags.memory_limit.empty());
  require_places("--dry-run", flags.dry_run);
  if (flags.replicas) RequireInRange("--replicas", *flags.replicas, 1, kMaxWorkers);
  WishesOfFlagsAlone(flags);
}

PlaceWishes PlaceWishes::Of(const SplitFlags& flags) {
  CheckSplitFlags(flags);
  PlaceWishes wishes = WishesOfFlagsAlone(flags);
  if (flags.plan.empty()) return wishes;
  const Layout layout = LoadLayout(flags.plan);
  wishes.source = flags.plan;
  wishes.fixed = layout.places;
  wishes.replica_size = layout.replica_size;
  return wishes;
}

void PlaceWishes::RequireGroups(const std::vector<std::string>& groups) const {
  const std::set<std::string> known(groups.begin(), groups.end());
  for (const auto& [group, place] : fixed) {
    if (known.contains(group)) continue;
    throw UsageError(
        StrCat(source, ": the network has no group '", group, "'; ", SuggestName(group, groups)));
  }
  for (const std::string& group : groups) {
    RequireUsage(automatic || fixed.contains(group), source, " gives the group '", group,
                 "' no place; place every group", replica_size ? "" : ", or add auto for the rest");
  }
}

std::vector<int> PlaceWishes::ListReplicaSizes(int num_workers) const {
  RequireUsage(num_workers % replicas.value_or(1) == 0, "--replicas is ", replicas.value_or(1),
               ", which does not divide the job's ", num_workers, " workers");
  const int most = replica_size.value_or(num_workers / replicas.value_or(1));
  int least = 1;
  for (const auto& [group, place] : fixed) {
    RequireUsage(place.rank < most, source, " puts '", group, "' on worker ", place.rank, ", but ",
                 most == num_workers ? "the job" : "a replica", " has only ",
                 most == 1 ? "worker 0" : StrCat("workers 0 to ", most - 1));
    least = std::max(least, place.rank + 1);
  }
  if (replicas || replica_size) least = most;
  RequireUsage(automatic || num_workers % least == 0, source, " needs ", least,
               " workers for each replica, but the job has ", num_workers,
               replica_size ? "" : "; to leave some idle, give --replicas");
  std::vector<int> sizes;
  for (int size = least; size <= (automatic ? most : least); ++size) {
    if (num_workers % size == 0) sizes.push_back(size);
  }
  return sizes;
}

int PlaceWishes::CountCpus() const {
  std::map<int, std::set<Context>> cpus;
  size_t most = 0;
  for (const auto& [group, place] : fixed) {
    if (!place.ctx.is_gpu()) cpus[place.rank].insert(place.ctx);
    most = std::max(most, cpus[place.rank].size());
  }
  return static_cast<int>(most);
}

}  // namespace shoal
