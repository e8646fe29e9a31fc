#!/usr/bin/env python3
"""Trains the built-in networks with Shoal and with PyTorch in turn, and prints the ratios.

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
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from figures import spread

BENCH = Path(__file__).resolve().parent
SHAKESPEARE = BENCH.parent.parent / "shared/data/text/tinyshakespeare.txt"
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
    if case.network in ("lstm", "gpt"):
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


def compare(ours: list[Result], theirs: list[Result], field: str, unit: float) -> str:
    """Three cells: both medians, and the median ratio with its range."""
    ratios = [a[field] / b[field] for a, b in zip(ours, theirs, strict=True)]
    medians = [statistics.median(each[field] for each in side) / unit for side in (ours, theirs)]
    cells = [f"{value:,.{0 if value >= 100 else 1}f}" for value in medians]
    return " | ".join([*cells, spread(ratios)])


def measure(case: Case, options: argparse.Namespace) -> None:
    ours: list[Result] = []
    theirs: dict[str, list[Result]] = {mode: [] for mode in options.modes}
    for _ in range(options.rounds):
        ours.append(run_shoal(case, options))
        for mode, results in theirs.items():
            results.append(run_torch(case, mode, options))
    memory = "peak_gpu_memory_bytes" if options.gpu else "peak_memory_bytes"
    for mode, results in theirs.items():
        print(
            f"| {case.network}, batch {case.batch_size}, {case.dtype}",
            f"{results[0]['version']} {mode}",
            compare(ours, results, "samples_per_second", 1),
            compare(ours, results, memory, 2**20),
            f"{results[0]['imported_memory_bytes'] / 2**20:,.0f} |",
            sep=" | ",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", help="by default, all")
    parser.add_argument("--torch-python", default=sys.executable, help="has torch and torchvision")
    parser.add_argument("--shoal", default=str(BENCH.parent / "build/bin/shoal"))
    parser.add_argument("--text", default=str(SHAKESPEARE), help="what lstm and gpt train on")
    parser.add_argument("--gpu", action="store_true", help="train on GPU 0")
    parser.add_argument("--modes", nargs="+", choices=["eager", "graphed", "compiled"])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    options.modes = options.modes or ["eager", *(["graphed", "compiled"] if options.gpu else [])]
    cases = GPU_CASES if options.gpu else CPU_CASES
    if unknown := set(options.networks) - {case.network for case in cases}:
        parser.error(f"there is no case for {', '.join(sorted(unknown))}")

    print("| Case | PyTorch | Shoal samples/s | PyTorch samples/s | Ratio ", end="")
    print("| Shoal MiB | PyTorch MiB | Ratio | Host MiB after `import torch` |")
    print("|---" * 9 + "|")
    for case in cases:
        if not options.networks or case.network in options.networks:
            measure(case, options)


if __name__ == "__main__":
    main()
