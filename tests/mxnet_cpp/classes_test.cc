#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <mxnet-cpp/MxNetCpp.h>
#include <mxnet/base.h>

#include "support/scratch.h"

namespace mxnet::cpp {
namespace {

using shoal::test::ScratchFolder;
using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using Floats = std::vector<float>;

const Context kCpu = Context::cpu();

template <class... Parts>
auto FailsWith(const Parts&... parts) {
  return testing::ThrowsMessage<dmlc::Error>(testing::AllOf(HasSubstr(parts)...));
}

Floats Values(const NDArray& array) {
  Floats values;
  array.SyncCopyToCPU(&values);
  return values;
}

auto IsNear(const Floats& expected) { return Pointwise(FloatNear(1e-5), expected); }

NDArray Random(const Shape& shape, unsigned seed) {
  std::mt19937 random(seed);
  Floats values(shape.Size());
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
  return {values, shape, kCpu};
}

Shape ShapeOf(const NDArray& array) { return Shape(array.GetShape()); }

TEST(MxnetCppLogging, AFailedCheckThrowsWithBothValuesAndEvaluatesThemOnce) {
  int calls = 0;
  CHECK_EQ(++calls, 1) << ++calls;
  EXPECT_THAT([&] { CHECK_GT(++calls, size_t{5}) << "too few"; },
              FailsWith("classes_test.cc:", "++calls > size_t{5} (2 vs. 5): too few"));
  EXPECT_THAT([&] { CHECK(calls == 0) << "why"; }, FailsWith("Check failed: calls == 0: why"));
  EXPECT_THAT([] { LOG(FATAL) << "the end" << std::endl; }, FailsWith("the end"));  // NOLINT
  EXPECT_EQ(CHECK_NOTNULL(&calls), &calls);

  testing::internal::CaptureStderr();
  LOG_IF(INFO, calls == 0) << "hidden";
  LOG(WARNING) << "shown " << calls;
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::MatchesRegex("[^\n]*: shown 2\n"));
}

TEST(MxnetCppShape, ReadsWhatItPrints) {
  for (const Shape& shape : {Shape(), Shape(7), Shape(2, -1, 3), Shape({1, 2, 3, 4, 5, 6})}) {
    std::stringstream text;
    Shape read(9, 9);
    EXPECT_TRUE(text << shape && text >> read) << text.str();
    EXPECT_EQ(read, shape);
  }
  for (const char* text : {"", "3", "(3", "(3 4)", "(,)", "(a)"}) {
    Shape read;
    EXPECT_FALSE(std::istringstream(text) >> read) << text;
  }
  EXPECT_EQ(testing::PrintToString(Shape(2, -1)), "(2,-1)");
  EXPECT_EQ(detail::ToText(TShape({3, 224})), "[3,224]");
}

TEST(MxnetCppArray, ArithmeticWritesThroughCopiesAndViews) {
  NDArray a({1, 2, 3, 4, 5, 6}, Shape(3, 2), kCpu);
  const NDArray before = a.Copy(kCpu);
  EXPECT_THAT(Values((a * a - a) / 2 % 4 + 1), ElementsAre(1, 2, 4, 3, 3, 4));
  a.Slice(1, 2) *= 10;
  a.Reshape(Shape(-1)).Slice(0, 1) = 1.0f / 3;
  a -= before;
  EXPECT_THAT(Values(a), ElementsAre(1.0f / 3 - 1, 0, 27, 36, 0, 0));
  EXPECT_EQ(a.At(1, 1), 36);
  EXPECT_EQ(testing::PrintToString(a.ArgmaxChannel()), "[1, 1, 0, ]");
  EXPECT_THAT([&] { a.At(3, 0); }, FailsWith("(3,2)", "no element 6"));
}

TEST(MxnetCppArray, OtherTypesAreKeptAndNeverOverrunAVector) {
  NDArray wide(Shape(2), kCpu, false, /*dtype=*/1);
  NDArray(Floats{1, 2}).CopyTo(&wide);
  EXPECT_EQ(wide.Copy(kCpu).GetDType(), 1);
  EXPECT_EQ(wide.At(1), 2);
  EXPECT_EQ(wide.GetData(), nullptr);
  EXPECT_THAT([&] { Values(wide); }, FailsWith("64-bit"));
  EXPECT_THAT([] { NDArray(Floats(3), Shape(2, 2), kCpu); }, FailsWith("needs 4", "got 3"));
}

TEST(MxnetCppArray, LoadsIntoAListAndAMapAtOnce) {
  const ScratchFolder folder;
  NDArray::Save(folder / "a b", {{"x", NDArray(Floats{1})}, {"y", NDArray(Floats{2, 3})}});
  std::vector<NDArray> list;
  std::map<std::string, NDArray> map;
  NDArray::Load(folder / "a b", &list, &map);
  list.clear();
  EXPECT_THAT(Values(map.at("y")), ElementsAre(2, 3));
  const std::string bytes = folder.Read("a b");
  EXPECT_THAT(Values(NDArray::LoadFromBufferToList(bytes.data(), bytes.size()).at(0)),
              ElementsAre(1));
  EXPECT_THAT([&] { NDArray::LoadToMap(folder / "absent"); }, FailsWith("absent"));
}

TEST(MxnetCppOperator, TakesSettingsByPositionAndKeepsItsInputsAlive) {
  Operator clip("clip");
  clip(NDArray(Floats{-5, 0, 5}), -1, 2);
  NDArray output;
  clip.Invoke(output);
  EXPECT_THAT(Values(output), ElementsAre(-1, 0, 2));
  EXPECT_EQ(
      Operator("split")(output).SetParam("num_outputs", 3).SetParam("axis", 0).Invoke().size(), 3);
  EXPECT_THAT([&] { clip.SetParam(3, 0); }, FailsWith("clip", "position 3"));
}

TEST(MxnetCppOperator, AFailureThrowsTheLastError) {
  try {
    Operator("FullyConnected")(Symbol("x")).SetParam("num_hiden", 3).CreateSymbol("fc");
    FAIL();
  } catch (const dmlc::Error& error) {
    EXPECT_THAT(error.what(), HasSubstr("num_hiden"));
    EXPECT_STREQ(error.what(), MXGetLastError());
  }
  EXPECT_THAT([] { Operator("Convolutoin"); }, FailsWith("Convolution"));
  EXPECT_THAT([] { Symbol("x") + Symbol(); }, FailsWith("empty Symbol"));
}

TEST(MxnetCppSymbol, FunctionsMakeMissingInputsAndDropUnusedOnes) {
  const Symbol none;
  Symbol net = Convolution("conv", Symbol("data"), none, Symbol("unused"), Shape(3, 3), 4,
                           Shape(2, 2), Shape(), Shape(1, 1), 1, 512, /*no_bias=*/true);
  net = BatchNorm("bn", net, none, Symbol("shift"), none, none);
  net = Pooling(net, Shape(2, 2), PoolingPoolType::kAvg, false, false,
                PoolingPoolingConvention::kFull, Shape(2, 2));
  net = Symbol::LoadJSON(add_n({net, net}).ToJSON());
  EXPECT_THAT(net.ListArguments(), ElementsAre("data", "conv_weight", "bn_gamma", "shift"));
  EXPECT_EQ(net.ListInputs().size(), 6);
  EXPECT_EQ(net.GetInternals()["conv_output"].ListAttributes().at("stride"), "(2,2)");

  std::vector<std::vector<mx_uint>> in, aux, out;
  net.InferShape({}, &in, &aux, &out);
  EXPECT_TRUE(in.empty() && out.empty());
  EXPECT_THAT([&] { net.SimpleBind(kCpu, {}); }, FailsWith("do not all follow"));
  net.InferShape({{"data", {2, 3, 10, 10}}}, &in, &aux, &out);
  EXPECT_THAT(aux, ElementsAre(ElementsAre(4), ElementsAre(4)));
  EXPECT_THAT(out, ElementsAre(ElementsAre(2, 4, 3, 3)));
}

TEST(MxnetCppSymbol, VariablesWithoutNamesStayApartAndALabelIsNamedAsInMxnet) {
  const Symbol sum = Symbol::Variable() + Symbol::Variable();
  EXPECT_THAT(SoftmaxOutput(sum, Symbol()).ListArguments(),
              ElementsAre(HasSubstr("variable"), HasSubstr("variable"), "label"));
}

TEST(MxnetCppSymbol, ALabelOutOfRangeMatchesNoClassAsInMxnet) {
  const Symbol net = SoftmaxOutput(Symbol("x"), Symbol("y"));
  const std::unique_ptr<Executor> executor(net.SimpleBind(
      kCpu, {{"x", NDArray(Floats(4, 0), Shape(2, 2), kCpu)}, {"y", NDArray(Floats{1, 107})}}));
  executor->Forward(true);
  executor->Backward();
  Floats gradient;
  executor->grad_arrays[0].SyncCopyToCPU(&gradient);
  EXPECT_THAT(gradient, ElementsAre(0.5, -0.5, 0.5, 0.5));
}

TEST(MxnetCppSymbol, ArithmeticHasTheRightValuesAndGradients) {
  const Symbol x("x");
  const Symbol net = 1 - 8 / x + _PowerScalar(x, 2) * x;
  const std::unique_ptr<Executor> executor(net.SimpleBind(kCpu, {{"x", NDArray(Floats{1, 2})}}));
  executor->Forward(true);
  executor->Backward({NDArray(Floats{1, 10})});
  EXPECT_THAT(Values(executor->outputs[0]), IsNear({-6, 5}));
  EXPECT_THAT(Values(executor->grad_dict()["x"]), IsNear({11, 140}));
}

class MxnetCppExecutor : public testing::Test {
 protected:
  std::unique_ptr<Executor> Bind(index_t rows, OpReqType request = kWriteTo) const {
    return std::unique_ptr<Executor>(net_.SimpleBind(
        kCpu,
        {{"data", Random(Shape(rows, 3), 1)}, {"w", weight_}, {"y", Random(Shape(rows, 2), 2)}}, {},
        {{"w", request}, {"y", kNullOp}}));
  }

