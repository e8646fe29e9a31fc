#include <gmock/gmock.h>
#include <mxnet/c_predict_api.h>
#include <nnvm/c_api.h>

#include <deque>
#include <thread>

#include <shoal/data/params.h>
#include <shoal/engine/sparse.h>

#include "net/address.h"
#include "parity/oracle.h"

// What MXNet does too is in c_api_parity.py. These tests are of the rest.

namespace shoal::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Floats = std::vector<float>;
using Handles = std::vector<void*>;
using Texts = std::vector<const char*>;

void Ok(int status) { Require(status == 0, MXGetLastError()); }

std::string ErrorOf(int status) { return status == -1 ? MXGetLastError() : "it succeeded"; }

NDArrayHandle Array(const Floats& values, std::vector<uint32_t> shape = {}) {
  if (shape.empty()) shape.push_back(values.size());
  NDArrayHandle array = nullptr;
  Ok(MXNDArrayCreate(shape.data(), shape.size(), 1, 0, 0, &array));
  Ok(MXNDArraySyncCopyFromCPU(array, values.data(), values.size()));
  return array;
}

Floats Read(NDArrayHandle array, size_t size) {
  Floats values(size);
  Ok(MXNDArraySyncCopyToCPU(array, values.data(), size));
  return values;
}

OpHandle Op(const char* name) {
  OpHandle op = nullptr;
  Ok(NNGetOpHandle(name, &op));
  return op;
}

NDArrayHandle Call(const char* op, Handles inputs, Texts keys = {}, Texts values = {},
                   NDArrayHandle output = nullptr) {
  int count = 1;
  NDArrayHandle* outputs = output != nullptr ? &output : nullptr;
  Ok(MXImperativeInvoke(Op(op), inputs.size(), inputs.data(), &count, &outputs, keys.size(),
                        keys.data(), values.data()));
  return outputs[0];
}

SymbolHandle Variable(const char* name) {
  SymbolHandle symbol = nullptr;
  Ok(MXSymbolCreateVariable(name, &symbol));
  return symbol;
}

SymbolHandle Apply(const char* op, const char* name, SymbolHandle input, Texts keys = {},
                   Texts values = {}) {
  SymbolHandle symbol = nullptr;
  Ok(MXSymbolCreateAtomicSymbol(Op(op), keys.size(), keys.data(), values.data(), &symbol));
  Ok(MXSymbolCompose(symbol, name, 1, nullptr, &input));
  return symbol;
}

Words ArgumentsOf(SymbolHandle symbol) {
  uint32_t count = 0;
  const char** names = nullptr;
  Ok(MXSymbolListArguments(symbol, &count, &names));
  return {names, names + count};
}

KVStoreHandle NewStore(const char* type) {
  KVStoreHandle store = nullptr;
  Ok(MXKVStoreCreate(type, &store));
  return store;
}

using CApi = InScratchFolder;
using CApiParity = WithMxnet;

TEST_F(CApiParity, AnswersAreThoseOfLibmxnet) {
  const char* seed = std::getenv("SHOAL_TEST_SEED");
  EXPECT_NO_THROW(
      RunScript("c_api_parity.py", {SHOAL_SHARED_LIBRARY, seed != nullptr ? seed : "1"}));
}

TEST_F(CApiParity, BatchesAreThoseOfLibmxnet) {
  EXPECT_NO_THROW(RunScript("iterators_parity.py", {SHOAL_SHARED_LIBRARY}));
}

