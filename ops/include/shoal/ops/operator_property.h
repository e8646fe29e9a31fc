#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <shoal/ops/attributes.h>
#include <shoal/ops/operator.h>

namespace shoal {

// What inference knows of a node so far.
template <class T>
struct Operands {
  std::vector<T> inputs;
  std::vector<T> outputs;
  std::vector<T> aux_states;
};
using OperandShapes = Operands<Shape>;
using OperandTypes = Operands<std::optional<DType>>;

// Fills what is unknown in `shape` from `expected`. Throws, naming `operand`, if they conflict.
void AssignShape(const std::string& operand, Shape& shape, const Shape& expected);

enum class Resource { kTempSpace, kRandom };

// Whether a kernel has ended when it returns, or says so itself through OpContext::done.
enum class ExecType { kSync, kAsync };

// What Backward reads, by index. All else may be freed before it runs. An operator that reads no
// output gradient is a loss.
struct BackwardDependency {
  std::vector<int> output_grads;
  std::vector<int> inputs;
  std::vector<int> outputs;
};

// Permission to put a result in an operand's memory: in Forward an output in an input's, in
// Backward an input's gradient in that of an output's gradient.
struct InplacePair {
  int operand;
  int result;
};

// The definition of an operator with its settings, for any shape and device. Immutable after Init.
class OperatorProperty {
 public:
  using Factory = std::function<std::unique_ptr<OperatorProperty>()>;

  // These three are thread-safe. Create throws for an unknown name, and Register for a taken one.
  static std::unique_ptr<OperatorProperty> Create(const std::string& type);
  static void Register(const std::string& type, Factory factory);
  static std::vector<std::string> ListTypes();

  virtual ~OperatorProperty() = default;

  virtual std::string TypeString() const = 0;
  // Comes first. Throws for a missing, unknown or bad setting.
  virtual void Init(const Attributes& settings) = 0;
  // What Init takes to make an equal operator.
  virtual Attributes GetParams() const = 0;
  // By default, a new one of the registered type with the same settings.
  virtual std::unique_ptr<OperatorProperty> Copy() const;

  // For references and bindings. Known before Init.
  virtual std::string Help() const { return ""; }
  virtual std::vector<SettingInfo> ListSettings() const { return {}; }

  // The setting that counts the inputs, such as num_args, if there is one. Known before Init.
  virtual std::string InputCountSetting() const { return ""; }
  virtual std::vector<std::string> ListArguments() const { return {"data"}; }
  virtual std::vector<std::string> ListOutputs() const { return {"output"}; }
  virtual std::vector<std::string> ListAuxiliaryStates() const { return {}; }
  int NumOutputs() const { return static_cast<int>(ListOutputs().size()); }
  // The first outputs, which a Symbol shows. The rest carry state to Backward.
  virtual int NumVisibleOutputs() const { return NumOutputs(); }

  // Fill in what they can, return whether all is known, and throw for a conflict. By default
  // every operand has one type.
  virtual bool InferShape(OperandShapes& shapes) const = 0;
  virtual bool InferType(OperandTypes& types) const;

  virtual std::vector<Resource> ForwardResource() const { return {}; }
  virtual std::vector<Resource> BackwardResource() const { return {}; }
  // By default the gradients of the visible outputs, every input and every output.
  virtual BackwardDependency DeclareBackwardDependency() const;
  // Of one item for each output gradient, input and output, those that Backward reads.
  template <class T>
  std::vector<T> BackwardInputs(const std::vector<T>& output_grads, const std::vector<T>& inputs,
                                const std::vector<T>& outputs) const {
    const BackwardDependency needs = DeclareBackwardDependency();
    std::vector<T> selected;
    selected.reserve(needs.output_grads.size() + needs.inputs.size() + needs.outputs.size());
    for (const int index : needs.output_grads) selected.push_back(output_grads.at(index));
    for (const int index : needs.inputs) selected.push_back(inputs.at(index));
    for (const int index : needs.outputs) selected.push_back(outputs.at(index));
    return selected;
  }
  virtual std::vector<InplacePair> ForwardInplaceOption() const { return {}; }
  virtual std::vector<InplacePair> BackwardInplaceOption() const { return {}; }

  virtual ExecType exec_type() const { return ExecType::kSync; }
  // Override one: the first if the kernels need not know their operands before they run.
  virtual std::unique_ptr<Operator> CreateOperator(Context ctx) const;
  virtual std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const {
    return CreateOperator(setup.ctx);
  }
};

}  // namespace shoal
