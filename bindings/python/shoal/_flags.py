"""Keyword arguments as the flags of `shoal train`."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from shoal import _core
from shoal._ndarray import NDArray
from shoal._settings import as_text
from shoal._symbol import Symbol

# The values of these may hold commas, so each goes in a flag of its own.
_REPEATED = {"freeze", "optimizer_setting"}
_SAMPLES = {"data_train", "label_train", "data_val", "label_val"}


def _texts(name: str, value: object, folder: Path) -> list[str]:
    if isinstance(value, Symbol) and name == "symbol":
        value.save(folder / "symbol.json")
        value = folder / "symbol.json"
    elif hasattr(value, "__array__") and name in _SAMPLES:
        samples = value.asnumpy() if isinstance(value, NDArray) else np.asarray(value)
        value = folder / f"{name}.npy"
        np.save(value, samples, allow_pickle=False)
    if isinstance(value, os.PathLike):
        return [os.fspath(value)]
    if isinstance(value, bool):
        return [str(int(value))]
    if isinstance(value, Mapping):
        return [f"{key}={as_text(name, item)}" for key, item in value.items()]
    return [as_text(name, item) for item in (value if isinstance(value, tuple | list) else [value])]


@contextlib.contextmanager
def as_flags(options: Mapping[str, object]) -> Iterator[list[str]]:
    """Symbols and arrays go by files, which last as long as the `with` block."""
    with tempfile.TemporaryDirectory(prefix="shoal-") as folder:
        flags = []
        for name, value in options.items():
            if value is None or not (texts := _texts(name, value, Path(folder))):
                continue
            flag = "--" + name.replace("_", "-")
            if not all(texts):
                raise _core.UsageError(f"{flag} is empty")
            flags += [
                f"{flag}={text}" for text in (texts if name in _REPEATED else [",".join(texts)])
            ]
        yield flags
