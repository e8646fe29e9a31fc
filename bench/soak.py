#!/usr/bin/env python3
"""Trains for a long time on four hosts, through kills and packet loss. It needs root.

The job must end with the bits of an undisturbed run, and no process may grow in memory, file
descriptors or threads. Kills come in two storms, each followed by a quiet stretch in which a role
lives long enough for a leak to show. Slow links keep the job's use of the processor low.
"""

import argparse
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import hosts
import soak_job
from figures import spread
from processes import BIN, descendants
from soak_job import HOSTS, SoakJob
from soak_usage import Usage, name_of

# Each is a share of the time, and whether it has kills.
STRETCHES = [(0.1, True), (0.3, False), (0.3, True), (0.3, False)]
SECONDS_BETWEEN_KILLS = 0.5, 15  # The shortest fall into the last kill's restart.
SECONDS_BETWEEN_LOSSES = 5, 20
LOSS_PERCENTS = 0, 1, 2, 5
TICK_SECONDS = 0.25
SAMPLES_IN_A_STRETCH = 200


class Faults:
    """A seed fixes the order of victims and of losses. Where they hit is left to timing."""

    def __init__(self, seed: int, cluster: int) -> None:
        self.cluster = cluster
        self.kill_dice, self.loss_dice = (random.Random(f"{seed} {use}") for use in range(2))
        self.next_kill = self.next_loss = 0.0
        self.victims: list[str] = []
        self.kills: Counter[str] = Counter()

    def kill_if_due(self) -> None:
        if time.monotonic() < self.next_kill:
            return
        # Drawn without putting back, so that a short run reaches every role too.
        self.victims = self.victims or self.kill_dice.sample(soak_job.ROLES, len(soak_job.ROLES))
        for pid in descendants(self.cluster):
            if name_of(pid) == self.victims[-1]:
                try:
                    os.kill(pid, signal.SIGKILL)
                except ProcessLookupError:
                    return
                self.kills[self.victims.pop().split()[0]] += 1
                self.next_kill = time.monotonic() + self.kill_dice.uniform(*SECONDS_BETWEEN_KILLS)
                return

    def lose_if_due(self) -> None:
        if time.monotonic() >= self.next_loss:
            hosts.lose(self.loss_dice.choice(HOSTS), self.loss_dice.choice(LOSS_PERCENTS))
            self.next_loss = time.monotonic() + self.loss_dice.uniform(*SECONDS_BETWEEN_LOSSES)


def disturb(job: SoakJob, faults: Faults, seconds: float) -> Usage:
    usage = Usage()
    for share, stormy in STRETCHES:
        print(f"{share * seconds:.0f} s {'with' if stormy else 'without'} kills,", end=" ")
        print(f"from step {job.step:,}", flush=True)
        end, next_sample = time.monotonic() + share * seconds, 0.0
        usage.start_stretch()
        while (now := time.monotonic()) < end:
            job.require_progress()
            faults.lose_if_due()
            if stormy:
                faults.kill_if_due()
            elif now >= next_sample:
                usage.sample([*descendants(faults.cluster), *descendants(job.pid)])
                next_sample = now + share * seconds / SAMPLES_IN_A_STRETCH
            time.sleep(TICK_SECONDS)
    return usage


def limit_links(mbit: float | None) -> None:
    for host in HOSTS:
        hosts.shape(host, mbit and mbit * 1e6)


def soak(options: argparse.Namespace, shoal: str) -> list[str]:
    """Returns what went wrong."""
    with hosts.cluster(1 + len(HOSTS), "--ssh") as cluster:
        limit_links(options.mbit)
        job, faults = SoakJob(shoal), Faults(options.seed, cluster)
        usage = disturb(job, faults, 60 * options.minutes)
        steps = job.stop()
        hosts.lose(0, 0)
        limit_links(None)
        print(f"{steps:,} steps; now the same without faults", flush=True)
        same = soak_job.final_weights(shoal, steps, resumed=True) == soak_job.final_weights(
            shoal, steps, resumed=False
        )
    kills = ", ".join(f"{count} of a {role}" for role, count in sorted(faults.kills.items()))
    print(f"\nKills: {kills}. Restarts: {len(job.causes)}.")
    for cause in job.causes:
        if "SIGKILL" not in cause:
            print(f"A restart was for another cause: {cause}")
    if job.recovery_seconds:
        print(f"Training again after {spread(job.recovery_seconds)} s.")
    print(f"The weights {'are' if same else 'are not'} those of the undisturbed run.\n")
    print(usage.table())
    failures = usage.leaks(["launcher", "agent", *soak_job.ROLES])
    return failures if same else [*failures, "the weights differ"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--mbit", type=float, default=20, help="of each link; 0 for no limit")
    parser.add_argument("--shoal", default=str(BIN / "shoal"))
    parser.add_argument("--keep", action="store_true", help="keep the logs after a success too")
    options = parser.parse_args()
    if not options.minutes >= 1 or not options.mbit >= 0:
        parser.error("--minutes must be at least 1, and --mbit at least 0")
    if not shutil.which(options.shoal):
        parser.error(f"there is no program {options.shoal}; run ./check first")
    folder = Path(tempfile.mkdtemp(prefix="shoal-soak-"))
    print(f"seed {options.seed}, with logs in {folder}", flush=True)
    # A copy, so that a build meanwhile cannot change it between restarts.
    shoal = shutil.copy(options.shoal, f"{folder}/shoal")
    os.chdir(folder)
    if failures := soak(options, shoal):
        sys.exit("\n".join(failures))
    if not options.keep:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
