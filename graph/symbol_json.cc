#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <unordered_map>

#include <shoal/graph/symbol.h>

#include "engine/json_limits.h"
#include "engine/text.h"
#include "graph/node.h"

namespace shoal {
namespace {

using Json = nlohmann::json;

// The largest real models take a few MiB.
constexpr int64_t kMaxJsonBytes = int64_t{64} << 20;
constexpr JsonLimits kJsonLimits{.depth = 64, .values = int64_t{1} << 23};
// Of all nodes together. An unrolled recurrent network may have a tenth as many.
constexpr int64_t kMaxOutputs = int64_t{1} << 20;
// Each output has a copy of its node's name.
constexpr size_t kMaxNameBytes = 1024;
constexpr int kWrittenMxnetVersion = 10901;
constexpr int kOldestMxnetVersion = 800;
// Until this version, argmax and argmin took an axis of -1 to mean the whole array.
constexpr int kNegativeAxisVersion = 905;
// It is read as BatchNorm, which differs only in training on several devices.
constexpr std::string_view kSyncBatchNorm = "_contrib_SyncBatchNorm";

const Json& Member(const Json& object, const char* key, Json::value_t type) {
  const auto found = object.find(key);
  if (found == object.end() || found->type() != type) {
    Fail("expected a member \"", key, "\" of type ", Json(type).type_name());
  }
  return *found;
}

// Later spellings win, as in MXNet.
Attributes ReadAttributes(const Json& node) {
  Attributes attributes;
  for (const char* key : {"param", "attr", "attrs"}) {
    if (!node.contains(key)) continue;
    for (const auto& item : Member(node, key, Json::value_t::object).items()) {
      Require(item.value().is_string(), "the attribute \"", item.key(), "\" is not a string");
      attributes[item.key()] = item.value().get<std::string>();
    }
  }
  return attributes;
}

int64_t ReadVersion(const Json& graph) {
  if (!graph.contains("attrs") || !graph["attrs"].contains("mxnet_version")) {
    return kOldestMxnetVersion;
  }
  const Json& version = graph["attrs"]["mxnet_version"];
  Require(version.is_array() && version.size() == 2 && version[1].is_number_integer(),
          "\"mxnet_version\" is not of the form [\"int\", number]");
  return version[1].get<int64_t>();
}

// All at once, so that a user learns in one go whether a model can move.
void RequireKnownOperators(const Json& nodes) {
  constexpr size_t kMaxSuggestions = 20;
  const std::vector<std::string> known = OperatorProperty::ListTypes();
  std::map<std::string, int64_t> unknown;
  for (const Json& node : nodes) {
    const auto op = node.find("op");
    if (op == node.end() || !op->is_string()) continue;
    const auto& type = op->get_ref<const std::string&>();
    if (type == "null" || type == kSyncBatchNorm) continue;
    if (!std::ranges::binary_search(known, type)) ++unknown[type];
  }
  if (unknown.empty()) return;
  std::vector<std::string> items;
  for (const auto& [type, count] : unknown) {
    const std::string hint = items.size() < kMaxSuggestions ? SuggestName(type, known) : "";
    items.push_back(StrCat("unknown operator '", type, "' (", count,
                           count == 1 ? " node" : " nodes",
                           hint.starts_with("did you") ? "; " + hint : "", ")"));
  }
  Fail(unknown.size(), unknown.size() == 1 ? " operator is" : " operators are",
       " unsupported: ", fmt::format("{}", fmt::join(items, ", ")));
}

class SymbolReader {
 public:
  Symbol Read(const Json& graph) {
    version_ = ReadVersion(graph);
    const Json& nodes = Member(graph, "nodes", Json::value_t::array);
    Require(std::ssize(nodes) <= kMaxOutputs, nodes.size(), " nodes are past the limit of ",
            kMaxOutputs);
    RequireKnownOperators(nodes);
    for (const Json& node : nodes) {
      try {
        Append(ReadNode(node));
      } catch (const Error& error) {
        Fail("node ", nodes_.size(), ": ", error.what());
      }
    }
    const Json& heads = Member(graph, "heads", Json::value_t::array);
    Require(!heads.empty(), "\"heads\" is empty");
    try {
      return SymbolFrom(ReadEntries(heads));
    } catch (const Error& error) {
      Fail("\"heads\": ", error.what());
    }
  }

 private:
  void Append(std::shared_ptr<Node> node) {
    const int outputs = node->is_variable() ? 1 : node->op->NumOutputs();
    total_outputs_ += outputs;
    Require(total_outputs_ <= kMaxOutputs, "the nodes' outputs are past the limit of ",
            kMaxOutputs);
    output_counts_.push_back(outputs);
    nodes_.push_back(std::move(node));
  }

  void Upgrade(std::string& type, Attributes& attributes) const {
    if (version_ < kNegativeAxisVersion && (type == "argmax" || type == "argmin") &&
        attributes.contains("axis") && attributes.at("axis") == "-1") {
      attributes.erase("axis");
    }
    if (type == kSyncBatchNorm) {
      type = "BatchNorm";
      for (const char* key : {"ndev", "key"}) attributes.erase(key);
    }
  }

