#include "launch/expected_trace.h"

#include "engine/text.h"
#include "net/notice.h"

namespace shoal::launch {
namespace {

// The earliest time there is, for a file that does not exist.
std::filesystem::file_time_type LastWrite(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::last_write_time(path, ignored);
}

}  // namespace

ExpectedTrace::ExpectedTrace(const Task& task) {
  const auto asked = task.variables.find("SHOAL_PROFILE");
  if (asked == task.variables.end()) return;
  path_ = Trim(asked->second);
  last_write_ = LastWrite(path_);
}

std::string ExpectedTrace::DescribeAbsence() const {
  if (path_.empty() || LastWrite(path_) != last_write_) return "";
  return StrCat("[launcher] warning: worker 0 has written no trace to '", Tame(path_),
                "'; --profile needs a program that opens the job's kvstore, and closes it\n");
}

}  // namespace shoal::launch
