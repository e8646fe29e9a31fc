// Whole models and files of weights, from MXNet to Shoal and back.
#include <fstream>

#include <shoal/data/npy.h>

#include "cases.h"
#include "support/expect.h"

namespace shoal::test {
namespace {

class ModelParity : public WithMxnet {
 protected:
  static Values Predict(const std::string& symbol, const std::string& params,
                        const std::string& data) {
    Succeed(Shoal("predict --output out") +
            Words{"--symbol", symbol, "--params", params, "--data", data});
    return ReadOutput(symbol, 0);
  }

  static Values ReadOutput(const std::string& symbol, size_t output) {
    const std::string name = Symbol::FromJson(ReadFile(symbol)).ListOutputs().at(output);
    return LoadNpy("out/" + name + ".npy").ToVector();
  }

  // Predicts with each model that models.py has listed, and saves it again for MXNet to run.
  static void ExpectModelsToPassBothWays(size_t count) {
    const auto models = nlohmann::json::parse(ReadFile("models.json"));
    EXPECT_GE(models.size(), count);
    for (const nlohmann::json& model : models) {
      const std::string name = model["name"];
      SCOPED_TRACE(name);
      Predict(model["symbol"], model["params"], name + "/data.npy");
      const Symbol symbol = Symbol::FromJson(ReadFile(model["symbol"].get<std::string>()));
      for (size_t output = 0; output < symbol.ListOutputs().size(); ++output) {
        EXPECT_TRUE(AllClose(ReadOutput(model["symbol"], output),
                             LoadNpy(StrCat(name, "/", output, ".npy")).ToVector(), 1e-4));
      }
      std::ofstream(name + "/saved-symbol.json") << symbol.ToJson();
      SaveParams(name + "/saved.params", LoadParams(model["params"].get<std::string>()));
    }
    RunScript("models.py", {"read-models"});
  }
};

TEST_F(ModelParity, RealModelsOfEveryEraPassBothWays) {
  if (!exists(SharedData("shapes.json"))) GTEST_SKIP() << "no folder of real MXNet files";
  RunScript("models.py", {"write-models", SharedData("")});
  ExpectModelsToPassBothWays(13);
}

TEST_F(ModelParity, GluonExportsAndOtherTypesPassBothWaysAndFineTune) {
  RunScript("models.py", {"write-models"});
  ExpectModelsToPassBothWays(6);
  ExpectFailure(RunToEnd(Shoal("predict --symbol gluon-symbol.json --params gluon.parameters "
                               "--data gluon/data.npy --output out")),
                1, {"'0.bias'", "save_parameters", "export()"});

  for (const auto& [name, flags] : std::map<std::string, std::string>{
           {"half", "--layer-before-fullc pool --num-classes 3 --freeze norm"},
           {"gluon64", "--freeze conv*"}}) {
    Succeed(Shoal(StrCat("train --symbol ", name, "-symbol.json --params ", name, "-0000.params ",
                         "--dataset synthetic --image-shape 3,8,8 --max-steps 3 ",
                         "--model-prefix tuned ", flags)));
    RunScript("models.py", {"run-checkpoint", "tuned", name + "/data.npy"});
    EXPECT_TRUE(AllClose(Predict("tuned-symbol.json", "tuned-0001.params", name + "/data.npy"),
                         LoadNpy("mxnet.npy").ToVector(), 1e-4))
        << name;
  }
}

TEST_F(ModelParity, WeightsOfEveryTypeAndStorageConvertBothWays) {
  RunScript("models.py", {"write-weights"});
  for (const char* files :
       {"dense.params dense.safetensors", "numpy.params numpy.safetensors",
        "sparse.params sparse.safetensors", "theirs.safetensors theirs.params",
        "other.safetensors other.params", "other.params other-again.safetensors"}) {
    Succeed(Shoal("convert") + Split(files));
  }
  RunScript("models.py", {"read-weights"});
}

}  // namespace
}  // namespace shoal::test
