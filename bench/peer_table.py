"""table_rounds for MXNet: peer_table.py FOLDER/ ROWS, with the DMLC_* variables.

peer_table.py FOLDER/ ROWS WORKERS DRAWS writes the input instead: batches of so many draws from
Zipf's law, without repeats, and the order in which endless draws would first bring each id. It
prints how many ids are left in a batch.
"""

import sys
import time

import numpy as np

WIDTH = 16
STEPS = 110
UNTIMED_STEPS = 10
ZIPF_EXPONENT = 1.05


def write_batches(folder: str, rows: int, workers: int, size: int) -> None:
    random = np.random.default_rng(1)
    rates = np.arange(1, rows + 1) ** -ZIPF_EXPONENT
    shares = np.cumsum(rates)
    # MXNet gives each server a range of rows, so the common ones must not be neighbours.
    ids = random.permutation(rows)
    batches = np.full((workers * STEPS, size), -1, "int64")
    for batch in batches:
        drawn = np.unique(ids[np.searchsorted(shares, random.random(size) * shares[-1])])
        batch[: len(drawn)] = drawn
    np.save(folder + "order.npy", ids[np.argsort(random.exponential(1 / rates))])
    np.save(folder + "ids.npy", batches.reshape(workers, STEPS, size))
    print((batches >= 0).sum() / len(batches))


def run(folder: str, rows: int) -> None:
    import mxnet  # In a scheduler or a server, this serves and exits.

    store = mxnet.kv.create("dist_sync")
    shape = (rows, WIDTH)
    store.init(0, mxnet.nd.full(shape, 0.001).tostype("row_sparse"))
    store.set_optimizer(mxnet.optimizer.AdaGrad(learning_rate=0.01))
    batches = np.load(folder + "ids.npy")[store.rank]
    ids = [mxnet.nd.array(one[one >= 0], dtype="int64") for one in batches]
    gradients = [
        mxnet.nd.sparse.row_sparse_array((mxnet.nd.ones((one.size, WIDTH)), one), shape=shape)
        for one in ids
    ]
    pulled = mxnet.nd.sparse.zeros("row_sparse", shape)
    mxnet.nd.waitall()
    start = 0.0
    for step, gradient in enumerate(gradients):
        if step == UNTIMED_STEPS:
            start = time.perf_counter()
        store.push(0, gradient)
        store.row_sparse_pull(0, out=pulled, row_ids=ids[(step + 1) % len(ids)])
        pulled.wait_to_read()
    print((time.perf_counter() - start) / (len(ids) - UNTIMED_STEPS))
    assert pulled.data.asnumpy().max() < 0, "a row has had no update"


if __name__ == "__main__":
    if len(sys.argv) > 3:
        write_batches(sys.argv[1], *map(int, sys.argv[2:]))
    else:
        run(sys.argv[1], int(sys.argv[2]))
