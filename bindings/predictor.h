#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include <shoal/data/params.h>
#include <shoal/graph/executor.h>

namespace shoal::capi {

// What a PredictorHandle holds.
struct HeldPredictor {
  static constexpr const char* kHandleName = "PredictorHandle";

  const NDArray& Input(const std::string& name) const;
  const NDArray& Output(uint32_t index) const;
  // Throws if a variable is missing.
  void RequireValues() const;
  HeldPredictor Reshape(ShapeMap shapes) const;

  Executor executor;
  ShapeMap weight_shapes;
  // Variables that nothing has given a value. A reshaped predictor has the same arrays.
  std::shared_ptr<std::set<std::string>> missing;
  std::map<uint32_t, std::vector<uint32_t>> output_shapes;  // Those that the caller points to.
};

// A symbol with its weights, in float32 and with BatchNorm folded. Its inputs and outputs keep
// their types.
class LoadedModel {
 public:
  // As in MXNet, inputs and parameters that the symbol lacks are passed over.
  LoadedModel(const Symbol& symbol, const std::vector<NamedArray>& params, Context ctx,
              const ShapeMap& input_shapes, const TypeMap& input_types);

  // Predictors share the weights, and nothing else.
  HeldPredictor Bind() const;

 private:
  Symbol symbol_;
  Context ctx_;
  ArrayMap weights_;
  ShapeMap shapes_;  // These two are of every variable.
  TypeMap types_;
  ArrayMap first_values_;  // Of the inputs that are parameters too.
  std::set<std::string> missing_;
};

}  // namespace shoal::capi
