"""Makes the same calls to Shoal's library and to MXNet's, and expects the same answers.

Usage: c_api_parity.py LIBSHOAL SEED
"""

import ctypes
import importlib.util
import itertools
import re
import subprocess
import sys
from ctypes import (
    CFUNCTYPE,
    POINTER,
    byref,
    c_bool,
    c_char_p,
    c_float,
    c_int,
    c_size_t,
    c_uint,
    c_void_p,
)
from pathlib import Path

import numpy as np
from c_library import (
    DTYPES,
    Handles,
    Library,
    Refused,
    Texts,
    handles,
    listed,
    packed,
    settings,
    take,
    texts,
)

MXNET = Path(importlib.util.find_spec("mxnet").origin).parent
HEADERS = Path(__file__).parents[2] / "bindings" / "include"
HEADER_NAMES = ["mxnet/c_api.h", "mxnet/c_predict_api.h", "nnvm/c_api.h"]
Monitor = CFUNCTYPE(None, c_char_p, c_void_p, c_void_p)
SCENARIOS = []


def scenario(function):
    """A generator of answers, from a library and a function that draws arrays."""
    SCENARIOS.append(function)
    return function


def refuses(function, *arguments, **given):
    try:
        function(*arguments, **given)
    except Refused:
        return
    raise AssertionError(f"{function} took {arguments} {given}")


@scenario
def views(c, draw):
    yield c.number("MXGetVersion")
    whole = c.array(draw(4, 6))
    for dims in [(0, 2, -1), (-1,), (3, 8), (2, 5)]:
        yield c.read(c.new("MXNDArrayReshape", whole, len(dims), listed(c_int, dims)))
    for dims in [(5, 5), (-1, -1), (0, 0, 0)]:
        refuses(c.new, "MXNDArrayReshape", whole, len(dims), listed(c_int, dims))
    row = c.new("MXNDArrayAt", c.new("MXNDArraySlice", whole, 1, 3), 1)
    c.invoke("_set_value", src=5, out=c.new("MXNDArrayAt", row, 2))
    yield c.read([row, whole])
    c.MXNDArrayWaitToRead(whole)
    yield ctypes.cast(c.new("MXNDArrayGetData", row), POINTER(c_float))[:6]
    refuses(c.write, whole, draw(5))
    refuses(c.new, "MXNDArraySlice", whole, 2, 5)
    for array in c.new("MXNDArrayCreateNone"), c.array(np.arange(3), device=1):
        yield c.shape(array), c.number("MXNDArrayGetDType", array)
        yield c.results("MXNDArrayGetContext", [array], c_int, c_int)


@scenario
def files(c, draw):
    arrays = handles([c.array(draw(2, 3)), c.array(np.arange(4, dtype="int32"))])
    for keys in texts(["arg:w", "aux:n"]), None:
        c.MXNDArraySave("arrays.params", 2, arrays, keys)
        data = Path("arrays.params").read_bytes()
        yield data, c.loaded("MXNDArrayLoad", "arrays.params")
        yield c.loaded("MXNDArrayLoadFromBuffer", data, c_size_t(len(data)))
        refuses(c.loaded, "MXNDArrayLoadFromBuffer", data, c_size_t(len(data) - 20))


