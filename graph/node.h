#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <shoal/engine/error.h>
#include <shoal/graph/symbol.h>
#include <shoal/ops/operator_property.h>

namespace shoal {

struct Node;

// One output of a node.
struct NodeEntry {
  std::shared_ptr<const Node> node;
  int index = 0;
};

// A symbol's outputs. The list lives as long as any copy of the symbol.
const std::vector<NodeEntry>& EntriesOf(const Symbol& symbol);
Symbol SymbolFrom(std::vector<NodeEntry> entries);
// Throws std::out_of_range if there is no such output.
Symbol OutputAt(const Symbol& symbol, size_t index);

// A variable or an operator of a Symbol.
struct Node {
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  // Frees a long chain of inputs without recursion.
  ~Node();

  bool is_variable() const { return op == nullptr; }
  std::string OutputName(int index) const;

  std::string name;
  std::shared_ptr<const OperatorProperty> op;
  // What is no setting of the operator, with keys of the form __key__.
  Attributes tags;
  // The arguments, and then the auxiliary states. Mutable for the destructor alone.
  mutable std::vector<NodeEntry> inputs;
  // In a piece of a larger graph: what only the whole can tell. An operator's number keys its
  // random draws.
  std::optional<uint32_t> id;
  std::vector<TensorSpec> output_specs;
};

// Fills in the setting that counts the inputs, such as num_args, or checks it if it is given.
std::unique_ptr<OperatorProperty> MakePropertyForInputs(const std::string& type,
                                                        Attributes settings, size_t inputs);

std::shared_ptr<Node> MakeVariable(const std::string& name, const Attributes& attributes);

// Adds a variable for each input left out. Tags meant for an input, such as weight_lr_mult, reach
// those variables and are also listed, by input, in `input_tags` if that is given.
std::shared_ptr<Node> MakeOperator(const std::string& type, const std::string& name,
                                   std::vector<NodeEntry> inputs, const Attributes& attributes,
                                   std::vector<Attributes>* input_tags = nullptr);

// Every node of the symbol, inputs first, in MXNet's order.
std::vector<std::shared_ptr<const Node>> SortNodes(const Symbol& symbol);

}  // namespace shoal
