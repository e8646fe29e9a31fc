#include <map>
#include <numeric>

#include <shoal/engine/sparse.h>

#include "arrays.h"
#include "forked_job.h"
#include "kvstore/row_exchange.h"
#include "net/rows.h"
#include "ops/optimizer.h"
#include "random_jobs.h"
#include "simulator.h"
#include "support/expect.h"

namespace shoal::protocol {
namespace {

using test::FailsWith;
using test::ForkedJob;
using test::Vector;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Ids = std::vector<int64_t>;
using Values = std::vector<float>;

constexpr int64_t kWidth = 3;

struct Gradients {
  // Ids repeat, and differ only above the bits that a float or a double keeps.
  Gradients(uint64_t seed, int step, int rank) {
    std::mt19937_64 random(seed * 10'000 + step * 10UL + rank);
    ids.resize(random() % 5 == 0 ? 0 : random() % 40);
    for (int64_t& id : ids)
      id = static_cast<int64_t>(random() % 2 << 63U | 1UL << 60U | random() % 16);
    rows.resize(ids.size() * kWidth);
    for (float& value : rows) value = std::uniform_real_distribution<float>(-1, 1)(random);
  }

  Ids ids;
  Values rows;
};

// A table of rows that start at zero, with each row updated on its own.
class PlainTable {
 public:
  PlainTable(const OptimizerSpec& optimizer, int admit_after)
      : optimizer_(Optimizer::Create(optimizer)), admit_after_(admit_after) {}

  void Step(uint64_t seed, int step, int workers) {
    std::map<int64_t, Values> sums;
    for (int rank = 0; rank < workers; ++rank) {
      const Gradients own(seed, step, rank);
      std::map<int64_t, Values> term;
      for (size_t i = 0; i < own.ids.size(); ++i) Add(term[own.ids[i]], &own.rows[i * kWidth]);
      for (const auto& [id, row] : term) Add(sums[id], row.data());
    }
    for (const auto& [id, sum] : sums) {
      if (++sightings_[id] < admit_after_) continue;
      Values& row = rows_[id];
      row.resize(kWidth * (1 + optimizer_->num_states()));
      const WeightUpdate update{row.data(), sum.data(), row.data() + kWidth, kWidth, step + 1};
      optimizer_->Update({}, std::span(&update, 1));
    }
  }

  Values Read(const Ids& ids) const {
    Values values(ids.size() * kWidth);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (rows_.contains(ids[i]))
        std::copy_n(rows_.at(ids[i]).begin(), kWidth, &values[i * kWidth]);
    }
    return values;
  }

  int64_t size() const { return std::ssize(rows_); }

 private:
  static void Add(Values& sum, const float* row) {
    sum.resize(kWidth);
    for (int i = 0; i < kWidth; ++i) sum[i] += row[i];
  }

