"""Arrays, the ways to make them, and direct calls of operators."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from shoal import _core
from shoal._arithmetic import ADD, DIVIDE, MULTIPLY, SUBTRACT, Arithmetic, Operation
from shoal._settings import Setting, as_text, given_texts, type_name

_DLPACK_CPU = 1
_DLPACK_CUDA = 2


def _comparison(name: str) -> Operation:
    return Operation(f"_{name}", f"broadcast_{name}", f"_{name}_scalar", "")


class NDArray(Arithmetic):
    """A row-major array on a device. Make one with array, zeros or from_dlpack.

    Calls only queue work, and a failure is raised by the next call that needs the values.
    numpy.asarray and DLPack share its memory, and numpy.array and asnumpy copy it.
    """

    __slots__ = ("_handle",)

    def __init__(self, handle: _core.Array) -> None:
        if not isinstance(handle, _core.Array):
            raise TypeError("make an NDArray with shoal.array, shoal.zeros or shoal.from_dlpack")
        self._handle = handle

    @property
    def shape(self) -> tuple[int, ...]:
        """There are no scalars: a lone number has the shape (1,)."""
        return self._handle.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any] | Literal["bfloat16"]:
        name = self._handle.dtype
        return "bfloat16" if name == "bfloat16" else np.dtype(name)

    @property
    def ctx(self) -> str:
        """Its device, such as "cpu" or "gpu:1"."""
        return self._handle.ctx

    def wait(self) -> None:
        """Blocks until all queued work that reads or writes the array has ended."""
        self._handle.wait()

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """A copy of the values, from any device."""
        return np.asarray(self.copy("cpu"))

    def item(self) -> Any:
        """The value of an array of one element."""
        return self.asnumpy().item()

    def copy(self, ctx: str | None = None) -> NDArray:
        """A dense copy, by default on the same device. Autograd does not record it."""
        target = _core.allocate(self.shape, ctx or self.ctx, self._handle.dtype)
        self._handle.copy_to(target)
        return NDArray(target)

    def astype(self, dtype: DTypeLike) -> NDArray:
        return _invoke("Cast", [self], {"dtype": type_name(dtype)})

    def reshape(self, *shape: int | Sequence[int]) -> NDArray:
        """A view. One extent may be -1."""
        dims = [int(dim) for dim in np.ravel(np.array(shape).astype(int, casting="safe"))]
        if dims.count(-1) == 1 and (rest := -math.prod(dims)) > 0:
            dims[dims.index(-1)] = self.size // rest
        return NDArray(self._handle.reshape(dims))

    def detach(self) -> NDArray:
        """The same memory, which autograd takes as a constant."""
        return NDArray(self._handle.detach())

    def attach_grad(self, grad_req: Literal["write", "add"] = "write") -> None:
        """Makes it a variable of autograd, whose gradient backward writes or adds to `grad`."""
        if grad_req not in ("write", "add"):
            raise ValueError(f"grad_req is {grad_req!r}; expected 'write' or 'add'")
        _core.attach_gradient(self._handle, grad_req == "add")

    @property
    def grad(self) -> NDArray:
        gradient = _core.gradient_of(self._handle)
        if gradient is None:
            raise _core.Error("the array has no gradient; call attach_grad before recording")
        return NDArray(gradient)

    def backward(self, head_grad: NDArray | None = None, *, retain_graph: bool = False) -> None:
        """Queues the gradients of the variables that this result was recorded from."""
        _core.backward([self._handle], gradient_handles([head_grad]), retain_graph)

    def __getitem__(self, rows: int | slice) -> NDArray:
        """A view of one row, or of neighbouring rows."""
        count, *rest = self.shape
        if isinstance(rows, slice) and rows.step in (None, 1):
            begin, end, _ = rows.indices(count)
            return NDArray(self._handle.slice(begin, max(begin, end)))
        if isinstance(rows, bool) or not isinstance(rows, numbers.Integral):
            raise TypeError(
                f"the index is {rows!r}; expected a row or a slice of neighbouring rows, "
                "and otherwise use shoal.nd.slice or shoal.nd.take"
            )
        if not -count <= (row := int(rows)) < count:
            raise IndexError(f"row {row} is not within shape {self.shape}")
        return NDArray(self._handle.slice(row % count, row % count + 1).reshape(rest or [1]))

    def __setitem__(self, rows: int | slice, value: NDArray | ArrayLike) -> None:
        """Copies an NDArray of the same shape, or anything else that NumPy can broadcast."""
        target = self[rows]
        if not isinstance(value, NDArray):
            value = np.broadcast_to(on_host(value), target.shape)
        conform("the value", value, target)._handle.copy_to(target._handle)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __repr__(self) -> str:
        shown = self.detach().astype("float32") if self._handle.dtype == "bfloat16" else self
        values = np.array2string(shown.asnumpy(), separator=", ", prefix="NDArray(")
        return f"NDArray({values}, dtype={self.dtype}, ctx={self.ctx})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.asnumpy(), self.ctx)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if self._handle.dtype == "bfloat16":
            raise TypeError("NumPy has no bfloat16; convert the array with astype")
        if self.ctx.startswith("gpu"):
            raise TypeError(f"the array is on {self.ctx}; copy it to NumPy with asnumpy")
        return np.array(self._handle.lend(), dtype=dtype, copy=copy)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        return (self.copy() if copy else self)._handle.lend().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        device, _, number = self.ctx.partition(":")
        return (_DLPACK_CUDA, int(number)) if device == "gpu" else (_DLPACK_CPU, 0)

    def _combine(
        self, operation: Operation, other: Any, reflected: bool = False, out: Sequence[NDArray] = ()
    ) -> NDArray:
        if isinstance(other, numbers.Real):
            name = operation.number_first if reflected else operation.number_second
            return _invoke(name, [self], {"scalar": as_text("the number", float(other))}, out)
        if isinstance(other, np.ndarray | np.generic | list | tuple):
            other = array(other, self.dtype, self.ctx)
        if not isinstance(other, NDArray):
            return NotImplemented  # type: ignore[no-any-return]
        name = operation.elementwise if self.shape == other.shape else operation.broadcasting
        return _invoke(name, [other, self] if reflected else [self, other], {}, out)

    def __iadd__(self, other: NDArray | float) -> NDArray:
        return self._combine(ADD, other, out=[self])

    def __isub__(self, other: NDArray | float) -> NDArray:
        return self._combine(SUBTRACT, other, out=[self])

    def __imul__(self, other: NDArray | float) -> NDArray:
        return self._combine(MULTIPLY, other, out=[self])

    def __itruediv__(self, other: NDArray | float) -> NDArray:
        return self._combine(DIVIDE, other, out=[self])

    def __matmul__(self, other: NDArray) -> NDArray:
        if isinstance(other, NDArray) and max(self.ndim, other.ndim) > 2:
            raise ValueError("@ takes vectors and matrices; use shoal.nd.batch_dot or shoal.nd.dot")
        return _invoke("dot", [self, other], {})

    # These give 0 or 1 for each element.
    def __eq__(self, other: object) -> NDArray:  # type: ignore[override]
        return self._combine(_comparison("equal"), other)

    def __ne__(self, other: object) -> NDArray:  # type: ignore[override]
        return self._combine(_comparison("not_equal"), other)

    def __lt__(self, other: NDArray | float) -> NDArray:
        return self._combine(_comparison("lesser"), other)

    def __le__(self, other: NDArray | float) -> NDArray:
        return self._combine(_comparison("lesser_equal"), other)

    def __gt__(self, other: NDArray | float) -> NDArray:
        return self._combine(_comparison("greater"), other)

    def __ge__(self, other: NDArray | float) -> NDArray:
        return self._combine(_comparison("greater_equal"), other)


def array(values: NDArray | ArrayLike, dtype: DTypeLike | None = None, ctx: str = "cpu") -> NDArray:
    """A copy of an array in any layout, or of nested lists of numbers.

    Operators compute in float32, so without a `dtype` that is what float64 and Python's numbers
    become. It raises rather than round a number to an integer, and rather than change an integer
    unless `dtype` is a floating-point type.
    """
    return _convert(values, None if dtype is None else type_name(dtype), ctx, dtype is not None)


def _convert(
    values: NDArray | ArrayLike, wanted: str | None, ctx: str, may_round_integers: bool
) -> NDArray:
    if isinstance(values, NDArray) and wanted in (None, values._handle.dtype):
        return values.copy(ctx)
    if wanted == "bfloat16":
        return _convert(values, "float32", ctx, may_round_integers).astype(wanted)
    source = on_host(values)
    if wanted is None:
        keeps_type = hasattr(values, "dtype") and source.dtype.name != "float64"
        wanted = source.dtype.name if keeps_type else "float32"
    result = NDArray(_core.allocate(source.shape or (1,), "cpu", wanted))
    target = np.asarray(result)
    with np.errstate(invalid="ignore"):
        np.copyto(target, source, casting="unsafe")
    may_round = target.dtype.kind == "f" and (may_round_integers or source.dtype.kind == "f")
    if not may_round and not _is_exact(source, target):
        raise ValueError(f"{wanted} cannot hold these {source.dtype} values exactly")
    return result if ctx == "cpu" else result.copy(ctx)


def _is_exact(source: np.ndarray[Any, Any], cast: np.ndarray[Any, Any]) -> bool:
    # NumPy takes float64 to hold any 64-bit integer, both in can_cast and when it compares.
    if np.can_cast(source.dtype, cast.dtype) and (cast.dtype.kind != "f" or source.itemsize < 8):
        return True
    with np.errstate(invalid="ignore"):
        return bool((cast == source).all() and (cast.astype(source.dtype) == source).all())


def zeros(shape: int | Sequence[int], dtype: DTypeLike = "float32", ctx: str = "cpu") -> NDArray:
    dims = shape if isinstance(shape, Sequence) else [shape]
    handle = _core.allocate([operator.index(dim) for dim in dims], ctx, type_name(dtype))
    handle.set_zero()
    return NDArray(handle)


def from_dlpack(source: Any) -> NDArray:
    """An array over the memory of another library's, such as NumPy's or PyTorch's.

    It raises BufferError unless that is writable, C-contiguous and on the CPU.
    """
    if isinstance(source, NDArray):
        return source.detach()
    _refuse_mask(source)
    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"a {type(source).__name__} has no __dlpack__; shoal.array makes a copy")
    if hasattr(source, "is_neg") and source.is_neg():  # PyTorch would lend it without the sign.
        raise BufferError("from_dlpack: the tensor's negation is pending; give its resolve_neg()")
    try:
        capsule = source.__dlpack__(max_version=(1, 0))
    except TypeError:  # As the standard has it, for a library from before versions.
        capsule = source.__dlpack__()
    return NDArray(_core.borrow(capsule))


def wait_all() -> None:
    """Blocks until no work is queued, and raises the first failure that nothing has raised."""
    _core.wait_all()


def seed(value: int) -> None:
    """Restarts the random numbers of direct calls."""
    _core.seed(value)


def gpu_count() -> int:
    """0 if there is no GPU, no driver, or no CUDA in this build."""
    return _core.gpu_count()


def _restore(values: np.ndarray[Any, Any], ctx: str) -> NDArray:
    return array(values, values.dtype, ctx)


def _refuse_mask(values: object) -> None:
    if isinstance(values, np.ma.MaskedArray):
        raise TypeError("an array has no mask; give the masked array's filled()")


def on_host(values: NDArray | ArrayLike) -> np.ndarray[Any, Any]:
    """The values as real numbers in NumPy, in whatever type and layout they have."""
    _refuse_mask(values)
    source = values.asnumpy() if isinstance(values, NDArray) else np.asarray(values)
    if source.dtype.kind not in "biuf":
        raise TypeError(f"the values are of type {source.dtype}; expected real numbers")
    return source


def conform(subject: str, value: NDArray | ArrayLike, like: NDArray) -> NDArray:
    """The value with the type of `like`, whose shape it must have."""
    if not isinstance(value, NDArray) or value._handle.dtype != like._handle.dtype:
        value = _convert(value, like._handle.dtype, "cpu", may_round_integers=False)
    if value.shape != like.shape:
        raise ValueError(f"{subject} has shape {value.shape}; expected {like.shape}")
    return value


def handle_of(subject: str, value: object) -> _core.Array:
    if not isinstance(value, NDArray):
        raise TypeError(
            f"{subject} is of type {type(value).__name__}; expected an NDArray, "
            "as from shoal.array or shoal.from_dlpack"
        )
    return value._handle


def handles_of(subject: str, values: NDArray | Sequence[NDArray]) -> list[_core.Array]:
    several = isinstance(values, Sequence)
    return [handle_of(subject, value) for value in (values if several else [values])]


def gradient_handles(gradients: Sequence[NDArray | None]) -> list[_core.Array | None]:
    return [None if one is None else handle_of("a head's gradient", one) for one in gradients]


def _invoke(
    op: str, inputs: list[NDArray], settings: Mapping[str, str], out: Sequence[NDArray] = ()
) -> NDArray:
    (result,) = _core.invoke(
        op, handles_of("an operand", inputs), settings, handles_of("out", out), None
    )
    return out[0] if out else NDArray(result)


def call_operator(
    op: str,
    inputs: Mapping[str, NDArray | None] | Sequence[NDArray],
    settings: Sequence[Setting],
    out: NDArray | Sequence[NDArray],
    ctx: str | None,
) -> list[NDArray]:
    """What the functions of shoal.nd do."""
    named = list(inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs))
    while named and named[-1][1] is None:
        named.pop()
    handles = [handle_of(f"{op}: input {name}", value) for name, value in named]
    results = _core.invoke(op, handles, given_texts(settings), handles_of("out", out), ctx)
    return [NDArray(result) for result in results]
