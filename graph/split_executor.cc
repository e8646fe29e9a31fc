#include <algorithm>
#include <optional>
#include <tuple>

#include <shoal/engine/error.h>
#include <shoal/graph/split_executor.h>

#include "engine/copies.h"
#include "engine/gpu.h"
#include "engine/pipeline_slots.h"
#include "engine/text.h"
#include "graph/gradient_sum.h"
#include "graph/head_gradients.h"
#include "graph/naming.h"
#include "graph/node.h"
#include "graph/piece_runner.h"

namespace shoal {
namespace {

// By group.
std::vector<Place> PlacesOf(const Grouping& groups, const SplitOptions& options) {
  const std::set<std::string> known(groups.names.begin(), groups.names.end());
  const int workers = options.channel != nullptr ? options.channel->num_workers() : 1;
  for (const auto& [group, place] : options.group_to_ctx) {
    if (!known.contains(group)) {
      Fail("the symbol has no group '", group, "'; ", SuggestName(group, groups.names));
    }
    Require(0 <= place.rank && place.rank < workers, "the group '", group, "' is on worker ",
            place.rank, ", but the job's ranks are 0 to ", workers - 1);
  }
  std::vector<Place> places;
  for (const std::string& group : groups.names) {
    Require(options.group_to_ctx.contains(group), "group_to_ctx does not map the group '", group,
            "'");
    places.push_back(options.group_to_ctx.at(group));
  }
  return places;
}

// Groups on one place have one owner: the first of them.
std::vector<int> OwnersOf(const std::vector<Place>& places) {
  std::map<Place, int> firsts;
  std::vector<int> owners;
  owners.reserve(places.size());
  for (const Place place : places) {
    owners.push_back(firsts.try_emplace(place, owners.size()).first->second);
  }
  return owners;
}

}  // namespace

// All workers walk through one sequence of passes and transfers, and each queues its own. Since
// that sequence could run as it stands, no wait is ever circular.
class SplitExecutor::Impl {
 public:
  Impl(const Symbol& symbol, const Graph& graph, const Grouping& groups, const BindInputs& inputs,
       const SplitOptions& options)
      : channel_(options.channel),
        engine_(inputs.engine != nullptr ? *inputs.engine : Engine::Default()),
        request_(inputs.request == OpRequest::kWriteInplace ? OpRequest::kWrite : inputs.request),
        places_(PlacesOf(groups, options)),
        partition_(graph, groups, OwnersOf(places_), inputs),
        output_names_(symbol.ListOutputs()),
        runners_(partition_.pieces().size()) {
    Require(options.bind.compute_type != DType::kFloat16,
            "compute_type float16 keeps its loss scale on one device; use bfloat16");
    for (const Place place : places_) {
      if (IsOwn(place) && place.ctx.is_gpu()) gpu::RequireDevice(place.ctx.id);
    }
    Allocate(graph.arguments, held.arguments);
    Allocate(graph.aux_states, held.aux_states);
    for (size_t i = 0; i < output_names_.size(); ++i) {
      named_places.emplace(output_names_[i], PlaceOfValue(partition_.graph().outputs[i]));
    }
    MakeRunners(options.bind);
  }

  std::vector<NDArray> Forward(const MicroBatch& batch, bool is_train) {
    last_.reset();
    const Pass pass = Prepare(batch, is_train, request_, 0, 1);
    std::vector<NDArray> outputs(output_names_.size());
    for (int piece = 0; piece < std::ssize(runners_); ++piece) {
      RunForward(piece, pass, batch,
                 [&](size_t, size_t index, const NDArray& output) { outputs[index] = output; });
    }
    last_ = pass;
    return outputs;
  }

  void Backward(const std::vector<NDArray>& head_gradients) {
    Require(request_ != OpRequest::kNull, "Backward: the executor was bound without gradients");
    if (!last_) Fail("Backward: call Forward first, and again before each Backward");
    CheckHeadGradients(*last_->shaped, head_gradients);
    const Pass pass = *std::exchange(last_, std::nullopt);
    for (int piece = std::ssize(runners_); piece-- > 0;) RunBackward(piece, pass, head_gradients);
  }

