#pragma once

#include <string>
#include <vector>

#include <shoal/graph/executor.h>

#include "graph/graph.h"
#include "graph/grouping.h"

namespace shoal {

// A graph cut into pieces that each have one owner, and that form no cycle although their owners
// may. An input is given to every piece that reads it. Any other variable stays with its group's
// owner, and reaches others as a computed value does.
class Partition {
 public:
  struct Piece {
    int owner = 0;
    int depth = 0;  // The most changes of owner between it and an output.
    std::vector<int> ops;
    // These three are values.
    std::vector<int> variables;
    std::vector<int> aux_states;  // Those that it updates, which are not in `variables`.
    std::vector<int> outputs;
    // These two are links.
    std::vector<int> incoming;
    std::vector<int> outgoing;
  };

  // A value on its way from one piece to a later one.
  struct Link {
    int value = 0;
    int from = 0;
    int to = 0;
  };

  // `owners` has a number for each group. Throws unless shapes and types can be inferred.
  Partition(Graph graph, const Grouping& groups, const std::vector<int>& owners,
            const BindInputs& inputs);

  // With the shapes that it was made for.
  const Graph& graph() const { return graph_; }
  const std::vector<Piece>& pieces() const { return pieces_; }  // The deepest first.
  const std::vector<Link>& links() const { return links_; }

  int OwnerOf(int value) const { return value_owners_[value]; }
  bool IsInput(int value) const { return is_input_[value]; }
  bool WantsGradient(int value) const { return wants_gradient_[value]; }
  // Of a computed value: its piece, and its place in that piece's outputs if it has one.
  int PieceOf(int value) const { return value_pieces_[value]; }
  int OutputIndexOf(int value) const { return output_indices_[value]; }

  // graph(), for other shapes of the inputs.
  Graph Reshaped(const ShapeMap& shapes) const;
  // `shaped` is graph() or from Reshaped. What arrives by a link is a variable there.
  Symbol SymbolOf(const Piece& piece, const Graph& shaped) const;
  // As a variable of a piece's symbol.
  std::string NameOf(int value) const;

 private:
  void CopyVariablesThatLeave();
  void FindWantedGradients(const BindInputs& inputs);
  void FormPieces();
  void ConnectPieces();
  void AddOutput(int value);

  Graph graph_;
  std::vector<Piece> pieces_;
  std::vector<Link> links_;
  // By value.
  std::vector<int> value_owners_;
  std::vector<bool> is_input_;
  std::vector<bool> wants_gradient_;
  std::vector<int> value_pieces_;
  std::vector<int> output_indices_;
};

}  // namespace shoal
