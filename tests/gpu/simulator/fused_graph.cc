#include "gpu/simulator/fused_graph.h"

#include <glog/logging.h>

#include <array>
#include <cmath>
#include <cstdint>

#include "gpu/simulator/elements.h"

namespace shoal::simulator {
namespace {

// Attention's tensors all have four axes.
using Index = std::array<int64_t, 4>;

template <class Visit>
void ForEachIndex(const Index& dims, const Visit& visit) {
  for (int64_t flat = 0; flat < dims[0] * dims[1] * dims[2] * dims[3]; ++flat) {
    visit(Index{flat / dims[3] / dims[2] / dims[1], flat / dims[3] / dims[2] % dims[1],
                flat / dims[3] % dims[2], flat % dims[3]});
  }
}

// An axis of extent 1 is broadcast.
struct Array {
  float& operator[](const Index& index) {
    int64_t flat = 0;
    for (int axis = 0; axis < 4; ++axis) {
      flat = flat * dims[axis] + (dims[axis] == 1 ? 0 : index[axis]);
    }
    return values.at(flat);
  }

  Index dims;
  std::vector<float> values;
};

bool Flag(const Descriptor& tensor, cudnnBackendAttributeName_t name) {
  return tensor.values.contains(name) && tensor.List<uint8_t>(name)[0] != 0;
}

Index FourOf(const Descriptor& tensor, cudnnBackendAttributeName_t name) {
  const std::vector<int64_t> list = tensor.List<int64_t>(name);
  Index four = {1, 1, 1, 1};
  CHECK_LE(list.size(), four.size());
  std::ranges::copy(list, four.begin());
  return four;
}

int64_t UidOf(const Descriptor& tensor) {
  return tensor.List<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)[0];
}

Array Filled(const Descriptor& tensor, float value) {
  const Index dims = FourOf(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS);
  return {dims, std::vector(dims[0] * dims[1] * dims[2] * dims[3], value)};
}

float Pointwise(cudnnPointwiseMode_t mode, float x, float b, float t) {
  switch (mode) {
    case CUDNN_POINTWISE_IDENTITY:
      return x;
    case CUDNN_POINTWISE_SUB:
      return x - b;
    case CUDNN_POINTWISE_ADD:
      return x + b;
    case CUDNN_POINTWISE_MUL:
      return x * b;
    case CUDNN_POINTWISE_DIV:
      return x / b;
    case CUDNN_POINTWISE_EXP:
      return std::exp(x);
    case CUDNN_POINTWISE_LOG:
      return std::log(x);
    case CUDNN_POINTWISE_CMP_GE:
      return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT:
      return t != 0 ? x : b;
    default:
      LOG(FATAL) << "the simulator has no pointwise mode " << mode;
  }
}

class Interpreter {
 public:
  explicit Interpreter(Descriptor pack) : pack_(std::move(pack)) {}

  void TakeHostValues(const Descriptor& operation) {
    for (const auto& [name, children] : operation.children) {
      const Descriptor& tensor = children.at(0);
      if (!Flag(tensor, CUDNN_ATTR_TENSOR_IS_BY_VALUE)) continue;
      CHECK_EQ(tensor.List<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)[0], CUDNN_DATA_FLOAT);
      arrays_[UidOf(tensor)] = Filled(tensor, *static_cast<float*>(MemoryOf(tensor, pack_)));
    }
  }

  void Multiply(const Descriptor& operation) {
    Array& a = Read(operation.Child(CUDNN_ATTR_OPERATION_MATMUL_ADESC));
    Array& b = Read(operation.Child(CUDNN_ATTR_OPERATION_MATMUL_BDESC));
    CHECK_EQ(a.dims[3], b.dims[2]);
    Write(operation.Child(CUDNN_ATTR_OPERATION_MATMUL_CDESC), [&](const Index& i) {
      float sum = 0;
      for (int64_t k = 0; k < a.dims[3]; ++k)
        sum += a[{i[0], i[1], i[2], k}] * b[{i[0], i[1], k, i[3]}];
      return sum;
    });
  }

