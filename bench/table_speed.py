#!/usr/bin/env python3
"""Measures tables of 16 floats under AdaGrad, in jobs on loopback.

zipf: rows/s with 2 workers and 2 servers, beside MXNet's row_sparse keys.
size: memory, step time and traffic of a huge table on 4 servers, beside one a tenth as large.
"""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

from figures import spread
from job import Job, on_own_core
from processes import BENCH, BIN, memory_bytes

SERVE = [str(BIN / "shoal"), "serve"]
ROW_BYTES = 2 * 16 * 4  # The value, and AdaGrad's state.
ZIPF_ROWS = 10_000_000
STEPS = 100  # That table_rounds makes for each line.


def start(worker: list[str], server: list[str], shape: tuple[int, int], **given: str) -> Job:
    """Its processes run until the workers' stdin is closed."""
    return Job(
        worker,
        server,
        workers=shape[0],
        servers=shape[1],
        place=on_own_core,  # Left to itself, the kernel often wakes two servers on one core.
        variables={"OMP_NUM_THREADS": "1", **given},
    )


def time_step(job: Job, ids: int) -> float:
    job.tell(ids)
    return float(job.read())


def time_job(worker: list[str], server: list[str]) -> float:
    job = start(worker, server, (2, 2))
    seconds = float(job.read())
    job.finish()
    return seconds


def compare_on_zipf(mxnet_python: str, turns: int) -> None:
    print("| Draws in a batch | Rows | Rows/s | MXNet's | Ratio |\n|---|---|---|---|---|")
    for draws in 4096, 16384, 65536:
        with tempfile.TemporaryDirectory() as folder:
            peer = [mxnet_python, str(BENCH / "peer_table.py"), f"{folder}/", str(ZIPF_ROWS)]
            rows = float(subprocess.check_output([*peer, "2", str(draws)]))
            own = [str(BIN / "table_rounds"), f"{folder}/"]
            times = [(time_job(own, SERVE), time_job(peer, peer)) for _ in range(turns)]
        ours, theirs = (2 * rows / statistics.median(side) for side in zip(*times, strict=True))
        ratio = spread([other / one for one, other in times])
        print(f"| {draws:,} | {rows:,.0f} | {ours:,.0f} | {theirs:,.0f} | {ratio} |", flush=True)


def loopback_bytes() -> int:
    return int(Path("/proc/net/dev").read_text().split("lo:")[1].split()[0])


def compare_sizes(rows: int, turns: int) -> None:
    jobs = {}
    for count in rows // 10, rows:
        # Without shared memory, loopback carries every byte.
        command = [str(BIN / "table_rounds"), str(count)]
        jobs[count] = start(command, SERVE, (1, 4), SHOAL_SHARED_MEMORY="0")
        assert float(jobs[count].read()) == count
    times = [[time_step(job, 65536) for job in jobs.values()] for _ in range(turns)]
    print("| Rows | Servers' peak, GB | Over rows and state | ms of a step | Bytes for an id |")
    print("|---|---|---|---|---|")
    for (count, job), own in zip(jobs.items(), zip(*times, strict=True), strict=True):
        traffic = []
        for ids in 6554, 65536:
            before = loopback_bytes()
            time_step(job, ids)
            traffic.append(f"{(loopback_bytes() - before) / STEPS / ids:.0f} of {ids:,}")
        peak = sum(memory_bytes(server.pid) for server in job.servers)
        memory = f"{peak / 1e9:.2f} | {peak / count / ROW_BYTES:.2f}"
        ms = 1000 * statistics.median(own)
        print(f"| {count:,} | {memory} | {ms:.1f} | {', '.join(traffic)} |")
        job.finish()
    print(f"\nA step takes {spread([large / small for small, large in times])} times as long.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["zipf", "size"])
    parser.add_argument("--mxnet-python", default="python3", help="has mxnet 1.9.1")
    parser.add_argument("--rows", type=int, default=100_000_000, help="of the huge table")
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    if options.case == "zipf":
        compare_on_zipf(options.mxnet_python, options.turns)
    else:
        compare_sizes(options.rows, options.turns)


if __name__ == "__main__":
    main()
