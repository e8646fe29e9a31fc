// By default OpenMP's threads spin for milliseconds at each barrier, so any other use of their
// cores slows training many times. It reads the variable only as it loads, which is before any code
// of libshoal.so runs. So this is a library of its own, which the loader starts earlier.
#include <stdlib.h>

__attribute__((constructor)) static void AskForShortSpins(void) {
  if (getenv("OMP_WAIT_POLICY") == NULL) setenv("GOMP_SPINCOUNT", "3000", /*overwrite=*/0);
}
