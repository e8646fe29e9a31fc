#pragma once

#include <array>

// Where the functions of MXNet's op.h are not what the registry alone would give. Programs pass
// their arguments by position, so these have to be followed. Names are matched as regexes.
namespace shoal::op_header {

// Aliases that are operators of their own in MXNet.
constexpr std::array kAliasesWithFunctions = {"BatchNorm_v1", "Convolution_v1", "Pooling_v1"};

// An input that only some settings call for. Programs give it anyway, and it is dropped unless
// `condition` holds.
struct OptionalInput {
  const char* operators;
  const char* name;
  const char* condition;
};

constexpr auto kOptionalInputs = std::to_array<OptionalInput>({
    {"Convolution.*|Deconvolution|FullyConnected", "bias", "!no_bias"},
    {"LeakyReLU", "gamma", "act_type == LeakyReLUActType::kPrelu"},
    {"RNN", "state_cell", "mode == RNNMode::kLstm"},
    {"RNN|Sequence.*", "sequence_length", "use_sequence_length"},
    {"softmax", "length", "use_length && *use_length"},
});

// All the inputs that a function takes.
struct Inputs {
  const char* operators;
  const char* names;
  bool is_list = false;  // Whether its one input is a vector of symbols.
};

constexpr auto kInputs = std::to_array<Inputs>({
    {"BatchNorm_v1", "data gamma beta"},
    {"RNN", "data parameters state state_cell sequence_length"},
    {"UpSampling", "data", true},
    {"add_n", "args", true},
    {"log_softmax|softmin", "data"},
});

// A setting of another type, or with another default. A type in braces lists an enum's values.
struct Retyping {
  const char* operators;
  const char* name;
  const char* type;
  const char* default_value;  // As a setting's text, or one of the two below.
};

constexpr const char* kSameDefault = nullptr;
constexpr const char* kNoDefault = "";

// Of two rows for one setting, the later wins.
constexpr auto kRetypings = std::to_array<Retyping>({
    {".*", "cudnn_off", "bool", "false"},
    {".*", "cudnn_tune", "{None fastest limited_workspace off}", "None"},
    {".*", "forward_stype", "{None csr default row_sparse}", "None"},
    {".*", "layout", "{None NCDHW NCHW NCW NDHWC NHWC}", "None"},
    {".*", "lazy_update", "bool", "true"},
    {".*", "num_filter|num_group|nsize|state_size|num_layers", "uint32_t", kSameDefault},
    {".*", "use_length", "dmlc::optional<bool>", kSameDefault},
    {".*", "workspace", "uint64_t", "512"},
    {"BatchNorm", "eps", "double", kSameDefault},
    {"BatchNorm", "(min|max)_calib_range", "dmlc::optional<float>", "None"},
    {"Cast", "dtype", "{bfloat16 bool float16 float32 float64 int32 int64 int8 uint8}", kNoDefault},
    {"Convolution.*", "workspace", "uint64_t", "1024"},
    {"Convolution_v1", "layout", "{None NCDHW NCHW NDHWC NHWC}", "None"},
    {"Dropout", "cudnn_off", "dmlc::optional<bool>", "false"},
    {"Embedding", "sparse_grad", "bool", "false"},
    {"Embedding|one_hot", "dtype", "{bfloat16 float16 float32 float64 int32 int64 int8 uint8}",
     kSameDefault},
    {"Pad", "constant_value", "double", kSameDefault},
    {"Pooling", "count_include_pad", "dmlc::optional<bool>", "None"},
    {"Pooling", "layout", "{None NCDHW NCHW NCW NDHWC NHWC NWC}", "None"},
    {"Pooling", "p_value", "dmlc::optional<int>", "None"},
    {"Pooling_v1", "pool_type", "{avg max sum}", kSameDefault},
    {"Pooling_v1", "pooling_convention", "{full valid}", kSameDefault},
    {"RNN", "lstm_state_clip_nan", "bool", "false"},
    {"SpatialTransformer", "cudnn_off", "dmlc::optional<bool>", "None"},
    {"SpatialTransformer", "sampler_type", "{bilinear}", kNoDefault},
    {"SpatialTransformer", "target_shape", "Shape", "(0, 0)"},
    {"SpatialTransformer", "transform_type", "{affine}", kNoDefault},
    {"UpSampling", "num_args", "int", kNoDefault},
    {"UpSampling", "num_filter", "int", "0"},
    {"argsort|pick|sort|topk", "axis", "dmlc::optional<int>", kSameDefault},
    {"argsort|topk", "dtype", "{float16 float32 float64 int32 int64 uint8}", kSameDefault},
    {"broadcast_like", ".hs_axes", "dmlc::optional<Shape>", "None"},
    {"log_softmax|softmax|softmin", "dtype", "{None float16 float32 float64}", "None"},
    {"log_softmax|softmax|softmin", "temperature", "dmlc::optional<double>", "None"},
    {"max|mean|min|norm|(nan)?(prod|sum)", "axis", "dmlc::optional<Shape>", "None"},
    {"norm", "out_dtype", "{None float16 float32 float64 int32 int64 int8}", "None"},
    {"one_hot", "on_value|off_value", "double", kSameDefault},
    {"slice", "begin|end|step", "Shape", kSameDefault},
    {"slice_axis", "end", "dmlc::optional<int>", kNoDefault},
    {"smooth_l1", "scalar", "mx_float", kNoDefault},
    {"take", "mode", "{clip raise wrap}", kSameDefault},
});

// All the settings that a function takes, in its order.
struct Order {
  const char* operators;
  const char* names;
};

constexpr auto kOrders = std::to_array<Order>({
    {"BatchNorm_v1", "eps momentum fix_gamma use_global_stats output_mean_var"},
    {"Convolution.*",
     "kernel num_filter stride dilate pad num_group workspace no_bias cudnn_tune cudnn_off layout"},
    {"Deconvolution",
     "kernel num_filter stride dilate pad adj target_shape num_group workspace no_bias cudnn_tune "
     "cudnn_off layout"},
    {"MakeLoss", "grad_scale valid_thresh normalization"},
    {"Pooling",
     "kernel pool_type global_pool cudnn_off pooling_convention stride pad p_value "
     "count_include_pad layout"},
    {"Pooling_v1", "kernel pool_type global_pool pooling_convention stride pad"},
    {"RNN",
     "state_size num_layers mode bidirectional p state_outputs projection_size lstm_state_clip_min "
     "lstm_state_clip_max lstm_state_clip_nan use_sequence_length"},
    {"SequenceMask", "use_sequence_length value axis"},
    {"UpSampling", "scale sample_type num_args num_filter multi_input_mode workspace"},
    {"adam_update", "lr beta1 beta2 epsilon wd rescale_grad clip_gradient lazy_update"},
    {"add_n", ""},
    {"ftrl_update", "lr lamda1 beta wd rescale_grad clip_gradient"},
    {"log_softmax|softmax|softmin", "axis temperature dtype use_length"},
    {"nag_mom_update", "lr momentum wd rescale_grad clip_gradient"},
    {"norm", "ord axis out_dtype keepdims"},
    {"rmsprop_update", "lr gamma1 epsilon wd rescale_grad clip_gradient clip_weights"},
    {"rmspropalex_update", "lr gamma1 gamma2 epsilon wd rescale_grad clip_gradient clip_weights"},
    {"sgd_mom_update", "lr momentum wd rescale_grad clip_gradient lazy_update"},
    {"signum_update", "lr momentum wd rescale_grad clip_gradient wd_lh"},
    {"topk", "axis k ret_typ is_ascend dtype"},
});

}  // namespace shoal::op_header
