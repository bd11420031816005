"""TurboLoader's fused crop and flip, from a tar of the same JPEGs or from its own raw file."""

import contextlib
import io
import itertools
import tarfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import turboloader  # type: ignore[import-not-found]

from bench.peers import workloads
from bench.peers.contenders.records import Records
from bench.peers.job import Batches, Job

_TAR = "turboloader.tar"
_RAW = "turboloader.tbl"


def convert(job: Job, raw_side: int | None = None) -> None:
    records, folder = Records(job), job.shards.folder
    if not (folder / _TAR).exists():
        with tarfile.open(folder / _TAR, "w", format=tarfile.USTAR_FORMAT) as tar:
            for number in range(len(records)):
                member, encoded = tarfile.TarInfo(f"{number:08}.jpg"), records[number].encoded
                member.size = len(encoded)
                tar.addfile(member, io.BytesIO(encoded))
    if raw_side:
        turboloader.preprocess_to_tbl(str(folder / _TAR), folder / _RAW, raw_side)


@contextlib.contextmanager
def open_batches(job: Job, raw_side: int | None = None) -> Iterator[Batches]:
    labels = Records(job).labels
    # It has no uint8. From the raw file it offers these, which are its cheapest.
    output: dict[str, Any] = {"dtype": "float16", "channels_last": True} if raw_side else {}
    loader = turboloader.DataLoader(
        str(job.shards.folder / (_RAW if raw_side else _TAR)),
        batch_size=job.workload.batch_size,
        num_workers=job.cores,
        image_size=workloads.PHOTO_SIDE,
        output_format="pytorch",
        transform=turboloader.ImageNetNormalize() if job.workload.normalize else None,
        shuffle=True,
        train_aug=True,
        **output,
    )

    def batches() -> Batches:
        for epoch in itertools.count():
            loader.set_epoch(epoch)
            for images, about in loader:
                yield {"image": images, "label": labels[np.asarray(about["indices"])]}

    with loader:
        yield batches()
