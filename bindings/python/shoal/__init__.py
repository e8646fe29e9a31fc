"""Shoal trains neural networks across processes, GPUs and machines."""

import os as _os

# By default OpenMP's threads spin for milliseconds at each barrier, so any other use of their cores
# slows training many times. It reads the variable only as it loads.
if "OMP_WAIT_POLICY" not in _os.environ:
    _os.environ.setdefault("GOMP_SPINCOUNT", "3000")

import shoal.nd as nd
import shoal.sym as sym
from shoal import autograd, deferred
from shoal._core import Error, PeerError, UsageError, __version__
from shoal._data import Batch, Dataset, open_data
from shoal._executor import Executor
from shoal._kvstore import KVStore, Snapshots
from shoal._ndarray import NDArray, array, from_dlpack, gpu_count, seed, wait_all, zeros
from shoal._symbol import Symbol
from shoal._train import Report, Step, TimeShares, train
from shoal._weights import Updater, initialize, load_params, save_params

__all__ = [
    "Batch",
    "Dataset",
    "Error",
    "Executor",
    "KVStore",
    "NDArray",
    "PeerError",
    "Report",
    "Snapshots",
    "Step",
    "Symbol",
    "TimeShares",
    "Updater",
    "UsageError",
    "__version__",
    "array",
    "autograd",
    "deferred",
    "from_dlpack",
    "gpu_count",
    "initialize",
    "load_params",
    "nd",
    "open_data",
    "save_params",
    "seed",
    "sym",
    "train",
    "wait_all",
    "zeros",
]
