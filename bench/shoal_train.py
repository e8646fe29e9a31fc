"""Shoal on a row of bench/run, and how much work that row is."""

import json
import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from processes import descendants, memory_bytes, run
from results import Turn, Work
from rows import Row

FIRST_CHARACTER = 0x10000  # No surrogate or line end follows it.
POLL_SECONDS = 0.1


@dataclass(frozen=True)
class ShoalTrain:
    program: str
    row: Row
    folder: Path

    @property
    def symbol_file(self) -> str:
        return f"{self.folder}/net-symbol.json"

    def train(self, steps: int) -> list[str]:
        """One worker's command, with data enough for those steps in one epoch."""
        row = self.row
        command = [self.program, "train", f"--network={row.network}", f"--lr={row.lr}"]
        command += [f"--batch-size={row.batch_size}", f"--max-steps={steps}"]
        command += [f"--{name}={size}" for name, size in row.sizes.items()]
        command += ["--gpus=0", f"--dtype={row.dtype}"] if row.gpu else []
        samples = steps * row.samples_per_step
        if not row.tokens:
            return [*command, "--dataset=synthetic", f"--num-examples={samples}"]
        # Shoal adds token 0 to the characters that it finds.
        alphabet = [chr(FIRST_CHARACTER + token) for token in range(row.tokens - 1)]
        train, validation = self.folder / "train.txt", self.folder / "val.txt"
        train.write_text("".join(random.Random(0).choices(alphabet, k=samples)), "utf-8")
        validation.write_text("".join(alphabet), "utf-8")
        command += [f"--data-train={train}", f"--data-val={validation}"]
        # One bucket gives every batch the shape of the peers'.
        return [*command, f"--seq-len={row.sample_shape[0]}", "--num-buckets=1"]

    def job(self, steps: int) -> list[str]:
        launch = [self.program, "launch", "-n", str(self.row.workers), "-s", "1", "--"]
        return [*(launch if self.row.workers > 1 else []), *self.train(steps)]

    def count_work(self) -> Work:
        """Also writes the symbol file."""
        row = self.row
        run([*self.train(1), f"--model-prefix={self.folder}/net"])
        shape = f"--shape=data={','.join(map(str, row.batch_shape))}"
        network = json.loads(run([self.program, "inspect", self.symbol_file, shape, "--json"]))
        # Backward has two products for each of forward's, but images need no gradient.
        first = next(layer["flops"] for layer in network["layers"] if layer["flops"])
        flops = 3 * network["flops"] - (0 if row.tokens else first)
        weight_bytes = 4 * network["parameters"]
        optimizer_states = 2 if row.tokens else 1
        return Work(
            parameters=network["parameters"],
            flops=row.workers * flops,
            exchanged_bytes=2 * row.workers * weight_bytes if row.workers > 1 else 0,
            state_bytes=(2 * row.workers + optimizer_states) * weight_bytes,
        )

    def time_steps(self, steps: int) -> Turn:
        row, report_file = self.row, self.folder / "report.json"
        command = self.job(row.untimed_steps + steps)
        command += [f"--untimed-steps={row.untimed_steps}", f"--report={report_file}"]
        peak_bytes = self.run_for_peak(command)
        report = json.loads(report_file.read_text())
        if row.workers == 1:
            peak_bytes = report["peak_gpu_memory_bytes" if row.gpu else "peak_memory_bytes"]
        return Turn(row.samples_per_step / report["samples_per_second"], peak_bytes)

    def run_for_peak(self, command: list[str]) -> int:
        """The sum of its processes' peaks. The report has only worker 0's."""
        peaks: dict[int, int] = {}
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
            while job.returncode is None:
                try:
                    errors = job.communicate(timeout=POLL_SECONDS)[1]
                except subprocess.TimeoutExpired:
                    for pid in job.pid, *descendants(job.pid):
                        peaks[pid] = max(peaks.get(pid, 0), memory_bytes(pid))
        if job.returncode != 0:
            sys.exit(f"{' '.join(command)} exited with {job.returncode}:\n{errors}")
        return sum(peaks.values())
