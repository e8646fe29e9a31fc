#include "kvstore/row_store.h"

#include <algorithm>
#include <future>
#include <utility>

#include "engine/copies.h"
#include "engine/profiler.h"
#include "kvstore/row_exchange.h"
#include "net/row_hash.h"

namespace shoal {
namespace {

using protocol::Op;
using protocol::Payload;
using protocol::RowRequest;

constexpr int64_t kMaxIdsPerCall = int64_t{1} << 24;

// One table's part in a call, with all its arrays on the host.
struct Errand {
  void Start(RowCarrier& carrier, const Completion& done) const;

  std::shared_ptr<RowExchange> exchange;
  protocol::TableSpec spec;
  std::vector<KeyRows> pushes;
  std::vector<KeyRows> pulls;
  bool peeks = false;
};

std::vector<HostRows> ViewsOf(const std::vector<KeyRows>& entries,
                              const protocol::TableSpec& spec) {
  std::vector<HostRows> views;
  for (const KeyRows& entry : entries) {
    const std::span ids(reinterpret_cast<const uint64_t*>(entry.ids.bytes()), entry.ids.size());
    views.push_back({ids, entry.rows.data<float>()});
    if (spec.num_rows == 0 || ids.empty()) continue;
    const uint64_t highest = std::ranges::max(ids);
    Require(std::cmp_less(highest, spec.num_rows), "kvstore: key '", spec.name, "' has no row ",
            static_cast<int64_t>(highest), "; expected 0 to ", spec.num_rows - 1);
  }
  return views;
}

void Errand::Start(RowCarrier& carrier, const Completion& done) const {
  const std::vector<HostRows> targets = ViewsOf(pulls, spec);
  std::vector<RowRequest> requests;
  if (!pushes.empty()) exchange->AddPush(ViewsOf(pushes, spec), requests);
  exchange->AddPull(targets, peeks, requests);
  if (requests.empty()) return done();
  // The copy of `pulls` keeps the targets' memory.
  carrier.Send(std::move(requests), [kept = exchange, arrays = pulls, targets, done](
                                        std::vector<Payload> replies, std::exception_ptr error) {
    try {
      if (!error) kept->Deliver(targets, replies);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    replies.clear();
    done(error);
  });
}

NDArray OnHost(const NDArray& array) {
  return array.ctx().is_gpu() ? OnContext(array, Context::Pinned(array.ctx().id)) : array;
}

}  // namespace

RowStore::RowStore(std::shared_ptr<RowCarrier> carrier, Engine& engine)
    : carrier_(std::move(carrier)), engine_(engine) {}

RowStore::~RowStore() { carrier_->Abort("it left the job without closing its kvstore"); }

std::optional<int64_t> RowStore::Find(const std::string& name) const {
  const auto found = std::ranges::find(specs_, name, &protocol::TableSpec::name);
  return found == specs_.end() ? std::nullopt : std::optional(found - specs_.begin());
}

void RowStore::Add(const std::vector<protocol::TableSpec>& specs) {
  carrier_->Call({.kind = protocol::CallKind::kInitTables, .tables = specs});
  for (const protocol::TableSpec& spec : specs) {
    exchanges_.push_back(
        std::make_shared<RowExchange>(std::ssize(specs_), spec, carrier_->num_servers()));
    specs_.push_back(spec);
  }
  orders_.resize(specs_.size());
}

void RowStore::UseOptimizer(const protocol::Call& call) {
  if (call.kind == protocol::CallKind::kSetOptimizer) ++edition_;
  carrier_->Call(call);
}

void RowStore::Check(int64_t table, const KeyRows& entry) const {
  const protocol::TableSpec& spec = specs_[table];
  const auto require = [&spec](bool condition, const auto&... complaint) {
    Require(condition, "kvstore: table '", spec.name, "' ", complaint...);
  };
  for (const NDArray* array : {&entry.ids, &entry.rows}) {
    require(!array->is_null() && array->storage_type() == StorageType::kDense,
            "needs ids and rows that are dense arrays");
    require(&array->engine() == &engine_, "got an array of another engine than the store's");
  }
  require(entry.ids.dtype() == DType::kInt64, "got ids of ", entry.ids.dtype(),
          "; expected int64, which holds any id exactly");
  const int64_t count = entry.ids.size();
  require(count <= kMaxIdsPerCall, "got ", count, " ids; give at most ", kMaxIdsPerCall,
          " at once");
  require(entry.rows.dtype() == DType::kFloat32 && entry.rows.size() == count * spec.width,
          "needs float32 ", Shape{count, spec.width}, " for ", count, " ids, but got ",
          entry.rows.dtype(), " ", entry.rows.shape());
}

void RowStore::Queue(int64_t table, const std::vector<KeyRows>& pushes,
                     const std::vector<KeyRows>& pulls, bool peeks) {
  Errand errand{.exchange = exchanges_[table], .spec = specs_[table], .peeks = peeks};
  // Not the lane of communication, which an allreduce may hold while it waits for other workers.
  Task task{.reads = {orders_[table]}, .writes = {orders_[table]}, .lane = Lane::kCopy};
  for (const KeyRows& push : pushes) {
    const KeyRows& staged =
        errand.pushes.emplace_back(KeyRows{{}, OnHost(push.ids), OnHost(push.rows)});
    task.reads.insert(task.reads.end(), {staged.ids.var(), staged.rows.var()});
  }
  std::vector<ArrayCopy> uploads;
  for (const KeyRows& pull : pulls) {
    KeyRows& staged = errand.pulls.emplace_back(KeyRows{{}, OnHost(pull.ids), pull.rows});
    if (const Context place = pull.rows.ctx(); place.is_gpu()) {
      staged.rows = NDArray(pull.rows.shape(), Context::Pinned(place.id), DType::kFloat32, engine_);
      uploads.push_back({staged.rows, pull.rows});
    }
    task.reads.push_back(staged.ids.var());
    staged.rows.DeclareWrite(task);
  }
  engine_.PushAsync(std::move(task), [carrier = carrier_, errand = std::move(errand)](
                                         const RunContext&, const Completion& done) {
    const char* type = errand.pushes.empty() ? "pull rows" : "push rows";
    errand.Start(*carrier, TimeExchange(type, errand.spec.name, 0, done));
  });
  QueueCopies(std::move(uploads));
}

std::vector<Payload> RowStore::Ask(std::vector<RowRequest> requests) {
  const auto answer = std::make_shared<std::promise<std::vector<Payload>>>();
  std::future<std::vector<Payload>> replies = answer->get_future();
  carrier_->Send(std::move(requests),
                 [answer](std::vector<Payload> payloads, const std::exception_ptr& error) {
                   error ? answer->set_exception(error) : answer->set_value(std::move(payloads));
                 });
  return replies.get();
}

std::vector<Payload> RowStore::AskAll(int64_t table, Op op, const Payload& payload) {
  std::vector<RowRequest> requests(carrier_->num_servers(), {0, table, op, payload});
  for (int server = 0; server < std::ssize(requests); ++server) requests[server].server = server;
  return Ask(std::move(requests));
}

std::vector<protocol::TableState> RowStore::ReadStates(int64_t table) {
  std::vector<protocol::TableState> states;
  for (Payload& reply : AskAll(table, Op::kScanTable, PayloadWith(protocol::ScanRequest()))) {
    states.push_back(protocol::TakeFront<protocol::TableState>(reply.bytes));
  }
  return states;
}

Payload RowStore::Scan(int64_t table, int server, const protocol::ScanRequest& request) {
  Payload reply = Ask({{server, table, Op::kScanTable, PayloadWith(request)}}).front();
  protocol::TakeFront<protocol::TableState>(reply.bytes);
  return reply;
}

void RowStore::Reset(int64_t table, const protocol::TableState& state, bool leads) {
  ++edition_;
  if (leads) AskAll(table, Op::kResetTable, PayloadWith(state));
}

RowStore::Writer::Writer(RowStore& store, int64_t table, int64_t runs)
    : store_(store), table_(table), runs_(runs), pages_(store.carrier_->num_servers()) {}

void RowStore::Writer::Add(const protocol::RecordHeader& header,
                           std::span<const std::byte> floats) {
  std::vector<std::byte>& page =
      pages_[protocol::ServerOfId(header.id, static_cast<int>(pages_.size()))];
  if (page.empty()) protocol::AppendBytes(page, runs_);
  protocol::AppendBytes(page, header);
  page.insert(page.end(), floats.begin(), floats.end());
  bytes_ += sizeof(header) + floats.size();
  if (bytes_ >= protocol::kMaxChunkBytes / 2) Flush();
}

void RowStore::Writer::Flush() {
  std::vector<RowRequest> requests;
  for (int server = 0; server < std::ssize(pages_); ++server) {
    if (pages_[server].empty()) continue;
    const auto page = std::make_shared<std::vector<std::byte>>(std::exchange(pages_[server], {}));
    requests.push_back({server, table_, Op::kWriteRows, {page, *page}});
  }
  bytes_ = 0;
  if (!requests.empty()) store_.Ask(std::move(requests));
}

}  // namespace shoal