  std::shared_ptr<Node> ReadNode(const Json& json) {
    auto type = Member(json, "op", Json::value_t::string).get<std::string>();
    const auto name = Member(json, "name", Json::value_t::string).get<std::string>();
    Require(name.size() <= kMaxNameBytes, "its name of ", name.size(),
            " bytes is past the limit of ", kMaxNameBytes);
    if (type == "null") return MakeVariable(name, ReadAttributes(json));

    const Json& inputs = Member(json, "inputs", Json::value_t::array);
    Attributes attributes = ReadAttributes(json);
    Upgrade(type, attributes);
    std::vector<Attributes> input_tags;
    auto node = MakeOperator(type, name, ReadEntries(inputs), attributes, &input_tags);
    // Before MXNet 0.9, auxiliary states were left out.
    const size_t arguments = node->op->ListArguments().size();
    Require(inputs.size() >= arguments, type, " '", name, "' takes ", arguments,
            " inputs, but has ", inputs.size());
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      Node& input = *nodes_[inputs[slot][0].get<size_t>()];
      if (!input.is_variable()) continue;
      for (const auto& [key, value] : input_tags[slot]) input.tags[key] = value;
    }
    return node;
  }

  std::vector<NodeEntry> ReadEntries(const Json& list) const {
    std::vector<NodeEntry> entries;
    for (const Json& entry : list) {
      Require(entry.is_array() && entry.size() >= 2 && entry[0].is_number_unsigned() &&
                  entry[1].is_number_unsigned(),
              "an input or head is not of the form [node, output]");
      const auto node = entry[0].get<uint64_t>();
      const auto output = entry[1].get<uint64_t>();
      Require(node < nodes_.size(), "it refers to node ", node,
              ", which does not come before it: the index is wrong, or the graph has a cycle");
      const uint64_t outputs = output_counts_[node];
      Require(output < outputs, "it refers to output ", output, " of '", nodes_[node]->name,
              "', which has ", outputs);
      entries.push_back({nodes_[node], static_cast<int>(output)});
    }
    return entries;
  }

  int64_t version_ = kOldestMxnetVersion;
  std::vector<std::shared_ptr<Node>> nodes_;
  std::vector<int> output_counts_;  // By node.
  int64_t total_outputs_ = 0;
};

}  // namespace

Symbol Symbol::FromJson(std::string_view json) {
  Require(std::ssize(json) <= kMaxJsonBytes, "symbol JSON of ", FormatBytes(std::ssize(json)),
          " is past the limit of ", FormatBytes(kMaxJsonBytes));
  if (const std::optional<JsonFault> fault = FindJsonFault(json, kJsonLimits)) {
    Fail(fault->offset ? StrCat("byte ", *fault->offset, ": ") : "", "the symbol is ",
         fault->message);
  }
  try {
    return SymbolReader().Read(Json::parse(json));
  } catch (const Error& error) {
    Fail("symbol JSON: ", error.what());
  }
}

std::string Symbol::ToJson() const {
  std::unordered_map<const Node*, size_t> numbers;
  const auto write_entries = [&numbers](const std::vector<NodeEntry>& entries) {
    Json list = Json::array();
    for (const NodeEntry& entry : entries)
      list.push_back({numbers.at(entry.node.get()), entry.index, 0});
    return list;
  };

  Json nodes = Json::array();
  std::vector<size_t> variables;
  std::vector<int> first_outputs = {0};
  std::unordered_map<std::string, size_t> variable_numbers;
  for (const std::shared_ptr<const Node>& node : SortNodes(*this)) {
    size_t& number = numbers[node.get()] = nodes.size();
    if (node->is_variable())
      number = variable_numbers.try_emplace(node->name, number).first->second;
    if (number == nodes.size()) {
      if (node->is_variable()) variables.push_back(number);
      nodes.push_back({{"op", node->is_variable() ? "null" : node->op->TypeString()},
                       {"name", node->name},
                       {"inputs", write_entries(node->inputs)}});
      first_outputs.push_back(first_outputs.back() +
                              (node->is_variable() ? 1 : node->op->NumOutputs()));
    }
    Attributes attributes = node->is_variable() ? Attributes() : node->op->GetParams();
    attributes.insert(node->tags.begin(), node->tags.end());
    for (const auto& [key, value] : attributes) nodes[number]["attrs"].emplace(key, value);
  }
  const Json graph = {{"nodes", std::move(nodes)},
                      {"arg_nodes", variables},
                      {"node_row_ptr", first_outputs},
                      {"heads", write_entries(EntriesOf(*this))},
                      {"attrs", {{"mxnet_version", {"int", kWrittenMxnetVersion}}}}};
  try {
    return graph.dump(1) + "\n";
  } catch (const Json::exception& error) {
    Fail("the symbol has a name or attribute that is not UTF-8: ", error.what());
  }
}

}  // namespace shoal
