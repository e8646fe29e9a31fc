#!/usr/bin/env python3
"""Loads images with Shoal, MXNet's ImageRecordIter and PyTorch's DataLoader, and prints the ratios.

A short trial finds each peer's best settings. Each round then runs every side once, in a process of
its own, and a ratio is to the peer that was faster in that round. The files are in the page cache.
"""

import argparse
import itertools
import json
import os
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from figures import spread
from processes import BENCH, BIN, CORES, run

BATCH_SIZE = 64
UNTIMED_STEPS = 5
TRIAL_STEPS = 12
COPIES = 8  # Of each photo in the smaller data set.
RECIPES = {
    "crop": "Random resized crop, mirror",
    "jitter": "The same, with colour jitter",
    "centre": "Resize to 256, centre crop",
}
MODES = {"mxnet": ["indexed", "chunked"], "torch": ["tensor", "filtered", "pillow"]}
Side = Callable[[int], float]  # From steps to images per second.


def make_data(work: Path, options: argparse.Namespace) -> None:
    """The folders small and, with ten times the images, large; and a .rec of each."""
    run([options.torch_python, str(BENCH / "image_files.py"), "photos", str(work / "photos")], 1)
    photos = sorted((work / "photos").glob("*/*.jpg"))
    for name, copies in ("small", COPIES), ("large", 10 * COPIES):
        for photo, copy in itertools.product(photos, range(copies)):
            link = work / name / photo.parent.name / f"{copy}-{photo.name}"
            link.parent.mkdir(parents=True, exist_ok=True)
            os.link(photo, link)
        shoal = f"{options.bin}/shoal"
        run([shoal, "pack", str(work / name), str(work / f"{name}.rec")], options.threads)
    mean_bytes = statistics.mean(photo.stat().st_size for photo in photos)
    print(f"JPEG files of {mean_bytes / 1000:.0f} kB on average, {options.threads} threads\n")


def figure(command: list[str], field: str, threads: int, steps: int) -> float:
    return float(json.loads(run([*command, str(steps)], threads))[field])


def shoal_side(source: Path, recipe: str, field: str, options: argparse.Namespace) -> Side:
    command = [f"{options.bin}/image_pipeline", str(source), recipe, str(options.threads)]
    return partial(figure, command, field, options.threads)


def best_peer(peer: str, work: Path, recipe: str, options: argparse.Namespace) -> tuple[str, Side]:
    python = options.mxnet_python if peer == "mxnet" else options.torch_python
    source = work / ("large.rec" if peer == "mxnet" else "large")

    def side(mode: str, workers: int) -> Side:
        command = [python, str(BENCH / "image_peers.py"), peer, mode, str(source), recipe]
        return partial(figure, [*command, str(workers)], "images_per_second", options.threads)

    threads = options.threads
    speeds = {(mode, threads): side(mode, threads)(TRIAL_STEPS) for mode in MODES[peer]}
    mode, _ = max(speeds, key=speeds.__getitem__)
    speeds[mode, 2 * threads] = side(mode, 2 * threads)(TRIAL_STEPS)
    mode, workers = max(speeds, key=speeds.__getitem__)
    return f"{mode}, {workers} workers", side(mode, workers)


def measure_speed(work: Path, recipe: str, options: argparse.Namespace) -> None:
    sides = [("", shoal_side(work / "large.rec", recipe, "images_per_second", options))]
    sides += [best_peer(peer, work, recipe, options) for peer in MODES]
    rounds = []
    for _ in range(options.rounds):
        with (work / "large.rec").open("rb") as records:  # The page cache may have dropped it.
            while records.read(2**20):
                pass
        rounds.append([side(options.steps) for _, side in sides])
    cells = [
        f"{statistics.median(speeds):,.0f}" + (f" ({settings})" if settings else "")
        for (settings, _), speeds in zip(sides, zip(*rounds, strict=True), strict=True)
    ]
    ratios = [ours / max(theirs) for ours, *theirs in rounds]
    print(f"| {RECIPES[recipe]} | {' | '.join(cells)} | {spread(ratios)} |", flush=True)


def measure_memory(work: Path, options: argparse.Namespace) -> None:
    """Over a whole epoch."""
    print("\n| Source | Peak MiB | At ten times the images | Ratio |\n|---|---|---|---|")
    for title, ending in (".rec with .idx", ".rec"), (".rec alone", ".rec"), ("Folder", ""):
        peaks = []
        for name in "small", "large":
            if title == ".rec alone":
                (work / f"{name}.idx").unlink()
            steps = len(list((work / name).glob("*/*"))) // BATCH_SIZE - UNTIMED_STEPS
            side = shoal_side(work / (name + ending), "crop", "peak_memory_bytes", options)
            peaks.append(side(steps) / 2**20)
        print(f"| {title} | {peaks[0]:.1f} | {peaks[1]:.1f} | {peaks[1] / peaks[0]:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="crop, jitter, centre or memory; by default, all")
    parser.add_argument("--torch-python", required=True, help="has torch and torchvision")
    parser.add_argument("--mxnet-python", required=True, help="has mxnet")
    parser.add_argument("--bin", default=str(BIN))
    parser.add_argument("--threads", type=int, default=len(CORES))
    parser.add_argument("--steps", type=int, default=40, help="timed batches, at most 195")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    cases = options.cases or [*RECIPES, "memory"]
    if unknown := set(cases) - {*RECIPES, "memory"}:
        parser.error(f"there is no case {', '.join(sorted(unknown))}")

    with tempfile.TemporaryDirectory() as folder:
        make_data(Path(folder), options)
        print("| Augmentation | Shoal images/s | MXNet | PyTorch | Over the faster |")
        print("|---" * 5 + "|")
        for recipe in RECIPES:
            if recipe in cases:
                measure_speed(Path(folder), recipe, options)
        if "memory" in cases:
            measure_memory(Path(folder), options)


if __name__ == "__main__":
    main()
