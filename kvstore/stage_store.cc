#include <algorithm>
#include <utility>

#include <shoal/engine/error.h>

#include "kvstore/backends.h"
#include "kvstore/mesh.h"
#include "kvstore/value_table.h"

namespace shoal {
namespace {

// A smaller array is summed whole by one replica.
constexpr int64_t kCutFromBytes = int64_t{256} << 10;

void QueueSum(const std::vector<NDArray>& terms, const NDArray& total, Lane lane) {
  Task task{.ctx = total.ctx(), .lane = lane, .priority = 1};
  for (const NDArray& term : terms) task.reads.push_back(term.var());
  total.DeclareWrite(task);
  total.engine().Push(std::move(task),
                      [terms, total](const RunContext& run) { SumArrays(run, terms, total); });
}

// Each stage keeps its values and runs its optimizer, so no process needs room for the whole model.
// The workers that hold one stage sum its gradients among themselves, in the order of their ranks.
class StageStore final : public StoreBase {
 public:
  StageStore(Mesh& mesh, int replica_size)
      : mesh_(mesh), replica_size_(replica_size), replicas_(mesh.num_workers() / replica_size) {}

  std::string type() const override { return "stage"; }
  int rank() const override { return mesh_.rank(); }
  int num_workers() const override { return mesh_.num_workers(); }
  void Abort(const std::string& reason) override { mesh_.Abort(reason); }

  // A key would be summed only over one stage.
  void QueueVote(const NDArray& counts) override {
    if (rank() != 0) {
      mesh_.Send(counts, {0});
      return mesh_.Receive(counts, {0});
    }
    std::vector<NDArray> terms = {counts};
    for (int other = 1; other < num_workers(); ++other) {
      terms.emplace_back(counts.shape(), counts.ctx(), counts.dtype(), counts.engine());
      mesh_.Receive(terms.back(), {other});
    }
    QueueSum(terms, counts, Lane::kInline);
    for (int other = 1; other < num_workers(); ++other) mesh_.Send(counts, {other});
  }

 private:
  int own_replica() const { return rank() / replica_size_; }
  Place PlaceIn(int replica, const NDArray& like) const {
    return {replica * replica_size_ + rank() % replica_size_, like.ctx()};
  }

  void SendToOthers(const NDArray& array, int source) {
    if (source != own_replica()) return mesh_.Receive(array, PlaceIn(source, array));
    for (int replica = 0; replica < replicas_; ++replica) {
      if (replica != source) mesh_.Send(array, PlaceIn(replica, array));
    }
  }

  void AddKeys(const std::vector<KeyInit>& keys) override {
    int64_t number = std::ssize(specs()) - std::ssize(keys);
    for (const KeyInit& key : keys) {
      table_.Add(key);
      SendToOthers(table_.value(number++), 0);
    }
    const bool trains = std::ranges::any_of(specs(), &protocol::KeySpec::optimize);
    const std::vector<std::vector<double>> all = mesh_.Gather({trains ? 1.0 : 0.0});
    training_ranks_.clear();
    for (int stage = 0; stage < replica_size_; ++stage) {
      const int other = own_replica() * replica_size_ + stage;
      if (all[other][0] != 0) training_ranks_.push_back(other);
    }
  }

  void UseOptimizer(const protocol::Call& call) override {
    mesh_.Call(call);
    table_.UseOptimizer(optimizer(), call.kind);
    table_.ShareNorms([this](const std::vector<NDArray>& own) { return GatherSquares(own); });
  }

  void Exchange(std::vector<KeyWork> all) override {
    for (auto work = all.rbegin(); work != all.rend() && replicas_ > 1; ++work) {
      if (work->values.empty()) continue;
      Require(work->values.size() == 1, "kvstore: a stage pushes one array for each key");
      SumOverReplicas(work->key, work->values[0].Reshape({work->values[0].size()}));
    }
    table_.Queue(std::move(all), orders());
  }

  // Each replica sums one part, and sends the result to the others.
  void SumOverReplicas(int64_t key, const NDArray& flat) {
    const int parts = flat.size_bytes() < kCutFromBytes ? 1 : replicas_;
    const auto part_of = [&](int part) {
      return flat.Slice(flat.size() * part / parts, flat.size() * (part + 1) / parts);
    };
    const auto owner_of = [&](int part) { return static_cast<int>((key + part) % replicas_); };
    std::vector<NDArray> terms;
    NDArray own;
    for (int part = 0; part < parts; ++part) {
      if (owner_of(part) != own_replica()) {
        mesh_.Send(part_of(part), PlaceIn(owner_of(part), flat));
        continue;
      }
      own = part_of(part);
      for (int replica = 0; replica < replicas_; ++replica) {
        const bool is_own = replica == own_replica();
        terms.push_back(is_own ? own : staging_.Term(key, replica, own));
        if (!is_own) mesh_.Receive(terms.back(), PlaceIn(replica, flat));
      }
    }
    if (!terms.empty()) {
      // A sum may overwrite only its first term, and the first two may trade places.
      if (own_replica() == 1) std::swap(terms[0], terms[1]);
      QueueSum(terms, terms[0], Lane::kCompute);
      if (own_replica() > 1) terms[0].CopyTo(own);
    }
    for (int part = 0; part < parts; ++part) SendToOthers(part_of(part), owner_of(part));
  }

  // The sums of squares of all stages, for a norm of the whole model's gradient.
  std::vector<NDArray> GatherSquares(const std::vector<NDArray>& by_device) {
    const auto on_host = [this] { return NDArray({1}, Context::Cpu(), DType::kFloat64, engine()); };
    std::vector<NDArray> terms;
    for (const NDArray& squares : by_device) squares.CopyTo(terms.emplace_back(on_host()));
    QueueSum(terms, terms[0], Lane::kInline);
    std::vector<NDArray> by_stage;
    for (const int source : training_ranks_) {
      by_stage.push_back(source == rank() ? terms[0] : on_host());
      if (source != rank()) mesh_.Receive(by_stage.back(), {source});
      for (const int target : training_ranks_) {
        if (source == rank() && target != source) mesh_.Send(terms[0], {target});
      }
    }
    return by_stage;
  }

  Sharers sharers() const override { return {replicas_, own_replica()}; }
  void ReadImages(const std::vector<Image>& images) override {
    for (const Image& image : images) table_.ReadImage(image.key, image.target);
  }
  void WriteImages(const std::vector<Image>& images) override {
    for (const Image& image : images) table_.WriteImage(image.key, image.source.bytes);
  }

  std::vector<double> CallWorkers(protocol::Call call) override {
    return mesh_.Call(std::move(call));
  }

  void Leave() override { mesh_.Close(); }

  Mesh& mesh_;
  int replica_size_;
  int replicas_;
  std::vector<int> training_ranks_;  // Those of this replica that have weights.
  ValueTable table_;
  Staging staging_;
};

}  // namespace

std::unique_ptr<StoreBase> MakeStageStore(Mesh& mesh, int replica_size) {
  return std::make_unique<StageStore>(mesh, replica_size);
}

}  // namespace shoal
