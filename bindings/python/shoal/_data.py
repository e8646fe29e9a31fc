"""The readers of `shoal train`, for a loop of one's own."""

from collections.abc import Iterator
from dataclasses import dataclass

from shoal import _core
from shoal._flags import as_flags
from shoal._ndarray import NDArray


@dataclass(frozen=True)
class Batch:
    """One worker's samples for one step, as float32 on the CPU."""

    data: NDArray
    label: NDArray
    first_sample: int  # The place of its first row in the whole job's batch.


class Dataset:
    """Samples with their labels. Get one from open_data."""

    def __init__(self, samples: _core.Samples) -> None:
        self._samples = samples

    def __len__(self) -> int:
        return self._samples.size

    @property
    def sample_shape(self) -> tuple[int, ...]:
        """For text, that of the longest sequence."""
        return self._samples.shape

    def batches(
        self,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        epoch: int = 0,
        rank: int = 0,
        num_workers: int = 1,
        first_step: int = 0,
        drop_last: bool = False,
    ) -> Iterator[Batch]:
        """One worker's batches of an epoch, each read while the one before is in use.

        Every worker gets equally many. They divide the last step's samples, and may get none.

        Args:
            batch_size: For each worker.
            shuffle: Draws the order, and the augmentation of images, from the seed and the epoch.
            first_step: Skips so many batches, to resume.
            drop_last: Leaves out a last step that has fewer samples.
        """
        if batch_size < 1 or not 0 <= rank < num_workers or min(first_step, epoch) < 0:
            raise ValueError(
                f"got {batch_size=}, {rank=}, {num_workers=}, {epoch=} and {first_step=}; "
                "expected a batch_size above 0, a rank below num_workers, and nothing below 0"
            )
        whole = batch_size * num_workers
        steps = len(self) // whole if drop_last else -(-len(self) // whole)
        loader = self._samples.loader(whole, num_workers, rank, seed if shuffle else None, epoch)
        return self._prefetching(loader, range(first_step, steps))

    def _prefetching(self, loader: _core.Loader, steps: range) -> Iterator[Batch]:
        queued: list[Batch] = []
        for step in steps:
            data, label, first_sample = loader.load(step)
            if not self._samples.has_sequences:
                rows = data.shape[0]
                data, label = data.reshape((rows, *self.sample_shape)), label.reshape((rows,))
            queued.append(Batch(NDArray(data), NDArray(label), first_sample))
            if len(queued) > 1:
                queued[0].data.wait()
                yield queued.pop(0)
        yield from queued


def open_data(**options: object) -> tuple[Dataset, Dataset | None]:
    """The training samples and any validation samples that `shoal train` reads with these flags.

    For instance open_data(dataset="fashion-mnist"), or open_data(data_train="train.rec",
    random_mirror=True). Text and synthetic samples also need the `network` that they are for.
    """
    with as_flags(options) as flags:
        train, *validation = map(Dataset, _core.open_samples(flags))
    return train, validation[0] if validation else None
