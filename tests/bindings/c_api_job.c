// A program in C for every role of a job. Its words choose how it sets the job up and how it ends.
#include <mxnet/c_predict_api.h>
#include <nnvm/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char** words;

static bool Has(const char* word) {
  for (char** given = words; *given != NULL; ++given) {
    if (strcmp(*given, word) == 0) return true;
  }
  return false;
}

static void Check(int status) {
  if (status == 0) return;
  fprintf(stderr, "%s\n", MXGetLastError());
  exit(1);
}

static NDArrayHandle Pair(float first, float second) {
  const uint32_t size = 2;
  const float values[] = {first, second};
  NDArrayHandle array;
  Check(MXNDArrayCreate(&size, 1, 1, 0, 0, &array));
  Check(MXNDArraySyncCopyFromCPU(array, values, size));
  return array;
}

static void Descend(int key, NDArrayHandle sum, NDArrayHandle stored, void* rate) {
  const char* setting = "lr";
  const char* value = rate;
  NDArrayHandle inputs[] = {stored, sum};
  NDArrayHandle* outputs = &stored;
  int count = 1;
  OpHandle update;
  if (key != 7) abort();
  Check(NNGetOpHandle("sgd_update", &update));
  Check(MXImperativeInvoke(update, 2, inputs, &count, &outputs, 1, &setting, &value));
  Check(MXNDArrayFree(sum));
  Check(MXNDArrayFree(stored));
}

static void Shut(void) { Check(MXNotifyShutdown()); }

// Two steps at the rate 0.5, or with "resend" the second at 0.25.
static int Work(KVStoreHandle store) {
  const int key = 7;
  int rank;
  Check(MXKVStoreGetRank(store, &rank));
  NDArrayHandle weight = Pair(10 + rank, 20 + rank);
  NDArrayHandle gradient = Pair(1 + rank, -4);
  if (Has("compress")) {
    const char* keys[] = {"type", "threshold"};
    const char* values[] = {"2bit", "3"};
    Check(MXKVStoreSetGradientCompression(store, 2, keys, values));
  }
  Check(MXKVStoreInit(store, 1, &key, &weight));
  const bool sends = !Has("updater") && (rank == 0 || !Has("rank0"));
  if (Has("updater")) Check(MXKVStoreSetUpdater(store, Descend, "0.5"));
  if (sends) Check(MXKVStoreSendCommmandToServers(store, 0, "lr=0.5f\nopt_type=ccsgd\nwd=0.f"));
  Check(MXKVStorePush(store, 1, &key, &gradient, 0));
  if (Has("fail") && rank == 1) return 3;
  if (Has("resend") && sends)
    Check(MXKVStoreSendCommmandToServers(store, 0, "opt_type=sgd\nlr=0.25"));
  if (Has("barrier")) Check(MXKVStoreBarrier(store));
  Check(MXKVStorePushPull(store, 1, &key, 1, &key, &gradient, &weight, 0));
  if (Has("barrier")) Check(MXKVStoreBarrier(store));
  if (Has("barrier")) Check(MXKVStorePull(store, 1, &key, &weight, 0));
  float values[2];
  Check(MXNDArraySyncCopyToCPU(weight, values, 2));
  printf("weights %g %g\n", values[0], values[1]);
  if (Has("barrier")) Check(MXKVStoreBarrier(store));
  Check(MXKVStorePush(store, 1, &key, &gradient, 0));  // Still on its way at the end.
  return 0;
}

int main(int argc, char** argv) {
  words = argv + (argc > 0);
  if (Has("atexit")) atexit(Shut);
  KVStoreHandle store;
  int is_worker;
  Check(MXKVStoreCreate(Has("async") ? "dist_async" : "dist_sync", &store));
  Check(MXKVStoreIsWorkerNode(&is_worker));
  if (!is_worker) Check(MXKVStoreRunServer(store, NULL, NULL));
  const int status = is_worker ? Work(store) : 0;
  if (Has("shutdown")) Shut();
  if (Has("free")) Check(MXKVStoreFree(store));
  return status;
}
