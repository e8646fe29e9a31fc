"""The sides of each row of bench/run: Shoal, and each peer in the settings that may be its best."""

import json
import os
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass

from job import Job, anywhere, free_port, on_own_core
from processes import BENCH, CORES, memory_bytes, run
from results import Turn, Work
from rows import Row
from shoal_train import ShoalTrain

# PyTorch's tuning guide recommends it: glibc returns large blocks, and faults them in each step.
TCMALLOC = {"LD_PRELOAD": "libtcmalloc_minimal.so.4"}


@dataclass(frozen=True)
class Pythons:
    torch: str
    mxnet: str


@dataclass(eq=False)
class Side(ABC):
    framework: str
    version: str
    settings: str

    @abstractmethod
    def take_turn(self, steps: int) -> Turn: ...

    def close(self) -> None:  # noqa: B027
        pass


class Shoal(Side):
    """A new job in each turn."""

    def __init__(self, shoal: ShoalTrain) -> None:
        super().__init__("Shoal", run([shoal.program, "--version"]).split()[1], "")
        self.shoal = shoal

    def take_turn(self, steps: int) -> Turn:
        if self.shoal.row.steps:
            return self.shoal.time_steps(steps)
        # A step's line comes with its loss, so only the second proves that the first has ended.
        command = [*self.shoal.job(2), "--disp-batches=1"]
        return time_start(command, "step 2/", self.shoal.row.workers, {})


class Peer(Side):
    """One job for all turns, as peer.py describes."""

    def __init__(self, framework: str, settings: str, job: Job, row: Row, work: Work) -> None:
        ready = json.loads(job.read())
        super().__init__(framework, ready["version"], settings)
        if ready["parameters"] != work.parameters:
            sys.exit(f"{framework} has {ready['parameters']} parameters, Shoal {work.parameters}")
        self.job, self.gpu = job, row.gpu

    def take_turn(self, steps: int) -> Turn:
        self.job.tell(steps)
        answers = [json.loads(self.job.read(rank)) for rank in range(len(self.job.workers))]
        resident = sum(memory_bytes(process.pid) for process in self.job.processes)
        return Turn(answers[0]["seconds"], answers[0]["gpu_bytes"] if self.gpu else resident)

    def close(self) -> None:
        self.job.finish()


class Torchrun(Side):
    def __init__(self, python: str, row: Row) -> None:
        version = run([python, "-c", "import torch; print(torch.__version__)"])
        super().__init__("PyTorch", version.strip().partition("+")[0], "torchrun")
        self.python, self.row = python, row

    def take_turn(self, steps: int) -> Turn:
        workers = self.row.workers
        command = [self.python, "-m", "torch.distributed.run", f"--nproc-per-node={workers}"]
        command += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
        command += [str(BENCH / "torch_train.py"), self.row.name, "eager"]
        threads = str(max(1, len(CORES) // workers))
        variables = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": threads}
        return time_start(command, '{"version"', workers, variables)


def time_start(command: list[str], mark: str, workers: int, variables: dict[str, str]) -> Turn:
    """Until every worker has printed a line with that mark."""
    start = time.perf_counter()
    with subprocess.Popen(
        command,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        assert job.stdout
        lines = [(line, time.perf_counter()) for line in job.stdout]
    marked = [seconds - start for line, seconds in lines if mark in line]
    if job.returncode != 0 or len(marked) != workers:
        sys.exit(f"{' '.join(command)} has failed:\n{''.join(line for line, _ in lines)}")
    return Turn(marked[-1])


def start_sides(shoal: ShoalTrain, work: Work, pythons: Pythons) -> list[Side]:
    """Shoal comes first. Each peer is warm before the next starts."""
    row = shoal.row
    if not row.steps:
        return [Shoal(shoal), Torchrun(pythons.torch, row)]
    place = on_own_core if row.workers == len(CORES) > 1 else anywhere

    def torch(mode: str, tcmalloc: bool = False) -> Side:
        command = [pythons.torch, str(BENCH / "torch_train.py"), row.name, mode]
        job = Job(command, workers=row.workers, place=place, variables=TCMALLOC if tcmalloc else {})
        settings = f"{'DDP ' if row.workers > 1 else ''}{mode}{', tcmalloc' if tcmalloc else ''}"
        return Peer("PyTorch", settings, job, row, work)

    def mxnet() -> Side:
        command = [pythons.mxnet, str(BENCH / "mxnet_train.py"), row.name, shoal.symbol_file]
        server = command if row.workers > 1 else None
        job = Job(command, server, workers=row.workers, variables=TCMALLOC)
        return Peer("MXNet", "dist_sync" if server else "", job, row, work)

    if row.gpu:
        return [Shoal(shoal), torch("eager"), torch("graphed"), torch("compiled")]
    # With glibc's allocator, PyTorch may need less memory.
    sides = [Shoal(shoal), torch("eager"), torch("eager", True), torch("compiled", True)]
    return sides if row.network == "gpt" else [*sides, mxnet()]  # It has no CausalAttention.
