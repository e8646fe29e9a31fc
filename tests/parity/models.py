"""Writes models and weights with MXNet and the safetensors package, and reads what Shoal wrote."""

import json
import os
import sys
from pathlib import Path

os.environ.update(MXNET_SUBGRAPH_BACKEND="NONE", MXNET_SUBGRAPH_VERBOSE="0", OMP_NUM_THREADS="1")

import mxnet as mx
import numpy as np
import safetensors.numpy
from mxnet.gluon import nn, rnn

RANDOM = np.random.default_rng(1)
# MXNet's Python has no others.
MXNET_TYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]


def load_weights(path):
    return {name.split(":")[-1]: array for name, array in mx.nd.load(str(path)).items()}


def forward(symbol, weights, inputs):
    """Labels that are not among `inputs` are zeros."""
    # MXNet has no float16 products on a CPU.
    symbol = mx.symbol.load_json(symbol.tojson().replace('"float16"', '"float32"'))
    shapes = {name: each.shape for name, each in inputs.items()}
    types = {name: each.dtype for name, each in inputs.items()}
    executor = symbol.simple_bind(mx.cpu(), "null", types, **shapes)
    for name, array in {**executor.arg_dict, **executor.aux_dict}.items():
        if not name.endswith("label"):
            array[:] = inputs[name] if name in inputs else weights[name].astype(array.dtype)
    return [each.asnumpy() for each in executor.forward(is_train=False)]


def random_weights(symbol, input_shapes):
    """They keep values near 1 through many layers."""
    arguments, _, states = symbol.infer_shape(**input_shapes)
    argument_types, _, state_types = symbol.infer_type(data="float32")
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    weights = {}
    for name, shape, dtype in zip(
        names, arguments + states, argument_types + state_types, strict=True
    ):
        if name in input_shapes or name.endswith("label"):
            continue
        values = RANDOM.random(shape, np.float32) - 0.5
        if name.endswith(("_var", "_gamma", "_std", "_scale")):
            values += 1
        elif len(shape) > 1:
            values *= 4 / np.sqrt(np.prod(shape[1:]))
        else:
            values /= 4
        weights[name] = mx.nd.array(values, dtype=dtype)
    return weights


def record(name, symbol_path, params_path, inputs):
    """Writes NAME/data.npy and MXNet's outputs, and returns what the test needs to know."""
    symbol = mx.symbol.load(str(symbol_path))
    os.mkdir(name)
    np.savez(f"{name}/inputs.npz", **inputs)
    np.save(f"{name}/data.npy", inputs["data"])
    for index, output in enumerate(forward(symbol, load_weights(params_path), inputs)):
        np.save(f"{name}/{index}.npy", output.astype(np.float32))
    return {"name": name, "symbol": str(symbol_path), "params": str(params_path)}


def real_models(folder):
    """Symbols that come without weights get random ones."""
    for file, entry in json.loads((folder / "shapes.json").read_text()).items():
        path = folder / file
        name = path.stem.removesuffix("-symbol")
        shapes = {key: tuple(dims) for key, dims in entry["inputs"].items()}
        params = next(path.parent.glob(f"{name}-*.params"), None)
        if params is None:
            params = f"{name}.params"
            mx.nd.save(params, random_weights(mx.symbol.load(str(path)), shapes))
        else:
            shapes = {key: (5, *dims[1:]) for key, dims in shapes.items()}
        inputs = {key: RANDOM.random(dims, np.float32) for key, dims in shapes.items()}
        if "lstm" in name:
            inputs["data"] = np.floor(inputs["data"] * 10000)
        yield record(name, path, params, inputs)


def export(name, layers, data, dtype="float32"):
    net = nn.HybridSequential()
    net.add(*layers)
    net.initialize(mx.init.Xavier(magnitude=6))
    net.cast(dtype)
    net.hybridize()
    data = data.astype(dtype)
    with mx.autograd.record():  # So that the moving statistics move.
        output = net(mx.nd.array(data, dtype=dtype))
    output.backward()
    net.export(name)
    net.save_parameters(f"{name}.parameters")
    return record(name, f"{name}-symbol.json", f"{name}-0000.params", {"data": data})


def checkpoint(name, symbol, data):
    weights = random_weights(symbol, {"data": data.shape})
    states = {key: weights.pop(key) for key in symbol.list_auxiliary_states()}
    mx.model.save_checkpoint(name, 0, symbol, weights, states)
    return record(name, f"{name}-symbol.json", f"{name}-0000.params", {"data": data})


