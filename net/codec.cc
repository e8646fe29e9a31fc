#include "net/codec.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include <shoal/engine/error.h>

#include "engine/dtype_code.h"
#include "wire.pb.h"

namespace shoal::protocol {
namespace {

// Leaves room to add to any counter.
constexpr int64_t kMaxCounter = int64_t{1} << 62;

void Write(const Endpoint& endpoint, wire::Endpoint& out) {
  out.set_host(endpoint.host);
  out.set_port(endpoint.port);
}

void Write(const std::string& text, bool own, wire::Notice& out) {
  out.set_text(text.substr(0, kMaxTextBytes));
  out.set_own(own);
}

void Write(const TableSpec& table, wire::Table& out) {
  out.set_name(table.name);
  out.set_width(table.width);
  out.set_num_rows(table.num_rows);
  out.set_init_scale(table.init_scale);
  out.set_seed(table.seed);
  out.set_admit_after(table.admit_after);
  out.set_budget_bytes(table.budget_bytes);
  out.set_evict(table.evict);
  out.set_lr_mult(table.lr_mult);
  out.set_wd_mult(table.wd_mult);
  out.set_optimize(table.optimize);
  if (table.staleness) out.set_staleness(*table.staleness);
}

void Write(const Call& call, wire::Call& out) {
  out.set_sequence(call.sequence);
  out.set_kind(static_cast<int>(call.kind));
  for (const KeySpec& key : call.keys) {
    wire::Key& added = *out.add_keys();
    added.set_name(key.name);
    added.mutable_shape()->Add(key.shape.dims().begin(), key.shape.dims().end());
    added.set_dtype(static_cast<int>(key.dtype));
    added.set_lr_mult(key.lr_mult);
    added.set_wd_mult(key.wd_mult);
    added.set_optimize(key.optimize);
    if (key.staleness) added.set_staleness(*key.staleness);
    added.set_codec(static_cast<int>(key.compression.codec));
    added.set_codec_parameter(key.compression.parameter);
  }
  for (const TableSpec& table : call.tables) Write(table, *out.add_tables());
  out.set_optimizer(call.optimizer);
  for (const auto& [name, value] : call.settings) {
    wire::Setting& added = *out.add_settings();
    added.set_name(name);
    added.set_value(value);
  }
  out.mutable_numbers()->Add(call.numbers.begin(), call.numbers.end());
}

void Write(const Vitals& vitals, wire::Vitals& out) {
  const Totals& totals = vitals.totals;
  out.set_role(static_cast<int>(vitals.role));
  out.set_rank(vitals.rank);
  out.set_clock_seconds(vitals.clock_seconds);
  out.set_memory_bytes(vitals.memory_bytes);
  out.mutable_seconds()->Add(totals.time.seconds.begin(), totals.time.seconds.end());
  out.set_step(totals.step);
  out.set_steps(totals.steps);
  out.set_samples(totals.samples);
  out.set_sent_bytes(totals.sent_bytes);
  out.set_received_bytes(totals.received_bytes);
}

struct BodyWriter {
  wire::Header& header;
  std::vector<Payload>& frames;

  void operator()(const Join& join) const {
    wire::Join& out = *header.mutable_join();
    out.set_role(static_cast<int>(join.role));
    if (join.rank) out.set_rank(*join.rank);
    out.set_num_workers(join.num_workers);
    out.set_num_servers(join.num_servers);
    Write(join.endpoint, *out.mutable_endpoint());
    out.set_meshed(join.meshed);
  }

  void operator()(const Welcome& welcome) const {
    wire::Welcome& out = *header.mutable_welcome();
    out.set_rank(welcome.rank);
    for (const Endpoint& server : welcome.servers) Write(server, *out.add_servers());
    for (const Endpoint& worker : welcome.workers) Write(worker, *out.add_workers());
    for (const Neighbour& neighbour : welcome.neighbours) {
      wire::Neighbour& added = *out.add_neighbours();
      added.set_rank(neighbour.rank);
      Write(neighbour.endpoint, *added.mutable_endpoint());
    }
  }

