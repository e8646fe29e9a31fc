#!/usr/bin/env python3
"""Writes folders of image files, with a subfolder for each class. It needs NumPy and Pillow.

`fashion-mnist DIR` writes DIR/train and DIR/val as PNG, and packs DIR/train.rec and DIR/val.rec.
`photos DIR` writes JPEG files that are as large as ImageNet's, and as dear to decode.
"""

import argparse
import gzip
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image

SHOAL = Path(__file__).resolve().parent.parent / "build/bin/shoal"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
# ImageNet's commonest sizes. Its files take about 110 kB on average.
PHOTO_SIZES = [(500, 375)] * 4 + [(500, 333)] * 3 + [(375, 500), (333, 500), (640, 480)]
NUM_PHOTOS = 160


def write_fashion_mnist(folder: Path, shoal: str) -> None:
    for name, part in ("train", "train"), ("val", "t10k"):
        labels = gzip.decompress((FASHION_MNIST / f"{part}-labels-idx1-ubyte.gz").read_bytes())
        pixels = gzip.decompress((FASHION_MNIST / f"{part}-images-idx3-ubyte.gz").read_bytes())
        images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28)
        for index, (image, label) in enumerate(zip(images, labels[8:], strict=True)):
            path = folder / name / str(label) / f"{index:05}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)
        subprocess.run([shoal, "pack", folder / name, folder / f"{name}.rec"], check=True)


def write_photos(folder: Path) -> None:
    """Noise whose amplitude falls with its frequency, as that of photographs does."""
    random = np.random.default_rng(0)
    for index in range(NUM_PHOTOS):
        width, height = PHOTO_SIZES[index % len(PHOTO_SIZES)]
        frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 0.004
        spectrum = np.fft.rfft2(random.normal(size=(4, height, width)))
        noise = np.fft.irfft2(spectrum / frequency ** random.uniform(1.0, 1.5), (height, width))
        noise /= noise.std()
        pixels = (120 + 50 * noise[0] + 12 * noise[1:]).clip(0, 255).astype(np.uint8)
        path = folder / str(index % 8) / f"{index:03}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.transpose(1, 2, 0)).save(
            path, quality=int(random.integers(83, 95)), subsampling=int(random.choice([0, 2]))
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kind", choices=["fashion-mnist", "photos"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shoal", default=str(SHOAL))
    options = parser.parse_args()
    if options.kind == "photos":
        write_photos(options.folder)
    else:
        write_fashion_mnist(options.folder, options.shoal)


if __name__ == "__main__":
    main()
