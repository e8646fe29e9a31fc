#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <utility>

namespace shoal {

// Sends glog's output to stderr as plain lines: "[worker 0] message", or with an empty tag only
// the message. Warnings and errors say so after the tag. For a program's main: a library that is
// embedded elsewhere leaves glog alone. A second call only changes the tag.
void InitLogging(const std::string& tag);

// Thread-safe. A process that joins a job calls it as soon as it has its rank.
void SetLogTag(const std::string& tag);

// Gives the calling thread a tag of its own for a while. SetLogTag there changes only that one.
class ThreadLogTag {
 public:
  explicit ThreadLogTag(std::string tag);
  ThreadLogTag(const ThreadLogTag&) = delete;
  ThreadLogTag& operator=(const ThreadLogTag&) = delete;
  ~ThreadLogTag();

 private:
  std::string tag_;
  std::string* outer_;
};

// Warns of the first few rejections, and then of ever fewer. Thread-safe.
class RejectionLog {
 public:
  // `noun` is what gets rejected, such as "message".
  explicit RejectionLog(std::string noun) : noun_(std::move(noun)) {}

  void Add(const std::string& reason);

 private:
  std::string noun_;
  std::atomic<uint64_t> count_ = 0;
};

}  // namespace shoal
