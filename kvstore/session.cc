#include "kvstore/session.h"

#include <array>
#include <cstring>
#include <utility>

#include <shoal/engine/error.h>

#include "engine/cpu_threads.h"
#include "engine/interruption.h"
#include "net/drive.h"
#include "net/log.h"
#include "net/notice.h"
#include "net/peer_error.h"

namespace shoal {
namespace {

// The source may be unaligned. The compiler vectorises blocks of a fixed size.
template <class T>
void CopyScaled(std::span<const std::byte> source, T scale, std::byte* target) {
  std::array<T, 4> block{};
  const auto copy = [&](size_t offset, size_t bytes) {
    std::memcpy(block.data(), source.data() + offset, bytes);
    for (T& value : block) value *= scale;
    std::memcpy(target + offset, block.data(), bytes);
  };
  const size_t whole = source.size() - source.size() % sizeof block;
  for (size_t offset = 0; offset < whole; offset += sizeof block) copy(offset, sizeof block);
  copy(whole, source.size() - whole);
}

void WriteReply(const protocol::Delivery& delivery, double scale, const NDArray& output) {
  std::byte* target = output.bytes() + delivery.offset_bytes;
  if (scale == 1) {
    std::memcpy(target, delivery.value.bytes.data(), delivery.value.size());
  } else if (output.dtype() == DType::kFloat32) {
    CopyScaled(delivery.value.bytes, static_cast<float>(scale), target);
  } else {
    CopyScaled(delivery.value.bytes, scale, target);
  }
}

}  // namespace

protocol::Payload PayloadOf(const NDArray& array) {
  return {std::make_shared<NDArray>(array),
          {array.bytes(), static_cast<size_t>(array.size_bytes())}};
}

template <class Ready>
std::unique_lock<std::mutex> Session::AwaitOrEnd(Ready ready) {
  std::unique_lock lock(mutex_);
  try {
    InterruptScope::Wait(changed_, lock, [&] { return ready() || ended_; });
  } catch (const std::exception& cause) {
    Abort(cause.what());
    throw;
  }
  return lock;
}

Session::Session(const JobConfig& job)
    : transport_(job), core_(job, {}, transport_->data_endpoint()), thread_([this] { Run(); }) {
  std::unique_lock lock = AwaitOrEnd([this] { return rank_ >= 0; });
  if (rank_ >= 0) return;
  lock.unlock();
  thread_.join();
  std::rethrow_exception(ended_);
}

Session::~Session() = default;

// Changes the inbox and wakes the thread, or else returns why the session has ended.
template <class Change>
std::exception_ptr Session::Post(Change change) {
  const std::lock_guard lock(mutex_);
  if (ended_) return ended_;
  change(inbox_);
  transport_->Wake();
  return nullptr;
}

void Session::Start(std::vector<Transfer> transfers, Completion done) {
  const size_t count = transfers.size();
  const auto group = std::make_shared<Group>(Group{std::move(transfers), std::move(done), count});
  const std::exception_ptr error = Post([&group](Inbox& inbox) { inbox.groups.push_back(group); });
  if (error) group->done(error);
}

void Session::Start(protocol::ParcelId id, NDArray array, Completion done) {
  const Parcel parcel{std::move(array), std::move(done)};
  const std::exception_ptr error = Post([&](Inbox& inbox) { inbox.parcels.emplace(id, parcel); });
  if (error) parcel.done(error);
}

void Session::Start(std::vector<protocol::RowRequest> requests, RowReplies done) {
  RowErrand errand{std::move(requests), std::move(done)};
  const std::exception_ptr error =
      Post([&](Inbox& inbox) { inbox.rows.push_back(std::move(errand)); });
  if (error) errand.done({}, error);
}

void Session::Fail(const std::string& reason) {
  Post([&reason](Inbox& inbox) { inbox.abort_reason = inbox.abort_reason.value_or(reason); });
}

void Session::ThrowIfEnded() {
  const std::lock_guard lock(mutex_);
  if (ended_) std::rethrow_exception(ended_);
}

void Session::FailStalled(const std::string& complaint) {
  Post([&complaint](Inbox& inbox) { inbox.stall_complaint = complaint; });
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return ended_ != nullptr; });
  std::rethrow_exception(ended_);
}

std::vector<double> Session::Call(protocol::Call call) {
  Post([&call](Inbox& inbox) { inbox.call = std::move(call); });
  const std::unique_lock lock = AwaitOrEnd([this] { return call_result_.has_value(); });
  if (!call_result_) std::rethrow_exception(ended_);
  return *std::exchange(call_result_, std::nullopt);
}

void Session::Visit(const std::function<void(protocol::ClientCore&)>& visit) {
  Post([&visit](Inbox& inbox) { inbox.visit = visit; });
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return visited_ || ended_; });
  if (!std::exchange(visited_, false)) std::rethrow_exception(ended_);
}

void Session::Close() {
  Post([](Inbox& inbox) { inbox.call = protocol::Call{.kind = protocol::CallKind::kClose}; });
  AwaitOrEnd([] { return false; });
  if (thread_.joinable()) thread_.join();
  if (!ended_well_) std::rethrow_exception(ended_);
}

