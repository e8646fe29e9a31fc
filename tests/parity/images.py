"""Reads shoal.rec with MXNet, and writes its records again as mxnet.rec.

The arguments are cases for ImageRecordIter, each a dict. Case i gives data-i.npy and labels-i.npy.
"""

import ast
import sys

import mxnet as mx
import numpy as np

ours = mx.recordio.MXIndexedRecordIO("shoal.idx", "shoal.rec", "r")
theirs = mx.recordio.MXIndexedRecordIO("mxnet.idx", "mxnet.rec", "w")
for key in ours.keys:
    header, image = mx.recordio.unpack(ours.read_idx(key))
    theirs.write_idx(key, mx.recordio.pack(mx.recordio.IRHeader(0, header.label, key, 0), image))
theirs.close()

for number, case in enumerate(sys.argv[1:]):
    settings = ast.literal_eval(case)
    batch = mx.io.ImageRecordIter(
        path_imgrec="shoal.rec", batch_size=len(ours.keys), preprocess_threads=1, **settings
    ).next()
    np.save(f"data-{number}.npy", batch.data[0].asnumpy())
    np.save(f"labels-{number}.npy", batch.label[0].asnumpy())
