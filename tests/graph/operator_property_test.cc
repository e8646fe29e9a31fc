#include <condition_variable>
#include <mutex>

#include <shoal/ops/operator_property.h>

#include "layers.h"
#include "support/bound_symbol.h"
#include "support/expect.h"

namespace shoal::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// What a test wants of an operator that doubles its input.
struct Traits {
  BackwardDependency needs = {.output_grads = {0}};
  bool inplace = false;
  ExecType exec_type = ExecType::kSync;
  // Gets the kernel's work, and by default does it.
  std::function<void(const OpContext&, std::function<void()>)> run =
      [](const OpContext&, const auto& work) { work(); };
  std::function<void(const BackwardArgs&)> inspect = [](const BackwardArgs&) {};
};

class DoubleKernel final : public Operator {
 public:
  explicit DoubleKernel(Traits traits) : traits_(std::move(traits)) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    Run(context, args.inputs[0], args.outputs[0]);
  }
  void Backward(const OpContext& context, const BackwardArgs& args) override {
    traits_.inspect(args);
    Run(context, args.output_grads[0], args.input_grads[0]);
  }

 private:
  void Run(const OpContext& context, Tensor from, Tensor to) const {
    EXPECT_EQ(to.request == OpRequest::kWriteInplace, to.memory == from.memory);
    traits_.run(context, [from, to] {
      for (int64_t i = 0; i < to.size(); ++i) to.data()[i] = 2 * from.data()[i];
    });
  }

  Traits traits_;
};

class DoubleProperty final : public OperatorProperty {
 public:
  DoubleProperty(std::string type, Traits traits)
      : type_(std::move(type)), traits_(std::move(traits)) {}

  std::string TypeString() const override { return type_; }
  void Init(const Attributes& settings) override { settings_ = settings; }
  Attributes GetParams() const override { return settings_; }
  bool InferShape(OperandShapes& shapes) const override {
    AssignShape("output", shapes.outputs[0], shapes.inputs[0]);
    AssignShape("data", shapes.inputs[0], shapes.outputs[0]);
    return shapes.inputs[0].known();
  }
  BackwardDependency DeclareBackwardDependency() const override { return traits_.needs; }
  std::vector<InplacePair> ForwardInplaceOption() const override {
    return std::vector<InplacePair>(traits_.inplace ? 1 : 0, {0, 0});
  }
  std::vector<InplacePair> BackwardInplaceOption() const override { return ForwardInplaceOption(); }
  ExecType exec_type() const override { return traits_.exec_type; }
  std::unique_ptr<Operator> CreateOperator(Context /*ctx*/) const override {
    return std::make_unique<DoubleKernel>(traits_);
  }

 private:
  std::string type_;
  Traits traits_;
  Attributes settings_;
};

std::string NewType() {
  static int count = 0;
  return StrCat("_test_operator", count++);
}

std::string RegisterDouble(const Traits& traits) {
  std::string type = NewType();
  OperatorProperty::Register(type, [=] { return std::make_unique<DoubleProperty>(type, traits); });
  return type;
}

constexpr int64_t kValueBytes = 4096;

BoundSymbol BindChain(const Traits& traits, int length) {
  const std::string type = RegisterDouble(traits);
  Symbol chain = Symbol::Variable("x");
  for (int i = 0; i < length; ++i) chain = Symbol::Apply(type, StrCat("double", i), {chain});
  return {chain, {{"x", {kValueBytes / 4}}}};
}

void ExpectDoubled(BoundSymbol& bound, int times) {
  const auto doubled = [times](Values values) {
    for (float& value : values) value = std::ldexp(value, times);
    return values;
  };
  bound.ForwardBackward();
  EXPECT_EQ(bound.executor.outputs()[0].ToVector(), doubled(bound.Argument("x")));
  EXPECT_EQ(bound.Gradient("x"), doubled(bound.heads[0].ToVector()));
}

