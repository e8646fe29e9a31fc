"""A PyTorch model whose gradients and embedding table are on Shoal's servers.

shoal launch -n 2 -- python pytorch.py

It learns which of a thousand huge ids are multiples of 3.
"""

import torch
from torch import nn

import shoal.torch

store = shoal.KVStore("dist_sync", compression="bf16")
shoal.torch.init_process_group(store)
torch.manual_seed(store.rank)

items = shoal.torch.Embedding(store, "items", 32)
store.set_optimizer("adagrad", lr=0.1)  # Of the table.
model = nn.parallel.DistributedDataParallel(
    nn.Sequential(items, nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 2))
)
shoal.torch.register_comm_hook(model, store)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

ids = 2**60 + 7 * torch.arange(1000)
labels = (ids % 3 == 0).long()
for _ in range(100):
    batch = torch.randint(len(ids), (64,))
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(ids[batch]), labels[batch]).backward()
    optimizer.step()
    items.step()

if store.rank == 0:
    print("accuracy", (model.module.eval()(ids).argmax(1) == labels).float().mean().item())
torch.distributed.destroy_process_group()
