"""The trainer of `shoal train`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from shoal import _core
from shoal._flags import as_flags


@dataclass(frozen=True)
class Step:
    """A finished step. Both counts start at 1, and the scores are of this worker's samples."""

    epoch: int
    step: int
    num_steps: int
    loss: float
    accuracy: float
    learning_rate: float


@dataclass(frozen=True)
class TimeShares:
    """Where a run's time went. The shares are means over the workers, and add up to 1."""

    input: float
    compute: float
    network: float
    waiting: float  # For a slower worker.
    other: float
    limited_by: Literal["compute", "input", "network", "worker", "other"]
    slow_worker: int | None  # The rank of one that holds up the others.


@dataclass(frozen=True)
class Report:
    """A run so far, for the whole job. The scores are those of its last epoch."""

    epochs: int
    steps: int
    num_workers: int
    global_batch_size: int
    samples_per_second: float
    train_loss: float
    train_accuracy: float
    val_loss: float | None
    val_accuracy: float | None
    val_top_k_accuracy: float | None
    val_auc: float | None
    restarts: int
    time: TimeShares | None  # Only at the end of a run that has taken a step.


def _report(fields: dict[str, Any]) -> Report:
    time = fields.pop("time")
    return Report(**fields, time=time and TimeShares(**time))


def train(
    *,
    on_step: Callable[[Step], object] | None = None,
    on_epoch: Callable[[Report], object] | None = None,
    **options: object,
) -> Report:
    """Runs one worker of a job to its end, as `shoal train` does.

    The options are that command's flags: train(network="lenet", dataset="fashion-mnist",
    num_epochs=2). `symbol` may also be a Symbol, and the data and the labels may be arrays.

    Args:
        on_step: Gets each step. What it or on_epoch raises ends the job.
        on_epoch: Comes after each epoch's checkpoint. If it returns False in any worker, all stop.
    """

    def finish_epoch(fields: dict[str, Any]) -> bool:
        answer = on_epoch(_report(fields)) if on_epoch else None
        return not isinstance(answer, bool | np.bool_) or bool(answer)

    finish_step = (lambda *fields: on_step(Step(*fields))) if on_step else None
    with as_flags(options) as flags:
        return _report(_core.train(flags, finish_step, finish_epoch))
