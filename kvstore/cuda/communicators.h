#pragma once

#include <nccl.h>

#include <algorithm>
#include <deque>
#include <utility>

#include <shoal/engine/error.h>

#include "engine/cuda/library.h"
#include "engine/gpu.h"
#include "kvstore/peers.h"

#define SHOAL_NCCL(name) SHOAL_LIBRARY_FUNCTION("libnccl.so.2", name)

namespace shoal {
// Returns whether the call has ended: a communicator here never blocks, so that it can be aborted.
inline bool CheckNccl(ncclResult_t status, const char* action) {
  if (status == ncclSuccess || status == ncclInProgress) return status == ncclSuccess;
  Fail("NCCL failed while ", action, ": ", SHOAL_NCCL(ncclGetErrorString)(status), " (",
       SHOAL_NCCL(ncclGetLastError)(nullptr), ")",
       status == ncclInvalidUsage ? "; give each worker GPUs of its own" : "");
}

// This worker's GPUs among NCCL's ranks. One thread at a time. It launches for all of them in one
// group: a kernel that waits for a GPU whose launch is stuck behind an allocation would never end.
class Communicators {
 public:
  Communicators(std::shared_ptr<Peers> peers, const std::vector<Context>& devices)
      : peers_(std::move(peers)) {
    for (const Context device : devices) {
      members_.push_back(
          {device.id, {gpu::CreateStream(device.id, /*urgent=*/true), gpu::DestroyStream}});
    }
  }
  Communicators(const Communicators&) = delete;
  Communicators& operator=(const Communicators&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): where there is a handle, NCCL has been loaded.
  ~Communicators() { Abort(); }

  void Join(const ncclUniqueId& id, int first_rank, int count) {
    CallAll("NCCL's start", "connecting", [&](Member& member, int index) {
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.blocking = 0;
      return SHOAL_NCCL(ncclCommInitRankConfig)(&member.handle, count, id, first_rank + index,
                                                &config);
    });
  }

  // Makes call(index, communicator, stream) for each GPU. It waits for the GPUs, because an aborted
  // kernel ends as if it had a result. `what` is such as "an allreduce".
  template <class Call>
  void Run(const char* what, const Call& call) {
    const std::string running = StrCat("running ", what);
    const char* action = running.c_str();
    Require(members_[0].handle != nullptr, "kvstore: NCCL has failed before ", what);
    try {
      CallAll(what, action, [&](Member& member, int index) {
        return call(index, member.handle, static_cast<cudaStream_t>(member.stream.get()));
      });
      std::deque<gpu::Event> ends;
      for (const Member& member : members_) {
        gpu::SetDevice(member.device);
        ends.emplace_back(member.device, member.stream.get());
      }
      peers_->Await(what, [&] {
        return AreIdle(action) &&
               std::ranges::count_if(ends, &gpu::Event::HasPassed) == std::ssize(ends);
      });
    } catch (const std::exception&) {
      Abort();
      throw;
    }
  }

 private:
  struct Member {
    int device;
    std::shared_ptr<void> stream;
    ncclComm_t handle = nullptr;
  };

  template <class Call>
  void CallAll(const char* what, const char* action, const Call& call) {
    CheckNccl(SHOAL_NCCL(ncclGroupStart)(), action);
    try {
      for (int index = 0; index < std::ssize(members_); ++index) {
        gpu::SetDevice(members_[index].device);
        CheckNccl(call(members_[index], index), action);
      }
    } catch (const std::exception&) {
      SHOAL_NCCL(ncclGroupEnd)();  // It fails for the same reason.
      throw;
    }
    CheckNccl(SHOAL_NCCL(ncclGroupEnd)(), action);
    peers_->Await(what, [&] { return AreIdle(action); });
  }

  // Whether NCCL has done its part of the last call on the host. Throws for an error of any GPU.
  bool AreIdle(const char* action) const {
    bool idle = true;
    for (const Member& member : members_) {
      ncclResult_t state = ncclSuccess;
      CheckNccl(SHOAL_NCCL(ncclCommGetAsyncError)(member.handle, &state), action);
      idle = CheckNccl(state, action) && idle;
    }
    return idle;
  }

  // Also the way to leave in good order: ncclCommDestroy would wait for the others.
  void Abort() {
    for (Member& member : members_) {
      if (member.handle != nullptr)
        SHOAL_NCCL(ncclCommAbort)(std::exchange(member.handle, nullptr));
    }
  }

  std::shared_ptr<Peers> peers_;
  std::vector<Member> members_;
};

}  // namespace shoal
