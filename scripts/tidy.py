#!/usr/bin/env python3
"""Runs clang-tidy on the given .cc files, except those that have passed as they are now.

Each is checked alone, so one that leans on another file of its batch fails here.

A pass is remembered by the contents of the file and of all that it includes, its compiler flags,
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
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shoal" / "tidy"
# From version 22 it passes over system headers, which halves its time. Warnings are the compiler's
# business, and clang's differ from g++'s.
TIDY = ["clang-tidy-22", "--quiet", "--extra-arg=-w"]

Outcome = Literal["cached", "passed", "failed"]


@dataclass(frozen=True)
class Unit:
    """A source file, and the command that compiles it less its input and output."""

    source: Path
    build: Path
    command: list[str]


def read_units(build: Path) -> dict[Path, Unit]:
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        command = shlex.split(entry["command"])
        output = command.index("-o")
        del command[output : output + 2]
        command.remove(entry["file"])
        file = Path(entry["file"])
        is_batch = file.parent.name == "Unity"
        for name in re.findall(r'#include "(.*)"', file.read_text()) if is_batch else [file]:
            source = Path(name).resolve()
            units[source] = Unit(source, Path(entry["directory"]), command)
    return units


@functools.cache
def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


@functools.cache
def tool_version() -> str:
    text = subprocess.check_output([TIDY[0], "--version"], text=True)
    # The other lines describe this machine's processor.
    return "".join(line for line in text.splitlines() if "version" in line)


def dependencies(unit: Unit) -> list[Path]:
    """The source and every header that it reads, the system's too."""
    rule = subprocess.check_output([*unit.command, "-M", unit.source], cwd=unit.build, text=True)
    names = re.findall(r"(?:\\ |[^\s\\])+", rule.partition(": ")[2])
    return [unit.build / name.replace("\\ ", " ") for name in names]


def cache_key(unit: Unit) -> str:
    configs = [folder / ".clang-tidy" for folder in unit.source.parents]
    configs = [file for file in configs if file.is_relative_to(ROOT) and file.exists()]
    parts = [tool_version(), *TIDY, *(word for word in unit.command if word != "-Werror")]
    parts += [f"{file} {digest(file)}" for file in configs + dependencies(unit)]
    text = "\0".join(parts).replace(str(unit.build), "BUILD").replace(str(ROOT), "ROOT")
    return hashlib.sha256(text.encode()).hexdigest()


def lint(unit: Unit) -> Outcome:
    try:
        stamp = CACHE / cache_key(unit)
    except subprocess.CalledProcessError:
        return "failed"  # The compiler has said why.
    if stamp.exists():
        return "cached"
    result = subprocess.run(
        [*TIDY, unit.source, "--", *unit.command[1:]],
        cwd=unit.build,
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
        return "failed"
    stamp.touch()
    return "passed"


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
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = list(pool.map(lint, (units[file.resolve()] for file in arguments.files)))
    print(
        f"clang-tidy: {outcomes.count('passed')} passed, {outcomes.count('cached')} unchanged, "
        f"{outcomes.count('failed')} failed"
    )
    return 1 if "failed" in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