TEST(Planner, KeepsOnlyWhatBackwardDeclaresAndReusesWhatItMay) {
  const auto values_held = [](Traits traits) {
    traits.inspect = [needs = traits.needs](const BackwardArgs& args) {
      EXPECT_EQ(args.inputs[0].memory == nullptr, needs.inputs.empty());
      EXPECT_EQ(args.outputs[0].memory == nullptr, needs.outputs.empty());
      if (needs.inputs.empty() || needs.outputs.empty()) return;
      EXPECT_EQ(args.outputs[0].data()[5], 2 * args.inputs[0].data()[5]);
    };
    BoundSymbol bound = BindChain(traits, 10);
    ExpectDoubled(bound, 10);
    return bound.executor.planned_bytes() / kValueBytes;
  };
  // Nine values between the operators, and one or two gradients.
  EXPECT_EQ(values_held({.needs = {{0}, {0}, {0}}}), 11);
  EXPECT_EQ(values_held({.needs = {{0}, {0}, {0}}, .inplace = true}), 10);
  EXPECT_EQ(values_held({.needs = {{0}, {}, {0}}, .inplace = true}), 10);
  EXPECT_EQ(values_held({}), 2);
  EXPECT_EQ(values_held({.inplace = true}), 1);
}

TEST(Planner, NamesAnOperatorThatDeclaresAnOperandItLacks) {
  const Traits traits{.needs = {.output_grads = {0}, .inputs = {1}}};
  EXPECT_THAT([&] { BindChain(traits, 1); },
              FailsWith("'double0'", "DeclareBackwardDependency", "input 1", "has 1"));
}

TEST(OperatorProperty, CopiesCreatesAndSelects) {
  const auto original = OperatorProperty::Create(RegisterDouble({.needs = {{0}, {}, {0}}}));
  original->Init({{"colour", "red"}});
  const auto copy = original->Copy();
  original->Init({});
  EXPECT_EQ(copy->TypeString(), original->TypeString());
  EXPECT_EQ(copy->GetParams(), Attributes({{"colour", "red"}}));
  EXPECT_THAT(copy->BackwardInputs<std::string>({"dy"}, {"x"}, {"y"}), ElementsAre("dy", "y"));

  Values x = {1, 2};
  Values y(2);
  const TensorSpec spec{{2}};
  const Tensor input{x.data(), &spec};
  const Tensor output{y.data(), &spec, OpRequest::kWrite};
  copy->CreateOperator({})->Forward({}, {{&input, 1}, {&output, 1}, {}});
  EXPECT_THAT(y, ElementsAre(2, 4));

  const auto dropout = OperatorProperty::Create("Dropout");
  dropout->Init({{"p", "0.25"}});
  EXPECT_EQ(dropout->Copy()->GetParams(), dropout->GetParams());
  EXPECT_EQ(dropout->NumOutputs(), 2);
  EXPECT_EQ(dropout->NumVisibleOutputs(), 1);
  EXPECT_THAT(dropout->BackwardInputs<std::string>({"dy", "dmask"}, {"x"}, {"y", "mask"}),
              ElementsAre("dy", "mask"));
}

// Hands each call of an asynchronous kernel to the test.
class Mailbox {
 public:
  struct Call {
    std::function<void()> work;
    Completion done;
  };

  Traits AsyncTraits() {
    return {.exec_type = ExecType::kAsync,
            .run = [this](const OpContext& context, std::function<void()> work) {
              const std::lock_guard lock(mutex_);
              calls_.push_back({std::move(work), *context.done});
              arrived_.notify_all();
            }};
  }

  // Fails instead of hanging if fewer than `count` are under way at once.
  std::vector<Call> Take(size_t count) {
    std::unique_lock lock(mutex_);
    EXPECT_TRUE(
        arrived_.wait_for(lock, std::chrono::minutes(1), [&] { return calls_.size() >= count; }));
    return std::exchange(calls_, {});
  }

