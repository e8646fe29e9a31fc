"""An embedding whose table is on the servers."""

from typing import Any

import torch

from shoal._kvstore import KVStore
from shoal._ndarray import from_dlpack


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, anchor: torch.Tensor, module: "Embedding", ids: torch.Tensor) -> Any:
        ctx.module = module
        ctx.ids = ids.to("cpu", torch.int64, copy=True)
        rows = module.store.pull_rows(module.key, ctx.ids.reshape(-1), is_train=module.training)
        # Not a view, which autograd would let nobody change in place.
        return torch.from_dlpack(rows.reshape(*ids.shape, module.embedding_dim)).to(ids.device)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        rows = gradients[0].detach().to("cpu", torch.float32) / ctx.module.store.num_workers
        ctx.module._gradients.append((ctx.ids.reshape(-1), rows.reshape(-1, rows.shape[-1])))
        return None, None, None


class Embedding(torch.nn.Module):
    """As torch.nn.Embedding, for any 64-bit ids, with its rows in a table of the store.

    It has no parameters: the store's optimizer updates the rows when every worker calls `step`. In
    eval mode, an id that has no row gives zeros. Every worker makes the module, which blocks.

    Args:
        key: The table's name in the store.
        init_scale: A row starts uniform within this of 0.
        table: The other options of KVStore.init_table.
    """

    def __init__(
        self,
        store: KVStore,
        key: str,
        embedding_dim: int,
        *,
        init_scale: float = 0.05,
        **table: Any,
    ) -> None:
        super().__init__()
        store.init_table(key, embedding_dim, init_scale=init_scale, **table)
        self.store = store
        self.key = key
        self.embedding_dim = embedding_dim
        self._gradients: list[tuple[torch.Tensor, torch.Tensor]] = []

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        if ids.dtype not in (torch.int32, torch.int64):
            raise TypeError(f"the ids are of type {ids.dtype}; expected torch.int64 or torch.int32")
        # Autograd follows only calls with an input that needs a gradient.
        rows: torch.Tensor = _Lookup.apply(torch.empty(0, requires_grad=True), self, ids)
        return rows

    def step(self) -> None:
        """Queues one update, by the workers' mean of the gradients since the last step."""
        ids = [torch.empty(0, dtype=torch.int64), *(ids for ids, _ in self._gradients)]
        rows = [torch.empty(0, self.embedding_dim), *(rows for _, rows in self._gradients)]
        self._gradients.clear()
        self.store.push_rows(self.key, from_dlpack(torch.cat(ids)), from_dlpack(torch.cat(rows)))

    def extra_repr(self) -> str:
        return f"{self.key!r}, {self.embedding_dim}"
