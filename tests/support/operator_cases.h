#pragma once

#include "support/operator_case.h"
#include "support/sequence_cases.h"
#include "support/tensor_cases.h"

namespace shoal::test {

// Every operator other than the loss heads, with each setting that changes its kernel.
inline std::vector<OperatorCase> OperatorCases() {
  std::vector<OperatorCase> cases = {
      {"FullyConnected", {{"num_hidden", "7"}}, {{3, 5}}},
      {"FullyConnected", {{"num_hidden", "70"}, {"no_bias", "True"}}, {{2, 3, 3}}},
      {"FullyConnected", {{"num_hidden", "4"}, {"flatten", "false"}}, {{2, 3, 5}}},
      {"Convolution", {{"kernel", "(3,3)"}, {"num_filter", "5"}}, {{2, 3, 5, 6}}},
      {"Convolution",
       {{"kernel", "(3,3)"}, {"num_filter", "16"}, {"pad", "(1,1)"}},
       {{1, 3, 4, 4}}},
      {"Convolution",
       {{"kernel", "(1,1)"}, {"num_filter", "32"}, {"stride", "(2,2)"}, {"no_bias", "1"}},
       {{1, 16, 3, 3}}},
      {"Convolution",
       {{"kernel", "(2,3)"},
        {"num_filter", "6"},
        {"num_group", "2"},
        {"dilate", "(2,1)"},
        {"pad", "(0,2)"}},
       {{2, 4, 5, 4}}},
      {"Convolution",
       {{"kernel", "(3,3)"}, {"num_filter", "16"}, {"num_group", "16"}, {"pad", "(1,1)"}},
       {{1, 16, 3, 3}}},
      {"Convolution", {{"kernel", "(3,)"}, {"num_filter", "3"}, {"stride", "(2,)"}}, {{2, 2, 8}}},
      {"Convolution", {{"kernel", "(2,2,2)"}, {"num_filter", "3"}}, {{1, 2, 3, 4, 3}}},
      {"Pooling", {{"global_pool", "true"}}, {{2, 3, 3, 4}}},
      {"Pooling", {{"global_pool", "true"}, {"pool_type", "avg"}}, {{2, 3, 3, 4}}},
      {"Pooling",
       {{"kernel", "(3,)"}, {"stride", "(2,)"}, {"pooling_convention", "same"}},
       {{2, 2, 7}}},
      {"Pooling", {{"kernel", "(2,2,2)"}}, {{1, 2, 3, 3, 3}}},
      {"Pooling", {{"kernel", "(3,3)"}, {"pool_type", "lp"}, {"p_value", "2"}}, {{1, 2, 4, 5}}},
      {"Pooling",
       {{"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"pool_type", "avg"}, {"count_include_pad", "0"}},
       {{1, 2, 4, 5}}},
      {"BatchNorm", {}, {{3, 2, 3, 3}}},
      {"BatchNorm", {{"fix_gamma", "false"}, {"eps", "1e-5"}}, {{7, 21}}},
      {"BatchNorm", {{"fix_gamma", "false"}, {"axis", "-1"}}, {{3, 4, 5}}},
      {"BatchNorm", {{"fix_gamma", "false"}, {"axis", "2"}}, {{2, 3, 4, 3}}},
      {"BatchNorm", {{"fix_gamma", "false"}, {"use_global_stats", "true"}}, {{2, 3, 4}}},
      {"Dropout", {{"p", "0.3"}}, {{3, 7}}},
      {"Dropout", {{"axes", "(1,)"}}, {{3, 4, 5}}},
      {"Flatten", {}, {{2, 3, 4}}},
      {"Concat", {}, {{2, 3, 2}, {2, 1, 2}, {2, 4, 2}}},
      {"Concat", {{"dim", "0"}}, {{1, 3}, {4, 3}}},
      {"Concat", {{"dim", "-1"}}, {{2, 2, 3}, {2, 2, 1}}},
      {"_rnn_param_concat", {{"dim", "0"}}, {{3}, {4}}},
      {"elemwise_add", {}, {{3, 5}, {3, 5}}},
  };
  for (const char* type : {"relu", "sigmoid", "tanh", "softrelu", "softsign"}) {
    cases.push_back({"Activation", {{"act_type", type}}, {{3, 7}}});
  }
  for (const char* type : {"max", "avg", "sum"}) {
    for (const char* convention : {"valid", "full"}) {
      cases.push_back({"Pooling",
                       {{"kernel", "(3,2)"},
                        {"stride", "(2,2)"},
                        {"pad", "(1,0)"},
                        {"pool_type", type},
                        {"pooling_convention", convention}},
                       {{2, 2, 6, 5}}});
    }
  }
  for (const OperatorCase& c : SequenceCases()) cases.push_back(c);
  for (const OperatorCase& c : TensorCases()) cases.push_back(c);
  return cases;
}

}  // namespace shoal::test
