#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <shoal/engine/dtype.h>
#include <shoal/engine/shape.h>
#include <shoal/ops/attributes.h>

namespace shoal {

using ShapeMap = std::map<std::string, Shape>;
using TypeMap = std::map<std::string, DType>;

// In the order of ListArguments, ListOutputs and ListAuxiliaryStates.
template <class T>
struct Inferred {
  std::vector<T> arguments;
  std::vector<T> outputs;
  std::vector<T> aux_states;
};

// A cheap handle to the outputs of an immutable graph. Variables with one name are one variable.
class Symbol {
 public:
  Symbol() = default;

  // `attributes` may hold MXNet's __shape__, __dtype__, __init__, __lr_mult__ and __wd_mult__.
  static Symbol Variable(const std::string& name, const Attributes& attributes = {});
  // Applies a registered operator. Inputs left out at the end become variables NAME_INPUT, such
  // as fc1_weight.
  static Symbol Apply(const std::string& op, const std::string& name,
                      const std::vector<Symbol>& inputs, const Attributes& attributes = {});
  static Symbol Group(const std::vector<Symbol>& symbols);

  // MXNet's symbol JSON: read from any version, written as 1.9.1 does.
  static Symbol FromJson(std::string_view json);
  std::string ToJson() const;

  // In topological order. An output is named NODE_OUTPUT, such as softmax_output.
  std::vector<std::string> ListArguments() const;
  std::vector<std::string> ListAuxiliaryStates() const;
  std::vector<std::string> ListOutputs() const;
  // By variable, for those that have any.
  std::map<std::string, Attributes> ListVariableAttributes() const;

  // A symbol whose outputs are every variable and every visible output in the graph.
  Symbol GetInternals() const;
  Symbol GetOutput(const std::string& name) const;

  // From the shapes of some variables, finds all others. Throws, naming the node, if they conflict
  // or do not suffice.
  Inferred<Shape> InferShape(const ShapeMap& known) const;
  // Likewise; what nothing decides is float32.
  Inferred<DType> InferType(const TypeMap& known) const;

 private:
  friend struct SymbolAccess;
  struct Outputs;

  std::shared_ptr<const Outputs> outputs_;
};

}  // namespace shoal
