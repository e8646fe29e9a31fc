#!/usr/bin/env python3
"""Times a gpt as two stages on one core each, beside one core and torch.distributed.pipelining.

It also sets the planner's predicted step beside the measured one, for that and other splits. Each
turn runs every side once, and a ratio is the median of the turns' ratios.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from figures import spread
from processes import BENCH, BIN, CORES

SHOAL = str(BIN / "shoal")
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
LAYERS, WIDTH, BATCH, MICRO_BATCHES, LENGTH = 4, 256, 64, 8, 64


def train(workers: int, flags: str, steps: int) -> dict[str, float]:
    """The report of a job whose workers have one core each."""
    pin = f'exec taskset -c $((DMLC_TASK_ID ? {CORES[1]} : {CORES[0]})) "$@"'
    launch = [SHOAL, "launch", "-n", "2", "-s", "0", "--"] if workers == 2 else []
    with tempfile.TemporaryDirectory() as folder:
        # A short validation text, and no short sequences in training.
        Path(folder, "train.txt").write_text(
            "".join(chr(48 + at * 7 % 65) for at in range((steps + 3) * BATCH * LENGTH))
        )
        Path(folder, "val.txt").write_text("0" * LENGTH)
        command = [*launch, "sh", "-c", pin, "sh", SHOAL, "train", *flags.split()]
        command += ["--untimed-steps=3", f"--max-steps={steps + 3}", "--report=report.json"]
        run = subprocess.run(command, env=ENVIRONMENT, cwd=folder, capture_output=True, text=True)
        if run.returncode != 0:
            raise SystemExit(run.stderr)
        report: dict[str, float] = json.loads(Path(folder, "report.json").read_text())
        return report


def gpt(workers: int, micro_batches: int) -> str:
    return (
        f"--network gpt --num-layers {LAYERS} --num-hidden {WIDTH} --clip-global-norm 0 "
        "--data-train train.txt --data-val val.txt "
        f"--batch-size {BATCH // workers} --micro-batches {micro_batches} "
    )


def time_torch(python: str, steps: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        sizes = map(str, [LAYERS, WIDTH, BATCH, MICRO_BATCHES, steps])
        script, rest = str(BENCH / "torch_pipeline.py"), [f"{folder}/store", *sizes]
        ranks = [
            subprocess.Popen(
                ["taskset", "-c", str(core), python, script, str(rank), *rest],
                env=ENVIRONMENT,
                stdout=subprocess.PIPE,
            )
            for rank, core in enumerate(CORES[:2])
        ]
        outputs = [rank.communicate(timeout=600)[0] for rank in ranks]
    return float(outputs[0])


def halves() -> str:
    """The cut that PyTorch is given."""
    ranks = {"embed": 0, "norm": 1, "head": 1}
    for layer in range(LAYERS):
        ranks |= {f"block{layer + 1}_norm{part}": 2 * layer // LAYERS for part in (1, 2)}
    return ",".join(f"{group}={rank}/cpu" for group, rank in ranks.items())


def compare_speeds(python: str, turns: int, steps: int) -> None:
    stages = gpt(2, MICRO_BATCHES) + "--replicas 1 --group2ctx "
    runs = [
        {
            "two stages": train(2, stages + halves(), steps)["samples_per_second"],
            "one core": train(1, gpt(1, MICRO_BATCHES), steps)["samples_per_second"],
            "one core, whole batches": train(1, gpt(1, 1), steps)["samples_per_second"],
            "two planned stages": train(2, stages + "auto", steps)["samples_per_second"],
            "PyTorch, two stages": time_torch(python, steps),
        }
        for _ in range(turns)
    ]
    print("| What | tokens/s | Two stages over it |\n|---|---|---|")
    for name in runs[0]:
        ratios = spread([run["two stages"] / run[name] for run in runs])
        print(f"| {name} | {statistics.median(run[name] for run in runs):,.0f} | {ratios} |")


def compare_predictions(turns: int, steps: int) -> None:
    resnet = "--network resnet18 --dataset synthetic --image-shape 3,32,32 --lr 0.001 "
    resnet += "--num-examples 512 --batch-size 16 "
    lenet = "--network lenet --dataset synthetic --batch-size 256 --micro-batches 4 "
    cases = {
        "gpt, 2 stages": (gpt(2, MICRO_BATCHES) + "--replicas 1", LENGTH, steps),
        "gpt, 2 replicas": (gpt(2, MICRO_BATCHES) + "--replicas 2", LENGTH, steps),
        "resnet18, 2 stages": (resnet + "--micro-batches 4 --replicas 1", 1, steps),
        "resnet18, 2 replicas": (resnet + "--replicas 2", 1, steps),
        "lenet, 2 stages": (lenet + "--replicas 1", 1, 10 * steps),
    }
    print("\n| Split | Predicted step over measured |\n|---|---|")
    for name, (flags, labels, count) in cases.items():
        reports = [train(2, flags + " --group2ctx auto", count) for _ in range(turns)]
        ratios = [
            one["predicted_step_seconds"]
            * one["samples_per_second"]
            / (labels * one["global_batch_size"])
            for one in reports
        ]
        print(f"| {name} | {spread(ratios)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", required=True, help="has torch")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--steps", type=int, default=6)
    options = parser.parse_args()
    compare_speeds(options.torch_python, options.turns, options.steps)
    compare_predictions(options.turns, options.steps)


if __name__ == "__main__":
    main()
