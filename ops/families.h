#pragma once

#include "ops/sequence_families.h"
#include "ops/update_families.h"

// Every family of operators. Family F defines RegisterF in its definition file, RegisterFCpu in its
// CPU file and RegisterFGpu in cuda/. They are called by name because a static library drops what
// nothing refers to.
#define SHOAL_OPERATOR_FAMILIES(X) \
  X(Activation)                    \
  X(Vision)                        \
  X(Loss)                          \
  X(Normalize)                     \
  X(Source)                        \
  X(Index)                         \
  X(EmbeddingBag)                  \
  X(Reduce)                        \
  X(View)                          \
  X(Elementwise)                   \
  X(BatchNorm)                     \
  X(Concat)                        \
  X(Convolution)                   \
  X(Copy)                          \
  X(Dropout)                       \
  X(ElementwiseAdd)                \
  X(FullyConnected)                \
  X(Pooling)                       \
  X(SoftmaxOutput)                 \
  SHOAL_SEQUENCE_FAMILIES(X)       \
  SHOAL_UPDATE_FAMILIES(X)

namespace shoal {

class Registry;

#define SHOAL_DECLARE_FAMILY(Family)              \
  void Register##Family(Registry& registry);      \
  void Register##Family##Cpu(Registry& registry); \
  void Register##Family##Gpu(Registry& registry);
SHOAL_OPERATOR_FAMILIES(SHOAL_DECLARE_FAMILY)
#undef SHOAL_DECLARE_FAMILY

}  // namespace shoal
