#include <utility>

#include "kvstore/backends.h"
#include "kvstore/row_carrier.h"
#include "kvstore/store_base.h"
#include "kvstore/value_table.h"

namespace shoal {
namespace {

// Keeps the values in this process: "local" where their initial values were, and "device" spread
// over the devices that first push them, which then share the traffic and the updates.
class LocalStore final : public StoreBase {
 public:
  explicit LocalStore(bool spreads) : spreads_(spreads) {}

  std::string type() const override { return spreads_ ? "device" : "local"; }
  int rank() const override { return 0; }
  int num_workers() const override { return 1; }

 private:
  void AddKeys(const std::vector<KeyInit>& keys) override {
    for (const KeyInit& key : keys) table_.Add(key);
  }

  void UseOptimizer(const protocol::Call& call) override {
    table_.UseOptimizer(optimizer(), call.kind);
  }

  void Exchange(std::vector<KeyWork> all) override {
    for (const KeyWork& work : all) {
      if (spreads_ && !work.values.empty()) table_.Move(work.key, balance_.HomeOf(work));
    }
    table_.Queue(std::move(all), orders());
  }

  void ReadImages(const std::vector<Image>& images) override {
    for (const Image& image : images) table_.ReadImage(image.key, image.target);
  }
  void WriteImages(const std::vector<Image>& images) override {
    for (const Image& image : images) table_.WriteImage(image.key, image.source.bytes);
  }

  std::vector<double> CallWorkers(protocol::Call call) override { return call.numbers; }
  void Leave() override {}
  std::shared_ptr<RowCarrier> MakeRowCarrier() override { return MakeLocalCarrier(); }

  bool spreads_;
  DeviceBalance balance_;
  ValueTable table_;
};

}  // namespace

std::unique_ptr<StoreBase> MakeLocalStore(const std::string& type, const GradientRules& /*rules*/) {
  return std::make_unique<LocalStore>(/*spreads=*/type == "device");
}

}  // namespace shoal
