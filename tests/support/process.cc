#include "support/process.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <poll.h>
#include <pty.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <fstream>
#include <random>
#include <sstream>

#include "engine/text.h"

namespace shoal::test {
namespace {

using launch::Clock;
using launch::Pipe;

constexpr std::chrono::seconds kPatience{120};

std::vector<std::string> Cut(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

bool BecomesReadable(const Fd& fd, Clock::time_point deadline) {
  pollfd waiting{.fd = fd.get(), .events = POLLIN};
  return poll(&waiting, 1, launch::MillisecondsUntil(deadline)) > 0;
}

Pipe OpenTerminal() {
  int master = -1;
  int slave = -1;
  const winsize size{.ws_row = 24, .ws_col = 100};
  Checked(openpty(&master, &slave, nullptr, nullptr, &size), "open a terminal");
  return {Fd(master), Fd(slave)};
}

[[noreturn]] void Exec(Words command, Words variables, const Fd& output) {
  setpgid(0, 0);
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(output.get(), STDOUT_FILENO);
  dup2(output.get(), STDERR_FILENO);
  closefrom(STDERR_FILENO + 1);
  unsetenv("OMP_NUM_THREADS");
  for (std::string& variable : variables) putenv(variable.data());
  std::vector<char*> argv(command.size() + 1, nullptr);
  for (size_t i = 0; i < command.size(); ++i) argv[i] = command[i].data();
  execvp(argv[0], argv.data());
  _exit(127);
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Words Split(const std::string& text) {
  Words words = Cut(text, ' ');
  std::erase(words, "");
  return words;
}

bool IsSimulated() {
  return std::filesystem::read_symlink("/proc/self/exe").filename() == "simulated_gpu_test";
}

Words Shoal(const std::string& arguments) {
  const char* name = IsSimulated() ? "shoal-simulated" : "shoal";
  return Words{std::filesystem::read_symlink("/proc/self/exe").replace_filename(name)} +
         Split(arguments);
}

std::vector<std::string> Lines(const std::string& text) { return Cut(text, '\n'); }

int Count(std::string_view text, std::string_view part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) {
    ++count;
  }
  return count;
}

std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

std::string Outcome::last_line() const { return output.empty() ? "" : Lines(output).back(); }

Member Member::Watch(pid_t pid) {
  Member member{.pid = pid, .pidfd = Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)))};
  for (const std::string& entry : Cut(ReadFile(StrCat("/proc/", pid, "/environ")), '\0')) {
    const size_t equals = entry.find('=');
    member.variables[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  return member;
}

void Member::Signal(int signal) const {
  syscall(SYS_pidfd_send_signal, pidfd.get(), signal, nullptr, 0);
}

bool Member::EndsBy(Clock::time_point deadline) const { return BecomesReadable(pidfd, deadline); }

Process::Process(const Words& command, const ProcessOptions& options)
    : mark_(StrCat(getpid(), "-", std::random_device()())) {
  Pipe pipe = options.terminal ? OpenTerminal() : Pipe::Open();
  const pid_t child = Checked(fork(), "fork");
  if (child == 0) Exec(command, options.variables + Words{"SHOAL_TEST_MARK=" + mark_}, pipe.writer);
  self_ = Member::Watch(child);
  reader_ = std::move(pipe.reader);
}

Process::~Process() {
  self_.Signal(SIGKILL);
  for (const Member& member : Members()) member.Signal(SIGKILL);
  if (!reaped_) waitpid(pid(), nullptr, 0);
}

void Process::WaitFor(std::string_view text, int times) {
  const Clock::time_point deadline = Clock::now() + kPatience;
  while (Count(output_, text) < times) {
    const bool more = Read(deadline);
    Require(more, "the output ended without '", text, "':\n", output_);
  }
}

Outcome Process::Finish() {
  const Clock::time_point deadline = Clock::now() + kPatience;
  while (Read(deadline)) continue;
  Require(self_.EndsBy(deadline), "the command did not exit:\n", output_);
  int status = 0;
  reaped_ = waitpid(pid(), &status, 0) > 0;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), output_};
}

std::vector<Member> Process::Members() const {
  std::vector<Member> members;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto other = ParseNumber<pid_t>(entry.path().filename().string());
    if (!other || Count(ReadFile(entry.path() / "environ"), mark_) == 0) continue;
    if (Member member = Member::Watch(*other); member.pidfd.is_open())
      members.push_back(std::move(member));
  }
  return members;
}

Member Process::Find(const std::string& role, int rank) const {
  return FindRole(Members(), role, rank);
}

Member FindRole(std::vector<Member> members, const std::string& role, int rank) {
  for (Member& member : members) {
    if (member.variables["DMLC_ROLE"] == role && member.variables["DMLC_TASK_ID"] == StrCat(rank)) {
      return std::move(member);
    }
  }
  Fail("there is no ", role, " ", rank);
}

bool Process::Read(Clock::time_point deadline) {
  Require(Clock::now() < deadline && BecomesReadable(reader_, deadline), "timed out after:\n",
          output_);
  std::array<char, 1 << 16> buffer;
  const ssize_t size = read(reader_.get(), buffer.data(), buffer.size());
  if (size > 0) output_.append(buffer.data(), size);
  return size > 0;
}

Outcome RunToEnd(const Words& command, const ProcessOptions& options) {
  Process process(command, options);
  Outcome outcome = process.Finish();
  EXPECT_EQ(process.Members().size(), 0) << "processes are left after:\n" << outcome.output;
  return outcome;
}

void ExpectAllEnd(const std::vector<Member>& members) {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(10);
  for (const Member& member : members) {
    EXPECT_TRUE(member.EndsBy(deadline)) << ReadFile(StrCat("/proc/", member.pid, "/stat"));
  }
}

void ExpectFailure(const Outcome& outcome, int status, const Words& parts) {
  SCOPED_TRACE(outcome.output);
  EXPECT_EQ(outcome.status, status);
  EXPECT_EQ(Count(outcome.output, "error: ") + Count(outcome.output, "shoal: stopped: "), 1);
  EXPECT_THAT(outcome.last_line(), testing::StartsWith("shoal: error: "));
  for (const std::string& part : parts) EXPECT_THAT(outcome.last_line(), testing::HasSubstr(part));
}

}  // namespace shoal::test
