"""Jobs of two workers and a server, on the hosts that tests/support/cluster.sh makes."""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIN = ROOT / "build/bin"
SCRIPT = ROOT / "tests/support/cluster.sh"
SERVER_HOST = 2
PATIENCE_SECONDS = 600
ports = itertools.count(9100)


@contextmanager
def cluster() -> Iterator[None]:
    """Three hosts, and a key for their jobs."""
    pipe = subprocess.PIPE
    with (
        subprocess.Popen([SCRIPT, "up", "3"], stdin=pipe, stdout=pipe, text=True) as keeper,
        tempfile.TemporaryDirectory() as folder,
    ):
        assert keeper.stdout
        os.environ["SHOAL_CLUSTER"] = keeper.stdout.readline().strip() or sys.exit("no cluster")
        os.environ["SHOAL_KEY_FILE"] = f"{folder}/key"
        subprocess.run([BIN / "shoal", "keygen", f"{folder}/key"], check=True, capture_output=True)
        yield


def address(host: int) -> str:
    return f"10.77.0.{host + 1}"


def on(host: int, command: list[str]) -> list[str]:
    return [str(SCRIPT), "on", f"host{host}", *command]


def shape(host: int, bits_per_second: float | None) -> None:
    rate = f"{bits_per_second:.0f}bit" if bits_per_second else "off"
    subprocess.run([SCRIPT, "shape", f"host{host}", rate], check=True)


def run_job(
    worker: list[str], server: list[str] | None, apart: bool, variables: dict[str, str]
) -> str:
    """Returns what worker 0 printed. `server` is the scheduler's command too."""
    roles = [("worker", 0, 0, worker), ("worker", 1, 1, worker)]
    if server:
        roles += [("scheduler", 0, 0, server), ("server", 0, SERVER_HOST, server)]
    shared = {
        "DMLC_NUM_WORKER": "2",
        "DMLC_NUM_SERVER": "1",
        "DMLC_PS_ROOT_URI": address(0) if apart else "127.0.0.1",
        "DMLC_PS_ROOT_PORT": str(next(ports)),
        "DMLC_INTERFACE": "eth0" if apart else "lo",
        "GLOO_SOCKET_IFNAME": "eth0" if apart else "lo",
        "OMP_NUM_THREADS": str(max(1, len(os.sched_getaffinity(0)) // 2)),
    }
    with tempfile.TemporaryFile("w+") as log:
        processes = []
        for role, rank, host, command in roles:
            own = {"DMLC_ROLE": role, "DMLC_TASK_ID": str(rank)}
            processes.append(
                subprocess.Popen(
                    on(host if apart else 0, command),
                    env=os.environ | shared | own | variables,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    text=True,
                )
            )
        outputs: list[str] = []
        for process in processes:
            outputs.append(process.communicate(timeout=PATIENCE_SECONDS)[0])
            if process.returncode != 0:
                log.seek(0)
                sys.exit(f"{worker[:3]} failed:\n{log.read()}")
    return outputs[0]


def run_shoal(worker: list[str], apart: bool, trusted: bool = True) -> str:
    variables = {"SHOAL_TRUSTED_NETWORK": str(int(trusted))}
    return run_job(worker, [str(BIN / "shoal"), "serve"], apart, variables)


def time_round(sizes: list[int], rounds: int, apart: bool, trusted: bool = True) -> float:
    """The seconds that Shoal takes to push and pull float32 keys of these sizes."""
    command = [str(BIN / "round_speed"), str(rounds), *map(str, sizes)]
    return float(run_shoal(command, apart, trusted))


def resnet_sizes(blocks: list[int], bottleneck: bool) -> list[int]:
    """The elements of each trained tensor, front layer first."""

    def layer(inputs: int, outputs: int, kernel: int) -> list[int]:
        return [inputs * outputs * kernel**2, outputs, outputs]

    sizes, channels = layer(3, 64, 7), 64
    for stage, count in enumerate(blocks):
        width = 64 << stage
        outputs = 4 * width if bottleneck else width
        for _ in range(count):
            sizes += layer(channels, width, 1 if bottleneck else 3) + layer(width, width, 3)
            sizes += layer(width, outputs, 1) if bottleneck else []
            sizes += layer(channels, outputs, 1) if channels != outputs else []
            channels = outputs
    return [*sizes, channels * 1000, 1000]


RESNET18 = resnet_sizes([2, 2, 2, 2], bottleneck=False)
RESNET50 = resnet_sizes([3, 4, 6, 3], bottleneck=True)
