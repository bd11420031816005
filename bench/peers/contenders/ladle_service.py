"""`ladle serve` in a process of its own, read by the Python client."""

import contextlib
import itertools
import json
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import ladle
from bench.peers import workloads
from bench.peers.job import Batches, Job
from bench.peers.workloads import Workload

_DATASETS = ("labeled", "pseudo")
_RAND_AUGMENT = {
    "num_layers": workloads.AUGMENT_LAYERS,
    "magnitude": workloads.AUGMENT_MAGNITUDE,
    "translate_const": workloads.TRANSLATE_PIXELS,
}


def photo_transforms(workload: Workload) -> Iterator[dict[str, Any]]:
    resize = {"size": [workloads.PHOTO_SIDE], "antialias": workload.antialias}
    if workload.recipe == "center_crop":
        yield {"center_crop": {"fraction": workloads.CENTER_FRACTION}}
        yield {"resize": resize}
    else:
        box = {"scale": workloads.CROP_AREA, "ratio": workloads.CROP_RATIO}
        yield {"random_resized_crop": resize | box}
        yield {"random_flip": {}}
    if workload.rand_augment:
        yield {"rand_augment": _RAND_AUGMENT}
    if workload.normalize:
        yield {"normalize": {"mean": workloads.MEAN, "std": workloads.STD}}


def _two_views() -> dict[str, Any]:
    crop = {
        "size": [workloads.SMALL_SIDE],
        "padding": [workloads.SMALL_PADDING],
        "padding_mode": "reflect",
    }
    strong = [
        {"rand_augment": {**_RAND_AUGMENT, "exclude_ops": ["Cutout"]}},
        {"cutout": {"size": [workloads.SMALL_CUTOUT]}},
    ]
    return {
        "weak": {"transforms": [{"random_flip": {}}, {"random_crop": crop}]},
        "strong": {"from": "weak", "transforms": strong},
    }


def _pipeline(workload: Workload) -> dict[str, Any]:
    sources: list[dict[str, Any]] = [{"dataset": name} for name in _DATASETS]
    pipeline = {
        "global_batch_size": workload.batch_size,
        "is_training": workload.is_training,
        "seed": 1,
        "dtype": workload.dtype,
        "sources": sources,
    }
    if workload.is_training:
        sources[1]["data_ratio"] = workload.data_ratio
    if workload.recipe != "two_views":
        return pipeline | {"transforms": list(photo_transforms(workload))}
    sources[0]["views"] = ["weak"]
    sources[1]["unlabeled"] = True
    return pipeline | {"views": _two_views()}


@contextlib.contextmanager
def open_server(
    job: Job, place: str | None = None, settings: Mapping[str, Any] | None = None, **flags: Any
) -> Iterator[str]:
    """Gives the server's address. `place` stands for the shards' folder, `settings` are theirs."""
    place = place or str(job.shards.folder)
    datasets = {
        name: {"input_path": [f"{place}/{path.name}" for path in paths], **(settings or {})}
        for name, paths in zip(_DATASETS, job.shards.sources, strict=True)
    }
    # The cache starts empty, so start-up includes building the record index.
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.json")
        pipelines = {"bench": _pipeline(job.workload)}
        config.write_text(json.dumps({"datasets": datasets, "pipelines": pipelines}))
        cache = Path(folder, "cache")
        with ladle.serve(config, threads=job.cores, cache_dir=cache, **flags) as server:
            yield server.address


@contextlib.contextmanager
def read_batches(address: str, **options: Any) -> Iterator[Batches]:
    with ladle.Loader(address, "bench", **options) as loader:
        # An evaluation ends after each pass, and starts again when iterated again.
        yield itertools.chain.from_iterable(itertools.repeat(loader))


@contextlib.contextmanager
def open_batches(
    job: Job, over_tcp: bool = False, max_side: int | None = None, raw: bool = False
) -> Iterator[Batches]:
    """`over_tcp` sends batches as they go to a trainer on another machine."""
    settings = {"max_side": max_side, "cache_decoded": raw} if max_side else {}
    flags: dict[str, Any] = {"listen": "127.0.0.1:0"} if over_tcp else {}
    if raw:
        # All must fit, as the peers' raw files do in the page cache.
        flags["decoded_cache_bytes"] = "4GiB"
    with (
        open_server(job, settings=settings, **flags) as address,
        read_batches(address, shared_memory=not over_tcp) as batches,
    ):
        yield batches
