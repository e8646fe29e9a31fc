#include "net/log.h"

#include <glog/logging.h>

#include <bit>
#include <cstdio>
#include <mutex>
#include <string_view>

namespace shoal {
namespace {

thread_local std::string* thread_tag = nullptr;

class PlainSink final : public google::LogSink {
 public:
  // Never destroyed, so that destructors of statics may log.
  static PlainSink& Get() {
    static auto* const sink = new PlainSink;
    return *sink;
  }

  void SetTag(const std::string& tag) {
    const std::lock_guard lock(mutex_);
    tag_ = tag;
  }

  void send(google::LogSeverity severity, const char* /*path*/, const char* /*file*/, int /*line*/,
            const google::LogMessageTime& /*time*/, const char* message, size_t size) override {
    // glog prints these itself, with their source line.
    if (severity == google::GLOG_FATAL) return;
    const std::lock_guard lock(mutex_);
    const std::string& tag = thread_tag != nullptr ? *thread_tag : tag_;
    std::string line = tag.empty() ? "" : "[" + tag + "] ";
    if (severity == google::GLOG_WARNING) line += "warning: ";
    if (severity == google::GLOG_ERROR) line += "error: ";
    line.append(message, size).push_back('\n');
    // One write, so that the lines of processes that share stderr do not mix.
    std::fwrite(line.data(), 1, line.size(), stderr);
  }

 private:
  std::mutex mutex_;
  std::string tag_;
};

}  // namespace

void InitLogging(const std::string& tag) {
  SetLogTag(tag);
  if (google::IsGoogleLoggingInitialized()) return;
  FLAGS_logtostderr = false;
  FLAGS_stderrthreshold = google::GLOG_FATAL;
  google::InitGoogleLogging("shoal");
  // An empty name turns off the log file.
  for (int level = 0; level < google::NUM_SEVERITIES; ++level) google::SetLogDestination(level, "");
  google::AddLogSink(&PlainSink::Get());
}

void SetLogTag(const std::string& tag) {
  if (thread_tag == nullptr) return PlainSink::Get().SetTag(tag);
  *thread_tag = tag;
}

ThreadLogTag::ThreadLogTag(std::string tag)
    : tag_(std::move(tag)), outer_(std::exchange(thread_tag, &tag_)) {}

ThreadLogTag::~ThreadLogTag() { thread_tag = outer_; }

void RejectionLog::Add(const std::string& reason) {
  const uint64_t count = ++count_;
  if (count <= 8) {
    LOG(WARNING) << "rejected a " << noun_ << ": " << reason;
  } else if (std::has_single_bit(count)) {
    LOG(WARNING) << "rejected " << count << " " << noun_ << "s so far, the last because " << reason;
  }
}

}  // namespace shoal
