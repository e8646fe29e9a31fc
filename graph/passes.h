#pragma once

#include <map>
#include <string>

#include <shoal/engine/context.h>

#include "graph/graph.h"

// The passes over a Graph, in the order that binding runs them.

namespace shoal {

// These set every value's shape or type, from those of some variables. They throw, naming the
// operator, for a conflict; InferShapes also if `known` does not suffice. `fallback` is
// for the extents of variables that nothing else decides.
void InferShapes(Graph& graph, const ShapeMap& known, const ShapeMap& fallback = {});
void InferTypes(Graph& graph, const TypeMap& known);
// Where `known` does not suffice, returns false, and leaves what it has found.
bool InferSomeShapes(Graph& graph, const ShapeMap& known, const ShapeMap& fallback = {});

using ContextMap = std::map<std::string, Context>;

// Sets the device of every value and operator. `arrays` says where the variables are that have an
// array already. Throws for a group that is not mapped, or an array that is in the wrong place.
void PlaceOnDevices(Graph& graph, Context ctx, const ContextMap& group_to_ctx,
                    const ContextMap& arrays);

// Adds one transfer for each value and each other device that reads it.
void InsertTransfers(Graph& graph);

// Replaces runs of operators by ones that pass over memory fewer times.
void Fuse(Graph& graph);

// Lets each operator choose how its operands are stored, and inserts conversions where neighbours
// differ. Variables and outputs stay as declared. With float16 it also scales the gradients.
void ChooseFormats(Graph& graph, DType compute_type);

// Copies each output that is a variable, or another output, to a value of its own.
void SeparateOutputs(Graph& graph);

}  // namespace shoal
