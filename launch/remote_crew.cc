#include "launch/remote_crew.h"

#include <glog/logging.h>

#include <algorithm>
#include <filesystem>

#include "launch/fleet.h"
#include "launch/root.h"
#include "net/core.h"

namespace shoal::launch {
namespace {

wire::Window ToWindow(const winsize& size) {
  wire::Window window;
  window.set_rows(size.ws_row);
  window.set_columns(size.ws_col);
  return window;
}

void AddTask(wire::Start& start, const Task& task) {
  wire::Task& sent = *start.add_tasks();
  sent.set_role(static_cast<int>(task.role));
  sent.set_rank(task.rank);
  sent.set_runs_ranks(task.runs_ranks);
  for (const std::string& word : task.command) sent.add_command(word);
  for (const auto& [name, value] : task.variables) {
    wire::Variable& variable = *sent.add_variables();
    variable.set_name(name);
    variable.set_value(value);
  }
}

class RemoteCrew final : public Crew, private EventLoop::Source {
 public:
  RemoteCrew(EventLoop& loop, const LaunchOptions& options, HostChoice& choice, const JobPlan& plan)
      : Source(loop), options_(options), choice_(choice), plan_(plan), fleet_(loop, choice.kind) {}

  void Start(std::optional<winsize> terminal) override {
    Launcher& launcher = fleet_.launcher();
    const std::vector<Host> lines =
        choice_.lines.empty() ? launcher.FindHosts(plan_.num_workers()) : choice_.lines;
    if (!choice_.allocates()) choice_.lines = lines;
    const Placement placement = plan_.Place(lines);
    const auto workers = std::ssize(placement.workers);
    LOG_IF(WARNING, workers < plan_.num_workers())
        << "[launcher] with no spare host, the job goes on with " << workers << " of its "
        << plan_.num_workers() << " workers";
    launcher.Reserve(placement.hosts);
    StartAgents(placement.hosts);

    std::vector<AgentHandle*> agents;
    for (AgentHandle& agent : fleet_.agents()) agents.push_back(&agent);
    const Port root = Root::Open(agents, options_.hosts.port).port;
    // Another host's process may call before the scheduler has started. Were it greeted, ZeroMQ
    // would never call again.
    wire::Order order;
    order.mutable_stop_greeting();
    agents.front()->Send(order);
    agents.front()->AwaitReport();
    tasks_ = plan_.MakeTasks(placement, DescribeSites(placement), root.address, root.socket.port());

    const std::string key = JobKey::Generate().Text();
    for (AgentHandle* agent : agents) StartTasks(*agent, key, terminal);
    // From a session of its own, this process would take a terminal's input even in the background.
    wants_input_ = isatty(STDIN_FILENO) == 0;
    if (!wants_input_) SendInput("");
  }

  const std::vector<Task>& tasks() const override { return tasks_; }

  std::vector<TaskEvent> TakeEvents() override {
    std::vector<TaskEvent> events;
    for (Post& post : posts_) {
      for (wire::Report& report : std::exchange(post.agent->reports(), {})) {
        if (report.has_event()) Receive(post, *report.mutable_event(), events);
        if (report.has_input_taken()) wants_input_ = true;
        if (report.has_flushed() && !successes_.empty()) {
          events.push_back(std::move(successes_.front()));
          successes_.pop_front();
        }
      }
    }
    return events;
  }

  void ThrowIfLost() const override {
    for (const Post& post : posts_) post.agent->ThrowIfFailed();
  }

  void Hold(bool held) override {
    if (held) return;
    for (Post& post : posts_) {
      if (post.taken_bytes == 0) continue;
      wire::Order order;
      order.set_credit(std::exchange(post.taken_bytes, 0));
      post.agent->Send(order);
    }
  }

  void Pause(bool paused) override {
    wire::Order order;
    order.set_pause(paused);
    for (Post& post : posts_) post.agent->Send(order);
  }

  void Resize(const winsize& terminal) override {
    wire::Order order;
    *order.mutable_resize() = ToWindow(terminal);
    for (Post& post : posts_) post.agent->Send(order);
  }

  void DeferTermination() override {
    wire::Order order;
    order.mutable_defer_termination();
    for (Post& post : posts_) post.agent->Send(order);
  }

  void AskToStop(pid_t keeper) override {
    wire::Order order;
    order.set_ask_to_stop(keeper);
    posts_.front().agent->Send(order);
  }

  void End(std::chrono::milliseconds grace) override {
    wants_input_ = false;
    fleet_.End(grace);
  }

  // A host whose agent has merely ended gets another try. So do all if all are silent, which is
  // what a fault of the launcher's own link looks like.
  Words ListLostHosts() const override {
    Words lost = unfit_hosts_;
    if (std::ranges::all_of(fleet_.agents(), &AgentHandle::is_silent)) return lost;
    for (const AgentHandle& agent : fleet_.agents()) {
      if (agent.is_silent()) lost.push_back(agent.name());
    }
    return lost;
  }

 private:
  // An agent that has been given tasks.
  struct Post {
    AgentHandle* agent;
    std::vector<size_t> tasks;
    uint64_t taken_bytes = 0;  // Of output, since its last credit.
  };

  [[noreturn]] void GiveUp(const char* what, const std::string& why) const {
    const std::string cause = StrCat(what, ListNames(unfit_hosts_), ": ", why);
    if (plan_.restarts() > 0) throw HostLost(cause);
    Fail(cause);  // At first it is more likely a wrong name than a loss.
  }

