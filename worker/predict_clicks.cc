#include "worker/predict_clicks.h"

#include <glog/logging.h>

#include <algorithm>
#include <numeric>

#include "data/npy_file.h"
#include "worker/click_device.h"
#include "worker/click_flags.h"
#include "worker/predict_samples.h"
#include "worker/table_file.h"
#include "worker/usage_error.h"
#include "worker/weights.h"

namespace shoal {

void PredictClicks(const PredictOptions& options, const Symbol& symbol, const ClickSpec& spec,
                   const std::filesystem::path& path) {
  RequireUsage(options.image_shape.empty() && !HasColumnFlags(options) && !HasPixelFlags(options) &&
                   !options.split.given(),
               options.symbol,
               " is a click model, so the flags for columns, images and places do not apply");
  const Model model = MakeClickModel(symbol, spec);
  RequireWeightsToFit(model, options.params);
  const TableFile table(TablePathOf(options.params));
  table.RequireWidth(spec.width);
  const ClickDataset dataset(options.data, {.layout = spec.layout, .needs_labels = false});

  const std::unique_ptr<Engine> engine = Engine::Create();
  ClickDevice device(model, spec, BindOptionsOf(options.devices), *engine);
  LoadWeights(model, options.params, device.weights());
  MakeFolder(options.output);
  AtomicFile file(path);
  const Shape shape = {dataset.size(), 1};
  file.WriteText(FormatNpyHeader(shape, DType::kFloat32));
  for (int64_t first = 0; first < dataset.size(); first += options.batch_size) {
    std::vector<int64_t> indices(std::min(options.batch_size, dataset.size() - first));
    std::iota(indices.begin(), indices.end(), first);
    const ClickFeed feed(dataset, indices, spec, *engine);
    table.LookUp(
        {reinterpret_cast<const uint64_t*>(feed.ids.bytes()), static_cast<size_t>(feed.ids.size())},
        feed.rows.data<float>());
    file.WriteElements(device.Run(feed, /*trains=*/false).probabilities);
  }
  file.Commit();
  LOG(INFO) << "wrote " << path.string() << ", of shape " << shape;
}

}  // namespace shoal