  void operator()(const Waiting& waiting) const {
    wire::Waiting& out = *header.mutable_waiting();
    out.set_sequence(waiting.sequence);
    out.set_kind(static_cast<int>(waiting.kind));
    out.set_rank(waiting.rank);
  }

  void operator()(const Decision& decision) const {
    wire::Decision& out = *header.mutable_decision();
    Write(decision.call, *out.mutable_call());
    for (const ChunkSpec& chunk : decision.chunks) {
      wire::Chunk& added = *out.add_chunks();
      added.set_id(chunk.id);
      added.set_key(chunk.key);
      added.set_begin(chunk.begin);
      added.set_size(chunk.size);
      added.set_server(chunk.server);
    }
  }

  void operator()(const Batch& batch) const {
    wire::Batch& out = *header.mutable_batch();
    out.set_rank(batch.rank);
    out.set_calls_done(batch.calls_done);
    out.set_sent_bytes(batch.sent_bytes);
    out.set_received_bytes(batch.received_bytes);
    out.set_wants_answer(batch.wants_answer);
    out.set_has_more(batch.has_more);
    for (const Item& item : batch.items) {
      wire::Item& added = *out.add_items();
      added.set_op(static_cast<int>(item.op));
      added.set_chunk(item.chunk);
      added.set_round(item.round);
      added.set_priority(item.priority);
      added.set_parcel_bytes(item.parcel_bytes);
      added.mutable_summed_ranks()->Add(item.summed_ranks.begin(), item.summed_ranks.end());
      added.set_payload_bytes(item.shared ? item.shared->size : item.payload.size());
      if (item.shared) {
        added.set_shared_offset(item.shared->offset);
      } else if (item.payload.size() > 0) {
        frames.push_back(item.payload);
      }
    }
  }

  void operator()(const MemoryOffer& offer) const {
    wire::MemoryOffer& out = *header.mutable_memory_offer();
    out.set_pid(offer.pid);
    out.set_fd(offer.fd);
    out.set_token(offer.token);
    out.set_mapped_yours(offer.mapped_yours);
  }

