#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace shoal {

// A line on stderr that a supervisor understands, such as "shoal: error: no such file". Being plain
// text in the ordinary stream, it passes through wrapper scripts and remote shells.
struct Notice {
  enum class Kind {
    kError,        // The process fails for a reason of its own.
    kStopped,      // It fails because another did.
    kJoined,       // The worker whose rank is the text has joined, or started under mpirun.
    kSnapshots,    // Training begins, and SIGTERM to the process with this id asks for a snapshot.
    kInterrupted,  // The process fails for a reason that a restart would cure.
    kAborted,      // It has ended the job, whatever its exit will say.
  };

  // Empty if the line is ordinary output.
  static std::optional<Notice> Parse(std::string_view line);
  // One whole line for each line of the text.
  std::string Format() const;

  // Prints it as one safe line. The second does so only under a supervisor, for the library's use
  // in programs that know nothing of one.
  void Print() const;
  void TellSupervisor() const;

  Kind kind = Kind::kError;
  std::string text;
};

// The launcher sets it to 1 for the workers.
inline constexpr const char* kSupervisedVariable = "SHOAL_SUPERVISED";

// Makes one safe line of a message, which may quote a file: at any length, and with a terminal's
// commands in it.
std::string Tame(std::string message);

}  // namespace shoal