TEST_F(CApi, ErrorsNameTheFunctionAndTheArgument) {
  NDArrayHandle array = Array({1, 2});
  void* out = nullptr;
  const std::vector<uint32_t> huge = {1U << 30U, 1U << 30U};
  EXPECT_EQ(ErrorOf(MXExecutorForward(nullptr, 0)), "MXExecutorForward: handle is null");
  EXPECT_EQ(ErrorOf(MXExecutorForward(array, 0)), "MXExecutorForward: handle is no ExecutorHandle");
  EXPECT_THAT(ErrorOf(MXSymbolFree(array)), HasSubstr("no SymbolHandle"));
  EXPECT_THAT(ErrorOf(MXNDArrayGetDType(array, nullptr)), HasSubstr("out_dtype is null"));
  EXPECT_THAT(ErrorOf(MXNDArraySyncCopyToCPU(array, nullptr, 2)), HasSubstr("data is null"));
  EXPECT_THAT(ErrorOf(MXNDArrayCreate(huge.data(), 1, 9, 0, 0, &out)), HasSubstr("dev_type is 9"));
  EXPECT_THAT(ErrorOf(MXNDArrayCreate(huge.data(), 2, 1, 0, 0, &out)), HasSubstr("1073741824"));
  EXPECT_THAT(ErrorOf(NNGetOpHandle("Convolutoin", &out)), HasSubstr("'Convolution'"));
  EXPECT_THAT(ErrorOf(MXSymbolCreateFromFile("absent.json", &out)), HasSubstr("absent.json"));
  EXPECT_EQ(out, nullptr);
  EXPECT_THAT(Read(array, 2), ElementsAre(1, 2));
  EXPECT_EQ(MXNDArrayFree(nullptr), 0);
}

TEST_F(CApi, EachThreadHasItsOwnError) {
  MXExecutorForward(nullptr, 0);
  std::jthread([] {
    EXPECT_STREQ(MXGetLastError(), "");
    EXPECT_THAT(ErrorOf(MXPredForward(nullptr)), HasSubstr("MXPredForward"));
  }).join();
  EXPECT_THAT(MXGetLastError(), HasSubstr("MXExecutorForward"));
}

TEST_F(CApi, UnnamedLayersGetWeightsOfTheirOwn) {
  SymbolHandle net = Variable("x");
  for (int i = 0; i < 2; ++i) net = Apply("FullyConnected", nullptr, net, {"num_hidden"}, {"2"});
  EXPECT_EQ(ArgumentsOf(net).size(), 5);
}

TEST_F(CApi, TheSeedRestartsCallsAndExecutors) {
  NDArrayHandle ones = Array(Floats(64, 1));
  ExecutorHandle executor = nullptr;
  Ok(MXExecutorBind(Apply("Dropout", "drop", Variable("x")), 1, 0, 1, &ones, nullptr, nullptr, 0,
                    nullptr, &executor));
  const auto draw = [&] {
    uint32_t count = 0;
    NDArrayHandle* outputs = nullptr;
    Ok(MXExecutorForward(executor, 1));
    Ok(MXExecutorOutputs(executor, &count, &outputs));
    const Floats mask = Read(outputs[0], 64);
    return std::pair(mask, Read(Call("_random_normal", {}, {"shape"}, {"4"}), 4));
  };
  Ok(MXRandomSeed(5));
  const auto first = draw();
  const auto second = draw();
  Ok(MXRandomSeed(6));
  for (const auto& other : {second, draw()}) {
    EXPECT_NE(other.first, first.first);
    EXPECT_NE(other.second, first.second);
  }
  Ok(MXRandomSeed(5));
  EXPECT_EQ(draw(), first);
}

TEST_F(CApi, DeferredCallsGiveTheirValueAndASymbol) {
  NDArrayHandle x = Array({2, 3});
  SymbolHandle variable = Variable("x");
  int mode = -1;
  Ok(MXNDArraySetDeferredComputeVariable(&x, &variable, 1));
  Ok(MXNDArraySetIsDeferredCompute(1, &mode));
  EXPECT_EQ(mode, 0);
  NDArrayHandle y = Call("_plus", {Call("square", {x}), x});
  Ok(MXNDArrayIsDeferredCompute(&mode));
  EXPECT_EQ(mode, 1);
  Ok(MXNDArraySetIsDeferredCompute(0, nullptr));
  SymbolHandle symbol = nullptr;
  Ok(MXNDArrayGetDeferredComputeSymbol(&y, 1, &symbol));
  EXPECT_THAT(ArgumentsOf(symbol), ElementsAre("x"));
  EXPECT_THAT(Read(y, 2), ElementsAre(6, 12));
  Ok(MXNDArrayClearDeferredCompute(&y, 1));
  EXPECT_EQ(MXNDArrayGetDeferredComputeSymbol(&y, 1, &symbol), -1);
}

