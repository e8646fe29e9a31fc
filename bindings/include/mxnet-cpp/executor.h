#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "mxnet-cpp/base.h"
#include "mxnet-cpp/symbol.h"

namespace mxnet {
namespace cpp {
namespace detail {

// A shape in any of the ways that programs write one.
struct AnyShape {
  AnyShape(const Shape& shape) : extents(shape.data(), shape.data() + shape.ndim()) {}
  AnyShape(const std::vector<mx_uint>& shape) : extents(shape) {}
  AnyShape(std::initializer_list<mx_uint> shape) : extents(shape) {}

  std::vector<mx_uint> extents;
};

}  // namespace detail

// A symbol bound to arrays. Use it from one thread at a time.
class Executor {
 public:
  // The lists follow ListArguments and ListAuxiliaryStates. Executors that share memory with
  // `shared_exec` take turns: no other's Forward may come between a Forward and its Backward.
  Executor(const Symbol& symbol, Context context, const std::vector<NDArray>& args,
           const std::vector<NDArray>& grads, const std::vector<OpReqType>& grad_reqs,
           const std::vector<NDArray>& aux_states,
           const std::map<std::string, Context>& group_to_ctx = {},
           Executor* shared_exec = nullptr);
  // Takes over the handle. It tells only `outputs`, so there are no dictionaries and no Reshape.
  explicit Executor(const ExecutorHandle& handle);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  // These two only queue work. Outputs that are losses need no `head_grads`.
  void Forward(bool is_train);
  void Backward(const std::vector<NDArray>& head_grads = {});

  // Binds again to what `arg_arrays` holds now. Gradients and outputs follow, and so do data and
  // labels that were not replaced. If it throws, the old binding stays.
  void Reshape() { Reshape({}); }
  // The same with new shapes for some arguments. An array that does not grow keeps its memory.
  void Reshape(const std::map<std::string, detail::AnyShape>& shapes);
  template <class Extents>
  void Reshape(const std::map<std::string, Extents>& shapes) {
    Reshape(std::map<std::string, detail::AnyShape>(shapes.begin(), shapes.end()));
  }

  std::string DebugStr() const;

  std::map<std::string, NDArray> arg_dict() const { return ByName(ArgumentNames(), arg_arrays); }
  std::map<std::string, NDArray> grad_dict() const { return ByName(ArgumentNames(), grad_arrays); }
  std::map<std::string, NDArray> aux_dict() const {
    return ByName(BoundSymbol().ListAuxiliaryStates(), aux_arrays);
  }

  std::vector<NDArray> arg_arrays;
  std::vector<NDArray> grad_arrays;
  std::vector<NDArray> aux_arrays;
  std::vector<NDArray> outputs;

 private:
  friend class Monitor;
  using ShapeMap = std::map<std::string, std::vector<mx_uint>>;

  // Changes nothing if it throws.
  void Bind(const std::vector<NDArray>& args, const std::vector<NDArray>& grads,
            ExecutorHandle shared);
  void FetchOutputs();
  void InstallMonitor() const;
  const Symbol& BoundSymbol() const;
  std::vector<std::string> ArgumentNames() const { return BoundSymbol().ListArguments(); }
  static std::map<std::string, NDArray> ByName(const std::vector<std::string>& names,
                                               const std::vector<NDArray>& arrays);
  // The shapes of all arguments, once those in `changed` are as given there.
  std::vector<std::vector<mx_uint>> ShapesAfter(const ShapeMap& changed) const;

  Symbol symbol_;
  Context context_ = Context::cpu();
  std::vector<OpReqType> grad_reqs_;
  std::map<std::string, Context> group_to_ctx_;
  std::vector<std::vector<mx_uint>> bound_shapes_;  // Of the arguments.
  ExecutorMonitorCallback monitor_callback_ = nullptr;
  detail::SharedHandle monitor_state_;
  bool monitor_all_ = false;
  detail::SharedHandle handle_;
};

}  // namespace cpp
}  // namespace mxnet

#include "mxnet-cpp/executor.hpp"
