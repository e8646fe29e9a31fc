#include "support/tensor_cases.h"

#include <iterator>
#include <sstream>

#include <shoal/engine/error.h>

namespace shoal::test {
namespace {

using Cases = std::vector<OperatorCase>;
using Domain = OperatorCase::Domain;

constexpr Domain kAsItIs;
constexpr Domain kPositive{1, 2.1F};
constexpr Domain kIndices{2, 1, true};

std::vector<std::string> Words(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

// Reads "type name=value ...".
OperatorCase Case(const std::string& text, std::vector<Shape> inputs = {},
                  std::vector<Domain> domains = {}) {
  const std::vector<std::string> words = Words(text);
  OperatorCase c{words[0], {}, std::move(inputs), std::move(domains)};
  for (size_t i = 1; i < words.size(); ++i) {
    c.settings[words[i].substr(0, words[i].find('='))] = words[i].substr(words[i].find('=') + 1);
  }
  return c;
}

void AddElementwise(Cases& cases) {
  for (const std::string& type : Words(
           "abs arccos arcsin arcsinh arctan arctanh ceil cos cosh degrees erf exp expm1 fix floor "
           "hard_sigmoid logical_not negative radians relu rint round sigmoid sign sin sinh "
           "softsign "
           "square tan tanh trunc zeros_like ones_like _copy")) {
    cases.push_back(Case(type, {{3, 1}}, {{0.9F, 0}}));
  }
  for (const std::string& type :
       Words("arccosh cbrt gamma gammaln log log10 log1p log2 rcbrt reciprocal rsqrt sqrt")) {
    cases.push_back(Case(type, {{3, 1}}, {kPositive}));
  }
  // No two values are near each other, and no quotient is near a whole number.
  const std::vector<Domain> apart = {{0.4F, 2}, {0.5F, 1.9F}};
  for (const std::string& stem :
       Words("plus minus mul div mod power maximum minimum hypot equal not_equal greater "
             "greater_equal lesser lesser_equal logical_and logical_or logical_xor")) {
    cases.push_back(Case("_" + stem, {{2, 2}, {2, 2}}, apart));
    cases.push_back(Case("broadcast_" + stem, {{2, 1, 2}, {3, 1}}, apart));
    cases.push_back(Case("_" + stem + "_scalar scalar=1.4", {{3}}, {kPositive}));
  }
  for (const std::string& stem : Words("minus div mod power")) {
    cases.push_back(Case("_r" + stem + "_scalar scalar=2.1", {{3}}, {kPositive}));
  }
  for (const std::string& type : Words("leaky elu selu gelu prelu rrelu")) {
    cases.push_back(Case("LeakyReLU act_type=" + type, {{2, 3, 3}}));
  }
  cases.push_back(Case("gammaln", {{2}}, {{0.3F, -1.5F}}));
  cases.push_back(Case("broadcast_mul", {{600}, {1}}, {{0.1F, 0}}));
  cases.push_back(Case("clip a_min=-0.5 a_max=0.25", {{8}}));
  cases.push_back(Case("smooth_l1 scalar=1.5", {{8}}));
  cases.push_back(Case("where", {{3, 5}, {3, 5}, {3, 5}}, {{1, 0, true}}));
  cases.push_back(Case("where", {{3}, {3, 5}, {3, 5}}, {{1, 0, true}}));
  cases.push_back(Case("add_n", {{3, 5}, {3, 5}, {3, 5}}));
  cases.push_back(Case("Cast dtype=float32", {{3, 5}}));
}

void AddViewsAndReductions(Cases& cases) {
  for (const char* text : {"transpose axes=(1,2,0)",
                           "SwapAxis dim1=0 dim2=2",
                           "reverse axis=(0,2)",
                           "tile reps=(2,1,3,2)",
                           "repeat repeats=3 axis=1",
                           "slice begin=(None,2) end=(None,None) step=(1,-2)",
                           "slice_axis axis=-1 begin=1 end=None",
                           "SliceChannel num_outputs=3 squeeze_axis=1",
                           "Reshape shape=(-3,-2)",
                           "expand_dims axis=1",
                           "squeeze",
                           "sum axis=(0,2)",
                           "mean axis=1 exclude=1",
                           "prod axis=1",
                           "nansum",
                           "nanprod axis=0",
                           "max axis=2",
                           "min",
                           "norm ord=1 axis=1",
                           "norm",
                           "argmax axis=1",
                           "argmin",
                           "argmax_channel",
                           "topk k=2 axis=1 ret_typ=both",
                           "topk k=2 ret_typ=mask",
                           "sort axis=None",
                           "argsort is_ascend=0",
                           "softmax axis=1 temperature=2",
                           "softmin",
                           "log_softmax axis=0",
                           "SoftmaxActivation mode=channel",
                           "InstanceNorm",
                           "L2Normalization",
                           "L2Normalization mode=channel",
                           "LRN nsize=3 alpha=2",
                           "Pad mode=reflect pad_width=(0,0,2,1,1,3)",
                           "Pad mode=edge pad_width=(0,0,0,0,1,3)",
                           "Pad mode=constant constant_value=2 pad_width=(1,0,0,1,1,3)",
                           "SequenceLast",
                           "SequenceReverse"}) {
    cases.push_back(Case(text, {{2, 3, 5}}));
  }
  cases.push_back(Case("mean", {{700}}));
  cases.push_back(Case("broadcast_to shape=(0,4,5)", {{2, 1, 1}}));
  cases.push_back(Case("broadcast_axis axis=1 size=3", {{2, 1, 3}}));
  cases.push_back(Case("broadcast_like", {{2, 1}, {2, 3}}));
  cases.push_back(Case("reshape_like", {{2, 3}, {3, 1, 2}}));
  cases.push_back(Case("slice_like axes=(1,)", {{2, 5}, {1, 3}}));
  cases.push_back(Case("stack axis=1", {{2, 3}, {2, 3}}));
}

void AddIndexing(Cases& cases) {
  cases.push_back(Case("take axis=1 mode=wrap", {{2, 3, 35}, {2, 3}}, {kAsItIs, kIndices}));
  cases.push_back(Case("Embedding input_dim=3 output_dim=5", {{2, 3}}, {kIndices}));
  for (const char* settings : {"", " mode=mean use_scales=1"}) {
    cases.push_back(
        Case(StrCat("EmbeddingBag", settings), {{5}, {9}, {4, 35}}, {kIndices, {4, 1, true}}));
  }
  cases.push_back(Case("pick axis=1", {{2, 5, 3}, {2, 3}}, {kAsItIs, kIndices}));
  cases.push_back(Case("batch_take", {{3, 5}, {3}}, {kAsItIs, kIndices}));
  cases.push_back(Case("gather_nd", {{4, 5, 2}, {2, 5}}, {kAsItIs, kIndices}));
  cases.push_back(Case("one_hot depth=3 off_value=-1", {{5}}, {kIndices}));
  cases.push_back(Case("softmax use_length=1", {{4, 5}, {4}}, {kAsItIs, kIndices}));
  for (const std::string& type : Words("SequenceMask SequenceLast SequenceReverse")) {
    cases.push_back(Case(type + " use_sequence_length=1", {{4, 3, 2}, {3}}, {kAsItIs, kIndices}));
    cases.push_back(
        Case(type + " use_sequence_length=1 axis=1", {{3, 4}, {3}}, {kAsItIs, kIndices}));
  }
}

void AddImages(Cases& cases) {
  for (const char* text :
       {"Deconvolution kernel=(3,2) stride=(2,2) pad=(1,0) adj=(1,0) num_filter=3 no_bias=0",
        "Deconvolution kernel=(2,2) dilate=(2,1) num_filter=2 num_group=2",
        "UpSampling scale=2 sample_type=bilinear", "_contrib_BilinearResize2D height=3 width=5",
        "_contrib_BilinearResize2D height=5 width=3 align_corners=0",
        "Crop h_w=(1,2) center_crop=1", "depth_to_space block_size=2",
        "space_to_depth block_size=2"}) {
    cases.push_back(Case(text, {{1, 4, 2, 4}}));
  }
  cases.push_back(Case("Deconvolution kernel=(3,) num_filter=2 no_bias=0", {{2, 3, 4}}));
  cases.push_back(Case("UpSampling scale=2 sample_type=nearest num_args=2 multi_input_mode=sum",
                       {{1, 2, 2, 2}, {1, 2, 1, 1}}));
  // Every pixel is sampled well inside a cell, where the interpolation is smooth.
  cases.push_back(Case("SpatialTransformer target_shape=(2,3)", {{2, 2, 3, 3}, {2, 6}},
                       {kAsItIs, {0.03F, 0.1F}}));
  cases.push_back(Case("_contrib_box_nms valid_thresh=-0.5 id_index=0 topk=3", {{2, 4, 6}}));
}

void AddSources(Cases& cases) {
  for (const char* text :
       {"_zeros", "_ones", "_full value=3", "_set_value src=2", "_random_randint low=-3 high=9"}) {
    cases.push_back(Case(std::string(text) + " shape=(3,5) dtype=float32"));
  }
  for (const std::string& law : Words("uniform normal exponential gamma poisson negative_binomial "
                                      "generalized_negative_binomial")) {
    cases.push_back(Case("_random_" + law + " shape=(3,5)"));
    const size_t inputs = law == "exponential" || law == "poisson" ? 1 : 2;
    cases.push_back(Case("_sample_" + law + " shape=(5,)", std::vector<Shape>(inputs, {3}),
                         std::vector<Domain>(inputs, {0.25F, 0.5F, true})));
  }
  cases.push_back(Case("_arange start=2 stop=5 step=0.5 repeat=2"));
  cases.push_back(Case("_eye N=3 M=4 k=1"));
  cases.push_back(Case("_shuffle", {{7, 3}}, {kIndices}));
  cases.push_back(
      Case("_sample_multinomial shape=(4,) dtype=float32", {{3, 4}}, {{0, 0.25F, true}}));
}

}  // namespace

std::vector<OperatorCase> TensorCases() {
  Cases cases;
  for (const auto add : {AddElementwise, AddViewsAndReductions, AddIndexing, AddImages, AddSources})
    add(cases);
  return cases;
}

std::vector<OperatorCase> LossCases() {
  Cases cases;
  for (const char* text : {"LinearRegressionOutput grad_scale=2", "LogisticRegressionOutput",
                           "MAERegressionOutput", "MakeLoss grad_scale=2 normalization=batch",
                           "MakeLoss normalization=valid", "make_loss", "BlockGrad"}) {
    cases.push_back(Case(text, {{4, 3}}));
  }
  return cases;
}

}  // namespace shoal::test
