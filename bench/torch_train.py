#!/usr/bin/env python3
"""Times PyTorch on one of Shoal's built-in networks, and prints the result as JSON.

PyTorch gets every advantage that a user could give it: channels-last, a fused optimizer, no
denormal numbers in text networks, one batch that is already on the device, and no metric.
"""

import argparse
import json
import resource
import time
from collections.abc import Callable

import torch
from torch import nn
from torch_text import TOKENS, make_text_case

Step = Callable[[], None]
IMAGE = {"mlp": (1, 28, 28), "lenet": (1, 28, 28)}


def make_network(name: str) -> nn.Module:
    if name == "mlp":
        hidden = [nn.Linear(784, 512), nn.ReLU(True), nn.Linear(512, 256), nn.ReLU(True)]
        return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(256, 10))
    if name == "lenet":
        first = [nn.Conv2d(1, 20, 5), nn.ReLU(True), nn.MaxPool2d(2)]
        second = [nn.Conv2d(20, 50, 5), nn.ReLU(True), nn.MaxPool2d(2)]
        dense = [nn.Flatten(), nn.Linear(800, 500), nn.ReLU(True), nn.Linear(500, 10)]
        return nn.Sequential(*first, *second, *dense)
    # Imported late, so that it does not count towards the small networks' memory.
    import torchvision

    return torchvision.models.get_model(name)


def make_step(options: argparse.Namespace) -> tuple[Step, int]:
    """Also returns the number of labels in a step."""
    device, layout = options.device, torch.channels_last
    is_text = options.network in ("lstm", "gpt")
    optimizer: torch.optim.Optimizer
    if is_text:
        torch.set_flush_denormal(True)
        case = make_text_case(options.network, options.batch_size)
        network = case.network.to(device)
        optimizer = torch.optim.AdamW(
            network.parameters(), lr=options.lr, weight_decay=0.1, fused=True
        )
        data = torch.randint(TOKENS, case.batch_shape, device=device)
        labels = torch.randint(TOKENS, (data.numel(),), device=device)
    else:
        network = make_network(options.network).to(device, memory_format=layout)
        optimizer = torch.optim.SGD(
            network.parameters(), lr=options.lr, momentum=0.9, weight_decay=1e-4, fused=True
        )
        shape = (options.batch_size, *IMAGE.get(options.network, (3, 224, 224)))
        data = torch.rand(shape, device=device).contiguous(memory_format=layout)
        labels = torch.randint(10, (options.batch_size,), device=device)
    parameters = list(network.parameters())
    if options.mode == "compiled":
        network = torch.compile(network, mode="max-autotune")

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, options.dtype == "bf16", cache_enabled=False):
            loss = nn.functional.cross_entropy(network(data).flatten(0, -2), labels)
        loss.backward()
        if is_text:
            nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()

    return capture(step) if options.mode == "graphed" else step, len(labels)


def capture(step: Step) -> Step:
    """The whole step as one CUDA graph, after the warm-up that capture needs."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Step = graph.replay
    return replay


def time_steps(step: Step, count: int, on_gpu: bool) -> float:
    start = time.perf_counter()
    for _ in range(count):
        step()
    if on_gpu:
        torch.cuda.synchronize()
    return time.perf_counter() - start


def peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--network", required=True)
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--max-steps", type=int, required=True)
    parser.add_argument("--untimed-steps", type=int, required=True)
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dtype", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--mode", choices=["eager", "graphed", "compiled"], default="eager")
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    imported_bytes = peak_resident_bytes()
    torch.backends.cudnn.benchmark = True

    step, labels_per_step = make_step(options)
    time_steps(step, options.untimed_steps, on_gpu)
    if on_gpu:
        # What cudnn.benchmark tried and dropped is not needed for training.
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    timed_steps = options.max_steps - options.untimed_steps
    seconds = time_steps(step, timed_steps, on_gpu)
    result = {
        "version": torch.__version__,
        "samples_per_second": timed_steps * labels_per_step / seconds,
        "peak_memory_bytes": peak_resident_bytes(),
        "imported_memory_bytes": imported_bytes,
        "peak_gpu_memory_bytes": torch.cuda.max_memory_reserved() if on_gpu else 0,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
