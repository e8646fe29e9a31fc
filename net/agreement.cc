#include "net/agreement.h"

#include <fmt/format.h>

#include <algorithm>

#include <shoal/engine/error.h>

namespace shoal::protocol {
namespace {

struct Difference {
  std::string subject;
  std::string first;
  std::string second;
};

std::string DescribeName(const std::vector<KeySpec>& keys, size_t index) {
  return index < keys.size() ? StrCat("has '", keys[index].name, "'") : "has no more keys";
}

std::string DescribeType(const KeySpec& key) { return StrCat("has ", key.dtype, " ", key.shape); }

std::string DescribeUpdate(const KeySpec& key) {
  return fmt::format("has lr_mult={} wd_mult={} optimize={}", key.lr_mult, key.wd_mult,
                     key.optimize);
}

std::string DescribeExchange(const KeySpec& key) {
  const std::string mode = !key.staleness ? "is synchronous"
                           : key.staleness == kAnyStaleness
                               ? "is asynchronous"
                               : StrCat("has staleness ", *key.staleness);
  return StrCat(mode, " with compression ", key.compression);
}

std::string DescribeOptimizer(const Call& call) {
  std::string text = "has " + call.optimizer;
  for (const auto& [name, value] : call.settings) text += StrCat(" ", name, "=", value);
  return text;
}

Difference CompareKeys(const std::vector<KeySpec>& a, const std::vector<KeySpec>& b) {
  const size_t i = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
  if (i == a.size() || i == b.size() || a[i].name != b[i].name) {
    return {StrCat("the keys of Init, at position ", i), DescribeName(a, i), DescribeName(b, i)};
  }
  auto describe = DescribeType;
  if (describe(a[i]) == describe(b[i])) describe = DescribeUpdate;
  if (describe(a[i]) == describe(b[i])) describe = DescribeExchange;
  return {StrCat("key '", a[i].name, "'"), describe(a[i]), describe(b[i])};
}

std::string DescribeTable(const std::vector<TableSpec>& tables, size_t index) {
  if (index >= tables.size()) return "has no more tables";
  const TableSpec& table = tables[index];
  return fmt::format(
      "has '{}' with width={} num_rows={} init_scale={} seed={} admit_after={} budget_bytes={} "
      "evict={} lr_mult={} wd_mult={} optimize={} staleness={}",
      table.name, table.width, table.num_rows, table.init_scale, table.seed, table.admit_after,
      table.budget_bytes, table.evict, table.lr_mult, table.wd_mult, table.optimize,
      table.staleness ? StrCat(*table.staleness) : "none");
}

Difference CompareTables(const std::vector<TableSpec>& a, const std::vector<TableSpec>& b) {
  const size_t i = std::ranges::mismatch(a, b).in1 - a.begin();
  return {StrCat("the tables, at position ", i), DescribeTable(a, i), DescribeTable(b, i)};
}

std::optional<Difference> Compare(const Call& a, const Call& b) {
  if (a.kind != b.kind) {
    return Difference{"what comes next", StrCat("called ", a.kind), StrCat("called ", b.kind)};
  }
  if (a.keys != b.keys) return CompareKeys(a.keys, b.keys);
  if (a.tables != b.tables) return CompareTables(a.tables, b.tables);
  if (a.optimizer != b.optimizer || a.settings != b.settings) {
    return Difference{"the optimizer", DescribeOptimizer(a), DescribeOptimizer(b)};
  }
  if (a.kind != CallKind::kPlace && a.numbers.size() != b.numbers.size()) {
    return Difference{"how many numbers to sum", StrCat("has ", a.numbers.size()),
                      StrCat("has ", b.numbers.size())};
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> FindDisagreement(int rank_a, const Call& a, int rank_b, const Call& b) {
  if (rank_a > rank_b) return FindDisagreement(rank_b, b, rank_a, a);
  const std::optional<Difference> found = Compare(a, b);
  if (!found) return std::nullopt;
  return StrCat("workers disagree on ", found->subject, ": worker ", rank_a, " ", found->first,
                ", but worker ", rank_b, " ", found->second);
}

}  // namespace shoal::protocol
