#pragma once

#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "mxnet-cpp/base.h"
#include "mxnet-cpp/shape.h"

namespace mxnet {
namespace cpp {

enum DeviceType { kCPU = 1, kGPU = 2, kCPUPinned = 3 };

class Context {
 public:
  Context(const DeviceType& type, int id) : type_(type), id_(id) {}
  static Context cpu(int device_id = 0) { return Context(kCPU, device_id); }
  static Context gpu(int device_id = 0) { return Context(kGPU, device_id); }

  DeviceType GetDeviceType() const { return type_; }
  int GetDeviceId() const { return id_; }

 private:
  DeviceType type_;
  int id_;
};

// Copies share their elements. Operations only queue work, and reading waits for it.
class NDArray {
 public:
  // Empty until it is an operator's output.
  NDArray();
  // Takes over the handle.
  explicit NDArray(const NDArrayHandle& handle) : handle_(handle, MXNDArrayFree) {}
  // `dtype` is MXNet's code, in which 0 is float32.
  NDArray(const Shape& shape, const Context& context, bool delay_alloc = true, int dtype = 0);
  NDArray(const std::vector<mx_uint>& shape, const Context& context, bool delay_alloc = true,
          int dtype = 0)
      : NDArray(Shape(shape), context, delay_alloc, dtype) {}
  // These copy `data`. Without a shape they make a vector on the CPU.
  NDArray(const mx_float* data, const Shape& shape, const Context& context);
  NDArray(const std::vector<mx_float>& data, const Shape& shape, const Context& context);
  NDArray(const mx_float* data, size_t size)
      : NDArray(data, Shape(static_cast<index_t>(size)), Context::cpu()) {}
  explicit NDArray(const std::vector<mx_float>& data) : NDArray(data.data(), data.size()) {}

  NDArray operator+(mx_float scalar) const { return With("_plus_scalar", scalar, {}); }
  NDArray operator-(mx_float scalar) const { return With("_minus_scalar", scalar, {}); }
  NDArray operator*(mx_float scalar) const { return With("_mul_scalar", scalar, {}); }
  NDArray operator/(mx_float scalar) const { return With("_div_scalar", scalar, {}); }
  NDArray operator%(mx_float scalar) const { return With("_mod_scalar", scalar, {}); }
  NDArray operator+(const NDArray& other) const { return With("_plus", other, {}); }
  NDArray operator-(const NDArray& other) const { return With("_minus", other, {}); }
  NDArray operator*(const NDArray& other) const { return With("_mul", other, {}); }
  NDArray operator/(const NDArray& other) const { return With("_div", other, {}); }
  NDArray operator%(const NDArray& other) const { return With("_mod", other, {}); }

  // Fills the array, whereas assigning an array only shares it.
  NDArray& operator=(mx_float scalar);
  NDArray& operator+=(mx_float scalar) { return InPlace("_plus_scalar", scalar); }
  NDArray& operator-=(mx_float scalar) { return InPlace("_minus_scalar", scalar); }
  NDArray& operator*=(mx_float scalar) { return InPlace("_mul_scalar", scalar); }
  NDArray& operator/=(mx_float scalar) { return InPlace("_div_scalar", scalar); }
  NDArray& operator%=(mx_float scalar) { return InPlace("_mod_scalar", scalar); }
  NDArray& operator+=(const NDArray& other) { return InPlace("_plus", other); }
  NDArray& operator-=(const NDArray& other) { return InPlace("_minus", other); }
  NDArray& operator*=(const NDArray& other) { return InPlace("_mul", other); }
  NDArray& operator/=(const NDArray& other) { return InPlace("_div", other); }
  NDArray& operator%=(const NDArray& other) { return InPlace("_mod", other); }

  NDArray ArgmaxChannel() const;
  static void SampleGaussian(mx_float mu, mx_float sigma, NDArray* out);
  static void SampleUniform(mx_float begin, mx_float end, NDArray* out);

  // These block. `size` counts elements and must be the array's, for which 0 may stand in a copy
  // to the CPU. An array of another type is copied as it is, not converted.
  void SyncCopyFromCPU(const mx_float* data, size_t size);
  void SyncCopyFromCPU(const std::vector<mx_float>& data);
  void SyncCopyToCPU(mx_float* data, size_t size = 0) const;
  void SyncCopyToCPU(std::vector<mx_float>* data, size_t size = 0) const;

  // Returns `*other`.
  NDArray CopyTo(NDArray* other) const;
  NDArray Copy(const Context& context) const;
  // These two share the elements. In `new_shape`, 0 keeps an extent and -1 infers one.
  NDArray Slice(mx_uint begin, mx_uint end) const;
  NDArray Reshape(const Shape& new_shape) const;

  size_t Offset(size_t h = 0, size_t w = 0) const;
  // As in MXNet, this takes the elements of a (C, H, W) array to be stored as (H, W, C).
  size_t Offset(size_t c, size_t h, size_t w) const;
  // Of a float32 array with that many axes.
  mx_float At(size_t index) const;
  mx_float At(size_t h, size_t w) const { return Element(Offset(h, w)); }
  mx_float At(size_t c, size_t h, size_t w) const { return Element(Offset(c, h, w)); }
  // Waits for the elements, and points to them on their device. Null unless they are float32.
  const mx_float* GetData() const;

  void WaitToRead() const { detail::Check(MXNDArrayWaitToRead(GetHandle())); }
  void WaitToWrite() const { detail::Check(MXNDArrayWaitToWrite(GetHandle())); }
  static void WaitAll() { detail::Check(MXNDArrayWaitAll()); }

  // Add to the list and the map, of which either may be null. Only named arrays reach a map.
  static void Load(const std::string& file_name, std::vector<NDArray>* array_list = nullptr,
                   std::map<std::string, NDArray>* array_map = nullptr);
  static void LoadFromBuffer(const void* buffer, size_t size,
                             std::vector<NDArray>* array_list = nullptr,
                             std::map<std::string, NDArray>* array_map = nullptr);
  static std::map<std::string, NDArray> LoadToMap(const std::string& file_name);
  static std::vector<NDArray> LoadToList(const std::string& file_name);
  static std::map<std::string, NDArray> LoadFromBufferToMap(const void* buffer, size_t size);
  static std::vector<NDArray> LoadFromBufferToList(const void* buffer, size_t size);
  static void Save(const std::string& file_name, const std::map<std::string, NDArray>& array_map);
  static void Save(const std::string& file_name, const std::vector<NDArray>& array_list);

  size_t Size() const { return Shape(GetShape()).Size(); }
  std::vector<mx_uint> GetShape() const;
  int GetDType() const;
  Context GetContext() const;
  NDArrayHandle GetHandle() const { return handle_.get(); }

 private:
  NDArray With(const char* op, mx_float scalar, std::vector<NDArray> outputs) const;
  NDArray With(const char* op, const NDArray& other, std::vector<NDArray> outputs) const;

  template <class Operand>
  NDArray& InPlace(const char* op, const Operand& operand) {
    With(op, operand, {*this});
    return *this;
  }

  mx_float Element(size_t offset) const;

  detail::SharedHandle handle_;
};

}  // namespace cpp
}  // namespace mxnet

#include "mxnet-cpp/ndarray.hpp"
