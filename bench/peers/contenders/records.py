"""Reading and mixing for the peers that bring neither.

They are handed each image's place in its shard, so they parse no record and verify no checksum.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.peers.job import Job

Sample = dict[str, Any]


class Record(NamedTuple):
    encoded: bytearray
    label: int


class Records:
    """Safe to share between threads and forked processes."""

    def __init__(self, job: Job) -> None:
        self._workload = job.workload
        self._index = np.load(job.shards.image_index)
        self._files = [os.open(path, os.O_RDONLY) for path in job.shards.paths]

    def __len__(self) -> int:
        return len(self._index)

    @property
    def labels(self) -> NDArray[np.int64]:
        return np.asarray(self._index[:, -1])

    def image_size(self, number: int) -> list[int]:
        return list(self._index[number, 3:5].tolist())

    def __getitem__(self, number: int) -> Record:
        shard, offset, length, _, _, label = self._index[number].tolist()
        encoded = bytearray(length)
        os.preadv(self._files[shard], [encoded], offset)
        return Record(encoded, label)

    def steps(self) -> Iterator[list[int]]:
        """Each batch's record numbers, without end."""
        rng = np.random.default_rng(1)
        source_rows = self._workload.source_rows
        sources = [np.flatnonzero(self.labels == label) for label in range(len(source_rows))]
        while True:
            if self._workload.is_training:
                shuffled = zip(map(rng.permutation, sources), source_rows, strict=True)
                one_pass = np.hstack([numbers.reshape(-1, rows) for numbers, rows in shuffled])
            else:
                one_pass = np.arange(len(self._index)).reshape(-1, self._workload.batch_size)
            yield from one_pass.tolist()


def collate(samples: Sequence[Sample], stack: Callable[[list[Any]], Any]) -> Sample:
    """Stacks each field over the samples that have it. The last sample has them all."""
    return {key: stack([sample[key] for sample in samples if key in sample]) for key in samples[-1]}
