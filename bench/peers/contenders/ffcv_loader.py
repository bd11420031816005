"""FFCV, from a file of its own with the images shrunk, as JPEGs or as raw pixels."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ffcv import fields, loader, transforms, writer  # type: ignore[import-not-found]
from ffcv.fields import decoders  # type: ignore[import-not-found]
from PIL import Image

from bench.peers import workloads
from bench.peers.contenders.records import Records
from bench.peers.job import Batches, Job

# The quality in FFCV's own ImageNet example.
_QUALITY = 90
# FFCV pauses between epochs. Real ones are long, so one here repeats the records up to this many.
_EPOCH_RECORDS = 1_000_000


class _Decoded:
    def __init__(self, job: Job) -> None:
        self._records = Records(job)

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, number: int) -> tuple[Any, int]:
        encoded, label = self._records[number]
        return np.asarray(Image.open(io.BytesIO(encoded)).convert("RGB")), label


def _path(job: Job, max_side: int, raw: bool) -> Path:
    return job.shards.folder / f"{'raw' if raw else 'jpeg'}-{max_side}.beton"


def convert(job: Job, max_side: int, raw: bool) -> None:
    image = fields.RGBImageField("raw" if raw else "jpg", max_side, jpeg_quality=_QUALITY)
    columns = {"image": image, "label": fields.IntField()}
    file = writer.DatasetWriter(str(_path(job, max_side, raw)), columns, num_workers=job.cores)
    file.from_indexed_dataset(_Decoded(job))


@contextlib.contextmanager
def open_batches(job: Job, max_side: int, raw: bool) -> Iterator[Batches]:
    crop = decoders.RandomResizedCropRGBImageDecoder(
        (workloads.PHOTO_SIDE,) * 2, workloads.CROP_AREA, workloads.CROP_RATIO
    )
    batches = loader.Loader(
        str(_path(job, max_side, raw)),
        job.workload.batch_size,
        num_workers=job.cores,
        os_cache=True,
        order=loader.OrderOption.RANDOM,
        indices=np.arange(_EPOCH_RECORDS) % len(Records(job)),
        pipelines={
            "image": [crop, transforms.RandomHorizontalFlip()],
            "label": [decoders.IntDecoder()],
        },
    )
    yield ({"image": images, "label": labels} for images, labels in batches)
