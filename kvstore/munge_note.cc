#include "kvstore/munge_note.h"

#include <munge.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

#include <shoal/engine/error.h>

namespace shoal {

std::string SignForOwnUser(const std::string& bytes) {
  const std::unique_ptr<munge_ctx, void (*)(munge_ctx_t)> options(munge_ctx_create(),
                                                                  munge_ctx_destroy);
  char* credential = nullptr;
  munge_err_t status = munge_ctx_set(options.get(), MUNGE_OPT_UID_RESTRICTION, geteuid());
  if (status == EMUNGE_SUCCESS) {
    status = munge_encode(&credential, options.get(), bytes.data(), static_cast<int>(bytes.size()));
  }
  const std::unique_ptr<void, void (*)(void*)> owner(credential, std::free);
  Require(status == EMUNGE_SUCCESS,
          "srun's tasks share the job's key through MUNGE, which says: ", munge_strerror(status),
          "; use 'srun --mpi=pmix', or make a key with 'shoal keygen FILE' ",
          "and set SHOAL_KEY_FILE=FILE");
  return credential;
}

std::string OpenFromOwnUser(const std::string& credential) {
  void* bytes = nullptr;
  int size = 0;
  uid_t signer = 0;
  const munge_err_t status =
      munge_decode(credential.c_str(), nullptr, &bytes, &size, &signer, nullptr);
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  Require(status == EMUNGE_SUCCESS, "MUNGE says: ", munge_strerror(status));
  Require(signer == geteuid(), "it is signed by user ", signer);
  return {static_cast<const char*>(bytes), static_cast<size_t>(size)};
}

}  // namespace shoal
