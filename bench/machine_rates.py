"""The rates that bound a row of bench/run: machine_rates.py ROW.

For each line of stdin, it prints the FLOP/s of the fastest matrix product and the bytes/s of a
copy that is too large for the caches.
"""

import sys
import time
from collections.abc import Callable

import torch
from peer import answer
from rows import ROW_BY_NAME, Row

COPY_BYTES = 2**28
TRIES = 4


def best_seconds(work: Callable[[], object], row: Row) -> float:
    seconds = []
    for _ in range(TRIES):
        start = time.perf_counter()
        work()
        if row.gpu:
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main(row: Row) -> None:
    device, side = ("cuda", 8192) if row.gpu else ("cpu", 1536)
    torch.backends.cuda.matmul.allow_tf32 = True  # As convolutions may, on both sides.
    dtype = torch.bfloat16 if row.dtype == "bf16" else torch.float32
    left, right, out = torch.randn(3, side, side, device=device, dtype=dtype)
    products: list[Callable[[], object]] = [lambda: torch.mm(left, right, out=out)]
    if not row.gpu:
        # Which of MKL, oneDNN and NumPy's OpenBLAS is fastest depends on the processor.
        blocked = left.to_mkldnn(), right.to_mkldnn()
        products.append(lambda: torch.nn.functional.linear(*blocked))
        products.append(lambda: left.numpy() @ right.numpy())
    source, copy = torch.ones(2, COPY_BYTES // 4, device=device)
    for _ in sys.stdin:
        copied = COPY_BYTES / best_seconds(lambda: copy.copy_(source), row)
        flops = 2 * side**3 / min(best_seconds(product, row) for product in products)
        time.sleep(0.2)  # OpenBLAS's threads spin on, and would slow the next side.
        answer(flops_per_second=flops, bytes_per_second=copied)


if __name__ == "__main__":
    main(ROW_BY_NAME[sys.argv[1]])
