#include "server/server_core.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <utility>

#include <shoal/engine/error.h>

namespace shoal::protocol {

ServerCore::ServerCore(const JobConfig& job, const Tuning& tuning, Endpoint endpoint)
    : MemberCore(job, std::move(endpoint)),
      tuning_(tuning),
      workers_(job.num_workers, {.flow = Flow(tuning)}) {}

void ServerCore::OnDecision(Decision decision) {
  Call& call = decision.call;
  if (call.sequence <= last_decision_) return;
  last_decision_ = call.sequence;
  std::vector<std::shared_ptr<const KeySpec>> keys;
  keys.reserve(call.keys.size());
  for (KeySpec& key : call.keys) keys.push_back(std::make_shared<KeySpec>(std::move(key)));
  for (const ChunkSpec& chunk : decision.chunks) {
    Chunk added{.value = ChunkValue(keys[chunk.key], chunk.size)};
    if (const auto staleness = keys[chunk.key]->staleness) {
      added.pace.emplace(job().num_workers, *staleness);
    }
    chunks_.emplace(chunk.id, std::move(added));
  }
  for (const TableSpec& table : call.tables) {
    tables_.emplace_back(table, optimizer_, job().num_workers, tuning_);
  }
  if (call.kind == CallKind::kSetOptimizer || call.kind == CallKind::kAdjustOptimizer) {
    UseOptimizer(call);
  }
  Send(kSchedulerPeer, Applied{call.sequence, AnswerProfiler(call.kind)});
}

std::vector<double> ServerCore::AnswerProfiler(CallKind kind) {
  if (kind == CallKind::kCompareClocks) {
    profiler_.Start(MostProfileEvents(Role::kServer, job().num_servers));
    profiler_.RecordMeeting(Profiler::NowUs());
  }
  if (kind != CallKind::kGatherProfile || !welcome()) return {};
  if (!pager_) pager_.emplace(profiler_.Stop(), Role::kServer, welcome()->rank, job().num_servers);
  return pager_->TakePage();
}

void ServerCore::CountStep(int rank, const Item& request) {
  if (!IsPush(request.op) && request.op != Op::kPushRows) return;
  const Push push{rank, IsForTable(request.op), request.chunk};
  if (!first_push_) first_push_ = push;
  if (first_push_ == push) ++steps_;
}

std::vector<Vitals> ServerCore::ShareVitals(const Vitals& own) {
  Vitals counted = own;
  counted.totals.step = counted.totals.steps = steps_;
  return MemberCore::ShareVitals(counted);
}

void ServerCore::UseOptimizer(const Call& call) {
  for (const auto& [id, chunk] : chunks_) {
    Require(!chunk.question, "the optimizer changed in the middle of an update");
  }
  optimizer_ = Optimizer::Create({.name = call.optimizer, .settings = call.settings});
  for (TableHost& host : tables_) {
    host.table().UseOptimizer(optimizer_, call.kind == CallKind::kSetOptimizer);
  }
  if (call.kind == CallKind::kAdjustOptimizer) return;
  for (auto& [id, chunk] : chunks_) chunk.value.ResetOptimizerState();
}

void ServerCore::OnBatch(Time now, Peer from, Batch batch) {
  if (batch.rank >= job().num_workers) {
    return Reject(StrCat("the job has no worker ", batch.rank));
  }
  Worker& worker = workers_[batch.rank];
  if (worker.peer.value_or(from) != from) {
    return Reject(StrCat("a second process claims to be worker ", batch.rank));
  }
  for (const Item& request : batch.items) {
    if (const std::optional<std::string> fault = FindFault(batch.rank, request)) {
      return Reject(StrCat("worker ", batch.rank, ", chunk ", request.chunk, ": ", *fault));
    }
  }
  worker.peer = from;
  worker.flow.OnReceived(batch);
  touched_ranks_.insert(batch.rank);
  if (worker.flow.expects_more()) {
    sending_ranks_.insert(batch.rank);
  } else {
    sending_ranks_.erase(batch.rank);
  }
  for (Item& request : batch.items) OnRequest(now, batch, std::move(request));
}

std::optional<std::string> ServerCore::FindFault(int rank, const Item& request) const {
  if (IsForTable(request.op)) {
    if (request.chunk >= std::ssize(tables_)) return "there is no such table";
    return tables_[request.chunk].FindFault(rank, request);
  }
  const auto found = chunks_.find(request.chunk);
  if (found == chunks_.end()) return "this server does not hold it";
  const Chunk& chunk = found->second;
  if (request.op == Op::kSave || request.op == Op::kRestore) {
    return FindSnapshotFault(request, chunk);
  }
  if (IsReply(request.op)) return "a reply is not a request";
  if (request.op == Op::kParcel || request.op == Op::kReceipt) return "parcels are for workers";
  if (HasSquares(request.op) && rank != 0) return "only worker 0 adds up norms";
  const int64_t bytes = HasSquares(request.op) ? kSquaresBytes
                        : IsPush(request.op)   ? chunk.value.push_bytes()
                                               : chunk.value.size_bytes();
  if (HasPayload(request.op) && request.payload.size() != bytes) {
    return StrCat("it has ", bytes, " bytes, not ", request.payload.size());
  }
  if (request.op == Op::kAssign ? rank != 0 || request.round != 0
                                : HasPayload(request.op) && request.round == 0) {
    return "round 0 is for worker 0's initial value";
  }
  if (!request.summed_ranks.empty() && request.summed_ranks.back() >= job().num_workers) {
    return StrCat("the job has no worker ", request.summed_ranks.back());
  }
  if (chunk.pace && request.op != Op::kAssign) return FindAsyncFault(rank, request, chunk);
  if (request.round > chunk.round + (HasPayload(request.op) ? 1 : 0)) {
    return StrCat("round ", request.round, " has not begun");
  }
  return std::nullopt;
}

std::optional<std::string> ServerCore::FindAsyncFault(int rank, const Item& request,
                                                      const Chunk& chunk) const {
  if (HasSquares(request.op) || !request.summed_ranks.empty()) return "it is asynchronous";
  if (chunk.round < 0 || request.round > chunk.pace->LatestRound(rank)) {
    return StrCat("round ", request.round, " has not begun");
  }
  if (IsPush(request.op) &&
      (!optimizer_ || optimizer_->needs_global_norm() || optimizer_->needs_tensor_norms())) {
    return "an asynchronous push needs an optimizer that takes no norm";
  }
  return std::nullopt;
}

std::optional<std::string> ServerCore::FindSnapshotFault(const Item& request,
                                                         const Chunk& chunk) const {
  if (chunk.round < 0) return "it has no value yet";
  if (request.op == Op::kSave) return std::nullopt;
  if (chunk.restored) return std::nullopt;  // A repeat.
  if (chunk.round > 0 || !chunk.open.pushes().empty()) return "it has been pushed to already";
  const int64_t bytes = chunk.value.image_bytes(optimizer_.get());
  if (request.payload.size() == bytes) return std::nullopt;
  return StrCat("its image has ", bytes, " bytes, not ", request.payload.size());
}

void ServerCore::OnSnapshotRequest(int rank, const Item& request, Chunk& chunk) {
  Payload image;
  if (request.op == Op::kRestore) {
    if (chunk.restored || chunk.round > 0 || !chunk.open.pushes().empty()) return;
    chunk.restored = true;
    chunk.value.Restore(request.payload);
  } else if (chunk.pace || request.round == chunk.round) {
    image = chunk.value.MakeImage(optimizer_.get());
  } else {
    return;  // A repeat.
  }
  workers_[rank].flow.Add(ReplyTo(request, image));
  touched_ranks_.insert(rank);
}

void ServerCore::OnRequest(Time now, const Batch& batch, Item&& request) {
  CountStep(batch.rank, request);
  if (IsForTable(request.op)) return OnTableRequest(now, batch, std::move(request));
  Chunk& chunk = chunks_.at(request.chunk);
  if (request.op == Op::kSave || request.op == Op::kRestore) {
    return OnSnapshotRequest(batch.rank, request, chunk);
  }
  if (chunk.pace && request.op != Op::kAssign) {
    return OnAsyncRequest(now, batch, std::move(request), chunk);
  }
  if (request.op == Op::kPull) {
    // The chunk cannot move on while the worker waits, so a pull of an older round is a repeat.
    if (request.round == chunk.round) Reply(batch.rank, request, chunk);
    return;
  }
  if (request.round <= chunk.round) return;
  if (HasSquares(request.op)) return OnAnswer(now, request, chunk);
  if (chunk.question) return;  // The round has all its pushes, so this one is a repeat.
  if (request.op == Op::kAssign) {
    chunk.value.ReplaceBySum(std::array<const void*, 1>{request.payload.bytes.data()});
    chunk.round = 0;
    return Reply(batch.rank, request, chunk);
  }
  request.payload = chunk.value.Expand(request.payload);
  const size_t known = chunk.open.pushes().size();
  chunk.open.Add(now, batch.calls_done, batch.rank, std::move(request));
  if (chunk.open.pushes().size() > known)
    workers_[batch.rank].early_bytes += chunk.value.push_bytes();
  if (std::ssize(chunk.open.ranks()) == job().num_workers) ApplyPushes(now, chunk);
  CheckForDeadlock(chunk);
}

void ServerCore::OnAsyncRequest(Time now, const Batch& batch, Item&& request, Chunk& chunk) {
  if (chunk.pace->IsRepeat(batch.rank, request)) return;
  if (IsPush(request.op)) {
    const Span span(SpanKind::kUpdate, "update", chunk.value.key().name, chunk.value.size_bytes(),
                    profiler_);
    const Payload gradient = chunk.value.Expand(request.payload);
    chunk.value.StartUpdate(*optimizer_, std::array<const void*, 1>{gradient.bytes.data()});
  }
  for (const Pace::Due& due :
       chunk.pace->Admit(now, batch.calls_done, batch.rank, std::move(request))) {
    Reply(due.rank, due.request, chunk);
  }
  CheckForDeadlock(chunk);
}

void ServerCore::OnTableRequest(Time now, const Batch& batch, Item&& request) {
  TableHost& table = tables_[request.chunk];
  const bool updates = request.op == Op::kAddRows || request.op == Op::kPushRows;
  const Span span(SpanKind::kUpdate, updates ? "update rows" : "serve rows",
                  table.table().spec().name, request.payload.size(), profiler_);
  for (auto& [rank, reply] :
       table.OnRequest(now, batch.calls_done, batch.rank, std::move(request))) {
    workers_[rank].flow.Add(std::move(reply));
    touched_ranks_.insert(rank);
  }
  CheckForDeadlock(table);
}

void ServerCore::OnAnswer(Time now, const Item& answer, Chunk& chunk) {
  if (chunk.question != answer.op) return;  // A repeat.
  AskOrCompleteRound(now, chunk,
                     chunk.value.ResumeUpdate(*optimizer_, answer.op, SquaresOf(answer)));
}

void ServerCore::ApplyPushes(Time now, Chunk& chunk) {
  const Span span(SpanKind::kUpdate, "update", chunk.value.key().name, chunk.value.size_bytes(),
                  profiler_);
  for (const auto& [rank, push] : chunk.open.pushes()) {
    workers_[push.sender].early_bytes -= chunk.value.push_bytes();
  }
  const std::vector<const void*> terms = chunk.open.Terms();
  if (optimizer_ && chunk.value.key().optimize) {
    return AskOrCompleteRound(now, chunk, chunk.value.StartUpdate(*optimizer_, terms));
  }
  chunk.value.ReplaceBySum(terms);
  AskOrCompleteRound(now, chunk, std::nullopt);
}

void ServerCore::AskOrCompleteRound(Time now, Chunk& chunk,
                                    const std::optional<ChunkValue::Question>& question) {
  if (question) {
    chunk.question = question->op;
    chunk.asked = now;
    const Item& push = chunk.open.pushes().at(0).item;
    workers_[0].flow.Add(SquaresItem(question->op, push.chunk, push.round, question->part));
    touched_ranks_.insert(0);
    return;
  }
  chunk.question.reset();
  ++chunk.round;
  for (const auto& [rank, push] : chunk.open.pushes()) Reply(push.sender, push.item, chunk);
  chunk.open = {};
}

void ServerCore::Reply(int rank, const Item& request, const Chunk& chunk) {
  workers_[rank].flow.Add(ReplyTo(request, chunk.value.Share()));
  touched_ranks_.insert(rank);
}

// TCP divides a link unevenly, and sums, and so replies, go at the pace of the slowest worker. A
// lead over another that is still sending therefore counts against a worker's window. The hindmost
// of those always gets its credit, so this cannot deadlock.
void ServerCore::KeepWorkersAbreast() {
  int64_t least = std::numeric_limits<int64_t>::max();
  for (const int rank : sending_ranks_) least = std::min(least, workers_[rank].early_bytes);
  touched_ranks_.merge(std::exchange(leading_ranks_, {}));
  for (const int rank : touched_ranks_) {
    const int64_t lead = std::max<int64_t>(0, workers_[rank].early_bytes - least);
    workers_[rank].flow.Withhold(lead);
    if (lead > 0) leading_ranks_.insert(rank);
  }
}

Effects ServerCore::TakeEffects() {
  KeepWorkersAbreast();
  for (const int rank : std::exchange(touched_ranks_, {})) {
    Worker& worker = workers_[rank];
    if (!worker.peer) continue;
    while (std::optional<Batch> batch = worker.flow.TakeBatch()) {
      batch->rank = rank;
      Send(*worker.peer, std::move(*batch));
    }
  }
  return Core::TakeEffects();
}

void ServerCore::OnWaiting() {
  for (const auto& [id, chunk] : chunks_) CheckForDeadlock(chunk);
  for (const TableHost& table : tables_) CheckForDeadlock(table);
}

void ServerCore::CheckForDeadlock(const TableHost& table) {
  if (const std::optional<std::string> cause = table.FindDeadlock(waiting()))
    FailJob({.cause = *cause});
}

void ServerCore::CheckForDeadlock(const Chunk& chunk) {
  const KeySpec& key = chunk.value.key();
  const std::optional<std::string> cause = chunk.pace ? chunk.pace->FindDeadlock(key, waiting())
                                                      : chunk.open.FindDeadlock(key, waiting());
  if (cause) FailJob({.cause = *cause});
}

void ServerCore::CheckDeadlines(Time now) {
  for (const TableHost& table : tables_) {
    if (const std::optional<std::string> cause = table.FindStall(now, job().stall_timeout)) {
      return FailJob({.cause = *cause});
    }
  }
  for (const auto& [id, chunk] : chunks_) {
    if (const std::optional<std::string> cause = FindStall(now, chunk)) {
      return FailJob({.cause = *cause});
    }
  }
}

// Whoever is nearer to the late worker can name it better, and so speaks first: a relay, then the
// server of a chunk that lacks a push, then one that waits for the norm that the chunk is part of.
std::optional<std::string> ServerCore::FindStall(Time now, const Chunk& chunk) const {
  const KeySpec& key = chunk.value.key();
  const Time timeout = job().stall_timeout;
  if (chunk.pace) return chunk.pace->FindStall(key, now, timeout);
  if (chunk.question) {
    const Time patience = timeout + job().peer_timeout / 2;
    if (now - chunk.asked < patience) return std::nullopt;
    return StrCat(chunk.open.Describe(key), ", but worker 0 did not send its norm within ",
                  FormatSeconds(patience), " (SHOAL_STALL_TIMEOUT)");
  }
  if (!chunk.open.IsOlderThan(now, timeout + job().peer_timeout / 4)) return std::nullopt;
  std::vector<int> all(job().num_workers);
  std::iota(all.begin(), all.end(), 0);
  return chunk.open.DescribeLateness(key, std::move(all), timeout);
}

void ServerCore::OnUnreachable(Time /*now*/, Peer peer) {
  for (int rank = 0; rank < job().num_workers; ++rank) {
    if (workers_[rank].peer != peer) continue;
    FailJob({.cause = DescribeClosedConnection(StrCat("worker ", rank)), .own = false});
  }
}

}  // namespace shoal::protocol