  void Serve(size_t count) {
    for (const Call& call : Take(count)) {
      call.work();
      call.done();
    }
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::vector<Call> calls_;
};

TEST(AsyncKernel, HoldsNoThreadAndOutlivesItsExecutor) {
  Mailbox mailbox;
  std::optional bound = BindChain(mailbox.AsyncTraits(), 3);
  bound->Set("x", Values(kValueBytes / 4, 1));
  bound->heads[0].CopyFrom(Values(kValueBytes / 4, 3));
  bound->executor.Forward(true);
  bound->executor.Backward(bound->heads);
  const NDArray output = bound->executor.outputs()[0];
  const NDArray gradient = bound->executor.grad_dict().at("x");
  bound.reset();
  for (int call = 0; call < 6; ++call) {
    const Mailbox::Call pending = mailbox.Take(1).at(0);
    const NDArray other({kValueBytes / 4});
    other.SetZero();
    other.WaitToRead();
    pending.work();
    pending.done();
  }
  EXPECT_EQ(output.ToVector(), Values(kValueBytes / 4, 8));
  EXPECT_EQ(gradient.ToVector(), Values(kValueBytes / 4, 24));
}

TEST(AsyncKernel, AFailureNamesTheNodeAndTheNextPassIsClean) {
  Mailbox mailbox;
  BoundSymbol bound = BindChain(mailbox.AsyncTraits(), 1);
  const NDArray output = bound.executor.outputs()[0];
  bound.executor.Forward(false);
  mailbox.Take(1).at(0).done(std::make_exception_ptr(Error("no answer")));
  EXPECT_THAT([&] { output.WaitToRead(); }, FailsWith("'double0': no answer"));
  bound.executor.Forward(false);
  mailbox.Take(1);
  EXPECT_THAT([&] { output.WaitToRead(); }, FailsWith("'double0'", "dropped"));
  bound.executor.Forward(false);
  mailbox.Serve(1);
  EXPECT_EQ(output.ToVector()[0], 2 * bound.Argument("x")[0]);
}

// One branch shares its device with the trunk, so it overlaps only if the planner puts it after
// what the other branches wait for, and before what waits for them.
TEST(Groups, IndependentGroupsRunAtTheSameTimeInBothPasses) {
  std::vector<std::string> groups = {"a", "b", "c"};
  do {
    std::mutex mutex;
    std::condition_variable arrived;
    int count = 0;
    const std::string meet = RegisterDouble({.run = [&](const OpContext&, const auto& work) {
      std::unique_lock lock(mutex);
      const int all = (count++ / 3 + 1) * 3;
      arrived.notify_all();
      Require(arrived.wait_for(lock, std::chrono::minutes(1), [&] { return count >= all; }),
              "the branches did not meet");
      work();
    }});
    const Symbol trunk = Dense(Symbol::Variable("data"), "trunk", 2, {{"ctx_group", "a"}});
    std::vector<Symbol> branches;
    branches.reserve(groups.size());
    for (const std::string& group : groups) {
      branches.push_back(Symbol::Apply(meet, group, {trunk}, {{"ctx_group", group}}));
    }
    Executor executor = Executor::SimpleBind(
        Symbol::Apply("Concat", "joined", branches, {{"ctx_group", "a"}}),
        {.shapes = {{"data", {1, 1}}}},
        {.group_to_ctx = {{"a", Context::Cpu()}, {"b", Context::Cpu(1)}, {"c", Context::Cpu(2)}}});
    executor.arg_dict().at("trunk_bias").CopyFrom<float>({1, 2});
    executor.Forward(true);
    executor.Backward(executor.outputs());
    ASSERT_THAT(executor.grad_dict().at("trunk_bias").ToVector(), ElementsAre(12, 24));
  } while (std::next_permutation(groups.begin(), groups.end()));
}

// Casts between float32 and int32, or without an input counts from 0. It has no Backward.
class IntegerProperty final : public OperatorProperty {
 public:
  IntegerProperty(std::optional<DType> from, DType to) : from_(from), to_(to) {}

  static std::string Register(std::optional<DType> from, DType to) {
    std::string type = NewType();
    OperatorProperty::Register(type, [=] { return std::make_unique<IntegerProperty>(from, to); });
    return type;
  }

