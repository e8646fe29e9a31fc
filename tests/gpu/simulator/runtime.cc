#include <chrono>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gpu/simulator/memory.h"
#include "gpu/simulator/simulator.h"

namespace shoal::simulator {
namespace {

struct Stream;

// The place in a stream after `count` items.
struct Point {
  std::shared_ptr<Stream> stream;
  int64_t count = 0;
};

struct Item {
  std::function<bool()> attempt;
  bool is_copy = false;  // Copy engines reach every GPU.
  Point after;           // If set, the item only waits.
};

struct Stream {
  int device = 0;
  std::deque<Item> items;
  int64_t done = 0;
  bool capturing = false;
  bool capture_spoiled = false;
  std::vector<Item> captured;
};

struct Event {
  int device = 0;
  Point point;
  std::shared_ptr<double> milliseconds;  // Null unless it is for timing.
};

using Graph = std::vector<Item>;

struct Machine {
  Machine() {
    const char* count = std::getenv("SHOAL_SIMULATED_GPUS");
    memory.resize(count != nullptr ? std::stoi(count) : 2);
  }

  std::mutex mutex;
  std::deque<DeviceMemory> memory;
  std::set<std::pair<int, int>> peers;
  std::map<cudaStream_t, std::shared_ptr<Stream>> streams;
  Calls calls;
  double milliseconds = 0;
};

Machine& GetMachine() {
  static auto* const machine = new Machine;
  return *machine;
}

using Lock = std::unique_lock<std::mutex>;
Lock LockMachine() { return Lock(GetMachine().mutex); }

thread_local int current_device = 0;

int DeviceCount() { return static_cast<int>(GetMachine().memory.size()); }

// With a device of -1, the host's view: nothing.
void ShowMemoryTo(int device, bool everything) {
  Machine& machine = GetMachine();
  for (int other = 0; other < DeviceCount(); ++other) {
    machine.memory[other].SetAccessible(everything || other == device ||
                                        machine.peers.contains({device, other}));
  }
}

Point EndOf(const std::shared_ptr<Stream>& stream) {
  return {stream, stream->done + std::ssize(stream->items)};
}

// Runs the least that reaches `point`, and returns whether it got there.
bool Advance(const Point& point) {
  if (!point.stream) return true;
  Stream& stream = *point.stream;
  while (stream.done < point.count) {
    const Item& item = stream.items.front();
    if (item.attempt) ShowMemoryTo(stream.device, item.is_copy);
    if (!(item.attempt ? item.attempt() : Advance(item.after))) return false;
    stream.items.pop_front();
    ++stream.done;
  }
  return true;
}

bool TryToReach(const Point& point) {
  bool reached = Advance(point);
  if (!reached) {
    for (const auto& [handle, stream] : GetMachine().streams) Advance(EndOf(stream));
    reached = Advance(point);
  }
  ShowMemoryTo(-1, false);
  return reached;
}

void Reach(Lock& lock, const Point& point) {
  while (!TryToReach(point)) {
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    lock.lock();
  }
}

// As cudaFree does. A capture on the device does not survive it.
void SynchronizeDevice(Lock& lock) {
  std::vector<Point> ends;
  for (const auto& [handle, stream] : GetMachine().streams) {
    if (stream->device != current_device) continue;
    stream->capture_spoiled = stream->capturing;
    ends.push_back(EndOf(stream));
  }
  for (const Point& end : ends) Reach(lock, end);
}

// Null for the default stream too, which Shoal never uses.
std::shared_ptr<Stream> Find(cudaStream_t handle) {
  const auto found = GetMachine().streams.find(handle);
  return found == GetMachine().streams.end() ? nullptr : found->second;
}

cudaError_t Add(cudaStream_t handle, Item item) {
  const Lock lock = LockMachine();
  const std::shared_ptr<Stream> stream = Find(handle);
  if (!stream || stream->device != current_device) return cudaErrorInvalidResourceHandle;
  if (stream->capturing) {
    stream->captured.push_back(std::move(item));
  } else {
    ++GetMachine().calls.launches;
    stream->items.push_back(std::move(item));
  }
  return cudaSuccess;
}

std::function<bool()> Once(std::function<void()> work) {
  return [work = std::move(work)] {
    work();
    return true;
  };
}

Event& AsEvent(cudaEvent_t event) { return *reinterpret_cast<Event*>(event); }

}  // namespace

cudaError_t Enqueue(cudaStream_t stream, std::function<void()> work) {
  return Add(stream, {Once(std::move(work))});
}

cudaError_t EnqueuePolled(cudaStream_t stream, std::function<bool()> attempt) {
  return Add(stream, {std::move(attempt)});
}

void AdvanceClock(float milliseconds) { GetMachine().milliseconds += milliseconds; }

Calls CountCalls() {
  const Lock lock = LockMachine();
  return GetMachine().calls;
}

// The runtime's functions, with the names of its header.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "the simulator refused the call"; }
const char* cudaGetErrorName(cudaError_t error) {
  thread_local std::string name;
  name = std::to_string(error);
  return name.c_str();
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = DeviceCount();
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= DeviceCount()) return cudaErrorInvalidDevice;
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  // Few multiprocessors, so that small inputs already need several turns of a grid.
  const std::map<cudaDeviceAttr, int> values = {{cudaDevAttrComputeCapabilityMajor, 9},
                                                {cudaDevAttrComputeCapabilityMinor, 0},
                                                {cudaDevAttrMultiProcessorCount, 2}};
  if (!values.contains(attribute)) return cudaErrorInvalidValue;
  *value = values.at(attribute);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  std::strcpy(properties->name, "Simulated GPU");
  return cudaDeviceGetAttribute(&properties->multiProcessorCount, cudaDevAttrMultiProcessorCount,
                                device);
}

