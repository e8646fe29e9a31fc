#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "net/job_key.h"

namespace shoal {

// Brings a job's key to one process over a channel that others may read. The channel itself must
// vouch for who is at its other end.
class KeyRequest {
 public:
  static constexpr size_t kBytes = 32;
  static constexpr size_t kAnswerBytes = 124;

  KeyRequest();

  // What to send to the key's holder: a public key that is used only this once.
  std::string bytes() const { return {open_.begin(), open_.end()}; }
  // The holder's part. Throws unless `request` could be such bytes.
  static std::string Answer(std::string_view request, const JobKey& key);
  // Empty unless it answers this request.
  std::optional<JobKey> Open(std::string_view answer) const;

 private:
  JobKey::Bytes open_{};
  JobKey::Bytes secret_{};
};

}  // namespace shoal
