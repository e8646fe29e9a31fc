#include "net/network.h"

#include <arpa/inet.h>
#include <glog/logging.h>
#include <poll.h>
#include <unistd.h>
#include <zmq.h>

#include <array>
#include <condition_variable>
#include <thread>

#include "net/credentials.h"
#include "support/expect.h"

namespace shoal::protocol {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

constexpr Socket::Options kOptions = {.max_frame_bytes = 1 << 16};
constexpr auto kPatience = 20s;

Payload FrameOf(const std::string& text) { return Payload::CopyOf(std::as_bytes(std::span(text))); }

// The last frame of the next message.
std::string Await(Socket& socket) {
  zmq_pollitem_t item = {.socket = socket.handle(), .events = ZMQ_POLLIN};
  Require(zmq_poll(&item, 1, kPatience / 1ms) == 1, "no message came");
  const Payload frame = socket.Receive().back();
  return {reinterpret_cast<const char*>(frame.bytes.data()), frame.bytes.size()};
}

class Log final : public google::LogSink {
 public:
  Log() { google::AddLogSink(this); }
  ~Log() override { google::RemoveLogSink(this); }

  bool ComesToHold(const std::string& part) {
    std::unique_lock lock(mutex_);
    return grown_.wait_for(lock, kPatience, [&] { return text_.find(part) != std::string::npos; });
  }

  void send(google::LogSeverity /*severity*/, const char* /*path*/, const char* /*file*/,
            int /*line*/, const google::LogMessageTime& /*time*/, const char* message,
            size_t size) override {
    const std::lock_guard lock(mutex_);
    text_.append(message, size).push_back('\n');
    grown_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable grown_;
  std::string text_;
};

int ConnectTo(int port) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  Require(connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0,
          "cannot connect");
  return fd;
}

// Passes one connection on to a port of loopback, and records what goes by.
class Relay {
 public:
  explicit Relay(int target) : thread_([this, target] { Run(target); }) {}

  int port() const { return listener_.port; }
  // Blocks until one side has closed.
  std::string Finish() {
    thread_.join();
    return seen_;
  }

 private:
  void Run(int target) {
    pollfd waiting = {listener_.fd, POLLIN};
    poll(&waiting, 1, kPatience / 1ms);
    std::array<pollfd, 2> ends = {
        {{accept(listener_.fd, nullptr, nullptr), POLLIN}, {ConnectTo(target), POLLIN}}};
    std::array<char, 4096> bytes{};
    while (poll(ends.data(), ends.size(), kPatience / 1ms) > 0) {
      const int from = ends[0].revents != 0 ? 0 : 1;
      const ssize_t size = read(ends[from].fd, bytes.data(), bytes.size());
      if (size <= 0 || send(ends[1 - from].fd, bytes.data(), size, MSG_NOSIGNAL) != size) break;
      seen_.append(bytes.data(), size);
    }
    for (const int fd : {ends[0].fd, ends[1].fd, listener_.fd}) close(fd);
  }

  OpenPort listener_ = OpenFreePort("127.0.0.1");
  std::string seen_;
  std::jthread thread_;
};

class KeyedJob : public testing::Test {
 protected:
  JobConfig As(Role role) const {
    JobConfig job = job_;
    job.role = role;
    return job;
  }

  // What a worker is told that calls at `root`.
  static std::string RefusalOf(JobConfig worker, const Socket& root) {
    worker.root_port = root.local_port();
    Network network(worker);
    Socket control = network.OpenControl(kOptions, FrameOf("stranger"));
    control.Send({FrameOf("let me in")});
    try {
      for (auto left = kPatience / 10ms; left > 0; --left) {
        zmq_poll(nullptr, 0, 10);
        network.ThrowIfRefused();
      }
    } catch (const Error& error) {
      return error.what();
    }
    return "nothing";
  }

  // Expects a member's message to be the first that arrives.
  void ExpectOnlyMembers(Socket& listener, Traffic traffic) const {
    Network network(job_);
    Socket member =
        network.Connect(traffic, kOptions, {"127.0.0.1", listener.local_port()}, FrameOf("member"));
    const std::string largest(kOptions.max_frame_bytes, 'x');
    member.Send({FrameOf(largest)});
    EXPECT_TRUE(Await(listener) == largest);
  }

