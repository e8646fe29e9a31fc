#!/usr/bin/env python3
"""Trains the built-in networks with Shoal, PyTorch and MXNet in turn, and prints the ratios.

Each round runs every side once, in a process of its own. A ratio is the median of the rounds'
ratios, so that a slow spell of the machine falls on both sides.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from figures import spread

BENCH = Path(__file__).resolve().parent
SHAKESPEARE = BENCH.parent.parent / "shared/data/text/tinyshakespeare.txt"
TEXT_NETWORKS = ("lstm", "gpt")
Result = dict[str, Any]


@dataclass(frozen=True)
class Case:
    network: str
    batch_size: int
    steps: int
    untimed_steps: int
    dtype: str = "fp32"
    lr: float = 0.01

    def flags(self) -> list[str]:
        """Those that both sides take."""
        return [
            f"--network={self.network}",
            f"--batch-size={self.batch_size}",
            f"--max-steps={self.untimed_steps + self.steps}",
            f"--untimed-steps={self.untimed_steps}",
            f"--lr={self.lr}",
        ]


CPU_CASES = [
    Case("mlp", 128, 1500, 100),
    Case("lenet", 128, 300, 30),
    Case("resnet18", 16, 8, 2),
    Case("lstm", 32, 100, 10),
    Case("gpt", 16, 150, 15, lr=0.003),
]
GPU_CASES = [
    Case("lenet", 128, 5000, 100),
    Case("resnet50", 32, 200, 20, "bf16"),
    Case("resnet50", 256, 40, 10, "bf16"),
]


def run(command: list[str], threads: int) -> str:
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


def run_shoal(case: Case, options: argparse.Namespace) -> Result:
    samples = case.batch_size * (case.untimed_steps + case.steps)
    command = [options.shoal, "train", *case.flags()]
    if case.network in TEXT_NETWORKS:
        # One bucket gives every batch the shape of PyTorch's. A sample is then a character.
        command += [f"--data-train={options.text}", "--num-buckets=1"]
    else:
        command += ["--dataset=synthetic", f"--num-examples={samples}"]
    if options.gpu:
        command += ["--gpus=0", f"--dtype={case.dtype}"]
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        run([*command, f"--report={report}"], options.threads)
        result: Result = json.loads(report.read_text())
    return result


def run_torch(case: Case, mode: str, options: argparse.Namespace) -> Result:
    command = [options.torch_python, str(BENCH / "torch_train.py"), *case.flags()]
    command += [f"--mode={mode}", f"--dtype={case.dtype}"]
    command += [f"--device={'cuda' if options.gpu else 'cpu'}"]
    result: Result = json.loads(run(command, options.threads))
    return result


def run_mxnet(case: Case, options: argparse.Namespace) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        save = [options.shoal, "train", f"--network={case.network}", "--dataset=synthetic"]
        save += ["--num-examples=2", "--num-epochs=1", f"--model-prefix={folder}/net"]
        run(save, options.threads)
        command = [options.mxnet_python, str(BENCH / "mxnet_train.py"), *case.flags()]
        command += [f"--symbol={folder}/net-symbol.json"]
        result: Result = json.loads(run(command, options.threads))
    return result


def peers_of(case: Case, options: argparse.Namespace) -> dict[str, Callable[[], Result]]:
    """By a name with {} for the version."""
    peers: dict[str, Callable[[], Result]] = {}
    if options.torch_python:
        for mode in options.modes:
            peers[f"PyTorch {{}} {mode}"] = partial(run_torch, case, mode, options)
    if options.mxnet_python and not options.gpu and case.network not in TEXT_NETWORKS:
        peers["MXNet {}"] = partial(run_mxnet, case, options)
    return peers


def compare(ours: list[Result], theirs: list[Result], field: str, unit: float) -> str:
    """Three cells: both medians, and the median ratio with its range."""
    ratios = [a[field] / b[field] for a, b in zip(ours, theirs, strict=True)]
    medians = [statistics.median(each[field] for each in side) / unit for side in (ours, theirs)]
    cells = [f"{value:,.{0 if value >= 100 else 1}f}" for value in medians]
    return " | ".join([*cells, spread(ratios)])


def measure(case: Case, options: argparse.Namespace) -> None:
    ours: list[Result] = []
    peers = peers_of(case, options)
    theirs: dict[str, list[Result]] = {name: [] for name in peers}
    for _ in range(options.rounds if peers else 0):
        ours.append(run_shoal(case, options))
        for name, results in theirs.items():
            results.append(peers[name]())
    memory = "peak_gpu_memory_bytes" if options.gpu else "peak_memory_bytes"
    for name, results in theirs.items():
        print(
            f"| {case.network}, batch {case.batch_size}, {case.dtype}",
            name.format(results[0]["version"]),
            compare(ours, results, "samples_per_second", 1),
            compare(ours, results, memory, 2**20),
            f"{results[0]['imported_memory_bytes'] / 2**20:,.0f} |",
            sep=" | ",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", help="by default, all")
    parser.add_argument("--torch-python", help="has torch and torchvision")
    parser.add_argument("--mxnet-python", help="has mxnet")
    parser.add_argument("--shoal", default=str(BENCH.parent / "build/bin/shoal"))
    parser.add_argument("--text", default=str(SHAKESPEARE), help="what lstm and gpt train on")
    parser.add_argument("--gpu", action="store_true", help="train on GPU 0")
    parser.add_argument("--modes", nargs="+", choices=["eager", "graphed", "compiled"])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if not options.torch_python and not options.mxnet_python:
        parser.error("give --torch-python, --mxnet-python or both")
    options.modes = options.modes or ["eager", *(["graphed", "compiled"] if options.gpu else [])]
    cases = GPU_CASES if options.gpu else CPU_CASES
    if unknown := set(options.networks) - {case.network for case in cases}:
        parser.error(f"there is no case for {', '.join(sorted(unknown))}")

    print("| Case | Peer | Shoal samples/s | Peer samples/s | Ratio ", end="")
    print("| Shoal MiB | Peer MiB | Ratio | Peer's host MiB after import |")
    print("|---" * 9 + "|")
    for case in cases:
        if not options.networks or case.network in options.networks:
            measure(case, options)


if __name__ == "__main__":
    main()