  void StartAgents(const std::vector<Host>& hosts) {
    namespace fs = std::filesystem;
    Fleet::Options where{.shoal = HostFacts::OfThisHost().shoal, .folder = fs::current_path()};
    if (const std::string& copy = options_.sync_dst_dir; !copy.empty()) {
      const auto failures = fleet_.launcher().CopyFolder(hosts, copy);
      for (const auto& failure : failures) unfit_hosts_.push_back(failure.first);
      if (!failures.empty()) GiveUp("cannot copy this folder to ", failures.begin()->second);
      const fs::path inside = fs::path(where.shoal).lexically_relative(where.folder);
      if (*inside.begin() != "..") where.shoal = copy / inside;
      where.folder = copy;
    }
    fleet_.Start(hosts, where);

    const auto& agents = fleet_.agents();
    const auto has_failed = [](const AgentHandle& agent) { return !agent.failure().empty(); };
    loop().Await([&] {
      return std::ranges::any_of(agents, has_failed) ||
             std::ranges::all_of(agents, &AgentHandle::has_answered);
    });
    if (const auto first = std::ranges::find_if(agents, has_failed); first != agents.end()) {
      for (const AgentHandle& agent : agents) {
        if (agent.failure() == first->failure()) unfit_hosts_.push_back(agent.name());
      }
      GiveUp("cannot start on ", first->failure());
    }
    for (const AgentHandle& agent : agents) {
      Require(agent.hello().folder_error().empty(), "cannot enter the folder ", where.folder,
              " on ", agent.name(), ": ", agent.hello().folder_error(),
              "; launch from a folder that all hosts have, or copy this one with --sync-dst-dir");
    }
  }

  std::vector<Site> DescribeSites(const Placement& placement) const {
    const auto& agents = fleet_.agents();
    std::vector<Site> sites;
    for (const AgentHandle& agent : agents) {
      const wire::Hello& hello = agent.hello();
      Site& site =
          sites.emplace_back(Site{agent.name(), {hello.shoal(), hello.path(), hello.cores()}});
      for (size_t other = 0; other < agents.size(); ++other) {
        if (ShareMachine(agent, agents[other])) site.num_workers += placement.hosts[other].slots;
      }
    }
    return sites;
  }

  void StartTasks(AgentHandle& agent, const std::string& key, std::optional<winsize> terminal) {
    Post& post = posts_.emplace_back(Post{&agent});
    wire::Start start;
    start.set_key(key);
    if (terminal) *start.mutable_terminal() = ToWindow(*terminal);
    std::map<Role, std::vector<int>> ranks;
    for (size_t task = 0; task < tasks_.size(); ++task) {
      if (tasks_[task].host != agent.name()) continue;
      post.tasks.push_back(task);
      AddTask(start, tasks_[task]);
      ranks[tasks_[task].role].push_back(tasks_[task].rank);
    }
    wire::Order order;
    order.set_sealed_start(Seal(start, agent.hello().public_key()));
    agent.Send(order);

    if (post.tasks.empty()) return;  // Its ranks are mpirun's.
    std::string roles;
    for (const auto& [role, list] : ranks) {
      roles += roles.empty() ? "" : "; ";
      roles += role == Role::kScheduler ? "the scheduler" : protocol::NameRanks(role, list);
    }
    if (tasks_.front().runs_ranks) roles = "mpirun";
    LOG(INFO) << "[launcher] " << agent.name() << " runs " << roles;
  }

  void Receive(Post& post, wire::Event& sent, std::vector<TaskEvent>& events) {
    if (sent.kind() == static_cast<int>(TaskEvent::Kind::kEviction)) {
      return events.push_back({TaskEvent::Kind::kEviction});
    }
    if (sent.task() >= post.tasks.size()) return;
    post.taken_bytes += sent.text().size();
    TaskEvent event{static_cast<TaskEvent::Kind>(sent.kind()), post.tasks[sent.task()],
                    std::move(*sent.mutable_text()), sent.wait_status()};
    if (event.kind != TaskEvent::Kind::kExit || event.wait_status != 0) {
      return events.push_back(std::move(event));
    }
    // The scheduler's word that this task had joined comes by another way, which may be slower.
    successes_.push_back(std::move(event));
    wire::Order order;
    order.mutable_flush();
    posts_.front().agent->Send(order);
  }

  // Worker 0 is on the first host.
  void SendInput(const std::string& text) {
    wire::Order order;
    order.set_input(text);
    posts_.front().agent->Send(order);
    wants_input_ = false;
  }

  void BeforeWait() override {
    loop().Watch(wants_input_ ? STDIN_FILENO : -1, POLLIN, [this] {
      if (const auto text = ReadSome(STDIN_FILENO)) SendInput(*text);
    });
  }

  const LaunchOptions& options_;
  HostChoice& choice_;
  const JobPlan& plan_;
  Fleet fleet_;
  std::vector<Task> tasks_;
  std::vector<Post> posts_;
  std::deque<TaskEvent> successes_;  // Exits that wait for the scheduler's lines.
  Words unfit_hosts_;
  bool wants_input_ = false;
};

}  // namespace

std::unique_ptr<Crew> MakeRemoteCrew(EventLoop& loop, const LaunchOptions& options,
                                     HostChoice& choice, const JobPlan& plan) {
  return std::make_unique<RemoteCrew>(loop, options, choice, plan);
}

}  // namespace shoal::launch
