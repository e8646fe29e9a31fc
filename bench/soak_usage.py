"""What the processes of soak.py hold over time, and whether that grows."""

import statistics
from collections import defaultdict
from typing import NamedTuple

from processes import entries, memory_bytes, read, variables

ALLOWED_GROWTH_KIB = 256  # Heaps settle slowly. Over 10,000 steps, it is 26 bytes for each.
LEAST_SHARE = 0.6  # Of a stretch, that a process must live through to be judged.


class Holding(NamedTuple):
    kib: float
    descriptors: int
    threads: int

    @staticmethod
    def of(pid: int) -> "Holding":
        # The kernel drops and reloads the pages of files as it likes.
        own = sum(memory_bytes(pid, field) for field in ("RssAnon", "RssShmem", "VmSwap"))
        return Holding(own / 1024, len(entries(pid, "fd")), len(entries(pid, "task")))

    @staticmethod
    def usual(samples: list["Holding"]) -> "Holding":
        """Without the files and threads that a snapshot has for a moment."""
        kib, descriptors, threads = zip(*samples, strict=True)
        return Holding(statistics.median(kib), min(descriptors), min(threads))


class Change(NamedTuple):
    name: str
    early: Holding
    late: Holding

    def weight(self) -> tuple[float, int]:
        """A tie goes to the busier process, and not to the guard that only passes on signals."""
        return self.late.kib - self.early.kib, self.late.descriptors

    @property
    def grew(self) -> bool:
        kib, *counts = (late - early for early, late in zip(self.early, self.late, strict=True))
        return kib > ALLOWED_GROWTH_KIB or max(counts) > 0


def name_of(pid: int) -> str:
    """Such as "worker 1". Empty for other programs than Shoal."""
    program, _, rest = read(pid, "cmdline").partition("\0")
    if not program.endswith("/shoal"):
        return ""
    command, own = rest.partition("\0")[0], variables(pid)
    if command in ("launch", "agent"):
        return "launcher" if command == "launch" else "agent"
    role = own.get("DMLC_ROLE", "")
    return f"{role} {own.get('DMLC_TASK_ID')}" if role in ("worker", "server") else role


class Usage:
    def __init__(self) -> None:
        self.stretches: list[dict[tuple[str, int], list[Holding]]] = []

    def start_stretch(self) -> None:
        self.stretches.append(defaultdict(list))

    def sample(self, pids: list[int]) -> None:
        for pid in pids:
            # The name is read last, since it is empty if the process has ended meanwhile.
            holding = Holding.of(pid)
            if name := name_of(pid):
                self.stretches[-1][name, pid].append(holding)

    def changes(self) -> list[Change]:
        """From the second quarter of a process's first stretch to the last of its last."""
        lives: dict[tuple[str, int], list[list[Holding]]] = defaultdict(list)
        for stretch in self.stretches:
            for process, samples in stretch.items():
                if len(samples) >= max(4, LEAST_SHARE * max(map(len, stretch.values()))):
                    lives[process].append(samples)
        changes = []
        for (name, _), life in sorted(lives.items()):
            first, last = life[0], life[-1]
            early, late = first[len(first) // 4 : len(first) // 2], last[-(len(last) // 4) :]
            changes.append(Change(name, Holding.usual(early), Holding.usual(late)))
        return changes

    def table(self) -> str:
        """Each kind by its member whose memory grew most."""
        kinds = defaultdict(list)
        for change in self.changes():
            kinds[change.name.split()[0]].append(change)
        lines = ["| Process | Watched | KiB | Descriptors | Threads |", "|---" * 5 + "|"]
        for kind, changes in kinds.items():
            _, early, late = max(changes, key=Change.weight)
            cells = [f"{a:,.0f} to {b:,.0f}" for a, b in zip(early, late, strict=True)]
            lines.append(f"| {kind} | {len(changes)} | {' | '.join(cells)} |")
        return "\n".join(lines)

    def leaks(self, expected: list[str]) -> list[str]:
        changes = self.changes()
        unseen = sorted(set(expected) - {change.name for change in changes})
        grown = [f"{one.name} grew from {one.early} to {one.late}" for one in changes if one.grew]
        return grown + [f"no {name} lived long enough to show a leak" for name in unseen]
