#pragma once

// MXNet 1.9's C++ interface, on Shoal. It needs C++11, and every failure throws dmlc::Error.

// Programs count on getting these from here.
#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <numeric>
#include <random>
#include <set>

#include "mxnet-cpp/contrib.h"
#include "mxnet-cpp/executor.h"
#include "mxnet-cpp/initializer.h"
#include "mxnet-cpp/io.h"
#include "mxnet-cpp/kvstore.h"
#include "mxnet-cpp/metric.h"
#include "mxnet-cpp/monitor.h"
#include "mxnet-cpp/ndarray.h"
#include "mxnet-cpp/op.h"
#include "mxnet-cpp/op_suppl.h"
#include "mxnet-cpp/operator.h"
#include "mxnet-cpp/optimizer.h"
#include "mxnet-cpp/symbol.h"
