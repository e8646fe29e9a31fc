"""How the benchmarks write their figures."""

import statistics


def spread(values: list[float], digits: int = 2) -> str:
    """The median, with the range in brackets."""
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def amount(value: float) -> str:
    """With a decimal only where it is small."""
    return f"{value:,.{0 if value >= 100 else 1}f}"
