#!/usr/bin/env python3
"""Runs clang-tidy on the given .cc files, except those that have passed as they are now.

A batch of the build is checked whole if all its files are due, which parses their headers once.
Otherwise each is checked alone; only then does one fail that leans on another file of its batch.

A pass is remembered by the contents of the file and of its batch's headers, its compiler flags,
.clang-tidy and clang-tidy's version, but not by where the checkout is. Passes are kept as empty
files in shoal/tidy under the user's cache folder, which may be deleted at any time.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shoal" / "tidy"
# From version 22 it passes over system headers, which halves its time. Warnings are the compiler's
# business, and clang's differ from g++'s.
TIDY = ["clang-tidy-22", "--quiet", "--extra-arg=-w"]

Outcome = Literal["cached", "passed", "failed"]


@dataclass(frozen=True)
class Unit:
    """What one command compiles: a source, or a batch that includes several."""

    file: Path
    sources: tuple[Path, ...]
    build: Path
    command: tuple[str, ...]  # Less its input and output.


def read_units(build: Path) -> dict[Path, Unit]:
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        command = shlex.split(entry["command"])
        output = command.index("-o")
        del command[output : output + 2]
        command.remove(entry["file"])
        file = Path(entry["file"])
        is_batch = file.parent.name == "Unity"
        names = re.findall(r'#include "(.*)"', file.read_text()) if is_batch else [file]
        sources = tuple(Path(name).resolve() for name in names)
        unit = Unit(file, sources, Path(entry["directory"]), tuple(command))
        units.update(dict.fromkeys(sources, unit))
    return units


@functools.cache
def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


@functools.cache
def tool_version() -> str:
    text = subprocess.check_output([TIDY[0], "--version"], text=True)
    # The other lines describe this machine's processor.
    return "".join(line for line in text.splitlines() if "version" in line)


def headers(unit: Unit) -> list[Path]:
    """Every header that the unit reads, the system's too."""
    rule = subprocess.check_output([*unit.command, "-M", unit.file], cwd=unit.build, text=True)
    names = re.findall(r"(?:\\ |[^\s\\])+", rule.partition(": ")[2])
    files = [unit.build / name.replace("\\ ", " ") for name in names]
    return [file for file in files if file != unit.file and file.resolve() not in unit.sources]


def stamp(unit: Unit, files: list[Path]) -> Path:
    parts = [tool_version(), *TIDY, *(word for word in unit.command if word != "-Werror")]
    parts += [f"{file} {digest(file)}" for file in files]
    text = "\0".join(parts).replace(str(unit.build), "BUILD").replace(str(ROOT), "ROOT")
    return CACHE / hashlib.sha256(text.encode()).hexdigest()


def passes(unit: Unit, file: Path) -> bool:
    command = [*TIDY, f"--config-file={CONFIG}", str(file)]
    if file.parent.name == "Unity":
        command.append("--checks=-bugprone-suspicious-include")
    result = subprocess.run(
        [*command, "--", *unit.command[1:]], cwd=unit.build, capture_output=True, text=True
    )
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


def lint(unit: Unit, sources: list[Path]) -> list[Outcome]:
    try:
        included = headers(unit)
    except subprocess.CalledProcessError:
        return ["failed"] * len(sources)  # The compiler has said why.
    stamps = {source: stamp(unit, [source, CONFIG, *included]) for source in sources}
    due = [source for source in sources if not stamps[source].exists()]
    if len(due) == len(unit.sources):
        passed = due if passes(unit, unit.file) else []
    else:
        passed = [source for source in due if passes(unit, source)]
    for source in passed:
        stamps[source].touch()
    return ["passed" if s in passed else "failed" if s in due else "cached" for s in sources]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="headers are checked through them")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a built folder")
    arguments = parser.parse_args()
    if not (arguments.build / "compile_commands.json").exists():
        parser.error(f"{arguments.build} has no compile_commands.json; run ./check first")
    units = read_units(arguments.build)
    if unknown := [str(file) for file in arguments.files if file.resolve() not in units]:
        parser.error(f"no target in {arguments.build} compiles {', '.join(unknown)}")

    CACHE.mkdir(parents=True, exist_ok=True)
    asked: dict[Unit, list[Path]] = {}
    for source in dict.fromkeys(file.resolve() for file in arguments.files):
        asked.setdefault(units[source], []).append(source)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = [outcome for some in pool.map(lint, asked, asked.values()) for outcome in some]
    print(
        f"clang-tidy: {outcomes.count('passed')} passed, {outcomes.count('cached')} unchanged, "
        f"{outcomes.count('failed')} failed"
    )
    return 1 if "failed" in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
