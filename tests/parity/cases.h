#pragma once

#include <nlohmann/json.hpp>

#include <shoal/data/params.h>
#include <shoal/graph/executor.h>

#include "oracle.h"
#include "support/bound_symbol.h"

// Reads and replays what operators.py has written.

namespace shoal::test {

inline Values AsFloats(const NDArray& array) {
  Executor cast(Symbol::Apply("Cast", "cast", {Symbol::Variable("x")}, {{"dtype", "float32"}}),
                {{{"x", array}}});
  cast.Forward(false);
  return cast.outputs()[0].ToVector();
}

struct MxnetCase {
  // Runs both passes, or only Forward if MXNet did.
  Executor Replay() {
    BindArrays bound{arrays["argument"], arrays["state"]};
    for (const auto& [name, like] : arrays["gradient"])
      bound.gradients[name] = NDArray(like.shape());
    Executor executor(Symbol::FromJson(symbol), bound);
    executor.Forward(true);
    if (bound.gradients.empty()) return executor;
    std::vector<NDArray> heads(arrays["head"].size());
    for (const auto& [index, head] : arrays["head"]) heads.at(std::stoi(index)) = head;
    executor.Backward(heads);
    return executor;
  }

  std::string type;
  std::string title;
  std::string symbol;
  std::map<std::string, ArrayMap> arrays;  // By role, and then by name or number.
};

inline std::vector<MxnetCase> ReadCases() {
  std::vector<MxnetCase> cases;
  for (const nlohmann::json& each : nlohmann::json::parse(ReadFile("cases.json"))) {
    cases.push_back({each["type"], each["title"], each["symbol"]});
  }
  for (const auto& [key, array] : LoadParams("arrays.params")) {
    const size_t role = key.find('/') + 1;
    const size_t name = key.find('/', role) + 1;
    cases.at(std::stoi(key)).arrays[key.substr(role, name - role - 1)][key.substr(name)] = array;
  }
  return cases;
}

inline void ExpectSameArray(const NDArray& actual, const NDArray& expected,
                            const std::string& name) {
  EXPECT_EQ(actual.shape(), expected.shape()) << name;
  EXPECT_EQ(actual.dtype(), expected.dtype()) << name;
  EXPECT_TRUE(AllClose(AsFloats(actual), AsFloats(expected), 1e-4)) << name;
}

inline void ExpectSameAsMxnet(MxnetCase& c) {
  SCOPED_TRACE(c.title);
  EXPECT_NO_THROW({
    const Executor executor = c.Replay();
    EXPECT_EQ(executor.outputs().size(), c.arrays["output"].size());
    for (const auto& [index, array] : c.arrays["output"]) {
      ExpectSameArray(executor.outputs().at(std::stoi(index)), array, "output " + index);
    }
    for (const auto& [name, array] : c.arrays["gradient"]) {
      ExpectSameArray(executor.grad_dict().at(name), array, "gradient of " + name);
    }
    for (const auto& [name, array] : c.arrays["updated"]) {
      ExpectSameArray(executor.aux_dict().at(name), array, name);
    }
  });
}

}  // namespace shoal::test
