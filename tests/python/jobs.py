"""Runs functions of the test modules in processes of their own."""

import contextlib
import signal
import subprocess
import sys
from pathlib import Path

DEADLINE_SECONDS = 120
ROOT = Path(__file__).resolve().parents[2]


def calling(function, *arguments):
    """The command that calls a module's function with these arguments, as text."""
    module = function.__module__
    code = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); import {module}; "
        f"{module}.{function.__name__}(*sys.argv[1:])"
    )
    return [sys.executable, "-c", code, *map(str, arguments)]


def launching(command, workers=2, restarts=0):
    return ["shoal", "launch", f"-n{workers}", "-s1", f"--max-restarts={restarts}", "--", *command]


def run(command, status=0, **options):
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=DEADLINE_SECONDS, **options
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def last_line(result):
    return result.stderr.splitlines()[-1]


@contextlib.contextmanager
def ctrl_c_soon():
    """Raises KeyboardInterrupt as SIGINT does. It suits a block that would wait for ever."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
