#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "engine/profiler.h"
#include "net/job.h"

// A profile travels to worker 0 as the numbers of kGatherProfile calls. Each is a small page, so
// that no heartbeat waits long behind it.
namespace shoal::protocol {

// The limit for one of the `count` processes in a role, which keeps a job's trace small enough to
// open.
int64_t MostProfileEvents(Role role, int count);

class ProfilePager {
 public:
  // For one of the `count` processes in its role.
  ProfilePager(const Profile& profile, Role role, int rank, int count);

  // All pages of a role have one size. Those after the end are blank.
  std::vector<double> TakePage();

 private:
  std::vector<double> numbers_;
  std::vector<double> header_;
  size_t taken_ = 0;
  size_t page_size_;
};

using JobProfile = std::map<std::pair<Role, int>, Profile>;

// Both calls throw for numbers that no pager has made.
class ProfileCollector {
 public:
  // Takes pages that lie end to end. Returns whether any has more to come.
  bool Add(std::span<const double> pages);
  JobProfile Finish() &&;

 private:
  std::map<std::pair<Role, int>, std::vector<double>> numbers_;
};

}  // namespace shoal::protocol