  std::unique_ptr<Optimizer> optimizer_;
  int admit_after_;
  std::map<int64_t, int> sightings_;
  std::map<int64_t, Values> rows_;
};

OptimizerSpec OptimizerFor(uint64_t seed) {
  const std::vector<OptimizerSpec> all = {{"sgd", {{"momentum", "0.9"}, {"wd", "0.1"}}},
                                          {"adagrad", {}},
                                          {"adam", {}},
                                          {"ftrl", {}},
                                          {"sgd", {}}};
  return all[seed % all.size()];
}

KeyRows RowsOf(Engine& engine, const Ids& ids, Values rows = {}) {
  rows.resize(ids.size() * kWidth);
  return {"t", Vector(engine, ids), Vector(engine, rows)};
}

Values Pull(KVStore& store, Engine& engine, const Ids& ids,
            UnseenRows unseen = UnseenRows::kInitial) {
  const KeyRows pull = RowsOf(engine, ids);
  store.PullRows({pull}, unseen);
  return pull.rows.ToVector();
}

void ExpectPlainResults(KVStore& store, Engine& engine, uint64_t seed) {
  const std::string key = StrCat("table", seed);
  const int admit_after = 1 + static_cast<int>(seed % 3);
  store.InitTables({{.key = key, .width = kWidth, .admit_after = admit_after, .engine = &engine}});
  store.SetOptimizer(OptimizerFor(seed));
  PlainTable plain(OptimizerFor(seed), admit_after);
  for (int step = 0; step < 12; ++step) {
    const Gradients own(seed, step, store.rank());
    const Ids next = Gradients(seed, step + 1, store.rank()).ids;
    KeyRows push = RowsOf(engine, own.ids, own.rows);
    KeyRows pull = RowsOf(engine, next);
    push.key = pull.key = key;
    store.PushPullRows({push}, {pull});
    plain.Step(seed, step, store.num_workers());
    ASSERT_EQ(pull.rows.ToVector(), plain.Read(next)) << "seed " << seed << ", step " << step;
  }
  EXPECT_EQ(store.CountRows(key), plain.size());
}

TEST(Tables, OnlyTouchedRowsAreUpdated) {
  for (const char* type : {"local", "mpi"}) {
    const std::unique_ptr<Engine> engine = Engine::Create({.cpu_threads = 1});
    const std::unique_ptr<KVStore> store = KVStore::Create(type);
    ForSeeds(15, [&](uint64_t seed) { ExpectPlainResults(*store, *engine, seed); });
    store->Close();
  }
}

TEST(Tables, ServersGiveThePlainBits) {
  for (const int servers : {1, 3}) {
    ForkedJob job(3, servers);
    job.StartAll([](KVStore& store, Engine& engine) {
      ForSeeds(5, [&](uint64_t seed) { ExpectPlainResults(store, engine, seed); });
    });
    EXPECT_THAT(job.Outcomes(), Each("ok"));
  }
}

TEST(Tables, PushesOfManyMessagesArriveWhole) {
  ForkedJob job(2, 2);
  job.StartAll([](KVStore& store, Engine& engine) {
    store.InitTables({{.key = "t", .width = kWidth, .engine = &engine}});
    store.SetOptimizer({"sgd", {{"lr", "1"}}});
    Ids ids(300'000);
    std::iota(ids.begin(), ids.end(), 0);
    Values rows(ids.size() * kWidth);
    std::iota(rows.begin(), rows.end(), 0.0F);
    store.PushRows({RowsOf(engine, ids, rows)});
    for (float& value : rows) value *= -2;
    EXPECT_TRUE(Pull(store, engine, ids) == rows);
  });
  EXPECT_THAT(job.Outcomes(), Each("ok"));
}

TEST(Tables, AsynchronousPushesAllCountAndKeepTheirBound) {
  for (const std::optional<int> staleness : {std::optional<int>(), {0}, {2}}) {
    ForkedJob job(3, 2);
    job.store_type = "dist_async";
    job.store_options.staleness = staleness;
    job.StartAll([staleness](KVStore& store, Engine& engine) {
      constexpr int kSteps = 40;
      store.InitTables({{.key = "t", .width = kWidth, .engine = &engine}});
      store.SetOptimizer({"sgd", {{"lr", "1"}}});
      Values counts(kWidth);  // Each worker counts its pushes in an element of its own.
      counts[store.rank()] = -1;
      for (int step = 1; step <= kSteps; ++step) {
        store.PushRows({RowsOf(engine, {7}, counts)});
        const Values seen = Pull(store, engine, {7});
        EXPECT_EQ(seen[store.rank()], step);
        EXPECT_GE(std::ranges::min(seen), step - staleness.value_or(kSteps));
      }
      store.Barrier();
      EXPECT_THAT(Pull(store, engine, {7}), Each(kSteps));
    });
    EXPECT_THAT(job.Outcomes(), Each("ok"));
  }
}

TEST(Tables, AMissingPushIsNamed) {
  ForkedJob job(2, 1);
  job.StartAll([](KVStore& store, Engine& engine) {
    store.InitTables({{.key = "t", .width = kWidth, .engine = &engine}});
    store.SetOptimizer({});
    if (store.rank() == 0) store.PushRows({RowsOf(engine, {1})});
  });
  EXPECT_THAT(job.Outcomes(), Each(AllOf(HasSubstr("'t'"), HasSubstr("worker 1 called Close"))));
}

TEST(Tables, WorkersThatDisagreeAreNamed) {
  ForkedJob job(2, 1);
  job.StartAll([](KVStore& store, Engine& engine) {
    store.InitTables({{.key = "t", .width = 4 + store.rank(), .engine = &engine}});
  });
  EXPECT_THAT(job.Outcomes(), Each(AllOf(HasSubstr("width=4"), HasSubstr("width=5"))));
}

TEST(Tables, RowSparseKeysWorkAsInMxnet) {
  const auto work = [](KVStore& store, Engine& engine) {
    const Shape shape = {int64_t{1} << 40, 2};
    const auto rows_of = [&](Ids ids, const Values& values) {
      const NDArray stored = Vector(engine, values).Reshape({std::ssize(ids), 2});
      return MakeSparse(StorageType::kRowSparse, shape, {stored, std::move(ids)});
    };
    const auto workers = static_cast<float>(store.num_workers());
    const int64_t far = shape[0] - 1;
    const NDArray output = rows_of({}, {});
    const auto pull = [&] {
      store.RowSparsePull({{"w", Vector(engine, Ids{far, 5, 2, far}), output}});
      EXPECT_THAT(PartsOf(output)->indices, ElementsAre(2, 5, far));
      return PartsOf(output)->values.ToVector();
    };
    store.Init({{"w", rows_of({2, far}, {1, 2, 3, 4.0F + static_cast<float>(store.rank())})}});
    EXPECT_THAT(pull(), ElementsAre(1, 2, 0, 0, 3, 4));
    store.Push({{"w", {rows_of({5}, {1, 1}), rows_of({5, far}, {1, 0, 0, 1})}}});
    EXPECT_THAT(pull(), ElementsAre(0, 0, 2 * workers, workers, 0, workers));
    store.SetOptimizer({"sgd", {{"lr", "1"}, {"wd", "1"}}});
    store.Push({{"w", {rows_of({far}, {1, 2})}}});
    EXPECT_THAT(pull(), ElementsAre(0, 0, 2 * workers, workers, -workers, -2 * workers));
    EXPECT_THAT(([&] { store.Pull({{.key = "w", .outputs = {output}}}); }),
                FailsWith("RowSparsePull"));
    EXPECT_THAT(([&] {
                  store.RowSparsePull({{"w", Vector(engine, Values{0x1p24F}), output}});
                }),
                FailsWith("float32", "int64"));
  };
  ForkedJob job(2, 2);
  job.StartAll(work);
  EXPECT_THAT(job.Outcomes(), Each("ok"));
  const std::unique_ptr<Engine> engine = Engine::Create({.serial = true, .cpu_threads = 1});
  work(*KVStore::Create("local"), *engine);
}

class LocalTable : public testing::Test {
 protected:
  void Start(TableInit table) {
    table.key = "t";
    table.width = kWidth;
    table.engine = engine_.get();
    store_ = KVStore::Create("local");
    store_->InitTables({table});
    store_->SetOptimizer({"adagrad", {{"lr", "1"}}});
  }
  void Touch(const Ids& ids) {
    store_->PushRows({RowsOf(*engine_, ids, Values(ids.size() * kWidth, 1))});
  }
  Values Peek(const Ids& ids) { return Pull(*store_, *engine_, ids, UnseenRows::kZero); }

  std::unique_ptr<Engine> engine_ = Engine::Create({.cpu_threads = 1});
  std::unique_ptr<KVStore> store_;
};

TEST_F(LocalTable, ARowStartsFromSeedAndIdAndAPullAddsNone) {
  Start({.init_scale = 0.5F, .seed = 1});
  const Values first = Pull(*store_, *engine_, {1, 1 + (int64_t{1} << 32)});
  EXPECT_THAT(first, Each(AllOf(testing::Gt(-0.5), testing::Lt(0.5), testing::Ne(0))));
  EXPECT_NE(first[0], first[kWidth]);
  EXPECT_THAT(Peek({1}), Each(0));
  EXPECT_EQ(store_->CountRows("t"), 0);
  Touch({1});
  EXPECT_FLOAT_EQ(Peek({1})[0], first[0] - 1);
  Start({.init_scale = 0.5F, .seed = 1, .admit_after = 2});
  EXPECT_THAT(Pull(*store_, *engine_, {1}), Each(0));
  Touch({1, 1});
  EXPECT_EQ(Pull(*store_, *engine_, {1})[0], first[0]);
  Start({.init_scale = 0.5F, .seed = 2});
  EXPECT_NE(Pull(*store_, *engine_, {1})[0], first[0]);
}

TEST_F(LocalTable, TheStalestRowsAreEvictedAndStartAfresh) {
  constexpr int64_t kRoom = 100;
  Start({.budget_bytes = kRoom * (40 + kWidth * 8), .evict = true});
  for (int64_t step = 0; step < 200; ++step) {
    Touch({-1, 3 * step, 3 * step + 1, 3 * step + 2});
    EXPECT_LE(store_->CountRows("t"), kRoom);
  }
  EXPECT_GE(store_->CountRows("t"), kRoom * 8 / 10);
  EXPECT_THAT(Peek({0, 1, 450}), Each(0));
  EXPECT_THAT(Peek({-1}), Each(testing::Lt(-20)));
  Touch({0});
  EXPECT_THAT(Peek({0, 550, 599}), Each(testing::FloatEq(-1)));
}

TEST_F(LocalTable, AnotherOptimizerKeepsTheRowsAndNotTheStates) {
  Start({});
  Touch({1, 2});
  for (const OptimizerSpec& optimizer : {OptimizerSpec{"adam", {}}, {"adagrad", {{"lr", "1"}}}}) {
    store_->SetOptimizer(optimizer);
    EXPECT_THAT(Peek({1, 2}), Each(testing::FloatEq(-1)));
  }
  Touch({2});
  EXPECT_THAT(Peek({2}), Each(testing::FloatEq(-2)));
}

TEST_F(LocalTable, AFullTableNamesItselfAndItsSize) {
  Ids ids(200);
  std::iota(ids.begin(), ids.end(), 0);
  for (const bool evict : {false, true}) {
    Start({.budget_bytes = 4096, .evict = evict});
    Touch(ids);
    EXPECT_THAT([&] { Peek({0}); },
                FailsWith("'t' has 200 rows in 12.5 KiB", "4.0 KiB", evict ? "stale" : "evict"));
  }
}

TEST_F(LocalTable, WrongCallsChangeNothing) {
  Start({});
  const KeyRows good = RowsOf(*engine_, {1});
  const auto push = [&](const KeyRows& bad) { return [&, bad] { store_->PushRows({good, bad}); }; };
  EXPECT_THAT(push({"t", Vector(*engine_, Values{1}), good.rows}), FailsWith("float32", "int64"));
  EXPECT_THAT(push({"t", Vector(*engine_, Ids{1, 2}), good.rows}), FailsWith("(2, 3)"));
  EXPECT_THAT(push({"tt", good.ids, good.rows}), FailsWith("did you mean 't'"));
  EXPECT_THAT(([&] { store_->InitTables({{"t", 1}}); }), FailsWith("twice"));
  EXPECT_THAT(([&] { store_->Init({{"t", good.rows}}); }), FailsWith("twice"));
  EXPECT_THAT(([&] { store_->InitTables({{"u", 0}}); }), FailsWith("'u'", "1 to 65536"));
  store_->SetOptimizer({"lamb", {}});
  EXPECT_THAT(push(good), FailsWith("lamb", "norms"));
  EXPECT_EQ(store_->CountRows("t"), 0);
}

TEST(Simulation, TablesGiveThePlainBitsOverAnyNetwork) {
  ForSeeds(100, [](uint64_t seed) {
    std::mt19937_64 random(seed);
    const JobConfig job = RandomJob(random);
    const Tuning tuning = RandomTuning(random);
    const TableSpec spec{.name = "t", .width = kWidth, .admit_after = 2};
    const OptimizerSpec optimizer = OptimizerFor(seed);
    std::vector<Script> scripts(job.num_workers);
    std::vector<Simulator::Results> expected(job.num_workers);
    for (Script& script : scripts) {
      script = {Call{.kind = CallKind::kInitTables, .tables = {spec}},
                Call{.kind = CallKind::kSetOptimizer,
                     .optimizer = optimizer.name,
                     .settings = optimizer.settings}};
    }
    PlainTable plain(optimizer, 2);
    RowExchange exchange(0, spec, job.num_servers, tuning);
    for (int step = 0; step < 6; ++step) {
      plain.Step(seed, step, job.num_workers);
      for (int rank = 0; rank < job.num_workers; ++rank) {
        Gradients own(seed, step, rank);
        const std::vector<HostRows> rows = {
            {{reinterpret_cast<const uint64_t*>(own.ids.data()), own.ids.size()}, own.rows.data()}};
        RowRequests requests;
        exchange.AddPush(rows, requests);
        exchange.AddPull(rows, /*peeks=*/false, requests);
        for (const RowRequest& request : requests) {
          if (request.op != Op::kPullRows) continue;
          const RowsView asked(request.payload, 0);
          const std::vector<float> values = plain.Read({asked.ids.begin(), asked.ids.end()});
          std::ranges::copy(std::as_bytes(std::span(values)),
                            std::back_inserter(expected[rank][scripts[rank].size()]));
        }
        scripts[rank].emplace_back(std::move(requests));
      }
    }
    for (Script& script : scripts) script.emplace_back(Call{.kind = CallKind::kClose});
    Simulator simulator(seed, job, tuning, scripts);
    ASSERT_TRUE(simulator.Run());
    for (const Simulator::Process& process : simulator.processes()) {
      EXPECT_EQ(process.core->ending().value_or(Ending{"none"}).cause, "") << process.name;
    }
    for (int rank = 0; rank < job.num_workers; ++rank) {
      EXPECT_TRUE(simulator.results(rank) == expected[rank]) << "worker " << rank;
    }
  });
}

}  // namespace
}  // namespace shoal::protocol
