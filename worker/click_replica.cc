#include "worker/click_replica.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include <shoal/worker/tables.h>

#include "engine/profiler.h"
#include "kvstore/store_types.h"
#include "worker/auc.h"
#include "worker/click_device.h"
#include "worker/score.h"

namespace shoal {
namespace {

// The nearest that float32 comes to 1.
constexpr double kLeastProbability = 0x1p-24;

// `auc` may be null.
void QueueClickScoring(const NDArray& probabilities, const NDArray& labels, const NDArray& total,
                       std::shared_ptr<AucCounts> auc, const Var& auc_var) {
  Task task{
      .reads = {probabilities.var(), total.var()}, .writes = {total.var()}, .lane = Lane::kInline};
  if (auc != nullptr) {
    task.reads.push_back(auc_var);
    task.writes.push_back(auc_var);
  }
  total.engine().Push(std::move(task), [=, auc = std::move(auc)](const RunContext&) {
    Score& score = *reinterpret_cast<Score*>(total.bytes());
    for (int64_t i = 0; i < labels.size(); ++i) {
      const float click = probabilities.data<float>()[i];
      const bool clicked = labels.data<float>()[i] > 0;
      score.cross_entropy -= std::log(std::max(clicked ? click : 1.0 - click, kLeastProbability));
      score.correct += (click > 0.5F) == clicked ? 1 : 0;
      ++score.samples;
      if (auc != nullptr) auc->Add(click, clicked);
    }
  });
}

class ClickReplica final : public Replica {
 public:
  ClickReplica(const TrainOptions& options, const Problem& problem, const ClickSpec& spec,
               const GroupOptions& group, Engine& engine, KVStore& store)
      : data_(problem.data),
        spec_(spec),
        engine_(engine),
        store_(store),
        table_(ClickTableOf(options, spec.width)),
        pulls_ahead_(IsAsynchronous(store.type()) && options.staleness != 0) {
    for (const Context ctx : group.contexts) {
      BindOptions bind = group.bind;
      bind.ctx = ctx;
      devices_.emplace_back(problem.model, spec, bind, engine);
    }
    table_.engine = &engine;
    store.InitTables({table_});
  }

  std::vector<BindArrays> arrays() const override {
    std::vector<BindArrays> copies;
    copies.reserve(devices_.size());
    for (const ClickDevice& device : devices_) copies.push_back(device.weights());
    return copies;
  }

  // In step with other workers, the next rows must show this update, and so come with its reply.
  NDArray Train(const Batch& batch, uint64_t /*seed*/, int64_t /*step*/) override {
    std::vector<ClickFeed> feeds = std::exchange(next_feeds_, {});
    if (feeds.empty() || next_samples_ != batch.samples) {
      feeds = Read(*data_.train, batch.samples);
      store_.PullRows(PullsOf(feeds));
    }
    next_samples_ = batch.next_samples;
    if (pulls_ahead_) store_.PullRows(ReadNext());
    std::vector<KeyRows> gradients;
    NDArray score = MakeZeroScore(engine_);
    for (size_t i = 0; i < feeds.size(); ++i) {
      const ClickDevice::Result result = devices_[i].Run(feeds[i], /*trains=*/true);
      QueueClickScoring(result.probabilities, feeds[i].labels, score, nullptr, auc_var_);
      gradients.push_back({table_.key, feeds[i].ids, result.row_gradients});
    }
    store_.PushPullRows(gradients, pulls_ahead_ ? std::vector<KeyRows>() : ReadNext());
    return score;
  }

  NDArray Evaluate(const Batch& batch, uint64_t /*seed*/) override {
    const std::vector<ClickFeed> feeds = Read(*data_.validation, batch.samples);
    store_.PullRows(PullsOf(feeds), UnseenRows::kZero);
    NDArray score = MakeZeroScore(engine_);
    for (size_t i = 0; i < feeds.size(); ++i) {
      QueueClickScoring(devices_[i].Run(feeds[i], /*trains=*/false).probabilities, feeds[i].labels,
                        score, auc_, auc_var_);
    }
    return score;
  }

  NDArray FetchWeight(const std::string& name) override {
    return FindWeight(devices_.front().weights(), name);
  }

  void LoadTables(const std::filesystem::path& params) override {
    LoadTable(store_, table_.key, TablePathOf(params));
  }
  void SaveTables(const std::filesystem::path& params) override {
    SaveTable(store_, table_.key, TablePathOf(params));
  }

  void Summarize(Report& report) override {
    if (store_.rank() == 0) report.table_rows = store_.CountRows(table_.key);
    if (data_.validation == nullptr) return;
    engine_.WaitToWrite(auc_var_);
    const double area = AucCounts::AreaOf(store_.SumOverWorkers(std::exchange(*auc_, {}).counts()));
    if (std::isfinite(area)) report.validation_auc = area;
  }

 private:
  // By device.
  std::vector<ClickFeed> Read(const Dataset& dataset, std::span<const int64_t> samples) const {
    const Busy busy(Activity::kInput);
    const Span span(SpanKind::kInput, "read batch");
    std::vector<ClickFeed> feeds;
    const int count = static_cast<int>(devices_.size());
    for (int device = 0; device < count; ++device) {
      const Range share = SplitEvenly(std::ssize(samples), count, device);
      feeds.emplace_back(dynamic_cast<const ClickDataset&>(dataset),
                         samples.subspan(share.begin, share.size()), spec_, engine_);
    }
    return feeds;
  }

  std::vector<KeyRows> PullsOf(const std::vector<ClickFeed>& feeds) const {
    std::vector<KeyRows> pulls;
    pulls.reserve(feeds.size());
    for (const ClickFeed& feed : feeds) pulls.push_back({table_.key, feed.ids, feed.rows});
    return pulls;
  }

  std::vector<KeyRows> ReadNext() {
    if (!next_samples_.empty()) next_feeds_ = Read(*data_.train, next_samples_);
    return PullsOf(next_feeds_);
  }

  TrainingData data_;
  ClickSpec spec_;
  Engine& engine_;
  KVStore& store_;
  TableInit table_;
  bool pulls_ahead_;
  std::deque<ClickDevice> devices_;
  std::vector<int64_t> next_samples_;
  std::vector<ClickFeed> next_feeds_;  // Their rows are on their way.
  std::shared_ptr<AucCounts> auc_ = std::make_shared<AucCounts>();
  Var auc_var_;
};

}  // namespace

std::unique_ptr<Replica> MakeClickReplica(const TrainOptions& options, const Problem& problem,
                                          const ClickSpec& spec, const GroupOptions& group,
                                          Engine& engine, KVStore& store) {
  return std::make_unique<ClickReplica>(options, problem, spec, group, engine, store);
}

}  // namespace shoal
