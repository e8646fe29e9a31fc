#include "kvstore/mpi_world.h"

#include <glog/logging.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <future>
#include <numeric>
#include <thread>

#include <shoal/engine/error.h>

#include "kvstore/origin.h"
#include "net/address.h"
#include "net/agreement.h"
#include "net/codec.h"
#include "net/core.h"
#include "net/variables.h"
#include "net/vitals.h"

namespace shoal {
namespace {

// Held for every call of MPI, none of which blocks after the start.
std::mutex mpi_mutex;
std::atomic<int> unclosed_worlds = 0;

// After a failure MPI_Finalize could wait for ever. Without it, mpirun ends the job.
void FinalizeIfAllClosed() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized == 0 && unclosed_worlds == 0) MPI_Finalize();
}

// Open MPI's TCP transport listens on every interface, even in a job that is all on one host.
void LimitMpiNetwork(const JobConfig& job) {
  if (Origin::FromEnvironment().on_one_host()) {
    setenv("OMPI_MCA_btl", "self,vader", /*replace=*/0);
  } else if (const auto own = protocol::FindInterface(job.interface);
             own && !ReadVariable("OMPI_MCA_btl_tcp_if_exclude")) {
    setenv("OMPI_MCA_btl_tcp_if_include", own->name.c_str(), /*replace=*/0);
  }
}

// Ends the process unless it is destroyed in time. Nothing else interrupts MPI's blocking calls.
class Watchdog {
 public:
  Watchdog(std::chrono::milliseconds timeout, const char* complaint, const char* remedy)
      : thread_([=, signal = returned_.get_future()] {
          if (signal.wait_for(timeout) == std::future_status::ready) return;
          LOG(ERROR) << complaint << " within " << protocol::FormatSeconds(timeout)
                     << " (SHOAL_START_TIMEOUT); " << remedy;
          std::_Exit(1);
        }) {}
  ~Watchdog() { returned_.set_value(); }

 private:
  std::promise<void> returned_;
  std::jthread thread_;
};

void StartMpi(const JobConfig& job) {
  int started = 0;
  int threads = 0;
  CheckMpi(MPI_Initialized(&started), "starting");
  if (started == 0) {
    LimitMpiNetwork(job);
    const Watchdog watchdog(job.start_timeout, "not every rank has come to MPI_Init",
                            "this one has");
    CheckMpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threads), "starting");
    std::atexit(FinalizeIfAllClosed);
  }
  CheckMpi(MPI_Query_thread(&threads), "starting");
  Require(threads >= MPI_THREAD_SERIALIZED,
          "MPI was started for one thread; call MPI_Init_thread with MPI_THREAD_MULTIPLE");
}

// MPI may write to the memory of a collective that was given up, at any later call.
void KeepForEver(std::shared_ptr<void> memory) {
  static auto* const kept = new std::vector<std::shared_ptr<void>>;
  const std::lock_guard lock(mpi_mutex);
  kept->push_back(std::move(memory));
}

}  // namespace

void CheckMpi(int status, const char* action) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int size = 0;
  MPI_Error_string(status, text.data(), &size);
  Fail("MPI failed while ", action, ": ", text.data());
}

MpiWorld::MpiWorld() : Peers(JobConfig::SettingsFromEnvironment()) {
  const std::lock_guard lock(mpi_mutex);
  StartMpi(job());
  ++unclosed_worlds;
  const Watchdog watchdog(job().start_timeout, "MPI has not reached every rank",
                          "each must open the store, and be reachable on SHOAL_INTERFACE");
  for (MPI_Comm* copy : {&calls_, &sums_, &roll_, &vitals_}) {
    CheckMpi(MPI_Comm_dup(MPI_COMM_WORLD, copy), "joining");
    CheckMpi(MPI_Comm_set_errhandler(*copy, MPI_ERRORS_RETURN), "joining");
  }
  int own = 0;
  int size = 0;
  CheckMpi(MPI_Comm_rank(calls_, &own), "joining");
  CheckMpi(MPI_Comm_size(calls_, &size), "joining");
  SetPlace(own, size);
}

MpiWorld::~MpiWorld() {
  if (vitals_request_ != MPI_REQUEST_NULL) KeepForEver(sent_vitals_);
}