  void Pipeline(const std::vector<MicroBatch>& batches, bool is_train,
                const OutputCallback& on_output) {
    last_.reset();
    Require(!batches.empty(), "Pipeline: there is no micro-batch");
    if (is_train) RequireOnlyLosses();
    const int count = std::ssize(batches);
    std::vector<Pass> passes;
    for (int micro = 0; micro < count; ++micro) {
      const OpRequest request = !is_train    ? OpRequest::kNull
                                : micro == 0 ? request_
                                             : OpRequest::kAdd;
      passes.push_back(Prepare(batches[micro], is_train, request, micro, count));
    }
    // A piece alternates: micro-batch m goes forward at 2m - depth, and backward at 2m + depth + 1.
    std::vector<std::tuple<int, int, int, bool>> turns;
    for (int piece = 0; piece < std::ssize(runners_); ++piece) {
      const int depth = partition_.pieces()[piece].depth;
      for (int micro = 0; micro < count; ++micro) {
        turns.emplace_back(2 * micro - depth, piece, micro, false);
        if (is_train) turns.emplace_back(2 * micro + depth + 1, piece, micro, true);
      }
    }
    std::ranges::sort(turns);
    for (const auto& [time, piece, micro, backward] : turns) {
      backward ? RunBackward(piece, passes[micro], {})
               : RunForward(piece, passes[micro], batches[micro], on_output);
    }
  }

  BindArrays held;
  std::map<std::string, Place> named_places;

 private:
  struct Pass {
    const Graph* shaped = nullptr;
    bool is_train = false;
    OpRequest request = OpRequest::kNull;
    int micro_batch = 0;
    int micro_batches = 1;
  };

  bool IsOwn(Place place) const {
    return place.rank == (channel_ != nullptr ? channel_->rank() : 0);
  }
  Place PlaceOfValue(int value) const { return places_[partition_.OwnerOf(value)]; }
  Place PlaceOfPiece(int piece) const { return places_[partition_.pieces()[piece].owner]; }
  int SlotOf(int piece, const Pass& pass) const {
    return pass.micro_batch % CountSlots(partition_.pieces()[piece].depth, pass.micro_batches);
  }
  Executor& Current(int piece, const Pass& pass) {
    return runners_[piece]->current(SlotOf(piece, pass));
  }

  void Allocate(const std::vector<int>& variables, ArrayMap& arrays) {
    for (const int index : variables) {
      if (partition_.IsInput(index)) continue;
      const Graph::Value& value = partition_.graph().values[index];
      const Place place = named_places[value.name] = PlaceOfValue(index);
      if (!IsOwn(place)) continue;
      const auto zeros = [&] {
        NDArray array(value.spec.shape, place.ctx, value.spec.dtype, engine_);
        array.SetZero();
        return array;
      };
      arrays[value.name] = NamingOperator("variable", value.name, zeros);
      if (!partition_.WantsGradient(index)) continue;
      held.gradients[value.name] = NamingOperator("the gradient of", value.name, zeros);
    }
  }

  void MakeRunners(BindOptions options) {
    options.shared_exec = nullptr;
    options.group_to_ctx.clear();
    const DType gpu_type = options.compute_type;
    std::set<int> begun;
    for (int index = std::ssize(runners_); index-- > 0;) {
      if (!IsOwn(PlaceOfPiece(index))) continue;
      const Partition::Piece& piece = partition_.pieces()[index];
      std::set<std::string> shared;
      for (const int value : piece.variables) {
        if (!begun.insert(value).second) shared.insert(partition_.NameOf(value));
      }
      options.ctx = PlaceOfPiece(index).ctx;
      options.compute_type = options.ctx.is_gpu() ? gpu_type : DType::kFloat32;
      runners_[index].emplace(partition_, piece, held, std::move(shared), options, engine_);
    }
  }

