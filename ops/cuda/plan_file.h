#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace shoal::gpu {

// The plans that have won their timing, by problem. Processes share the file by appending whole
// lines of "1<tab>problem<tab>plan", where 1 is the format's version; other lines are passed over.
class PlanFile {
 public:
  // SHOAL_PLAN_CACHE, or else shoal/cudnn-plans in the user's cache folder. Empty if neither is
  // set.
  static std::filesystem::path DefaultPath();

  explicit PlanFile(std::filesystem::path path);

  // Empty if there is none.
  std::string Find(const std::string& problem) const;
  // A file that cannot be written costs one warning, and the timing in the next run.
  void Add(const std::string& problem, const std::string& plan);

 private:
  std::filesystem::path path_;
  std::map<std::string, std::string> plans_;
  bool cut_off_ = false;  // The last line has no end.
  bool warned_ = false;
};

}  // namespace shoal::gpu