TEST_F(CApi, PredictorsOfSeveralThreadsShareOnlyTheirWeights) {
  const char* json = nullptr;
  Ok(MXSymbolSaveToJSON(Apply("FullyConnected", "fc", Variable("x"), {"num_hidden"}, {"1"}),
                        &json));
  Handles arrays = {Array({2, 3}, {1, 2}), Array({1})};
  Texts names = {"fc_weight", "arg:fc_bias"};
  const char* key = "x";
  const std::vector<uint32_t> starts = {0, 2};
  const std::vector<uint32_t> extents = {1, 2};
  Handles predictors(3);
  const auto create = [&](uint32_t saved) {
    Ok(MXNDArraySave("net.params", saved, arrays.data(), names.data()));
    const std::string params = ReadFile("net.params");
    Ok(MXPredCreateMultiThread(json, params.data(), params.size(), 1, 0, 1, &key, starts.data(),
                               extents.data(), 3, predictors.data()));
  };
  create(1);
  EXPECT_THAT(ErrorOf(MXPredForward(predictors[0])), HasSubstr("'fc_bias' has no value"));
  create(2);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&, i] {
      for (int step = 0; step < 100; ++step) {
        const Floats input = {static_cast<float>(i), static_cast<float>(step)};
        float output = 0;
        Ok(MXPredSetInput(predictors[i], key, input.data(), 2));
        Ok(MXPredForward(predictors[i]));
        Ok(MXPredGetOutput(predictors[i], 0, &output, 1));
        ASSERT_EQ(output, 2 * i + 3 * step + 1);
      }
    });
  }
}

TEST_F(CApi, SparseWeightsAreMadeDenseOnlyWithinTheLimit) {
  const auto file_with = [](int64_t rows) {
    const NDArray values({1, 2});
    values.CopyFrom<float>({1.5, -2});
    SaveParams("w.params", {{"w", MakeSparse(StorageType::kRowSparse, {rows, 2}, {values, {1}})}});
    return ReadFile("w.params");
  };
  NDListHandle list = nullptr;
  uint32_t count = 0;
  const std::string small = file_with(3);
  Ok(MXNDListCreate(small.data(), small.size(), &list, &count));
  const char* name = nullptr;
  const float* values = nullptr;
  const uint32_t* shape = nullptr;
  uint32_t ndim = 0;
  Ok(MXNDListGet(list, 0, &name, &values, &shape, &ndim));
  ASSERT_THAT(std::vector(shape, shape + ndim), ElementsAre(3, 2));
  EXPECT_THAT(Floats(values, values + 6), ElementsAre(0, 0, 1.5, -2, 0, 0));

  const std::string huge = file_with(int64_t{1} << 40);
  EXPECT_THAT(ErrorOf(MXNDListCreate(huge.data(), huge.size(), &list, &count)),
              HasSubstr("limit of 16"));
  const char* json = nullptr;
  Ok(MXSymbolSaveToJSON(Variable("w"), &json));
  const uint32_t start = 0;
  PredictorHandle predictor = nullptr;
  EXPECT_THAT(ErrorOf(MXPredCreate(json, huge.data(), huge.size(), 1, 0, 0, nullptr, &start,
                                   nullptr, &predictor)),
              HasSubstr("limit of 16"));
}

TEST_F(CApi, RowSparsePullGivesTheRowsAskedFor) {
  KVStoreHandle store = NewStore("local");
  const int key = 0;
  NDArrayHandle value = Array({1, 2, 3, 4, 5, 6, 7, 8}, {4, 2});
  Ok(MXKVStoreInit(store, 1, &key, &value));
  const Handles rows = {Array({2, 0, 2}), Array({4})};
  Ok(MXKVStorePullRowSparse(store, 1, &key, &value, rows.data(), 0));
  EXPECT_THAT(Read(value, 8), ElementsAre(1, 2, 0, 0, 5, 6, 0, 0));
  EXPECT_THAT(ErrorOf(MXKVStorePullRowSparse(store, 1, &key, &value, &rows[1], 0)),
              HasSubstr("row 4"));
}