bool MpiWorld::HasSentVitals() {
  int sent = 0;
  CheckMpi(MPI_Test(&vitals_request_, &sent, MPI_STATUS_IGNORE), "sending the status");
  return sent != 0;
}

// Only while it waits in a collective, since the program may call MPI itself at other times.
void MpiWorld::ShareVitals() {
  const char* action = "sending the status";
  constexpr int kBytes = sizeof(protocol::Vitals);
  protocol::VitalsBoard& board = protocol::VitalsBoard::OfProcess();
  const Clock::time_point now = Clock::now();
  if (now < next_vitals_turn_.load()) return;
  const std::lock_guard lock(mpi_mutex);
  if (vitals_ == MPI_COMM_NULL) return;
  next_vitals_turn_ = now + protocol::kVitalsInterval / 50;
  if (now >= vitals_due_ && HasSentVitals()) {
    vitals_due_ = now + protocol::kVitalsInterval;
    *sent_vitals_ = protocol::MeasureVitals(Role::kWorker, rank(), Ledger::OfProcess());
    if (rank() == 0) {
      board.Post(*sent_vitals_);
    } else {
      CheckMpi(MPI_Issend(sent_vitals_.get(), kBytes, MPI_BYTE, 0, 0, vitals_, &vitals_request_),
               action);
    }
  }
  while (rank() == 0) {
    int found = 0;
    MPI_Status status;
    CheckMpi(MPI_Iprobe(MPI_ANY_SOURCE, 0, vitals_, &found, &status), action);
    if (found == 0) return;
    protocol::Vitals heard;
    CheckMpi(MPI_Recv(&heard, kBytes, MPI_BYTE, status.MPI_SOURCE, 0, vitals_, &status), action);
    board.Post(heard);
  }
}

template <class Start>
void MpiWorld::Run(const std::string& what, const std::shared_ptr<void>& memory,
                   const Start& start) {
  ThrowIfFailed();
  MPI_Request request = MPI_REQUEST_NULL;
  try {
    Await(what, [&] {
      const std::lock_guard lock(mpi_mutex);
      if (request == MPI_REQUEST_NULL) CheckMpi(start(&request), "starting a collective");
      int ended = 0;
      CheckMpi(MPI_Test(&request, &ended, MPI_STATUS_IGNORE), "running a collective");
      return ended != 0;
    });
  } catch (const std::exception& error) {
    KeepForEver(memory);
    Abort(error.what());
    throw;
  }
}

void MpiWorld::Sum(const std::shared_ptr<void>& memory, int count, MPI_Datatype type) {
  Run("an allreduce", memory, [&](MPI_Request* request) {
    return MPI_Iallreduce(MPI_IN_PLACE, memory.get(), count, type, MPI_SUM, sums_, request);
  });
}

std::string MpiWorld::Broadcast(const std::string& what, int root, std::string bytes) {
  const auto shared = std::make_shared<std::string>(std::move(bytes));
  const auto size = std::make_shared<int>(std::ssize(*shared));
  Run(what, size, [&](MPI_Request* request) {
    return MPI_Ibcast(size.get(), 1, MPI_INT, root, calls_, request);
  });
  shared->resize(*size);
  Run(what, shared, [&](MPI_Request* request) {
    return MPI_Ibcast(shared->data(), *size, MPI_BYTE, root, calls_, request);
  });
  return std::move(*shared);
}

std::string MpiWorld::Gather(const std::string& what, const std::string& part) {
  const int size = static_cast<int>(part.size());
  const auto parts = std::make_shared<std::string>(part);
  if (rank() == 0) parts->resize(part.size() * count());
  Run(what, parts, [&](MPI_Request* request) {
    return MPI_Igather(rank() == 0 ? MPI_IN_PLACE : parts->data(), size, MPI_BYTE, parts->data(),
                       size, MPI_BYTE, 0, calls_, request);
  });
  return rank() == 0 ? std::move(*parts) : "";
}

std::string MpiWorld::Scatter(const std::string& what, std::string parts, int part_bytes) {
  const auto shared = std::make_shared<std::string>(std::move(parts));
  shared->resize(int64_t{part_bytes} * (rank() == 0 ? count() : 1));
  Run(what, shared, [&](MPI_Request* request) {
    return MPI_Iscatter(shared->data(), part_bytes, MPI_BYTE,
                        rank() == 0 ? MPI_IN_PLACE : shared->data(), part_bytes, MPI_BYTE, 0,
                        calls_, request);
  });
  return shared->substr(0, part_bytes);
}

