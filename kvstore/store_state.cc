// StoreBase's calls for snapshots.
#include <algorithm>
#include <cstring>

#include <shoal/engine/error.h>

#include "kvstore/row_store.h"
#include "kvstore/session.h"
#include "kvstore/store_base.h"
#include "server/chunk_value.h"

namespace shoal {
namespace {

using protocol::ImageBytes;
using protocol::KeySpec;
using protocol::kImageHeaderBytes;
using protocol::Payload;

constexpr const char* kVoteKey = "shoal:vote";

bool HasImage(const KeySpec& spec) { return spec.size_bytes() > 0 && spec.name != kVoteKey; }
std::string NameImage(const KeySpec& spec) { return "key:" + spec.name; }

}  // namespace

std::optional<OptimizerSpec> StoreBase::optimizer_spec() const {
  return optimizer_ ? std::optional(optimizer_spec_) : std::nullopt;
}

// With another number of workers, the residuals are those of other samples' sums.
std::string StoreBase::NameResidual(const KeySpec& spec) const {
  return StrCat("residual:", rank(), "/", num_workers(), ":", spec.name);
}

size_t StoreBase::CountKeys() const {
  return specs_.size() - numbers_.count(kVoteKey) + (tables_ ? tables_->specs().size() : 0);
}

// By key. Each goes to the worker that has the fewest bytes so far.
std::vector<bool> StoreBase::ChooseShare() const {
  const Sharers workers = sharers();
  std::vector<int64_t> loads(workers.count);
  std::vector<bool> share;
  for (const KeySpec& spec : specs_) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += spec.size_bytes();
    share.push_back(lightest - loads.begin() == workers.own);
  }
  return share;
}

StoreState StoreBase::CopyState() {
  Barrier();
  const std::vector<bool> share = ChooseShare();
  StoreState state;
  std::vector<Image> images;
  for (int64_t key = 0; key < std::ssize(specs_); ++key) {
    const KeySpec& spec = specs_[key];
    if (!HasImage(spec)) continue;
    if (spec.compression.codec != protocol::Codec::kNone) {
      const Payload residual = ReadResidual(key);
      if (residual.size() > 0) state.entries[NameResidual(spec)] = residual;
    }
    if (!share[key]) continue;
    const int runs = CountRuns(spec, optimizer_.get());
    const Shape shape = {ImageBytes(spec.size_bytes(), runs)};
    images.push_back({key, runs, NDArray(shape, Context::Cpu(), DType::kUint8, *engine_)});
  }
  BreakingOnFailure([&] { ReadImages(images); });
  for (const Image& image : images) {
    const KeySpec& spec = specs_[image.key];
    if (const NDArray* own = custom_updates_ ? custom_updates_->FindValue(image.key) : nullptr) {
      own->CopyToBytes(
          {image.target.bytes() + kImageHeaderBytes, static_cast<size_t>(spec.size_bytes())});
    }
    const Payload& bytes = state.entries[NameImage(spec)] = PayloadOf(image.target);
    if (!spec.is_trained()) continue;
    state.trained[spec.name] = bytes.Slice(kImageHeaderBytes, bytes.size() - kImageHeaderBytes);
  }
  Barrier();  // An asynchronous worker must not push to a key that another has yet to read.
  return state;
}

void StoreBase::RestoreState(const FindState& find) {
  Barrier();
  const std::vector<bool> share = ChooseShare();
  std::vector<Image> images;
  for (int64_t key = 0; key < std::ssize(specs_); ++key) {
    const KeySpec& spec = specs_[key];
    if (!HasImage(spec)) continue;
    const int runs = CountRuns(spec, optimizer_.get());
    const Payload image = find(NameImage(spec)).value_or(Payload());
    Require(image.size() == ImageBytes(spec.size_bytes(), runs), "the snapshot has ", image.size(),
            " bytes for the key '", spec.name, "', but with its optimizer's ", runs - 1,
            " states it has ", ImageBytes(spec.size_bytes(), runs),
            "; resume with the same optimizer");
    images.push_back({.key = key, .runs = runs, .source = image, .own = share[key]});
    if (spec.compression.codec == protocol::Codec::kNone) continue;
    const Payload residual = find(NameResidual(spec)).value_or(Payload());
    if (residual.size() == spec.size_bytes()) WriteResidual(key, residual);
  }
  BreakingOnFailure([&] { WriteImages(images); });
  if (custom_updates_) custom_updates_->ForgetValues();
  Barrier();
}

void StoreBase::QueueVote(const NDArray& counts) {
  if (!numbers_.contains(kVoteKey)) Init({{.key = kVoteKey, .value = counts, .optimize = false}});
  PushPull({{.key = kVoteKey, .values = {counts}, .outputs = {counts}, .priority = 1}});
}

}  // namespace shoal
