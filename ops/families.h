#pragma once

// Every family of operators. Family F defines RegisterF in its definition file, RegisterFCpu in its
// CPU file and RegisterFGpu in cuda/. They are called by name because a static library drops what
// nothing refers to.
#define SHOAL_OPERATOR_FAMILIES(X) \
  X(Activation)                    \
  X(BatchNorm)                     \
  X(CausalAttention)               \
  X(Concat)                        \
  X(Convolution)                   \
  X(Copy)                          \
  X(Dot)                           \
  X(Dropout)                       \
  X(Elementwise)                   \
  X(ElementwiseAdd)                \
  X(EmbeddingBag)                  \
  X(FullyConnected)                \
  X(Index)                         \
  X(LayerNorm)                     \
  X(Loss)                          \
  X(Normalize)                     \
  X(Pooling)                       \
  X(Reduce)                        \
  X(Rnn)                           \
  X(SoftmaxOutput)                 \
  X(Source)                        \
  X(Update)                        \
  X(View)                          \
  X(Vision)

namespace shoal {

class Registry;

#define SHOAL_DECLARE_FAMILY(Family)              \
  void Register##Family(Registry& registry);      \
  void Register##Family##Cpu(Registry& registry); \
  void Register##Family##Gpu(Registry& registry);
SHOAL_OPERATOR_FAMILIES(SHOAL_DECLARE_FAMILY)
#undef SHOAL_DECLARE_FAMILY

}  // namespace shoal
