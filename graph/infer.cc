#include <algorithm>
#include <deque>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "engine/dtype_code.h"
#include "engine/text.h"
#include "graph/naming.h"
#include "graph/passes.h"

namespace shoal {
namespace {

// As in NumPy 2. Every value has a copy of its shape, so one long tuple could fill the memory.
constexpr int kMaxAxes = 64;

// Spreads what is known of each value, in both directions. An operator is asked again only when
// one of its operands has changed.
template <class Fact>
class Propagation {
 public:
  using Rule = bool (OperatorProperty::*)(Operands<Fact>&) const;
  using Merge = void (*)(const std::string& name, Fact& known, const Fact& learned);

  Propagation(const Graph& graph, Rule rule, Merge merge)
      : graph_(graph),
        rule_(rule),
        merge_(merge),
        facts_(graph.values.size()),
        neighbours_(graph.values.size()),
        queued_(graph.ops.size(), true) {
    for (int index = 0; index < std::ssize(graph.ops); ++index) {
      const Graph::Op& op = graph.ops[index];
      for (const auto* list : {&op.inputs, &op.aux_states, &op.outputs}) {
        for (const int value : *list) neighbours_[value].push_back(index);
      }
      queue_.push_back(index);
    }
  }

  const Fact& operator[](int value) const { return facts_[value]; }

  void Learn(int value, const Fact& fact) {
    const Fact before = facts_[value];
    merge_(graph_.values[value].name, facts_[value], fact);
    if (facts_[value] == before) return;
    for (const int op : neighbours_[value]) {
      if (!queued_[op]) queue_.push_back(op);
      queued_[op] = true;
    }
  }

  void Settle() {
    for (; !queue_.empty(); queue_.pop_front()) {
      queued_[queue_.front()] = false;
      const Graph::Op& op = graph_.ops[queue_.front()];
      NamingOperator(op.type, op.name, [&] { Ask(op); });
    }
  }

 private:
  void Ask(const Graph::Op& op) {
    Operands<Fact> operands{Gather(op.inputs), Gather(op.outputs), Gather(op.aux_states)};
    (op.property.get()->*rule_)(operands);
    Scatter(op.inputs, operands.inputs);
    Scatter(op.outputs, operands.outputs);
    Scatter(op.aux_states, operands.aux_states);
  }

  std::vector<Fact> Gather(const std::vector<int>& values) const {
    std::vector<Fact> facts;
    facts.reserve(values.size());
    for (const int value : values) facts.push_back(facts_[value]);
    return facts;
  }

  void Scatter(const std::vector<int>& values, const std::vector<Fact>& facts) {
    for (size_t i = 0; i < values.size(); ++i) Learn(values[i], facts.at(i));
  }

