#include "launch/agent.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdlib>

#include "launch/agent_link.h"
#include "launch/console.h"
#include "launch/line_buffer.h"
#include "launch/local_crew.h"
#include "launch/probe.h"
#include "net/core.h"
#include "net/variables.h"
#include "worker/usage_error.h"

namespace shoal::launch {
namespace {

// Output that the launcher has not taken. It reads on while its own reader stalls, so that exits
// and heartbeats get through, and this bounds what it then holds.
constexpr int64_t kOutputWindowBytes = 1 << 18;
constexpr std::chrono::seconds kLastSendTimeout{1};

// Each agent is an MPI job of one rank, which a worker must not take for its own.
void ForgetMpi() {
  for (const auto& [name, value] : ListVariables()) {
    if (name.starts_with("OMPI_") || name.starts_with("PMIX_")) unsetenv(name.c_str());
  }
}

// A file that has no name, and ends with this process.
Fd KeepKey(const std::string& key) {
  Fd file(Checked(memfd_create("shoal-key", MFD_CLOEXEC), "make a file for the job's key"));
  Checked(fchmod(file.get(), S_IRUSR), "protect the job's key");
  Checked(write(file.get(), key.data(), key.size()), "write the job's key");
  return file;
}

winsize ToSize(const wire::Window& window) {
  return {.ws_row = static_cast<uint16_t>(window.rows()),
          .ws_col = static_cast<uint16_t>(window.columns())};
}

class Agent final : private EventLoop::Source {
 public:
  Agent(EventLoop& loop, const AgentOptions& options)
      : Source(loop),
        options_(options),
        link_(loop),
        prober_(loop, std::chrono::milliseconds(options.timeout_ms)),
        pulse_(std::chrono::milliseconds(options.timeout_ms)) {}

  // Returns whether the launcher fell silent.
  bool Run() {
    wire::Report last;
    wire::Farewell& farewell = *last.mutable_farewell();
    try {
      SayHello();
      loop().Await([this] { return Step(); });
    } catch (const Error& error) {
      farewell.set_cause(error.what());
      farewell.set_wrong_call(dynamic_cast<const UsageError*>(&error) != nullptr);
    }
    ending_ = true;
    if (crew_) crew_->End(grace_);
    if (pulse_.is_silent()) return true;
    SendEvents();
    Send(last);
    loop().Outlast([this] { return link_.empty(); }, Clock::now() + kLastSendTimeout);
    return false;
  }

 private:
  void SayHello() {
    wire::Report report;
    wire::Hello& hello = *report.mutable_hello();
    DescribeThisHost(hello);
    if (options_.find_gpus) DescribeGpus(hello);
    hello.set_public_key(opener_.public_key());
    if (chdir(options_.folder.c_str()) < 0) hello.set_folder_error(std::strerror(errno));
    setenv("PWD", options_.folder.c_str(), 1);
    link_.WriteLines(STDOUT_FILENO, "\n");  // A login script may have left its line unfinished.
    Send(report);
  }

  // Returns whether to end.
  bool Step() {
    wire::Order order;
    for (const std::string& line : orders_.Take()) {
      if (DecodeLine(line, order)) Obey(order);
    }
    SendEvents();
    wire::Report report;
    for (wire::Dialed& result : prober_.TakeResults()) {
      *report.mutable_dialed() = std::move(result);
      Send(report);
    }
    if (loop().terminating() && !std::exchange(evicted_, true)) {
      report.mutable_event()->set_kind(static_cast<int>(TaskEvent::Kind::kEviction));
      Send(report);
    }
    if (pulse_.Beat()) {
      report.mutable_heartbeat();
      Send(report);
    }
    return ending_ || pulse_.is_silent();
  }

  void Obey(const wire::Order& order) {
    wire::Report reply;
    if (order.has_end()) {
      ending_ = true;
      grace_ = std::chrono::milliseconds(order.end());
    }
    if (order.has_defer_termination()) loop().DeferTermination(true);
    if (crew_ && order.has_ask_to_stop()) crew_->AskToStop(order.ask_to_stop());
    if (order.has_dial()) prober_.Dial(order.dial());
    if (order.has_listen()) *reply.mutable_listening() = prober_.Listen(order.listen());
    if (order.has_stop_greeting()) {
      prober_.StopGreeting();
      reply.mutable_flushed();
    }
    if (order.has_sealed_start()) Start(opener_.Open(order.sealed_start()));
    if (order.has_credit()) untaken_bytes_ -= static_cast<int64_t>(order.credit());
    if (order.has_input()) unwritten_input_ = order.input();
    if (order.has_input() && order.input().empty()) input_.Close();
    if (crew_ && order.has_pause()) crew_->Pause(order.pause());
    if (crew_ && order.has_resize()) crew_->Resize(ToSize(order.resize()));
    if (crew_ && order.has_flush()) {
      crew_->DrainScheduler();
      SendEvents();
      reply.mutable_flushed();
    }
    if (reply.body_case() != wire::Report::BODY_NOT_SET) Send(reply);
  }

