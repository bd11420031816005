"""Ladle on shards in a bucket that were indexed beforehand, with a cache far too small for them.

The shards' folder is also the bucket of that name.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from bench.peers.contenders import ladle_service
from bench.peers.job import Batches, Job

_CACHED_SHARE = 1 / 25


def _open_server(job: Job, in_bucket: bool) -> contextlib.AbstractContextManager[str]:
    folder = job.shards.folder
    flags: dict[str, Any] = {
        "index_dir": folder.with_name("indexes"),
        "cache_bytes": int(_CACHED_SHARE * job.shards.size),
    }
    return ladle_service.open_server(job, f"s3://{folder.name}" if in_bucket else None, **flags)


def convert(job: Job, in_bucket: bool, **_: Any) -> None:
    """The first server leaves the index for those that follow."""
    with _open_server(job, in_bucket):
        pass


@contextlib.contextmanager
def open_batches(job: Job, in_bucket: bool, **order: Any) -> Iterator[Batches]:
    with (
        _open_server(job, in_bucket) as address,
        ladle_service.read_batches(address, overrides=order) as batches,
    ):
        yield batches
