"""What bench/run measures, and the ratio that each row aims at."""

from dataclasses import dataclass, field

FASTEST = "the fastest peer"
MEMORY_TARGET = 0.7  # Of PyTorch's peak.
DIGIT = (1, 28, 28)
PHOTO = (3, 224, 224)


@dataclass(frozen=True)
class Row:
    name: str
    network: str
    batch_size: int  # Of each worker.
    sample_shape: tuple[int, ...]
    steps: int  # That are timed in each turn. With none, the job's start is timed.
    targets: dict[str, float]  # Shoal's speed over a framework's, or over FASTEST.
    workers: int = 1
    gpu: bool = False
    dtype: str = "fp32"
    lr: float = 0.01
    tokens: int = 0  # The size of a language model's vocabulary.
    sizes: dict[str, int] = field(default_factory=dict)  # By the flags of shoal train.

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return (self.batch_size, *self.sample_shape)

    @property
    def untimed_steps(self) -> int:
        return max(2, self.steps // 10) if self.steps else 1

    @property
    def samples_per_step(self) -> int:
        """Of the whole job. A sample of text is a token."""
        return self.workers * self.batch_size * (self.sample_shape[0] if self.tokens else 1)

    @property
    def title(self) -> str:
        if not self.steps:
            return f"start of {self.network} on {self.workers} workers"
        if self.workers > 1:
            return f"{self.network} on {self.workers} workers, batch {self.batch_size} each"
        return f"{self.network}{f', GPU {self.dtype}' if self.gpu else ''}, batch {self.batch_size}"


LSTM = {"num-embed": 64, "num-hidden": 256}
GPT = {"num-layers": 3, "num-hidden": 128, "num-heads": 4}
GPT2_SMALL = {"num-layers": 12, "num-hidden": 768, "num-heads": 12}
GPT2_TOKENS = 50304  # Its 50,257, rounded up to suit tensor cores.

ROWS = [
    Row("mlp", "mlp", 128, DIGIT, 600, {FASTEST: 1.5}),
    Row("lenet", "lenet", 128, DIGIT, 80, {FASTEST: 2.2}),
    Row("resnet18", "resnet18", 16, PHOTO, 3, {FASTEST: 1.2}),
    Row("lstm", "lstm", 32, (128,), 25, {FASTEST: 1.2}, tokens=66, sizes=LSTM),
    Row("gpt", "gpt", 16, (64,), 50, {FASTEST: 1.2}, lr=0.003, tokens=66, sizes=GPT),
    Row("lenet-2-workers", "lenet", 64, DIGIT, 80, {"PyTorch": 2, "MXNet": 3}, workers=2),
    Row("start", "lenet", 64, DIGIT, 0, {"PyTorch": 10}, workers=4),
    Row("gpu-lenet", "lenet", 128, DIGIT, 5000, {FASTEST: 1}, gpu=True),
    Row("gpu-resnet50-32", "resnet50", 32, PHOTO, 200, {FASTEST: 1.15}, gpu=True, dtype="bf16"),
    Row("gpu-resnet50-256", "resnet50", 256, PHOTO, 40, {FASTEST: 1.15}, gpu=True, dtype="bf16"),
    Row("gpu-gpt", "gpt", 8, (1024,), 40, {FASTEST: 1}, gpu=True, dtype="bf16", lr=0.0003,
        tokens=GPT2_TOKENS, sizes=GPT2_SMALL),
]  # fmt: skip
ROW_BY_NAME = {row.name: row for row in ROWS}
