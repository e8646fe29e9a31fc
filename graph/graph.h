#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <shoal/graph/symbol.h>
#include <shoal/ops/operator_property.h>

namespace shoal {

// A Symbol as numbered values and a list of operators, for passes to rewrite.
struct Graph {
  // The position of what passes append.
  static constexpr int kAfterAllNodes = std::numeric_limits<int>::max();

  struct Value {
    std::string name;
    TensorSpec spec;
    bool is_variable = false;
    Attributes tags;  // A variable's.
    Context ctx;
    bool is_inferred = false;  // `spec` is from Node::output_specs.
  };

  struct Op {
    std::string name;
    std::string type;  // As the user wrote it, also after fusion.
    std::shared_ptr<const OperatorProperty> property;
    std::vector<int> inputs;
    std::vector<int> aux_states;
    std::vector<int> outputs;
    // Its place among the Symbol's operators, which no pass changes.
    uint32_t id = 0;
    // Likewise among all the Symbol's nodes, variables included.
    int position = kAfterAllNodes;
    std::optional<std::string> group;  // Its ctx_group tag.
    Context ctx;
    // It copies its input from another device. No other operator has operands on two.
    bool is_transfer = false;
  };

  explicit Graph(const Symbol& symbol);

  int AddValue(Value value);
  std::vector<std::string> NamesOf(const std::vector<int>& indices) const;
  std::vector<TensorSpec> SpecsOf(const std::vector<int>& indices) const;

  std::vector<Value> values;
  std::vector<Op> ops;  // Producers before consumers.
  std::vector<int> arguments;
  std::vector<int> aux_states;
  std::vector<int> outputs;
  std::optional<int> loss_scale;  // The value that holds a LossScale, if gradients are scaled.
  int node_count = 0;             // The Symbol's.
};

std::optional<std::string> GroupTag(const Attributes& tags);

// Only floating-point values have gradients.
bool HasGradient(DType dtype);

std::shared_ptr<const OperatorProperty> MakeProperty(const std::string& type,
                                                     const Attributes& settings = {});

}  // namespace shoal
