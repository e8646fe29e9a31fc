"""A training loop that survives the death of any of its job's processes.

shoal launch -n 2 --max-restarts 3 -- python own_loop.py
"""

import argparse

import shoal
from shoal import nd, sym

BATCH_SIZE = 50

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=3)
epochs = parser.parse_args().epochs

net = sym.FullyConnected(sym.Variable("data"), num_hidden=128, name="hidden")
net = sym.FullyConnected(sym.relu(net), num_hidden=10, name="scores")
net = sym.SoftmaxOutput(net, sym.Variable("label"))

train, validation = shoal.open_data(dataset="fashion-mnist")
assert validation
executor = shoal.Executor(net, {"data": (BATCH_SIZE, *train.sample_shape), "label": (BATCH_SIZE,)})
executor.initialize()

with shoal.KVStore() as store:
    samples_per_step = BATCH_SIZE * store.num_workers
    store.init(executor.weights)
    store.set_optimizer("adam", lr=0.002, rescale_grad=1 / samples_per_step)
    snapshots = shoal.Snapshots(store, "mlp-snapshots")
    store.pull(executor.weights)

    steps_per_epoch = len(train) // samples_per_step
    while snapshots.step < epochs * steps_per_epoch:
        epoch, first_step = divmod(snapshots.step, steps_per_epoch)
        for batch in train.batches(
            BATCH_SIZE,
            shuffle=True,
            epoch=epoch,
            rank=store.rank,
            num_workers=store.num_workers,
            first_step=first_step,
            drop_last=True,
        ):
            executor.forward(is_train=True, data=batch.data, label=batch.label)
            executor.backward()
            store.push_pull(executor.grad_dict, executor.weights)
            snapshots.finish_step()
    snapshots.close()

if store.rank == 0:
    correct = 0.0
    for batch in validation.batches(BATCH_SIZE):
        (probabilities,) = executor.forward(data=batch.data)
        correct += float(nd.sum(nd.argmax(probabilities, axis=1) == batch.label))
    shoal.save_params("mlp-0000.params", executor.params)
    net.save("mlp-symbol.json")
    print("validation accuracy", correct / len(validation))
