#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <random>

#include "net/codec.h"
#include "net/flow.h"
#include "net/transport.h"
#include "support/expect.h"

namespace shoal::protocol {
namespace {

using test::FailsWith;
using testing::ElementsAre;
using Bytes = std::vector<std::byte>;

Payload Zeros(int64_t size) { return Payload::CopyOf(Bytes(size)); }
Bytes BytesOf(const Payload& payload) { return {payload.bytes.begin(), payload.bytes.end()}; }
Batch PushOf(Payload payload) {
  return {.items = {{.op = Op::kPush, .payload = std::move(payload)}}};
}
Call InitOf(const KeySpec& key) { return {.kind = CallKind::kInit, .keys = {key}}; }

auto Decoding(std::vector<Payload> frames) {
  return [frames = std::move(frames)] { Decode(frames); };
}
auto Decoding(const Message& message) { return Decoding(Encode({}, message)); }

std::vector<Message> OneOfEachKind() {
  constexpr int64_t kBig = int64_t{1} << 40;
  const Call call{7,
                  CallKind::kInit,
                  {{"w\xff", {kBig, 2}, DType::kUint8, 2, 3, false},
                   {"v", {1}, DType::kFloat32, 1, 1, true, 4, {Codec::kTopK, 0.5}}},
                  "sgd",
                  {{"lr", "1"}},
                  {0.5, -1}};
  return {Join{Role::kServer, 0, 2, 3, {"127.0.0.1", 99}},
          Refusal{"no"},
          Welcome{1, {{"127.0.0.1", 5}}, {{1, {"127.0.0.1", 6}}}},
          Heartbeat{kBig,
                    Termination::kRequested,
                    {{Role::kServer, 3, 1.5, kBig, {{{1, 2, 3, 4}}, 5, 6, 7, 8, 9}}}},
          call,
          Waiting{3, CallKind::kClose, 1},
          Decision{call, {{4, 0, kBig, 100, 2}}},
          Applied{0, {0.5, -1}},
          Report{"why", false},
          Stop{"why", true},
          Bye{},
          Batch{1,
                2,
                kBig,
                4,
                {{Op::kPull, 5, 6, -7},
                 {Op::kValue, 8, kBig, 9, Zeros(3)},
                 {Op::kPush, 1, 1, 0, {}, {2, 4}, {{kBig, 5}}}}},
          MemoryOffer{1, 2, 3, true}};
}

TEST(Codec, EveryKindSurvivesARoundTrip) {
  const Stamp stamp{"job", 3};
  ASSERT_EQ(OneOfEachKind().size(), std::variant_size_v<Message>);
  for (const Message& message : OneOfEachKind()) {
    const std::vector<Payload> frames = Encode(stamp, message);
    const Envelope decoded = Decode(frames);
    EXPECT_EQ(decoded.stamp, stamp);
    EXPECT_EQ(decoded.message.index(), message.index());
    EXPECT_EQ(BytesOf(Encode(stamp, decoded.message)[0]), BytesOf(frames[0]));
  }
}

TEST(Codec, SharesAlignedPayloadsAndAlignsTheRest) {
  const auto arrives_at = [](const Payload& payload) {
    const Envelope decoded = Decode(Encode({}, PushOf(payload)));
    return reinterpret_cast<uintptr_t>(
        std::get<Batch>(decoded.message).items[0].payload.bytes.data());
  };
  const Payload payload = Zeros(64);
  EXPECT_EQ(arrives_at(payload), reinterpret_cast<uintptr_t>(payload.bytes.data()));
  EXPECT_EQ(arrives_at(payload.Slice(1, 8)) % 8, 0);
}

TEST(Codec, RejectsWrongFrames) {
  const Payload header = Encode({}, PushOf(Zeros(8)))[0];
  Bytes future = BytesOf(header);
  future[0] = std::byte{9};
  EXPECT_THAT(Decoding(std::vector<Payload>()), FailsWith("no header"));
  EXPECT_THAT(Decoding({Payload::CopyOf(future), Zeros(8)}), FailsWith("version 9", "version 1"));
  EXPECT_THAT(Decoding({header.Slice(0, header.size() - 1), Zeros(8)}),
              FailsWith("does not parse"));
  EXPECT_THAT(Decoding(std::vector{header.Slice(0, 1)}), FailsWith("no known kind"));
  EXPECT_THAT(Decoding(std::vector{header}), FailsWith("missing"));
  EXPECT_THAT(Decoding({header, Zeros(7)}), FailsWith("7 bytes", "says 8"));
  EXPECT_THAT(Decoding({header, Zeros(8), Zeros(8)}), FailsWith("too many"));
}

TEST(Codec, RejectsValuesOutOfRange) {
  constexpr int64_t kBig = int64_t{1} << 40;
  const Call init = InitOf({"w", {10}});
  EXPECT_THAT(Decoding(Join{.role = Role::kScheduler}), FailsWith("role"));
  EXPECT_THAT(Decoding(Join{.rank = 2, .num_workers = 2}), FailsWith("rank is 2"));
  EXPECT_THAT(Decoding(Welcome{.servers = {{"h", 70000}}}), FailsWith("port"));
  EXPECT_THAT(Decoding(Call{.kind = static_cast<CallKind>(9)}), FailsWith("kind of call"));
  EXPECT_THAT(Decoding(Heartbeat{.vitals = {{.clock_seconds = NAN}}}), FailsWith("nan seconds"));
  EXPECT_THAT(Decoding(Heartbeat{.vitals = {{.memory_bytes = -1}}}), FailsWith("memory"));
  EXPECT_THAT(Decoding(InitOf({"", {1}})), FailsWith("name"));
  EXPECT_THAT(Decoding(InitOf({"w", {}})), FailsWith("dimensions"));
  EXPECT_THAT(Decoding(InitOf({"w", {-1}})), FailsWith("-1"));
  EXPECT_THAT(Decoding(InitOf({"w", {kBig, kBig}})), FailsWith(StrCat(kBig)));
  EXPECT_THAT(Decoding(InitOf({"w", {1}, static_cast<DType>(13)})), FailsWith("13"));
  EXPECT_THAT(Decoding(Decision{init, {{.key = 1, .size = 1}}}), FailsWith("chunk's key"));
  EXPECT_THAT(Decoding(Decision{init, {{.begin = 5, .size = 6}}}), FailsWith("chunk's size"));
  EXPECT_THAT(Decoding(Report{}), FailsWith("no cause"));
  EXPECT_THAT(Decoding(PushOf({})), FailsWith("payload of 0"));
  EXPECT_THAT(Decoding(Batch{.items = {{.payload = Zeros(4)}}}), FailsWith("payload of 4"));
  EXPECT_THAT(Decoding(Batch{.items = {{.round = -1}}}), FailsWith("round"));
  EXPECT_THAT(Decoding(Batch{.items = std::vector<Item>(1025)}), FailsWith("number of items"));
}

TEST(Codec, ADamagedHeaderIsRejectedOrIsAValidMessage) {
  std::mt19937 random(1);
  int rejected = 0;
  for (const Message& message : OneOfEachKind()) {
    for (int trial = 0; trial < 500; ++trial) {
      std::vector<Payload> frames = Encode({"job", 1}, message);
      Bytes header = BytesOf(frames[0]);
      header[random() % header.size()] = static_cast<std::byte>(random());
      frames[0] = Payload::CopyOf(header);
      std::optional<Envelope> decoded;
      try {
        decoded = Decode(frames);
      } catch (const Error&) {
        ++rejected;
        continue;
      }
      EXPECT_NO_THROW(Decode(Encode(decoded->stamp, decoded->message)));
    }
  }
  EXPECT_GT(rejected, 0);
}

std::vector<int64_t> ChunksOf(const std::optional<Batch>& batch) {
  std::vector<int64_t> chunks;
  for (const Item& item : batch.value().items) chunks.push_back(item.chunk);
  return chunks;
}

TEST(Flow, FusesByPriorityAndWaitsForCredit) {
  const Tuning tuning{.chunk_bytes = 1000, .window_bytes = 2000};
  Flow sender(tuning);
  Flow receiver(tuning);
  const auto add = [&sender](int64_t chunk, int priority, int64_t bytes) {
    sender.Add({.op = Op::kPush, .chunk = chunk, .priority = priority, .payload = Zeros(bytes)});
  };
  add(1, -1, 1000);
  add(2, -2, 1000);
  add(3, 0, 10);
  add(4, -3, 1000);
  EXPECT_THAT(ChunksOf(sender.TakeBatch()), ElementsAre(3, 1));
  const std::optional<Batch> second = sender.TakeBatch();
  EXPECT_THAT(ChunksOf(second), ElementsAre(2));
  add(5, 9, 1000);
  EXPECT_FALSE(sender.TakeBatch());

  receiver.OnReceived(*second);
  sender.OnReceived(receiver.TakeBatch().value());
  EXPECT_FALSE(receiver.TakeBatch());
  EXPECT_THAT(ChunksOf(sender.TakeBatch()), ElementsAre(5));
  EXPECT_THAT(ChunksOf(sender.TakeBatch()), ElementsAre(4));
}

TEST(Transport, DropsWhatIsMalformedOrForeignAndGoesOn) {
  // The server's root is a socket of this test too, which never answers.
  const Socket::Context context = Socket::MakeContext();
  const Socket::Options options{.max_frame_bytes = 1000};
  const Socket root = Socket::Listen(context, options, {"127.0.0.1"}, std::nullopt);
  Transport server({.role = Role::kServer, .root_port = root.local_port(), .job_id = "job"});
  ASSERT_EQ(server.data_endpoint().host, "127.0.0.1");
  Socket worker = Socket::Connect(context, options, server.data_endpoint(),
                                  Payload::CopyOf(Bytes(9, std::byte{'s'})));
  worker.Send({Zeros(5), Zeros(0)});
  worker.Send(Encode({"other"}, Batch{.rank = 1}));
  worker.Send(Encode({"job", 1}, Batch{.rank = 2}));
  worker.Send(Encode({"job"}, Batch{.rank = 3}));
  std::vector<Mail> received;
  for (int turn = 0; turn < 10 && received.empty(); ++turn) received = server.Receive(Time(5000));
  ASSERT_EQ(received.size(), 1);
  EXPECT_EQ(std::get<Batch>(received[0].message).rank, 3);
  EXPECT_TRUE(server.Send({received[0].peer, Batch{}}));
  EXPECT_FALSE(server.Send({{Link::kData, 1}, Batch{}}));
}

JobConfig ParseWith(const std::string& name, const std::string& value) {
  std::map<std::string, std::string> variables = {{"DMLC_ROLE", "server"},
                                                  {"DMLC_NUM_WORKER", "4"},
                                                  {"DMLC_NUM_SERVER", "2"},
                                                  {"DMLC_PS_ROOT_URI", "localhost"},
                                                  {"DMLC_PS_ROOT_PORT", "9091"}};
  variables[name] = value;
  for (const auto& [key, text] : variables) setenv(key.c_str(), text.c_str(), 1);
  const std::shared_ptr<void> unset(nullptr, [&variables](void*) {
    for (const auto& variable : variables) unsetenv(variable.first.c_str());
  });
  return JobConfig::FromEnvironment();
}

TEST(JobConfig, ReadsTheEnvironmentAndNamesWhatIsWrong) {
  const JobConfig job = ParseWith("SHOAL_PEER_TIMEOUT", "2.5");
  EXPECT_EQ(job.role, Role::kServer);
  EXPECT_EQ(job.num_workers, 4);
  EXPECT_EQ(job.root_port, 9091);
  EXPECT_EQ(job.peer_timeout, Time(2500));
  EXPECT_EQ(ParseWith("DMLC_TASK_ID", "1").task_id, 1);
  const std::multimap<std::string, std::string> wrong = {
      {"DMLC_ROLE", "boss"},          {"DMLC_NUM_WORKER", "0"}, {"DMLC_NUM_WORKER", "2x"},
      {"DMLC_NUM_SERVER", "0"},       {"DMLC_PS_ROOT_URI", ""}, {"DMLC_PS_ROOT_PORT", "65536"},
      {"SHOAL_START_TIMEOUT", "nan"}, {"DMLC_TASK_ID", "2"},    {"SHOAL_SEND_BUFFER", "1M"}};
  for (const auto& variable : wrong) {
    EXPECT_THAT([&] { ParseWith(variable.first, variable.second); },
                FailsWith(variable.first, variable.second));
  }
}

}  // namespace
}  // namespace shoal::protocol
