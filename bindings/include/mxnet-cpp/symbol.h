#pragma once

#include <map>
#include <string>
#include <vector>

#include "mxnet-cpp/base.h"
#include "mxnet-cpp/ndarray.h"
#include "mxnet-cpp/op_map.h"

namespace mxnet {
namespace cpp {

class Executor;

// Outputs of a graph. Copies share it.
class Symbol {
 public:
  // Stands for an input that is left out.
  Symbol() {}
  // Takes over the handle.
  explicit Symbol(SymbolHandle handle) : handle_(handle, MXSymbolFree) {}
  // These make a variable.
  explicit Symbol(const char* name);
  explicit Symbol(const std::string& name) : Symbol(name.c_str()) {}
  static Symbol Variable(const std::string& name = "") { return Symbol(name); }
  // Applies an operator. Without keys, the inputs are in the operator's order.
  Symbol(const std::string& operator_name, const std::string& name,
         std::vector<const char*> input_keys, std::vector<SymbolHandle> input_values,
         std::vector<const char*> config_keys, std::vector<const char*> config_values);

  static Symbol Group(const std::vector<Symbol>& symbols);
  static Symbol Load(const std::string& file_name);
  static Symbol LoadJSON(const std::string& json_str);
  void Save(const std::string& file_name) const;
  std::string ToJSON() const;
  // Shares nothing with the original.
  Symbol Copy() const;

  Symbol operator+(const Symbol& rhs) const { return With("_Plus", rhs); }
  Symbol operator-(const Symbol& rhs) const { return With("_Minus", rhs); }
  Symbol operator*(const Symbol& rhs) const { return With("_Mul", rhs); }
  Symbol operator/(const Symbol& rhs) const { return With("_Div", rhs); }
  Symbol operator%(const Symbol& rhs) const { return With("_Mod", rhs); }
  Symbol operator+(mx_float rhs) const { return With("_PlusScalar", rhs); }
  Symbol operator-(mx_float rhs) const { return With("_MinusScalar", rhs); }
  Symbol operator*(mx_float rhs) const { return With("_MulScalar", rhs); }
  Symbol operator/(mx_float rhs) const { return With("_DivScalar", rhs); }
  Symbol operator%(mx_float rhs) const { return With("_ModScalar", rhs); }
  friend Symbol operator+(mx_float lhs, const Symbol& rhs) { return rhs + lhs; }
  friend Symbol operator-(mx_float lhs, const Symbol& rhs) {
    return rhs.With("_RMinusScalar", lhs);
  }
  friend Symbol operator*(mx_float lhs, const Symbol& rhs) { return rhs * lhs; }
  friend Symbol operator/(mx_float lhs, const Symbol& rhs) { return rhs.With("_RDivScalar", lhs); }
  friend Symbol operator%(mx_float lhs, const Symbol& rhs) { return rhs.With("_RModScalar", lhs); }

  // One output, by its place or its name in ListOutputs.
  Symbol operator[](int index) const;
  Symbol operator[](const std::string& index) const;
  // Every value of the graph as an output.
  Symbol GetInternals() const;
  Symbol GetBackendSymbol(const std::string& backend_name) const;

  std::string GetName() const;
  mx_uint GetNumOutputs() const;
  std::vector<std::string> ListArguments() const { return List(MXSymbolListArguments); }
  std::vector<std::string> ListAuxiliaryStates() const { return List(MXSymbolListAuxiliaryStates); }
  // Arguments and auxiliary states.
  std::vector<std::string> ListInputs() const;
  std::vector<std::string> ListOutputs() const { return List(MXSymbolListOutputs); }
  std::map<std::string, std::string> ListAttributes() const;
  void SetAttribute(const std::string& key, const std::string& value);
  void SetAttributes(const std::map<std::string, std::string>& attrs);

  // Appends to the three lists if all shapes follow from `arg_shapes`, and otherwise to none.
  void InferShape(const std::map<std::string, std::vector<mx_uint>>& arg_shapes,
                  std::vector<std::vector<mx_uint>>* in_shape,
                  std::vector<std::vector<mx_uint>>* aux_shape,
                  std::vector<std::vector<mx_uint>>* out_shape) const;

  // These take the arrays that are given, and draw the other arguments and states from N(0, 1).
  // Unless `grad_req_type` says otherwise, all arguments get gradients but those with "data" or
  // "label" in their names.
  void InferArgsMap(const Context& context, std::map<std::string, NDArray>* args_map,
                    const std::map<std::string, NDArray>& known_args) const;
  void InferExecutorArrays(const Context& context, std::vector<NDArray>* arg_arrays,
                           std::vector<NDArray>* grad_arrays, std::vector<OpReqType>* grad_reqs,
                           std::vector<NDArray>* aux_arrays,
                           const std::map<std::string, NDArray>& args_map,
                           const std::map<std::string, NDArray>& arg_grad_store = {},
                           const std::map<std::string, OpReqType>& grad_req_type = {},
                           const std::map<std::string, NDArray>& aux_map = {}) const;

  // The caller deletes the executor.
  Executor* SimpleBind(const Context& context, const std::map<std::string, NDArray>& args_map,
                       const std::map<std::string, NDArray>& arg_grad_store = {},
                       const std::map<std::string, OpReqType>& grad_req_type = {},
                       const std::map<std::string, NDArray>& aux_map = {}) const;
  Executor* Bind(const Context& context, const std::vector<NDArray>& arg_arrays,
                 const std::vector<NDArray>& grad_arrays, const std::vector<OpReqType>& grad_reqs,
                 const std::vector<NDArray>& aux_arrays,
                 const std::map<std::string, Context>& group_to_ctx = {},
                 Executor* shared_exec = nullptr) const;

  SymbolHandle GetHandle() const { return handle_.get(); }

 private:
  using Lister = int (*)(SymbolHandle, mx_uint*, const char***);

  std::vector<std::string> List(Lister lister) const;
  Symbol With(const char* op, const Symbol& other) const;
  Symbol With(const char* op, mx_float scalar) const;

  detail::SharedHandle handle_;
};

}  // namespace cpp
}  // namespace mxnet

#include "mxnet-cpp/symbol.hpp"
