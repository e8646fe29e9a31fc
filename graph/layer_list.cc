#include "graph/layer_list.h"

#include "graph/graph.h"

namespace shoal {

std::vector<LayerInfo> ListLayers(const Symbol& symbol) {
  const Graph graph(symbol);
  std::vector<LayerInfo> layers;
  for (Graph::Op op : graph.ops) {
    op.inputs.insert(op.inputs.end(), op.aux_states.begin(), op.aux_states.end());
    op.outputs.resize(op.property->NumVisibleOutputs());
    layers.push_back({op.name, op.type, graph.NamesOf(op.inputs), graph.NamesOf(op.outputs)});
  }
  return layers;
}

}  // namespace shoal