  JobConfig job_ = {.key = JobKey::Generate()};
  Log log_;
};

TEST_F(KeyedJob, TheSchedulerRefusesStrangersAndBothSidesSayWhy) {
  const std::vector<std::tuple<JobConfig, std::string, std::string>> strangers = {
      {{.key = JobKey::Generate()}, "does not have the key", "127.0.0.1 has another key"},
      {{}, "SHOAL_KEY_FILE is not set", "rejected a connection"},
      {{.key = job_.key, .trusted_network = true},
       "SHOAL_TRUSTED_NETWORK is 1 here and 0 there",
       "127.0.0.1 differs from this process in SHOAL_TRUSTED_NETWORK"}};
  for (const auto& [stranger, told, logged] : strangers) {
    Log log;
    Network scheduler(As(Role::kScheduler));
    Socket root = scheduler.OpenControl(kOptions, {});
    EXPECT_THAT(RefusalOf(stranger, root), testing::HasSubstr(told));
    EXPECT_TRUE(log.ComesToHold(logged)) << logged;
    ExpectOnlyMembers(root, Traffic::kControl);
  }
}

TEST_F(KeyedJob, AMemberDoesNotJoinASchedulerThatLacksTheKey) {
  Network scheduler({.role = Role::kScheduler});
  Socket root = scheduler.OpenControl(kOptions, {});
  EXPECT_THAT(RefusalOf(job_, root), testing::HasSubstr("does not have the key"));
  EXPECT_TRUE(root.Receive().empty());
}

TEST_F(KeyedJob, EveryKindOfDataConnectionNeedsTheKey) {
  for (const bool trusted : {false, true}) {
    for (const Traffic traffic : {Traffic::kData, Traffic::kLocalData}) {
      Log log;
      job_.trusted_network = trusted;
      Network server(As(Role::kServer));
      Socket listener = server.Listen(traffic, kOptions);
      int mechanism = 0;
      size_t size = sizeof(mechanism);
      zmq_getsockopt(listener.handle(), ZMQ_MECHANISM, &mechanism, &size);
      EXPECT_EQ(mechanism, traffic == Traffic::kData && !trusted ? ZMQ_CURVE : ZMQ_PLAIN);

      Network other({.key = JobKey::Generate(), .trusted_network = trusted});
      Socket stranger =
          other.Connect(traffic, kOptions, {"127.0.0.1", listener.local_port()}, FrameOf("other"));
      stranger.Send({FrameOf("let me in")});
      EXPECT_TRUE(log.ComesToHold("127.0.0.1 has another key"));
      ExpectOnlyMembers(listener, traffic);
    }
  }
}

TEST_F(KeyedJob, APasswordOpensOnlyTheListenerThatItWasMeantFor) {
  Network network(job_);
  Socket listener = network.Listen(Traffic::kLocalData, kOptions);
  Relay relay(listener.local_port());
  const Socket caller =
      network.Connect(Traffic::kLocalData, kOptions, {"127.0.0.1", relay.port()}, FrameOf("a"));
  EXPECT_TRUE(log_.ComesToHold("127.0.0.1 has another key"));
  ExpectOnlyMembers(listener, Traffic::kLocalData);
}

TEST_F(KeyedJob, NobodyIsAdmittedWhileNoZapHandlerIsBound) {
  const Credentials credentials(*job_.key, /*trusted_network=*/false);
  Socket listener =
      Socket::Listen(Socket::MakeContext(), kOptions, {"127.0.0.1"}, std::nullopt,
                     [&](Socket& socket) { credentials.Guard(socket, /*encrypted=*/true); });
  EXPECT_THAT(RefusalOf(job_, listener), testing::HasSubstr("refused this worker"));
  EXPECT_TRUE(listener.Receive().empty());
}

TEST_F(KeyedJob, BytesThatAreNotZmtpAreDroppedAndLoggedEverLessOften) {
  Network server(As(Role::kServer));
  Socket listener = server.Listen(Traffic::kData, kOptions);
  for (int i = 0; i < 32; ++i) {
    const int fd = ConnectTo(listener.local_port());
    const std::string noise = i % 2 == 0 ? "GET / HTTP/1.0\r\n\r\n" : std::string(99, '\xff');
    send(fd, noise.data(), noise.size(), MSG_NOSIGNAL);
    for (char byte = 0; read(fd, &byte, 1) > 0;) {
    }
    close(fd);
  }
  EXPECT_TRUE(log_.ComesToHold("rejected 32 connections so far"));
  ExpectOnlyMembers(listener, Traffic::kData);
}

TEST_F(KeyedJob, TensorsCannotBeReadOnTheWire) {
  std::string tensor;
  while (tensor.size() < 5000) tensor += "a weight";
  const auto overhear = [&](const JobConfig& job) {
    Network network(job);
    Socket listener = network.Listen(Traffic::kData, kOptions);
    Relay relay(listener.local_port());
    {
      Socket caller =
          network.Connect(Traffic::kData, kOptions, {"127.0.0.1", relay.port()}, FrameOf("a"));
      caller.Send({FrameOf(tensor)});
      EXPECT_EQ(Await(listener), tensor);
      listener.Send({FrameOf("a"), FrameOf(tensor)});
      EXPECT_EQ(Await(caller), tensor);
    }
    return relay.Finish();
  };
  EXPECT_NE(overhear({}).find(tensor), std::string::npos);
  const std::string seen = overhear(job_);
  EXPECT_GT(seen.size(), 2 * tensor.size());
  EXPECT_EQ(seen.find("a weight"), std::string::npos);
}

// These only check addresses, and open no socket.
TEST(Site, OffLoopbackNeedsAKey) {
  const Site local = Site::Find({.root_host = "localhost", .interface = "ignored"});
  EXPECT_EQ(local.root.host, "127.0.0.1");
  EXPECT_EQ(local.own.address, "127.0.0.1");
  EXPECT_THAT([] { Site::Find({.root_host = "192.0.2.1"}); },
              FailsWith("192.0.2.1", "shoal keygen FILE", "SHOAL_KEY_FILE"));
  EXPECT_THAT([] { Site::Find({.root_host = "0.0.0.0"}); }, FailsWith("DMLC_PS_ROOT_URI"));
  EXPECT_THAT([] { FindInterface("lo"); }, FailsWith("'lo'", "SHOAL_INTERFACE"));
  EXPECT_THAT([] { PrepareListener(1000, 9, true); }, FailsWith("SHOAL_LISTEN_FD is 1000"));
}

}  // namespace
}  // namespace shoal::protocol
