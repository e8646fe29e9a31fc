#include "worker/batching.h"

#include <glog/logging.h>

#include <algorithm>
#include <set>

#include "graph/node.h"
#include "worker/weights.h"

namespace shoal {
namespace {

constexpr size_t kMaxGuesses = 32;

template <class Action>
bool Succeeds(const Action& action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

// The batch is the first extent of the data or of a Reshape, or the second of a recurrent state.
std::set<int64_t> GuessFixedRows(const Symbol& symbol) {
  std::set<int64_t> guesses = {1};
  for (const std::shared_ptr<const Node>& node : SortNodes(symbol)) {
    const Attributes attributes = node->is_variable() ? node->tags : node->op->GetParams();
    for (const char* key : {"shape", "target_shape", "__shape__"}) {
      if (!attributes.contains(key) || (node->is_variable() && node->name != "data")) continue;
      Shape shape;
      Succeeds([&] { shape = Shape::Parse(attributes.at(key)); });
      for (int axis = 0; axis < std::min(2, shape.ndim()); ++axis) {
        if (shape[axis] > 0 && guesses.size() < kMaxGuesses) guesses.insert(shape[axis]);
      }
    }
  }
  return guesses;
}

}  // namespace

Batching Batching::Choose(const Symbol& symbol, const std::filesystem::path& params,
                          const Shape& sample_shape, int64_t samples, int64_t wanted_rows) {
  const auto fit = [&](int64_t count) {
    Model model(symbol, sample_shape, count);
    RequireWeightsToFit(model, params);
    return model;
  };
  const auto fits = [&](int64_t count) { return Succeeds([&] { fit(count); }); };
  const int64_t usual_rows = std::clamp<int64_t>(samples, 1, wanted_rows);
  if (fits(1) && fits(2)) return {fit(usual_rows), usual_rows};
  if (fits(wanted_rows)) return {fit(wanted_rows), wanted_rows, true};
  for (const int64_t guess : GuessFixedRows(symbol)) {
    if (fits(guess)) return {fit(guess), guess, true};
  }
  return {fit(usual_rows), usual_rows, true};
}

std::vector<Shape> Batching::WholeOutputShapes(int64_t samples) const {
  std::vector<Shape> shapes = model.OutputShapes(rows);
  if (samples == rows) return shapes;
  const std::vector<Shape> single = is_fixed ? shapes : model.OutputShapes(1);
  const std::vector<Shape> pair = is_fixed ? shapes : model.OutputShapes(2);
  for (size_t i = 0; i < shapes.size(); ++i) {
    Shape doubled = single[i];
    doubled[0] *= 2;
    Require(is_fixed ? shapes[i][0] % rows == 0 : doubled == pair[i], "the output '",
            model.symbol().ListOutputs()[i],
            "' has no rows for each sample, so it cannot be computed in batches; ",
            is_fixed ? StrCat("give ", rows, " samples") : StrCat("give --batch-size ", samples));
    LOG_IF(WARNING, shapes[i][0] != rows)
        << "the output '" << model.symbol().ListOutputs()[i] << "' has " << shapes[i][0] / rows
        << " rows for each sample. They are right only if each sample's lie together; if they go "
        << "by time, give "
        << (is_fixed ? StrCat(rows, " samples") : StrCat("--batch-size ", samples));
    shapes[i][0] = shapes[i][0] / rows * samples;
  }
  return shapes;
}

}  // namespace shoal
