#!/usr/bin/env python3
"""Measures how full a server keeps a slow link, and how much of its traffic hides behind compute.

It needs root, to make separate hosts. Both jobs have 2 workers and 1 server.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import hosts
from processes import BIN


def link_bits(sizes: list[int]) -> int:
    """What the server's link carries each way in a round."""
    return 2 * 32 * sum(sizes)


def time_step(options: argparse.Namespace) -> float:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        train = [str(BIN / "shoal"), "train", "--network=resnet18", "--dataset=synthetic"]
        train += [f"--batch-size={options.batch_size}", f"--report={report}", "--lr=0.001"]
        train += [f"--max-steps={2 + options.steps}", "--untimed-steps=2"]
        train += [f"--num-examples={2 * options.batch_size * (2 + options.steps)}"]
        hosts.run_shoal(train, True, options.trusted)
        return float(2 * options.batch_size / json.loads(report.read_text())["samples_per_second"])


def measure_duplex(options: argparse.Namespace) -> None:
    hosts.shape(hosts.SERVER_HOST, options.mbit * 1e6)
    seconds = hosts.time_round(hosts.RESNET50, options.turns, True, options.trusted)
    share = link_bits(hosts.RESNET50) / seconds / (options.mbit * 1e6)
    print(f"tensors fill {share:.1%} of {options.mbit} Mbit/s, both ways at once", flush=True)


def measure_overlap(options: argparse.Namespace) -> float:
    hosts.shape(hosts.SERVER_HOST, None)
    compute = time_step(options)
    rate = link_bits(hosts.RESNET18) / compute
    for _ in range(2):  # The first shows what the headers take.
        hosts.shape(hosts.SERVER_HOST, rate)
        traffic = hosts.time_round(hosts.RESNET18, 3, True, options.trusted)
        rate *= traffic / compute
    both = time_step(options)
    print(f"unshaped step {compute:.2f} s, traffic alone {traffic:.2f} s, shaped step {both:.2f} s")
    return both / min(compute, traffic)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mbit", type=int, default=1000, help="the link's rate for resnet50")
    parser.add_argument("--batch-size", type=int, default=8, help="of each worker, for resnet18")
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--encrypted", dest="trusted", action="store_false")
    options = parser.parse_args()
    with hosts.cluster():
        measure_duplex(options)
        ratios = [measure_overlap(options) for _ in range(options.turns)]
    print(f"a shaped step takes {statistics.median(ratios):.2f} times the shorter of its parts")


if __name__ == "__main__":
    main()
