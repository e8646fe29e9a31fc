#pragma once

#include <functional>

#include <shoal/engine/ndarray.h>
#include <shoal/graph/symbol.h>

#include "graph/node.h"

// Makes symbols from symbols. The original never changes.
namespace shoal {

// Copies every node, inputs first, and lets `edit` change the copy, whose inputs are copies.
Symbol RewriteNodes(const Symbol& symbol,
                    const std::function<void(const Node& original, Node& copy)>& edit);

// Gives the node's operator another value for one setting.
void ChangeSetting(Node& node, const std::string& name, const std::string& value);

// With float32, which the kernels take, wherever it asks for float16, bfloat16 or float64.
Symbol InFloat32(const Symbol& symbol);

// For prediction: merges each BatchNorm into the Convolution or FullyConnected that alone feeds it.
// `weights` has the weights and auxiliary states, as float32 on the host. Those of the merged
// layers are overwritten, and those that the result does not read are removed. Blocks.
Symbol FoldBatchNorm(const Symbol& symbol, ArrayMap& weights);

}  // namespace shoal