  // The outputs and the weight's gradient, for the inputs that Bind gives.
  static Floats Step(Executor& executor) {
    Random(ShapeOf(executor.arg_arrays[0]), 1).CopyTo(&executor.arg_arrays[0]);
    Random(ShapeOf(executor.arg_arrays[2]), 2).CopyTo(&executor.arg_arrays[2]);
    executor.Forward(true);
    executor.Backward();
    Floats results = Values(executor.outputs[0]);
    for (const float value : Values(executor.grad_arrays[1])) results.push_back(value);
    return results;
  }

  const Symbol& net() const { return net_; }

 private:
  Symbol net_ = LinearRegressionOutput(
      "out", FullyConnected("fc", Symbol("data"), Symbol("w"), Symbol(), 2, true), Symbol("y"));
  NDArray weight_ = Random(Shape(2, 3), 3);
};

TEST_F(MxnetCppExecutor, EveryReshapeEqualsAFreshBinding) {
  const std::unique_ptr<Executor> executor = Bind(4);
  const float* memory = executor->arg_arrays[0].GetData();
  executor->Reshape({{"data", {2, 3}}});
  EXPECT_EQ(executor->arg_arrays[0].GetData(), memory);
  EXPECT_EQ(Step(*executor), Step(*Bind(2)));
  executor->Reshape({{"data", Shape(9, 3)}, {"y", Shape(9, 2)}});
  EXPECT_EQ(Step(*executor), Step(*Bind(9)));
  executor->Reshape(std::map<std::string, std::vector<mx_uint>>{{"data", {1, 3}}});
  EXPECT_EQ(Step(*executor), Step(*Bind(1)));

  const NDArray data(Shape(5, 3), kCpu);
  executor->arg_arrays[0] = data;
  executor->Reshape();
  EXPECT_EQ(Step(*executor), Step(*Bind(5)));
  EXPECT_EQ(Values(data), Values(Random(Shape(5, 3), 1)));
}

TEST_F(MxnetCppExecutor, AReshapeThatWouldLoseWeightsChangesNothing) {
  const std::unique_ptr<Executor> executor = Bind(4);
  EXPECT_THROW(executor->Reshape({{"data", {4, 5}}}), dmlc::Error);
  EXPECT_THAT([&] { executor->Reshape({{"date", {4, 3}}}); }, FailsWith("'date'"));
  EXPECT_EQ(Step(*executor), Step(*Bind(4)));
  const auto widen = [&] { Bind(4, kNullOp)->Reshape({{"data", {4, 5}}}); };
  EXPECT_THAT(widen, FailsWith("w from (2,3) to (2,5)"));
}

TEST_F(MxnetCppExecutor, OneMadeFromAHandleRuns) {
  const std::unique_ptr<Executor> expected = Bind(4);
  std::vector<NDArrayHandle> args = detail::HandlesOf(expected->arg_arrays);
  std::vector<NDArrayHandle> grads(3);
  std::vector<mx_uint> requests(3, kNullOp);
  ExecutorHandle handle = nullptr;
  ASSERT_EQ(
      MXExecutorBindEX(net().GetHandle(), kCPU, 0, 0, nullptr, nullptr, nullptr, 3, args.data(),
                       grads.data(), requests.data(), 0, nullptr, nullptr, &handle),
      0);
  Executor executor(handle);
  executor.Forward(false);
  expected->Forward(false);
  EXPECT_EQ(Values(executor.outputs.at(0)), Values(expected->outputs[0]));
  EXPECT_THAT([&] { executor.Reshape(); }, FailsWith("from a handle"));
}

TEST_F(MxnetCppExecutor, AMonitorKeepsItsIntervalAcrossAReshapeAndMayEndFirst) {
  const std::unique_ptr<Executor> executor = Bind(4);
  {
    Monitor monitor(2, std::regex("fc_output|w"));
    monitor.install(executor.get());
    executor->Reshape({{"data", {1, 3}}});
    for (int step = 0; step < 3; ++step) {
      monitor.tic();
      executor->Forward(false);
      const std::vector<Monitor::Stat> stats = monitor.toc();
      ASSERT_EQ(stats.size(), step == 1 ? 0 : 2);
      if (stats.empty()) continue;
      const auto& [when, name, value] = stats[0];
      const Floats output = Values(executor->outputs[0]);
      EXPECT_EQ(when, step);
      EXPECT_EQ(name, "fc_output");
      EXPECT_THAT(Values(value), IsNear({std::hypot(output[0], output[1]) / std::sqrt(2.0f)}));
    }
  }
  EXPECT_THAT(Step(*executor), IsNear(Step(*Bind(1))));
}

std::unique_ptr<Optimizer> MakeOptimizer(const std::string& name, bool with_settings) {
  std::unique_ptr<Optimizer> optimizer(OptimizerRegistry::Find(name));
  if (!with_settings) return optimizer;
  optimizer->SetParam("lr", 0.1)->SetParam("wd", 0.05)->SetParam("rescale_grad", 0.5);
  optimizer->SetParam("clip_gradient", 0.3);
  if (name.find("sg") != std::string::npos || name == "signum")
    optimizer->SetParam("momentum", 0.8);
  return optimizer;
}

// The weights after some pushes to a new store.
Floats TrainInStore(std::unique_ptr<Optimizer> optimizer, bool local) {
  NDArray weight = Random(Shape(8), 0);
  KVStore::SetType("local");
  KVStore::Init(3, weight);
  KVStore::SetOptimizer(std::move(optimizer), local);
  for (unsigned step = 1; step <= 5; ++step) KVStore::Push(3, Random(Shape(8), step));
  KVStore::Pull(3, &weight);
  return Values(weight);
}

// The servers' optimizers are other code, which tests/parity compares with MXNet.
TEST(MxnetCppOptimizer, EachAgreesWithTheOneThatServersRunForIt) {
  for (const char* name : {"sgd", "ccsgd", "signum", "rmsprop", "adam", "adagrad", "adadelta"}) {
    for (const bool with_settings : {false, true}) {
      EXPECT_THAT(TrainInStore(MakeOptimizer(name, with_settings), /*local=*/true),
                  IsNear(TrainInStore(MakeOptimizer(name, with_settings), /*local=*/false)))
          << name << " " << with_settings;
    }
  }
  EXPECT_EQ(OptimizerRegistry::Find("absent"), nullptr);
}

TEST(MxnetCppOptimizer, AdamHasNoBiasCorrection) {
  const NDArray weight(Floats{0});
  MakeOptimizer("adam", false)->Update(0, weight, NDArray(Floats{2}));
  EXPECT_THAT(Values(weight), IsNear({-0.01f * 0.1f / std::sqrt(0.001f)}));
}

TEST(MxnetCppOptimizer, AScheduleLowersTheRateDownToItsBoundOnServersToo) {
  for (const bool local : {true, false}) {
    std::unique_ptr<Optimizer> optimizer = MakeOptimizer("sgd", false);
    optimizer->SetParam("lr", 1)->SetLRScheduler(std::make_unique<FactorScheduler>(1, 0.5, 0.2));
    // As in MXNet, Update takes the rate before it counts itself.
    const Floats rates = local ? Floats{1, 1, 0.5, 0.25, 0.2} : Floats{1, 0.5, 0.25, 0.2, 0.2};
    NDArray expected = Random(Shape(8), 0);
    for (unsigned step = 1; step <= 5; ++step) expected -= Random(Shape(8), step) * rates[step - 1];
    EXPECT_THAT(TrainInStore(std::move(optimizer), local), IsNear(Values(expected))) << local;
  }
}

TEST(MxnetCppOptimizer, ARateSetAfterTheScheduleIsIgnoredOnServersToo) {
  for (const bool local : {true, false}) {
    std::unique_ptr<Optimizer> optimizer = MakeOptimizer("sgd", false);
    optimizer->SetParam("lr", 1)->SetLRScheduler(std::make_unique<FactorScheduler>(100, 0.5));
    optimizer->SetParam("lr", 7);
    NDArray expected = Random(Shape(8), 0);
    for (unsigned step = 1; step <= 5; ++step) expected -= Random(Shape(8), step);
    EXPECT_THAT(TrainInStore(std::move(optimizer), local), IsNear(Values(expected))) << local;
  }
}

class CountingOptimizer : public Optimizer {
 public:
  CountingOptimizer() : Optimizer(10) {}
  std::string GetType() const override { return "counting"; }
  void Update(int index, NDArray weight, NDArray /*grad*/) override {
    weight = 100 * index + UpdateCount_(index);
  }
};

TEST(MxnetCppOptimizer, AProgramsOwnRunsInTheStore) {
  MXNETCPP_REGISTER_OPTIMIZER(counting, CountingOptimizer);
  EXPECT_THAT(TrainInStore(MakeOptimizer("counting", false), /*local=*/false), Each(315));
  EXPECT_THAT([] { MXNETCPP_REGISTER_OPTIMIZER(sgd, CountingOptimizer); }, FailsWith("'sgd'"));
}

TEST(MxnetCppStore, SumsTheValuesOfAKey) {
  KVStore::SetType("local");
  EXPECT_EQ(KVStore::GetRole(), "worker");
  EXPECT_EQ(KVStore::GetNumWorkers(), 1);
  NDArray value(Floats{0});
  KVStore::Init("w", value);
  KVStore::Push(std::vector<std::string>(2, "w"), {NDArray(Floats{1}), NDArray(Floats{2})});
  KVStore::Pull("w", &value);
  EXPECT_EQ(value.At(0), 3);
  EXPECT_THAT([&] { KVStore::Pull("absent", &value); }, FailsWith("absent"));
}

TEST(MxnetCppInitializer, XavierHasTheSpreadOfItsFan) {
  NDArray weight(Shape(40, 10, 5, 5), kCpu);
  const auto variance = [&](Xavier xavier) {
    xavier("weight", &weight);
    return std::pow(_default_monitor_func(weight).At(0), 2);
  };
  EXPECT_NEAR(variance(Xavier()) * 625, 3, 0.2);
  EXPECT_NEAR(variance(Xavier(Xavier::uniform, Xavier::out, 6)) * 1000, 2, 0.1);
  EXPECT_NEAR(variance(MSRAPrelu(Xavier::in, 1)) * 250, 1, 0.07);
}

TEST(MxnetCppInitializer, NamesChooseConstantsAndKernels) {
  const auto filled = [](Initializer&& initializer, const char* name, const Shape& shape) {
    NDArray array(Floats(shape.Size(), 7), shape, kCpu);
    initializer(name, &array);
    return Values(array);
  };
  EXPECT_THAT(filled(Initializer(), "fc_weight", Shape(2)), Each(7));
  EXPECT_THAT(filled(Initializer(), "fc_bias", Shape(2)), Each(0));
  EXPECT_THAT(filled(Xavier(), "bn_moving_var", Shape(2)), Each(1));
  EXPECT_THAT(filled(One(), "fc_bias", Shape(2)), Each(1));
  EXPECT_THAT(filled(Uniform(2, 3), "fc_bias", Shape(50)), Each(FloatNear(2.5, 0.5)));
  EXPECT_THAT(filled(Initializer(), "upsampling0_weight", Shape(1, 1, 2, 4)),
              IsNear({.0625, .1875, .1875, .0625, .1875, .5625, .5625, .1875}));
}

TEST(MxnetCppMetric, ValuesAreMeansOverBatches) {
  const auto score = [](EvalMetric&& metric, const NDArray& first, const NDArray& second) {
    metric.Update(NDArray(Floats{0, 0}), second);
    metric.Reset();
    metric.Update(NDArray(Floats{0, 1}), first);
    metric.Update(NDArray(Floats{0, 1}), second);
    return metric.Get();
  };
  const NDArray right({0.75, 0.25, 0.5 - 1e-7, 0.5}, Shape(2, 2), kCpu);
  const NDArray half({0.5, 0.5, 0.75, 0.25}, Shape(2, 2), kCpu);
  EXPECT_EQ(score(Accuracy(), right, half), 0.75);
  EXPECT_FLOAT_EQ(score(LogLoss(), right, half), -std::log(0.75 * 0.5 * 0.5 * 0.25) / 4);
  const NDArray exact(Floats{0, 1});
  const NDArray off(Floats{1, -6});
  EXPECT_FLOAT_EQ(score(MAE(), exact, off), 2);
  EXPECT_FLOAT_EQ(score(MSE(), exact, off), 12.5);
  EXPECT_FLOAT_EQ(score(RMSE(), exact, off), 2.5);
  EXPECT_FLOAT_EQ(score(PSNR(), exact, off), (99 + 10 * std::log10(255.0 / 25)) / 2);
  EXPECT_THAT([&] { LogLoss().Update(NDArray(Floats{0, 2}), half); }, FailsWith("row 1 is 2"));
  EXPECT_THAT([&] { Accuracy().Update(NDArray(Floats(3)), half); }, FailsWith("(3,)", "(2,2)"));
}

TEST(MxnetCppDataIter, ReadsAPathWithASpaceAndPadsTheLastBatch) {
  const ScratchFolder folder;
  MXDataIter batches("CSVIter");
  EXPECT_THAT([&] { batches.Next(); }, FailsWith("CreateDataIter"));
  batches.SetParam("data_csv", folder.Write("my data.csv", "1,2\n3,4\n5,6\n"))
      .SetParam("data_shape", Shape(2))
      .SetParam("batch_size", 2)
      .CreateDataIter();
  ASSERT_TRUE(batches.Next() && batches.Next());
  const DataBatch last = batches.GetDataBatch();
  EXPECT_THAT(Values(last.data), ElementsAre(5, 6, 1, 2));
  EXPECT_EQ(last.pad_num, 1);
  EXPECT_FALSE(batches.Next());
  EXPECT_THAT([] { MXDataIter("Absent"); }, FailsWith("'Absent'", "MNISTIter"));
}

}  // namespace
}  // namespace mxnet::cpp
