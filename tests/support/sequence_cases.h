#pragma once

#include "support/operator_case.h"

namespace shoal::test {

inline std::vector<OperatorCase> SequenceCases() {
  std::vector<OperatorCase> cases = {
      {"CausalAttention", {{"num_heads", "2"}}, {{2, 5, 18}}},
      {"CausalAttention", {{"num_heads", "1"}}, {{1, 1, 3}}},
      {"LayerNorm", {}, {{3, 2, 19}}},
      {"LayerNorm", {{"axis", "1"}, {"eps", "0.1"}}, {{2, 5, 3}}},
      {"dot", {}, {{5}, {5}}},
      {"dot", {}, {{2, 3, 4}, {4, 2, 3}}},
      {"batch_dot", {}, {{2, 2, 1, 3}, {2, 2, 3, 4}}},
      {"RNN", {{"mode", "lstm"}, {"state_size", "3"}, {"num_layers", "1"}}, {{1, 2, 4}}},
      // Its values are far enough from the kink.
      {"RNN", {{"mode", "rnn_relu"}, {"state_size", "3"}, {"num_layers", "1"}}, {{3, 2, 2}}},
  };
  for (const char* mode : {"lstm", "gru", "rnn_tanh"}) {
    cases.push_back({"RNN",
                     {{"mode", mode}, {"state_size", "2"}, {"num_layers", "3"}, {"p", "0.3"}},
                     {{3, 2, 3}}});
    cases.push_back({"RNN",
                     {{"mode", mode},
                      {"state_size", "3"},
                      {"num_layers", "2"},
                      {"bidirectional", "true"},
                      {"state_outputs", "true"}},
                     {{3, 2, 2}}});
  }
  for (const bool a : {false, true}) {
    for (const bool b : {false, true}) {
      const Attributes settings = {{"transpose_a", a ? "1" : "0"}, {"transpose_b", b ? "1" : "0"}};
      cases.push_back(
          {"dot", settings, {a ? Shape{5, 2} : Shape{2, 5}, b ? Shape{3, 5} : Shape{5, 3}}});
      cases.push_back({"batch_dot",
                       settings,
                       {a ? Shape{3, 5, 2} : Shape{3, 2, 5}, b ? Shape{3, 3, 5} : Shape{3, 5, 3}}});
    }
  }
  return cases;
}

}  // namespace shoal::test
