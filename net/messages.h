#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <shoal/engine/dtype.h>
#include <shoal/engine/shape.h>

#include "engine/ledger.h"
#include "net/compression.h"
#include "net/job.h"
#include "net/payload.h"

// The messages of docs/protocol.md. A member is a worker or a server.
namespace shoal::protocol {

constexpr int64_t kMaxKeysPerCall = 100'000;
constexpr int64_t kMaxDimensions = 32;
constexpr int64_t kMaxNameBytes = 1024;
constexpr int64_t kMaxTextBytes = 8192;
constexpr int64_t kMaxSettings = 256;
constexpr int64_t kMaxNumbers = int64_t{1} << 20;
constexpr int64_t kMaxChunks = int64_t{1} << 22;
constexpr int64_t kMaxChunkBytes = int64_t{16} << 20;
constexpr int64_t kMaxItemsPerBatch = 1024;
constexpr int64_t kMaxHeaderBytes = int64_t{256} << 20;
constexpr int64_t kMaxTables = 4096;
constexpr int64_t kMaxRowWidth = 65536;
constexpr int64_t kMaxAdmitAfter = int64_t{1} << 30;
constexpr int64_t kAnyStaleness = int64_t{1} << 62;

// Sizes that all processes of a job share. They change speed, and no result but the rounding
// of an optimizer's norms in float64.
struct Tuning {
  // Keys are cut at no more than this size, and fused into messages of about this size.
  int64_t chunk_bytes = int64_t{1} << 20;
  // How much may be on its way in one direction between a worker and a server.
  int64_t window_bytes = int64_t{4} << 20;
  // How many of a host's workers share the job of summing its pushes.
  int64_t relays_per_host = 8;
};

struct Endpoint {
  std::string host;
  int port = 0;
};

struct KeySpec {
  std::string name;
  Shape shape;
  DType dtype = DType::kFloat32;
  float lr_mult = 1;
  float wd_mult = 1;
  bool optimize = true;
  // If set, each push updates the key on its own, and a worker may lead another by this many.
  std::optional<int64_t> staleness;
  Compression compression;

  int64_t size_bytes() const { return shape.size() * SizeOf(dtype); }
  bool is_trained() const { return optimize && dtype == DType::kFloat32; }

  friend bool operator==(const KeySpec&, const KeySpec&) = default;
};

// Rows of float32 by their ids, which are spread over the servers by hash. See TableInit.
struct TableSpec {
  std::string name;
  int64_t width = 1;
  int64_t num_rows = 0;  // Of a row_sparse key, whose ids are below it. 0 allows any id.
  float init_scale = 0;
  uint64_t seed = 0;
  int64_t admit_after = 1;
  int64_t budget_bytes = 0;
  bool evict = false;
  float lr_mult = 1;
  float wd_mult = 1;
  bool optimize = true;
  std::optional<int64_t> staleness;

