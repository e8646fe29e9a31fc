#!/usr/bin/env python3
"""Times DistributedDataParallel on one host, with Gloo's allreduce and with Shoal's hook.

    shoal launch -n 2 -- python bench/torch_hook.py

It needs the package shoal, PyTorch and torchvision. Both sides are copies of one model in the same
workers. Each turn times both, in alternating order, and a ratio is the median of the turns' ratios,
so that a slow spell of the machine falls on both sides.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable

import torch
import torchvision
from figures import spread
from torch import nn

import shoal.torch

UNTIMED_STEPS = 3  # PyTorch regroups its buckets in the second.


def make_mlp() -> nn.Module:
    layers = [nn.Linear(784, 2048), nn.ReLU(), nn.Linear(2048, 2048), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(2048, 10))


def make_lenet() -> nn.Module:
    first = [nn.Conv2d(1, 20, 5), nn.Tanh(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(20, 50, 5), nn.Tanh(), nn.MaxPool2d(2), nn.Flatten()]
    return nn.Sequential(*first, *second, nn.Linear(800, 500), nn.Tanh(), nn.Linear(500, 10))


# How to make each model, and the shape of a worker's batch.
MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "lenet": (make_lenet, (64, 1, 28, 28)),
    "mlp": (make_mlp, (64, 784)),
    "resnet18": (torchvision.models.resnet18, (16, 3, 32, 32)),
    "resnet50": (torchvision.models.resnet50, (8, 3, 32, 32)),
}


class Side:
    def __init__(self, network: nn.Module, data: torch.Tensor) -> None:
        self.model = nn.parallel.DistributedDataParallel(copy.deepcopy(network))
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-4)
        self.data = data
        self.labels = torch.arange(len(data)) % 10

    def time_step(self, steps: int) -> float:
        torch.distributed.barrier()
        start = time.perf_counter()
        for _ in range(steps):
            self.optimizer.zero_grad()
            loss = nn.functional.cross_entropy(self.model(self.data), self.labels)
            torch.autograd.backward(loss)
            self.optimizer.step()
        return (time.perf_counter() - start) / steps


def compare(store: shoal.KVStore, name: str, turns: int, turn_seconds: float) -> str:
    make, shape = MODELS[name]
    network, data = make(), torch.randn(shape)
    gloo, hook = Side(network, data), Side(network, data)
    shoal.torch.register_comm_hook(hook.model, store)
    rough = store.sum_over_workers([side.time_step(UNTIMED_STEPS) for side in (gloo, hook)])
    steps = max(2, round(turn_seconds * store.num_workers / max(rough)))
    seconds: dict[Side, list[float]] = {gloo: [], hook: []}
    for turn in range(turns):
        for side in (gloo, hook) if turn % 2 else (hook, gloo):
            seconds[side].append(side.time_step(steps))
    megabytes = 4e-6 * sum(weight.numel() for weight in network.parameters())
    times = " | ".join(f"{1000 * statistics.median(one):.1f}" for one in seconds.values())
    ratios = [theirs / ours for theirs, ours in zip(seconds[gloo], seconds[hook], strict=True)]
    return f"| {name} | {megabytes:.1f} | {times} | {spread(ratios)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--turns", type=int, default=11)
    parser.add_argument("--turn-seconds", type=float, default=0.7, help="of each side, roughly")
    options = parser.parse_args()
    with shoal.KVStore("dist_sync") as store:
        shoal.torch.init_process_group(store)
        rows = [compare(store, one, options.turns, options.turn_seconds) for one in options.models]
        torch.distributed.destroy_process_group()
    if store.rank == 0:
        print("| Model | Gradients, MB | Gloo, ms | Hook, ms | The hook's rate over Gloo's |")
        print("|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
