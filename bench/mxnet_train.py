"""MXNet on a row of bench/run, with the symbol that Shoal has saved: mxnet_train.py ROW SYMBOL.

MXNet gets its fastest way to train: a bound Module on oneDNN, one batch that is already in memory,
and no metric. It is spared the clipping of a language model's gradients.
"""

import sys

import mxnet as mx  # In a scheduler or a server, this serves and exits.
from peer import Trainee, serve
from rows import ROW_BY_NAME, Row


def make_batch(row: Row) -> mx.io.DataBatch:
    if row.tokens:
        data, labels = mx.nd.random.randint(1, row.tokens, (2, *row.batch_shape))
    else:
        data = mx.nd.random.uniform(shape=row.batch_shape)
        labels = mx.nd.random.randint(0, 10, row.batch_size)
    return mx.io.DataBatch([data.astype("float32")], [labels.astype("float32")])


def main(row: Row, symbol_file: str) -> None:
    batch = make_batch(row)
    module = mx.mod.Module(mx.sym.load(symbol_file))
    module.bind([("data", row.batch_shape)], [("softmax_label", batch.label[0].shape)])
    # MXNet's initializers know BatchNorm's states by a tag that Shoal's symbols do not have.
    _, _, state_shapes = module.symbol.infer_shape(data=row.batch_shape)
    states = {
        name: mx.nd.full(extents, float(name.endswith("_var")))
        for name, extents in zip(module.symbol.list_auxiliary_states(), state_shapes, strict=True)
    }
    module.init_params(mx.init.Xavier(factor_type="in", magnitude=2), aux_params=states)
    parameters = sum(weight.size for weight in module.get_params()[0].values())
    settings = {"learning_rate": row.lr, "wd": 1e-4, "rescale_grad": 1 / row.samples_per_step}
    module.init_optimizer(
        kvstore="dist_sync" if row.workers > 1 else None,
        optimizer="adam" if row.tokens else "sgd",
        optimizer_params=settings if row.tokens else settings | {"momentum": 0.9},
    )

    def step() -> None:
        module.forward_backward(batch)
        module.update()

    serve(Trainee(mx.__version__, parameters, step, mx.nd.waitall), row)


if __name__ == "__main__":
    main(ROW_BY_NAME[sys.argv[1]], sys.argv[2])
