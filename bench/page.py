"""The tables of bench/run, and their place in a Markdown page."""

import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path

from figures import amount, spread
from results import Result, Series
from rows import MEMORY_TARGET

BEGIN = "<!-- bench/run writes from here -->"
END = "<!-- to here -->"
LIMITS = """\
The limit of speed is a step's FLOPs at the best rate of a matrix product in the same turns, or its
exchanged bytes at the rate of a copy if that takes longer. The FLOPs are those of direct
convolutions, so Winograd's method can pass it, and they include a fifth of lstm's that
[fusing its embedding](sequence-operators.md#rnn) saves. The limit of memory is the weights, their
gradients and the optimizer's states."""
Cells = list[str]


def table(heads: str, rows: Iterable[Cells]) -> str:
    columns = heads.split(" | ")
    lines = [f"| {' | '.join(cells)} |" for cells in rows]
    return "\n".join([f"| {heads} |", "|---" * len(columns) + "|", *lines]) if lines else ""


def pace(result: Result, seconds: float) -> str:
    row = result.row
    return amount(row.samples_per_step / seconds) if row.steps else f"{seconds:.3g} s"


def verdict(target: float, met: bool) -> str:
    return f"{target:g}" if met else f"{target:g}, missed"


def mebibytes(count: float) -> str:
    return amount(count / 2**20)


def speed_rows(result: Result) -> Iterator[Cells]:
    ours = result.shoal.median_seconds
    for peer, ratios, target in result.matches():
        yield [
            result.row.title,
            pace(result, ours),
            peer.name,
            pace(result, peer.median_seconds),
            spread(ratios),
            verdict(target, statistics.median(ratios) >= target),
            pace(result, result.least_seconds),
            f"{result.least_seconds / ours:.0%}",
        ]


def memory_row(result: Result) -> Cells:
    ratios = result.memory_ratios()
    sides = [result.shoal, result.leanest("PyTorch"), result.leanest("MXNet")]
    return [
        result.row.title,
        *(mebibytes(side.median_bytes) if side else "" for side in sides),
        spread(ratios),
        verdict(MEMORY_TARGET, statistics.median(ratios) <= MEMORY_TARGET),
        mebibytes(result.work.state_bytes),
    ]


def side_row(result: Result, side: Series) -> Cells:
    return [
        result.row.title,
        side.name,
        spread([1000 * seconds for seconds in side.seconds]),
        "" if side is result.shoal else spread(result.speedups(side)),
        mebibytes(side.median_bytes) if side.median_bytes else "",
    ]


def limit_row(result: Result) -> Cells:
    exchanged = result.work.exchanged_bytes
    return [
        result.row.title,
        f"{result.work.flops / 1e9:,.2f}",
        amount(result.flops_per_second / 1e9),
        amount(exchanged / 1e6) if exchanged else "",
        amount(result.bytes_per_second / 1e9) if exchanged else "",
        result.machine,
        str(len(result.shoal.seconds)),
    ]


def describe(results: list[Result]) -> str:
    sides = [(result, side) for result in results for side in (result.shoal, *result.peers)]
    versions = dict.fromkeys(f"{side.framework} {side.version}" for _, side in sides)
    machines = dict.fromkeys(result.machine for result in results)
    parts = [
        f"Measured on {' and on '.join(machines)}: {', '.join(versions)}.",
        table(
            "Work | Shoal, samples/s | Peer | Its samples/s | Shoal's speed over it | Target"
            " | Limit | Shoal reaches",
            (cells for result in results for cells in speed_rows(result)),
        ),
        LIMITS,
        table(
            "Peak memory, MiB | Shoal | PyTorch | MXNet | Over PyTorch | Target | Limit",
            (memory_row(result) for result in results if result.memory_ratios()),
        ),
        "<details><summary>Every side, and what the limits come from</summary>",
        table(
            "Work | Side | ms of a step, or of the start | Shoal's speed over it | MiB",
            (side_row(result, side) for result, side in sides),
        ),
        table(
            "Work | GFLOP in a step | Matrix product, GFLOP/s | MB exchanged | Copy, GB/s"
            " | Machine | Turns",
            map(limit_row, results),
        ),
        "</details>",
    ]
    return "\n\n".join(part for part in parts if part)


def has_markers(path: Path) -> bool:
    return path.is_file() and END in path.read_text().partition(BEGIN)[2]


def write(results: list[Result], path: Path, chart_name: str) -> None:
    before, _, rest = path.read_text().partition(BEGIN)
    image = f"![Shoal's speed and peak memory over its peers']({chart_name})"
    parts = [before + BEGIN, image, describe(results), END + rest.partition(END)[2]]
    path.write_text("\n\n".join(parts))
