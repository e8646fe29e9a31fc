#include "worker/networks.h"

#include <algorithm>
#include <array>
#include <vector>

#include "engine/text.h"
#include "worker/click_networks.h"
#include "worker/network_parts.h"
#include "worker/text_networks.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

// Up to this many pixels a side, ImageNet's stem would leave too little to convolve.
constexpr int64_t kSmallImagePixels = 64;

struct Window {
  int size = 1;
  int stride = 1;
  int pad = 0;
};

Attributes With(Window window, Attributes attributes) {
  attributes["kernel"] = StrCat(Shape{window.size, window.size});
  attributes["stride"] = StrCat(Shape{window.stride, window.stride});
  attributes["pad"] = StrCat(Shape{window.pad, window.pad});
  return attributes;
}

Symbol MaxPool(const std::string& name, const Symbol& input, Window window) {
  return Symbol::Apply("Pooling", name, {input}, With(window, {{"pool_type", "max"}}));
}

// Small weights make the first predictions nearly uniform, which keeps the first steps stable.
Symbol Head(const std::string& name, const Symbol& features, int64_t num_classes) {
  const Symbol weight = ScaledWeight(name, 1);
  return Symbol::Apply("SoftmaxOutput", "softmax", {Dense(name, {features, weight}, num_classes)});
}

Symbol Mlp(const Shape& /*sample_shape*/, int64_t num_classes) {
  Symbol net = Relu("relu1", Dense("fc1", {Symbol::Variable("data")}, 512));
  net = Relu("relu2", Dense("fc2", {net}, 256));
  return Head("fc3", net, num_classes);
}

Symbol LenetStage(int stage, const Symbol& input, int channels) {
  const Symbol conv = Symbol::Apply("Convolution", StrCat("conv", stage), {input},
                                    With({.size = 5}, {{"num_filter", StrCat(channels)}}));
  return MaxPool(StrCat("pool", stage), Relu(StrCat("relu", stage), conv),
                 {.size = 2, .stride = 2});
}

Symbol Lenet(const Shape& /*sample_shape*/, int64_t num_classes) {
  const Symbol features = LenetStage(2, LenetStage(1, Symbol::Variable("data"), 20), 50);
  return Head("fc2", Relu("relu3", Dense("fc1", {features}, 500)), num_classes);
}

// The nodes PREFIXconvSUFFIX and PREFIXbnSUFFIX. The padding keeps the image's size.
Symbol ConvBn(const std::string& prefix, const std::string& suffix, const Symbol& input,
              int channels, Window window) {
  window.pad = window.size / 2;
  const Symbol conv =
      Symbol::Apply("Convolution", StrCat(prefix, "conv", suffix), {input},
                    With(window, {{"num_filter", StrCat(channels)}, {"no_bias", "True"}}));
  return Symbol::Apply("BatchNorm", StrCat(prefix, "bn", suffix), {conv},
                       {{"eps", "1e-05"}, {"fix_gamma", "False"}});
}

struct ResnetDesign {
  std::array<int, 4> blocks;
  bool bottleneck = false;

  int OutputChannels(int width) const { return bottleneck ? 4 * width : width; }
};

struct Block {
  std::string prefix;
  int input_channels = 0;
  int width = 0;
  int stride = 1;
};

Symbol Residual(const ResnetDesign& design, const Block& block, const Symbol& input) {
  const std::string& prefix = block.prefix;
  const Window strided{.size = 3, .stride = block.stride};
  Symbol net = Relu(prefix + "relu1", ConvBn(prefix, "1", input, block.width,
                                             design.bottleneck ? Window() : strided));
  if (!design.bottleneck) return ConvBn(prefix, "2", net, block.width, {.size = 3});
  net = Relu(prefix + "relu2", ConvBn(prefix, "2", net, block.width, strided));
  return ConvBn(prefix, "3", net, design.OutputChannels(block.width), {});
}

Symbol ResnetBlock(const ResnetDesign& design, const Block& block, const Symbol& input) {
  const int channels = design.OutputChannels(block.width);
  const Symbol shortcut =
      block.stride == 1 && block.input_channels == channels
          ? input
          : ConvBn(block.prefix + "downsample_", "", input, channels, {.stride = block.stride});
  return Relu(block.prefix + "relu", Symbol::Apply("elemwise_add", block.prefix + "add",
                                                   {Residual(design, block, input), shortcut}));
}

Symbol ResnetStem(const Shape& sample_shape) {
  const std::vector<int64_t>& dims = sample_shape.dims();
  const int64_t side = *std::max_element(dims.begin() + (dims.size() == 3 ? 1 : 0), dims.end());
  const Symbol data = Symbol::Variable("data");
  if (side <= kSmallImagePixels) return Relu("relu1", ConvBn("", "1", data, 64, {.size = 3}));
  return MaxPool("pool1", Relu("relu1", ConvBn("", "1", data, 64, {.size = 7, .stride = 2})),
                 {.size = 3, .stride = 2, .pad = 1});
}

// Version 1.5, as in torchvision: a bottleneck strides in its 3x3 convolution.
Symbol Resnet(const ResnetDesign& design, const Shape& sample_shape, int64_t num_classes) {
  Symbol net = ResnetStem(sample_shape);
  int channels = 64;
  for (int stage = 0; stage < 4; ++stage) {
    for (int index = 0; index < design.blocks[stage]; ++index) {
      const Block block{.prefix = StrCat("layer", stage + 1, "_", index, "_"),
                        .input_channels = channels,
                        .width = 64 << stage,
                        .stride = stage > 0 && index == 0 ? 2 : 1};
      net = ResnetBlock(design, block, net);
      channels = design.OutputChannels(block.width);
    }
  }
  net = Symbol::Apply("Pooling", "avgpool", {net},
                      With({}, {{"pool_type", "avg"}, {"global_pool", "True"}}));
  return Head("fc", net, num_classes);
}

Symbol Resnet18(const Shape& sample_shape, int64_t num_classes) {
  return Resnet({.blocks = {2, 2, 2, 2}}, sample_shape, num_classes);
}

Symbol Resnet50(const Shape& sample_shape, int64_t num_classes) {
  return Resnet({.blocks = {3, 4, 6, 3}, .bottleneck = true}, sample_shape, num_classes);
}

}  // namespace

const Network& FindNetwork(const std::string& name) {
  static const std::vector<Network> networks = {
      {"mlp", {1, 28, 28}, 10, Mlp},
      {"lenet", {1, 28, 28}, 10, Lenet},
      {"resnet18", {3, 224, 224}, 1000, Resnet18},
      {"resnet50", {3, 224, 224}, 1000, Resnet50},
  };
  std::vector<std::string> names;
  for (const Network& network : networks) {
    if (network.name == name) return network;
    names.push_back(network.name);
  }
  for (const TextNetwork& network : ListTextNetworks()) names.push_back(network.name);
  for (const ClickNetwork& network : ListClickNetworks()) names.push_back(network.name);
  throw UsageError(
      StrCat("--network: there is no network '", name, "'; ", SuggestName(name, names)));
}

}  // namespace shoal
