#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "launch/posix.h"
#include "support/scratch.h"

namespace shoal::test {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);
// Cuts at spaces.
Words Split(const std::string& text);
// Whether this program runs on the simulated GPUs.
bool IsSimulated();
// build/bin/shoal or its simulated twin, followed by Split(arguments).
Words Shoal(const std::string& arguments = "");

std::vector<std::string> Lines(const std::string& text);
int Count(std::string_view text, std::string_view part);
std::string ReadFile(const std::filesystem::path& path);

struct Outcome {
  std::string last_line() const;

  int status = 0;  // As a shell has it: 128 and up for a signal.
  std::string output;
};

// A process that is being watched. Its pidfd cannot come to mean another process.
struct Member {
  // Its pidfd is not open if the process has gone.
  static Member Watch(pid_t pid);

  void Signal(int signal) const;
  bool EndsBy(launch::Clock::time_point deadline) const;

  pid_t pid = 0;
  Fd pidfd;
  std::map<std::string, std::string> variables;
};

// The first with this DMLC_ROLE and DMLC_TASK_ID. Throws if there is none.
Member FindRole(std::vector<Member> members, const std::string& role, int rank);

struct ProcessOptions {
  Words variables;        // Each NAME=VALUE.
  bool terminal = false;  // Output goes to a pseudo-terminal of 100 columns.
};

// Runs a command in a process group of its own, with stdout and stderr on one pipe. A wait that
// passes its deadline throws. All that the command has started is killed at the end.
class Process {
 public:
  explicit Process(const Words& command, const ProcessOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return self_.pid; }

  // Reads until the output holds `text` that many times.
  void WaitFor(std::string_view text, int times = 1);
  // Reads until the output ends, and reaps the command.
  Outcome Finish();

  // The living processes that descend from the command, and itself, wherever they have moved.
  std::vector<Member> Members() const;
  // The first of them with this DMLC_ROLE and DMLC_TASK_ID.
  Member Find(const std::string& role, int rank = 0) const;

 private:
  bool Read(launch::Clock::time_point deadline);

  std::string mark_;  // In the environment of every descendant.
  Member self_;
  bool reaped_ = false;
  Fd reader_;
  std::string output_;
};

// Runs the command to its end, and expects it to leave no process.
Outcome RunToEnd(const Words& command, const ProcessOptions& options = {});

// Expects all of `members` to be gone within the 10 s that a job has to end.
void ExpectAllEnd(const std::vector<Member>& members);

// Expects the status, and one message: on the last line, with all of `parts` in it.
void ExpectFailure(const Outcome& outcome, int status, const Words& parts);

// Runs each test in an empty folder of its own.
class InScratchFolder : public testing::Test {
 public:
  ~InScratchFolder() override { std::filesystem::current_path(previous_); }

 protected:
  InScratchFolder() { std::filesystem::current_path(folder_.path()); }

  const ScratchFolder& folder() const { return folder_; }

 private:
  std::filesystem::path previous_ = std::filesystem::current_path();
  ScratchFolder folder_;
};

}  // namespace shoal::test