  void Map(const Descriptor& operation) {
    const Descriptor& settings = operation.Child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const auto mode = settings.List<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE)[0];
    const Descriptor& result = operation.Child(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    if (mode == CUDNN_POINTWISE_GEN_INDEX) {
      const int64_t axis = settings.List<int64_t>(CUDNN_ATTR_POINTWISE_AXIS)[0];
      return Write(result, [&](const Index& i) { return static_cast<float>(i.at(axis)); });
    }
    Array& x = Read(operation.Child(CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
    const auto optional = [&](cudnnBackendAttributeName_t name) -> Array& {
      return operation.children.contains(name) ? Read(operation.Child(name)) : x;
    };
    Array& b = optional(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
    Array& t = optional(CUDNN_ATTR_OPERATION_POINTWISE_TDESC);
    Write(result, [&](const Index& i) { return Pointwise(mode, x[i], b[i], t[i]); });
  }

  void Reduce(const Descriptor& operation) {
    const auto kind = operation.Child(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
                          .List<int>(CUDNN_ATTR_REDUCTION_OPERATOR)[0];
    const bool adds = kind == CUDNN_REDUCE_TENSOR_ADD;
    CHECK(adds || kind == CUDNN_REDUCE_TENSOR_MAX);
    Array& x = Read(operation.Child(CUDNN_ATTR_OPERATION_REDUCTION_XDESC));
    const Descriptor& result = operation.Child(CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
    Array y = Filled(result, adds ? 0 : -INFINITY);
    ForEachIndex(x.dims, [&](const Index& i) { y[i] = adds ? y[i] + x[i] : std::max(y[i], x[i]); });
    Write(result, [&](const Index& i) { return y[i]; });
  }

  // Attention reshapes only to view the last two axes swapped.
  void Transpose(const Descriptor& operation) {
    Array& x = Read(operation.Child(CUDNN_ATTR_OPERATION_RESHAPE_XDESC));
    Write(operation.Child(CUDNN_ATTR_OPERATION_RESHAPE_YDESC), [&](const Index& i) {
      return x[{i[0], i[1], i[3], i[2]}];
    });
  }

 private:
  // Calls use(elements, offset, index) for each element of a tensor in the GPU's memory.
  template <class Use>
  void ForEachStored(const Descriptor& tensor, const Use& use) const {
    const Elements elements{MemoryOf(tensor, pack_),
                            DTypeOf(tensor.List<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)[0])};
    const Index strides = FourOf(tensor, CUDNN_ATTR_TENSOR_STRIDES);
    ForEachIndex(FourOf(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS), [&](const Index& i) {
      use(elements, i[0] * strides[0] + i[1] * strides[1] + i[2] * strides[2] + i[3] * strides[3],
          i);
    });
  }

  Array& Read(const Descriptor& tensor) {
    if (const auto known = arrays_.find(UidOf(tensor)); known != arrays_.end())
      return known->second;
    CHECK(!Flag(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL)) << "an operation comes before its operand";
    Array& array = arrays_[UidOf(tensor)] = Filled(tensor, 0);
    ForEachStored(tensor, [&](const Elements& elements, int64_t offset, const Index& i) {
      array[i] = elements[offset];
    });
    return array;
  }

  template <class Value>
  void Write(const Descriptor& tensor, const Value& value) {
    Array& array = arrays_[UidOf(tensor)] = Filled(tensor, 0);
    ForEachIndex(array.dims, [&](const Index& i) { array[i] = value(i); });
    if (Flag(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL)) return;
    ForEachStored(tensor, [&](const Elements& elements, int64_t offset, const Index& i) {
      elements.Set(offset, array[i]);
    });
  }

  Descriptor pack_;
  std::map<int64_t, Array> arrays_;
};

}  // namespace

std::function<void()> PrepareFusedGraph(const std::vector<Descriptor>& operations,
                                        const Descriptor& pack) {
  using Step = void (Interpreter::*)(const Descriptor&);
  const std::map<cudnnBackendDescriptorType_t, Step> steps = {
      {CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, &Interpreter::Multiply},
      {CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, &Interpreter::Map},
      {CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, &Interpreter::Reduce},
      {CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, &Interpreter::Transpose}};
  Interpreter start(pack);
  for (const Descriptor& operation : operations) {
    if (!steps.contains(operation.type)) return nullptr;
    start.TakeHostValues(operation);
  }
  return [=] {
    Interpreter interpreter = start;
    for (const Descriptor& operation : operations)
      (interpreter.*steps.at(operation.type))(operation);
  };
}

}  // namespace shoal::simulator
