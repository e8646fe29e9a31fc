#pragma once

#include <string>

// MUNGE is the service by which a Slurm cluster's hosts vouch for their users to each other.
namespace shoal {

// A credential that holds `bytes`, and that only this user can open. Throws if munged
// does not answer.
std::string SignForOwnUser(const std::string& bytes);
// Throws, saying why, unless this user has signed it, lately, and nobody here has opened it yet.
std::string OpenFromOwnUser(const std::string& credential);

}  // namespace shoal