  void operator()(const Refusal& no) const { Write(no.reason, false, *header.mutable_refusal()); }
  void operator()(const Heartbeat& beat) const {
    header.mutable_heartbeat()->set_progress(beat.progress);
    header.mutable_heartbeat()->set_termination(static_cast<int>(beat.termination));
    for (const Vitals& vitals : beat.vitals)
      Write(vitals, *header.mutable_heartbeat()->add_vitals());
  }
  void operator()(const Call& call) const { Write(call, *header.mutable_call()); }
  void operator()(const Applied& applied) const {
    header.mutable_applied()->set_sequence(applied.sequence);
    header.mutable_applied()->mutable_numbers()->Add(applied.numbers.begin(),
                                                     applied.numbers.end());
  }
  void operator()(const Report& bad) const {
    Write(bad.cause, bad.own, *header.mutable_report());
    header.mutable_report()->set_stalled(bad.stalled);
  }
  void operator()(const Stop& stop) const { Write(stop.cause, stop.own, *header.mutable_stop()); }
  void operator()(const Bye& /*bye*/) const { header.set_bye(true); }
};

template <class T>
T Bounded(const char* what, T value, int64_t most = kMaxCounter) {
  Require(0 <= value && value <= most, what, " is ", value, "; expected 0 to ", most);
  return value;
}

template <class Enum>
Enum ReadEnum(const char* what, int value, Enum last) {
  return static_cast<Enum>(Bounded(what, value, static_cast<int>(last)));
}

std::string ReadText(const std::string& text, int64_t most_bytes = kMaxTextBytes) {
  Bounded("the length of a text", std::ssize(text), most_bytes);
  return text;
}

Endpoint Read(const wire::Endpoint& in) {
  return {.host = ReadText(in.host(), kMaxNameBytes), .port = Bounded("a port", in.port(), 65535)};
}

double ReadSeconds(double seconds) {
  Require(std::isfinite(seconds) && seconds >= 0, "a time is ", seconds, " seconds");
  return seconds;
}

Vitals Read(const wire::Vitals& in) {
  Vitals vitals{.role = ReadEnum("the role", in.role(), Role::kScheduler),
                .rank = Bounded("the rank", in.rank(), kMaxWorkers - 1),
                .clock_seconds = ReadSeconds(in.clock_seconds()),
                .memory_bytes = Bounded("the memory", in.memory_bytes()),
                .totals = {.step = Bounded("the step", in.step()),
                           .steps = Bounded("the number of steps", in.steps()),
                           .samples = Bounded("the number of samples", in.samples()),
                           .sent_bytes = Bounded("the total sent", in.sent_bytes()),
                           .received_bytes = Bounded("the total received", in.received_bytes())}};
  auto& seconds = vitals.totals.time.seconds;
  Require(in.seconds_size() == std::ssize(seconds), "there are ", in.seconds_size(), " activities");
  std::ranges::transform(in.seconds(), seconds.begin(), ReadSeconds);
  return vitals;
}

Heartbeat Read(const wire::Heartbeat& in) {
  Heartbeat beat{Bounded("the progress", in.progress()),
                 ReadEnum("the termination", in.termination(), Termination::kRequested)};
  Bounded("the number of processes", in.vitals_size(), kMaxWorkers + kMaxServers + 1);
  for (const wire::Vitals& vitals : in.vitals()) beat.vitals.push_back(Read(vitals));
  return beat;
}

Applied Read(const wire::Applied& in) {
  Bounded("the count of numbers", in.numbers_size(), kMaxNumbers);
  return {Bounded("the sequence number", in.sequence()),
          {in.numbers().begin(), in.numbers().end()}};
}

Join Read(const wire::Join& in) {
  Join join{.role = ReadEnum("the role", in.role(), Role::kServer),
            .num_workers = Bounded("the number of workers", in.num_workers(), kMaxWorkers),
            .num_servers = Bounded("the number of servers", in.num_servers(), kMaxServers),
            .endpoint = Read(in.endpoint()),
            .meshed = in.meshed()};
  const int count = join.role == Role::kWorker ? join.num_workers : join.num_servers;
  if (in.has_rank()) join.rank = Bounded("the rank", in.rank(), count - 1);
  return join;
}

Welcome Read(const wire::Welcome& in) {
  Welcome welcome{.rank = Bounded("the rank", in.rank(), kMaxWorkers - 1)};
  Bounded("the number of servers", in.servers_size(), kMaxServers);
  for (const wire::Endpoint& server : in.servers()) welcome.servers.push_back(Read(server));
  Bounded("the number of workers", in.workers_size(), kMaxWorkers);
  for (const wire::Endpoint& worker : in.workers()) welcome.workers.push_back(Read(worker));
  for (const wire::Neighbour& neighbour : in.neighbours()) {
    Require(welcome.neighbours.empty() || welcome.neighbours.back().rank < neighbour.rank(),
            "the neighbours are not in the order of their ranks");
    welcome.neighbours.push_back(
        {Bounded("a rank", neighbour.rank(), kMaxWorkers - 1), Read(neighbour.endpoint())});
  }
  return welcome;
}

TableSpec Read(const wire::Table& in) {
  TableSpec table{.name = in.name(),
                  .width = in.width(),
                  .num_rows = Bounded("the number of rows", in.num_rows()),
                  .init_scale = in.init_scale(),
                  .seed = in.seed(),
                  .admit_after = in.admit_after(),
                  .budget_bytes = in.budget_bytes(),
                  .evict = in.evict(),
                  .lr_mult = in.lr_mult(),
                  .wd_mult = in.wd_mult(),
                  .optimize = in.optimize()};
  if (in.has_staleness()) table.staleness = Bounded("the staleness", in.staleness(), kAnyStaleness);
  return table;
}

Call Read(const wire::Call& in) {
  Call call{.sequence = Bounded("the sequence number", in.sequence()),
            .kind = ReadEnum("the kind of call", in.kind(), CallKind::kGatherProfile),
            .optimizer = in.optimizer(),
            .numbers = {in.numbers().begin(), in.numbers().end()}};
  Bounded("the number of keys", in.keys_size(), kMaxKeysPerCall);
  for (const wire::Key& key : in.keys()) {
    std::vector<int64_t> dims(key.shape().begin(), key.shape().end());
    call.keys.push_back(
        {.name = key.name(),
         .shape = Shape(std::move(dims)),
         .dtype = DTypeFromCode(key.dtype()),
         .lr_mult = key.lr_mult(),
         .wd_mult = key.wd_mult(),
         .optimize = key.optimize(),
         .compression = {ReadEnum("the codec", key.codec(), Codec::kTopK), key.codec_parameter()}});
    if (key.has_staleness()) {
      call.keys.back().staleness = Bounded("the staleness", key.staleness(), kAnyStaleness);
    }
  }
  Bounded("the number of tables", in.tables_size(), kMaxTables);
  for (const wire::Table& table : in.tables()) call.tables.push_back(Read(table));
  for (const wire::Setting& setting : in.settings())
    call.settings[setting.name()] = setting.value();
  Validate(call);
  return call;
}

Waiting Read(const wire::Waiting& in) {
  return {.sequence = Bounded("the sequence number", in.sequence()),
          .kind = ReadEnum("the kind of call", in.kind(), CallKind::kGatherProfile),
          .rank = Bounded("the rank", in.rank(), kMaxWorkers - 1)};
}

ChunkSpec Read(const wire::Chunk& in, const std::vector<KeySpec>& keys) {
  const KeySpec& key = keys[Bounded("a chunk's key", in.key(), std::ssize(keys) - 1)];
  const int64_t begin = Bounded("a chunk's start", in.begin(), key.shape.size());
  const int64_t most = std::min(key.shape.size() - begin, kMaxChunkBytes / SizeOf(key.dtype));
  Require(in.size() != 0, "a chunk is empty");
  return {.id = Bounded("a chunk's number", in.id(), kMaxChunks - 1),
          .key = in.key(),
          .begin = begin,
          .size = Bounded("a chunk's size", in.size(), most),
          .server = Bounded("a chunk's server", in.server(), kMaxServers - 1)};
}

Decision Read(const wire::Decision& in) {
  Decision decision{.call = Read(in.call())};
  Bounded("the number of chunks", in.chunks_size(), kMaxChunks);
  for (const wire::Chunk& chunk : in.chunks()) {
    decision.chunks.push_back(Read(chunk, decision.call.keys));
  }
  return decision;
}

// libzmq leaves a small frame wherever it fell in the receive buffer.
Payload Aligned(const Payload& frame) {
  const bool aligned = reinterpret_cast<uintptr_t>(frame.bytes.data()) % alignof(double) == 0;
  return aligned ? frame : Payload::CopyOf(frame.bytes);
}

// Takes the item's payload off the front of `frames`.
Item Read(const wire::Item& in, std::span<const Payload>& frames) {
  Item item{.op = ReadEnum("the operation", in.op(), Op::kTableReply),
            .chunk = Bounded("a chunk's number", in.chunk(), kMaxChunks - 1),
            .round = Bounded("the round", in.round()),
            .priority = in.priority(),
            .parcel_bytes = Bounded("a parcel's length", in.parcel_bytes())};
  const int64_t bytes = Bounded("a payload's length", in.payload_bytes(), kMaxChunkBytes);
  Require(HasSquares(item.op) ? bytes == kSquaresBytes
                              : MayLackPayload(item.op) || HasPayload(item.op) == (bytes > 0),
          "operation ", in.op(), " has a payload of ", bytes, " bytes");
  for (const int rank : in.summed_ranks()) {
    Require(IsPush(item.op) && (item.summed_ranks.empty() || item.summed_ranks.back() < rank),
            "an item's summed ranks are out of place or out of order");
    item.summed_ranks.push_back(Bounded("a rank", rank, kMaxWorkers - 1));
  }
  if (bytes == 0) return item;
  if (in.has_shared_offset()) {
    Require(!HasSquares(item.op), "a norm is in shared memory");
    item.shared = {Bounded("a shared payload's offset", in.shared_offset()), bytes};
    return item;
  }
  Require(!frames.empty(), "a payload frame is missing");
  Require(frames[0].size() == bytes, "a payload has ", frames[0].size(),
          " bytes, but its header says ", bytes);
  item.payload = Aligned(frames[0]);
  frames = frames.subspan(1);
  return item;
}

Batch Read(const wire::Batch& in, std::span<const Payload>& frames) {
  Batch batch{.rank = Bounded("the rank", in.rank(), kMaxWorkers - 1),
              .calls_done = Bounded("the number of calls", in.calls_done()),
              .sent_bytes = Bounded("the total sent", in.sent_bytes()),
              .received_bytes = Bounded("the total received", in.received_bytes()),
              .wants_answer = in.wants_answer(),
              .has_more = in.has_more()};
  batch.items.reserve(Bounded("the number of items", in.items_size(), kMaxItemsPerBatch));
  for (const wire::Item& item : in.items()) batch.items.push_back(Read(item, frames));
  return batch;
}

Message ReadBody(const wire::Header& in, std::span<const Payload>& frames) {
  switch (in.body_case()) {
    case wire::Header::kJoin:
      return Read(in.join());
    case wire::Header::kRefusal:
      return Refusal{ReadText(in.refusal().text())};
    case wire::Header::kWelcome:
      return Read(in.welcome());
    case wire::Header::kHeartbeat:
      return Read(in.heartbeat());
    case wire::Header::kCall:
      return Read(in.call());
    case wire::Header::kWaiting:
      return Read(in.waiting());
    case wire::Header::kDecision:
      return Read(in.decision());
    case wire::Header::kApplied:
      return Read(in.applied());
    case wire::Header::kReport:
      Require(!in.report().text().empty(), "a report gives no cause");
      return Report{ReadText(in.report().text()), in.report().own(), in.report().stalled()};
    case wire::Header::kStop:
      return Stop{ReadText(in.stop().text()), in.stop().own()};
    case wire::Header::kBye:
      return Bye{};
    case wire::Header::kBatch:
      return Read(in.batch(), frames);
    case wire::Header::kMemoryOffer:
      return MemoryOffer{Bounded("a process id", in.memory_offer().pid()),
                         Bounded("a file descriptor", in.memory_offer().fd()),
                         in.memory_offer().token(), in.memory_offer().mapped_yours()};
    case wire::Header::BODY_NOT_SET:
      break;
  }
  Fail("the message is of no known kind");
}

}  // namespace

std::vector<Payload> Encode(const Stamp& stamp, const Message& message) {
  std::vector<Payload> frames(1);
  wire::Header header;
  header.set_job_id(stamp.job_id);
  header.set_generation(stamp.generation);
  std::visit(BodyWriter{header, frames}, message);
  const auto bytes = std::make_shared<std::string>(1, static_cast<char>(kProtocolVersion));
  header.AppendToString(bytes.get());
  frames[0] = {bytes, std::as_bytes(std::span(*bytes))};
  return frames;
}

Envelope Decode(const std::vector<Payload>& frames) {
  Require(!frames.empty() && frames[0].size() > 0, "the message has no header");
  const int version = static_cast<int>(frames[0].bytes[0]);
  Require(version == kProtocolVersion, "the message is of protocol version ", version,
          ", and this build speaks version ", int{kProtocolVersion},
          "; run the same Shoal everywhere");
  const int64_t size = Bounded("the header's length", frames[0].size(), kMaxHeaderBytes);
  wire::Header header;
  Require(header.ParseFromArray(frames[0].bytes.data() + 1, static_cast<int>(size - 1)),
          "the header does not parse");
  std::span<const Payload> payloads = std::span(frames).subspan(1);
  Stamp stamp{ReadText(header.job_id(), kMaxNameBytes), header.generation()};
  Message message = ReadBody(header, payloads);
  Require(payloads.empty(), "the message has ", payloads.size(), " frames too many");
  return {std::move(stamp), std::move(message)};
}

}  // namespace shoal::protocol
