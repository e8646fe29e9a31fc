#include <algorithm>
#include <limits>

#include "engine/profiler.h"
#include "kvstore/backends.h"
#include "kvstore/collective.h"
#include "kvstore/mpi_world.h"
#include "kvstore/staging.h"

namespace shoal {
namespace {

MPI_Datatype MpiTypeOf(DType dtype) {
  if (dtype == DType::kFloat32) return MPI_FLOAT;
  if (dtype == DType::kFloat64) return MPI_DOUBLE;
  if (SizeOf(dtype) == 1) return MPI_UINT8_T;
  return SizeOf(dtype) == 4 ? MPI_UINT32_T : MPI_UINT64_T;
}

void SumOverRanks(MpiWorld& world, const NDArray& array) {
  constexpr int64_t kMostElements = std::numeric_limits<int>::max() / 8;
  const BlockingExchange exchange("allreduce", array.size_bytes(), array.size_bytes());
  const auto owner = std::make_shared<NDArray>(array);
  for (int64_t begin = 0; begin < array.size(); begin += kMostElements) {
    world.Sum({owner, array.bytes() + begin * SizeOf(array.dtype())},
              static_cast<int>(std::min(kMostElements, array.size() - begin)),
              MpiTypeOf(array.dtype()));
  }
}

// Debian's Open MPI cannot read a GPU's memory, so the sums are taken on the host.
class MpiCollective final : public Collective {
 public:
  explicit MpiCollective(const std::shared_ptr<Peers>& peers)
      : world_(std::dynamic_pointer_cast<MpiWorld>(peers)) {}

  int64_t bucket_bytes() const override { return kHostBucketBytes; }
  void UseDevices(const std::vector<Context>& /*devices*/) override {}

  void QueueSum(const std::vector<NDArray>& arrays) override {
    Task task{.reads = {order_}, .writes = {order_}, .lane = Lane::kCommunicate};
    std::vector<NDArray> terms;
    for (const NDArray& array : arrays) {
      const Context place = PlaceNear(Context::Cpu(), array.ctx());
      terms.push_back(place == array.ctx()
                          ? array
                          : NDArray(array.shape(), place, array.dtype(), array.engine()));
      array.CopyTo(terms.back());
      task.reads.push_back(terms.back().var());
    }
    const NDArray total = terms[0];
    task.writes.push_back(total.var());
    total.engine().Push(std::move(task), [terms, world = world_](const RunContext& run) {
      SumArrays(run, terms, terms[0]);
      if (world) SumOverRanks(*world, terms[0]);
    });
    for (const NDArray& array : arrays) total.CopyTo(array);
  }

 private:
  std::shared_ptr<MpiWorld> world_;  // Null for a lone worker.
  Var order_;
};

std::unique_ptr<Collective> MakeMpiCollective(const std::shared_ptr<Peers>& peers) {
  return std::make_unique<MpiCollective>(peers);
}

}  // namespace

std::unique_ptr<StoreBase> MakeMpiStore(const std::string& type, const GradientRules& /*rules*/) {
  return MakeAllreduceStore(type, JoinForMpi(), MakeMpiCollective);
}

}  // namespace shoal