  friend bool operator==(const TableSpec&, const TableSpec&) = default;
};

// A run of one key's elements, and the server that holds it.
struct ChunkSpec {
  int64_t id = 0;   // Counts through the job.
  int64_t key = 0;  // Index in the call that declared it.
  int64_t begin = 0;
  int64_t size = 0;
  int server = 0;
};

// Member to scheduler, repeated until it is answered.
struct Join {
  Role role = Role::kWorker;
  std::optional<int> rank;
  int num_workers = 0;
  int num_servers = 0;
  Endpoint endpoint;  // Where it listens. Members with one address are on one host.
  bool meshed = false;
};

// Scheduler to a process that may not join.
struct Refusal {
  std::string reason;
};

struct Neighbour {
  int rank = 0;
  Endpoint endpoint;
};

// Scheduler to each member, once all have joined.
struct Welcome {
  int rank = 0;
  std::vector<Endpoint> servers;
  // The workers with which this one sums its pushes, itself included, by rank. Or else none.
  std::vector<Neighbour> neighbours;
  std::vector<Endpoint> workers;  // By rank, for one that is meshed.
};

// What SIGTERM means to a job. Every process takes on the highest that it hears of.
enum class Termination {
  kImmediate,
  kDeferred,   // The workers keep snapshots, so the others must outlive the signal.
  kRequested,  // Some process has had it.
};

// How one process is doing.
struct Vitals {
  Role role = Role::kWorker;
  int rank = 0;
  double clock_seconds = 0;  // When it was measured, by that process's own clock.
  int64_t memory_bytes = 0;  // Resident.
  Totals totals;
};

// Both ways between scheduler and member. Only a rise of `progress` is a sign of life.
struct Heartbeat {
  int64_t progress = 0;
  Termination termination = Termination::kImmediate;
  // A member's own. To worker 0, all that the scheduler has heard since its last heartbeat.
  std::vector<Vitals> vitals;
};

enum class CallKind {
  kInit,
  kSetOptimizer,
  kAdjustOptimizer,
  kSum,
  kClose,
  kPlace,
  kInitTables,
  // For profiles; see net/profile_pages.h. The first is a barrier that includes the servers. The
  // second gives worker 0 the numbers of all workers and servers, end to end.
  kCompareClocks,
  kGatherProfile,
};

// Worker to scheduler: its part in something that all workers do together. The worker has no
// request outstanding, and starts none until the call is decided.
struct Call {
  int64_t sequence = 0;  // Counts the worker's calls, from 0.
  CallKind kind = CallKind::kSum;
  std::vector<KeySpec> keys;
  std::string optimizer;
  std::map<std::string, std::string> settings;
  std::vector<double> numbers;  // For kPlace, worker 0's are the task; see scheduler/placement.h.
  std::vector<TableSpec> tables;
};

// Scheduler to all that gather pushes, when the first worker enters a call: it pushes no more.
struct Waiting {
  int64_t sequence = 0;
  CallKind kind = CallKind::kSum;
  int rank = 0;
};

// Scheduler to servers, then to workers: the agreed call, with the sums as its numbers. A server
// is told only of its own chunks.
struct Decision {
  Call call;
  std::vector<ChunkSpec> chunks;
};

// Server to scheduler: a decision has taken effect.
struct Applied {
  int64_t sequence = 0;
  std::vector<double> numbers;  // Its part in kGatherProfile.
};

// Member to scheduler: the job cannot go on.
struct Report {
  std::string cause;
  bool own = true;  // False if the sender only noticed that another process failed.
  // The sender has waited too long in an allreduce. Those that do not say so too are to blame.
  bool stalled = false;
};

// Scheduler to members: the job is over.
struct Stop {
  std::string cause;  // Empty if it ended well.
  bool own = false;   // Whether the receiver failed first.
};

// Member to scheduler, in answer to Stop.
struct Bye {};

enum class Op {
  // Requests. A worker has at most one outstanding for each chunk.
  kAssign,    // Worker 0's initial value, as round 0.
  kPush,      // A term of the sum of `round`.
  kPushPull,  // The same, answered with the value.
  kPull,      // Asks for the value after `round`.
  // Replies, sent once `round` is complete.
  kDone,
  kValue,
  // For an optimizer that needs norms, within a round. A server sends worker 0 the chunk's sums of
  // squares, and gets them back added up: over the gradients of the push, or over the key.
  kGradientSquares,
  kTensorSquares,
  // Between two workers. A parcel is an array: `round` counts those sent to that worker, and
  // `chunk` its parts. The receipt comes once it has been copied to where it belongs.
  kParcel,
  kReceipt,
  // For snapshots, while nobody pushes. The first asks for the chunk's image, which the second
  // brings. The third replaces it, once and before any push, and the fourth confirms that.
  kSave,
  kImage,
  kRestore,
  kRestored,
  // For tables, with the payloads of net/rows.h. `chunk` is the table's number, and `round` counts
  // the worker's requests to that server about it. Any number may be outstanding.
  kAddRows,     // Ids and gradients: a part of a push.
  kPushRows,    // Its last part, which may be empty.
  kPullRows,    // Ids, answered with their rows.
  kPeekRows,    // The same, with zeros for those that have none.
  kWriteRows,   // The number of runs as an int64, and then records.
  kResetTable,  // A TableState.
  kScanTable,   // A ScanRequest.
  kTableReply,  // One for each of those.
};

// The image of a key or a chunk is its count of updates as an int64, and then runs of equal size:
// its value, and each of its optimizer's states.
constexpr int64_t kImageHeaderBytes = 8;
constexpr int64_t ImageBytes(int64_t value_bytes, int runs) {
  return kImageHeaderBytes + runs * value_bytes;
}

// The payload of those two: two float64, of which kGradientSquares uses the first.
constexpr int64_t kSquaresBytes = 16;

// A payload in the sender's shared memory.
struct SharedBytes {
  int64_t offset = 0;
  int64_t size = 0;
};

struct Item {
  Op op = Op::kPull;
  int64_t chunk = 0;
  int64_t round = 0;  // For an asynchronous key it counts the worker's own requests, pulls too.
  int priority = 0;
  Payload payload;
  std::vector<int> summed_ranks;      // Of a push that is the sum of a host's, in rising order.
  std::optional<SharedBytes> shared;  // Stands for the payload, between two transports only.
  int64_t parcel_bytes = 0;           // Of all its parts.
};

// Both ways between a worker and a server or a relay. Without items it only returns credit.
struct Batch {
  int rank = 0;                // The worker's.
  int64_t calls_done = 0;      // The worker's count of decided calls.
  int64_t sent_bytes = 0;      // The sender's running total, with this batch.
  int64_t received_bytes = 0;  // The highest total that it has seen from the other side.
  std::vector<Item> items;
  bool wants_answer = false;  // Any batch will do, as a sign that the link works.
  bool has_more = false;      // The sender has further items queued.
};

// Both ways between the transports at the ends of a data connection within one host.
struct MemoryOffer {
  int pid = 0;
  int fd = 0;
  uint64_t token = 0;         // Part of the memory's name. 0 if the sender has none to offer.
  bool mapped_yours = false;  // The receiver may now send payloads through its own.
};

using Message = std::variant<Join, Refusal, Welcome, Heartbeat, Call, Waiting, Decision, Applied,
                             Report, Stop, Bye, Batch, MemoryOffer>;

constexpr bool IsForTable(Op op) { return op >= Op::kAddRows; }
constexpr bool MayLackPayload(Op op) { return op == Op::kPushRows || op == Op::kTableReply; }
constexpr bool HasPayload(Op op) {
  return op != Op::kPull && op != Op::kDone && op != Op::kReceipt && op != Op::kSave &&
         op != Op::kRestored;
}
// The reply to a request.
constexpr Op AnswerTo(Op op) {
  if (op == Op::kSave) return Op::kImage;
  if (op == Op::kRestore) return Op::kRestored;
  return op == Op::kPull || op == Op::kPushPull ? Op::kValue : Op::kDone;
}
constexpr bool HasSquares(Op op) { return op == Op::kGradientSquares || op == Op::kTensorSquares; }
constexpr bool IsReply(Op op) {
  return op == Op::kDone || op == Op::kValue || op == Op::kImage || op == Op::kRestored;
}
constexpr bool IsPush(Op op) { return op == Op::kPush || op == Op::kPushPull; }
constexpr bool WantsValue(Op op) { return AnswerTo(op) == Op::kValue; }

// Views a payload of float32.
inline std::span<const float> FloatsOf(const Payload& payload) {
  return {reinterpret_cast<const float*>(payload.bytes.data()), payload.size() / sizeof(float)};
}

// These throw, naming the limit that is passed.
void Validate(const KeySpec& key);
void Validate(const TableSpec& table);
void Validate(const Call& call);

std::ostream& operator<<(std::ostream& out, const Endpoint& endpoint);
// The name of the KVStore method.
std::ostream& operator<<(std::ostream& out, CallKind kind);

}  // namespace shoal::protocol
