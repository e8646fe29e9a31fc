#pragma once

#define SHOAL_SEQUENCE_FAMILIES(X) \
  X(CausalAttention)               \
  X(Dot)                           \
  X(LayerNorm)                     \
  X(Rnn)
