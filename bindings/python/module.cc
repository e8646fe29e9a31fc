#include "module.h"

#include <shoal/engine/error.h>

#include "blocking.h"
#include "engine/dtype_code.h"
#include "engine/text.h"
#include "net/log.h"
#include "net/peer_error.h"
#include "worker/usage_error.h"

namespace shoal::python {
namespace {

template <class Thrown>
nb::handle AddException(nb::module_& module, const char* name, const char* help, nb::handle bases) {
  const nb::handle type =
      PyErr_NewExceptionWithDoc(StrCat("shoal.", name).c_str(), help, bases.ptr(), nullptr);
  module.attr(name) = type;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Thrown& error) {
          // If one is set, it has interrupted the call. %s replaces what is not UTF-8.
          if (PyErr_Occurred() != nullptr) return;
          PyErr_Format(static_cast<PyObject*>(python_type), "%s", error.what());
        }
      },
      type.ptr());
  return type;
}

// The translator that is added last is tried first.
void AddExceptions(nb::module_& module) {
  const nb::handle error = AddException<Error>(
      module, "Error", "Bad input, or a failure outside the program.", PyExc_RuntimeError);
  AddException<UsageError>(module, "UsageError",
                           "Options that are missing, unknown, out of range or at odds.",
                           nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  AddException<PeerError>(module, "PeerError", "Another process of the job has failed.", error);
}

}  // namespace

DType ParseType(const std::string& name) {
  std::vector<std::string> known;
  for (int code = 0; code <= static_cast<int>(DType::kBfloat16); ++code) {
    if (known.emplace_back(NameOf(DTypeFromCode(code))) == name) return DTypeFromCode(code);
  }
  throw nb::type_error(StrCat("no array holds ", name, "; ", SuggestName(name, known)).c_str());
}

Context ParseContext(const std::string& name) {
  const size_t colon = name.find(':');
  const std::string type = name.substr(0, colon);
  const int id =
      colon == std::string::npos ? 0 : ParseNumber<int>(name.substr(colon + 1)).value_or(-1);
  RequireUsage((type == "cpu" || type == "gpu") && id >= 0, "ctx is '", name,
               "'; expected cpu or gpu, with or without a number, as in gpu:1");
  return type == "cpu" ? Context::Cpu(id) : Context::Gpu(id);
}

std::vector<NDArray> WithNulls(const OptionalArrays& arrays) {
  std::vector<NDArray> plain;
  plain.reserve(arrays.size());
  for (const std::optional<NDArray>& array : arrays) plain.push_back(array.value_or(NDArray()));
  return plain;
}

NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);  // Daemon threads and tracebacks hold arrays to the end.
  InitLogging("");
  module.attr("__version__") = SHOAL_VERSION;
  AddExceptions(module);
  BindLifetime(module);
  BindArrayClass(module);
  BindGraphs(module);
  BindStores(module);
  BindTraining(module);
}

}  // namespace shoal::python
