"""Runs operators in MXNet. Writes cases.json, which holds their symbols, and arrays.params."""

import json
import os
import sys

# MXNet's own kernels define the operators; its oneDNN ones differ in BatchNorm, for one.
os.environ.update(MXNET_MKLDNN_ENABLED="0", MXNET_SUBGRAPH_BACKEND="NONE", OMP_NUM_THREADS="1")
os.environ.update(MXNET_STORAGE_FALLBACK_LOG_VERBOSE="0", MXNET_SUBGRAPH_VERBOSE="0")

import mxnet as mx
import numpy as np
from operator_cases import MAKERS, Dice, random_cases

# MXNet has none for the first two, and a wrong one for selu.
WITHOUT_GRADIENT = ("argmax_channel", "batch_take", "selu")


def make_symbol(name, settings, inputs):
    module = mx.symbol._internal if name.startswith("_") else mx.symbol
    if name.startswith("_contrib_"):
        module, name = mx.symbol.contrib, name.removeprefix("_contrib_")
    make = getattr(module, name)
    variables = [mx.symbol.var(f"in{i}", dtype=each.dtype) for i, each in enumerate(inputs)]
    return make(*variables, name="op", **settings)


def run(symbol, inputs, dice, differentiate=True):
    """Returns every array that goes in or comes out, by role and name."""
    given = {f"in{i}": each for i, each in enumerate(inputs)}
    shapes = {name: each.shape for name, each in given.items()}
    differentiate = differentiate and bool(inputs)
    requests = dict.fromkeys(symbol.list_arguments(), "write" if differentiate else "null")
    if '"Embedding"' in symbol.tojson():
        requests["in0"] = "null"
    if inputs:
        types = {name: each.dtype for name, each in given.items()}
        executor = symbol.simple_bind(mx.cpu(), requests, types, **shapes)
    else:
        executor = symbol.bind(mx.cpu(), {})
    arrays = {}
    for name, array in executor.arg_dict.items():
        array[:] = arrays[f"argument/{name}"] = given.get(name, dice.values(array.shape, -1, 1))
    for name, array in executor.aux_dict.items():
        array[:] = arrays[f"state/{name}"] = dice.values(array.shape, 0.5, 2)
    outputs = executor.forward(is_train=True)
    arrays.update({f"output/{i}": each.asnumpy() for i, each in enumerate(outputs)})
    if not differentiate or any(each.dtype.__name__.startswith("int") for each in outputs):
        return arrays
    heads = [dice.values(each.shape).astype(each.dtype) for each in outputs]
    executor.backward([mx.nd.array(each, dtype=each.dtype) for each in heads])
    arrays.update({f"head/{i}": each for i, each in enumerate(heads)})
    for name, array in executor.grad_dict.items():
        if array is not None and array.dtype == np.float32:
            arrays[f"gradient/{name}"] = array.asnumpy()
    arrays.update({f"updated/{name}": each.asnumpy() for name, each in executor.aux_dict.items()})
    return arrays


def write(cases, dice, random=False):
    """`cases` yields (type, settings, inputs)."""
    described, arrays = [], {}
    for name, settings, inputs in cases:
        title = f"{name} {settings} on {[each.shape for each in inputs]}"
        try:
            symbol = make_symbol(name, settings, inputs)
            kind = settings.get("act_type", name)
            results = run(symbol, inputs, dice, not random and kind not in WITHOUT_GRADIENT)
        except RuntimeError as error:
            sys.exit(f"{title}: {error}")
        for key, value in results.items():
            arrays[f"{len(described)}/{key}"] = mx.nd.array(value, dtype=value.dtype)
        described.append({"type": name, "title": title, "symbol": symbol.tojson()})
    mx.nd.save("arrays.params", arrays)
    with open("cases.json", "w") as file:
        json.dump(described, file)


def main():
    kind, seed, rounds = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    dice = Dice(seed)
    mx.random.seed(seed)
    if kind == "random":
        write(random_cases(dice), dice, random=True)
    else:
        write(((name, *make(name, dice)) for name, make in MAKERS * rounds), dice)


if __name__ == "__main__":
    main()