protocol::Call MpiWorld::ShareCall(const std::string& what, int root, const protocol::Call& own) {
  std::string bytes;
  if (rank() == root) {
    const protocol::Payload header = protocol::Encode({}, own).front();
    bytes.assign(reinterpret_cast<const char*>(header.bytes.data()), header.bytes.size());
  }
  const auto header = std::make_shared<std::string>(Broadcast(what, root, std::move(bytes)));
  return std::get<protocol::Call>(
      protocol::Decode({{header, std::as_bytes(std::span(*header))}}).message);
}

std::vector<double> MpiWorld::Call(protocol::Call call) {
  const std::string what = StrCat(call.kind);
  const protocol::Call first = ShareCall(what, 0, call);
  const auto dissenter =
      std::make_shared<int>(protocol::FindDisagreement(0, first, rank(), call) ? rank() : count());
  Run(what, dissenter, [&](MPI_Request* request) {
    return MPI_Iallreduce(MPI_IN_PLACE, dissenter.get(), 1, MPI_INT, MPI_MIN, calls_, request);
  });
  if (*dissenter < count()) {
    const protocol::Call other = ShareCall(what, *dissenter, call);
    Abort(protocol::FindDisagreement(0, first, *dissenter, other).value_or(""));
    ThrowIfFailed();
  }
  if (call.numbers.empty()) return {};
  if (call.kind == protocol::CallKind::kGatherProfile) {
    const std::string all = Gather(what, {reinterpret_cast<const char*>(call.numbers.data()),
                                          call.numbers.size() * sizeof(double)});
    std::vector<double> numbers(all.size() / sizeof(double));
    all.copy(reinterpret_cast<char*>(numbers.data()), all.size());
    return numbers;
  }
  const auto sums = std::make_shared<std::vector<double>>(std::move(call.numbers));
  Run(what, sums, [&](MPI_Request* request) {
    return MPI_Iallreduce(MPI_IN_PLACE, sums->data(), static_cast<int>(sums->size()), MPI_DOUBLE,
                          MPI_SUM, calls_, request);
  });
  return *sums;
}

void MpiWorld::Close() {
  // Rank 0 goes on receiving until all have come to the call below.
  Await("Close", [this] {
    const std::lock_guard lock(mpi_mutex);
    vitals_due_ = Clock::time_point::max();
    return HasSentVitals();
  });
  Call({.kind = protocol::CallKind::kClose});
  const std::lock_guard lock(mpi_mutex);
  for (MPI_Comm* copy : {&calls_, &sums_, &roll_, &vitals_})
    CheckMpi(MPI_Comm_free(copy), "leaving");
  --unclosed_worlds;
}

// MPI_Abort would end this process before it has said why. Its exit tells the others.
void MpiWorld::Abort(const std::string& reason) {
  const std::lock_guard lock(failure_mutex_);
  if (failure_.empty()) failure_ = reason.empty() ? "kvstore: the job was aborted" : reason;
}

void MpiWorld::ThrowIfFailed() {
  const std::lock_guard lock(failure_mutex_);
  Require(failure_.empty(), failure_);
}

// Every worker that has waited too long tells the rest. Returns those that have not.
std::vector<int> MpiWorld::CallRoll() {
  const char* action = "asking who is late";
  std::vector<int> silent(count());
  std::iota(silent.begin(), silent.end(), 0);
  std::unique_lock lock(mpi_mutex);
  for (const int other : silent) {
    MPI_Request request = MPI_REQUEST_NULL;
    CheckMpi(MPI_Isend(nullptr, 0, MPI_BYTE, other, 0, roll_, &request), action);
    CheckMpi(MPI_Request_free(&request), action);
  }
  for (const auto end = Clock::now() + job().peer_timeout; !silent.empty() && Clock::now() < end;) {
    std::erase_if(silent, [&](int other) {
      int heard = 0;
      CheckMpi(MPI_Iprobe(other, 0, roll_, &heard, MPI_STATUS_IGNORE), action);
      return heard != 0;
    });
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    lock.lock();
  }
  return silent;
}

void MpiWorld::FailStalled(const std::string& complaint) {
  Fail(protocol::DescribeStall(complaint, CallRoll()));
}

}  // namespace shoal
