#include <glog/logging.h>
#include <mxnet/c_api.h>

#include <algorithm>
#include <set>

#include "bindings/arguments.h"
#include "bindings/guard.h"
#include "bindings/handle.h"
#include "bindings/iterators.h"
#include "bindings/returned.h"

namespace shoal::capi {
namespace {

struct IteratorCreator {
  static constexpr const char* kHandleName = "DataIterCreator";

  IteratorKind kind;
  Description description;
};

void* NewCreator(const IteratorKind& kind) {
  return NewHandle(IteratorCreator{kind, Description(kind.name, kind.help, kind.settings)});
}

std::vector<void*>& Creators() {
  static auto* creators =
      new std::vector{NewCreator(MnistIterator()), NewCreator(CsvIterator()),
                      NewCreator(ImageRecordIterator()), NewCreator(LibSvmIterator())};
  return *creators;
}

// MXNet passes over settings that an iterator does not know, so programs give them.
Attributes WithoutUnknown(Attributes settings, const IteratorKind& kind) {
  const std::set<std::string> hints = {"aug_seq",
                                       "ctx",
                                       "device_id",
                                       "inter_method",
                                       "silent",
                                       "verbose",
                                       "prefetch_buffer",
                                       "shuffle_chunk_seed",
                                       "shuffle_chunk_size"};
  std::erase_if(settings, [&](const auto& setting) {
    const std::string& name = setting.first;
    if (std::ranges::count(kind.settings, name, &SettingInfo::name) > 0) return false;
    LOG_IF(WARNING, !hints.contains(name))
        << kind.name << " has no setting '" << name << "', and goes on without it";
    return true;
  });
  return settings;
}

const BatchIterator::Batch& BatchOf(DataIterHandle handle) {
  return Unwrap<BatchIterator>(handle).batch();
}

}  // namespace

extern "C" {

int MXListDataIters(uint32_t* out_size, DataIterCreator** out_array) {
  return Guard([&] {
    Deref(out_size, "out_size") = Creators().size();
    Deref(out_array, "out_array") = Creators().data();
  });
}

int MXDataIterGetIterInfo(DataIterCreator creator, const char** name, const char** description,
                          uint32_t* num_args, const char*** arg_names, const char*** arg_type_infos,
                          const char*** arg_descriptions) {
  return Guard([&] {
    Unwrap<IteratorCreator>(creator, "creator")
        .description.Return(name, description, num_args, arg_names, arg_type_infos,
                            arg_descriptions);
  });
}

int MXDataIterCreateIter(DataIterCreator handle, uint32_t num_param, const char** keys,
                         const char** vals, DataIterHandle* out) {
  return Guard([&] {
    const IteratorKind& kind = Unwrap<IteratorCreator>(handle).kind;
    try {
      ReturnHandle(kind.create(WithoutUnknown(ReadSettings(num_param, keys, vals), kind)), out);
    } catch (const Error& error) {
      Fail(kind.name, ": ", error.what());
    }
  });
}

int MXDataIterFree(DataIterHandle handle) {
  return Guard([&] { FreeHandle<BatchIterator>(handle); });
}

int MXDataIterBeforeFirst(DataIterHandle handle) {
  return Guard([&] { Unwrap<BatchIterator>(handle).BeforeFirst(); });
}

int MXDataIterNext(DataIterHandle handle, int* out) {
  return Guard([&] {
    int& found = Deref(out, "out");
    found = Unwrap<BatchIterator>(handle).Next() ? 1 : 0;
  });
}

int MXDataIterGetData(DataIterHandle handle, NDArrayHandle* out) {
  return Guard([&] { ReturnHandle(BatchOf(handle).data, out); });
}

int MXDataIterGetLabel(DataIterHandle handle, NDArrayHandle* out) {
  return Guard([&] { ReturnHandle(BatchOf(handle).label, out); });
}

int MXDataIterGetIndex(DataIterHandle handle, uint64_t** out_index, uint64_t* out_size) {
  return Guard([&] {
    Deref(out_index, "out_index") = BatchOf(handle).ids->data();
    Deref(out_size, "out_size") = BatchOf(handle).ids->size();
  });
}

int MXDataIterGetPadNum(DataIterHandle handle, int* pad) {
  return Guard([&] { Deref(pad, "pad") = BatchOf(handle).pad; });
}

}  // extern "C"

}  // namespace shoal::capi
