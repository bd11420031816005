"""Turns runs into medians and Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from bench.peers.contenders import AS_STORED, Contender
from bench.peers.job import Window
from bench.peers.run import Run

METHOD = """\
Figures are medians of alternating runs, each in a fresh process tree, with the slowest and fastest
run in brackets. CPU time and memory (proportional set size) cover the whole tree, servers included.
Start-up runs from the launch of Python to the first batch and is in no other figure. Ladle starts
each run with an empty cache and is timed to the end of its first pass, and again from its third.
The peers keep nothing between passes, so their two windows follow each other without waiting for a
pass to end. A peer's conversion of the data is not timed, but Ladle's first pass includes its own.
"""


@dataclass(frozen=True)
class Speed:
    images_per_second: float
    slowest: float
    fastest: float
    cpu_seconds_per_1000: float

    @staticmethod
    def of(windows: Sequence[Window]) -> "Speed":
        rates = [window.images / window.seconds for window in windows]
        cost = median(1000 * window.cpu_seconds / window.images for window in windows)
        return Speed(median(rates), min(rates), max(rates), cost)


@dataclass(frozen=True)
class Summary:
    contender: Contender
    first_pass: Speed
    later_passes: Speed
    peak_memory_bytes: float
    startup_seconds: float

    @staticmethod
    def of(contender: Contender, runs: Sequence[Run]) -> "Summary":
        return Summary(
            contender,
            Speed.of([run.first_pass for run in runs]),
            Speed.of([run.later_passes for run in runs]),
            median(run.peak_memory_bytes for run in runs),
            median(run.startup_seconds for run in runs),
        )

    @property
    def rates(self) -> tuple[float, float]:
        return self.first_pass.images_per_second, self.later_passes.images_per_second


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _speed_cells(speed: Speed) -> list[str]:
    rate = f"{speed.images_per_second:,.0f} ({speed.slowest:,.0f}-{speed.fastest:,.0f})"
    return [rate, f"{speed.cpu_seconds_per_1000:.3f}"]


def _speeds(summaries: Sequence[Summary]) -> str:
    header = ["Loader", "First pass, images/s", "CPU-s per 1,000", "Later passes, images/s"]
    header += ["CPU-s per 1,000", "Peak memory, MB", "Start-up, s"]
    rows = [
        [
            summary.contender.name,
            *_speed_cells(summary.first_pass),
            *_speed_cells(summary.later_passes),
            f"{summary.peak_memory_bytes / 1e6:,.0f}",
            f"{summary.startup_seconds:.1f}",
        ]
        for summary in summaries
    ]
    return markdown_table(header, rows)


def _leads(summaries: Sequence[Summary]) -> str:
    """Each way of running Ladle, over the fastest peer that reads the same kind of data."""
    rows = []
    for ladle in (summary for summary in summaries if summary.contender.is_ladle):
        alike = (
            summary for summary in summaries if summary.contender.reads == ladle.contender.reads
        )
        if peers := [summary for summary in alike if not summary.contender.is_ladle]:
            rows.append([ladle.contender.name])
            for window, rate in enumerate(ladle.rates):
                best, name = max((peer.rates[window], peer.contender.name) for peer in peers)
                rows[-1].append(f"{rate / best:.2f}x {name}")
    header = ["Over the fastest peer", "First pass", "Later passes"]
    return f"\n{markdown_table(header, rows)}" if rows else ""


def tables(summaries: Mapping[str, Summary]) -> str:
    stored = [summary for summary in summaries.values() if summary.contender.reads == AS_STORED]
    converted = [summary for summary in summaries.values() if summary not in stored]
    groups = {"Files as they are": stored, "Converted or cached": converted}
    return "\n".join(
        f"### {title}\n\n{_speeds(group)}{_leads(group)}"
        for title, group in groups.items()
        if group
    )
