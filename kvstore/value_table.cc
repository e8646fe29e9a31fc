#include "kvstore/value_table.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "engine/profiler.h"

namespace shoal {
namespace {

NDArray CopyOn(Context ctx, const NDArray& array) {
  NDArray copy(array.shape(), ctx, array.dtype(), array.engine());
  array.CopyTo(copy);
  return copy;
}

void DeclareUpdate(const Var& var, Task& task) {
  task.reads.push_back(var);
  task.writes.push_back(var);
}

void ReserveDoubles(NDArray& array, int64_t count, const NDArray& near) {
  if (!array.is_null() && array.size() >= count) return;
  array = NDArray({count}, near.ctx(), DType::kFloat64, near.engine());
}

Squares* SquaresIn(const NDArray& scratch) {
  return scratch.is_null() ? nullptr : reinterpret_cast<Squares*>(scratch.bytes());
}

}  // namespace

void ValueTable::Add(const KeyInit& key) {
  entries_.push_back({key.adopt ? key.value : CopyOn(key.value.ctx(), key.value), key.lr_mult,
                      key.wd_mult, key.optimize});
}

void ValueTable::Move(int64_t key, Context ctx) {
  Entry& entry = entries_[key];
  if (entry.value.ctx() == ctx) return;
  entry.value = CopyOn(ctx, entry.value);
  if (entry.state == nullptr) return;
  entry.state =
      std::make_shared<State>(State{CopyOn(ctx, entry.state->values), entry.state->steps});
}

void ValueTable::ReadImage(int64_t key, const NDArray& target) const {
  const Entry& entry = entries_[key];
  const std::span<std::byte> image(target.bytes(), target.size_bytes());
  entry.value.CopyToBytes(image.subspan(protocol::kImageHeaderBytes, entry.value.size_bytes()));
  const int64_t steps = entry.state != nullptr ? entry.state->steps : 0;
  std::memcpy(image.data(), &steps, sizeof steps);
  const std::span<std::byte> states =
      image.subspan(protocol::ImageBytes(entry.value.size_bytes(), 1));
  if (entry.state != nullptr) return entry.state->values.CopyToBytes(states);
  std::ranges::fill(states, std::byte{0});
}

void ValueTable::WriteImage(int64_t key, std::span<const std::byte> image) {
  Entry& entry = entries_[key];
  const NDArray& value = entry.value;
  value.CopyFromBytes(image.subspan(protocol::kImageHeaderBytes, value.size_bytes()));
  if (optimizer_ == nullptr || !entry.optimize) return;
  const auto states = image.subspan(protocol::ImageBytes(value.size_bytes(), 1));
  const Shape shape = {static_cast<int64_t>(states.size() / sizeof(float))};
  entry.state =
      std::make_shared<State>(State{NDArray(shape, value.ctx(), DType::kFloat32, value.engine())});
  std::memcpy(&entry.state->steps, image.data(), protocol::kImageHeaderBytes);
  entry.state->values.CopyFromBytes(states);
}

void ValueTable::UseOptimizer(std::shared_ptr<const Optimizer> optimizer, protocol::CallKind kind) {
  optimizer_ = std::move(optimizer);
  if (kind == protocol::CallKind::kAdjustOptimizer) return;
  for (Entry& entry : entries_) entry.state = nullptr;
}

void ValueTable::Queue(std::vector<KeyWork> all, const std::vector<Var>& orders) {
  if (all.empty()) return;
  std::vector<ArrayCopy> copies;
  for (const std::span<KeyWork> bucket : CutIntoBuckets(all, kGpuBucketBytes)) {
    for (KeyWork& work : bucket) staging_.Fetch(work, value(work.key).ctx(), copies);
    QueueCopies(std::exchange(copies, {}));
  }

  std::map<Context, Share> shares;
  for (KeyWork& work : all) {
    const NDArray& stored = value(work.key);
    std::erase_if(work.outputs, [&](const NDArray& output) {
      const bool far = PlaceNear(stored.ctx(), output.ctx()) != output.ctx();
      if (far) copies.push_back({stored, output, work.priority});
      return far;
    });
    Task& task = shares[stored.ctx()].task;
    std::vector<Step>& steps = shares[stored.ctx()].steps;
    task.ctx = stored.ctx();
    task.priority = steps.empty() ? work.priority : std::max(task.priority, work.priority);
    if (!orders.empty()) DeclareUpdate(orders[work.key], task);
    steps.push_back(Prepare(std::move(work), task));
  }
  if (optimizer_ && (optimizer_->needs_global_norm() || optimizer_->needs_tensor_norms())) {
    PrepareNorms(shares);
  }
  for (auto& [ctx, share] : shares) {
    Engine& engine = share.steps[0].entry.value.engine();
    Task task = std::move(share.task);
    engine.Push(std::move(task), [own = std::move(share), optimizer = optimizer_](
                                     const RunContext& run) { Run(run, optimizer.get(), own); });
  }
  QueueCopies(std::move(copies));
}

ValueTable::Step ValueTable::Prepare(KeyWork work, Task& task) {
  Entry& entry = entries_[work.key];
  const NDArray& stored = entry.value;
  task.reads.push_back(stored.var());
  for (const NDArray& term : work.values) task.reads.push_back(term.var());
  for (const NDArray& output : work.outputs) output.DeclareWrite(task);
  if (work.values.empty()) return {entry, std::move(work)};

  task.writes.push_back(stored.var());
  const bool updates = optimizer_ != nullptr && entry.optimize;
  if (updates && entry.state == nullptr) {
    const Shape shape = {optimizer_->num_states() * stored.size()};
    entry.state = std::make_shared<State>(
        State{NDArray(shape, stored.ctx(), DType::kFloat32, stored.engine())});
    entry.state->values.SetZero();
  }
  if (updates) DeclareUpdate(entry.state->values.var(), task);
  // An adopted array may be any of the terms, and a sum may overwrite only the first.
  const auto is_stored = [&stored](const NDArray& term) { return term.bytes() == stored.bytes(); };
  NDArray sum;
  if (work.values.size() > 1 &&
      (updates || std::any_of(work.values.begin() + 1, work.values.end(), is_stored))) {
    sum = staging_.Result(work.key, stored, stored.ctx());
    sum.DeclareWrite(task);
  }
  return {entry, std::move(work), std::move(sum), updates};
}

void ValueTable::PrepareNorms(std::map<Context, Share>& shares) {
  std::vector<Share*> measured;
  for (auto& [ctx, share] : shares) {
    int64_t size = 0;
    for (const Step& step : share.steps) {
      if (step.updates) size += Optimizer::ScratchSize(step.entry.value.size());
    }
    if (size == 0) continue;
    NormArrays& norms = norms_[ctx];
    const NDArray& near = share.steps[0].entry.value;
    ReserveDoubles(norms.scratch, size * int64_t{sizeof(Squares) / sizeof(double)}, near);
    share.scratch = norms.scratch;
    share.scratch.DeclareWrite(share.task);
    if (!optimizer_->needs_global_norm()) continue;
    ReserveDoubles(norms.own_squares, 1, near);
    QueueMeasurement(share, norms.own_squares);
    measured.push_back(&share);
  }
  ExchangeSquares(measured);
}

// Takes the summing of the gradients over from the share's own task.
void ValueTable::QueueMeasurement(Share& share, const NDArray& own_squares) {
  Task task{.ctx = share.task.ctx,
            .writes = {share.scratch.var(), own_squares.var()},
            .priority = share.task.priority};
  std::vector<Step> steps;
  for (Step& step : share.steps) {
    if (!step.updates) continue;
    steps.push_back(step);
    for (const NDArray& term : step.work.values) task.reads.push_back(term.var());
    if (step.sum.is_null()) continue;
    step.sum.DeclareWrite(task);
    share.task.reads.push_back(step.sum.var());
    step.work.values = {std::exchange(step.sum, {})};
  }
  own_squares.engine().Push(std::move(task), [steps = std::move(steps), scratch = share.scratch,
                                              own_squares](const RunContext& run) {
    std::vector<WeightUpdate> updates;
    updates.reserve(steps.size());
    for (const Step& step : steps) {
      if (!step.sum.is_null()) SumArrays(run, step.work.values, step.sum);
      updates.push_back(UpdateOf(step));
    }
    Optimizer::MeasureGradients(run, updates, SquaresIn(scratch), own_squares.data<double>());
  });
}

// Every device adds the same numbers in the same order, and so clips by the same factor.
void ValueTable::ExchangeSquares(const std::vector<Share*>& shares) {
  if (shares.empty()) return;
  std::vector<NDArray> measured;
  measured.reserve(shares.size());
  for (const Share* share : shares) measured.push_back(norms_[share->task.ctx].own_squares);
  if (gather_squares_) measured = gather_squares_(measured);
  std::vector<ArrayCopy> copies;
  for (Share* share : shares) {
    NormArrays& norms = norms_[share->task.ctx];
    for (size_t index = 0; index < measured.size(); ++index) {
      NDArray squares = measured[index];
      if (squares.ctx() != share->task.ctx) {
        NDArray& fetched = norms.fetched[index];
        ReserveDoubles(fetched, 1, share->scratch);
        copies.push_back({squares, fetched, share->task.priority});
        squares = fetched;
      }
      share->task.reads.push_back(squares.var());
      share->squares_by_device.push_back(std::move(squares));
    }
    ReserveDoubles(norms.all_squares, 1, share->scratch);
    share->all_squares = norms.all_squares;
    share->all_squares.DeclareWrite(share->task);
  }
  QueueCopies(std::move(copies));
}

WeightUpdate ValueTable::UpdateOf(const Step& step) {
  const Entry& entry = step.entry;
  return {.weight = entry.value.data<float>(),
          .gradient = (step.sum.is_null() ? step.work.values[0] : step.sum).data<float>(),
          .states = entry.state->values.data<float>(),
          .size = entry.value.size(),
          .lr_mult = entry.lr_mult,
          .wd_mult = entry.wd_mult};
}

void ValueTable::Run(const RunContext& run, const Optimizer* optimizer, const Share& share) {
  const Busy busy(Activity::kCompute);
  const KernelSpan span(run.ctx, SpanKind::kUpdate, "optimizer", {});
  std::vector<WeightUpdate> updates;
  for (const Step& step : share.steps) {
    if (step.work.values.empty()) continue;
    std::span<const NDArray> terms = step.work.values;
    if (!step.sum.is_null()) {
      SumArrays(run, terms, step.sum);
      terms = {&step.sum, 1};
    }
    if (step.updates) {
      updates.emplace_back(UpdateOf(step)).step = ++step.entry.state->steps;
    } else {
      SumArrays(run, terms, step.entry.value);
    }
  }
  const double* gradient_squares = nullptr;
  if (!share.all_squares.is_null()) {
    SumArrays(run, share.squares_by_device, share.all_squares);
    gradient_squares = share.all_squares.data<double>();
  }
  if (!updates.empty()) optimizer->Update(run, updates, gradient_squares, SquaresIn(share.scratch));
  for (const Step& step : share.steps) {
    for (const NDArray& output : step.work.outputs) CopyInTask(run, step.entry.value, output);
  }
}

}  // namespace shoal
