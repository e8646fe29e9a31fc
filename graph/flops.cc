#include "graph/flops.h"

#include "graph/naming.h"
#include "ops/builtin_base.h"

namespace shoal {

int64_t CountFlops(const Graph& graph, const Graph::Op& op) {
  const BuiltinBase* builtin = BuiltinBase::Of(*op.property);
  if (builtin == nullptr) return 0;
  const Shape& output = graph.values[op.outputs[0]].spec.shape;
  return NamingOperator(op.type, op.name, [&] {
    return 2 * builtin->MultiplyAdds(graph.SpecsOf(op.inputs), output).size();
  });
}

}  // namespace shoal
