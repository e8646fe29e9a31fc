#pragma once

#include <random>

#include <shoal/engine/error.h>
#include <shoal/graph/symbol.h>

namespace shoal::test {

// A seeded branching network over images of one size, with shared values, repeated operands, every
// pattern that is fused, and channel counts that give every layout.
class RandomGraph {
 public:
  explicit RandomGraph(uint32_t seed, int layers = 9) : random_(seed) {
    const int64_t channels = Pick<int64_t>({1, 3, 16});
    shapes["data"] = {3, channels, 5, 6};
    images_.push_back({Symbol::Variable("data"), channels});
    for (int i = 0; i < layers; ++i) images_.push_back(NextLayer());

    Symbol head = Apply("Flatten", {images_.back().symbol});
    head = Relu(Apply("FullyConnected", {head}, {{"num_hidden", "9"}}));
    head = Apply("SoftmaxOutput", {Apply("FullyConnected", {head}, {{"num_hidden", "3"}})});
    symbol = Symbol::Group({head, Pick(images_).symbol, Pick(images_).symbol});
  }

  Symbol symbol;
  ShapeMap shapes;

 private:
  struct Image {
    Symbol symbol;
    int64_t channels;
  };

  template <class T>
  T Pick(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }

  Symbol Apply(const std::string& type, const std::vector<Symbol>& inputs,
               const Attributes& settings = {}) {
    return Symbol::Apply(type, StrCat("n", count_++), inputs, settings);
  }
  Symbol Relu(const Symbol& x) { return Apply("Activation", {x}, {{"act_type", "relu"}}); }
  Symbol Normalize(const Symbol& x) {
    return Apply("BatchNorm", {x}, {{"fix_gamma", "false"}, {"eps", "0.1"}});
  }
  Symbol Convolve(const Symbol& x, int64_t channels) {
    return Apply("Convolution", {x},
                 {{"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"num_filter", StrCat(channels)}});
  }
  Symbol Pool(const Symbol& x, const char* type) {
    return Apply("Pooling", {x}, {{"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"pool_type", type}});
  }

  Image NextLayer() {
    const Image x = random_() % 3 == 0 ? Pick(images_) : images_.back();
    const Image other = Pick(images_);
    const int64_t channels = Pick<int64_t>({5, 16, 21, 32});
    switch (random_() % 9) {
      case 0:
        return {Convolve(x.symbol, channels), channels};
      case 1:
        return {Relu(Normalize(Convolve(x.symbol, channels))), channels};
      case 2:
        return {
            Relu(Apply("elemwise_add", {x.symbol, Normalize(Convolve(other.symbol, x.channels))})),
            x.channels};
      case 3:
        return {Pool(Relu(Convolve(x.symbol, channels)), "max"), channels};
      case 4:
        return {Pool(Apply("Activation", {x.symbol}, {{"act_type", "tanh"}}), "avg"), x.channels};
      case 5:
        return {Apply("Concat", {x.symbol, other.symbol}), x.channels + other.channels};
      case 6:
        return {Apply("elemwise_add",
                      {x.symbol, other.channels == x.channels ? other.symbol : x.symbol}),
                x.channels};
      case 7:
        return {Apply("Dropout", {x.symbol}), x.channels};
      default:
        return {Normalize(x.symbol), x.channels};
    }
  }

  std::mt19937 random_;
  int count_ = 0;
  std::vector<Image> images_;
};

}  // namespace shoal::test
