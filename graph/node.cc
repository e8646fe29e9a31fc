#include "graph/node.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "graph/inputs_first.h"
#include "graph/naming.h"

namespace shoal {
namespace {

// MXNet lets users write these without the underscores.
constexpr std::array<std::string_view, 5> kBareTags = {"ctx_group", "lr_mult", "wd_mult",
                                                       "force_mirroring", "mirror_stage"};

std::string TagKey(std::string_view bare) { return StrCat("__", bare, "__"); }

struct SortedAttributes {
  Attributes settings;
  Attributes tags;
  std::map<std::string, Attributes> tags_by_input;
};

SortedAttributes SortAttributes(const Attributes& attributes) {
  SortedAttributes sorted;
  for (const auto& attribute : attributes) {
    const std::string& key = attribute.first;
    const auto* bare =
        std::find_if(kBareTags.begin(), kBareTags.end(), [&key](std::string_view tag) {
          return key.ends_with(tag) && (key == tag || key[key.size() - tag.size() - 1] == '_');
        });
    if (key.starts_with("__") && key.ends_with("__")) {
      sorted.tags.insert(attribute);
    } else if (bare == kBareTags.end()) {
      sorted.settings.insert(attribute);
    } else if (key == *bare) {
      sorted.tags[TagKey(key)] = attribute.second;
    } else {
      const std::string input = key.substr(0, key.size() - bare->size() - 1);
      sorted.tags_by_input[input][TagKey(*bare)] = attribute.second;
    }
  }
  return sorted;
}

}  // namespace

Node::~Node() {
  std::vector<NodeEntry> orphans = std::move(inputs);
  while (!orphans.empty()) {
    const NodeEntry entry = std::move(orphans.back());
    orphans.pop_back();
    if (entry.node.use_count() != 1) continue;
    for (NodeEntry& input : std::exchange(entry.node->inputs, {})) {
      orphans.push_back(std::move(input));
    }
  }
}

std::string Node::OutputName(int index) const {
  return is_variable() ? name : name + "_" + op->ListOutputs().at(index);
}

std::unique_ptr<OperatorProperty> MakePropertyForInputs(const std::string& type,
                                                        Attributes settings, size_t inputs) {
  std::unique_ptr<OperatorProperty> property = OperatorProperty::Create(type);
  if (const std::string count = property->InputCountSetting(); !count.empty()) {
    const std::string actual = std::to_string(inputs);
    const std::string& given = settings.try_emplace(count, actual).first->second;
    Require(given == actual, count, " is ", given, ", but it has ", actual, " inputs");
  }
  property->Init(settings);
  return property;
}

std::shared_ptr<Node> MakeVariable(const std::string& name, const Attributes& attributes) {
  Require(!name.empty(), "a variable needs a name");
  auto node = std::make_shared<Node>();
  node->name = name;
  // Old files give variables their operator's settings too, which mean nothing there.
  node->tags = SortAttributes(attributes).tags;
  return node;
}

std::shared_ptr<Node> MakeOperator(const std::string& type, const std::string& name,
                                   std::vector<NodeEntry> inputs, const Attributes& attributes,
                                   std::vector<Attributes>* input_tags) {
  return NamingOperator(type, name, [&] {
    SortedAttributes sorted = SortAttributes(attributes);
    std::unique_ptr<OperatorProperty> op =
        MakePropertyForInputs(type, std::move(sorted.settings), inputs.size());

    std::vector<std::string> slots = op->ListArguments();
    const size_t arguments = slots.size();
    for (std::string& aux : op->ListAuxiliaryStates()) slots.push_back(std::move(aux));
    Require(inputs.size() <= slots.size(), "it takes ", slots.size(), " inputs, but got ",
            inputs.size());
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      Attributes& tags = sorted.tags_by_input[slots[slot]];
      if (input_tags != nullptr) input_tags->push_back(tags);
      if (slot == inputs.size()) {
        tags.insert(sorted.tags.begin(), sorted.tags.end());
        inputs.push_back({MakeVariable(name + "_" + slots[slot], tags)});
      }
      Require(slot < arguments || inputs[slot].node->is_variable(), "its auxiliary state ",
              slots[slot], " must be a variable");
    }

    auto node = std::make_shared<Node>();
    node->name = name;
    node->op = std::move(op);
    node->tags = std::move(sorted.tags);
    node->inputs = std::move(inputs);
    return node;
  });
}

std::vector<std::shared_ptr<const Node>> SortNodes(const Symbol& symbol) {
  return SortInputsFirst(EntriesOf(symbol), &NodeEntry::node);
}

}  // namespace shoal
