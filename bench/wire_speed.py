#!/usr/bin/env python3
"""Times a synchronous round of resnet50's tensors, with 2 workers and 1 server, beside its peers.

It needs root, to make separate hosts. Each turn runs every side once, and a ratio is the median of
the turns' ratios, so that a slow spell of the machine falls on both sides.
"""

import argparse
import json
import statistics
import subprocess
from collections.abc import Callable

import hosts
from figures import spread
from processes import BENCH

SIZES = hosts.RESNET50
ROUND_BYTES = 4 * 4 * sum(SIZES)  # Two pushes and two pulls of float32.


def time_iperf3() -> float:
    """The seconds in which a worker's link to the server would carry the bytes of a round."""
    listen = hosts.on(hosts.SERVER_HOST, ["iperf3", "--server", "--one-off", "--forceflush"])
    send = ["iperf3", "--client", hosts.address(hosts.SERVER_HOST), "-l", "1M", "-t", "2", "--json"]
    with subprocess.Popen(listen, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        next(line for line in server.stdout if "listening" in line)
        report = json.loads(subprocess.check_output(hosts.on(0, send)))
        server.communicate()
    return 8 * ROUND_BYTES / float(report["end"]["sum_received"]["bits_per_second"])


def time_peer(python: str, peer: str, rounds: int, apart: bool) -> float:
    command = [python, str(BENCH / "peer_round.py"), peer, str(rounds), *map(str, SIZES)]
    return float(hosts.run_job(command, command if peer == "mxnet" else None, apart, {}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mxnet-python", required=True, help="has mxnet 1.9.1")
    parser.add_argument("--torch-python", required=True, help="has torch")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=9, help="of each side in each turn")
    options = parser.parse_args()
    rounds = options.rounds

    def peers(apart: bool) -> dict[str, Callable[[], float]]:
        return {
            "MXNet": lambda: time_peer(options.mxnet_python, "mxnet", rounds, apart),
            "Gloo": lambda: time_peer(options.torch_python, "gloo", rounds, apart),
        }

    cases: dict[str, dict[str, Callable[[], float]]] = {
        "one host": {"Shoal": lambda: hosts.time_round(SIZES, rounds, False), **peers(False)},
        "three hosts": {
            "Shoal": lambda: hosts.time_round(SIZES, rounds, True),
            "iperf3": time_iperf3,
            **peers(True),
            "Shoal, encrypted": lambda: hosts.time_round(SIZES, rounds, True, trusted=False),
        },
    }
    print(f"{len(SIZES)} tensors, {4 * sum(SIZES) / 1e6:.0f} MB\n")
    print("| Where | What | ms | Shoal's rate over its rate |\n|---|---|---|---|")
    with hosts.cluster():
        for where, sides in cases.items():
            turns = [{name: run() for name, run in sides.items()} for _ in range(options.turns)]
            for name in sides:
                ms = 1000 * statistics.median(turn[name] for turn in turns)
                ratio = spread([turn[name] / turn["Shoal"] for turn in turns])
                print(f"| {where} | {name} | {ms:.0f} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