  const Graph& ShapedFor(const MicroBatch& batch) {
    const Graph& graph = partition_.graph();
    ShapeMap shapes;
    std::vector<std::vector<int64_t>> key;
    for (const int index : graph.arguments) {
      if (!partition_.IsInput(index)) continue;
      const Graph::Value& value = graph.values[index];
      const auto found = batch.inputs.find(value.name);
      Require(found != batch.inputs.end() && !found->second.is_null(),
              "no array was given for the input '", value.name, "'");
      const NDArray& array = found->second;
      Require(array.dtype() == value.spec.dtype, "the input '", value.name, "' is ", array.dtype(),
              ", but was bound as ", value.spec.dtype);
      Require(&array.engine() == &engine_, "the input '", value.name,
              "' belongs to another engine than the executor");
      key.push_back((shapes[value.name] = array.shape()).dims());
    }
    for (const auto& [name, array] : batch.inputs) {
      Require(shapes.contains(name), "'", name, "' is not one of the inputs that were bound");
    }
    const auto found = shaped_.find(key);
    if (found != shaped_.end()) return found->second;
    return shaped_.emplace(std::move(key), partition_.Reshaped(shapes)).first->second;
  }

  // All that can fail or wait comes before anything is queued.
  Pass Prepare(const MicroBatch& batch, bool is_train, OpRequest request, int micro, int count) {
    const Pass pass{&ShapedFor(batch), is_train, request, micro, count};
    for (int piece = 0; piece < std::ssize(runners_); ++piece) {
      if (runners_[piece]) runners_[piece]->Bind(SlotOf(piece, pass), *pass.shaped, request);
    }
    return pass;
  }

  void RequireOnlyLosses() const {
    Require(request_ != OpRequest::kNull, "Pipeline: the executor was bound without gradients");
    for (size_t i = 0; i < output_names_.size(); ++i) {
      Require(!partition_.WantsGradient(partition_.graph().outputs[i]), "Pipeline: output '",
              output_names_[i], "' is no loss; end it in MakeLoss or BlockGrad");
    }
  }

  void CheckHeadGradients(const Graph& shaped, const std::vector<NDArray>& given) const {
    CheckHeadGradientCount(given, output_names_.size());
    for (size_t i = 0; i < output_names_.size(); ++i) {
      const int value = shaped.outputs[i];
      if (!partition_.WantsGradient(value) || !IsOwn(PlaceOfValue(value))) continue;
      CheckHeadGradient(given, i, output_names_[i], shaped.values[value].spec, engine_);
    }
  }

  // `source` and `target` give the arrays, and are called only on their pieces' worker.
  template <class Source, class Target>
  void Transfer(int from, const Source& source, int to, const Target& target) {
    if (runners_[from] && runners_[to]) return QueueCopies({{source(), target()}});
    if (runners_[from]) channel_->Send(source(), PlaceOfPiece(to));
    if (runners_[to]) channel_->Receive(target(), PlaceOfPiece(from));
  }

  void RunForward(int index, const Pass& pass, const MicroBatch& batch,
                  const OutputCallback& on_output) {
    const Partition::Piece& piece = partition_.pieces()[index];
    if (runners_[index]) runners_[index]->Enter(SlotOf(index, pass), *pass.shaped, pass.request);
    for (const int number : piece.incoming) {
      const Partition::Link& link = partition_.links()[number];
      Transfer(
          link.from,
          [&] { return Current(link.from, pass).outputs()[partition_.OutputIndexOf(link.value)]; },
          index, [&] { return Current(index, pass).arg_dict().at(partition_.NameOf(link.value)); });
    }
    if (!runners_[index]) return;
    Executor& executor = Current(index, pass);
    std::vector<ArrayCopy> copies;
    for (const int value : piece.variables) {
      if (!partition_.IsInput(value)) continue;
      const std::string& name = pass.shaped->values[value].name;
      copies.push_back({batch.inputs.at(name), executor.arg_dict().at(name)});
    }
    QueueCopies(std::move(copies));
    executor.SetRandomPosition(batch.position);
    executor.Forward(pass.is_train);
    for (size_t i = 0; on_output && i < output_names_.size(); ++i) {
      const int value = pass.shaped->outputs[i];
      if (partition_.PieceOf(value) != index) continue;
      on_output(pass.micro_batch, i, executor.outputs()[partition_.OutputIndexOf(value)]);
    }
  }

  NDArray ReturnedGradient(int number, const Pass& pass) {
    const Partition::Link& link = partition_.links()[number];
    return runners_[link.from]->ReturnedGradient(SlotOf(link.from, pass), number,
                                                 pass.shaped->values[link.value].spec);
  }

