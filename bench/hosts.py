"""The hosts that tests/support/cluster.sh makes, and jobs of two workers and a server on them."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from job import Job
from processes import BIN, ROOT, run

SCRIPT = ROOT / "tests/support/cluster.sh"
SERVER_HOST = 2


@contextmanager
def cluster(count: int = 3, *flags: str) -> Iterator[int]:
    """Gives the id of the process from which the hosts and their daemons descend."""
    command, pipe = [str(SCRIPT), "up", str(count), *flags], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as keeper:
        assert keeper.stdout
        os.environ["SHOAL_CLUSTER"] = keeper.stdout.readline().strip() or sys.exit("no cluster")
        yield keeper.pid


def address(host: int) -> str:
    return f"10.77.0.{host + 1}"


def on(host: int, command: list[str]) -> list[str]:
    return [str(SCRIPT), "on", f"host{host}", *command]


def shape(host: int, bits_per_second: float | None) -> None:
    rate = f"{bits_per_second:.0f}bit" if bits_per_second else "off"
    subprocess.run([SCRIPT, "shape", f"host{host}", rate], check=True)


def lose(host: int, percent: int) -> None:
    """In place of any earlier loss."""
    subprocess.run([SCRIPT, "mend"], check=True)
    if percent > 0:
        subprocess.run([SCRIPT, "lose", f"host{host}", str(percent)], check=True)


def run_job(
    worker: list[str], server: list[str] | None, apart: bool, variables: dict[str, str]
) -> str:
    """Returns what worker 0 printed. `server` is the scheduler's command too."""

    def place(role: str, rank: int) -> list[str]:
        return on({"scheduler": 0, "worker": rank, "server": SERVER_HOST}[role] if apart else 0, [])

    if apart:
        link = {"DMLC_INTERFACE": "eth0", "GLOO_SOCKET_IFNAME": "eth0"}
        variables = variables | link | {"DMLC_PS_ROOT_URI": address(0)}
    return Job(worker, server, workers=2, place=place, variables=variables).finish()


def run_shoal(worker: list[str], apart: bool, trusted: bool = True) -> str:
    with tempfile.TemporaryDirectory() as folder:
        run([str(BIN / "shoal"), "keygen", f"{folder}/key"])
        variables = {"SHOAL_KEY_FILE": f"{folder}/key", "SHOAL_TRUSTED_NETWORK": str(int(trusted))}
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
