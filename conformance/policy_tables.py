"""Compares a built-in policy with another library's table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from conformance.server import Server

# A probability that is off by 0.1 in one of 25 sub-policies changes 20 of these rows.
_ROWS = 5000


def draws_alike(
    server: Server, op: str, built_in: Mapping[str, Any], table: Sequence[Any], **constants: Any
) -> bool:
    """Whether the table, given as a user's own, makes the same rows from the same seed.

    The same random numbers then pick the sub-policy and decide each step, so any entry with another
    op, probability, level or place shows.
    """
    ours, theirs = [
        server.images("wide", [{op: {**policy, **constants}}], _ROWS)
        for policy in (built_in, {"sub_policies": table})
    ]
    return np.array_equal(ours, theirs)
