"""The first values of weights, their updates in one process, and their files."""

import os
from collections.abc import Mapping

from shoal import _core
from shoal._ndarray import NDArray, handle_of
from shoal._settings import as_texts


def initialize(name: str, array: NDArray, initializer: str = "", *, seed: int = 0) -> None:
    """Fills an array with values that depend only on the arguments and its shape.

    The initializer is a name such as "xavier", or JSON such as '["normal", {"sigma": 0.1}]'.
    Without one the name's ending decides, as in fc1_weight and fc1_bias.
    """
    _core.initialize(name, handle_of(name, array), initializer, seed)


def load_params(path: str | os.PathLike[str]) -> dict[str, NDArray]:
    """Reads MXNet's .params or safetensors onto the CPU. Arrays without names get their places."""
    arrays = _core.load_params(path)
    return {name or str(place): NDArray(handle) for place, (name, handle) in enumerate(arrays)}


def save_params(path: str | os.PathLike[str], params: Mapping[str, NDArray]) -> None:
    """Writes MXNet's .params. On failure the file is left as it was."""
    _core.save_params(path, [(name, handle_of(name, value)) for name, value in params.items()])


class Updater:
    """Updates weights in place by an optimizer, such as Updater("adam", weights, lr=0.01).

    Without `gradients`, each weight's is its `grad`.
    """

    def __init__(
        self,
        optimizer: str,
        weights: Mapping[str, NDArray],
        gradients: Mapping[str, NDArray] | None = None,
        **settings: object,
    ) -> None:
        pairs = [
            (
                name,
                handle_of(name, weight),
                handle_of(name, weight.grad if gradients is None else gradients[name]),
            )
            for name, weight in weights.items()
        ]
        self._handle = _core.Updater.create(optimizer, as_texts(settings), pairs)

    def step(self) -> None:
        """Queues one update with what the gradients hold then."""
        self._handle.step()
