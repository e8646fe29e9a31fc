"""Measures Shoal beside its peers, and writes the tables and the chart of docs/performance.md.

Each turn runs every side of a row once. A ratio is the median of the turns' ratios, so that a slow
spell of the machine falls on both sides. Rows that are not run keep their earlier results.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import chart
import page
import results
from job import Job
from processes import BENCH, BIN, CORES, ROOT
from results import Result, Series, Turn
from rows import ROW_BY_NAME, ROWS, Row
from shoal_train import ShoalTrain
from sides import Pythons, Side, start_sides


def find_gpu() -> str:
    """The first one's name, or nothing."""
    if not shutil.which("nvidia-smi"):
        return ""
    query = ["nvidia-smi", "--id=0", "--query-gpu=name", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True)
    return done.stdout.strip() if done.returncode == 0 else ""


def describe_processor() -> str:
    facts = Path("/proc/cpuinfo").read_text()
    name = facts.partition("model name")[2].partition("\n")[0].strip("\t: ") or "a processor"
    vectors = " with AVX-512" if "avx512f" in facts else " with AVX2" if "avx2" in facts else ""
    return f"{len(CORES)} cores of {name}{vectors}"


def series_of(side: Side, turns: list[Turn]) -> Series:
    seconds = [float(f"{turn.seconds:.4g}") for turn in turns]
    peaks = [turn.peak_bytes for turn in turns]
    return Series(side.framework, side.version, side.settings, seconds, peaks)


def measure(row: Row, options: argparse.Namespace, folder: Path) -> Result:
    # A copy, so that a build meanwhile cannot change it between turns.
    shoal = ShoalTrain(shutil.copy(options.shoal, f"{folder}/shoal"), row, folder)
    work = shoal.count_work()
    meter = Job([options.torch_python, str(BENCH / "machine_rates.py"), row.name])
    sides = start_sides(shoal, work, Pythons(options.torch_python, options.mxnet_python))
    turns: dict[Side, list[Turn]] = {side: [] for side in sides}
    rates = []
    for turn in range(options.turns):
        meter.tell("")
        rates.append(json.loads(meter.read()))
        for side in sides[:: -1 if turn % 2 else 1]:
            turns[side].append(side.take_turn(max(1, round(options.scale * row.steps))))
    meter.finish()
    for side in sides:
        side.close()
    ours, *theirs = (series_of(side, turns[side]) for side in sides)
    return Result(
        row=row,
        machine=find_gpu() if row.gpu else describe_processor(),
        work=work,
        flops_per_second=round(max(rate["flops_per_second"] for rate in rates)),
        bytes_per_second=round(max(rate["bytes_per_second"] for rate in rates)),
        shoal=ours,
        peers=theirs,
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description=__doc__)
    names = ", ".join(ROW_BY_NAME)
    parser.add_argument("rows", nargs="*", help=f"of {names}; by default, all that can run here")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the steps of a turn")
    writing = parser.add_mutually_exclusive_group()
    writing.add_argument("--print-only", action="store_true", help="change no file")
    writing.add_argument("--redraw", action="store_true", help="write the saved results again")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/performance.md")
    parser.add_argument("--shoal", default=str(BIN / "shoal"))
    parser.add_argument("--torch-python", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--mxnet-python", required=True, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    runnable = [row.name for row in ROWS if not row.gpu or find_gpu()]
    for name in options.rows:
        if name not in ROW_BY_NAME:
            parser.error(f"there is no row '{name}'; choose from {names}")
        if name not in runnable:
            parser.error(f"{name} needs a GPU, and nvidia-smi finds none")
    if options.turns < 1 or not options.scale > 0:
        parser.error("--turns and --scale must be above 0")
    if not options.redraw and not shutil.which(options.shoal):
        parser.error(f"there is no program {options.shoal}; run ./quickstart or ./check first")
    if not options.print_only and not page.has_markers(options.page):
        parser.error(f"{options.page} lacks the lines {page.BEGIN} and {page.END}")
    options.rows = [] if options.redraw else options.rows or runnable
    return options


def publish(path: Path) -> None:
    saved = results.load(path.with_suffix(".jsonl")) or sys.exit(f"{path} has no saved results")
    chart.draw(saved, path.with_suffix(".svg"))
    page.write(saved, path, path.with_suffix(".svg").name)


def main() -> None:
    options = parse_options()
    measured = []
    for name in options.rows:
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            measured.append(measure(ROW_BY_NAME[name], options, Path(folder)))
        print(f"==> {name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
        if not options.print_only:  # At once, so that a later row's failure does not lose it.
            results.save(options.page.with_suffix(".jsonl"), measured[-1])
    if measured:
        print(page.describe(measured))
    if not options.print_only:
        publish(options.page)


if __name__ == "__main__":
    main()
