#include "graph/rewrite.h"

#include <array>
#include <unordered_map>

#include "engine/text.h"
#include "graph/graph.h"
#include "graph/node.h"

namespace shoal {
namespace {

constexpr std::array kOtherFloats = {DType::kFloat16, DType::kBfloat16, DType::kFloat64};

void UseFloat32(Node& node) {
  const Attributes settings = node.is_variable() ? Attributes() : node.op->GetParams();
  const auto holds = [](const Attributes& attributes, const char* key, std::string_view value) {
    const auto found = attributes.find(key);
    return found != attributes.end() && Trim(found->second) == value;
  };
  for (const DType type : kOtherFloats) {
    if (holds(node.tags, "__dtype__", StrCat(static_cast<int>(type)))) {
      node.tags["__dtype__"] = StrCat(static_cast<int>(DType::kFloat32));
    }
    for (const char* key : {"dtype", "out_dtype"}) {
      if (holds(settings, key, NameOf(type))) ChangeSetting(node, key, "float32");
    }
  }
}

}  // namespace

Symbol RewriteNodes(const Symbol& symbol,
                    const std::function<void(const Node& original, Node& copy)>& edit) {
  std::unordered_map<const Node*, std::shared_ptr<const Node>> copies;
  const auto copies_of = [&copies](std::vector<NodeEntry> entries) {
    for (NodeEntry& entry : entries) entry.node = copies.at(entry.node.get());
    return entries;
  };
  for (const std::shared_ptr<const Node>& node : SortNodes(symbol)) {
    const auto copy = std::make_shared<Node>();
    copy->name = node->name;
    copy->op = node->op;
    copy->tags = node->tags;
    copy->inputs = copies_of(node->inputs);
    edit(*node, *copy);
    copies[node.get()] = copy;
  }
  return SymbolFrom(copies_of(EntriesOf(symbol)));
}

void ChangeSetting(Node& node, const std::string& name, const std::string& value) {
  Attributes settings = node.op->GetParams();
  settings[name] = value;
  node.op = MakeProperty(node.op->TypeString(), settings);
}

Symbol InFloat32(const Symbol& symbol) {
  return RewriteNodes(symbol, [](const Node& /*original*/, Node& copy) { UseFloat32(copy); });
}

}  // namespace shoal