  std::string TypeString() const override { return "integers"; }
  void Init(const Attributes& /*settings*/) override {}
  Attributes GetParams() const override { return {}; }
  std::vector<std::string> ListArguments() const override {
    return std::vector<std::string>(from_ ? 1 : 0, "data");
  }
  bool InferShape(OperandShapes& shapes) const override {
    for (Shape& input : shapes.inputs) AssignShape("data", input, {3});
    AssignShape("output", shapes.outputs[0], {3});
    return true;
  }
  bool InferType(OperandTypes& types) const override {
    if (from_) types.inputs[0] = from_;
    types.outputs[0] = to_;
    return true;
  }
  std::unique_ptr<Operator> CreateOperator(Context /*ctx*/) const override {
    return std::make_unique<Kernel>();
  }

 private:
  class Kernel final : public Operator {
    void Forward(const OpContext& /*context*/, const ForwardArgs& args) override {
      for (int i = 0; i < 3; ++i) {
        if (args.outputs[0].spec->dtype == DType::kInt32) {
          args.outputs[0].data<int32_t>()[i] = static_cast<int32_t>(args.inputs[0].data()[i]);
        } else {
          args.outputs[0].data()[i] =
              static_cast<float>(args.inputs.empty() ? i : args.inputs[0].data<int32_t>()[i]);
        }
      }
    }
    void Backward(const OpContext& /*context*/, const BackwardArgs& /*args*/) override {
      Fail("a gradient reached an integer");
    }
  };

  std::optional<DType> from_;
  DType to_;
};

TEST(Integers, HaveNoGradientAndPassNoneOn) {
  const std::string to_int = IntegerProperty::Register(DType::kFloat32, DType::kInt32);
  const std::string to_float = IntegerProperty::Register(DType::kInt32, DType::kFloat32);
  const Symbol x = Symbol::Variable("x");
  const Symbol whole = Symbol::Apply(to_int, "whole", {x});
  const Symbol sum =
      Symbol::Apply("elemwise_add", "sum", {x, Symbol::Apply(to_float, "back", {whole})});
  const Symbol symbol = Symbol::Group({sum, whole, Symbol::Apply(to_float, "ids", {})});
  Executor executor = Executor::SimpleBind(symbol, {});
  EXPECT_THAT(executor.grad_dict(), ElementsAre(testing::Key("x")));
  executor.arg_dict().at("x").CopyFrom<float>({0.5, 1.5, 2.5});
  executor.Forward(true);
  executor.Backward({executor.outputs()[0]});
  EXPECT_THAT(executor.grad_dict().at("x").ToVector(), ElementsAre(0.5, 2.5, 4.5));

  const BindArrays arrays{.arguments = executor.arg_dict(),
                          .gradients = {{"ids_data", NDArray({3}, {}, DType::kInt32)}}};
  EXPECT_THAT([&] { Executor(symbol, arrays).Forward(true); },
              FailsWith("'ids_data'", "int32", "floating-point"));
}

TEST(Sources, AnOperatorWithoutInputsBindsAndFollowsItsConsumer) {
  const Symbol counts =
      Symbol::Apply(IntegerProperty::Register(std::nullopt, DType::kFloat32), "counts", {});
  const auto engine = Engine::Create();
  Executor alone = Executor::SimpleBind(counts, {.engine = engine.get()});
  alone.Forward(false);
  EXPECT_EQ(&alone.engine(), engine.get());
  EXPECT_THAT(alone.outputs()[0].ToVector(), ElementsAre(0, 1, 2));

  const BindOptions options{.group_to_ctx = {{"a", Context::Cpu(1)}, {"b", Context::Cpu(2)}}};
  EXPECT_EQ(Executor(counts, {}, options).outputs()[0].ctx(), Context::Cpu(1));
  EXPECT_THAT(Executor(Tanh(counts, "tanh", {{"ctx_group", "b"}}), {}, options).DebugStr(),
              Not(HasSubstr("cpu:1")));
}

}  // namespace
}  // namespace shoal::test
