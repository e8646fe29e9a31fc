"""Calls the C API of any library that has it, in Python's types."""

import ctypes
import itertools
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p

import numpy as np

DTYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64"]
Handles = POINTER(c_void_p)
Texts = POINTER(c_char_p)


class Refused(Exception):
    pass


def listed(kind, items):
    items = list(items)
    return (kind * len(items))(*items)


def texts(items):
    return listed(c_char_p, (str(item).encode() for item in items))


def handles(items):
    return listed(c_void_p, items)


def settings(given):
    return len(given), texts(given), texts(given.values())


def packed(shapes):
    """The names of the shapes, where each starts, and their extents."""
    starts = itertools.accumulate(map(len, shapes.values()), initial=0)
    return texts(shapes), listed(c_uint, starts), listed(c_int, itertools.chain(*shapes.values()))


def take(pointer, count):
    return [c_void_p(handle) if handle else None for handle in pointer[:count]]


class Library:
    def __init__(self, path):
        self.dll = ctypes.CDLL(path)
        self.dll.MXGetLastError.restype = c_char_p
        # MXNet registers its older operators at this call.
        self.results("MXSymbolListAtomicSymbolCreators", [], c_uint, Handles)

    def __getattr__(self, name):
        def call(*arguments):
            arguments = [a.encode() if isinstance(a, str) else a for a in arguments]
            if getattr(self.dll, name)(*arguments) != 0:
                raise Refused(self.dll.MXGetLastError().decode())

        return call

    def results(self, name, arguments, *kinds):
        """Calls a function whose last arguments point to results of these kinds."""
        outs = [kind() for kind in kinds]
        getattr(self, name)(*arguments, *map(byref, outs))
        return [out.value if isinstance(out, (c_int, c_uint, c_char_p)) else out for out in outs]

    def new(self, name, *arguments):
        return self.results(name, arguments, c_void_p)[0]

    def number(self, name, *arguments):
        return self.results(name, arguments, c_int)[0]

    def names(self, name, *arguments):
        count, items = self.results(name, arguments, c_uint, Texts)
        return [item.decode() for item in items[:count]]

    def array(self, values, device=0):
        shape = listed(c_uint, values.shape)
        code = DTYPES.index(values.dtype.name)
        array = self.new("MXNDArrayCreateEx", shape, values.ndim, 1, device, 0, code)
        self.write(array, values)
        return array

    def write(self, array, values):
        self.MXNDArraySyncCopyFromCPU(array, values.ctypes, c_size_t(values.size))

    def shape(self, array):
        ndim, extents = self.results("MXNDArrayGetShapeEx", [array], c_int, POINTER(c_int))
        return tuple(extents[:ndim])

    def read(self, array):
        """Of a handle, of None, or of a list of them."""
        if array is None or isinstance(array, list):
            return array and [self.read(one) for one in array]
        values = np.empty(self.shape(array), DTYPES[self.number("MXNDArrayGetDType", array)])
        self.MXNDArraySyncCopyToCPU(array, values.ctypes, c_size_t(values.size))
        return values

    def invoke(self, op, *inputs, out=None, **given):
        count = c_int(1 if out else 0)
        outputs = ctypes.cast(handles([out]), Handles) if out else Handles()
        call = self.new("NNGetOpHandle", op), len(inputs), handles(inputs)
        self.MXImperativeInvoke(*call, byref(count), byref(outputs), *settings(given))
        return take(outputs, count.value) if count.value > 1 else c_void_p(outputs[0])

    def apply(self, op, name, inputs, **given):
        """`inputs` is a list, or a dict by name."""
        symbol = self.new(
            "MXSymbolCreateAtomicSymbol", self.new("NNGetOpHandle", op), *settings(given)
        )
        self.compose(symbol, name, inputs)
        return symbol

    def compose(self, symbol, name, inputs):
        keys, values = (
            (texts(inputs), inputs.values()) if isinstance(inputs, dict) else (None, inputs)
        )
        self.MXSymbolCompose(symbol, name, len(inputs), keys, handles(values))

    def infer(self, symbol, **shapes):
        """The shapes of arguments, outputs and auxiliary states, or None if some are unknown."""
        kinds = [c_uint, POINTER(c_int), POINTER(POINTER(c_int))] * 3
        *lists, complete = self.results(
            "MXSymbolInferShapeEx", [symbol, len(shapes), *packed(shapes)], *kinds, c_int
        )
        triples = [lists[start : start + 3] for start in (0, 3, 6)]
        found = [[tuple(data[i][: ndim[i]]) for i in range(n)] for n, ndim, data in triples]
        return found if complete else None

    def outputs(self, executor):
        count, arrays = self.results("MXExecutorOutputs", [executor], c_uint, Handles)
        return take(arrays, count)

    def bound(self, name, arguments, shared):
        """What SimpleBind or Reshape makes: an executor, its arguments, gradients and states."""
        count, aux_count = c_uint(), c_uint()
        args, grads, aux = Handles(), Handles(), Handles()
        places = map(byref, (count, args, grads, aux_count, aux))
        executor = self.new(name, *arguments, *places, shared)
        return (
            executor,
            take(args, count.value),
            take(grads, count.value),
            take(aux, aux_count.value),
        )

    def loaded(self, name, *arguments):
        count, arrays, named, names = self.results(name, arguments, c_uint, Handles, c_uint, Texts)
        return names[:named], self.read(take(arrays, count))
