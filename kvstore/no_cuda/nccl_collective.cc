#include <shoal/engine/error.h>

#include "kvstore/collective.h"

namespace shoal {

std::unique_ptr<Collective> MakeNcclCollective(const std::shared_ptr<Peers>& /*peers*/) {
  Fail("kvstore 'nccl' needs a build of Shoal with CUDA support; configure it with ",
       "-DSHOAL_CUDA=ON, or use 'mpi' or 'dist_sync'");
}

}  // namespace shoal