@scenario
def calls(c, draw):
    a, b = c.array(draw(3, 4)), c.array(np.abs(draw(3, 4)) + 0.5)
    for op in ["_plus", "_minus", "_mul", "_div", "_mod"]:
        yield c.read(c.invoke(op, a, b, out=c.new("MXNDArrayCreateNone")))
        yield c.read(c.invoke(f"{op}_scalar", a, scalar=0.7))
        yield c.read(c.invoke(op, c.invoke(f"{op}_scalar", a, scalar=1.5, out=a), b, out=a))
    for op in ["Plus", "Minus", "Mul", "Div", "Mod", "Power", "Maximum", "Minimum"]:
        yield c.read([c.invoke(f"_{op}", b, b), c.invoke(f"_{op}Scalar", b, scalar=0.9)])
    for op in ["Minus", "Div", "Mod", "Power"]:
        yield c.read(c.invoke(f"_R{op}Scalar", b, scalar=2.5))
    yield c.read([c.invoke(op, b) for op in ["argmax_channel", "norm", "sqrt"]])
    yield c.read(c.invoke("clip", b, a_min=0.7, a_max=1, out=b))
    yield c.read(c.invoke("SliceChannel", b, num_outputs=2))
    yield c.read(c.invoke("Crop", c.array(draw(1, 2, 5, 5)), num_args=1, h_w=(2, 3)))
    for dtype in ["float32", "float64", "float16", "int32"]:
        target = c.array(np.zeros((3, 4), dtype), device=1)
        yield c.read(c.invoke("_copyto", b, out=target))
        yield c.read(c.invoke("_set_value", src=3, out=target))
    zeros = c.invoke("_zeros", shape=(2,), ctx="cpu(1)")
    yield c.read(zeros), c.results("MXNDArrayGetContext", [zeros], c_int, c_int)
    wide = c.array(np.zeros(40000, "float32"))
    for op, given in ("_random_normal", {"loc": 2, "scale": 3}), ("_random_uniform", {"high": 14}):
        values = c.read(c.invoke(op, out=wide, **given))
        yield round(values.mean()), round(values.std())
    refuses(c.invoke, "_plus", a, wide)
    refuses(c.invoke, "_copyto", a, out=wide)


@scenario
def updates(c, draw):
    states = {
        "sgd": 0,
        "sgd_mom": 1,
        "adam": 2,
        "rmsprop": 1,
        "rmspropalex": 3,
        "signsgd": 0,
        "signum": 1,
    }
    for name, count in states.items():
        weight = c.array(draw(7))
        kept = [c.array(np.zeros(7, "float32")) for _ in range(count)]
        given = {"momentum": 0.8} if count == 1 and name != "rmsprop" else {}
        for _ in range(3):
            inputs = weight, c.array(draw(7)), *kept
            c.invoke(f"{name}_update", *inputs, out=weight, lr="0.1f", wd=0.01, **given)
        yield c.read([weight, *kept])


def network(c):
    data = c.new("MXSymbolCreateVariable", "data")
    net = c.apply("Convolution", "conv", {"data": data}, kernel=(3, 3), num_filter=2, no_bias=True)
    mean = c.new("MXSymbolCreateVariable", "own_mean")
    net = c.apply("BatchNorm", "bn", {"moving_mean": mean, "data": net}, fix_gamma=False)
    net = c.apply("Concat", "both", [net, c.apply("tanh", "tanh", [net])], num_args=2)
    net = c.apply("FullyConnected", "fc", [net], num_hidden=3)
    return c.apply("SoftmaxOutput", "softmax", {"data": net})


def attributes(c, symbol):
    count, items = c.results("MXSymbolListAttrShallow", [symbol], c_uint, Texts)
    return sorted(zip(items[: 2 * count][::2], items[: 2 * count][1::2], strict=True))


