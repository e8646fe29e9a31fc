"""Trains LeNet on Fashion-MNIST, and stops when it no longer improves.

shoal launch -n 2 --max-restarts 3 -- python train.py
"""

import argparse

import shoal

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=10)
accuracies: list[float] = []


def improves(report: shoal.Report) -> bool:
    accuracies.append(report.val_accuracy or 0)
    return accuracies[-1] == max(accuracies)


report = shoal.train(
    network="lenet",
    dataset="fashion-mnist",
    num_epochs=parser.parse_args().epochs,
    snapshot_dir="lenet-snapshots",
    model_prefix="lenet",
    on_epoch=improves,
)
print("validation accuracy", report.val_accuracy)