  // For each of the piece's outputs, the sum of what its readers have returned and the caller
  // gives.
  std::vector<NDArray> SumHeadGradients(int index, const Pass& pass,
                                        const std::vector<NDArray>& given) {
    const Partition::Piece& piece = partition_.pieces()[index];
    std::vector<std::vector<NDArray>> parts(piece.outputs.size());
    for (const int link : piece.outgoing) {
      const int value = partition_.links()[link].value;
      if (!partition_.WantsGradient(value)) continue;
      parts[partition_.OutputIndexOf(value)].push_back(ReturnedGradient(link, pass));
    }
    for (size_t i = 0; i < given.size(); ++i) {
      const int value = pass.shaped->outputs[i];
      if (partition_.PieceOf(value) != index || !partition_.WantsGradient(value)) continue;
      parts[partition_.OutputIndexOf(value)].push_back(given[i]);
    }
    std::vector<NDArray> sums(parts.size());
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].size() == 1) sums[i] = parts[i][0];
      if (parts[i].size() < 2) continue;
      GradientSum sum(pass.shaped->values[piece.outputs[i]].spec, PlaceOfPiece(index).ctx, engine_);
      for (const NDArray& part : parts[i]) sum.Add(0, part);
      sums[i] = sum.Total();
    }
    return sums;
  }

  void RunBackward(int index, const Pass& pass, const std::vector<NDArray>& head_gradients) {
    if (runners_[index] && !Current(index, pass).grad_dict().empty()) {
      Current(index, pass).Backward(SumHeadGradients(index, pass, head_gradients));
    }
    for (const int number : partition_.pieces()[index].incoming) {
      const Partition::Link& link = partition_.links()[number];
      if (!partition_.WantsGradient(link.value)) continue;
      Transfer(
          index, [&] { return Current(index, pass).grad_dict().at(partition_.NameOf(link.value)); },
          link.from, [&] { return ReturnedGradient(number, pass); });
    }
  }

  Channel* channel_;
  Engine& engine_;
  OpRequest request_;
  std::vector<Place> places_;  // By group, and so by owner.
  Partition partition_;
  std::vector<std::string> output_names_;
  std::map<std::vector<std::vector<int64_t>>, Graph> shaped_;  // By the shapes of the inputs.
  std::vector<std::optional<PieceRunner>> runners_;            // Set for this worker's pieces.
  std::optional<Pass> last_;
};

std::vector<std::string> ListGroups(const Symbol& symbol) { return Grouping(Graph(symbol)).names; }

SplitExecutor::SplitExecutor(const Symbol& symbol, const BindInputs& inputs,
                             const SplitOptions& options) {
  Require(!EntriesOf(symbol).empty(), "Bind: the symbol has no outputs");
  const Graph graph(symbol);
  impl_ = std::make_unique<Impl>(symbol, graph, Grouping(graph), inputs, options);
}

SplitExecutor::SplitExecutor(SplitExecutor&& other) noexcept = default;
SplitExecutor& SplitExecutor::operator=(SplitExecutor&& other) noexcept = default;
SplitExecutor::~SplitExecutor() = default;

std::vector<NDArray> SplitExecutor::Forward(const MicroBatch& batch, bool is_train) {
  return impl_->Forward(batch, is_train);
}

void SplitExecutor::Backward(const std::vector<NDArray>& head_gradients) {
  impl_->Backward(head_gradients);
}

void SplitExecutor::Pipeline(const std::vector<MicroBatch>& batches, bool is_train,
                             const OutputCallback& on_output) {
  impl_->Pipeline(batches, is_train, on_output);
}

const ArrayMap& SplitExecutor::arg_dict() const { return impl_->held.arguments; }
const ArrayMap& SplitExecutor::grad_dict() const { return impl_->held.gradients; }
const ArrayMap& SplitExecutor::aux_dict() const { return impl_->held.aux_states; }

Place SplitExecutor::PlaceOf(const std::string& name) const {
  const auto found = impl_->named_places.find(name);
  Require(found != impl_->named_places.end(), "'", name,
          "' is no weight, auxiliary state or output of the symbol");
  return found->second;
}

}  // namespace shoal
