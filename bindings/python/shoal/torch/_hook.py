"""The communication hook of DistributedDataParallel."""

# DistributedDataParallel checks the hook's annotations, so they must not become text.
import itertools
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from shoal._kvstore import Exchange, KVStore
from shoal._ndarray import from_dlpack, zeros

# As in `shoal train`: the gradients of small weights are too large for a threshold that suits the
# rest, and cost little to send.
_LEAST_COMPRESSED_ELEMENTS = 1024

_model_numbers: weakref.WeakKeyDictionary[KVStore, Iterator[int]] = weakref.WeakKeyDictionary()


def _summed_type(tensor: torch.Tensor) -> torch.dtype:
    return torch.float64 if tensor.dtype == torch.float64 else torch.float32


@dataclass
class _Bucket:
    buffer: torch.Tensor
    sums: torch.Tensor  # The buffer itself, if the store can read and sum that.
    exchanges: list[Exchange]


class _Averager:
    """Keeps a key for each parameter, because PyTorch regroups its buckets after the first step."""

    def __init__(self, model: DistributedDataParallel, store: KVStore) -> None:
        self._store = store
        # By their buffers' addresses: in a static graph's first step, every bucket has index 0.
        self._buckets: dict[int, _Bucket] = {}
        self._pending: dict[int, tuple[_Bucket, torch.futures.Future[torch.Tensor]]] = {}
        number = next(_model_numbers.setdefault(store, itertools.count()))
        self._keys: dict[int, str] = {}
        values = []
        for name, parameter in model.module.named_parameters():
            if not parameter.requires_grad or name in model.parameters_to_ignore:
                continue
            if not parameter.is_floating_point():
                raise TypeError(f"{name} is of type {parameter.dtype}; expected real numbers")
            key = self._keys[id(parameter)] = f"torch{number}.{name}"
            value = zeros(parameter.numel(), str(_summed_type(parameter)).removeprefix("torch."))
            values.append((key, value._handle, value.size >= _LEAST_COMPRESSED_ELEMENTS))
        with store._lock:
            store._handle.init_gradient_means(values)

    def average(self, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
        if bucket.buffer().is_sparse:
            raise TypeError("a gradient is sparse; use sparse=False, or shoal.torch.Embedding")
        address = bucket.buffer().data_ptr()
        if address in self._pending:
            self._pending.clear()  # Of a backward pass that has failed.
        own = self._buckets.get(address) or self._describe(bucket)
        if own.sums is not own.buffer:
            own.sums.copy_(own.buffer)
        with self._store._lock:
            self._store._handle.push_pull(own.exchanges)
        devices = [] if own.buffer.is_cpu else [own.buffer.device]
        future: torch.futures.Future[torch.Tensor] = torch.futures.Future(devices=devices)
        self._pending[address] = own, future
        sent = sum(len(one.exchanges) for one, _ in self._pending.values())
        if bucket.is_last() or sent == len(self._keys):
            self._finish()
        return future

    def _finish(self) -> None:
        """PyTorch waits only after the last bucket, so waiting here needs no thread."""
        pending, self._pending = self._pending, {}
        self._buckets = {address: bucket for address, (bucket, _) in pending.items()}
        for bucket, future in pending.values():
            for _, _, (output,), _ in bucket.exchanges:
                output.wait()
            if bucket.sums is not bucket.buffer:
                bucket.buffer.copy_(bucket.sums)
            future.set_result(bucket.buffer)

    def _describe(self, bucket: dist.GradBucket) -> _Bucket:
        sums = buffer = bucket.buffer()
        if not buffer.is_cpu or buffer.dtype != _summed_type(buffer):
            sums = torch.empty(buffer.shape, dtype=_summed_type(buffer), pin_memory=buffer.is_cuda)
        exchanges: list[Exchange] = []
        for parameter, gradient in zip(bucket.parameters(), bucket.gradients(), strict=True):
            start = gradient.storage_offset() - buffer.storage_offset()
            part = from_dlpack(sums[start : start + gradient.numel()])._handle
            exchanges.append((self._keys[id(parameter)], [part], [part], 0))
        return _Bucket(buffer, sums, exchanges)


def register_comm_hook(model: DistributedDataParallel, store: KVStore) -> None:
    """Has the model average its gradients through the store, with the store's compression.

    Every worker calls it before the first backward pass. Each bucket leaves while backward computes
    the rest, and your own optimizer updates the weights as before.
    """
    if not isinstance(model, DistributedDataParallel):
        raise TypeError(
            f"the model is a {type(model).__name__}; wrap it in DistributedDataParallel"
        )
    if getattr(model, "skip_all_reduce_unused_params", False):
        raise ValueError("the hook needs every bucket; leave skip_all_reduce_unused_params off")
    if store.num_workers != model.process_group.size():
        raise ValueError(
            f"the kvstore {store.type} has {store.num_workers} workers, "
            f"but the model's process group has {model.process_group.size()}"
        )
    model.register_comm_hook(_Averager(model, store), _Averager.average)
