#include "kvstore/store_types.h"

#include <fmt/format.h>

#include <algorithm>

#include <shoal/engine/error.h>

#include "engine/text.h"
#include "kvstore/backends.h"
#include "net/compression.h"

namespace shoal {
namespace {

bool SumsBy(const std::string& type, Summing summing) {
  const StoreBackend* backend = FindBackend(type);
  return backend != nullptr && backend->summing == summing;
}

bool Compresses(const StoreOptions& options) {
  return protocol::Compression::Parse(options.compression).codec != protocol::Codec::kNone;
}

StoreChoice ChooseServers(const StoreOptions& options, const std::string& reason) {
  const bool devices = options.num_gpus > 1;
  return {StrCat("dist", devices ? "_device" : "", options.staleness ? "_async" : "_sync"),
          reason + (devices ? ", and each worker has several GPUs to sum on" : "")};
}

}  // namespace

const StoreBackend* FindBackend(std::string_view type) {
  const auto* found = std::ranges::find(kStoreBackends, type, &StoreBackend::type);
  return found == kStoreBackends.end() ? nullptr : found;
}

std::vector<std::string> ListStoreTypes() {
  std::vector<std::string> types = {"auto"};
  for (const StoreBackend& backend : kStoreBackends) types.emplace_back(backend.type);
  return types;
}

// MXNet matches by substring. It takes any other name as "local", which would let a misspelling
// make every worker train alone, so here such a name stays as it is.
std::string CanonicalStoreType(const std::string& type) {
  std::string lower = ToLower(type);
  if (FindBackend(lower) != nullptr) return lower;
  const auto has = [&lower](const char* part) { return lower.find(part) != std::string::npos; };
  if (has("dist")) {
    return StrCat("dist", has("device") ? "_device" : "", has("_async") ? "_async" : "_sync");
  }
  for (const char* word : {"nccl", "device", "local"}) {
    if (has(word)) return word;
  }
  return lower;
}

bool StaysInProcess(const std::string& type) { return SumsBy(type, Summing::kInProcess); }

bool UsesServers(const std::string& type) { return SumsBy(type, Summing::kOnServers); }

bool IsAsynchronous(const std::string& type) { return type.ends_with("_async"); }

void CheckStoreOptions(const std::string& type, const StoreOptions& options) {
  const std::vector<std::string> types = ListStoreTypes();
  Require(std::ranges::count(types, type) > 0, "kvstore type '", type,
          "' is not supported; use one of: ", fmt::format("{}", fmt::join(types, ", ")));
  Require(options.staleness.value_or(0) >= 0, "kvstore: the staleness is ",
          options.staleness.value_or(0), "; expected 0 or more");
  const bool compresses = Compresses(options);
  if (type == "auto") return;
  Require(!options.staleness || IsAsynchronous(type), "kvstore '", type,
          "' is synchronous, so no worker ever leads; for a staleness, use dist_async");
  Require(!compresses || UsesServers(type), "kvstore '", type, "' cannot compress: ",
          StaysInProcess(type) ? "it sends nothing over a network"
                               : "an allreduce adds up values on their way",
          "; use dist_sync or dist_async");
}

StoreChoice ChooseStore(const Origin& origin, const StoreOptions& options) {
  if (options.staleness) return ChooseServers(options, "a staleness needs servers");
  if (Compresses(options)) return ChooseServers(options, "compression needs servers");
  if (origin.starter.empty() || (origin.num_workers == 1 && origin.num_servers == 0)) {
    if (options.num_gpus > 1) return {"device", "this worker is alone and has several GPUs"};
    return {"local", "this worker is alone"};
  }
  if (origin.num_servers > 0) return ChooseServers(options, "the job has servers");
  const std::string start = origin.starter + " started workers and no servers, and ";
  if (options.num_gpus > 0) return {"nccl", start + "they have GPUs"};
  if (origin.has_mpi) return {"mpi", start + "they have MPI but no GPUs"};
  return ChooseServers(options, start + "they have neither GPUs nor MPI");
}

}  // namespace shoal
