"""round_speed for the peers: peer_round.py mxnet|gloo ROUNDS SIZE..., with the DMLC_* variables."""

import os
import statistics
import sys
import time
from collections.abc import Callable

UNTIMED_ROUNDS = 2
RANK = int(os.environ.get("DMLC_TASK_ID", "0"))
WORKERS = int(os.environ["DMLC_NUM_WORKER"])


def time_rounds(rounds: int, run: Callable[[], None]) -> None:
    seconds = []
    for _ in range(UNTIMED_ROUNDS + rounds):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    if RANK == 0:
        print(statistics.median(seconds[UNTIMED_ROUNDS:]))


def run_mxnet(rounds: int, sizes: list[int]) -> None:
    import mxnet  # In a scheduler or a server, this serves and exits.

    store = mxnet.kv.create("dist_sync")
    gradients = [mxnet.nd.ones(size) for size in sizes]
    outputs = [mxnet.nd.zeros(size) for size in sizes]
    store.init(list(range(len(sizes))), gradients)

    def run() -> None:
        for key, (gradient, output) in enumerate(zip(gradients, outputs, strict=True)):
            store.pushpull(key, gradient, out=output, priority=-key)
        mxnet.nd.waitall()

    time_rounds(rounds, run)
    for gradient in gradients:
        gradient[:] = 1  # pushpull leaves the sum in it.
    run()
    assert all((output.asnumpy() == WORKERS).all() for output in outputs)


def run_gloo(rounds: int, sizes: list[int]) -> None:
    import torch
    import torch.distributed as dist

    root = f"tcp://{os.environ['DMLC_PS_ROOT_URI']}:{os.environ['DMLC_PS_ROOT_PORT']}"
    dist.init_process_group("gloo", init_method=root, rank=RANK, world_size=WORKERS)
    # In place, and in the 25 MiB buckets of DistributedDataParallel.
    buckets = torch.zeros(sum(sizes)).split(25 * 2**18)

    def run() -> None:
        for work in [dist.all_reduce(bucket, async_op=True) for bucket in buckets]:
            work.wait()

    time_rounds(rounds, run)
    dist.destroy_process_group()


if __name__ == "__main__":
    peer = {"mxnet": run_mxnet, "gloo": run_gloo}[sys.argv[1]]
    peer(int(sys.argv[2]), [int(size) for size in sys.argv[3:]])
