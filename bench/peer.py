"""A peer's end of bench/run. It stays alive between turns, and so imports and compiles only once.

After its warm-up it prints a line of JSON. Each line of stdin is then a number of steps to time,
and is answered with another.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from rows import Row


@dataclass(frozen=True)
class Trainee:
    version: str
    parameters: int
    step: Callable[[], None]
    wait: Callable[[], None]  # For the steps so far, on every worker.
    gpu_bytes: Callable[[], int] = int  # The peak since the last call.


def answer(**fields: object) -> None:
    # One write, since torchrun's workers share a pipe.
    os.write(sys.stdout.fileno(), f"{json.dumps(fields)}\n".encode())


def time_steps(trainee: Trainee, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        trainee.step()
    trainee.wait()
    return (time.perf_counter() - start) / count


def serve(trainee: Trainee, row: Row) -> None:
    time_steps(trainee, row.untimed_steps)
    trainee.gpu_bytes()
    answer(version=trainee.version, parameters=trainee.parameters)
    for line in sys.stdin:
        time_steps(trainee, 1)  # The other sides have had the caches meanwhile.
        answer(seconds=time_steps(trainee, int(line)), gpu_bytes=trainee.gpu_bytes())
