"""How the benchmarks write their figures."""

import statistics


def spread(values: list[float], digits: int = 2) -> str:
    """The median, with the range in brackets."""
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