// GPUs 0 and 1 are peers, and so are 2 and 3.
cudaError_t cudaDeviceCanAccessPeer(int* possible, int device, int peer) {
  *possible = (device ^ peer) == 1 ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned /*flags*/) {
  const Lock lock = LockMachine();
  if ((current_device ^ peer) != 1) return cudaErrorInvalidDevice;
  const bool is_new = GetMachine().peers.emplace(current_device, peer).second;
  return is_new ? cudaSuccess : cudaErrorPeerAccessAlreadyEnabled;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  const Lock lock = LockMachine();
  *memory = GetMachine().memory[current_device].Allocate(static_cast<int64_t>(bytes));
  return *memory != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* memory) {
  Lock lock = LockMachine();
  SynchronizeDevice(lock);
  return GetMachine().memory[current_device].Free(memory) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return posix_memalign(memory, 4096, bytes) == 0 ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeHost(void* memory) {
  Lock lock = LockMachine();
  SynchronizeDevice(lock);
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const Lock lock = LockMachine();
  *total = kMemoryBytes;
  *free = kMemoryBytes - GetMachine().memory[current_device].used_bytes();
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return Add(stream, {Once([=] { std::memcpy(target, source, bytes); }), /*is_copy=*/true});
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
  return Enqueue(stream, [=] { std::memset(target, value, bytes); });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* handle, unsigned /*flags*/,
                                         int /*priority*/) {
  const Lock lock = LockMachine();
  const auto stream = std::make_shared<Stream>(Stream{.device = current_device});
  *handle = reinterpret_cast<cudaStream_t>(stream.get());
  GetMachine().streams[*handle] = stream;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  Lock lock = LockMachine();
  const std::shared_ptr<Stream> stream = Find(handle);
  if (!stream) return cudaErrorInvalidResourceHandle;
  Reach(lock, EndOf(stream));
  GetMachine().streams.erase(handle);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = reinterpret_cast<cudaEvent_t>(new Event{current_device});
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = reinterpret_cast<cudaEvent_t>(new Event{current_device, {}, std::make_shared<double>()});
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete &AsEvent(event);
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = static_cast<float>(*AsEvent(end).milliseconds - *AsEvent(start).milliseconds);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  const Lock lock = LockMachine();
  const std::shared_ptr<Stream> stream = Find(handle);
  if (!stream || stream->device != AsEvent(event).device) return cudaErrorInvalidResourceHandle;
  if (stream->capturing) return cudaErrorStreamCaptureUnsupported;
  if (const std::shared_ptr<double> time = AsEvent(event).milliseconds) {
    stream->items.push_back({Once([time] { *time = GetMachine().milliseconds; })});
  }
  AsEvent(event).point = EndOf(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned /*flags*/) {
  const Lock lock = LockMachine();
  const std::shared_ptr<Stream> stream = Find(handle);
  if (!stream) return cudaErrorInvalidResourceHandle;
  if (stream->capturing) return cudaErrorStreamCaptureIsolation;
  stream->items.push_back({.after = AsEvent(event).point});
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const Lock lock = LockMachine();
  return TryToReach(AsEvent(event).point) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  Lock lock = LockMachine();
  ++GetMachine().calls.synchronizations;
  Reach(lock, Point(AsEvent(event).point));
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode /*mode*/) {
  const Lock lock = LockMachine();
  const std::shared_ptr<Stream> stream = Find(handle);
  if (!stream || stream->capturing) return cudaErrorIllegalState;
  stream->capturing = true;
  stream->capture_spoiled = false;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  const Lock lock = LockMachine();
  const std::shared_ptr<Stream> stream = Find(handle);
  if (!stream || !stream->capturing) return cudaErrorIllegalState;
  stream->capturing = false;
  Graph items = std::exchange(stream->captured, {});
  if (stream->capture_spoiled) return cudaErrorStreamCaptureInvalidated;
  *graph = reinterpret_cast<cudaGraph_t>(new Graph(std::move(items)));
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *executable = reinterpret_cast<cudaGraphExec_t>(new Graph(*reinterpret_cast<Graph*>(graph)));
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete reinterpret_cast<Graph*>(graph);
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete reinterpret_cast<Graph*>(executable);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
  const Lock lock = LockMachine();
  const std::shared_ptr<Stream> stream = Find(handle);
  if (!stream || stream->capturing) return cudaErrorInvalidResourceHandle;
  const Graph& items = *reinterpret_cast<Graph*>(executable);
  stream->items.insert(stream->items.end(), items.begin(), items.end());
  ++GetMachine().calls.graph_launches;
  return cudaSuccess;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace shoal::simulator
