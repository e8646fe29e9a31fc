#include "kvstore/client_core.h"

#include <glog/logging.h>

#include <algorithm>
#include <utility>

#include <shoal/engine/error.h>

#include "net/pooled_payload.h"

namespace shoal::protocol {

namespace {

Peer ServerPeer(int rank) { return {Link::kData, static_cast<uint64_t>(rank)}; }
Peer RelayPeer(int rank) { return {Link::kToRelay, static_cast<uint64_t>(rank)}; }

}  // namespace

ClientCore::ClientCore(const JobConfig& job, const Tuning& tuning, Endpoint endpoint)
    : MemberCore(job, std::move(endpoint)),
      tuning_(tuning),
      servers_(job.num_servers),
      courier_(tuning.chunk_bytes) {}

void ClientCore::OnWelcomed() {
  std::vector<int> ranks;
  for (const Neighbour& neighbour : welcome()->neighbours) ranks.push_back(neighbour.rank);
  if (!ranks.empty()) relay_.emplace(std::move(ranks));
}

int64_t ClientCore::CountRelays() const {
  return std::min<int64_t>(std::ssize(welcome()->neighbours), tuning_.relays_per_host);
}

std::map<Peer, Endpoint> ClientCore::ListDataPeers() const {
  std::map<Peer, Endpoint> peers;
  if (job().meshed) return peers;
  for (int rank = 0; rank < job().num_servers; ++rank) {
    peers[ServerPeer(rank)] = welcome()->servers[rank];
  }
  for (const Neighbour& relay : std::span(welcome()->neighbours).first(CountRelays())) {
    if (relay.rank != welcome()->rank) peers[RelayPeer(relay.rank)] = relay.endpoint;
  }
  return peers;
}

void ClientCore::StartCall(Call call) {
  CHECK(welcome() && !call_);
  call.sequence = calls_done_;
  call_ = call;
  Send(kSchedulerPeer, std::move(call));
}

std::optional<std::vector<double>> ClientCore::TakeCallResult() {
  return std::exchange(call_result_, std::nullopt);
}

void ClientCore::OnDecision(Decision decision) {
  if (!call_ || decision.call.sequence != calls_done_) return;
  const bool numbers_fit = call_->kind == CallKind::kPlace ||
                           call_->kind == CallKind::kGatherProfile ||
                           decision.call.numbers.size() == call_->numbers.size();
  if (decision.call.keys != call_->keys || !numbers_fit || !CoversKeys(decision)) {
    return FailJob({.cause = StrCat("the scheduler's answer to ", call_->kind, " does not fit ",
                                    name(), "'s call"),
                    .own = false});
  }
  AddKeys(decision);
  for (const TableSpec& table : call_->tables) rows_.AddTable(table);
  call_result_ = std::move(decision.call.numbers);
  call_.reset();
  ++calls_done_;
}

// Whether the chunks carry on our numbering, and tile every key. Without servers there are none.
bool ClientCore::CoversKeys(const Decision& decision) const {
  if (job().num_servers == 0) return decision.chunks.empty();
  std::vector<int64_t> covered(decision.call.keys.size());
  int64_t next_id = std::ssize(chunks_);
  int64_t last_key = 0;
  for (const ChunkSpec& chunk : decision.chunks) {
    if (chunk.id != next_id++ || chunk.server >= job().num_servers) return false;
    if (chunk.key < std::exchange(last_key, chunk.key)) return false;
    if (chunk.begin != std::exchange(covered[chunk.key], chunk.begin + chunk.size)) return false;
  }
  for (size_t key = 0; key < covered.size(); ++key) {
    if (covered[key] != decision.call.keys[key].shape.size()) return false;
  }
  return true;
}

void ClientCore::AddKeys(Decision& decision) {
  const int64_t first = std::ssize(keys_);
  for (KeySpec& spec : decision.call.keys) {
    keys_.push_back({.spec = std::make_shared<KeySpec>(std::move(spec))});
  }
  for (const ChunkSpec& chunk : decision.chunks) AddChunk(chunk, first + chunk.key);
}

void ClientCore::AddChunk(const ChunkSpec& spec, int64_t key_number) {
  Key& key = keys_[key_number];
  if (key.num_chunks++ == 0) key.first_chunk = spec.id;
  Chunk& chunk = chunks_.emplace_back(Chunk{.key = key_number,
                                            .offset_bytes = spec.begin * SizeOf(key.spec->dtype),
                                            .size_bytes = spec.size * SizeOf(key.spec->dtype),
                                            .server = spec.server});
  // Asynchronous workers must not wait for each other.
  if (!relay_ || key.spec->staleness) return;
  chunk.relay = welcome()->neighbours[spec.id % CountRelays()].rank;
  if (chunk.relay == welcome()->rank) relay_->AddChunk(spec.id, key.spec, spec.size);
}

Flow& ClientCore::Touch(Peer peer) {
  touched_.insert(peer);
  return flows_.try_emplace(peer, tuning_).first->second;
}

void ClientCore::StartRequests(Time now, std::span<const Request> requests) {
  std::vector<NormAdder::Pushed> gradients;
  for (const Request& request : requests) {
    StartRequest(now, request);
    const Key& key = keys_[request.key];
    if (key.spec->optimize && IsPush(key.op) && welcome()->rank == 0) {
      gradients.push_back({key.first_chunk, key.num_chunks, key.round});
    }
  }
  norms_.StartPush(gradients);
}

void ClientCore::StartRequest(Time now, const Request& request) {
  Key& key = keys_.at(request.key);
  CHECK(!call_ && key.awaited_chunks == 0);
  key.op = request.op;
  key.runs = request.runs;
  if (IsPush(request.op) || (key.spec->staleness && request.op == Op::kPull)) ++key.round;
  key.awaited_chunks = key.num_chunks;
  if (key.num_chunks == 0) deliveries_.push_back({.key = request.key, .finished = true});
  for (int64_t id = key.first_chunk; id < key.first_chunk + key.num_chunks; ++id) {
    Chunk& chunk = chunks_[id];
    chunk.awaited = true;
    Server& server = servers_[chunk.server];
    if (server.awaited_chunks++ == 0) server.last_progress = now;
    Item item{.op = request.op, .chunk = id, .round = key.round, .priority = request.priority};
    if (item.op == Op::kRestore) {
      item.payload = request.value;
    } else if (HasPayload(item.op)) {
      item.payload = request.value.Slice(chunk.offset_bytes, chunk.size_bytes);
    }
    if (!chunk.relay || !IsPush(item.op)) {
      Touch(ServerPeer(chunk.server)).Add(std::move(item));
    } else if (chunk.relay != welcome()->rank) {
      Touch(RelayPeer(*chunk.relay)).Add(std::move(item));
    } else {
      Gather(now, calls_done_, welcome()->rank, std::move(item));
    }
  }
}

void ClientCore::StartRows(Time now, int64_t ticket, const std::vector<RowRequest>& requests) {
  CHECK(!call_);
  std::vector<Item> items = rows_.Start(now, ticket, requests);
  for (size_t i = 0; i < items.size(); ++i) {
    Touch(ServerPeer(requests[i].server)).Add(std::move(items[i]));
  }
}

Payload ClientCore::CutImage(const Payload& image, const Chunk& chunk) const {
  const Key& key = keys_[chunk.key];
  return PooledPayload(ImageBytes(chunk.size_bytes, key.runs), [&](std::byte* part) {
    part = std::copy_n(image.bytes.data(), kImageHeaderBytes, part);
    for (int run = 0; run < key.runs; ++run) {
      const int64_t offset = ImageBytes(key.size_bytes(), run) + chunk.offset_bytes;
      part = std::copy_n(image.bytes.data() + offset, chunk.size_bytes, part);
    }
  });
}

// Done as each item leaves, so that a huge key does not keep this thread from its heartbeats.
void ClientCore::PrepareForServer(Item& item) {
  if (item.op == Op::kRestore) item.payload = CutImage(item.payload, chunks_[item.chunk]);
  if (!IsPush(item.op)) return;
  if (!item.summed_ranks.empty()) item.payload = relay_->TakeSum(item.chunk);
  Chunk& chunk = chunks_[item.chunk];
  const Compression& compression = keys_[chunk.key].spec->compression;
  if (compression.codec == Codec::kNone) return;
  const std::span<const float> gradient = FloatsOf(item.payload);
  chunk.residual.resize(gradient.size());
  item.payload = compression.Compress(gradient, chunk.residual);
}

void ClientCore::OnBatch(Time now, Peer from, Batch batch) {
  if (from.link == Link::kFromNeighbour) return OnNeighbourBatch(now, from, std::move(batch));
  if (from.link == Link::kFromWorker) return OnParcels(now, from, std::move(batch));
  if (!flows_.contains(from)) return Reject("a reply came that was not asked for");
  Touch(from).OnReceived(batch);
  heard_[from] = now;
  for (Item& reply : batch.items) {
    if (from.link == Link::kData && reply.op == Op::kTableReply) {
      rows_.OnReply(now, static_cast<int>(from.id), std::move(reply));
    } else if (from.link != Link::kToWorker) {
      OnReply(now, from, std::move(reply));
    } else if (reply.op == Op::kReceipt) {
      courier_.OnReceipt(static_cast<int>(from.id), reply.round);
    }
  }
}

void ClientCore::OnReply(Time now, Peer from, Item reply) {
  const auto sender = [from] {
    return StrCat(from.link == Link::kData ? Role::kServer : Role::kWorker, " ", from.id);
  };
  const Chunk* chunk = reply.chunk < std::ssize(chunks_) ? &chunks_[reply.chunk] : nullptr;
  if (chunk == nullptr ||
      (from != ServerPeer(chunk->server) && (!chunk->relay || from != RelayPeer(*chunk->relay)))) {
    return Reject(StrCat(sender(), " does not hold chunk ", reply.chunk));
  }
  const int64_t bytes = reply.op == Op::kImage
                            ? ImageBytes(chunk->size_bytes, keys_[chunk->key].runs)
                            : chunk->size_bytes;
  if (reply.op == Op::kImage && keys_[chunk->key].op != Op::kSave) return;  // A repeat.
  if ((reply.op == Op::kValue || reply.op == Op::kImage) && reply.payload.size() != bytes) {
    return Reject(StrCat(sender(), " sent ", reply.payload.size(), " bytes for a chunk of ", bytes,
                         " in key '", keys_[chunk->key].spec->name, "'"));
  }
  if (HasSquares(reply.op)) {
    for (Item& answer : norms_.OnQuestion(reply)) {
      Flow& flow = Touch(ServerPeer(chunks_[answer.chunk].server));
      flow.Add(std::move(answer));
    }
    return;
  }
  std::vector<OpenRound::Push> relayed;
  if (relay_) relayed = relay_->Distribute(reply);
  if (relayed.empty()) return Deliver(now, std::move(reply));
  for (auto& [rank, item] : relayed) {
    if (rank == welcome()->rank) {
      Deliver(now, std::move(item));
    } else {
      Touch(senders_.at(rank)).Add(std::move(item));
    }
  }
}

void ClientCore::Deliver(Time now, Item reply) {
  Chunk& chunk = chunks_[reply.chunk];
  Key& key = keys_[chunk.key];
  const bool repeated = !chunk.awaited || reply.round != key.round || reply.op != AnswerTo(key.op);
  if (repeated) return;
  chunk.awaited = false;
  --servers_[chunk.server].awaited_chunks;
  servers_[chunk.server].last_progress = now;
  if (reply.op == Op::kImage) {
    deliveries_.push_back({chunk.key, 0, reply.payload.Slice(0, kImageHeaderBytes)});
    for (int run = 0; run < key.runs; ++run) {
      deliveries_.push_back(
          {chunk.key, ImageBytes(key.size_bytes(), run) + chunk.offset_bytes,
           reply.payload.Slice(ImageBytes(chunk.size_bytes, run), chunk.size_bytes)});
    }
  } else {
    deliveries_.push_back({chunk.key, chunk.offset_bytes, std::move(reply.payload)});
  }
  deliveries_.back().finished = --key.awaited_chunks == 0;
}

Payload ClientCore::ReadResidual(int64_t key_number) const {
  const Key& key = keys_.at(key_number);
  const auto chunks = std::span(chunks_).subspan(key.first_chunk, key.num_chunks);
  if (std::ranges::all_of(chunks, [](const Chunk& one) { return one.residual.empty(); })) return {};
  const auto whole = std::make_shared<std::vector<float>>(key.spec->shape.size());
  for (const Chunk& chunk : chunks) {
    std::ranges::copy(chunk.residual, whole->data() + chunk.offset_bytes / sizeof(float));
  }
  return {whole, std::as_bytes(std::span(*whole))};
}

void ClientCore::WriteResidual(int64_t key_number, const Payload& residual) {
  const Key& key = keys_.at(key_number);
  for (Chunk& chunk : std::span(chunks_).subspan(key.first_chunk, key.num_chunks)) {
    chunk.residual.resize(chunk.size_bytes / sizeof(float));
    std::ranges::copy(residual.bytes.subspan(chunk.offset_bytes, chunk.size_bytes),
                      reinterpret_cast<std::byte*>(chunk.residual.data()));
  }
}

void ClientCore::OnNeighbourBatch(Time now, Peer from, Batch batch) {
  if (!relay_ || batch.rank == welcome()->rank) return Reject("this worker relays for no such one");
  for (const Item& push : batch.items) {
    if (const std::optional<std::string> fault = relay_->FindFault(batch.rank, push)) {
      return Reject(StrCat("worker ", batch.rank, ", chunk ", push.chunk, ": ", *fault));
    }
  }
  if (batch.items.empty() && !flows_.contains(from)) return;
  if (!KnowsSender(from, batch.rank)) return;
  Touch(from).OnReceived(batch);
  for (Item& push : batch.items) Gather(now, batch.calls_done, batch.rank, std::move(push));
}

void ClientCore::Gather(Time now, int64_t calls_done, int rank, Item push) {
  const int64_t id = push.chunk;
  if (std::optional<Item> sum = relay_->Gather(now, calls_done, rank, std::move(push))) {
    Touch(ServerPeer(chunks_[id].server)).Add(*std::move(sum));
  } else if (const std::optional<std::string> cause = relay_->FindDeadlock(id, waiting())) {
    FailJob({.cause = *cause});
  }
}

bool ClientCore::KnowsSender(Peer from, int rank) {
  if (senders_.try_emplace(rank, from).first->second == from) return true;
  Reject(StrCat("a second process claims to be worker ", rank));
  return false;
}

void ClientCore::SendParcel(Time now, ParcelId id, const Payload& bytes) {
  Flow& flow = Touch({Link::kToWorker, static_cast<uint64_t>(id.rank)});
  for (Item& part : courier_.Send(now, id, bytes)) flow.Add(std::move(part));
}

void ClientCore::ExpectParcel(Time now, ParcelId id, std::span<std::byte> target) {
  courier_.Expect(now, id, target);
  OnWaiting();
}

void ClientCore::OnParcels(Time now, Peer from, Batch batch) {
  if (!welcome() || batch.rank >= job().num_workers) {
    return Reject(StrCat("the job has no worker ", batch.rank));
  }
  for (const Item& part : batch.items) {
    if (const std::optional<std::string> fault = courier_.FindFault(part)) {
      return Reject(StrCat("worker ", batch.rank, ": ", *fault));
    }
  }
  if (!KnowsSender(from, batch.rank)) return;
  Touch(from).OnReceived(batch);
  for (Item& part : batch.items) courier_.OnPart(now, batch.rank, std::move(part));
}

std::vector<ParcelId> ClientCore::TakeFinishedParcels() {
  std::vector<ParcelId> finished = courier_.TakeFinished();
  for (const ParcelId id : finished) {
    if (!id.outgoing) Touch(senders_.at(id.rank)).Add({.op = Op::kReceipt, .round = id.sequence});
  }
  return finished;
}

void ClientCore::OnWaiting() {
  if (waiting() && waiting()->sequence == calls_done_) {
    if (const std::optional<std::string> cause = courier_.FindDeadlock(*waiting())) {
      return FailJob({.cause = name() + *cause});
    }
  }
  if (!relay_) return;
  if (const std::optional<std::string> cause = relay_->FindDeadlock(waiting())) {
    FailJob({.cause = *cause});
  }
}

void ClientCore::OnUnreachable(Time /*now*/, Peer peer) {
  for (const auto& [rank, neighbour] : senders_) {
    if (neighbour != peer) continue;
    FailJob({.cause = DescribeClosedConnection(StrCat("worker ", rank)), .own = false});
  }
}

std::vector<Delivery> ClientCore::TakeDeliveries() { return std::exchange(deliveries_, {}); }

Effects ClientCore::TakeEffects() {
  for (const Peer peer : std::exchange(touched_, {})) {
    const auto prepare = [this, peer](Item& item) {
      if (peer.link == Link::kData) PrepareForServer(item);
    };
    while (std::optional<Batch> batch = flows_.at(peer).TakeBatch(prepare)) {
      batch->rank = welcome()->rank;
      batch->calls_done = calls_done_;
      Send(peer, std::move(*batch));
    }
  }
  return Core::TakeEffects();
}

// Heartbeats show only that both ends reach the scheduler.
std::optional<std::string> ClientCore::FindCutLink(Time now) {
  // The question and its answer queue behind tensors, which takes long on a slow link.
  const Time patience = 5 * job().peer_timeout;
  for (const auto& [peer, flow] : flows_) {
    if (peer.link == Link::kFromNeighbour || peer.link == Link::kFromWorker) continue;
    const Time silence = now - heard_.try_emplace(peer, now).first->second;
    if (silence >= patience) {
      return StrCat("the link between ", name(), " and ",
                    peer.link == Link::kData ? Role::kServer : Role::kWorker, " ", peer.id,
                    " is cut: it has been silent for ", FormatSeconds(patience),
                    " (5 times SHOAL_PEER_TIMEOUT), though both reach the scheduler");
    }
    if (silence >= job().peer_timeout) Touch(peer).AskForAnswer();
  }
  return std::nullopt;
}

void ClientCore::CheckDeadlines(Time now) {
  if (const std::optional<std::string> cause = FindCutLink(now)) {
    return FailJob({.cause = *cause, .own = false});
  }
  if (const std::optional<std::string> cause = courier_.FindStall(now, job().stall_timeout)) {
    return FailJob({.cause = name() + *cause});
  }
  if (relay_) {
    if (const std::optional<std::string> cause = relay_->FindStall(now, job().stall_timeout)) {
      return FailJob({.cause = *cause});
    }
  }
  // Later than the server's own deadline, since the server can name the worker that is late.
  const Time patience = job().stall_timeout + job().peer_timeout;
  const auto blame = [&](int server, const std::string& key) {
    FailJob({.cause = StrCat("server ", server, " has not answered ", name(), " about key '", key,
                             "' for ", FormatSeconds(patience), " (SHOAL_STALL_TIMEOUT)")});
  };
  if (const auto late = rows_.FindStall(now, patience)) return blame(late->first, late->second);
  for (const Chunk& chunk : chunks_) {
    if (!chunk.awaited || now - servers_[chunk.server].last_progress < patience) continue;
    return blame(chunk.server, keys_[chunk.key].spec->name);
  }
}

}  // namespace shoal::protocol
