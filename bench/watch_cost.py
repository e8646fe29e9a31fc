#!/usr/bin/env python3
"""Measures what metrics and profiling cost a job of 2 workers and 1 server.

A machine's speed drifts by more than these cost. So throughput is compared over many short turns in
a shuffled order, and processor time with all sides running at once, where any drift is common to
them. The side `plain again` shows what noise is left.
"""

import argparse
import json
import math
import os
import random
import re
import statistics
import subprocess
import tempfile
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

SIDES = {
    "plain": [],
    "plain again": [],
    "metrics": ["--metrics-port=0"],
    "profile": ["--profile=trace.json"],
}
STEPS = {"mlp": 600, "lenet": 80}
SCRAPE_SECONDS = 0.5  # Prometheus's default is 60.


class Run(NamedTuple):
    samples_per_second: float
    processor_seconds: float  # Of the whole job, with its start and the writing of a trace.


def scrape(address: str, ended: threading.Event) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while not ended.wait(SCRAPE_SECONDS):
        try:
            direct.open(address, timeout=5).read()
        except OSError:  # The job has just ended.
            return


def train(shoal: Path, network: str, side: str) -> Run:
    flags = [f"--network={network}", f"--max-steps={STEPS[network]}", "--dataset=synthetic"]
    flags += ["--lr=0.01", "--num-examples=100000", "--report=report.json", *SIDES[side]]
    command = [str(shoal), "launch", "-n2", "-s1", "--", str(shoal), "train", *flags]
    ended = threading.Event()
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as job,
    ):
        for line in job.stderr or []:
            if address := re.search(r"http://\S+", line):
                threading.Thread(target=scrape, args=(address[0], ended)).start()
        ended.set()
        _, status, usage = os.wait4(job.pid, 0)
        if status != 0:
            raise SystemExit(f"{' '.join(command)} failed: {line}")
        report = json.loads(Path(folder, "report.json").read_text())
    return Run(report["samples_per_second"], usage.ru_utime + usage.ru_stime)


def over_plain(turns: list[dict[str, float]], side: str) -> str:
    """The geometric mean, with two standard errors on each side."""
    logs = [math.log(turn[side] / turn["plain"]) for turn in turns]
    mean, error = statistics.mean(logs), 2 * statistics.stdev(logs) / math.sqrt(len(logs))
    return f"{math.exp(mean):.3f} ({math.exp(mean - error):.3f} to {math.exp(mean + error):.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shoal", type=Path, default=Path(__file__).parent / "../build/bin/shoal")
    parser.add_argument("--network", choices=STEPS, default="lenet")
    parser.add_argument("--turns", type=int, default=16)
    options = parser.parse_args()
    run = partial(train, options.shoal.resolve(), options.network)
    order = random.Random(0)
    speeds, times = [], []
    for _ in range(options.turns):
        sides = order.sample(list(SIDES), len(SIDES))
        speeds.append({side: run(side).samples_per_second for side in sides})
        with ThreadPoolExecutor(len(sides)) as pool:
            runs = zip(sides, pool.map(run, sides), strict=True)
        times.append({side: one.processor_seconds for side, one in runs})
    print("| Side | Throughput over plain | Processor time over plain |\n|---|---|---|")
    for side in list(SIDES)[1:]:
        print(f"| {side} | {over_plain(speeds, side)} | {over_plain(times, side)} |")


if __name__ == "__main__":
    main()
