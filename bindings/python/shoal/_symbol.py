"""Graphs of operators."""

from __future__ import annotations

import collections
import itertools
import numbers
import os
import subprocess
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from shoal import _core
from shoal._arithmetic import Arithmetic, Operation
from shoal._settings import Setting, as_texts, given_texts

Shapes = dict[str, tuple[int, ...]]

_counters: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)


class Symbol(Arithmetic):
    """The outputs of an immutable graph. Make one with the functions of shoal.sym, or load it."""

    __slots__ = ("_handle",)

    def __init__(self, handle: _core.Symbol) -> None:
        if not isinstance(handle, _core.Symbol):
            raise TypeError("make a Symbol with the functions of shoal.sym, or with Symbol.load")
        self._handle = handle

    @staticmethod
    def from_json(json: str) -> Symbol:
        """Reads MXNet's symbol JSON."""
        return Symbol(_core.Symbol.from_json(json))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Symbol:
        return Symbol.from_json(Path(path).read_text(encoding="utf-8"))

    def to_json(self) -> str:
        return self._handle.to_json()

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.to_json(), encoding="utf-8")

    def to_dot(self, /, **shapes: Sequence[int]) -> str:
        """A drawing for Graphviz. With the shapes of the inputs, it shows all others."""
        return self._handle.to_dot(shapes)

    def list_arguments(self) -> list[str]:
        return self._handle.list_arguments()

    def list_auxiliary_states(self) -> list[str]:
        return self._handle.list_auxiliary_states()

    def list_outputs(self) -> list[str]:
        return self._handle.list_outputs()

    def get_internals(self) -> Symbol:
        """A symbol whose outputs are every variable and every output in the graph."""
        return Symbol(self._handle.get_internals())

    def infer_shape(self, /, **shapes: Sequence[int]) -> tuple[Shapes, Shapes, Shapes]:
        """From the shapes of some variables, those of all arguments, outputs and states."""
        return self._handle.infer_shape(shapes)

    def __getitem__(self, output: int | str) -> Symbol:
        """One output, by its place or its name."""
        if isinstance(output, str):
            return Symbol(self._handle.output_named(output))
        return Symbol(self._handle.output_at(range(len(self))[output]))

    def __len__(self) -> int:
        return len(self.list_outputs())

    def __iter__(self) -> Iterator[Symbol]:
        return (self[output] for output in range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Symbol.from_json, (self.to_json(),)

    def __repr__(self) -> str:
        return f"<Symbol {', '.join(map(repr, self.list_outputs()))}>"

    def _repr_svg_(self) -> str | None:
        try:
            return subprocess.check_output(["dot", "-Tsvg"], input=self.to_dot(), encoding="utf-8")
        except FileNotFoundError:
            warnings.warn("install Graphviz to see a Symbol as a drawing", stacklevel=2)
            return None

    def _combine(self, operation: Operation, other: Any, reflected: bool = False) -> Symbol:
        if isinstance(other, numbers.Real):
            name = operation.number_first if reflected else operation.number_second
            return call_operator(name, [self], [("scalar", float(other), None)])
        if not isinstance(other, Symbol):
            return NotImplemented  # type: ignore[no-any-return]
        return call_operator(operation.elementwise, [self, other], [])


def Variable(
    name: str,
    *,
    shape: Sequence[int] | None = None,
    init: str | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> Symbol:
    """An input or a weight. Variables with one name are one variable.

    Args:
        shape: For one that cannot be inferred.
        init: Its initializer, as for shoal.initialize.
        attrs: Tags, such as ctx_group and lr_mult.
    """
    tags = {"__shape__": shape, "__init__": init, **(attrs or {})}
    given = {tag: value for tag, value in tags.items() if value is not None}
    return Symbol(_core.Symbol.variable(name, as_texts(given)))


def Group(symbols: Sequence[Symbol]) -> Symbol:
    """A symbol with the outputs of all of these."""
    return Symbol(_core.Symbol.group([symbol_handle("a member", one) for one in symbols]))


def symbol_handle(subject: str, value: object) -> _core.Symbol:
    if not isinstance(value, Symbol):
        raise TypeError(f"{subject} is of type {type(value).__name__}; expected a Symbol")
    return value._handle


def call_operator(
    op: str,
    inputs: Mapping[str, Symbol | None] | Sequence[Symbol],
    settings: Sequence[Setting],
    name: str | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> Symbol:
    """What the functions of shoal.sym do."""
    if name is None:
        name = f"{op.lower()}{next(_counters[op.lower()])}"
    named = list(inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs))
    while named and named[-1][1] is None:
        named.pop()
    handles = [
        symbol_handle(f"{op}: input {slot}", Variable(f"{name}_{slot}") if one is None else one)
        for slot, one in named
    ]
    attributes = given_texts(settings) | as_texts(attrs or {})
    return Symbol(_core.Symbol.apply(op, name, handles, attributes))
