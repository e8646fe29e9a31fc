"""Python's arithmetic, for arrays and symbols alike."""

from typing import Any, NamedTuple, TypeVar

Self = TypeVar("Self", bound="Arithmetic")


class Operation(NamedTuple):
    """The operators for each pair of operands."""

    elementwise: str
    broadcasting: str
    number_second: str
    number_first: str


ADD = Operation("elemwise_add", "broadcast_add", "_plus_scalar", "_plus_scalar")
SUBTRACT = Operation("elemwise_sub", "broadcast_sub", "_minus_scalar", "_rminus_scalar")
MULTIPLY = Operation("elemwise_mul", "broadcast_mul", "_mul_scalar", "_mul_scalar")
DIVIDE = Operation("elemwise_div", "broadcast_div", "_div_scalar", "_rdiv_scalar")
POWER = Operation("_power", "broadcast_power", "_power_scalar", "_rpower_scalar")


class Arithmetic:
    __slots__ = ()
    __array_priority__ = 100.0  # NumPy then leaves `its array + ours` to us.

    def _combine(self: Self, operation: Operation, other: Any, reflected: bool = False) -> Self:
        raise NotImplementedError

    def __neg__(self: Self) -> Self:
        return self._combine(MULTIPLY, -1)

    def __add__(self: Self, other: Self | float) -> Self:
        return self._combine(ADD, other)

    def __radd__(self: Self, other: float) -> Self:
        return self._combine(ADD, other, reflected=True)

    def __sub__(self: Self, other: Self | float) -> Self:
        return self._combine(SUBTRACT, other)

    def __rsub__(self: Self, other: float) -> Self:
        return self._combine(SUBTRACT, other, reflected=True)

    def __mul__(self: Self, other: Self | float) -> Self:
        return self._combine(MULTIPLY, other)

    def __rmul__(self: Self, other: float) -> Self:
        return self._combine(MULTIPLY, other, reflected=True)

    def __truediv__(self: Self, other: Self | float) -> Self:
        return self._combine(DIVIDE, other)

    def __rtruediv__(self: Self, other: float) -> Self:
        return self._combine(DIVIDE, other, reflected=True)

    def __pow__(self: Self, other: Self | float) -> Self:
        return self._combine(POWER, other)

    def __rpow__(self: Self, other: float) -> Self:
        return self._combine(POWER, other, reflected=True)
