"""The peer of recovery_speed.py, under torchrun: torch_resumable.py CHECKPOINT BATCH_SIZE."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch_images import make_image_network

STEPS_PER_CHECKPOINT = 5


def main(checkpoint: Path, batch_size: int) -> None:
    # Each attempt needs keys of its own in the agent's store, or it dials the last one's ports.
    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    dist.init_process_group(
        "gloo",
        store=dist.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store),
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
    )
    model = torch.nn.parallel.DistributedDataParallel(make_image_network("resnet18"))
    optimizer = torch.optim.Adam(model.parameters())
    step = 0
    if checkpoint.exists():
        step, weights, states = torch.load(checkpoint)
        model.load_state_dict(weights)
        optimizer.load_state_dict(states)
    data, labels = torch.rand(batch_size, 3, 224, 224), torch.randint(1000, (batch_size,))
    while True:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(data), labels).backward()
        optimizer.step()
        step += 1
        if dist.get_rank() != 0:
            continue
        print(f", step {step}/", flush=True)
        if step % STEPS_PER_CHECKPOINT == 0:
            torch.save((step, model.state_dict(), optimizer.state_dict()), f"{checkpoint}.new")
            os.replace(f"{checkpoint}.new", checkpoint)
            print("committed", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
