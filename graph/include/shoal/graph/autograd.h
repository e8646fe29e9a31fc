#pragma once

#include <vector>

#include <shoal/engine/ndarray.h>
#include <shoal/graph/symbol.h>
#include <shoal/ops/request.h>

// Gradients of direct calls. Threads may share variables, but use a record one at a time.

namespace shoal::autograd {

// This thread's modes, both off at first. The setters return the mode before.
bool IsRecording();
bool SetRecording(bool recording);
bool IsTraining();
bool SetTraining(bool training);

// Sets this thread's modes while it lives: `const auto scope = autograd::Record();`.
class [[nodiscard]] Scope {
 public:
  struct Modes {
    bool recording = false;
    bool training = false;
  };

  explicit Scope(Modes modes);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  Modes before_;
};

Scope Record();  // Records, in train mode.
Scope Pause();   // Does not record, in predict mode.
// These two leave recording as it is.
Scope TrainMode();
Scope PredictMode();

// Has Backward write or add the gradient of `variable` to `gradient`, which is an array like it.
// With kNull `gradient` may be null, and calls on the variable are recorded for GetSymbol alone.
// The mark covers copies of the handle and views, and replaces what was recorded of the array.
// A row_sparse gradient gets only the rows that Embedding, EmbeddingBag or a sparse dot has read.
void MarkVariable(const NDArray& variable, const NDArray& gradient,
                  OpRequest request = OpRequest::kWrite);
// Marks `variable` with a new gradient of zeros, and returns that.
NDArray AttachGradient(const NDArray& variable, OpRequest request = OpRequest::kWrite);
// The gradient that `variable` is marked with, or a null array.
NDArray GradientOf(const NDArray& variable);

struct BackwardOptions {
  // Empty, or one for each head. A missing or null one is all ones, and a loss ignores its own.
  std::vector<NDArray> head_gradients;
  // Keeps the record for another pass.
  bool retain_graph = false;
};

// Queues the gradients of the variables that `heads` depend on. Throws, having changed nothing, if
// an array that it needs has been overwritten.
void Backward(const std::vector<NDArray>& heads, const BackwardOptions& options = {});
// Like Backward, but returns the gradients of these variables and leaves the marked arrays alone.
std::vector<NDArray> Gradients(const std::vector<NDArray>& heads,
                               const std::vector<NDArray>& variables,
                               const BackwardOptions& options = {});

// The recorded calls that lead to `outputs`. An input that is not in `names` is named NODE_INPUT
// after its first use.
Symbol GetSymbol(const std::vector<NDArray>& outputs, const ArrayMap& names = {});

}  // namespace shoal::autograd
