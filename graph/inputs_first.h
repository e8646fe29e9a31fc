#pragma once

#include <memory>
#include <unordered_set>
#include <utility>
#include <vector>

namespace shoal {

// Every vertex that `outputs` depend on, each after its `inputs`, which are edges too. `source` is
// the member of an edge that points to its vertex. It does not recurse, so a chain may be any
// length.
template <class Edge, class Vertex>
std::vector<std::shared_ptr<Vertex>> SortInputsFirst(const std::vector<Edge>& outputs,
                                                     std::shared_ptr<Vertex> Edge::*source) {
  struct Visit {
    std::shared_ptr<Vertex> vertex;
    size_t next_input = 0;
  };
  std::vector<std::shared_ptr<Vertex>> order;
  std::unordered_set<const Vertex*> seen;
  std::vector<Visit> path;
  const auto enter = [&](const Edge& edge) {
    const std::shared_ptr<Vertex>& vertex = edge.*source;
    if (seen.insert(vertex.get()).second) path.push_back({vertex});
  };
  for (const Edge& output : outputs) {
    enter(output);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.next_input < visit.vertex->inputs.size()) {
        enter(visit.vertex->inputs[visit.next_input++]);
      } else {
        order.push_back(std::move(visit.vertex));
        path.pop_back();
      }
    }
  }
  return order;
}

}  // namespace shoal
