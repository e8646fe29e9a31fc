// libFuzzer's target: message_fuzzer CORPUS_FOLDER. An input is a series of messages, which are
// decoded and given to a scheduler, a server and a worker that are in the middle of a job.

#include <glog/logging.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <string_view>

#include <shoal/engine/error.h>

#include "kvstore/client_core.h"
#include "net/codec.h"
#include "net/rows.h"
#include "scheduler/scheduler_core.h"
#include "server/server_core.h"

namespace shoal::protocol {
namespace {

// Marks survive mutation better than lengths do. A message's first byte picks its route.
constexpr std::string_view kMessageMark = "\xFF\xFEM";
constexpr std::string_view kFrameMark = "\xFF\xFE\xFD";
constexpr int64_t kElements = 4;

enum Route {
  kToScheduler,
  kToServer,
  kServerControl,
  kToWorker,
  kToRelay,
  kWorkerControl,
  kRoutes
};

Payload Zeros(int64_t bytes) { return Payload::CopyOf(std::vector<std::byte>(bytes)); }

std::vector<KeySpec> Keys() {
  std::vector<KeySpec> keys;
  for (const char* codec : {"none", "bf16", "fp16", "2bit", "topk:0.5"}) {
    keys.push_back({.name = codec, .shape = {kElements}, .compression = Compression::Parse(codec)});
  }
  keys.push_back({.name = "async", .shape = {kElements}, .staleness = 1});
  return keys;
}

Decision InitDecision() {
  Decision decision{.call = {.kind = CallKind::kInit, .keys = Keys()}};
  for (int64_t key = 0; key < std::ssize(decision.call.keys); ++key) {
    decision.chunks.push_back({.id = key, .key = key, .size = kElements});
  }
  return decision;
}

Call OptimizerCall(int64_t sequence, const std::string& name) {
  return {.sequence = sequence, .kind = CallKind::kSetOptimizer, .optimizer = name};
}

Call TablesCall(int64_t sequence) {
  return {
      .sequence = sequence,
      .kind = CallKind::kInitTables,
      .tables = {
          {.name = "rows", .width = 2, .init_scale = 1, .admit_after = 2},
          {.name = "async rows", .width = 2, .budget_bytes = 200, .evict = true, .staleness = 1}}};
}

JobConfig Config(Role role) { return {.role = role, .num_workers = 2, .task_id = 0}; }

// Two workers on one host and a server, which hold Keys(). Worker 0 awaits a round of each.
class Job {
 public:
  Job() {
    for (const int member : {0, 1, 2}) {
      scheduler_.OnMessage({}, {Link::kControl, static_cast<uint64_t>(member)},
                           Join{member < 2 ? Role::kWorker : Role::kServer, member % 2, 2, 1});
    }
    server_.OnMessage({}, kSchedulerPeer, Welcome{.servers = {{}}});
    server_.OnMessage({}, kSchedulerPeer, InitDecision());
    server_.OnMessage({}, kSchedulerPeer, Decision{.call = OptimizerCall(1, "adam")});
    server_.OnMessage({}, kSchedulerPeer, Decision{.call = TablesCall(2)});
    worker_.OnMessage({}, kSchedulerPeer, Welcome{.servers = {{}}, .neighbours = {{0}, {1}}});
    worker_.StartCall(InitDecision().call);
    worker_.OnMessage({}, kSchedulerPeer, InitDecision());
    for (const ChunkSpec& chunk : InitDecision().chunks) {
      const Payload value = Zeros(kElements * sizeof(float));
      server_.OnMessage({}, {Link::kData, 0},
                        Batch{.items = {{.op = Op::kAssign, .chunk = chunk.id, .payload = value}}});
      worker_.StartRequests({}, std::array{Request{chunk.key, Op::kPushPull, 0, value}});
    }
  }

  void Deliver(uint8_t first_byte, Message message) {
    const auto route = static_cast<Route>(first_byte % kRoutes);
    const uint64_t id = first_byte / kRoutes % 4;
    const std::array<std::pair<Core*, Peer>, kRoutes> ends = {
        {{&scheduler_, {Link::kControl, id}},
         {&server_, {Link::kData, id}},
         {&server_, kSchedulerPeer},
         {&worker_, id == 0 ? Peer{Link::kData, 0} : Peer{Link::kToRelay, 1}},
         {&worker_, {id < 2 ? Link::kFromNeighbour : Link::kFromWorker, id}},
         {&worker_, kSchedulerPeer}}};
    Core& core = *ends[route].first;
    now_ += Time(1);
    try {
      core.OnMessage(now_, ends[route].second, std::move(message));
      core.OnTimer(now_);
    } catch (const Error& error) {
      // A table can refuse what is well formed, as when it is full.
      const bool names_table = std::string_view(error.what()).find("table '") != std::string::npos;
      CHECK(ends[route].second.link == Link::kControl || names_table)
          << "a batch ended the job: " << error.what();
      core.OnError(now_, error.what());
    }
    for (const Mail& mail : core.TakeEffects().sends) Encode({}, mail.message);
  }

