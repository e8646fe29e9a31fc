#pragma once

#include <filesystem>
#include <string>

#include "launch/task.h"

namespace shoal::launch {

// The file that --profile asks of a task. Only a kvstore writes it, so a program without one would
// leave nothing and say nothing.
class ExpectedTrace {
 public:
  ExpectedTrace() = default;
  // On the task's host, before it starts.
  explicit ExpectedTrace(const Task& task);

  // A line that warns of it if the file is as it was. Otherwise empty.
  std::string DescribeAbsence() const;

 private:
  std::string path_;  // Empty if none is asked for.
  std::filesystem::file_time_type last_write_;
};

}  // namespace shoal::launch
