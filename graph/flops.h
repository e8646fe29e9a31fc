#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace shoal {

// Of one Forward, in a graph whose shapes are known: 2 for each multiply-add of a matrix product or
// convolution. What is done once for each element, such as a bias or an activation, is left out.
// Throws past 2^56 multiply-adds.
int64_t CountFlops(const Graph& graph, const Graph::Op& op);

}  // namespace shoal