@scenario
def symbols(c, _draw):
    net = network(c)
    c.MXSymbolSaveToFile(net, "net.json")
    json = c.results("MXSymbolSaveToJSON", [net], c_char_p)[0]
    internals = c.new("MXSymbolGetInternals", net)
    layer = c.new("MXSymbolGetOutput", internals, 2)
    group = c.new("MXSymbolCreateGroup", 2, handles([layer, net]))
    read = c.new("MXSymbolCreateFromFile", "net.json"), c.new("MXSymbolCreateFromJSON", json)
    for symbol in net, internals, layer, group, *read:
        yield [
            c.names(f"MXSymbolList{kind}", symbol)
            for kind in ("Arguments", "AuxiliaryStates", "Outputs")
        ]
        yield [c.names("NNSymbolListInputNames", symbol, option) for option in range(3)]
        yield c.number("MXSymbolGetNumOutputs", symbol), c.infer(symbol, data=(2, 1, 5, 4))
        yield c.results("MXSymbolGetName", [symbol], c_char_p, c_int)
    yield c.infer(net), c.infer(net, data=(0, 1, 5, 4))
    refuses(c.infer, net, data=(2, 1, 5, 4), fc_bias=(4,))
    refuses(c.infer, net, date=(2, 1, 5, 4))
    typed = [layer, 1, texts(["data"]), listed(c_int, [1])]
    count, types, *_ = c.results("MXSymbolInferType", typed, *[c_uint, POINTER(c_int)] * 3, c_int)
    yield types[:count]

    copy = c.new("MXSymbolCopy", layer)
    for key, value in ("lr_mult", "2"), ("__mood__", "calm"), ("num_filter", "5"):
        c.MXSymbolSetAttr(layer, key, value)
        yield c.results("MXSymbolGetAttr", [layer, key], c_char_p, c_int)
    yield attributes(c, c.new("MXSymbolGetOutput", group, 0)), attributes(c, copy)
    c.compose(
        copy, "again", {"data": c.apply("relu", "relu", [c.new("MXSymbolCreateVariable", "x")])}
    )
    yield c.names("MXSymbolListOutputs", c.new("MXSymbolGetInternals", copy))
    refuses(c.apply, "FullyConnected", "fc", {"date": layer}, num_hidden=3)
    refuses(c.apply, "FullyConnected", "fc", [layer], num_hiden=3)


def train(c, draw, executor, args, grads, aux, heads=()):
    for array in args + aux:
        values = draw(*c.shape(array))
        c.write(
            array,
            np.abs(values).round() % 3 + np.float32(array in aux) if values.ndim == 1 else values,
        )
    for is_train in 1, 1, 0:
        c.MXExecutorForward(executor, is_train)
        if is_train:
            c.MXExecutorBackwardEx(executor, len(heads), handles(heads), 1)
        yield c.read([c.outputs(executor), grads, aux])


@scenario
def binding(c, draw):
    net = network(c)
    shapes, _, aux_shapes = c.infer(net, data=(4, 1, 5, 4))
    args, grads, aux = ([c.array(draw(*s)) for s in some] for some in (shapes, shapes, aux_shapes))
    requests = listed(c_uint, [0, 3, 1, 1, 3, 1, 0])
    grads[-1] = None
    arrays = len(args), handles(args), handles(grads), requests, len(aux), handles(aux)
    first = c.new("MXExecutorBind", net, 1, 0, *arrays)
    executor = c.new("MXExecutorBindEX", net, 1, 0, 0, None, None, None, *arrays, first)
    yield from train(c, draw, executor, args, grads, aux)
    seen = {}
    monitor = Monitor(lambda name, array, _: seen.update({name: c_void_p(array)}))
    c.MXExecutorSetMonitorCallbackEX(executor, monitor, None, False)
    c.MXExecutorForward(executor, 0)
    c.MXNDArrayWaitAll()
    yield b"conv_output" in seen, c.read(seen[b"softmax_output"])
    refuses(c.new, "MXExecutorBind", net, 1, 0, 2, *arrays[1:])


def simple_bind(c, symbol, requests, shapes, shared=None, names=(), buffers=None):
    keys, starts, extents = packed(shapes)
    count, new_names, new_buffers = (
        c_int(-1 if buffers is None else len(buffers)),
        Texts(),
        Handles(),
    )
    arguments = [symbol, 1, 0, 0, None, None, None, *requests, len(shapes), keys, extents, starts]
    arguments += [0, None, None, 0, None, None, len(names), texts(names), byref(count)]
    arguments += [texts(buffers or {}), handles((buffers or {}).values())]
    made = c.bound(
        "MXExecutorSimpleBindEx", [*arguments, byref(new_names), byref(new_buffers)], shared
    )
    if buffers is not None:
        buffers.update(
            zip(
                map(bytes.decode, new_names[: count.value]),
                take(new_buffers, count.value),
                strict=True,
            )
        )
    return made


