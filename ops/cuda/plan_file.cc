#include "ops/cuda/plan_file.h"

#include <glog/logging.h>

#include <cstdlib>
#include <fstream>
#include <string_view>
#include <utility>

namespace shoal::gpu {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLineStart = "1\t";

fs::path PathIn(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

}  // namespace

fs::path PlanFile::DefaultPath() {
  if (fs::path given = PathIn("SHOAL_PLAN_CACHE"); !given.empty()) return given;
  fs::path cache = PathIn("XDG_CACHE_HOME");
  if (cache.empty() && !PathIn("HOME").empty()) cache = PathIn("HOME") / ".cache";
  return cache.empty() ? cache : cache / "shoal" / "cudnn-plans";
}

PlanFile::PlanFile(fs::path path) : path_(std::move(path)) {
  std::ifstream file(path_);
  for (std::string line; std::getline(file, line);) {
    cut_off_ = file.eof();
    const size_t tab = line.find('\t', kLineStart.size());
    if (cut_off_ || !line.starts_with(kLineStart) || tab == std::string::npos) continue;
    plans_[line.substr(kLineStart.size(), tab - kLineStart.size())] = line.substr(tab + 1);
  }
}

std::string PlanFile::Find(const std::string& problem) const {
  const auto found = plans_.find(problem);
  return found == plans_.end() ? "" : found->second;
}

void PlanFile::Add(const std::string& problem, const std::string& plan) {
  plans_[problem] = plan;
  std::error_code ignored;
  fs::create_directories(path_.parent_path(), ignored);
  std::ofstream file(path_, std::ios::app);
  if (std::exchange(cut_off_, false)) file << '\n';
  file << kLineStart << problem << '\t' << plan << '\n' << std::flush;
  if (file.good() || std::exchange(warned_, true)) return;
  LOG(WARNING) << "cannot write " << path_
               << ", so convolutions will be timed in every run; set SHOAL_PLAN_CACHE to a file";
}

}  // namespace shoal::gpu
