#include "ops/causal_attention.h"

#include "ops/builtin_property.h"

namespace shoal {
namespace {

class CausalAttentionProperty final : public BuiltinProperty<CausalAttentionParams> {
 public:
  using enum CausalAttentionParams::Output;

  std::vector<std::string> ListOutputs() const override { return {"output", "log_sum"}; }
  int NumVisibleOutputs() const override { return 1; }

  bool InferShape(OperandShapes& shapes) const override {
    Shape& data = shapes.inputs[0];
    Shape& output = shapes.outputs[kOutput];
    const int64_t heads = params().num_heads;
    if (data.ndim() > 0) {
      Require(data.ndim() == 3 && data[2] % 3 == 0 && data[2] / 3 % heads == 0, "data has shape ",
              data, "; expected (batch, time, 3 * width), with a width that num_heads, ", heads,
              ", divides");
      AssignShape("output", output, {data[0], data[1], data[2] / 3});
    }
    AssignShape("output", output, {0, 0, 0});
    AssignShape("data", data, {output[0], output[1], 3 * output[2]});
    Require(output[2] % heads == 0, "output has shape ", output, ", but num_heads, ", heads,
            ", must divide its width");
    AssignShape("log_sum", shapes.outputs[kLogSum], {data[0], heads, data[1]});
    return AllKnown(shapes);
  }

  bool InferType(OperandTypes& types) const override {
    types.outputs[kLogSum] = DType::kFloat32;
    return UnifyTypes({&types.inputs[0], &types.outputs[kOutput]});
  }

  Shape MultiplyAdds(const std::vector<TensorSpec>& /*inputs*/,
                     const Shape& output) const override {
    return {output.size(), output[1] + 1};
  }

  void ChooseFormats(FormatChoice& choice) const override {
    UseComputeType(choice, choice.inputs[0]);
    UseComputeType(choice, choice.outputs[kOutput]);
  }

 private:
  void Complete(CausalAttentionParams& given) const override {
    Require(given.num_heads > 0, "num_heads is ", given.num_heads, "; expected at least 1");
  }
};

}  // namespace

void RegisterCausalAttention(Registry& registry) {
  registry.Add<CausalAttentionProperty>(
      {"CausalAttention"},
      "Attention of each token to itself and those before it, scaled by 1 / sqrt(head size). data "
      "is (batch, time, 3 * width) and holds query, key and value in that order, each as num_heads "
      "heads. The output is (batch, time, width).");
}

}  // namespace shoal
