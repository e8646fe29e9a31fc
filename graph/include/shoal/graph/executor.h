#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include <shoal/engine/ndarray.h>
#include <shoal/graph/symbol.h>
#include <shoal/ops/request.h>

namespace shoal {

class Executor;

struct BindOptions {
  Context ctx;
  // Shares its arena of intermediate values. The two then take turns, and a Forward of one
  // discards what the other kept for Backward. Either may be freed first.
  const Executor* shared_exec = nullptr;
  // Allows fusion and a layout other than the declared one between operators.
  bool optimize = true;
  // Passes are cut after about this many bytes of gradients, so that the first can be sent while
  // the rest are computed, and likewise before weights that may still be arriving.
  int64_t bucket_bytes = int64_t{1} << 20;

  // The rest matter on a GPU. With kBfloat16 or kFloat16, convolutions, dense layers and the values
  // between them use that type, while the executor's arrays stay float32. It needs `optimize`.
  DType compute_type = DType::kFloat32;
  // Uses only kernels that give the same bits in every run.
  bool deterministic = false;
  // Replays each part of a pass as one CUDA graph.
  bool capture = true;

  // Where the nodes tagged with each ctx_group run. Other operators follow their first input, and
  // values are copied between devices as needed. If it is empty, tags are ignored.
  std::map<std::string, Context> group_to_ctx;
  // Backward computes some values again instead of keeping them, so that the arena is less than
  // half as large where the graph allows. The results stay the same.
  bool recompute = false;
};

// The arrays of an executor, by variable name, all of one engine. Without group_to_ctx they are all
// on the executor's context; with it, a tagged variable's are on its group's.
struct BindArrays {
  ArrayMap arguments;
  ArrayMap aux_states;
  ArrayMap gradients;  // Only for the arguments that need one.
  // For `gradients`; kWrite where absent. With kWriteInplace the array may be an argument's, which
  // Backward then overwrites last.
  std::map<std::string, OpRequest> requests;
};

// Describes the arrays for SimpleBind to allocate.
struct BindInputs {
  ShapeMap shapes;  // Of the data and labels, which get no gradient.
  TypeMap types;
  // For every other floating-point argument: kNull for inference, kAdd to accumulate.
  OpRequest request = OpRequest::kWrite;
  std::set<std::string> frozen;  // Other arguments that get no gradient.
  Engine* engine = nullptr;      // If null, shared_exec's or else the default.
  // Executors that share an arena and set this also share the memory of inputs with one name, so
  // each must be filled just before its Forward.
  bool share_inputs = false;
};

struct ReshapeOptions {
  // Lets arrays that Reshape was not told of, such as labels, change their shapes too.
  bool partial_shaping = false;
  // Gives new, zeroed memory to an array that outgrows what it was bound with.
  bool allow_up_sizing = false;
};

// Gets a copy of a value, which may still be pending. It runs inside Forward and Backward on the
// caller's thread, and may wait for the array, but must not use the executor.
using MonitorCallback = std::function<void(const std::string& name, const NDArray& value)>;

// Where in a run a Forward stands. Random operators draw from this and from nothing else.
struct RandomPosition {
  uint64_t seed = 0;
  uint64_t step = 0;
  uint64_t first_sample = 0;  // The place of this batch's first row in the job's whole batch.
};

// A symbol compiled for fixed shapes. Forward and Backward only push work to the engine: wait on
// the arrays for results and failures. Use those that share an arena from one thread at a time.
class Executor {
 public:
  Executor(const Symbol& symbol, BindArrays arrays, const BindOptions& options = {});
  // Allocates zeroed arrays. With shared_exec, those not in `inputs.shapes` are taken by name from
  // that executor, or from an earlier SimpleBind to the same arena.
  static Executor SimpleBind(const Symbol& symbol, const BindInputs& inputs,
                             const BindOptions& options = {});

  Executor(Executor&& other) noexcept;
  Executor& operator=(Executor&& other) noexcept;
  // Does not wait: pending work keeps what it needs.
  ~Executor();

  // `is_train` is MXNet's: it turns on Dropout and batch statistics.
  void Forward(bool is_train);
  // Forward, one node at a time: call it with steps 0, 1, 2 and so on, in which variables count
  // too. Returns the number of steps left. It runs without what `optimize` allows.
  int PartialForward(bool is_train, int step);
  // Once after each Forward. Takes a gradient for each output; those of loss heads may be null
  // or left out.
  void Backward(const std::vector<NDArray>& head_gradients = {});

  // An executor for other input shapes. It shares this one's arena and weights, and its arrays of
  // another shape are views of this one's.
  Executor Reshape(const ShapeMap& shapes, const ReshapeOptions& options = {}) const;

  // From the next Forward on, shows `callback` each operator's outputs (fc1_output) and gradients
  // (fc1_backward_weight), and with `monitor_all` its inputs too (fc1_data). Until a null callback
  // is set, passes run one operator at a time, without what `optimize` allows.
  void SetMonitorCallback(MonitorCallback callback, bool monitor_all = false);

  // For the next Forward. Each training Forward then advances the step by one. Executors that
  // share memory share the position.
  void SetRandomPosition(const RandomPosition& position);

  // What Forward writes. They come from the pool at Forward, or as zeros if asked for before.
  const std::vector<NDArray>& outputs() const;
  // Lets go of the outputs, so that another executor can use their memory. Handles that the caller
  // has copied keep their values, and the next Forward takes new arrays. Call it after Backward.
  void ReleaseOutputs();

  const ArrayMap& arg_dict() const;
  const ArrayMap& grad_dict() const;
  const ArrayMap& aux_dict() const;
  // The state of float16's loss scaling, as bytes for a snapshot to keep. Otherwise null.
  NDArray loss_scale() const;
  Engine& engine() const;

  // The size of arena that this executor needs, on all its devices together.
  int64_t planned_bytes() const;
  // The steps of the plan, with their devices and their places in the arena.
  std::string DebugStr() const;

 private:
  class Impl;

  explicit Executor(std::unique_ptr<Impl> impl);
  Impl& impl() const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace shoal
