#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "mxnet-cpp/ndarray.h"

namespace mxnet {
namespace cpp {

class DataBatch {
 public:
  NDArray data;
  NDArray label;
  int pad_num;  // How many rows at the end only fill the batch.
  std::vector<int> index;
};

class DataIter {
 public:
  virtual ~DataIter() = default;

  virtual void BeforeFirst() = 0;
  void Reset() { BeforeFirst(); }
  // Moves to the next batch, unless the data has ended.
  virtual bool Next() = 0;

  virtual NDArray GetData() = 0;
  virtual NDArray GetLabel() = 0;
  virtual int GetPadNum() = 0;
  virtual std::vector<int> GetIndex() = 0;
  DataBatch GetDataBatch() { return {GetData(), GetLabel(), GetPadNum(), GetIndex()}; }
};

// One of the library's iterators: MNISTIter, CSVIter, LibSVMIter or ImageRecordIter. Give its
// settings, and then call CreateDataIter. Copies share the iterator.
class MXDataIter : public DataIter {
 public:
  explicit MXDataIter(const std::string& mxdataiter_type) : creator_(Find(mxdataiter_type)) {}

  template <class T>
  MXDataIter& SetParam(const std::string& name, const T& value) {
    settings_[name] = detail::ToText(value);
    return *this;
  }

  MXDataIter CreateDataIter() {
    detail::SettingLists lists(settings_);
    handle_->reset(detail::Ask<DataIterHandle>(MXDataIterCreateIter, creator_, settings_.size(),
                                               lists.keys.data(), lists.values.data()),
                   MXDataIterFree);
    return *this;
  }

  void BeforeFirst() override { detail::Check(MXDataIterBeforeFirst(Handle())); }
  bool Next() override { return detail::Ask<int>(MXDataIterNext, Handle()) != 0; }
  NDArray GetData() override {
    return NDArray(detail::Ask<NDArrayHandle>(MXDataIterGetData, Handle()));
  }
  NDArray GetLabel() override {
    return NDArray(detail::Ask<NDArrayHandle>(MXDataIterGetLabel, Handle()));
  }
  int GetPadNum() override { return detail::Ask<int>(MXDataIterGetPadNum, Handle()); }

  std::vector<int> GetIndex() override {
    uint64_t* indices = nullptr;
    uint64_t count = 0;
    detail::Check(MXDataIterGetIndex(Handle(), &indices, &count));
    return std::vector<int>(indices, indices + count);
  }

 private:
  static DataIterCreator Find(const std::string& type) {
    mx_uint count = 0;
    DataIterCreator* first = nullptr;
    detail::Check(MXListDataIters(&count, &first));
    std::string known;
    for (const DataIterCreator creator : std::vector<DataIterCreator>(first, first + count)) {
      const char *name, *help;
      const char **names, **types, **helps;
      detail::Check(MXDataIterGetIterInfo(creator, &name, &help, &count, &names, &types, &helps));
      if (name == type) return creator;
      known += detail::Join(known.empty() ? "" : ", ", name);
    }
    throw dmlc::Error("unknown data iterator '" + type + "'; expected one of " + known);
  }

  DataIterHandle Handle() const {
    detail::Require(*handle_ != nullptr, "call CreateDataIter before using an MXDataIter");
    return handle_->get();
  }

  DataIterCreator creator_;
  detail::Settings settings_;
  // Shared also with copies that were made before CreateDataIter.
  std::shared_ptr<detail::SharedHandle> handle_ = std::make_shared<detail::SharedHandle>();
};

}  // namespace cpp
}  // namespace mxnet
