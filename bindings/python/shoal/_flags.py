"""Keyword arguments as the flags of `shoal train`."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from shoal import _core
from shoal._ndarray import on_host
from shoal._settings import as_text
from shoal._symbol import Symbol

# The values of these may hold commas, so each goes in a flag of its own.
_REPEATED = {"freeze", "optimizer_setting"}
_SAMPLES = {"data_train", "label_train", "data_val", "label_val"}
# These would take a switch's 0 or 1 as the name of a file to write.
_OUTPUTS = {"logdir", "model_prefix", "profile", "report", "save_plan", "snapshot_dir"}
# What --interface and --trusted-network set, out of the sight of os.environ.
_VARIABLES = ("SHOAL_INTERFACE", "SHOAL_TRUSTED_NETWORK")


def _temporary_path(name: str, cleanup: contextlib.ExitStack) -> Path:
    """A link to an unnamed file, so that a worker that is killed leaves no samples on the disk."""
    file = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    link = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="shoal-")), name)
    link.symlink_to(f"/proc/self/fd/{file.fileno()}")
    return link


def _texts(name: str, value: Any, cleanup: contextlib.ExitStack) -> list[str]:
    if isinstance(value, str | os.PathLike):
        return [os.fspath(value)]
    if name in _OUTPUTS:
        raise TypeError(f"{name} is {value!r}; expected a path, or None")
    if isinstance(value, Symbol) and name == "symbol":
        value.save(path := _temporary_path("symbol.json", cleanup))
        return [str(path)]
    if name in _SAMPLES:
        np.save(path := _temporary_path(f"{name}.npy", cleanup), on_host(value))
        return [str(path)]
    if isinstance(value, bool | np.bool_):
        if name == "metrics_port":
            raise TypeError(f"{name} is {value}; expected a port, 0 for a free one, or None")
        return [str(int(value))]
    if isinstance(value, Mapping):
        return [f"{key}={as_text(name, item)}" for key, item in value.items()]
    return [as_text(name, item) for item in (value if isinstance(value, tuple | list) else [value])]


def _restore_variables() -> None:
    for name in _VARIABLES:
        if name in os.environ:
            os.putenv(name, os.environ[name])
        else:
            os.unsetenv(name)


@contextlib.contextmanager
def as_flags(options: Mapping[str, object]) -> Iterator[list[str]]:
    """The files of symbols and arrays, and what the flags set, last as long as the `with` block."""
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_restore_variables)
        flags = []
        for name, value in options.items():
            if value is None or not (texts := _texts(name, value, cleanup)):
                continue
            flag = "--" + name.replace("_", "-")
            if not all(texts):
                raise _core.UsageError(f"{flag} is empty")
            flags += [
                f"{flag}={text}" for text in (texts if name in _REPEATED else [",".join(texts)])
            ]
        yield flags