void Session::Abort(const std::string& reason) {
  Fail(reason);
  if (thread_.joinable()) thread_.join();
}

void Session::Run() {
  const ScopedCpuThreads one_thread(1);  // A relay's sums must not take the executor's cores.
  std::exception_ptr error;
  try {
    protocol::Drive(core_, *transport_, [this](protocol::Time now) { OnTurn(now); });
  } catch (const PeerError& cause) {
    // Whatever the program makes of the error, it is not to blame.
    Notice{Notice::Kind::kStopped, cause.what()}.TellSupervisor();
    error = std::current_exception();
  } catch (const std::exception& cause) {
    Notice{Notice::Kind::kAborted, cause.what()}.TellSupervisor();
    error = std::current_exception();
  }
  Inbox unread;
  {
    const std::lock_guard lock(mutex_);
    ended_well_ = !error;
    ended_ = error ? error : std::make_exception_ptr(Error("kvstore: the job is over"));
    unread = std::exchange(inbox_, {});
  }
  changed_.notify_all();
  for (const auto& [key, active] : std::exchange(active_, {})) active.group->done(ended_);
  for (const std::shared_ptr<Group>& group : unread.groups) group->done(ended_);
  parcels_.merge(unread.parcels);
  for (const auto& [id, parcel] : std::exchange(parcels_, {})) parcel.done(ended_);
  for (const auto& [ticket, errand] : std::exchange(rows_, {})) errand.done({}, ended_);
  for (const RowErrand& errand : unread.rows) errand.done({}, ended_);
  transport_.reset();
}

void Session::OnTurn(protocol::Time now) {
  if (core_.welcome() && !connected_) Connect();
  Inbox inbox;
  {
    const std::lock_guard lock(mutex_);
    inbox = std::exchange(inbox_, {});
    if (std::optional<std::vector<double>> result = core_.TakeCallResult()) {
      call_result_ = std::move(result);
      changed_.notify_all();
    }
  }
  // They are held first, so that all fail with the job's cause if one throws.
  std::vector<protocol::ParcelId> started;
  for (const auto& entry : inbox.parcels) started.push_back(entry.first);
  parcels_.merge(inbox.parcels);
  const int64_t first_ticket = next_ticket_;
  for (RowErrand& errand : inbox.rows) rows_.emplace(next_ticket_++, std::move(errand));
  if (inbox.abort_reason) core_.OnError(now, *inbox.abort_reason);
  if (inbox.stall_complaint) core_.OnStall(*inbox.stall_complaint);
  if (inbox.visit) {
    inbox.visit(core_);
    const std::lock_guard lock(mutex_);
    visited_ = true;
    changed_.notify_all();
  }
  if (inbox.call) core_.StartCall(std::move(*inbox.call));
  for (const std::shared_ptr<Group>& group : inbox.groups) {
    std::vector<protocol::Request> requests;
    requests.reserve(group->transfers.size());
    for (const Transfer& transfer : group->transfers) {
      active_[transfer.request.key] = {group, &transfer};
      requests.push_back(transfer.request);
    }
    core_.StartRequests(now, requests);
  }
  for (const protocol::Delivery& delivery : core_.TakeDeliveries()) Deliver(delivery);
  for (int64_t ticket = first_ticket; ticket < next_ticket_; ++ticket) {
    core_.StartRows(now, ticket, std::exchange(rows_.at(ticket).requests, {}));
  }
  for (auto& [ticket, replies] : core_.TakeFinishedRows()) {
    rows_.extract(ticket).mapped().done(std::move(replies), nullptr);
  }
  for (const protocol::ParcelId id : started) StartParcel(now, id, parcels_.at(id).array);
  for (const protocol::ParcelId id : core_.TakeFinishedParcels())
    parcels_.extract(id).mapped().done();
}

void Session::StartParcel(protocol::Time now, protocol::ParcelId id, const NDArray& array) {
  if (!id.outgoing) {
    return core_.ExpectParcel(now, id, {array.bytes(), static_cast<size_t>(array.size_bytes())});
  }
  if (connected_workers_.insert(id.rank).second) {
    transport_->Connect({protocol::Link::kToWorker, static_cast<uint64_t>(id.rank)},
                        core_.welcome()->workers[id.rank]);
  }
  core_.SendParcel(now, id, PayloadOf(array));
}

void Session::Connect() {
  connected_ = true;
  SetLogTag(core_.name());
  for (const auto& [peer, endpoint] : core_.ListDataPeers()) transport_->Connect(peer, endpoint);
  const std::lock_guard lock(mutex_);
  rank_ = core_.welcome()->rank;
  changed_.notify_all();
}

// An output may be the array that was pushed: the reply proves that this part of it has left.
void Session::Deliver(const protocol::Delivery& delivery) {
  const auto found = active_.find(delivery.key);
  if (delivery.value.size() > 0) {
    const Transfer& transfer = *found->second.transfer;
    for (const NDArray& output : transfer.outputs) WriteReply(delivery, transfer.scale, output);
  }
  if (!delivery.finished) return;
  const std::shared_ptr<Group> group = std::move(found->second.group);
  active_.erase(found);
  if (--group->unfinished == 0) group->done();
}

}  // namespace shoal
