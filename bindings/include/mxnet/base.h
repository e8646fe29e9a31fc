#pragma once

#include "dmlc/logging.h"
#include "dmlc/optional.h"
#include "mxnet/tuple.h"

// The release of MXNet whose interfaces these headers have.
#define MXNET_MAJOR 1
#define MXNET_MINOR 9
#define MXNET_PATCH 1
#define MXNET_MAKE_VERSION(major, minor, patch) (10000 * (major) + 100 * (minor) + (patch))
#define MXNET_VERSION MXNET_MAKE_VERSION(MXNET_MAJOR, MXNET_MINOR, MXNET_PATCH)
