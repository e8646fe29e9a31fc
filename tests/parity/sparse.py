"""Trains the row_sparse key of in.params with each optimizer, and saves the rows as out.params."""

import mxnet as mx

given = mx.nd.load("in.params")
assert (given["weight"].stype, given["data"].stype) == ("row_sparse", "csr")
results = {"data": given["data"]}
for name in "sgd", "adagrad", "adam", "ftrl":
    store = mx.kv.create("local")
    store.init("w", given["weight"])
    settings = {"momentum": 0.9, "wd": 0.1} if name == "sgd" else {}
    store.set_optimizer(mx.optimizer.create(name, learning_rate=0.1, **settings))
    for step in range(4):
        store.push("w", given[f"gradient{step}"])
    results[name] = mx.nd.sparse.zeros("row_sparse", given["weight"].shape)
    store.row_sparse_pull("w", out=results[name], row_ids=given["ids"])
mx.nd.save("out.params", results)
