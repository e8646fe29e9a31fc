"""PyTorch on a row of bench/run: torch_train.py ROW eager|graphed|compiled.

PyTorch gets every advantage that a user could give it: channels-last, a fused optimizer, no
denormal numbers, one batch that is already on the device, and no metric.
"""

import os
import sys
from collections.abc import Callable

import torch
import torch.distributed as dist
from peer import Trainee, serve
from rows import ROW_BY_NAME, Row
from torch import Tensor, nn
from torch_images import make_image_network
from torch_text import Gpt, Lstm

Step = Callable[[], None]


def make_network(row: Row) -> tuple[nn.Module, Tensor]:
    """With a batch for it."""
    if not row.tokens:
        network = make_image_network(row.network).to(memory_format=torch.channels_last)
        return network, torch.rand(row.batch_shape).to(memory_format=torch.channels_last)
    data, width = torch.randint(row.tokens, row.batch_shape), row.sizes["num-hidden"]
    if row.network == "lstm":
        return Lstm(row.tokens, row.sizes["num-embed"], width), data.T.contiguous()
    layers, heads = row.sizes["num-layers"], row.sizes["num-heads"]
    return Gpt(row.tokens, row.sample_shape[0], layers, width, heads), data


def make_optimizer(row: Row, parameters: list[Tensor]) -> torch.optim.Optimizer:
    if row.tokens:
        return torch.optim.AdamW(
            parameters, lr=row.lr, weight_decay=0.1, fused=True, capturable=row.gpu
        )
    return torch.optim.SGD(parameters, lr=row.lr, momentum=0.9, weight_decay=1e-4, fused=True)


def join_job(row: Row) -> None:
    if dist.is_torchelastic_launched():
        dist.init_process_group("gloo")
        return
    root = f"tcp://{os.environ['DMLC_PS_ROOT_URI']}:{os.environ['DMLC_PS_ROOT_PORT']}"
    rank = int(os.environ["DMLC_TASK_ID"])
    dist.init_process_group("gloo", init_method=root, rank=rank, world_size=row.workers)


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


def take_gpu_peak() -> int:
    peak: int = torch.cuda.max_memory_reserved()
    torch.cuda.empty_cache()  # What cudnn.benchmark tried and dropped is not needed for training.
    torch.cuda.reset_peak_memory_stats()
    return peak


def make_trainee(row: Row, mode: str) -> Trainee:
    device = "cuda" if row.gpu else "cpu"
    network, data = (part.to(device) for part in make_network(row))
    labels = torch.randint(row.tokens or 10, (row.samples_per_step // row.workers,), device=device)
    parameters = list(network.parameters())
    optimizer = make_optimizer(row, parameters)
    if row.workers > 1:
        network = nn.parallel.DistributedDataParallel(network, gradient_as_bucket_view=True)

    def loss(data: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16, row.dtype == "bf16", cache_enabled=False):
            return nn.functional.cross_entropy(network(data).flatten(0, -2), labels)

    # On the CPU, max-autotune tunes only products with frozen weights.
    tuning = "max-autotune" if row.gpu else None
    forward = torch.compile(loss, mode=tuning) if mode == "compiled" else loss

    def step() -> None:
        optimizer.zero_grad()
        forward(data, labels).backward()
        if row.tokens:
            nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()

    return Trainee(
        version=torch.__version__.partition("+")[0],
        parameters=sum(parameter.numel() for parameter in parameters),
        step=capture(step) if mode == "graphed" else step,
        wait=torch.cuda.synchronize if row.gpu else lambda: None,
        gpu_bytes=take_gpu_peak if row.gpu else int,
    )


def main(row: Row, mode: str) -> None:
    torch.set_flush_denormal(True)  # Before there are threads, which inherit it.
    torch.backends.cudnn.benchmark = True
    if row.workers > 1:
        join_job(row)
    serve(make_trainee(row, mode), row)
    if row.workers > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main(ROW_BY_NAME[sys.argv[1]], sys.argv[2])
