"""Figures as Markdown."""

from collections.abc import Sequence
from statistics import median

from lab import Sample


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |")


def seconds(samples: Sequence[Sample]) -> str:
    """The median, then the range."""
    times = [sample.seconds for sample in samples]
    spread = f" ({min(times):.2f}-{max(times):.2f})" if len(times) > 1 else ""
    return f"{median(times):.2f} s{spread}"


def peak(samples: Sequence[Sample]) -> str:
    return f"{max(sample.peak_mib for sample in samples):.0f} MiB"


def time_ratio(samples: Sequence[Sample], baseline: Sequence[Sample]) -> str:
    """The median over rounds, each against the baseline of the same round."""
    return f"{median(ours.seconds / base.seconds for ours, base in zip(samples, baseline, strict=True)):.2f}"


def memory_ratio(samples: Sequence[Sample], baseline: Sequence[Sample]) -> str:
    return f"{max(sample.peak_mib for sample in samples) / max(sample.peak_mib for sample in baseline):.2f}"
