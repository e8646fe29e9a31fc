#pragma once

#include <functional>
#include <vector>

#include "gpu/simulator/descriptor.h"

namespace shoal::simulator {

// Returns work that runs a graph of products, reductions and pointwise operations one by one, as
// the frontend spells attention. Values that the pack holds on the host are read now. Null if the
// graph has anything else.
std::function<void()> PrepareFusedGraph(const std::vector<Descriptor>& operations,
                                        const Descriptor& pack);

}  // namespace shoal::simulator
