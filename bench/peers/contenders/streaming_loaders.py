"""LitData, Mosaic Streaming and WebDataset, each from a bucket that holds its own format.

They keep the JPEGs as bytes and share the albumentations recipe, the fastest under a DataLoader.
The shards' folder is also the bucket of that name.
"""

import contextlib
import functools
import importlib
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch  # type: ignore[import-not-found]
from torch.utils.data import DataLoader, IterableDataset  # type: ignore[import-not-found]

from bench.peers.contenders import albumentations_recipes, torch_loader
from bench.peers.contenders.records import Record, Records, Sample
from bench.peers.job import Batches, Job

# A quarter of the usual size, so that each worker's share of the cache holds several.
_SHARD_BYTES = 16 << 20
# They cannot work in a cache as small as Ladle's, since they keep whole shards.
_CACHED_SHARE = 0.25


class _Endless(IterableDataset):  # type: ignore[misc]
    def __init__(self, samples: Any, render: Callable[[Record], Sample]) -> None:
        self._samples = samples
        self._render = render

    def __iter__(self) -> Iterator[Sample]:
        for sample in itertools.chain.from_iterable(itertools.repeat(self._samples)):
            yield self._render(Record(sample["jpg"], int(sample["cls"])))


def _sample(records: Records, number: int) -> Sample:
    encoded, label = records[number]
    return {"jpg": bytes(encoded), "cls": label}


def convert(job: Job, library: str) -> None:
    records, folder = Records(job), job.shards.folder / library
    module = importlib.import_module(library)
    sample, numbers = functools.partial(_sample, records), range(len(records))
    if library == "litdata":
        module.optimize(
            sample, list(numbers), str(folder), chunk_bytes=_SHARD_BYTES, start_method="fork"
        )
    elif library == "streaming":
        columns = {"jpg": "bytes", "cls": "int"}
        with module.MDSWriter(out=str(folder), columns=columns, size_limit=_SHARD_BYTES) as writer:
            for number in numbers:
                writer.write(sample(number))
    else:
        folder.mkdir()
        with module.ShardWriter(f"{folder}/%05d.tar", maxsize=_SHARD_BYTES) as writer:
            for number in numbers:
                writer.write({"__key__": str(number), **sample(number)})


def _samples(job: Job, library: str, cache: str) -> Any:
    module = importlib.import_module(library)
    place = f"{job.shards.folder.name}/{library}"
    endpoint = os.environ["S3_ENDPOINT_URL"] = os.environ["AWS_ENDPOINT_URL"]
    cache_bytes = int(_CACHED_SHARE * job.shards.size)
    if library == "litdata":
        return module.StreamingDataset(
            f"s3://{place}", cache, shuffle=True, max_cache_size=cache_bytes
        )
    if library == "streaming":
        return module.StreamingDataset(
            remote=f"s3://{place}",
            local=cache,
            batch_size=job.workload.batch_size,
            cache_limit=cache_bytes,
            shuffle=True,
            # Its default block of 262,144 samples would not fit the cache.
            shuffle_block_size=1000,
        )
    tars = sorted(Path(job.shards.folder, library).iterdir())
    urls = [f"{endpoint}/{place}/{tar.name}" for tar in tars]
    return module.WebDataset(urls, resampled=True, shardshuffle=False).shuffle(1000)


@contextlib.contextmanager
def open_batches(job: Job, library: str) -> Iterator[Batches]:
    # The workers already fill the cores.
    torch.set_num_threads(1)
    render = albumentations_recipes.make_renderer(job.workload, normalize=False)
    # The workers go on downloading into it until the process ends.
    with tempfile.TemporaryDirectory(
        dir=job.shards.folder.parent, ignore_cleanup_errors=True
    ) as cache:
        loader = DataLoader(
            _Endless(_samples(job, library, cache), render),
            job.workload.batch_size,
            num_workers=job.cores,
            multiprocessing_context="fork",
            in_order=False,
        )
        yield torch_loader.finished(loader, job)