// The oracle is what mxnet-cpp's optimizer of that name calls.
TEST_F(CApi, Command0MeansTheOptimizersOfMxnetCpp) {
  for (const auto& [name, op, states] : {std::tuple("adam", "adam_update", 2),
                                         {"rmsprop", "rmspropalex_update", 3},
                                         {"signum", "signsgd_update", 0}}) {
    KVStoreHandle store = NewStore("local");
    const int key = 0;
    Handles inputs = {Array({1, -2}), nullptr};
    for (int i = 0; i < states; ++i) inputs.push_back(Array({0, 0}));
    Ok(MXKVStoreInit(store, 1, &key, inputs.data()));
    Ok(MXKVStoreSendCommmandToServers(store, 0, StrCat("opt_type=", name, "\nwd=0.1f").c_str()));
    for (const float gradient : {3.0F, -1.0F, 0.5F}) {
      inputs[1] = Array({gradient, 1});
      Ok(MXKVStorePush(store, 1, &key, &inputs[1], 0));
      Texts keys = {"lr", "wd"};
      if (states == 3) keys.push_back("gamma1");
      Call(op, inputs, keys, {"0.01", "0.1", "0.9"}, inputs[0]);
    }
    Ok(MXKVStorePull(store, 1, &key, &inputs[1], 0));
    EXPECT_THAT(Read(inputs[1], 2),
                testing::Pointwise(testing::FloatNear(1e-6F), Read(inputs[0], 2)))
        << name;
    EXPECT_THAT(ErrorOf(MXKVStoreSendCommmandToServers(store, 0, "lr=1")), HasSubstr("opt_type"));
    EXPECT_THAT(ErrorOf(MXKVStoreSendCommmandToServers(store, 1, "")), HasSubstr("cmd_id is 1"));
  }
}

Words Program(const std::string& words) { return Words{SHOAL_C_PROGRAM} + Split(words); }

// From (10, 20), with gradients (1, -4) and (2, -4).
TEST_F(CApi, JobsEndInGoodOrderHoweverTheProgramEnds) {
  const std::map<std::string, std::string> results = {{"plain", "7 28"},
                                                      {"rank0 shutdown free", "7 28"},
                                                      {"updater atexit", "7 28"},
                                                      {"resend free", "7.75 26"},
                                                      {"rank0 resend barrier", "7.75 26"},
                                                      {"async rank0 barrier", "7 28"},
                                                      {"compress", "8.5 26"}};
  for (const auto& [words, weights] : results) {
    const std::string output = Succeed(Shoal("launch -n 2 -s 2 --") + Program(words));
    EXPECT_EQ(Count(output, "weights " + weights + "\n"), 2) << words << ":\n" << output;
  }
  EXPECT_THAT(Succeed(Program("plain")), HasSubstr("weights 9 24\n"));
}

TEST_F(CApi, OpenMpSpinsBrieflyUnlessTheUserChooses) {
  const Words shown = Split("env -u GOMP_SPINCOUNT -u OMP_WAIT_POLICY OMP_DISPLAY_ENV=verbose");
  EXPECT_THAT(Succeed(shown + Program("plain")), HasSubstr("GOMP_SPINCOUNT = '3000'"));
  EXPECT_THAT(Succeed(shown + Words{"GOMP_SPINCOUNT=7"} + Program("plain")),
              HasSubstr("GOMP_SPINCOUNT = '7'"));
}

TEST_F(CApi, AFailingExitEndsTheJob) {
  const Outcome outcome = RunToEnd(Shoal("launch -n 2 -s 1 --") + Program("fail"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.last_line(), testing::AllOf(HasSubstr("worker 1"), HasSubstr("status 3")));
}

TEST_F(CApi, OneProgramPlaysEveryRole) {
  const protocol::OpenPort root = protocol::OpenFreePort("127.0.0.1");
  close(root.fd);
  const Words job = Split(
      StrCat("DMLC_NUM_WORKER=2 DMLC_NUM_SERVER=2 DMLC_PS_ROOT_URI=127.0.0.1 DMLC_PS_ROOT_PORT=",
             root.port));
  std::deque<Process> processes;
  for (const std::string& role : Split("scheduler server server worker worker")) {
    processes.emplace_back(Program("rank0"), ProcessOptions{job + Words{"DMLC_ROLE=" + role}});
  }
  std::string output;
  for (Process& process : processes) {
    const Outcome outcome = process.Finish();
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    output += outcome.output;
  }
  EXPECT_EQ(Count(output, "weights 7 28\n"), 2) << output;
}

}  // namespace
}  // namespace shoal::test
