"""Python's values as the text that operators and optimizers take."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

# The name of an operator's setting, its value, and its default.
Setting = tuple[str, Any, Any]


def type_name(dtype: DTypeLike) -> str:
    return dtype if isinstance(dtype, str) and dtype == "bfloat16" else np.dtype(dtype).name


def as_text(name: str, value: object) -> str:
    if value is None or isinstance(value, str | bool | np.bool_ | numbers.Integral):
        return str(value)
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, tuple | list):
        return f"({', '.join(as_text(name, item) for item in value)})"
    if isinstance(value, type | np.dtype):
        return type_name(value)
    raise TypeError(
        f"{name} is of type {type(value).__name__}; expected a number, a text, a tuple or a dtype"
    )


def as_texts(settings: Mapping[str, object]) -> dict[str, str]:
    return {name: as_text(name, value) for name, value in settings.items()}


def given_texts(settings: Iterable[Setting]) -> dict[str, str]:
    """Leaves out the defaults, of which Python has only rounded values."""
    return {
        name: as_text(name, value)
        for name, value, default in settings
        if type(value) is not type(default) or value != default
    }
