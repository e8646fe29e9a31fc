"""Symbols that are compiled for fixed shapes."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from numpy.typing import ArrayLike, DTypeLike

from shoal import _core
from shoal._ndarray import NDArray, conform, gradient_handles
from shoal._settings import type_name
from shoal._symbol import Symbol, symbol_handle

_REQUESTS = {"null": 0, "write": 1, "add": 3}


def _wrapped(handles: Mapping[str, _core.Array]) -> dict[str, NDArray]:
    return {name: NDArray(handle) for name, handle in handles.items()}


class Executor:
    """A symbol with its arrays, which start as zeros. Its passes only queue work.

    Args:
        shapes: Of the data and the labels. All other arguments are weights.
        types: Of the inputs that are not float32.
        grad_req: Whether backward writes the weights' gradients or adds to them; "null" has none.
        frozen: Weights that get no gradient.
        group2ctx: The device of each ctx_group.
        compute_type: On a GPU, "bfloat16" or "float16" for mixed precision.
        recompute: Keeps fewer activations, and computes them twice.
    """

    def __init__(
        self,
        symbol: Symbol,
        shapes: Mapping[str, Sequence[int]],
        *,
        ctx: str = "cpu",
        types: Mapping[str, DTypeLike] | None = None,
        grad_req: Literal["write", "add", "null"] = "write",
        frozen: Collection[str] = (),
        group2ctx: Mapping[str, str] | None = None,
        compute_type: DTypeLike = "float32",
        recompute: bool = False,
    ) -> None:
        if grad_req not in _REQUESTS:
            raise ValueError(f"grad_req is {grad_req!r}; expected 'write', 'add' or 'null'")
        self._symbol = symbol_handle("the symbol", symbol)
        self._handle = _core.Executor.bind(
            self._symbol,
            shapes,
            {name: type_name(dtype) for name, dtype in (types or {}).items()},
            _REQUESTS[grad_req],
            set(frozen),
            ctx,
            group2ctx or {},
            type_name(compute_type),
            recompute,
        )
        self._weight_names = [name for name in symbol.list_arguments() if name not in shapes]
        self._arguments = _wrapped(self._handle.arg_dict)
        self._fed: list[NDArray] = []

    @property
    def arg_dict(self) -> dict[str, NDArray]:
        """The inputs and the weights."""
        return dict(self._arguments)

    @property
    def weights(self) -> dict[str, NDArray]:
        """Those that get a gradient, front layer first."""
        return {name: self._arguments[name] for name in self.grad_dict}

    @property
    def grad_dict(self) -> dict[str, NDArray]:
        """The gradients of `weights`, in their order."""
        found = self._handle.grad_dict
        return {name: NDArray(found[name]) for name in self._weight_names if name in found}

    @property
    def aux_dict(self) -> dict[str, NDArray]:
        """The auxiliary states, such as BatchNorm's moving statistics."""
        return _wrapped(self._handle.aux_dict)

    @property
    def params(self) -> dict[str, NDArray]:
        """All weights and states, as a checkpoint names them: arg:NAME and aux:NAME."""
        weights = {f"arg:{name}": self._arguments[name] for name in self._weight_names}
        return weights | {f"aux:{name}": state for name, state in self.aux_dict.items()}

    def set_params(self, params: Mapping[str, NDArray | ArrayLike]) -> None:
        """Copies every weight and state from a checkpoint, whose names may lack arg: and aux:."""
        copies = []
        for name, target in self.params.items():
            value = params.get(name, params.get(name.partition(":")[2]))
            if value is None:
                raise KeyError(f"the params have no {name}")
            copies.append((conform(name, value, target), target))
        for source, target in copies:
            source._handle.copy_to(target._handle)

    def initialize(self, seed: int = 0) -> None:
        """Gives each weight and state its first values, by its `init` or else by its name."""
        tags = self._symbol.variable_attributes()
        for prefixed, target in self.params.items():
            name = prefixed.partition(":")[2]
            _core.initialize(name, target._handle, tags.get(name, {}).get("__init__", ""), seed)

    def forward(self, /, is_train: bool = False, **inputs: NDArray | ArrayLike) -> list[NDArray]:
        """Copies in the inputs, and returns the outputs, which the next forward overwrites.

        `is_train` turns on Dropout and batch statistics.
        """
        if unknown := inputs.keys() - self._arguments.keys():
            raise KeyError(f"the symbol has no argument {min(unknown)}")
        sources = [conform(name, value, self._arguments[name]) for name, value in inputs.items()]
        # A loop that never waits would otherwise queue all its batches.
        earlier, self._fed = self._fed, sources
        for source in earlier:
            source.wait()
        for name, source in zip(inputs, sources, strict=True):
            source._handle.copy_to(self._arguments[name]._handle)
        self._handle.forward(is_train)
        return [NDArray(output) for output in self._handle.outputs]

    def backward(self, head_grads: NDArray | Sequence[NDArray | None] = ()) -> None:
        """Once after each forward. It takes a gradient for each output that is not a loss."""
        given = [head_grads] if isinstance(head_grads, NDArray) else head_grads
        self._handle.backward(gradient_handles(given))

    def reshape(self, /, **shapes: Sequence[int]) -> Executor:
        """An executor for inputs of other shapes, which shares this one's weights and memory."""
        other = copy.copy(self)
        other._handle = self._handle.reshape(shapes)
        other._arguments = _wrapped(other._handle.arg_dict)
        return other

    def set_random_position(self, *, seed: int = 0, step: int = 0, first_sample: int = 0) -> None:
        """All that the next forward's random operators draw from. Training advances the step."""
        self._handle.set_random_position(seed, step, first_sample)
