#include "server/table_host.h"

#include <utility>

#include "net/pooled_payload.h"

namespace shoal::protocol {
namespace {

Pace::Due ReplyWith(int rank, const Item& request, Payload payload = {}) {
  return {rank,
          {.op = Op::kTableReply,
           .chunk = request.chunk,
           .round = request.round,
           .priority = request.priority,
           .payload = std::move(payload)}};
}

void CheckPayload(const Item& request, int64_t width) {
  std::span<const std::byte> bytes = request.payload.bytes;
  const auto check_runs = [](int64_t runs) {
    Require(1 <= runs && runs <= kMaxRowRuns, "a row cannot have ", runs, " runs");
  };
  if (request.op == Op::kScanTable) {
    const auto scan = TakeFront<ScanRequest>(bytes);
    Require(scan.part < kTableParts && scan.first >= 0, "the scan is out of range");
    check_runs(scan.runs);
  } else if (request.op == Op::kResetTable) {
    const auto state = TakeFront<TableState>(bytes);
    Require(std::in_range<uint32_t>(state.clock) && std::in_range<uint32_t>(state.steps),
            "the counts of pushes are out of range");
  } else if (request.op == Op::kWriteRows) {
    const auto runs = TakeFront<int64_t>(bytes);
    check_runs(runs);
    while (!bytes.empty()) TakeRecord(bytes, width * runs);
  } else {
    const bool pulls = request.op == Op::kPullRows || request.op == Op::kPeekRows;
    const int64_t count = std::ssize(RowsView(request.payload, pulls ? 0 : width).ids);
    Require(count * width * int64_t{sizeof(float)} <= kMaxChunkBytes,
            "the rows that it asks for do not fit a message");
  }
}

}  // namespace

TableHost::TableHost(TableSpec spec, std::shared_ptr<const Optimizer> optimizer, int num_workers,
                     const Tuning& tuning)
    : table_(std::move(spec), std::move(optimizer)),
      tuning_(tuning),
      key_{.name = table_.spec().name},
      pace_(num_workers, table_.spec().staleness.value_or(0)),
      workers_(num_workers),
      sums_(table_.spec().width) {}

std::optional<std::string> TableHost::FindFault(int rank, const Item& request) const {
  if (request.op == Op::kTableReply) return "a reply is not a request";
  if (request.round - workers_[rank].next_round >= kMaxChunks) {
    return StrCat("round ", request.round, " is too far ahead");
  }
  try {
    CheckPayload(request, table_.spec().width);
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

TableHost::Replies TableHost::OnRequest(Time now, int64_t calls_done, int rank, Item request) {
  Replies replies;
  const int64_t round = request.round;
  if (round < workers_[rank].next_round) return replies;  // A repeat.
  workers_[rank].queue.try_emplace(round, Queued{std::move(request), calls_done});
  for (std::vector<int> released = {rank}; !released.empty();) {
    const int next = released.back();
    released.pop_back();
    Worker& worker = workers_[next];
    while (!worker.held && worker.queue.contains(worker.next_round)) {
      Serve(now, next, std::move(worker.queue.extract(worker.next_round++).mapped()), replies,
            released);
    }
  }
  return replies;
}

void TableHost::Serve(Time now, int rank, Queued next, Replies& replies,
                      std::vector<int>& released) {
  Worker& worker = workers_[rank];
  Item& request = next.request;
  if (request.op != Op::kPushRows) {
    return replies.push_back(ReplyWith(rank, request, Answer(worker, request)));
  }
  worker.pushed.push_back(request.payload);
  worker.held = true;
  request.op = Op::kPush;
  const std::vector<Pace::Due> due = pace_.Admit(now, next.calls_done, rank, std::move(request));
  if (table_.spec().staleness) {
    Apply(std::span(&worker, 1));
  } else if (!due.empty()) {
    Apply(workers_);
  }
  for (const Pace::Due& push : due) {
    replies.push_back(ReplyWith(push.rank, push.request));
    workers_[push.rank].held = false;
    released.push_back(push.rank);
  }
}

Payload TableHost::Answer(Worker& worker, const Item& request) {
  std::span<const std::byte> bytes = request.payload.bytes;
  if (request.op == Op::kScanTable) return Scan(worker, TakeFront<ScanRequest>(bytes));
  if (request.op == Op::kAddRows) {
    worker.pushed.push_back(request.payload);
  } else if (request.op == Op::kResetTable) {
    table_.Reset(TakeFront<TableState>(bytes));
  } else if (request.op == Op::kWriteRows) {
    const auto runs = TakeFront<int64_t>(bytes);
    table_.Write(bytes, runs);
  } else if (const RowsView asked(request.payload, 0); !asked.ids.empty()) {
    const int64_t floats = std::ssize(asked.ids) * table_.spec().width;
    return PooledPayload(floats * int64_t{sizeof(float)}, [&](std::byte* values) {
      table_.Read(asked.ids, request.op == Op::kPeekRows, reinterpret_cast<float*>(values));
    });
  }
  return {};
}

Payload TableHost::Scan(Worker& worker, const ScanRequest& scan) {
  const auto reply = std::make_shared<std::vector<std::byte>>();
  AppendBytes(*reply, table_.state());
  if (scan.part < 0) return {reply, *reply};
  Require(scan.runs <= table_.state().runs, "table '", key_.name, "' has no optimizer state ",
          scan.runs - 1);
  std::vector<uint64_t>& ids = worker.scanned_ids;
  if (scan.first == 0) ids = table_.ListIds(static_cast<int>(scan.part), scan.least_stamp);
  if (scan.first >= std::ssize(ids)) ids = std::vector<uint64_t>();
  const int64_t record_bytes =
      int64_t{sizeof(RecordHeader)} + table_.spec().width * scan.runs * int64_t{sizeof(float)};
  const int64_t count =
      std::min(std::ssize(ids) - scan.first, RowsPerMessage(tuning_, record_bytes));
  for (int64_t i = 0; i < count; ++i) table_.AppendRecord(ids[scan.first + i], scan.runs, *reply);
  return {reply, *reply};
}

void TableHost::Apply(std::span<Worker> workers) {
  std::vector<RowsView> terms;
  size_t count = 0;
  for (const Worker& worker : workers) {
    for (const Payload& part : worker.pushed) {
      count += terms.emplace_back(part, table_.spec().width).ids.size();
    }
  }
  if (terms.size() == 1) {
    table_.Update(terms[0].ids, terms[0].values);
  } else {
    sums_.Start(count);
    for (const RowsView& term : terms) sums_.Add(term.ids, term.values);
    table_.Update(sums_.ids(), sums_.sums());
  }
  for (Worker& worker : workers) worker.pushed.clear();
}

std::optional<std::string> TableHost::FindStall(Time now, Time timeout) const {
  return pace_.FindStall(key_, now, timeout);
}

std::optional<std::string> TableHost::FindDeadlock(const std::optional<Waiting>& waiting) const {
  return pace_.FindDeadlock(key_, waiting);
}

}  // namespace shoal::protocol
