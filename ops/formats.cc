#include "ops/formats.h"

namespace shoal {

void FollowOffer(FormatChoice& choice, int lead, const std::vector<int>& inputs,
                 const std::vector<int>& outputs) {
  const TensorSpec& offer = choice.offered[lead];
  const auto follow = [&offer](TensorSpec& spec) {
    spec.dtype = offer.dtype;
    spec.channel_block = offer.channel_block;
  };
  for (const int input : inputs) follow(choice.inputs[input]);
  for (const int output : outputs) follow(choice.outputs[output]);
}

}  // namespace shoal
