#pragma once

#include <algorithm>
#include <utility>

#include "mxnet-cpp/executor.h"

namespace mxnet {
namespace cpp {
namespace detail {

inline bool IsDataOrLabel(const std::string& name) {
  return name.find("data") != std::string::npos || name.find("label") != std::string::npos;
}

struct InferredShapes {
  // Throws unless every shape follows from `given`.
  InferredShapes(const Symbol& symbol, const std::map<std::string, std::vector<mx_uint>>& given) {
    symbol.InferShape(given, &args, &aux, &outputs);
    if (!outputs.empty()) return;
    std::string known;
    for (const auto& shape : given) known += Join(" ", shape.first, Shape(shape.second));
    throw dmlc::Error("the shapes of the symbol's arguments do not all follow from those given:" +
                      (known.empty() ? " none" : known));
  }

  std::vector<std::vector<mx_uint>> args, aux, outputs;
};

// Passes over arrays that are not arguments, such as those of a larger model.
inline InferredShapes InferFromArrays(const Symbol& symbol,
                                      const std::map<std::string, NDArray>& arrays) {
  std::map<std::string, std::vector<mx_uint>> given;
  for (const std::string& name : symbol.ListArguments()) {
    if (arrays.count(name) > 0) given[name] = arrays.at(name).GetShape();
  }
  return InferredShapes(symbol, given);
}

inline NDArray GivenOrDrawn(const std::map<std::string, NDArray>& given, const std::string& name,
                            const std::vector<mx_uint>& shape, const Context& context) {
  if (given.count(name) > 0) return given.at(name);
  NDArray array(shape, context, false);
  NDArray::SampleGaussian(0, 1, &array);
  return array;
}

// A view of `array` if that is large enough, and otherwise zeros.
inline NDArray Resized(const NDArray& array, const std::vector<mx_uint>& shape) {
  if (array.GetShape() == shape) return array;
  const size_t size = Shape(shape).Size();
  if (size <= array.Size()) {
    return array.Reshape(Shape(-1)).Slice(0, static_cast<mx_uint>(size)).Reshape(Shape(shape));
  }
  NDArray larger(shape, array.GetContext(), false, array.GetDType());
  larger = 0;
  return larger;
}

inline bool DifferOnlyInBatch(const std::vector<mx_uint>& first,
                              const std::vector<mx_uint>& second) {
  return first.size() == second.size() &&
         std::equal(first.begin() + 1, first.end(), second.begin() + 1);
}

}  // namespace detail

inline void Symbol::InferArgsMap(const Context& context, std::map<std::string, NDArray>* args_map,
                                 const std::map<std::string, NDArray>& known_args) const {
  const detail::InferredShapes shapes = detail::InferFromArrays(*this, known_args);
  const std::vector<std::string> names = ListArguments();
  for (size_t i = 0; i < names.size(); ++i) {
    // The two maps are often one, so the entry must not be made first.
    const NDArray array = detail::GivenOrDrawn(known_args, names[i], shapes.args[i], context);
    (*args_map)[names[i]] = array;
  }
}

inline void Symbol::InferExecutorArrays(const Context& context, std::vector<NDArray>* arg_arrays,
                                        std::vector<NDArray>* grad_arrays,
                                        std::vector<OpReqType>* grad_reqs,
                                        std::vector<NDArray>* aux_arrays,
                                        const std::map<std::string, NDArray>& args_map,
                                        const std::map<std::string, NDArray>& arg_grad_store,
                                        const std::map<std::string, OpReqType>& grad_req_type,
                                        const std::map<std::string, NDArray>& aux_map) const {
  const detail::InferredShapes shapes = detail::InferFromArrays(*this, args_map);
  const std::vector<std::string> names = ListArguments();
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string& name = names[i];
    arg_arrays->push_back(detail::GivenOrDrawn(args_map, name, shapes.args[i], context));
    const OpReqType usual = detail::IsDataOrLabel(name) ? kNullOp : kWriteTo;
    grad_reqs->push_back(grad_req_type.count(name) > 0 ? grad_req_type.at(name) : usual);
    if (arg_grad_store.count(name) > 0) {
      grad_arrays->push_back(arg_grad_store.at(name));
      continue;
    }
    // Programs update by every gradient, also by those that Backward never writes.
    grad_arrays->emplace_back(shapes.args[i], context, false, arg_arrays->back().GetDType());
    grad_arrays->back() = 0;
  }
  const std::vector<std::string> aux_names = ListAuxiliaryStates();
  for (size_t i = 0; i < aux_names.size(); ++i) {
    aux_arrays->push_back(detail::GivenOrDrawn(aux_map, aux_names[i], shapes.aux[i], context));
  }
}

inline Executor* Symbol::SimpleBind(const Context& context,
                                    const std::map<std::string, NDArray>& args_map,
                                    const std::map<std::string, NDArray>& arg_grad_store,
                                    const std::map<std::string, OpReqType>& grad_req_type,
                                    const std::map<std::string, NDArray>& aux_map) const {
  std::vector<NDArray> args, grads, aux_states;
  std::vector<OpReqType> requests;
  InferExecutorArrays(context, &args, &grads, &requests, &aux_states, args_map, arg_grad_store,
                      grad_req_type, aux_map);
  return Bind(context, args, grads, requests, aux_states);
}

inline Executor* Symbol::Bind(const Context& context, const std::vector<NDArray>& arg_arrays,
                              const std::vector<NDArray>& grad_arrays,
                              const std::vector<OpReqType>& grad_reqs,
                              const std::vector<NDArray>& aux_arrays,
                              const std::map<std::string, Context>& group_to_ctx,
                              Executor* shared_exec) const {
  return new Executor(*this, context, arg_arrays, grad_arrays, grad_reqs, aux_arrays, group_to_ctx,
                      shared_exec);
}

inline Executor::Executor(const Symbol& symbol, Context context, const std::vector<NDArray>& args,
                          const std::vector<NDArray>& grads,
                          const std::vector<OpReqType>& grad_reqs,
                          const std::vector<NDArray>& aux_states,
                          const std::map<std::string, Context>& group_to_ctx, Executor* shared_exec)
    : aux_arrays(aux_states),
      symbol_(symbol),
      context_(context),
      grad_reqs_(grad_reqs),
      group_to_ctx_(group_to_ctx) {
  Bind(args, grads, shared_exec == nullptr ? nullptr : shared_exec->handle_.get());
}

inline Executor::Executor(const ExecutorHandle& handle) : handle_(handle, MXExecutorFree) {
  FetchOutputs();
}

inline void Executor::Bind(const std::vector<NDArray>& args, const std::vector<NDArray>& grads,
                           ExecutorHandle shared) {
  detail::Require(grads.size() == args.size() && grad_reqs_.size() == args.size(),
                  "an executor needs a gradient and a request for each of its ", args.size(),
                  " arguments, but got ", grads.size(), " and ", grad_reqs_.size());
  std::vector<const char*> groups;
  std::vector<int> device_types, device_ids;
  for (const auto& group : group_to_ctx_) {
    groups.push_back(group.first.c_str());
    device_types.push_back(group.second.GetDeviceType());
    device_ids.push_back(group.second.GetDeviceId());
  }
  std::vector<mx_uint> requests(grad_reqs_.begin(), grad_reqs_.end());
  handle_.reset(
      detail::Ask<ExecutorHandle>(
          MXExecutorBindEX, symbol_.GetHandle(), context_.GetDeviceType(), context_.GetDeviceId(),
          groups.size(), groups.data(), device_types.data(), device_ids.data(), args.size(),
          detail::HandlesOf(args).data(), detail::HandlesOf(grads).data(), requests.data(),
          aux_arrays.size(), detail::HandlesOf(aux_arrays).data(), shared),
      MXExecutorFree);
  arg_arrays = args;
  grad_arrays = grads;
  bound_shapes_.clear();
  for (const NDArray& array : args) bound_shapes_.push_back(array.GetShape());
  FetchOutputs();
  InstallMonitor();
}

inline void Executor::FetchOutputs() {
  mx_uint count = 0;
  NDArrayHandle* handles = nullptr;
  detail::Check(MXExecutorOutputs(handle_.get(), &count, &handles));
  const std::vector<NDArray> fetched = detail::AdoptArrays(handles, count);
  outputs = fetched;  // Not moved, so that references to the outputs stay good.
}

inline void Executor::InstallMonitor() const {
  if (monitor_callback_ == nullptr) return;
  detail::Check(MXExecutorSetMonitorCallbackEX(handle_.get(), monitor_callback_,
                                               monitor_state_.get(), monitor_all_));
}

inline void Executor::Forward(bool is_train) {
  detail::Check(MXExecutorForward(handle_.get(), is_train));
  FetchOutputs();
}

inline void Executor::Backward(const std::vector<NDArray>& head_grads) {
  detail::Check(
      MXExecutorBackward(handle_.get(), head_grads.size(), detail::HandlesOf(head_grads).data()));
}

inline std::vector<std::vector<mx_uint>> Executor::ShapesAfter(const ShapeMap& changed) const {
  const std::vector<std::string> names = ArgumentNames();
  ShapeMap all = changed;
  ShapeMap fixed = changed;
  for (size_t i = 0; i < names.size(); ++i) {
    all.emplace(names[i], bound_shapes_[i]);
    if (grad_reqs_[i] != kNullOp && !detail::IsDataOrLabel(names[i])) {
      fixed.emplace(names[i], bound_shapes_[i]);
    }
  }
  try {
    return detail::InferredShapes(symbol_, all).args;
  } catch (const dmlc::Error&) {
    // Some other argument, such as the label, has to follow.
  }
  const std::vector<std::vector<mx_uint>> shapes = detail::InferredShapes(symbol_, fixed).args;
  for (size_t i = 0; i < names.size(); ++i) {
    // Without gradients, only this tells a weight from an input.
    detail::Require(changed.count(names[i]) > 0 || detail::IsDataOrLabel(names[i]) ||
                        detail::DifferOnlyInBatch(bound_shapes_[i], shapes[i]),
                    "Reshape would change ", names[i], " from ", Shape(bound_shapes_[i]), " to ",
                    Shape(shapes[i]),
                    " and lose its values; give it that shape too if you mean it");
  }
  return shapes;
}

inline void Executor::Reshape(const std::map<std::string, detail::AnyShape>& shapes) {
  const std::vector<std::string> names = ArgumentNames();
  detail::Require(arg_arrays.size() == names.size() && grad_arrays.size() == names.size(),
                  "arg_arrays and grad_arrays must keep one array for each of the ", names.size(),
                  " arguments");
  ShapeMap changed;
  for (size_t i = 0; i < names.size(); ++i) {
    if (arg_arrays[i].GetShape() != bound_shapes_[i]) changed[names[i]] = arg_arrays[i].GetShape();
  }
  for (const auto& shape : shapes) {
    detail::Require(std::count(names.begin(), names.end(), shape.first) > 0,
                    "Reshape: the symbol has no argument named '", shape.first, "'");
    changed[shape.first] = shape.second.extents;
  }
  const std::vector<std::vector<mx_uint>> wanted = ShapesAfter(changed);
  std::vector<NDArray> args = arg_arrays;
  std::vector<NDArray> grads = grad_arrays;
  for (size_t i = 0; i < names.size(); ++i) {
    args[i] = detail::Resized(args[i], wanted[i]);
    if (!grads[i].GetShape().empty()) grads[i] = detail::Resized(grads[i], wanted[i]);
  }
  Bind(args, grads, handle_.get());
}

inline std::string Executor::DebugStr() const {
  return detail::Ask<const char*>(MXExecutorPrint, handle_.get());
}

inline const Symbol& Executor::BoundSymbol() const {
  detail::Require(symbol_.GetHandle() != nullptr,
                  "an Executor made from a handle does not know its symbol or arguments");
  return symbol_;
}

inline std::map<std::string, NDArray> Executor::ByName(const std::vector<std::string>& names,
                                                       const std::vector<NDArray>& arrays) {
  detail::Require(names.size() == arrays.size(), "the executor has ", arrays.size(), " arrays for ",
                  names.size(), " names");
  std::map<std::string, NDArray> named;
  for (size_t i = 0; i < names.size(); ++i) {
    detail::Require(named.emplace(names[i], arrays[i]).second, "two variables are named '",
                    names[i], "'");
  }
  return named;
}

}  // namespace cpp
}  // namespace mxnet