@scenario
def simple_binding(c, draw):
    net = network(c)
    buffers = {}
    by_name = settings({"fc_weight": "write", "conv_weight": "add", "data": "write"})
    first = simple_bind(c, net, by_name, {"data": (6, 1, 5, 4)}, buffers=buffers)
    yield from train(c, draw, *first)
    weights = c.names("MXSymbolListArguments", net)[1:-1]
    second = simple_bind(c, net, by_name, {"data": (3, 1, 5, 4)}, first[0], weights, buffers)
    yield sorted(buffers), c.read(list(second[1:]))

    def reshape(rows, partial, up):
        keys, starts, extents = packed({"data": (rows, 1, 5, 4)})
        arguments = [partial, up, 1, 0, 0, None, None, None, 1, keys, extents, starts]
        return c.bound("MXExecutorReshapeEx", arguments, first[0])

    yield from train(c, draw, *reshape(2, 1, 0))
    yield c.read(first[1])
    yield c.shape(c.outputs(reshape(9, 1, 1)[0])[0])
    refuses(reshape, 2, 0, 0)
    refuses(reshape, 9, 1, 0)
    layer = c.apply("FullyConnected", "fc", [c.new("MXSymbolCreateVariable", "x")], num_hidden=2)
    for requests in (
        (0, None, texts(["add"])),
        (3, None, texts(["null", "write", "add"])),
        (0, None, None),
    ):
        made = simple_bind(c, layer, requests, {"x": (3, 4)})
        yield from train(c, draw, *made, heads=[c.array(draw(3, 2))])


@scenario
def autograd(c, draw):
    variables, gradients = ([c.array(draw(2, 3)) for _ in range(2)] for _ in range(2))
    c.MXAutogradMarkVariables(2, handles(variables), listed(c_uint, [1, 3]), handles(gradients))
    yield c.number("MXAutogradSetIsRecording", 1), c.number("MXAutogradSetIsTraining", 1)
    yield [
        c.results(f"MXAutogradIs{mode}", [], c_bool)[0].value for mode in ("Recording", "Training")
    ]
    product = c.invoke("_mul", *variables)
    head = c.invoke("_mul", c.invoke("tanh", product), c.new("MXNDArrayDetach", product))
    yield c.number("MXAutogradSetIsRecording", 0), c.number("MXAutogradSetIsTraining", 0)
    yield len(c.names("MXSymbolListArguments", c.new("MXAutogradGetSymbol", head)))
    c.MXAutogradBackward(1, handles([head]), None, 1)
    yield c.read([c.new("MXNDArrayGetGrad", variable) for variable in variables])
    arguments = [
        1,
        handles([head]),
        handles([c.array(draw(2, 3))]),
        1,
        handles(variables[1:]),
        0,
        0,
        1,
    ]
    found, types = c.results("MXAutogradBackwardEx", arguments, Handles, POINTER(c_int))
    yield (
        types[0],
        c.read(take(found, 1) + gradients),
        c.new("MXNDArrayGetGrad", gradients[0]).value,
    )


@scenario
def stores(c, draw):
    yield [c.number(f"MXKVStoreIs{role}Node") for role in ("Worker", "Server", "Scheduler")]
    seen = []

    @CFUNCTYPE(None, c_int, c_void_p, c_void_p, c_void_p)
    def update(key, total, stored, _):
        seen.append(key)
        c.invoke("_minus", c_void_p(stored), c_void_p(total), out=c_void_p(stored))

    def fresh(count):
        return [c.array(draw(4, 2)) for _ in range(count)]

    kinds = ("", lambda *keys: listed(c_int, keys)), ("Ex", lambda *keys: texts(keys))
    for (suffix, keys), updates in itertools.product(kinds, (False, True)):
        store = c.new("MXKVStoreCreate", "Local")
        yield c.results("MXKVStoreGetType", [store], c_char_p)
        yield c.number("MXKVStoreGetRank", store), c.number("MXKVStoreGetGroupSize", store)
        init, push, pull, both, broadcast = (
            getattr(c, f"MXKVStore{name}{suffix}")
            for name in ("Init", "Push", "Pull", "PushPull", "Broadcast")
        )
        if updates:
            c.MXKVStoreSetUpdater(store, update, None)
        outs = fresh(3)
        init(store, 1, keys(9), handles(fresh(1)))
        broadcast(store, 1, keys(4), 2, keys(4, 4), handles(fresh(1)), handles(outs), 0)
        yield c.read(outs)
        for _ in range(2):
            push(store, 3, keys(4, 9, 4), handles(fresh(3)), 0)
            pull(store, 3, keys(9, 4, 9), handles(outs), -1)
            yield c.read(outs)
            both(store, 2, keys(9, 9), 1, keys(9), handles(fresh(2)), handles(outs), 0)
            yield c.read(outs), sorted(seen)
        refuses(init, store, 1, keys(9), handles(outs))
        refuses(pull, store, 1, keys(5), handles(outs), 0)
        c.MXKVStoreBarrier(store)
        c.MXKVStoreFree(store)


