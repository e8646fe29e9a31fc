"""Values that a job's workers share, and their snapshots."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from types import TracebackType

from numpy.typing import ArrayLike

from shoal import _core, _exit
from shoal._ndarray import NDArray, array, handle_of, handles_of
from shoal._settings import as_texts

# For each key, an array, or one for each device.
Arrays = Mapping[str, NDArray | Sequence[NDArray]]
Exchange = tuple[str, list[_core.Array], list[_core.Array], int]


def _exchanges(values: Arrays, outputs: Arrays) -> list[Exchange]:
    return [
        (
            str(key),
            handles_of(f"the value of {key!r}", values.get(key, ())),
            handles_of(f"the output of {key!r}", outputs.get(key, ())),
            -place,
        )
        for place, key in enumerate({**values, **outputs})
    ]


def _converted(values: NDArray | ArrayLike, dtype: str) -> NDArray:
    if isinstance(values, NDArray) and values._handle.dtype == dtype:
        return values
    return array(values, dtype)


class KVStore:
    """Joins the job that this process was started in, and blocks until all workers have.

    Every worker makes the same calls in the same order, apart from pulls. Pushes and pulls only
    queue work, the first key's first. A `with` block or the interpreter's exit closes the store, or
    after an exception ends the job as failed.

    Args:
        type: "auto", "local", "device", "dist_sync", "dist_async", their dist_device_ forms,
            "nccl" or "mpi".
        compression: Of gradients: "bf16", "fp16", "2bit[:THRESHOLD]" or "topk[:SHARE]".
        staleness: For dist_async, the most pushes by which one worker may lead another.
        num_gpus: That this worker uses. Only "auto" reads it.
    """

    def __init__(
        self,
        type: str = "auto",
        *,
        compression: str | None = None,
        staleness: int | None = None,
        num_gpus: int = 0,
    ) -> None:
        self._handle = _core.Store.create(type, staleness, compression or "", num_gpus)
        self._lock = threading.RLock()
        self._row_widths: dict[str, int] = {}
        _exit.open_stores.add(self._handle)

    @property
    def type(self) -> str:
        return self._handle.type

    @property
    def rank(self) -> int:
        return self._handle.rank

    @property
    def num_workers(self) -> int:
        return self._handle.num_workers

    def init(
        self,
        values: Mapping[str, NDArray],
        *,
        optimize: bool = True,
        compress: bool = True,
        lr_mult: float = 1,
        wd_mult: float = 1,
    ) -> None:
        """Adds keys, with rank 0's values, and blocks for all workers.

        Without `optimize` a sum replaces the value, and without `compress` pushes are exact.
        """
        keys = [(str(key), handle_of(repr(key), value), compress) for key, value in values.items()]
        with self._lock:
            self._handle.init(keys, lr_mult, wd_mult, optimize)

    def set_optimizer(self, name: str, **settings: object) -> None:
        """From now on a sum is a gradient that updates the value, instead of replacing it."""
        with self._lock:
            self._handle.set_optimizer(name, as_texts(settings))

    def adjust_optimizer(self, **settings: object) -> None:
        """Replaces some settings, such as lr, and keeps the optimizer's state."""
        with self._lock:
            self._handle.adjust_optimizer(as_texts(settings))

    def push(self, values: Arrays) -> None:
        """Sums each key's values over devices and workers."""
        with self._lock:
            self._handle.push(_exchanges(values, {}))

    def pull(self, outputs: Arrays) -> None:
        """Writes each key's value, after this worker's earlier pushes, into its outputs."""
        with self._lock:
            self._handle.pull(_exchanges({}, outputs))

    def push_pull(self, values: Arrays, outputs: Arrays) -> None:
        """Both in one round trip. An output may be the array that is pushed."""
        with self._lock:
            self._handle.push_pull(_exchanges(values, outputs))

    def init_table(
        self,
        key: str,
        width: int,
        *,
        init_scale: float = 0,
        seed: int = 0,
        admit_after: int = 1,
        budget_bytes: int = 0,
        evict: bool = False,
        lr_mult: float = 1,
        wd_mult: float = 1,
    ) -> None:
        """Adds a table, with a row of `width` floats for any 64-bit id, and blocks for all workers.

        Args:
            init_scale: A row starts uniform within this of 0, by the seed, the key and its id.
            admit_after: An id gets its row from the push in which it comes this often.
            budget_bytes: The most that the table holds on each server, or 0 for no limit.
            evict: Past the budget, drops the stalest rows instead of failing.
        """
        with self._lock:
            self._handle.init_table(
                key, width, init_scale, seed, admit_after, budget_bytes, evict, lr_mult, wd_mult
            )
            self._row_widths[key] = width

    def pull_rows(self, key: str, ids: NDArray | ArrayLike, *, is_train: bool = True) -> NDArray:
        """The row of each id. A new id gives its first values, or without `is_train` zeros."""
        if key not in self._row_widths:
            raise _core.Error(f"kvstore: table {key!r} has not been initialised; call init_table")
        ids = _converted(ids, "int64")
        rows = _core.allocate((*ids.shape, self._row_widths[key]), ids.ctx, "float32")
        with self._lock:
            self._handle.pull_rows(key, ids._handle, rows, is_train)
        return NDArray(rows)

    def push_rows(self, key: str, ids: NDArray | ArrayLike, gradients: NDArray | ArrayLike) -> None:
        """Has the optimizer update the rows of the ids, which may repeat, or be none."""
        ids, gradients = _converted(ids, "int64"), _converted(gradients, "float32")
        with self._lock:
            self._handle.push_rows(key, ids._handle, gradients._handle)

    def count_rows(self, key: str) -> int:
        with self._lock:
            return self._handle.count_rows(key)

    def save_table(self, key: str, path: str | os.PathLike[str]) -> None:
        """Every worker calls it, and worker 0 writes the file."""
        with self._lock:
            self._handle.save_table(key, path)

    def load_table(self, key: str, path: str | os.PathLike[str]) -> None:
        """Replaces all rows. Every worker calls it, and worker 0 reads the file."""
        with self._lock:
            self._handle.load_table(key, path)

    def sum_over_workers(self, numbers: Sequence[float]) -> list[float]:
        """Blocks until every worker has called it, and returns the sums of their numbers."""
        with self._lock:
            return self._handle.sum_over_workers([float(number) for number in numbers])

    def barrier(self) -> None:
        self.sum_over_workers([])

    def close(self) -> None:
        """Blocks until queued work is done, and leaves the job in good order."""
        with self._lock:
            _exit.open_stores.discard(self._handle)
            self._handle.close()

    def abort(self, reason: str) -> None:
        """Ends the job as failed. Its other processes show the reason."""
        with self._lock:
            _exit.open_stores.discard(self._handle)
            self._handle.abort(reason)

    def __enter__(self) -> KVStore:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.close()
        else:
            self.abort(_exit.describe(error))