  void Start(const wire::Start& start) {
    key_ = KeepKey(start.key());
    std::vector<Task> tasks;
    for (const wire::Task& sent : start.tasks()) {
      Task& task = tasks.emplace_back(Task{static_cast<Role>(sent.role()), sent.rank()});
      task.host = options_.host;
      task.runs_ranks = sent.runs_ranks();
      task.command.assign(sent.command().begin(), sent.command().end());
      for (const auto& variable : sent.variables())
        task.variables[variable.name()] = variable.value();
      if (task.runs_ranks) continue;  // They make a key of their own.
      // By this name even a process whose wrapper closes descriptors finds it.
      task.variables["SHOAL_KEY_FILE"] = StrCat("/proc/", getpid(), "/fd/", key_.get());
    }
    Pipe input = Pipe::Open();
    input_ = std::move(input.writer);
    input_.StopBlocking();
    const Fd listener = prober_.TakeListener();
    crew_.emplace(loop(), std::move(tasks), input.reader.get(), listener.get());
    crew_->Start(start.has_terminal() ? std::optional(ToSize(start.terminal())) : std::nullopt);
  }

  void SendEvents() {
    if (!crew_) return;
    wire::Report report;
    wire::Event& sent = *report.mutable_event();
    for (TaskEvent& event : crew_->TakeEvents()) {
      untaken_bytes_ += std::ssize(event.text);
      sent.set_kind(static_cast<int>(event.kind));
      sent.set_task(event.task);
      sent.set_text(std::move(event.text));
      sent.set_wait_status(event.wait_status);
      Send(report);
    }
    crew_->Hold(untaken_bytes_ >= kOutputWindowBytes);
  }

  void Send(const wire::Report& report) { link_.WriteLines(STDOUT_FILENO, EncodeLine(report)); }

  void BeforeWait() override {
    if (ending_) return;
    loop().WakeAt(pulse_.next_beat());
    loop().Watch(STDIN_FILENO, POLLIN, [this] { ReadOrders(); });
    if (!unwritten_input_.empty()) loop().Watch(input_.get(), POLLOUT, [this] { WriteInput(); });
  }

  void ReadOrders() {
    const std::optional<std::string> text = ReadSome(STDIN_FILENO);
    if (!text) return;
    if (text->empty()) ending_ = true;
    orders_.Add(*text);
    pulse_.Hear();
  }

  void WriteInput() {
    const ssize_t size = write(input_.get(), unwritten_input_.data(), unwritten_input_.size());
    if (size < 0) return errno == EAGAIN ? void() : input_.Close();
    unwritten_input_.erase(0, size);
    if (!unwritten_input_.empty()) return;
    wire::Report report;
    report.mutable_input_taken();
    Send(report);
  }

  const AgentOptions& options_;
  Console link_;
  LineBuffer orders_;
  SealOpener opener_;
  Prober prober_;
  Pulse pulse_;
  Fd key_;
  Fd input_;
  std::string unwritten_input_;
  std::optional<LocalCrew> crew_;
  int64_t untaken_bytes_ = 0;
  bool evicted_ = false;
  bool ending_ = false;
  std::chrono::milliseconds grace_ = kEndGrace;
};

}  // namespace

int RunAgent(const AgentOptions& options) {
  // Open MPI starts a daemon for this agent alone, which takes many minutes to notice a cut link.
  const pid_t mpi_daemon = std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr ? getppid() : 0;
  ForgetMpi();
  const sigset_t broken_pipe = SignalSet({SIGPIPE});
  sigprocmask(SIG_BLOCK, &broken_pipe, nullptr);
  // Open MPI gives it a terminal, which may poll as writable and still block.
  fcntl(STDOUT_FILENO, F_SETFL, fcntl(STDOUT_FILENO, F_GETFL) | O_NONBLOCK);

  constexpr int kExitAbandoned = 3;
  const int status = RunGuarded("the agent", [&](const Controls& controls) {
    EventLoop loop(controls);
    return Agent(loop, options).Run() ? kExitAbandoned : 0;
  });
  if (status != kExitAbandoned) return status;
  // After SIGTERM it would spend seconds on ending this process, which is leaving anyway.
  if (getppid() == mpi_daemon) kill(mpi_daemon, SIGKILL);
  Fail("the agent heard nothing from the launcher for ",
       protocol::FormatSeconds(std::chrono::milliseconds(options.timeout_ms)),
       " (SHOAL_PEER_TIMEOUT), so it ended its part of the job");
}

}  // namespace shoal::launch
