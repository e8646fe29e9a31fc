#include "worker/data_file_flags.h"

#include "worker/usage_error.h"

namespace shoal {

void RequireOnlyDataFile(const TrainOptions& options, std::string_view kind,
                         std::string_view user) {
  RequireUsage(options.dataset.empty() && !options.data_train.empty(), "--network ",
               options.network, " trains on a ", kind,
               " file: give --data-train, and no --dataset");
  const auto refuse = [user](std::string_view flag, bool given) {
    RequireUsage(!given, flag, " is not for ", user);
  };
  refuse("--label-train", !options.label_train.empty());
  refuse("--label-val", !options.label_val.empty());
  refuse("--image-shape", !options.image_shape.empty());
  refuse("--num-classes", options.num_classes.has_value());
  refuse("--layer-before-fullc", !options.fine_tuning.layer_before_fullc.empty());
  refuse("--num-examples", options.num_examples.has_value());
  refuse("--data-dir", !options.data_dir.empty());
}

}  // namespace shoal