def predictions(c, predictor, values, stepwise=False):
    c.MXPredSetInput(predictor, "data", values.ctypes, values.size)
    if stepwise:
        steps = itertools.count()
        while c.number("MXPredPartialForward", predictor, next(steps)) > 0:
            pass
    else:
        c.MXPredForward(predictor)
    extents, ndim = c.results("MXPredGetOutputShape", [predictor, 0], POINTER(c_uint), c_uint)
    output = np.empty(extents[:ndim], DTYPES[c.number("MXPredGetOutputType", predictor, 0)])
    c.MXPredGetOutput(predictor, 0, output.ctypes, output.size)
    refuses(c.MXPredGetOutput, predictor, 1, output.ctypes, output.size)
    return output


def predicting_halves(c, draw):
    """Small whole numbers, which float16 holds exactly."""
    net = c.apply("_mul", "scaled", [c.new("MXSymbolCreateVariable", "data")])
    weight, data = (draw(4, 3).round().astype("float16") for _ in range(2))
    c.MXNDArraySave("half.params", 1, handles([c.array(weight)]), texts(["arg:scaled_rhs"]))
    params = Path("half.params").read_bytes()
    json = c.results("MXSymbolSaveToJSON", [net], c_char_p)[0]
    model = json, params, len(params), 1, 0, 1, *packed({"data": data.shape})
    predictor = c.new("MXPredCreateEx", *model, 1, texts(["data"]), listed(c_int, [2]))
    yield predictions(c, predictor, data)


@scenario
def predicting(c, draw):
    net = network(c)
    shapes, _, aux_shapes = c.infer(net, data=(4, 1, 5, 4))
    names = [f"arg:{name}" for name in c.names("MXSymbolListArguments", net)[1:-1]]
    names += [f"aux:{name}" for name in c.names("MXSymbolListAuxiliaryStates", net)]
    arrays = [c.array(np.abs(draw(*shape)) / 4) for shape in shapes[1:-1] + aux_shapes]
    c.MXNDArraySave("net.params", len(names), handles(arrays), texts(names))
    params = Path("net.params").read_bytes()
    json = c.results("MXSymbolSaveToJSON", [net], c_char_p)[0]
    inputs = 2, *packed({"data": (4, 1, 5, 4), "softmax_label": (4,)})
    model = json, params, len(params), 1, 0, *inputs
    whole = c.new("MXPredCreate", *model)
    typed = c.new("MXPredCreateEx", *model, 1, texts(["data"]), listed(c_int, [0]))
    for predictor in whole, typed, c.new("MXPredCreatePartialOut", *model, 1, texts(["bn"])):
        yield predictions(c, predictor, draw(4, 1, 5, 4))
    yield predictions(c, whole, draw(4, 1, 5, 4), stepwise=True)
    smaller = c.new(
        "MXPredReshape", 2, *packed({"data": (2, 1, 5, 4), "softmax_label": (2,)}), whole
    )
    yield predictions(c, smaller, draw(2, 1, 5, 4))
    refuses(c.new, "MXPredReshape", 1, *packed({"data": (4, 1, 6, 4)}), whole)
    refuses(c.new, "MXPredCreatePartialOut", *model, 1, texts(["nothing"]))
    yield from predicting_halves(c, draw)
    held, count = c.results("MXNDListCreate", [params, len(params)], c_void_p, c_uint)
    for index in range(count):
        key, data, shape, ndim = c.results(
            "MXNDListGet", [held, index], c_char_p, POINTER(c_float), POINTER(c_uint), c_uint
        )
        yield key, np.ctypeslib.as_array(data, shape[:ndim]).copy()
    c.MXNDListFree(held)
    c.MXPredFree(whole)


