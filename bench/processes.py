"""Running commands, and what /proc knows of their processes."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BENCH = ROOT / "bench"
BIN = ROOT / "build/bin"
CORES = sorted(os.sched_getaffinity(0))


def run(command: list[str], threads: int = len(CORES)) -> str:
    """Returns what it printed, or exits with its errors."""
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


def read(pid: int, name: str) -> str:
    """One of its files in /proc. Empty once it has ended."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def entries(pid: int, folder: str) -> list[str]:
    """Empty once it has ended."""
    try:
        return os.listdir(f"/proc/{pid}/{folder}")
    except OSError:
        return []


def descendants(pid: int) -> Iterator[int]:
    for thread in entries(pid, "task"):
        for child in map(int, read(pid, f"task/{thread}/children").split()):
            yield child
            yield from descendants(child)


def variables(pid: int) -> dict[str, str]:
    return dict(entry.split("=", 1) for entry in read(pid, "environ").split("\0") if "=" in entry)


def memory_bytes(pid: int, field: str = "VmHWM") -> int:
    """A field of its status, by default the peak resident size. 0 once it has ended."""
    words = read(pid, "status").partition(f"{field}:")[2].split()
    return 1024 * int(words[0]) if words else 0
