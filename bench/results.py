"""What bench/run has measured, the ratios that follow, and the file that keeps it."""

import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rows import FASTEST, ROW_BY_NAME, ROWS, Row


class Turn(NamedTuple):
    seconds: float  # Of a step, or of the start.
    peak_bytes: int = 0


@dataclass(frozen=True)
class Work:
    """Of one step of the whole job."""

    parameters: int
    flops: int
    exchanged_bytes: int  # Each worker's gradients and new weights.
    state_bytes: int  # Each worker's weights and gradients, and one optimizer's states.


@dataclass(frozen=True)
class Series:
    framework: str
    version: str
    settings: str
    seconds: list[float]
    peak_bytes: list[int]

    @property
    def name(self) -> str:
        return f"{self.framework} {self.settings}".strip()

    @property
    def median_seconds(self) -> float:
        return statistics.median(self.seconds)

    @property
    def median_bytes(self) -> float:
        return statistics.median(self.peak_bytes)


class Match(NamedTuple):
    peer: Series
    ratios: list[float]  # Shoal's speed over the peer's, in each turn.
    target: float


@dataclass(frozen=True)
class Result:
    row: Row
    machine: str
    work: Work
    flops_per_second: float
    bytes_per_second: float
    shoal: Series
    peers: list[Series]

    @property
    def least_seconds(self) -> float:
        """The physical limit."""
        computing = self.work.flops / self.flops_per_second
        return max(computing, self.work.exchanged_bytes / self.bytes_per_second)

    def speedups(self, peer: Series) -> list[float]:
        return [b / a for a, b in zip(self.shoal.seconds, peer.seconds, strict=True)]

    def matches(self) -> list[Match]:
        """For each target, the side that is hardest to beat."""
        matches = []
        for framework, target in self.row.targets.items():
            rivals = [peer for peer in self.peers if framework in (FASTEST, peer.framework)]
            peer = min(rivals, key=lambda peer: statistics.median(self.speedups(peer)))
            matches.append(Match(peer, self.speedups(peer), target))
        return matches

    def leanest(self, framework: str) -> Series | None:
        sides = [peer for peer in self.peers if peer.framework == framework]
        return min(sides, key=lambda peer: peer.median_bytes, default=None)

    def memory_ratios(self) -> list[float]:
        """Over PyTorch's, in each turn. Empty for a row that has no figures of memory."""
        peer = self.leanest("PyTorch")
        assert peer
        return [a / b for a, b in zip(self.shoal.peak_bytes, peer.peak_bytes, strict=True) if b]


def load(path: Path) -> list[Result]:
    def parse(fields: dict[str, Any]) -> Result:
        fields["row"] = ROW_BY_NAME[fields["row"]]
        fields["work"] = Work(**fields["work"])
        fields["shoal"] = Series(**fields["shoal"])
        fields["peers"] = [Series(**peer) for peer in fields["peers"]]
        return Result(**fields)

    saved = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return [parse(fields) for fields in saved if fields["row"] in ROW_BY_NAME]


def save(path: Path, result: Result) -> None:
    """In place of that row's earlier result. A line for each row keeps the changes apart."""
    kept = {one.row.name: one for one in [*load(path), result]}
    rows = [asdict(kept[row.name]) | {"row": row.name} for row in ROWS if row.name in kept]
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
