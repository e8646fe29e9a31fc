#pragma once

#include <cudnn.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include <shoal/engine/dtype.h>

#include "gpu/simulator/cudnn.h"

namespace shoal::simulator {

// One of cuDNN's backend descriptors. It keeps a copy of every attribute that is set.
struct Descriptor {
  template <class T>
  std::vector<T> List(cudnnBackendAttributeName_t name) const {
    const std::vector<std::byte>& bytes = values.at(name);
    std::vector<T> list(bytes.size() / sizeof(T));
    std::memcpy(static_cast<void*>(list.data()), bytes.data(), bytes.size());
    return list;
  }
  const Descriptor& Child(cudnnBackendAttributeName_t name) const {
    return children.at(name).at(0);
  }

  cudnnBackendDescriptorType_t type;
  std::map<cudnnBackendAttributeName_t, std::vector<std::byte>> values;
  std::map<cudnnBackendAttributeName_t, std::vector<Descriptor>> children;
  // Of heuristics' results, and of what is made from them.
  CudnnEngine engine = CudnnEngine::kUnbuildable;
};

inline DType DTypeOf(cudnnDataType_t type) {
  if (type == CUDNN_DATA_BFLOAT16) return DType::kBfloat16;
  return type == CUDNN_DATA_HALF ? DType::kFloat16 : DType::kFloat32;
}

// Where a variant pack puts a tensor.
inline void* MemoryOf(const Descriptor& tensor, const Descriptor& pack) {
  const auto uids = pack.List<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto slot = std::ranges::find(uids, tensor.List<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)[0]);
  return pack.List<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(slot - uids.begin());
}

}  // namespace shoal::simulator
