#include "net/messages.h"

#include <cmath>
#include <ostream>

#include <shoal/engine/error.h>

namespace shoal::protocol {

void Validate(const KeySpec& key) {
  Require(!key.name.empty() && std::ssize(key.name) <= kMaxNameBytes, "kvstore: a key's name has ",
          key.name.size(), " bytes; expected 1 to ", kMaxNameBytes);
  Require(key.shape.ndim() >= 1 && key.shape.ndim() <= kMaxDimensions, "kvstore: key '", key.name,
          "' has ", key.shape.ndim(), " dimensions; expected 1 to ", kMaxDimensions);
  static_cast<void>(key.shape.size());  // Throws for a negative extent or an overflow.
  Require(std::isfinite(key.lr_mult) && std::isfinite(key.wd_mult), "kvstore: key '", key.name,
          "' has lr_mult ", key.lr_mult, " and wd_mult ", key.wd_mult, "; expected finite numbers");
  key.compression.Validate();
  Require((key.is_trained() || !key.staleness) &&
              (key.dtype == DType::kFloat32 || key.compression.codec == Codec::kNone),
          "kvstore: key '", key.name, "' is not a float32 weight, so its sums must be exact");
}

void Validate(const TableSpec& table) {
  Validate(KeySpec{
      .name = table.name, .shape = {1}, .lr_mult = table.lr_mult, .wd_mult = table.wd_mult});
  const auto require = [&table](bool condition, const auto&... complaint) {
    Require(condition, "kvstore: table '", table.name, "' has ", complaint...);
  };
  require(1 <= table.width && table.width <= kMaxRowWidth, "rows of ", table.width,
          " floats; expected 1 to ", kMaxRowWidth);
  require(std::isfinite(table.init_scale) && table.init_scale >= 0, "init_scale ", table.init_scale,
          "; expected a finite number, 0 or more");
  require(1 <= table.admit_after && table.admit_after <= kMaxAdmitAfter, "admit_after ",
          table.admit_after, "; expected 1 to ", kMaxAdmitAfter);
  require(table.budget_bytes >= 0, "budget_bytes ", table.budget_bytes, "; expected 0 or more");
  require(table.budget_bytes > 0 || !table.evict, "evict, and no budget_bytes to keep to");
}

void Validate(const Call& call) {
  Require(std::ssize(call.tables) <= kMaxTables, "kvstore: a store has at most ", kMaxTables,
          " tables");
  for (const TableSpec& table : call.tables) Validate(table);
  Require(std::ssize(call.keys) <= kMaxKeysPerCall, "kvstore: Init got ", call.keys.size(),
          " keys; give at most ", kMaxKeysPerCall, " in one call");
  for (const KeySpec& key : call.keys) Validate(key);
  Require(std::ssize(call.numbers) <= kMaxNumbers, "kvstore: SumOverWorkers got ",
          call.numbers.size(), " numbers; give at most ", kMaxNumbers, ", or use a key");
  Require(std::ssize(call.optimizer) <= kMaxNameBytes && std::ssize(call.settings) <= kMaxSettings,
          "kvstore: an optimizer has a name of at most ", kMaxNameBytes, " bytes and at most ",
          kMaxSettings, " settings");
  for (const auto& [name, value] : call.settings) {
    Require(std::ssize(name) <= kMaxNameBytes && std::ssize(value) <= kMaxTextBytes,
            "kvstore: an optimizer's setting has a name of at most ", kMaxNameBytes,
            " bytes and a value of at most ", kMaxTextBytes);
  }
}

std::ostream& operator<<(std::ostream& out, const Endpoint& endpoint) {
  return out << endpoint.host << ':' << endpoint.port;
}

std::ostream& operator<<(std::ostream& out, CallKind kind) {
  switch (kind) {
    case CallKind::kInit:
      return out << "Init";
    case CallKind::kInitTables:
      return out << "InitTables";
    case CallKind::kSetOptimizer:
      return out << "SetOptimizer";
    case CallKind::kAdjustOptimizer:
      return out << "AdjustOptimizer";
    case CallKind::kSum:
      return out << "Barrier or SumOverWorkers";
    case CallKind::kClose:
      return out << "Close";
    case CallKind::kCompareClocks:
    case CallKind::kGatherProfile:
      return out << "the profiler (--profile)";
    case CallKind::kPlace:
      return out << "the planning of a split model";
  }
  return out;
}

}  // namespace shoal::protocol
