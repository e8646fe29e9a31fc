#include "launch/tool.h"

#include <sys/socket.h>

#include <array>
#include <filesystem>
#include <sstream>

#include "engine/text.h"
#include "launch/failure.h"
#include "launch/spawn.h"

namespace shoal::launch {
namespace {

constexpr size_t kKeptErrorBytes = 1 << 14;

// A notice of ours if there is one. Otherwise the last lines before the first ruled box, in which
// mpirun goes on at length about what may have happened, or else the first lines in that box.
std::string FindGist(const std::string& errors) {
  constexpr size_t kLines = 3;
  Words lines;
  bool boxed = false;
  std::istringstream stream(errors);
  for (std::string line; std::getline(stream, line);) {
    if (const auto notice = Notice::Parse(line)) return notice->text;
    if (line.starts_with("----------")) {
      boxed = true;
      if (!lines.empty()) lines.resize(kLines);
    } else if (!Trim(line).empty() && !(boxed && lines.size() == kLines)) {
      if (lines.size() == kLines) lines.erase(lines.begin());
      lines.emplace_back(Trim(line));
    }
  }
  std::string gist;
  for (const std::string& line : lines) gist += " " + line;
  return std::string(Trim(gist));
}

}  // namespace

Tool::Tool(EventLoop& loop, const Words& command, int orphan_signal)
    : Source(loop), name_(std::filesystem::path(command.front()).filename()) {
  // Unlike a pipe, a socket can be written to without the risk of SIGPIPE.
  std::array<int, 2> ends{};
  Checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "open a socket");
  input_ = Fd(ends[0]);
  const Fd its_input(ends[1]);
  Pipe output = Pipe::Open();
  Pipe error = Pipe::Open();
  // Killed outright, mpirun, srun and salloc could not tell their other hosts.
  pid_ = Spawn(command, "on this machine",
               {.input = its_input.get(),
                .output = output.writer.get(),
                .error = error.writer.get(),
                .orphan_signal = orphan_signal});
  output_reader_ = std::move(output.reader);
  error_reader_ = std::move(error.reader);
  output_reader_.StopBlocking();
  error_reader_.StopBlocking();
}

std::string Tool::DescribeEnd() const {
  std::string gist = Tame(FindGist(errors_));
  if (const std::string own = name_ + ": error: "; gist.starts_with(own)) gist.erase(0, own.size());
  return StrCat(name_, " ", DescribeStatus(wait_status_.value_or(0)), gist.empty() ? "" : ": ",
                gist);
}

void Tool::BeforeWait() {
  if (closing_ && unwritten_.empty()) input_.Close();
  if (!unwritten_.empty()) loop().Watch(input_.get(), POLLOUT, [this] { WriteSome(); });
  for (Fd* stream : {&output_reader_, &error_reader_}) {
    loop().Watch(stream->get(), POLLIN, [this, stream] { Read(*stream); });
  }
}

void Tool::OnChildExit(pid_t pid, int wait_status) {
  if (pid != pid_ || has_ended()) return;
  for (Fd* stream : {&output_reader_, &error_reader_}) {
    for (int reads = 0; reads < kMaxDrainReads && Read(*stream); ++reads) continue;
  }
  wait_status_ = wait_status;
}

void Tool::WriteSome() {
  const ssize_t size =
      send(input_.get(), unwritten_.data(), unwritten_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (size >= 0) {
    unwritten_.erase(0, size);
  } else if (errno != EAGAIN) {
    unwritten_.clear();
  }
}

// Returns whether there may be more.
bool Tool::Read(Fd& stream) {
  const std::optional<std::string> text = stream.is_open() ? ReadSome(stream.get()) : std::nullopt;
  if (!text) return false;
  if (text->empty()) stream.Close();
  if (&stream == &output_reader_) {
    output_.Add(*text);
    received_bytes_ += text->size();
  } else {
    errors_ += *text;
    errors_.erase(0, errors_.size() - std::min(errors_.size(), kKeptErrorBytes));
  }
  return true;
}

}  // namespace shoal::launch
