#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "kvstore/courier.h"
#include "kvstore/norm_adder.h"
#include "kvstore/relay.h"
#include "kvstore/row_desk.h"
#include "net/flow.h"
#include "net/member_core.h"

namespace shoal::protocol {

// One operation on a whole key.
struct Request {
  int64_t key = 0;  // Counts the keys of all Init calls, in order.
  Op op = Op::kPull;
  int priority = 0;
  Payload value;  // If the operation has one. It must not change until the request is finished.
  int runs = 1;   // Of the key's image, which kSave asks for and kRestore has as its value.
};

// A step towards the end of a request.
struct Delivery {
  int64_t key = 0;
  int64_t offset_bytes = 0;
  Payload value;  // Part of the key's value or image, if the request asked for it.
  bool finished = false;
};

// A worker's part in the protocol. Start nothing before welcome() is set.
class ClientCore final : public MemberCore {
 public:
  ClientCore(const JobConfig& job, const Tuning& tuning, Endpoint endpoint = {});

  // The servers and relays to which this worker must connect.
  std::map<Peer, Endpoint> ListDataPeers() const;

  // Needs all earlier calls and requests to be finished. A Close is finished by ending(), and any
  // other call by TakeCallResult.
  void StartCall(Call call);
  // The summed numbers of a call that has been decided.
  std::optional<std::vector<double>> TakeCallResult();

  // Needs all calls, and the keys' last requests, to be finished. A global norm is that of the keys
  // which worker 0 pushes in one such call.
  void StartRequests(Time now, std::span<const Request> requests);
  std::vector<Delivery> TakeDeliveries();

  // Needs all calls to be finished. The replies come back under `ticket`.
  void StartRows(Time now, int64_t ticket, const std::vector<RowRequest>& requests);
  std::vector<RowDesk::Finished> TakeFinishedRows() { return rows_.TakeFinished(); }

  // What compression has held back of a key, as float32; empty if that is nothing.
  Payload ReadResidual(int64_t key_number) const;
  void WriteResidual(int64_t key_number, const Payload& residual);

  // For a meshed worker, once it is connected to the other one. Needs all calls to be finished.
  void SendParcel(Time now, ParcelId id, const Payload& bytes);
  void ExpectParcel(Time now, ParcelId id, std::span<std::byte> target);
  std::vector<ParcelId> TakeFinishedParcels();

  // This worker has waited too long in an allreduce. The scheduler finds out for whom.
  void OnStall(const std::string& complaint) {
    FailJob({.cause = complaint, .own = false, .stalled = true});
  }

  void OnUnreachable(Time now, Peer peer) override;
  Effects TakeEffects() override;

 private:
  struct Key {
    int64_t size_bytes() const { return spec->size_bytes(); }

    std::shared_ptr<const KeySpec> spec;
    int64_t first_chunk = 0;
    int64_t num_chunks = 0;
    int64_t round = 0;
    Op op = Op::kPull;  // Of the last request.
    int runs = 1;       // Likewise.
    int64_t awaited_chunks = 0;
  };

  struct Chunk {
    int64_t key = 0;
    int64_t offset_bytes = 0;
    int64_t size_bytes = 0;
    int server = 0;
    std::optional<int> relay;  // The neighbour through which pushes go.
    bool awaited = false;
    std::vector<float> residual;  // What compression has held back so far.
  };

  struct Server {
    int64_t awaited_chunks = 0;
    Time last_progress{};
  };

  void OnWelcomed() override;
  void OnDecision(Decision decision) override;
  void OnWaiting() override;
  void OnBatch(Time now, Peer from, Batch batch) override;
  void CheckDeadlines(Time now) override;

  std::optional<std::string> FindCutLink(Time now);

  bool CoversKeys(const Decision& decision) const;
  void AddKeys(Decision& decision);
  void AddChunk(const ChunkSpec& spec, int64_t key_number);
  int64_t CountRelays() const;
  Flow& Touch(Peer peer);

  void StartRequest(Time now, const Request& request);
  Payload CutImage(const Payload& image, const Chunk& chunk) const;
  void PrepareForServer(Item& item);
  void OnReply(Time now, Peer from, Item reply);
  void Deliver(Time now, Item reply);

  void OnNeighbourBatch(Time now, Peer from, Batch batch);
  void Gather(Time now, int64_t calls_done, int rank, Item push);

  bool KnowsSender(Peer from, int rank);
  void OnParcels(Time now, Peer from, Batch batch);

  Tuning tuning_;
  std::vector<Key> keys_;
  std::vector<Chunk> chunks_;
  std::map<Peer, Flow> flows_;
  std::map<Peer, Time> heard_;  // When each link that this worker has opened last brought a batch.
  std::set<Peer> touched_;      // Whose flows may have something to send.
  std::vector<Server> servers_;
  NormAdder norms_;
  std::optional<Relay> relay_;
  Courier courier_;
  RowDesk rows_;
  std::map<int, Peer> senders_;  // Those that have sent this worker pushes or parcels, by rank.
  int64_t calls_done_ = 0;
  std::optional<Call> call_;
  std::optional<std::vector<double>> call_result_;
  std::vector<Delivery> deliveries_;
};

}  // namespace shoal::protocol
