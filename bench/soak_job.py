"""The job of soak.py, which works in the current folder and is launched from host 0."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn

import hosts
from processes import descendants

# With three workers the order of a sum matters. One server has a host of its own, and the other
# shares memory with a worker.
HOSTS = 1, 2, 3, 4
ROLES = ["scheduler", "server 0", "server 1", "worker 0", "worker 1", "worker 2"]
STALL_SECONDS = 180
LAST_STEPS = 10
SNAPSHOTS = ["--snapshot-dir=kept", "--snapshot-seconds=2"]


def write_network() -> None:
    """Small, for many steps, and with every kind of state that a snapshot must hold."""
    nodes: list[dict[str, Any]] = []

    def add(op: str, name: str, inputs: list[int], **attrs: str) -> int:
        edges = [[node, 0, 0] for node in inputs]
        nodes.append({"op": op, "name": name, "attrs": attrs, "inputs": edges})
        return len(nodes) - 1

    def layer(op: str, name: str, data: int, arrays: str, **attrs: str) -> int:
        variables = [add("null", f"{name}_{array}", []) for array in arrays.split()]
        return add(op, name, [data, *variables], **attrs)

    net = layer("FullyConnected", "fc1", add("null", "data", []), "weight bias", num_hidden="64")
    net = layer("BatchNorm", "norm", net, "gamma beta moving_mean moving_var")
    net = layer("Activation", "relu", net, "", act_type="relu")
    net = layer("Dropout", "dropout", net, "", p="0.3")
    net = layer("FullyConnected", "fc2", net, "weight bias", num_hidden="10")
    variables = [index for index, node in enumerate(nodes) if node["op"] == "null"]
    symbol = {"nodes": nodes, "arg_nodes": variables, "heads": [[net, 0, 0]]}
    Path("net.json").write_text(json.dumps(symbol))


def command(shoal: str, steps: int, flags: list[str], restarts: int = 0) -> list[str]:
    launch = f"launch -n 3 -s 2 -H hosts --max-restarts {restarts} --env OMP_NUM_THREADS=1"
    # The rate is constant, so the number of steps can be chosen when the time is up.
    train = "train --symbol net.json --dataset synthetic --image-shape 64 --num-examples 5000"
    train += f" --batch-size 8 --optimizer adam --max-steps {steps} --disp-batches 20"
    return hosts.on(0, [shoal, *launch.split(), "--", shoal, *train.split(), *flags])


def final_weights(shoal: str, steps: int, resumed: bool) -> bytes:
    prefix = "resumed" if resumed else "undisturbed"
    flags = [f"--model-prefix={prefix}", *(SNAPSHOTS if resumed else [])]
    with open(f"{prefix}.log", "w") as log:
        done = subprocess.run(
            command(shoal, steps, flags), stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    # A run that began again would match whatever the faults had done.
    began_again = resumed and "resumed from" not in Path(log.name).read_text()
    if done.returncode != 0 or began_again:
        sys.exit(f"the {prefix} run has failed; see {os.path.abspath(log.name)}")
    files = Path().glob(f"{prefix}-*.params")
    return max(files, key=lambda file: int(file.stem.partition("-")[2])).read_bytes()


class SoakJob:
    """Runs until it is stopped. A thread follows its output."""

    def __init__(self, shoal: str) -> None:
        write_network()
        Path("hosts").write_text("".join(f"host{host}\n" for host in HOSTS))
        self.step = 0  # The furthest so far.
        self.step_time = time.monotonic()
        self.causes: list[str] = []  # Of restarts.
        self.recovery_seconds: list[float] = []
        self.last_line = ""
        self.process = subprocess.Popen(
            command(shoal, 2**31, SNAPSHOTS, restarts=10**6),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.pid = self.process.pid
        self.reader = threading.Thread(target=self.follow, daemon=True)
        self.reader.start()

    def follow(self) -> None:
        assert self.process.stdout
        with open("disturbed.log", "w", buffering=1) as log:
            for line in self.process.stdout:
                log.write(line)
                self.last_line = line.strip()
                if (found := re.search(r", step (\d+)/", line)) and int(found[1]) > self.step:
                    self.step, self.step_time = int(found[1]), time.monotonic()
                elif found := re.match(r"\[launcher] (.*); restart \d+ of", line):
                    self.causes.append(found[1])
                elif found := re.match(r"\[launcher] training again ([\d.]+) s", line):
                    self.recovery_seconds.append(float(found[1]))

    def fail(self, what: str) -> NoReturn:
        self.reader.join(1)
        sys.exit(f"the job {what}; the last line of disturbed.log is: {self.last_line}")

    def require_progress(self) -> None:
        if self.process.poll() is not None:
            self.fail(f"has exited with {self.process.returncode}")
        if time.monotonic() > self.step_time + STALL_SECONDS:
            self.fail(f"has not passed step {self.step} in {STALL_SECONDS} s")

    def stop(self) -> int:
        """With a snapshot. Returns the number of steps at which to end the run."""
        reached = self.step
        while self.step == reached:  # In a restart, there would be nobody to take one.
            self.require_progress()
            time.sleep(0.1)
        os.kill(next(descendants(self.pid)), signal.SIGTERM)  # nsenter does not pass it on.
        self.reader.join(STALL_SECONDS)
        found = re.search(r"SIGTERM stopped training after step (\d+)", self.last_line)
        return int(found[1]) + LAST_STEPS if found else self.fail("took no snapshot at SIGTERM")
