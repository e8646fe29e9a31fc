"""The peers of bench/image_speed.py, which runs each in a Python that has its library.

Both give shuffled, normalised float32 batches of (64, 3, 224, 224), as bench/image_pipeline.cc
does.
"""

import argparse
import json
import time
from collections.abc import Iterator
from typing import Any

BATCH_SIZE = 64
UNTIMED_STEPS = 5
MEAN = (123.68, 116.779, 103.939)
STD = (58.393, 57.12, 57.375)
JITTER = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4}


def mxnet_batches(options: argparse.Namespace) -> Iterator[Any]:
    import mxnet as mx

    settings: dict[str, Any] = {"resize": 256}
    if options.recipe != "centre":
        settings = {"random_resized_crop": True, "rand_mirror": True, "min_random_area": 0.08}
        settings |= {"min_aspect_ratio": 3 / 4, "max_aspect_ratio": 4 / 3}
    if options.recipe == "jitter":
        settings |= JITTER
    for channel, mean, std in zip("rgb", MEAN, STD, strict=True):
        settings |= {f"mean_{channel}": mean, f"std_{channel}": std}
    if options.mode == "indexed":  # Otherwise it shuffles only within a chunk of the file.
        settings["path_imgidx"] = options.source.removesuffix(".rec") + ".idx"
    for batch in mx.io.ImageRecordIter(
        path_imgrec=options.source,
        data_shape=(3, 224, 224),
        batch_size=BATCH_SIZE,
        shuffle=True,
        preprocess_threads=options.workers,
        **settings,
    ):
        batch.data[0].wait_to_read()
        yield batch.data[0]


def torch_batches(options: argparse.Namespace) -> Iterator[Any]:
    import torch
    from torchvision import datasets, io
    from torchvision.transforms import v2

    # The others do not filter before they scale down, and so neither need it. Pillow always does.
    antialias = options.mode != "tensor"
    steps = [v2.Resize(256, antialias=antialias), v2.CenterCrop(224)]
    if options.recipe != "centre":
        steps = [v2.RandomResizedCrop(224, antialias=antialias), v2.RandomHorizontalFlip()]
    if options.recipe == "jitter":
        steps.append(v2.ColorJitter(**JITTER))
    if options.mode == "pillow":
        images = datasets.ImageFolder(options.source, v2.Compose([*steps, v2.PILToTensor()]))
    else:
        images = datasets.ImageFolder(
            options.source,
            v2.Compose(steps),
            loader=lambda path: io.decode_jpeg(io.read_file(path), io.ImageReadMode.RGB),
        )
    torch.set_num_threads(1)
    mean, scale = torch.tensor(MEAN).view(3, 1, 1), 1 / torch.tensor(STD).view(3, 1, 1)
    values = torch.empty(BATCH_SIZE, 3, 224, 224)
    # Bytes cross between the processes faster than floats would.
    for pixels, _ in torch.utils.data.DataLoader(
        images,
        BATCH_SIZE,
        shuffle=True,
        num_workers=options.workers,
        multiprocessing_context="fork",
    ):
        for source, target in zip(pixels, values, strict=True):  # Each stays in the cache.
            target.copy_(source).sub_(mean).mul_(scale)
        yield values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["mxnet", "torch"])
    parser.add_argument("mode", choices=["indexed", "chunked", "tensor", "filtered", "pillow"])
    parser.add_argument("source")
    parser.add_argument("recipe", choices=["crop", "jitter", "centre"])
    parser.add_argument("workers", type=int)
    parser.add_argument("steps", type=int)
    options = parser.parse_args()
    batches = (mxnet_batches if options.peer == "mxnet" else torch_batches)(options)
    for _ in range(UNTIMED_STEPS):
        next(batches)
    start = time.perf_counter()
    for _ in range(options.steps):
        next(batches)
    seconds = time.perf_counter() - start
    print(json.dumps({"images_per_second": options.steps * BATCH_SIZE / seconds}))


if __name__ == "__main__":
    main()
