#pragma once

#include <ostream>

#include <shoal/graph/symbol.h>

namespace shoal::test {

// One operator with small, odd-sized inputs.
struct OperatorCase {
  // An input is drawn from (-1, 1), or as a label from 0 and 1, and then scaled and shifted.
  struct Domain {
    float scale = 1;
    float shift = 0;
    bool is_label = false;
  };

  std::string type;
  Attributes settings;
  std::vector<Shape> inputs;  // The first ones; the rest are inferred.
  std::vector<Domain> domains;

  Symbol MakeSymbol() const {
    std::vector<Symbol> operands;
    bool has_gradient = false;
    for (const auto& [name, shape] : Shapes()) {
      Symbol operand = Symbol::Variable(name);
      if (operands.size() < domains.size()) {
        const Domain& domain = domains[operands.size()];
        operand = Symbol::Apply("_mul_scalar", name + "_scaled", {operand},
                                {{"scalar", std::to_string(domain.scale)}});
        operand = Symbol::Apply("_plus_scalar", name + "_shifted", {operand},
                                {{"scalar", std::to_string(domain.shift)}});
      }
      operands.push_back(operand);
      has_gradient = has_gradient || !name.ends_with("label");
    }
    Symbol symbol = Symbol::Apply(type, "op", operands, settings);
    if (has_gradient || symbol.ListArguments().size() > operands.size()) return symbol;
    // So that there is a Backward to run.
    return Symbol::Apply("elemwise_mul", "product", {symbol, Symbol::Variable("factor")});
  }

  ShapeMap Shapes() const {
    ShapeMap shapes;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_label = i < domains.size() && domains[i].is_label;
      shapes.emplace("in" + std::to_string(i) + (is_label ? "_label" : ""), inputs[i]);
    }
    return shapes;
  }

  friend std::ostream& operator<<(std::ostream& out, const OperatorCase& c) {
    out << c.type;
    for (const auto& [name, value] : c.settings) out << ' ' << name << '=' << value;
    for (const Shape& shape : c.inputs) out << ' ' << shape;
    return out;
  }
};

}  // namespace shoal::test
