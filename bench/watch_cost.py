#!/usr/bin/env python3
"""Measures what metrics and profiling cost a job of 2 workers and 1 server.

A machine's speed drifts by more than these cost, so the sides take many short turns, in a shuffled
order. The side `plain again` shows what noise is left.
"""

import argparse
import json
import math
import random
import re
import statistics
import subprocess
import tempfile
import threading
import urllib.request
from pathlib import Path

SIDES = {
    "plain": [],
    "plain again": [],
    "metrics": ["--metrics-port=0"],
    "profile": ["--profile=trace.json"],
}
STEPS = {"mlp": 600, "lenet": 100}
SCRAPE_SECONDS = 0.5  # Prometheus's default is 60.


def scrape(address: str, ended: threading.Event) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while not ended.wait(SCRAPE_SECONDS):
        try:
            direct.open(address, timeout=5).read()
        except OSError:  # The job has just ended.
            return


def samples_per_second(shoal: Path, network: str, flags: list[str]) -> float:
    train = [f"--network={network}", f"--max-steps={STEPS[network]}", "--dataset=synthetic"]
    train += ["--lr=0.01", "--num-examples=1000000", "--report=report.json", *flags]
    command = [str(shoal), "launch", "-n2", "-s1", "--", str(shoal), "train", *train]
    ended = threading.Event()
    with tempfile.TemporaryDirectory() as folder:
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as job:
            for line in job.stderr or []:
                if address := re.search(r"http://\S+", line):
                    threading.Thread(target=scrape, args=(address[0], ended)).start()
        ended.set()
        if job.returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed: {line}")
        return float(json.loads(Path(folder, "report.json").read_text())["samples_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shoal", type=Path, default=Path(__file__).parent / "../build/bin/shoal")
    parser.add_argument("--network", choices=STEPS, default="lenet")
    parser.add_argument("--turns", type=int, default=40)
    options = parser.parse_args()
    order = random.Random(0)
    logs: dict[str, list[float]] = {side: [] for side in SIDES}
    for _ in range(options.turns):
        for side in order.sample(list(SIDES), len(SIDES)):
            speed = samples_per_second(options.shoal.resolve(), options.network, SIDES[side])
            logs[side].append(math.log(speed))
    print("| Side | Throughput over plain | 95% interval |\n|---|---|---|")
    for side in list(SIDES)[1:]:
        gains = [own - plain for own, plain in zip(logs[side], logs["plain"], strict=True)]
        mean, error = statistics.mean(gains), 2 * statistics.stdev(gains) / math.sqrt(len(gains))
        low, middle, high = (math.exp(mean + sign * error) for sign in (-1, 0, 1))
        print(f"| {side} | {middle:.3f} | {low:.3f} to {high:.3f} |")


if __name__ == "__main__":
    main()