@scenario
def operators(c, _draw):
    """Their inputs, the setting that counts those, and those that mxnet-cpp gives by place."""
    placed = {"_set_value": 1, "_random_normal": 2, "_random_uniform": 2, "_plus_scalar": 1}
    others = (
        "Activation BatchNorm Concat Convolution Deconvolution Dropout Embedding FullyConnected"
    )
    others += " LeakyReLU SequenceMask SoftmaxOutput _Plus _zeros adam_update rmspropalex_update"
    kinds = c_char_p, c_char_p, c_uint, Texts, Texts, Texts, c_char_p, c_char_p
    for op in [*placed, *others.split()]:
        info = c.results("MXSymbolGetAtomicSymbolInfo", [c.new("NNGetOpHandle", op)], *kinds)
        name, _, count, names, types, _, counter, _ = info
        inputs = sum(kind.startswith(b"NDArray") for kind in types[:count])
        yield name, names[: inputs + placed.get(op, 0)], counter, op in c.names("NNListAllOpNames")


def expect_same(ours, theirs):
    if isinstance(theirs, (list, tuple)):
        assert len(ours) == len(theirs), f"{ours} is not {theirs}"
        for pair in zip(ours, theirs, strict=True):
            expect_same(*pair)
    elif isinstance(theirs, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), (
            f"{ours!r} is not {theirs!r}"
        )
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, equal_nan=False)
    else:
        assert ours == theirs, f"{ours} is not {theirs}"


def declarations():
    """The number of arguments of each function in our headers."""
    text = "".join((HEADERS / name).read_text() for name in HEADER_NAMES)
    found = re.findall(r"^(?:int|const char\*) (\w+)\((.*?)\);", text, re.M | re.S)
    return {name: 0 if listing == "void" else listing.count(",") + 1 for name, listing in found}


def expect_nulls_refused(shoal):
    for name, count in declarations().items():
        if count > 0 and not re.search(
            "Free|SetIs|Seed|MarkVariables|SetDeferred|ClearDeferred", name
        ):
            refuses(getattr(shoal, name), *[None] * count)


def expect_same_signatures(library):
    """C refuses two declarations that differ. Every function that we declare must be exported."""
    source = "".join(
        f'#include "{folder / name}"\n'
        for folder in (MXNET / "include", HEADERS)
        for name in HEADER_NAMES
    )
    subprocess.run(
        ["cc", "-fsyntax-only", f"-I{HEADERS}", "-xc", "-"], input=source, text=True, check=True
    )
    declared = set(declarations())
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    names = (line.split()[-1] for line in listing.splitlines())
    # tests/install/exports.py checks those of the C++ API.
    exported = {name for name in names if not re.match("_Z[A-Z]+5shoal", name)}
    assert exported == declared, exported ^ declared


def answers(function, library, seed):
    random = np.random.default_rng(seed)
    return list(function(library, lambda *shape: random.standard_normal(shape, "float32")))


def main():
    shoal, mxnet = Library(sys.argv[1]), Library(str(MXNET / "libmxnet.so"))
    for function in SCENARIOS:
        print(function.__name__, "with the seed", sys.argv[2], flush=True)
        ours, theirs = (answers(function, library, int(sys.argv[2])) for library in (shoal, mxnet))
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            try:
                expect_same(*pair)
            except AssertionError as error:
                raise AssertionError(f"answer {index} differs") from error
    expect_same_signatures(sys.argv[1])
    expect_nulls_refused(shoal)


main()
