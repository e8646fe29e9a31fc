#include "graph/record_symbol.h"

#include <utility>

#include "engine/text.h"
#include "graph/node.h"

namespace shoal {
namespace {

class Exporter {
 public:
  explicit Exporter(const LeafNamer& name_leaf) : name_leaf_(name_leaf) {}

  void AddCall(const Record& record) {
    const CallPlan& plan = *record.call.plan;
    const std::string name =
        record.call.name.empty() ? NextName(plan.type) : names_.Take(record.call.name);
    std::vector<Symbol> inputs;
    inputs.reserve(record.inputs.size());
    for (size_t i = 0; i < record.inputs.size(); ++i) {
      inputs.push_back(SymbolOf(record.inputs[i], {name, plan.input_names[i]}));
    }
    calls_[&record] = Symbol::Apply(plan.type, name, inputs, plan.settings);
  }

  Symbol SymbolOf(const RecordEdge& edge, const LeafUse& use) {
    const Record& record = *edge.record;
    if (!record.is_leaf()) {
      const Symbol output = OutputAt(calls_.at(&record), edge.index);
      return View(output, record.ShapeOf(edge.index), edge.offset, edge.shape);
    }
    if (!leaves_.contains(&record)) leaves_[&record] = name_leaf_(record, use);
    const LeafVariable& variable = leaves_.at(&record);
    return View(variable.symbol, variable.shape, variable.offset + edge.offset, edge.shape);
  }

 private:
  std::string NextName(const std::string& type) {
    return names_.Take(ToLower(type) + std::to_string(counts_[type]++));
  }

  Symbol Reshape(const Symbol& data, const Shape& from, const Shape& to) {
    if (from == to) return data;
    // 0 keeps the first extent, so that the symbol binds at other batch sizes too.
    Shape setting = to;
    if (from[0] == to[0]) setting[0] = 0;
    return Symbol::Apply("Reshape", NextName("Reshape"), {data}, {{"shape", StrCat(setting)}});
  }

  Symbol View(Symbol data, Shape whole, int64_t offset, const Shape& view) {
    if (view.size() == whole.size()) return Reshape(data, whole, view);
    int64_t row = whole.size() / whole[0];
    if (offset % row != 0 || view.size() % row != 0) {
      data = Reshape(data, whole, {whole.size()});
      whole = {whole.size()};
      row = 1;
    }
    whole[0] = view.size() / row;
    const Attributes rows = {
        {"axis", "0"}, {"begin", StrCat(offset / row)}, {"end", StrCat(offset / row + whole[0])}};
    return Reshape(Symbol::Apply("slice_axis", NextName("slice_axis"), {data}, rows), whole, view);
  }

  const LeafNamer& name_leaf_;
  UniqueNames names_;
  std::unordered_map<std::string, int64_t> counts_;  // By type.
  std::unordered_map<const Record*, Symbol> calls_;
  std::unordered_map<const Record*, LeafVariable> leaves_;
};

}  // namespace

std::string UniqueNames::Take(const std::string& wanted) {
  std::string name = wanted;
  while (!uses_.try_emplace(name, 0).second) name = wanted + "_" + std::to_string(++uses_[wanted]);
  return name;
}

Symbol SymbolOfRecords(const std::vector<RecordEdge>& outputs, const LeafNamer& name_leaf) {
  Require(!outputs.empty(), "GetSymbol: got no outputs");
  for (const RecordEdge& output : outputs) {
    Require(output.shape.known(), "GetSymbol: an output is the empty view ", output.shape);
  }
  Exporter exporter(name_leaf);
  for (const std::shared_ptr<Record>& record : SortRecords(outputs)) {
    if (!record->is_leaf()) exporter.AddCall(*record);
  }
  std::vector<Symbol> symbols;
  symbols.reserve(outputs.size());
  for (const RecordEdge& output : outputs) symbols.push_back(exporter.SymbolOf(output, {}));
  return Symbol::Group(symbols);
}

}  // namespace shoal
