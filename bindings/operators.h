#pragma once

#include <string>

namespace shoal::capi {

// The name that an AtomicSymbolCreator or an OpHandle was found by.
const std::string& ReadOperator(void* creator);

}  // namespace shoal::capi
