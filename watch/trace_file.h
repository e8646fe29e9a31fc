#pragma once

#include <filesystem>

#include "net/profile_pages.h"

namespace shoal {

// Writes Chrome's JSON trace format, in worker 0's time from the start of its profile.
void WriteTrace(const std::filesystem::path& path, const protocol::JobProfile& job);

}  // namespace shoal
