#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <shoal/graph/symbol.h>

#include "graph/node.h"

namespace shoal::capi {

// An operator that waits for its inputs.
struct Uncomposed {
  std::string op;
  Attributes attributes;
};

// What a SymbolHandle holds: one of the two.
struct HeldSymbol {
  static constexpr const char* kHandleName = "SymbolHandle";

  Symbol symbol;
  std::optional<Uncomposed> uncomposed;
};

// Both refuse an operator that has not been composed.
const Symbol& ReadSymbol(void* handle, const char* what = "symbol");
std::vector<Symbol> ReadSymbols(void* const* handles, int64_t count, const char* what);
void ReturnSymbol(Symbol symbol, void** out);

// Null unless one node gives all the outputs.
const Node* HeadOf(const Symbol& symbol);

}  // namespace shoal::capi
