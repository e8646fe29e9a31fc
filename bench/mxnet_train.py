#!/usr/bin/env python3
"""Times MXNet on a symbol that Shoal has saved, and prints the result as JSON.

MXNet gets its fastest way to train: a bound Module on oneDNN, one batch that is already in memory,
and no metric.
"""

import argparse
import json
import resource
import time

import mxnet as mx

IMAGE = {"mlp": (1, 28, 28), "lenet": (1, 28, 28)}


def peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--symbol", required=True)
    parser.add_argument("--network", required=True)
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--max-steps", type=int, required=True)
    parser.add_argument("--untimed-steps", type=int, required=True)
    parser.add_argument("--lr", type=float, required=True)
    options = parser.parse_args()
    imported_bytes = peak_resident_bytes()

    shape = (options.batch_size, *IMAGE.get(options.network, (3, 224, 224)))
    labels = mx.nd.random.randint(0, 10, shape[:1]).astype("float32")
    batch = mx.io.DataBatch([mx.nd.random.uniform(shape=shape)], [labels])
    module = mx.mod.Module(mx.sym.load(options.symbol))
    module.bind([("data", shape)], [("softmax_label", shape[:1])])
    # MXNet's initializers know BatchNorm's states by a tag that Shoal's symbols do not have.
    _, _, state_shapes = module.symbol.infer_shape(data=shape)
    states = {
        name: mx.nd.full(extents, float(name.endswith("_var")))
        for name, extents in zip(module.symbol.list_auxiliary_states(), state_shapes, strict=True)
    }
    module.init_params(mx.init.Xavier(factor_type="in", magnitude=2), aux_params=states)
    settings = {"learning_rate": options.lr, "momentum": 0.9, "wd": 1e-4}
    module.init_optimizer(kvstore=None, optimizer_params=settings)

    def time_steps(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            module.forward_backward(batch)
            module.update()
        mx.nd.waitall()
        return time.perf_counter() - start

    time_steps(options.untimed_steps)
    timed_steps = options.max_steps - options.untimed_steps
    result = {
        "version": mx.__version__,
        "samples_per_second": timed_steps * options.batch_size / time_steps(timed_steps),
        "peak_memory_bytes": peak_resident_bytes(),
        "imported_memory_bytes": imported_bytes,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
