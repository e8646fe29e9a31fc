#include "support/clicks.h"

#include <nlohmann/json.hpp>

#include <shoal/data/npy.h>
#include <shoal/graph/arithmetic.h>
#include <shoal/graph/autograd.h>
#include <shoal/graph/imperative.h>

#include "data/click_dataset.h"
#include "data/sharding.h"
#include "engine/indices.h"
#include "support/expect.h"
#include "support/recovery.h"
#include "worker/table_file.h"

namespace shoal::test {
namespace {

using testing::HasSubstr;
using Floats = std::vector<float>;

constexpr int64_t kIds = 124;
constexpr const char* kColumns = "train --data-train train.tsv --num-dense 2 --batch-size 16 ";

class ClickJobs : public InScratchFolder {
 protected:
  ClickJobs() {
    WriteClickColumns("train.tsv", 1985, 1);  // The last step has one sample for two workers.
    WriteClickColumns("val.tsv", 500, 2);
  }

  static nlohmann::json Report() { return nlohmann::json::parse(ReadFile("report.json")); }
};

std::vector<int64_t> AllBelow(int64_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Floats ReadRows(const std::string& path, int64_t width) {
  const std::vector<int64_t> ids = AllBelow(kIds);
  Floats rows(kIds * width);
  TableFile(path).LookUp(std::vector<uint64_t>(ids.begin(), ids.end()), rows.data());
  return rows;
}

// Every pair of a click and another sample.
double ExactAuc(const Floats& scores, const Floats& labels) {
  double right = 0;
  double pairs = 0;
  for (size_t a = 0; a < scores.size(); ++a) {
    for (size_t b = 0; b < scores.size() && labels[a] == 1; ++b) {
      if (labels[b] == 1) continue;
      right += scores[a] == scores[b] ? 0.5 : scores[a] > scores[b] ? 1 : 0;
      ++pairs;
    }
  }
  return right / pairs;
}

// An epoch of plain SGD, with the samples and the table as dense matrices.
void TrainDense(const ClickDataset& data, const NDArray& table, const NDArray& bias) {
  constexpr int64_t kBatch = 256;
  const std::vector<uint32_t> order = ShuffledOrder(data.size(), 0, 0);
  const int64_t width = table.shape()[1];
  for (int64_t first = 0; first < data.size(); first += kBatch) {
    const auto [samples, labels] = data.ReadBatch(std::vector<int64_t>(
        order.begin() + first, order.begin() + std::min(data.size(), first + kBatch)));
    Floats values(samples.size() * kIds);
    for (int64_t row = 0; row < samples.size(); ++row) {
      for (int64_t i = samples.offsets[row]; i < samples.offsets[row + 1]; ++i) {
        values[row * kIds + samples.ids[i]] = samples.values[i];
      }
    }
    const NDArray x = HostVector(values, table.engine()).Reshape({samples.size(), kIds});
    const std::vector<NDArray> weights = {table.Detach(), bias.Detach()};
    for (const NDArray& weight : weights) autograd::AttachGradient(weight);
    {
      const autograd::Scope recording = autograd::Record();
      const auto columns = [](const NDArray& of, int64_t begin, int64_t end) {
        return Invoke("slice_axis", {of},
                      {{"axis", "1"}, {"begin", StrCat(begin)}, {"end", StrCat(end)}});
      };
      const NDArray sums = Invoke("dot", {x, weights[0]});
      NDArray logit = Invoke("broadcast_add", {columns(sums, 0, 1), weights[1]});
      if (width > 1) {
        const NDArray pairs = sums * sums - Invoke("dot", {x * x, weights[0] * weights[0]});
        logit = logit +
                Invoke("sum", {columns(pairs, 1, width)}, {{"axis", "1"}, {"keepdims", "1"}}) * 0.5;
      }
      const NDArray y = HostVector(labels, table.engine()).Reshape(logit.shape());
      autograd::Backward({Invoke("LogisticRegressionOutput", {logit, y})});
    }
    for (const NDArray& weight : weights) {
      (weight - autograd::GradientOf(weight) * (0.2 / kBatch)).CopyTo(weight.Detach());
    }
  }
}

void ExpectDenseEquivalence(const std::string& path) {
  for (const auto& [network, width] : {std::pair("linear", 1), {"fm", 9}}) {
    const std::string train =
        StrCat("train --network ", network, " --batch-size 128 --optimizer sgd --mom 0 ",
               "--num-epochs 1 --data-train ", path);
    Succeed(Job(2, 2, train + " --lr 0 --model-prefix start"));
    Succeed(Job(2, 2, train + " --lr 0.2 --model-prefix end"));
    const NDArray table =
        HostVector(ReadRows("start-0001.table", width), Engine::Default()).Reshape({kIds, width});
    const NDArray bias = LoadParams("start-0001.params").at(0).array;
    TrainDense(ClickDataset(path, {}), table, bias);
    EXPECT_NE(table.ToVector(), ReadRows("start-0001.table", width));
    EXPECT_THAT(ReadRows("end-0001.table", width),
                testing::Pointwise(testing::FloatNear(1e-5), table.ToVector()));
    EXPECT_NEAR(LoadParams("end-0001.params").at(0).array.ToVector()[0], bias.ToVector()[0], 1e-5);
  }
}

TEST_F(ClickJobs, SparseTrainingMatchesDense) {
  WriteLibSvm("train.svm", 3000, 1);
  ExpectDenseEquivalence("train.svm");
}

TEST_F(ClickJobs, A9aMatchesDenseAndReachesItsAuc) {
  const std::string path = SharedData("libsvm/a9a");
  if (!std::filesystem::exists(path)) GTEST_SKIP() << path << " is missing";
  ExpectDenseEquivalence(path);
  for (const char* network : {"linear", "fm"}) {
    Succeed(Job(2, 2,
                StrCat("train --report report.json --network ", network, " --data-train ", path,
                       " --data-val ", path, ".t")));
    EXPECT_GE(Report()["val_auc"], 0.90) << network;
    EXPECT_EQ(Report()["val_samples"], 16281);
  }
}

TEST_F(ClickJobs, PredictionAgreesWithValidationAndAddsNoRow) {
  const ClickDataset validation("val.tsv", {.numbers = 2});
  const Floats labels = validation.ReadBatch(AllBelow(500)).labels;
  const std::vector<uint64_t> ids =
      ClickDataset("train.tsv", {.numbers = 2}).ReadBatch(AllBelow(1985)).samples.ids;
  for (const auto& [network, numbers] : {std::pair("dlrm", 2), {"fm --lr 0.2", 0}}) {
    Succeed(
        Job(2, 2,
            StrCat(kColumns, "--data-val val.tsv --report report.json --model-prefix m --network ",
                   network)));
    Succeed(
        Shoal("predict --symbol m-symbol.json --params m-0003.params --data val.tsv --output out"));
    const Floats scores = LoadNpy("out/click_output.npy").ToVector();
    double loss = 0;
    for (size_t i = 0; i < labels.size(); ++i)
      loss -= std::log(labels[i] == 1 ? scores.at(i) : 1 - scores.at(i));
    EXPECT_NEAR(Report()["val_loss"], loss / 500, 1e-5) << network;
    EXPECT_NEAR(Report()["val_auc"], ExactAuc(scores, labels), 1e-4) << network;
    EXPECT_GT(Report()["val_auc"], 0.9) << network;
    EXPECT_EQ(Report()["table_rows"], std::set(ids.begin(), ids.end()).size() - numbers);
    EXPECT_EQ(Report()["table_rows"], TableFile("m-0003.table").size());
  }
}

TEST_F(ClickJobs, NeitherServersNorTheAllreduceChangeTheBits) {
  const std::string train =
      StrCat(kColumns, "--network dlrm --admit-after 2 --num-epochs 1 --model-prefix ");
  Succeed(Job(2, 1, train + "one"));
  Succeed(Job(2, 3, train + "three"));
  std::vector<std::string> others = {"three"};
  if (HasMpirun())
    Succeed(Mpirun(2) + Shoal(train + others.emplace_back("mpi") + " --kv-store mpi"));
  for (const std::string& other : others) {
    EXPECT_TRUE(ReadFile("one-0001.table") == ReadFile(other + "-0001.table")) << other;
    EXPECT_TRUE(FinalWeights("one") == FinalWeights(other)) << other;
  }
}

TEST_F(ClickJobs, AsynchronousJobsLearn) {
  for (const char* mode : {"--kv-store dist_async", "--staleness 1 --cpus 2"}) {
    Succeed(Job(2, 2,
                StrCat(kColumns, "--network fm --lr 0.2 --data-val val.tsv --report report.json ",
                       "--snapshot-steps 50 --snapshot-dir kept", mode[2], " ", mode)));
    EXPECT_GT(Report()["val_auc"], 0.9) << mode;
  }
}

TEST_F(ClickJobs, KillsChangeNoBit) {
  const std::string train =
      StrCat(kColumns, "--network dlrm --num-hidden 8 --optimizer adam --num-epochs 9 ",
             "--admit-after 2 --table-memory 32K --evict --model-prefix ");
  Succeed(Job(2, 3, train + "calm"));
  Process job(Shoal("launch -n 2 -s 3 --max-restarts 3 --") +
              Shoal(train + "hit --snapshot-dir kept --snapshot-steps 10"));
  int step = 0;
  for (const char* role : {"server", "worker", "scheduler"}) {
    job.WaitFor(StrCat(kCommitted, step += 130));
    job.Find(role).Signal(SIGKILL);
    job.WaitFor("resumed from", step / 130);
  }
  const Outcome outcome = job.Finish();
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_TRUE(ReadFile("calm-0009.table") == ReadFile("hit-0009.table"));
  EXPECT_TRUE(FinalWeights("calm") == FinalWeights("hit"));
}

TEST_F(ClickJobs, SnapshotsHoldChangesAndLoadOnOtherServers) {
  const std::string train = StrCat(kColumns, "--network fm --optimizer ftrl --admit-after 2 ");
  Succeed(Job(2, 2, train + "--max-steps 120 --model-prefix calm"));
  Succeed(Job(2, 2, train + "--max-steps 62 --snapshot-dir kept --snapshot-steps 30"));
  const std::filesystem::path newest = ListSnapshots("kept").back();
  EXPECT_EQ(hard_link_count(newest / "rows-0-1-0"), 2);
  // The first has 30 steps' rows, and the last those of 2.
  EXPECT_LT(4 * file_size(newest / "rows-0-1-2"), file_size(newest / "rows-0-1-0"));
  std::filesystem::copy("kept", "damaged", std::filesystem::copy_options::recursive);
  std::ofstream(ListSnapshots("damaged").back() + "/rows-0-1-1", std::ios::app) << 'x';
  for (const auto& [folder, servers, step] : {std::tuple("kept", 3, 62), {"damaged", 1, 60}}) {
    EXPECT_THAT(Succeed(Job(2, servers,
                            StrCat(train, "--max-steps 120 --model-prefix ", folder,
                                   " --snapshot-dir ", folder))),
                HasSubstr(StrCat("resumed from the snapshot of step ", step)));
    EXPECT_TRUE(ReadFile("calm-0002.table") == ReadFile(StrCat(folder, "-0002.table"))) << folder;
  }
}

TEST_F(ClickJobs, ASavedModelTrainsOn) {
  const std::string train = StrCat(kColumns, "--network fm --num-epochs 1 ");
  Succeed(Shoal(train + "--model-prefix a"));
  Succeed(Job(2, 3, train + "--params a-0001.params --lr 0 --model-prefix b"));
  EXPECT_TRUE(ReadFile("a-0001.table") == ReadFile("b-0001.table"));
  Succeed(Shoal(
      train +
      "--params a-0001.params --max-steps 1 --table-memory 112000 --evict --report report.json"));
  EXPECT_NEAR(Report()["table_rows"], 900, 100);
  ExpectFailure(RunToEnd(Shoal(train + "--params a-0001.params --num-embed 3")), 1,
                {"a-0001.table", "9 floats; expected 4"});
  std::filesystem::resize_file("a-0001.table", 2000);
  ExpectFailure(RunToEnd(Shoal(train + "--params a-0001.params")), 1, {"a-0001.table", "cut off"});
}

TEST_F(ClickJobs, BadInputStopsTheJobWithItsCause) {
  const std::string train = StrCat(kColumns, "--network fm ");
  ExpectFailure(RunToEnd(Job(2, 2, train + "--table-memory 8K")), 1,
                {"table 'embed' has", "8.0 KiB"});
  ExpectFailure(RunToEnd(Shoal(train + "--evict")), 2, {"--evict needs --table-memory"});
  ExpectFailure(RunToEnd(Shoal(train + "--optimizer lamb")), 2, {"lamb", "norms"});
  WriteClickColumns("train.tsv", 11'000, 1);
  std::ofstream("train.tsv", std::ios::app) << "1\t2\n";
  ExpectFailure(RunToEnd(Job(2, 1, train + "--batch-size 2000")), 1, {"train.tsv", "line 11001"});
}

}  // namespace
}  // namespace shoal::test
