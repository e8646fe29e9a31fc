#pragma once

#include <string>

#include "ops/formats.h"
#include "ops/settings.h"

namespace shoal {

struct ConvolutionParams {
  enum Input { kData, kWeight, kBias };

  // After Init, all four have a value for each spatial axis.
  Shape kernel;
  Shape stride;
  Shape dilate;
  Shape pad;
  int64_t num_filter = 0;
  int64_t num_group = 1;
  bool no_bias = false;
  std::string layout;

  void Describe(Settings& settings) {
    settings.Required("kernel", kernel, "The window, over 1 to 3 axes.");
    settings.Optional("stride", stride, "The step between windows; 1 if empty.");
    settings.Optional("dilate", dilate, "The step between a window's taps; 1 if empty.");
    settings.Optional("pad", pad, "Zeros added on both sides; 0 if empty.");
    settings.Required("num_filter", num_filter, "The number of output channels.");
    settings.Optional("num_group", num_group, "Splits the channels into separate convolutions.");
    settings.Optional("no_bias", no_bias, "Leaves out the bias.");
    settings.Optional("layout", layout, "NCW, NCHW or NCDHW.");
    settings.Ignored({"workspace", "cudnn_tune", "cudnn_off"});
  }
};

// Picks the layouts of data and output in which oneDNN is fastest.
void ChooseCpuConvolutionFormats(const ConvolutionParams& params, FormatChoice& choice);

}  // namespace shoal
