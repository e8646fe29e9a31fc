#include <shoal/engine/error.h>
#include <shoal/graph/executor.h>

#include "graph/executor_impl.h"
#include "graph/naming.h"
#include "graph/passes.h"

namespace shoal {
namespace {

// The new shape of every variable. Those that `named` does not decide keep theirs.
ShapeMap InferVariables(const Symbol& symbol, const BindArrays& arrays, const ShapeMap& named) {
  ShapeMap shapes;
  for (const ArrayMap* map : {&arrays.arguments, &arrays.aux_states}) {
    for (const auto& [name, array] : *map) shapes[name] = array.shape();
  }
  Graph graph(symbol);
  try {
    InferShapes(graph, named, shapes);
  } catch (const Error& error) {
    Fail("Reshape: ", error.what());
  }
  for (const Graph::Value& value : graph.values) {
    if (value.is_variable) shapes[value.name] = value.spec.shape;
  }
  return shapes;
}

// `flat` is all the memory that `array` was bound with, or null if `array` is that itself.
NDArray Resize(const std::string& name, const NDArray& array, const Shape& shape,
               bool allow_up_sizing, NDArray& flat) {
  if (flat.is_null()) flat = array.Reshape({array.size()});
  if (shape.size() > flat.size()) {
    Require(allow_up_sizing, "Reshape: '", name, "' would grow from ", array.shape(), " to ", shape,
            ", past its ", flat.size(),
            " elements; set allow_up_sizing, or bind the largest first");
    flat = NamingOperator("Reshape: variable", name, [&] {
      return NDArray({shape.size()}, array.ctx(), array.dtype(), array.engine());
    });
    flat.SetZero();
  }
  return FrontOf(flat, shape);
}

}  // namespace

Executor Executor::Reshape(const ShapeMap& shapes, const ReshapeOptions& options) const {
  const Impl& old = impl();
  const ShapeMap inferred = InferVariables(old.recipe->symbol(), old.arrays, shapes);
  BindArrays arrays = old.arrays;
  BindArrays backing = old.backing;
  for (const auto role :
       {&BindArrays::arguments, &BindArrays::aux_states, &BindArrays::gradients}) {
    for (auto& [name, array] : arrays.*role) {
      const Shape& shape = inferred.at(name);
      if (shape == array.shape()) continue;
      Require(options.partial_shaping || shapes.contains(name), "Reshape: '", name,
              "' would change from ", array.shape(), " to ", shape,
              "; give its shape too, or set partial_shaping");
      array = Resize(name, array, shape, options.allow_up_sizing, (backing.*role)[name]);
    }
  }
  auto reshaped = std::make_unique<Impl>(old.recipe, std::move(arrays), old.memory);
  reshaped->backing = std::move(backing);
  reshaped->monitor = old.monitor;
  reshaped->monitor_all = old.monitor_all;
  return Executor(std::move(reshaped));
}

}  // namespace shoal