class Snapshots:
    """Lets a training loop resume after any failure. Every worker makes the same calls.

    Make it after every init and set_optimizer, and before the first push. It restores the store and
    `arrays` from the newest snapshot, if there is one, so pull the weights after it.

    Args:
        folder: One that every worker sees.
        arrays: This worker's state outside the store, such as auxiliary states.
        every_steps, every_seconds: With neither, a snapshot is taken every 20 s.
        identity: What else must be the same for a snapshot to fit, such as {"the seed": 7}.
    """

    def __init__(
        self,
        store: KVStore,
        folder: str | os.PathLike[str],
        *,
        arrays: Mapping[str, NDArray] | None = None,
        every_steps: int | None = None,
        every_seconds: float | None = None,
        identity: Mapping[str, object] | None = None,
    ) -> None:
        handles = {name: handle_of(name, value) for name, value in (arrays or {}).items()}
        self._lock = store._lock
        with self._lock:
            self._handle = _core.Snapshots.start(
                store._handle, handles, folder, every_steps, every_seconds, as_texts(identity or {})
            )

    @property
    def step(self) -> int:
        """How many steps are finished, in this run and in those before it."""
        return self._handle.step

    def finish_step(self) -> None:
        """Call it once a step's pushes are queued. After SIGTERM it takes a snapshot and raises."""
        with self._lock:
            self._handle.finish_step()

    def close(self) -> None:
        """Takes a last snapshot, and blocks until it is written. Call it before the store's."""
        with self._lock:
            self._handle.close()
