"""A job whose roles are started by hand, which works alike for Shoal, MXNet and PyTorch."""

import atexit
import os
import select
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import NoReturn

from processes import CORES

PATIENCE_SECONDS = 1200  # torch.compile takes minutes.
Place = Callable[[str, int], list[str]]  # From a role and a rank to the words before its command.


def anywhere(role: str, rank: int) -> list[str]:
    return []


def on_own_core(role: str, rank: int) -> list[str]:
    return ["taskset", "-c", str(CORES[rank % len(CORES)])]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Job:
    """`server` is the scheduler's command too. The failure of any role ends this program."""

    def __init__(
        self,
        worker: list[str],
        server: list[str] | None = None,
        *,
        workers: int = 1,
        servers: int = 1,
        place: Place = anywhere,
        variables: dict[str, str] | None = None,
    ) -> None:
        shared = {
            "DMLC_NUM_WORKER": str(workers),
            "DMLC_NUM_SERVER": str(servers),
            "DMLC_PS_ROOT_URI": "127.0.0.1",
            "DMLC_PS_ROOT_PORT": str(free_port()),
            "DMLC_INTERFACE": "lo",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": str(max(1, len(CORES) // workers)),
        }
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115

        def start(role: str, rank: int, command: list[str]) -> subprocess.Popen[bytes]:
            own = {"DMLC_ROLE": role, "DMLC_TASK_ID": str(rank)}
            process = subprocess.Popen(
                [*place(role, rank), *command],
                bufsize=0,  # select cannot see a line that waits in a buffer.
                env=os.environ | shared | own | (variables or {}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.log,
            )
            atexit.register(process.kill)
            return process

        schedulers = [start("scheduler", 0, server)] if server else []
        self.servers = [start("server", rank, server) for rank in range(servers)] if server else []
        self.workers = [start("worker", rank, worker) for rank in range(workers)]
        self.processes = [*self.workers, *self.servers, *schedulers]

    def tell(self, line: object) -> None:
        """To every worker."""
        for worker in self.workers:
            assert worker.stdin
            worker.stdin.write(f"{line}\n".encode())

    def read(self, rank: int = 0) -> str:
        """That worker's next line."""
        output = self.workers[rank].stdout
        assert output
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not select.select([output], [], [], 1)[0]:
            if any(process.poll() for process in self.processes) or time.monotonic() > deadline:
                self.fail()
        return output.readline().decode() or self.fail()

    def finish(self) -> str:
        """Closes every stdin, waits for the end, and returns what else worker 0 printed."""
        for process in self.processes:
            assert process.stdin
            process.stdin.close()
            process.stdin = None
        outputs = []
        for process in self.processes:
            outputs.append(process.communicate(timeout=PATIENCE_SECONDS)[0].decode())
            if process.returncode != 0:
                self.fail()
        self.log.close()
        return outputs[0]

    def fail(self) -> NoReturn:
        self.log.seek(0)
        sys.exit(f"{self.workers[0].args!s:.500} has failed or hangs:\n{self.log.read()}")
