"""One of two stages of Shoal's gpt under torch.distributed.pipelining, for pipeline_speed.py.

torch_pipeline.py RANK STORE_FILE LAYERS WIDTH BATCH MICRO_BATCHES STEPS; rank 0 prints tokens/s.
"""

import sys
import time

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch_text import Gpt

LENGTH = 64
TOKENS = 66
UNTIMED_STEPS = 3


def loss(scores: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(scores.flatten(0, 1), labels.flatten())


def main() -> None:
    rank = int(sys.argv[1])
    layers, width, batch, micro_batches, steps = map(int, sys.argv[3:])
    dist.init_process_group("gloo", init_method=f"file://{sys.argv[2]}", rank=rank, world_size=2)
    gpt = Gpt(TOKENS, LENGTH, layers, width, heads=4)
    front, back = gpt.layers[: layers // 2], gpt.layers[layers // 2 :]
    gpt.layers = front
    half = gpt if rank == 0 else back
    stage = PipelineStage(half, rank, 2, torch.device("cpu"))
    schedule = Schedule1F1B(stage, micro_batches, loss_fn=loss)
    optimizer = torch.optim.AdamW(half.parameters(), fused=True)
    tokens = torch.randint(TOKENS, (batch, LENGTH))
    start = 0.0
    for step in range(UNTIMED_STEPS + steps):
        if step == UNTIMED_STEPS:
            dist.barrier()
            start = time.perf_counter()
        optimizer.zero_grad()
        if rank == 0:
            schedule.step(tokens)
        else:
            schedule.step(target=tokens)
        optimizer.step()
    dist.barrier()
    if rank == 0:
        print(steps * batch * LENGTH / (time.perf_counter() - start))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
