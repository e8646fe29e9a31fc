#pragma once

#include <memory>
#include <string>

#include "kvstore/origin.h"
#include "kvstore/seat.h"

// How the ranks of mpirun or srun learn where their scheduler will listen, and the job's key.
namespace shoal {

class MpiWorld;

// `job` has the settings, size and rank, and the key if the user has given one. These block, and
// complete it; rank 0's may get a listen_fd. They start neither scheduler nor servers.
std::unique_ptr<Seat> MeetThroughMpi(const Origin& origin, JobConfig job);
std::unique_ptr<Seat> MeetThroughSlurm(const Origin& origin, JobConfig job);

// The address of rank 0's host that suits the others best. Every rank calls it.
std::string AgreeOnRootAddress(MpiWorld& world, const Origin& origin);

// The first name of a Slurm host list: "gpu07" for "gpu[07-09,12],cpu1".
std::string FirstHost(const std::string& list);

}  // namespace shoal
