"""Gradients of direct calls. Each thread has its own modes, both off at first."""

import contextlib as _contextlib
from collections.abc import Iterator, Sequence

from shoal import _core
from shoal._ndarray import NDArray, gradient_handles, handles_of

__all__ = ["backward", "grad", "is_recording", "is_training", "pause", "record"]


@_contextlib.contextmanager
def _modes(recording: bool, training: bool) -> Iterator[None]:
    was_training = _core.set_training(training)
    was_recording = _core.set_recording(recording)
    try:
        yield
    finally:
        _core.set_recording(was_recording)
        _core.set_training(was_training)


def record(train_mode: bool = True) -> _contextlib.AbstractContextManager[None]:
    """Records the calls in a `with` block. `train_mode` turns on Dropout and batch statistics."""
    return _modes(True, train_mode)


def pause(train_mode: bool = False) -> _contextlib.AbstractContextManager[None]:
    """Leaves the calls in a `with` block out of the record."""
    return _modes(False, train_mode)


def is_recording() -> bool:
    return _core.is_recording()


def is_training() -> bool:
    return _core.is_training()


def backward(
    heads: NDArray | Sequence[NDArray],
    head_grads: Sequence[NDArray | None] = (),
    *,
    retain_graph: bool = False,
) -> None:
    """Queues the `grad` of the variables behind the heads, whose own default to ones."""
    _core.backward(handles_of("a head", heads), gradient_handles(head_grads), retain_graph)


def grad(
    heads: NDArray | Sequence[NDArray],
    variables: Sequence[NDArray],
    head_grads: Sequence[NDArray | None] = (),
    *,
    retain_graph: bool = False,
) -> list[NDArray]:
    """As backward, but returns the gradients of these variables, and leaves their `grad` alone."""
    gradients = _core.gradients(
        handles_of("a head", heads),
        handles_of("a variable", variables),
        gradient_handles(head_grads),
        retain_graph,
    )
    return [NDArray(gradient) for gradient in gradients]
