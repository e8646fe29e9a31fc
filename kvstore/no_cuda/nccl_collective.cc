#include <shoal/engine/error.h>

#include "kvstore/backends.h"
#include "kvstore/collective.h"

namespace shoal {
namespace {

std::unique_ptr<Collective> MakeNcclCollective(const std::shared_ptr<Peers>& /*peers*/) {
  Fail("kvstore 'nccl' needs a build of Shoal with CUDA support; configure it with ",
       "-DSHOAL_CUDA=ON, or use 'mpi' or 'dist_sync'");
}

}  // namespace

std::unique_ptr<StoreBase> MakeNcclStore(const std::string& type, const GradientRules& /*rules*/) {
  return MakeAllreduceStore(type, JoinForNccl(), MakeNcclCollective);
}

}  // namespace shoal
