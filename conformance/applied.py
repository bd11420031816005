"""What suites send to the server, and what it tells them about a row."""

import re
from typing import Any, NamedTuple

Transform = str | dict[str, Any]

# Besides the pictures, the server has a dataset of this name for checks of random choices. It has
# one record of each class, and a record's pixels are all ten times its class.
FLAT = "flat"
FLAT_SIZE = (45, 72)
FLAT_CLASSES = 20
# The draws on each side of a distribution test.
DRAWS = 4000


class Applied(NamedTuple):
    """One op, as ExplainRow tells it."""

    name: str
    arguments: str

    @property
    def numbers(self) -> list[float]:
        return [float(text) for text in re.findall(r"-?\d[\d.]*(?:e[-+]\d+)?", self.arguments)]

    @property
    def box(self) -> list[int]:
        """Height, width, top and left."""
        return [int(number) for number in self.numbers[:4]]
