#!/usr/bin/env python3
"""Measures what snapshots cost, and how long a kill stops training beside torchrun's restart.

Both sides train resnet18 with Adam on 2 workers. Each turn runs every side once.
"""

import argparse
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from figures import spread
from processes import BENCH, BIN, descendants, variables

SHOAL = str(BIN / "shoal")
DEFAULT_INTERVAL_SECONDS = 20


def shoal_job(batch_size: int, flags: str) -> list[str]:
    launch = [SHOAL, "launch", "-n", "2", "-s", "1", "--max-restarts", "1", "--", SHOAL, "train"]
    model = "--network resnet18 --dataset synthetic --optimizer adam --lr 0.0001"
    return [*launch, *f"{model} --batch-size {batch_size} {flags}".split()]


def time_step(batch_size: int, steps: int, flags: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        flags += f" --max-steps {steps + 2} --untimed-steps 2 --report report.json"
        subprocess.run(shoal_job(batch_size, flags), cwd=folder, check=True, capture_output=True)
        report = json.loads(Path(folder, "report.json").read_text())
    return float(2 * batch_size / report["samples_per_second"])


def time_restart(command: list[str], victim: dict[str, str]) -> float:
    """From SIGKILL of the process with those variables to the end of the next step."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    pipe, merged = subprocess.PIPE, subprocess.STDOUT
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=pipe, stderr=merged) as job,
    ):
        try:
            assert job.stdout
            next(line for line in job.stdout if b"committed" in line)
            # Just after a step, so that no line of the old run is still to come.
            last = next(line for line in job.stdout if b", step " in line)
            for pid in list(descendants(job.pid)):
                if victim.items() <= variables(pid).items():
                    os.kill(pid, signal.SIGKILL)
            start = time.monotonic()
            worker = last[: last.index(b"]") + 1] if last.startswith(b"[") else b""
            next(line for line in job.stdout if line.startswith(worker) and b", step " in line)
            return time.monotonic() - start
        finally:
            job.send_signal(signal.SIGINT)
            job.communicate()


def measure_cost(options: argparse.Namespace) -> None:
    size, steps = options.batch_size, options.steps
    ratios, costs = [], []
    for turn in range(options.turns):
        sides = ["--snapshot-dir kept", ""]
        # Each goes first in turn, since the disk may still be busy with the last turn's snapshots.
        times = {flags: time_step(size, steps, flags) for flags in sides[:: -1 if turn % 2 else 1]}
        default, plain = (times[flags] for flags in sides)
        # The machine's noise can hide a cost of a few percent, but not this one.
        often = time_step(size, steps // 4, "--snapshot-dir kept --snapshot-steps 1")
        ratios.append(plain / default)
        costs.append(often - plain)
    print(f"throughput with snapshots at the default interval, over none: {spread(ratios)}")
    shares = [100 * cost / DEFAULT_INTERVAL_SECONDS for cost in costs]
    print(f"one snapshot costs {spread(costs)} s, or {spread(shares, 1)}% of that interval")


def measure_restart(options: argparse.Namespace) -> None:
    ours = shoal_job(options.batch_size, "--snapshot-dir kept --snapshot-steps 5 --disp-batches 1")
    theirs = [options.torch_python, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    theirs += ["--max-restarts=1", "--master-addr=127.0.0.1", "--master-port=29431"]
    theirs += [str(BENCH / "torch_resumable.py"), "checkpoint", str(options.batch_size)]
    turns = [
        (
            time_restart(ours, {"DMLC_ROLE": "worker", "DMLC_TASK_ID": "1"}),
            time_restart(theirs, {"RANK": "1"}),
        )
        for _ in range(options.turns)
    ]
    print(f"from a kill to the end of the next step: Shoal {spread([a for a, _ in turns])} s,")
    print(f"torchrun {spread([b for _, b in turns])} s, ratio {spread([b / a for a, b in turns])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", required=True, help="has torch")
    parser.add_argument("--batch-size", type=int, default=8, help="of each worker")
    parser.add_argument("--steps", type=int, default=48, help="enough for two snapshots")
    parser.add_argument("--turns", type=int, default=6)
    options = parser.parse_args()
    measure_restart(options)
    measure_cost(options)


if __name__ == "__main__":
    main()
