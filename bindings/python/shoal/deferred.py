"""Direct calls that are recorded, and run only when a result is needed."""

import contextlib as _contextlib
from collections.abc import Iterator, Sequence

from shoal import _core
from shoal._ndarray import NDArray, handle_of, handles_of
from shoal._symbol import Symbol

__all__ = ["get_symbol", "is_computed", "scope", "set_variable"]


@_contextlib.contextmanager
def scope() -> Iterator[None]:
    """Defers this thread's calls in a `with` block. Their results have a shape, but no memory."""
    before = _core.set_deferring(True)
    try:
        yield
    finally:
        _core.set_deferring(before)


def set_variable(array: NDArray, name: str) -> None:
    """Names an input before its use, for get_symbol."""
    _core.set_variable(handle_of(name, array), name)


def is_computed(array: NDArray) -> bool:
    """Whether its value is there or queued."""
    return _core.is_computed(handle_of("the array", array))


def get_symbol(outputs: NDArray | Sequence[NDArray]) -> Symbol:
    """The recorded calls that lead to the outputs, computed or not."""
    return Symbol(_core.deferred_symbol(handles_of("an output", outputs)))