 private:
  Time now_{};
  SchedulerCore scheduler_{Config(Role::kScheduler), {}};
  ServerCore server_{Config(Role::kServer), {}, {}};
  ClientCore worker_{Config(Role::kWorker), {}};
};

std::vector<std::string_view> SplitAt(std::string_view mark, std::string_view text) {
  std::vector<std::string_view> parts;
  for (size_t at = 0; (at = text.find(mark)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + mark.size());
  }
  parts.push_back(text);
  return parts;
}

std::string Serialize(const Message& message) {
  std::string text;
  for (const Payload& frame : Encode({}, message)) {
    if (!text.empty()) text += kFrameMark;
    text.append(reinterpret_cast<const char*>(frame.bytes.data()), frame.size());
  }
  return text;
}

std::optional<Message> Parse(std::string_view text) {
  std::vector<Payload> frames;
  for (const std::string_view frame : SplitAt(kFrameMark, text)) {
    frames.push_back(Payload::CopyOf(std::as_bytes(std::span(frame))));
  }
  try {
    return Decode(frames).message;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Fuzz(std::string_view input) {
  Job job;
  for (const std::string_view text : SplitAt(kMessageMark, input)) {
    std::optional<Message> message = text.empty() ? std::nullopt : Parse(text.substr(1));
    if (!message) continue;
    CHECK(Decode(Encode({}, *message)).message.index() == message->index());
    // The transport puts payloads in the place of these, or rejects the batch.
    auto* batch = std::get_if<Batch>(&*message);
    if (batch != nullptr) std::erase_if(batch->items, [](const Item& item) { return item.shared; });
    job.Deliver(text[0], *std::move(message));
  }
}

// Each is sent by both workers.
std::vector<std::pair<Route, Message>> Seeds(int rank) {
  std::vector<std::pair<Route, Message>> seeds = {
      {kToScheduler, Join{.num_workers = 2, .num_servers = 1}},
      {kToScheduler, InitDecision().call},
      {kToScheduler, OptimizerCall(0, "sgd")},
      {kToScheduler, TablesCall(0)},
      {kToScheduler, Call{.numbers = {1, 2}}},
      {kToScheduler, Call{.kind = CallKind::kPlace, .numbers = {1, 2, 1, 0, 1, 9, 0, 0, 1, 0, 1,
                                                                0, 1, 0, 1, 1, 1, 1, 1, 1, 0}}},
      {kToScheduler, Applied{}},
      {kToScheduler, Report{.cause = "cause", .stalled = true}},
      {kToScheduler, Bye{}},
      {kServerControl, Decision{.call = OptimizerCall(3, "lamb")}},
      {kServerControl, Waiting{.sequence = 1, .rank = rank}},
      {kToScheduler, Heartbeat{.progress = 1, .vitals = {{}}}},
      {kToScheduler, Call{.kind = CallKind::kGatherProfile, .numbers = {0, 0, 1, 0, 0}}},
      {kServerControl, Heartbeat{1}},
      {kWorkerControl, InitDecision()},
      {kWorkerControl, Welcome{.servers = {{"host", 1}}, .neighbours = {{0}, {1}}}},
      {kWorkerControl, Refusal{"reason"}},
      {kWorkerControl, Stop{"cause"}},
      {kToServer, MemoryOffer{1, 2, 3}}};
  for (const int64_t table : {0, 1}) {
    Batch batch{.rank = rank};
    for (const auto& [op, payload] :
         {std::pair(Op::kAddRows, Zeros(16)),
          {Op::kPushRows, PayloadWith(std::array<int64_t, 4>{1, 2, 0, 0})},
          {Op::kPullRows, Zeros(16)},
          {Op::kWriteRows, PayloadWith(std::array<int64_t, 4>{1, 5, 1, 0})},
          {Op::kScanTable, PayloadWith(ScanRequest{.part = 1})},
          {Op::kResetTable, PayloadWith(TableState())}}) {
      batch.items.push_back({op, table, std::ssize(batch.items), 0, payload});
    }
    seeds.emplace_back(kToServer, batch);
  }
  int64_t chunk = 0;
  for (const KeySpec& key : Keys()) {
    const auto batch = [&](Op op, int64_t bytes) {
      return Batch{.rank = rank, .items = {{op, chunk, /*round=*/1, 0, Zeros(bytes)}}};
    };
    seeds.emplace_back(kToServer, batch(Op::kPushPull, key.compression.CompressedBytes(kElements)));
    seeds.emplace_back(kToRelay, batch(Op::kPushPull, kElements * sizeof(float)));
    seeds.emplace_back(kToWorker, batch(Op::kValue, kElements * sizeof(float)));
    seeds.emplace_back(kToWorker, batch(Op::kTensorSquares, kSquaresBytes));
    ++chunk;
  }
  return seeds;
}

void WriteSeeds(const std::filesystem::path& folder) {
  for (size_t seed = 0; seed < Seeds(0).size(); ++seed) {
    std::ofstream file(folder / StrCat("seed", seed), std::ios::binary);
    for (const int rank : {0, 1}) {
      const auto [route, message] = Seeds(rank)[seed];
      file << static_cast<char>(route + kRoutes * rank) << Serialize(message) << kMessageMark;
    }
  }
}

}  // namespace
}  // namespace shoal::protocol

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::filesystem::path last = (*argv)[*argc - 1];
  if (is_directory(last)) shoal::protocol::WriteSeeds(last);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  shoal::protocol::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
