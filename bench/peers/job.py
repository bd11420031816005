"""What the harness and a contender's process tell each other."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from bench.peers.workloads import Workload

Batch = Mapping[str, NDArray[Any]]
Batches = Iterator[Batch]

IMAGE_KEY = "image/encoded"
LABEL_KEY = "image/class/label"


@dataclass(frozen=True)
class Shards:
    """Two sources, sized so that their passes end at the same step.

    A record's label is the number of its source, which lets the harness check the mix.
    """

    sources: tuple[list[Path], ...]
    steps_per_pass: int
    # As Pillow names it.
    image_format: str
    # For loaders that do not read TFRecords. A row for each record, in stored order: the shard's
    # place in `paths`, the image's offset and length in it, its height and width, and the label.
    image_index: Path

    @property
    def folder(self) -> Path:
        return self.image_index.parent

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.paths)

    @property
    def paths(self) -> list[Path]:
        return [path for source in self.sources for path in source]


@dataclass(frozen=True)
class Job:
    workload: Workload
    shards: Shards
    cores: int
    window_seconds: float


@dataclass(frozen=True)
class Window:
    images: int
    seconds: float
    cpu_seconds: float
    # Used on the same cores by anything else, the harness included.
    other_cpu_seconds: float


@dataclass(frozen=True)
class Timing:
    # On the monotonic clock, which all processes share.
    first_batch_time: float
    first_pass: Window
    later_passes: Window