def made_models():
    images = RANDOM.random((7, 3, 8, 8), np.float32)
    tokens = RANDOM.integers(0, 50, (7, 9))

    def convolutions():
        return [nn.Conv2D(6, 3, groups=3), nn.BatchNorm(), nn.Activation("relu"), nn.Dense(4)]

    yield export("gluon", convolutions(), images)
    yield export("gluon64", convolutions(), images, "float64")
    for name, layer in {"lstm": rnn.LSTM, "gru": rnn.GRU}.items():
        recurrent = layer(6, 2, layout="NTC", bidirectional=name == "lstm")
        yield export(name, [nn.Embedding(50, 8), recurrent, nn.Dense(4)], tokens)

    # As image-classification's scripts make it.
    net = mx.symbol.Cast(mx.symbol.var("data"), dtype="float16")
    net = mx.symbol.Convolution(net, kernel=(3, 3), num_filter=4, name="conv")
    net = mx.symbol.Pooling(mx.symbol.BatchNorm(net, name="norm"), kernel=(6, 6), name="pool")
    net = mx.symbol.Cast(mx.symbol.Flatten(net), dtype="float32")
    yield checkpoint("half", mx.symbol.SoftmaxOutput(net, name="softmax"), images)

    net = mx.symbol.FullyConnected(mx.symbol.var("data"), num_hidden=3, name="fc")
    yield checkpoint("regression", mx.symbol.LinearRegressionOutput(net), images)


def write_models(folder=""):
    mx.random.seed(1)
    models = list(real_models(Path(folder)) if folder else made_models())
    Path("models.json").write_text(json.dumps(models))


def read_models():
    """Runs each NAME/saved-symbol.json with NAME/saved.params, which Shoal has written."""
    for model in json.loads(Path("models.json").read_text()):
        name = model["name"]
        symbol = mx.symbol.load(f"{name}/saved-symbol.json")
        inputs = dict(np.load(f"{name}/inputs.npz"))
        outputs = forward(symbol, load_weights(f"{name}/saved.params"), inputs)
        for index, output in enumerate(outputs):
            expected = np.load(f"{name}/{index}.npy")
            np.testing.assert_array_equal(output.astype(np.float32), expected, name)


def run_checkpoint(prefix, data):
    symbol, arguments, states = mx.model.load_checkpoint(prefix, 1)
    outputs = forward(symbol, {**arguments, **states}, {"data": np.load(data).astype(np.float32)})
    np.save("mxnet.npy", outputs[0])


def typed_arrays(types):
    """The same in every run."""
    random = np.random.default_rng(2)
    return {f"arg:é {each}": random.integers(0, 2, (3, 1, 5)).astype(each) for each in types}


def sparse_arrays():
    dense = np.random.default_rng(3).random((6, 4), np.float32)
    dense[dense < 0.5] = 0
    dense[1::3] = 0
    arrays = {"some": dense, "none": dense * 0, "wide": dense.astype(np.float64)}
    return {f"{kind} {key}": each for kind in ("csr", "row_sparse") for key, each in arrays.items()}


def other_arrays():
    types = [*MXNET_TYPES, "int16", "uint16", "uint32", "uint64"]
    return {**typed_arrays(types), "empty": np.zeros((0, 2), np.float32)}


def write_weights():
    def convert(arrays):
        return {key: mx.nd.array(each, dtype=each.dtype) for key, each in arrays.items()}

    mx.nd.save("dense.params", convert(typed_arrays(MXNET_TYPES)))
    sparse = convert(sparse_arrays())
    mx.nd.save("sparse.params", {key: each.tostype(key.split()[0]) for key, each in sparse.items()})
    with mx.np_shape():
        mx.nd.save("numpy.params", convert(typed_arrays(MXNET_TYPES)))
    safetensors.numpy.save_file(typed_arrays(MXNET_TYPES), "theirs.safetensors", {"format": "np"})
    safetensors.numpy.save_file(other_arrays(), "other.safetensors")


def read_weights():
    """Checks what Shoal has converted each of those to."""

    def check(actual, expected):
        assert sorted(actual) == sorted(expected), sorted(actual)
        for name, array in expected.items():
            assert (actual[name].dtype, actual[name].shape) == (array.dtype, array.shape), name
            np.testing.assert_array_equal(actual[name], array, name)

    typed = typed_arrays(MXNET_TYPES)
    for name, arrays in {"dense": typed, "numpy": typed, "sparse": sparse_arrays()}.items():
        check(safetensors.numpy.load_file(f"{name}.safetensors"), arrays)
    check({key: each.asnumpy() for key, each in mx.nd.load("theirs.params").items()}, typed)
    check(safetensors.numpy.load_file("other-again.safetensors"), other_arrays())


if __name__ == "__main__":
    commands = {
        "write-models": write_models,
        "read-models": read_models,
        "run-checkpoint": run_checkpoint,
        "write-weights": write_weights,
        "read-weights": read_weights,
    }
    commands[sys.argv[1]](*sys.argv[2:])