  const Graph& graph_;
  Rule rule_;
  Merge merge_;
  std::vector<Fact> facts_;
  std::vector<std::vector<int>> neighbours_;
  std::vector<bool> queued_;
  std::deque<int> queue_;
};

// Gives each variable what the caller knows of it, or else what parse(its tag) says.
template <class Fact, class Known, class Parse>
void Seed(const Graph& graph, const Known& known, const std::string& tag, const Parse& parse,
          Propagation<Fact>& facts) {
  std::unordered_map<std::string_view, const typename Known::mapped_type*> unused(known.size());
  for (const auto& [name, fact] : known) unused.emplace(name, &fact);
  std::vector<int> variables;
  for (int index = 0; index < std::ssize(graph.values); ++index) {
    const Graph::Value& value = graph.values[index];
    if (!value.is_variable) continue;
    variables.push_back(index);
    NamingOperator("variable", value.name, [&] {
      if (const auto given = unused.extract(value.name)) {
        facts.Learn(index, *given.mapped());
      } else if (value.tags.contains(tag)) {
        facts.Learn(index, parse(value.tags.at(tag)));
      }
    });
  }
  if (unused.empty()) return;
  const std::string_view name = std::ranges::min_element(unused)->first;
  Fail("the symbol has no variable '", name, "'; ", SuggestName(name, graph.NamesOf(variables)));
}

template <class Field, class Fact>
void SeedInferred(const Graph& graph, Field TensorSpec::*field, Propagation<Fact>& facts) {
  for (int index = 0; index < std::ssize(graph.values); ++index) {
    if (graph.values[index].is_inferred) facts.Learn(index, graph.values[index].spec.*field);
  }
}

void MergeShape(const std::string& name, Shape& known, const Shape& learned) {
  Require(learned.ndim() <= kMaxAxes, "'", name, "' has ", learned.ndim(),
          " axes, which is past the limit of ", kMaxAxes);
  learned.size();  // Throws for a negative extent, or too many elements.
  AssignShape(name, known, learned);
}

// MXNet 2 writes -1 for an unknown extent.
Shape ParseShapeTag(const std::string& text) {
  Shape shape = text == "None" ? Shape() : Shape::Parse(text);
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    if (shape[axis] == -1) shape[axis] = 0;
  }
  return shape;
}

Shape FillUnknown(Shape shape, const Shape& fallback) {
  if (shape.ndim() == 0) return fallback;
  for (int axis = 0; shape.ndim() == fallback.ndim() && axis < shape.ndim(); ++axis) {
    if (shape[axis] == 0) shape[axis] = fallback[axis];
  }
  return shape;
}

void MergeType(const std::string& name, std::optional<DType>& known,
               const std::optional<DType>& learned) {
  if (known && learned && *known != *learned) Fail(name, " is ", *known, " but must be ", *learned);
  if (learned) known = learned;
}

std::optional<DType> ParseTypeTag(const std::string& text) {
  const std::optional<int64_t> code = ParseNumber<int64_t>(text);
  if (!code) Fail("__dtype__ is '", text, "'; expected the number of a type");
  return *code == -1 ? std::nullopt : std::optional(DTypeFromCode(*code));
}

}  // namespace

bool InferSomeShapes(Graph& graph, const ShapeMap& known, const ShapeMap& fallback) {
  Propagation<Shape> shapes(graph, &OperatorProperty::InferShape, MergeShape);
  Seed(graph, known, "__shape__", ParseShapeTag, shapes);
  SeedInferred(graph, &TensorSpec::shape, shapes);
  shapes.Settle();
  for (int index = 0; index < std::ssize(graph.values); ++index) {
    const Graph::Value& value = graph.values[index];
    if (!value.is_variable || shapes[index].known() || !fallback.contains(value.name)) continue;
    shapes.Learn(index, FillUnknown(shapes[index], fallback.at(value.name)));
    shapes.Settle();
  }
  bool complete = true;
  for (int index = 0; index < std::ssize(graph.values); ++index) {
    graph.values[index].spec.shape = shapes[index];
    complete = complete && shapes[index].known();
  }
  return complete;
}

void InferShapes(Graph& graph, const ShapeMap& known, const ShapeMap& fallback) {
  if (InferSomeShapes(graph, known, fallback)) return;
  for (const Graph::Value& value : graph.values) {
    const Shape& shape = value.spec.shape;
    if (shape.known()) continue;
    Fail("cannot infer the shape of '", value.name, "'",
         shape.ndim() > 0 ? StrCat(" beyond ", shape) : "",
         "; give the shapes of all inputs, with no extent 0");
  }
}

void InferTypes(Graph& graph, const TypeMap& known) {
  Propagation<std::optional<DType>> types(graph, &OperatorProperty::InferType, MergeType);
  Seed(graph, known, "__dtype__", ParseTypeTag, types);
  SeedInferred(graph, &TensorSpec::dtype, types);
  for (int index = 0; index < std::ssize(graph.values); ++index) {
    types.Settle();
    graph.values[index].spec.dtype = types[index].value_or(DType::kFloat32);
    types.Learn(index, graph.values[index].spec.dtype);
  }
  types.Settle();
}

}  // namespace shoal
