#include "sharing.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <functional>
#include <mutex>
#include <unordered_set>

#include <shoal/engine/error.h>

#include "blocking.h"
#include "engine/array_trace.h"
#include "engine/dtype_code.h"
#include "engine/storage.h"
#include "engine/var_state.h"

namespace shoal::python {
namespace {

using Foreign = nb::ndarray<>;

struct Ledger {
  // Never destroyed: the engine's threads drop arrays until the process ends.
  static Ledger& Get() {
    static auto* const ledger = new Ledger;
    return *ledger;
  }

  std::mutex mutex;
  std::unordered_multiset<const VarState*> shared;
  std::vector<Foreign> returned;
};

// While it lives, the variable's memory counts as shared.
class SharedMark {
 public:
  explicit SharedMark(Var var) : var_(std::move(var)) {
    const std::lock_guard lock(Ledger::Get().mutex);
    Ledger::Get().shared.insert(VarState::Of(var_));
  }
  SharedMark(const SharedMark&) = delete;
  SharedMark& operator=(const SharedMark&) = delete;
  ~SharedMark() {
    const std::lock_guard lock(Ledger::Get().mutex);
    Ledger::Get().shared.extract(VarState::Of(var_));
  }

 private:
  Var var_;
};

struct Borrowed {
  // An engine's thread must not wait for the GIL, whose holder may be waiting for it.
  ~Borrowed() {
    if (PyGILState_Check() != 0) return;
    const std::lock_guard lock(Ledger::Get().mutex);
    Ledger::Get().returned.push_back(std::move(foreign));
  }

  Foreign foreign;
  std::optional<SharedMark> mark;
};

struct Lent {
  NDArray array;
  SharedMark mark;
};

nb::dlpack::dtype DlpackTypeOf(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  constexpr std::array<std::pair<std::string_view, Code>, 5> kKinds = {{{"float", Code::Float},
                                                                        {"bfloat", Code::Bfloat},
                                                                        {"int", Code::Int},
                                                                        {"uint", Code::UInt},
                                                                        {"bool", Code::Bool}}};
  const auto* kind = std::ranges::find_if(
      kKinds, [dtype](const auto& entry) { return NameOf(dtype).starts_with(entry.first); });
  return {static_cast<uint8_t>(kind->second), static_cast<uint8_t>(8 * SizeOf(dtype)), 1};
}

DType TypeOf(const Foreign& foreign) {
  for (int code = 0; code <= static_cast<int>(DType::kBfloat16); ++code) {
    if (DlpackTypeOf(DTypeFromCode(code)) == foreign.dtype()) return DTypeFromCode(code);
  }
  throw nb::type_error("from_dlpack: an array holds booleans, integers or floats of 16 to 64 bits");
}

void RequireShareable(bool condition, const char* flaw) {
  if (condition) return;
  throw nb::buffer_error(
      StrCat("from_dlpack: the array is ", flaw, "; shoal.array makes a copy").c_str());
}

bool IsContiguous(const Foreign& foreign) {
  int64_t stride = 1;
  for (size_t axis = foreign.ndim(); axis-- > 0;) {
    if (foreign.shape(axis) > 1 && foreign.stride(axis) != stride) return foreign.size() == 0;
    stride *= foreign.shape_ptr()[axis];
  }
  return true;
}

bool IsShared(const NDArray& array) {
  if (array.is_null() || array.storage_type() != StorageType::kDense) return false;
  const VarState* var = VarState::Of(array.var());
  const std::lock_guard lock(Ledger::Get().mutex);
  return Ledger::Get().shared.contains(var);
}

}  // namespace

NDArray Borrow(nb::handle capsule) {
  const auto loan = std::make_shared<Borrowed>();
  const Foreign& foreign = loan->foreign;
  RequireShareable(nb::try_cast(capsule, loan->foreign, /*convert=*/false), "read-only");
  if (foreign.device_type() != nb::device::cpu::value &&
      foreign.device_type() != nb::device::cuda_host::value) {
    throw nb::buffer_error("from_dlpack: the array is not in the CPU's memory; move it there");
  }
  const DType dtype = TypeOf(foreign);
  auto* data = static_cast<std::byte*>(foreign.data());
  RequireShareable(data != nullptr || foreign.size() == 0, "without memory");
  RequireShareable(IsContiguous(foreign), "not C-contiguous");
  RequireShareable(reinterpret_cast<uintptr_t>(data) % SizeOf(dtype) == 0, "not aligned");
  const Shape shape =
      foreign.ndim() == 0
          ? Shape{1}
          : Shape(std::vector(foreign.shape_ptr(), foreign.shape_ptr() + foreign.ndim()));
  auto storage = std::make_shared<Storage>(data, shape.size() * SizeOf(dtype), loan);
  loan->mark.emplace(storage->var());
  return ArrayTrace::MakeOver(std::move(storage), shape, dtype, Engine::Default());
}

nb::object Lend(const NDArray& array) {
  if (array.storage_type() != StorageType::kDense) {
    throw nb::buffer_error("a sparse array has no memory to share; its copy() is dense");
  }
  {
    const Blocking blocking;
    WaitUntilIdle(array);
  }
  const nb::capsule owner(new Lent{array, SharedMark(array.var())},
                          [](void* lent) noexcept { delete static_cast<Lent*>(lent); });
  const std::vector<size_t> dims(array.shape().dims().begin(), array.shape().dims().end());
  const bool on_gpu = array.ctx().is_gpu();
  return nb::cast(nb::ndarray<nb::array_api>(
      array.bytes(), dims.size(), dims.data(), owner, nullptr, DlpackTypeOf(array.dtype()),
      on_gpu ? nb::device::cuda::value : nb::device::cpu::value, on_gpu ? array.ctx().id : 0));
}

void WaitUntilIdle(const NDArray& array) {
  if (array.storage_type() != StorageType::kDense) return array.WaitToRead();
  --VarState::Of(array.var())->version;  // Autograd would take the wait for a write.
  array.engine().WaitToWrite(array.var());
}

void WaitIfShared(const std::vector<NDArray>& arrays) {
  for (const NDArray& array : arrays) {
    if (IsShared(array)) WaitUntilIdle(array);
  }
}

NDArray ApartFrom(const std::vector<NDArray>& outputs, const NDArray& input) {
  const auto overlaps = [&input](const NDArray& output) {
    return IsShared(output) && IsShared(input) && output.var() != input.var() &&
           std::less()(output.bytes(), input.bytes() + input.size_bytes()) &&
           std::less()(input.bytes(), output.bytes() + output.size_bytes());
  };
  if (std::ranges::none_of(outputs, overlaps)) return input;
  NDArray copy(input.shape(), input.ctx(), input.dtype());
  input.CopyTo(copy);
  return copy;
}

void ReturnLoans() {
  if (PyErr_Occurred() != nullptr) return;  // Their owners may run Python code.
  std::vector<Foreign> returned;
  const std::lock_guard lock(Ledger::Get().mutex);
  returned.swap(Ledger::Get().returned);
}

}  // namespace shoal::python
