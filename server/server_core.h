#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "net/flow.h"
#include "net/member_core.h"
#include "net/open_round.h"
#include "net/profile_pages.h"
#include "ops/optimizer.h"
#include "server/chunk_value.h"
#include "server/pace.h"
#include "server/table_host.h"

namespace shoal::protocol {

// Holds chunks of the job's keys. A chunk's round ends when every worker has pushed to it: the
// terms are summed in rank order, the value changes, and each worker gets its reply. It keeps at
// most one term for each worker and chunk. An update that needs a norm pauses while worker 0 adds
// up the chunks' parts in it. An asynchronous chunk has no rounds: each push updates it.
// It holds its share of each table too.
class ServerCore final : public MemberCore {
 public:
  ServerCore(const JobConfig& job, const Tuning& tuning, Endpoint endpoint);

  void OnUnreachable(Time now, Peer peer) override;
  std::vector<Vitals> ShareVitals(const Vitals& own) override;
  Effects TakeEffects() override;

 private:
  struct Chunk {
    ChunkValue value;
    int64_t round = -1;  // The last one completed; the initial value completes round 0.
    OpenRound open;
    // What the round has asked of worker 0, if it has all its pushes, and when.
    std::optional<Op> question;
    Time asked{};
    std::optional<Pace> pace;  // If it is asynchronous.
    bool restored = false;
  };

  struct Worker {
    std::optional<Peer> peer;  // Set by its first batch.
    Flow flow;
    int64_t early_bytes = 0;  // Of its pushes that wait for other workers'.
  };

  using Push = std::tuple<int, bool, int64_t>;  // The rank, whether to a table, and its target.

  void OnDecision(Decision decision) override;
  void UseOptimizer(const Call& call);
  std::vector<double> AnswerProfiler(CallKind kind);
  void CountStep(int rank, const Item& request);
  void OnWaiting() override;
  void OnBatch(Time now, Peer from, Batch batch) override;
  void CheckDeadlines(Time now) override;

  std::optional<std::string> FindFault(int rank, const Item& request) const;
  std::optional<std::string> FindAsyncFault(int rank, const Item& request,
                                            const Chunk& chunk) const;
  std::optional<std::string> FindSnapshotFault(const Item& request, const Chunk& chunk) const;
  void OnSnapshotRequest(int rank, const Item& request, Chunk& chunk);
  void OnRequest(Time now, const Batch& batch, Item&& request);
  void OnAsyncRequest(Time now, const Batch& batch, Item&& request, Chunk& chunk);
  void OnTableRequest(Time now, const Batch& batch, Item&& request);
  void OnAnswer(Time now, const Item& answer, Chunk& chunk);
  void ApplyPushes(Time now, Chunk& chunk);
  void AskOrCompleteRound(Time now, Chunk& chunk,
                          const std::optional<ChunkValue::Question>& question);
  void Reply(int rank, const Item& request, const Chunk& chunk);
  void KeepWorkersAbreast();
  void CheckForDeadlock(const Chunk& chunk);
  void CheckForDeadlock(const TableHost& table);
  std::optional<std::string> FindStall(Time now, const Chunk& chunk) const;

  Tuning tuning_;
  std::map<int64_t, Chunk> chunks_;
  std::deque<TableHost> tables_;
  std::vector<Worker> workers_;
  std::set<int> touched_ranks_;  // Whose flows may have something to send.
  std::set<int> sending_ranks_;  // Whose flows expect more.
  std::set<int> leading_ranks_;  // From which credit is withheld.
  std::shared_ptr<const Optimizer> optimizer_;
  int64_t last_decision_ = -1;
  std::optional<Push> first_push_;  // Each that is like it counts as a step.
  int64_t steps_ = 0;
  Profiler profiler_;  // It reads a clock, but decides nothing.
  std::optional<ProfilePager> pager_;
};

}  // namespace shoal::protocol
