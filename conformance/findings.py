"""What a check can find, and the tables that show it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

# With about a hundred tests, correct code fails a run with new seeds one time in a hundred.
LEAST_P = 1e-4


@dataclass
class Pixels:
    """How far one op is from its original, over all levels and pictures."""

    HEADER: ClassVar = ("Op", "Against", "Largest difference", "Values that differ", "Bound")

    op: str
    against: str
    # None for a deliberate difference, which is only measured.
    bound: float | None = 0
    largest: float = 0
    values: int = 0
    differing: int = 0

    def add(self, ours: ArrayLike, theirs: ArrayLike) -> None:
        gaps = _gaps(ours, theirs)
        # Unlike max(), this keeps a NaN.
        self.largest = float(np.maximum(self.largest, float(gaps.max())))
        self.values += gaps.size
        self.differing += int(np.count_nonzero(gaps))

    def add_sets(self, ours: Sequence[ArrayLike], theirs: Sequence[ArrayLike]) -> None:
        """For ops that draw a direction: each side must have every result that the other has."""
        totals = np.array([[_gaps(a, b).sum() for b in theirs] for a in ours])
        closest = {(i, j) for i, j in enumerate(totals.argmin(1))}
        for i, j in closest | {(i, j) for j, i in enumerate(totals.argmin(0))}:
            self.add(ours[i], theirs[j])

    @property
    def passed(self) -> bool:
        return self.values > 0 and (self.bound is None or self.largest <= self.bound)

    def cells(self) -> tuple[str, ...]:
        bound = "deliberate" if self.bound is None else f"{self.bound:g}"
        share = _percent(self.differing / max(self.values, 1))
        return (self.op, self.against, f"{self.largest:.3g}", share, bound)


@dataclass
class Draws:
    """Two-sample tests of the quantities that one op draws."""

    HEADER: ClassVar = ("Op", "Against", "Draws", "p for each quantity", "Expected")

    op: str
    against: str
    draws: int
    p_values: dict[str, float]
    deliberate: bool = False

    @property
    def passed(self) -> bool:
        return (min(self.p_values.values()) < LEAST_P) == self.deliberate

    def cells(self) -> tuple[str, ...]:
        told = (
            f"{name} {p:.2g}" if p >= LEAST_P else f"{name} < {LEAST_P}"
            for name, p in self.p_values.items()
        )
        expected = "deliberately different" if self.deliberate else "same"
        return (self.op, self.against, f"{self.draws:,}", ", ".join(told), expected)


@dataclass
class Agreement:
    """Cases that either agree or do not."""

    HEADER: ClassVar = ("Check", "Against", "Cases", "Cases that differ")

    check: str
    against: str
    agrees: dict[str, bool]
    # The cases that must differ.
    deliberate: Sequence[str] = ()

    @property
    def passed(self) -> bool:
        return all(same != (case in self.deliberate) for case, same in self.agrees.items())

    def cells(self) -> tuple[str, ...]:
        differing = [
            case + (" (deliberate)" if case in self.deliberate else "")
            for case, same in self.agrees.items()
            if not same
        ]
        return (self.check, self.against, str(len(self.agrees)), "; ".join(differing) or "none")


Finding = Pixels | Draws | Agreement


def _gaps(ours: ArrayLike, theirs: ArrayLike) -> np.ndarray:
    a, b = np.asarray(ours), np.asarray(theirs)
    if a.shape != b.shape:
        raise ValueError(f"Ladle's result is {a.shape}, but the original's is {b.shape}")
    gaps: np.ndarray = np.maximum(a, b) - np.minimum(a, b)
    return gaps


def _percent(share: float) -> str:
    if share == 0:
        return "0"
    digits = max(0, 1 - math.floor(math.log10(100 * share)))
    return f"{100 * share:.{digits}f}%"


def tables(findings: Iterable[Finding]) -> str:
    """A Markdown table for each kind of finding."""
    rows: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    for finding in findings:
        *cells, last = finding.cells()
        last += "" if finding.passed else " **FAILED**"
        rows.setdefault(finding.HEADER, []).append((*cells, last))
    return "\n\n".join(
        "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))
        for header, body in rows.items()
    )
