#pragma once

namespace shoal::launch {

// The flags of `shoal serve`, by their names. The rest comes from the environment.
struct ServeOptions {
  bool announce_joins = false;  // The scheduler prints a Notice for each worker that comes.
};

// Runs the scheduler or the server that DMLC_ROLE names, until the job ends. Throws if it fails.
void Serve(const ServeOptions& options);

}  // namespace shoal::launch
