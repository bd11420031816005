"""Writes the shards that all contenders read, from given or generated images."""

import io
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bench.peers.job import IMAGE_KEY, LABEL_KEY, Shards
from bench.peers.workloads import SMALL_SIDE, Workload
from devtools import images, tfrecord

_SHARDS_PER_SOURCE = 4
# A record is its length and that length's checksum, then the payload and its checksum.
_HEADER_BYTES = 12
_FOOTER_BYTES = 4


@dataclass(frozen=True)
class Pictures:
    """A kind of generated image."""

    height: int
    width: int
    encoding: dict[str, Any]
    distinct: int = 128
    # Fewer for large files, so that the shards fit in the page cache.
    default_records: int = 10_000


PHOTOS = {
    "jpeg": Pictures(375, 500, {"quality": 92, "subsampling": "4:4:4"}),
    "jpeg-420": Pictures(375, 500, {"quality": 75, "subsampling": "4:2:0"}),
    "jpeg-2mp": Pictures(
        1200, 1600, {"quality": 90, "subsampling": "4:2:0"}, distinct=16, default_records=2048
    ),
    "jpeg-12mp": Pictures(
        3000, 4000, {"quality": 90, "subsampling": "4:2:0"}, distinct=4, default_records=512
    ),
    "png": Pictures(375, 500, {"file_format": "PNG"}, distinct=64, default_records=4000),
}
# The encodings that fill pools scraped from the web.
RECODINGS: dict[str, dict[str, Any]] = {
    "progressive": {"quality": 90, "progressive": True},
    "webp": {"file_format": "WEBP", "quality": 80},
}
# As many records as CIFAR-10 has.
SMALL_PICTURES = Pictures(SMALL_SIDE, SMALL_SIDE, {"file_format": "PNG"}, default_records=50_000)


def generate_images(kind: Pictures) -> list[bytes]:
    return [
        images.encode(images.photo(seed, kind.height, kind.width), **kind.encoding)
        for seed in range(kind.distinct)
    ]


def recode(encoded: Sequence[bytes], recoding: str) -> list[bytes]:
    decoded = (Image.open(io.BytesIO(image)).convert("RGB") for image in encoded)
    return [images.encode(image, **RECODINGS[recoding]) for image in decoded]


def _stored_images(shard: Path) -> Iterator[bytes]:
    for record in tfrecord.read_shard(shard):
        features = tfrecord.parse(record)
        feature = features.get(IMAGE_KEY) or features.get("image")
        if feature is None:
            raise SystemExit(f"{shard}: no `{IMAGE_KEY}` or `image` among {sorted(features)}")
        yield feature[0]


def _is_shard(path: Path) -> bool:
    """Whether the file starts with a length that fits in it, unlike the metadata beside shards."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return 0 < int.from_bytes(file.read(8), "little") < path.stat().st_size


def read_images(folder: Path, limit: int) -> list[bytes]:
    """The first images in a folder of TFRecords."""
    files = sorted(path for path in folder.glob("*") if _is_shard(path))
    stored = itertools.chain.from_iterable(map(_stored_images, files))
    found = list(itertools.islice(stored, limit))
    if not found:
        raise SystemExit(f"{folder} is not a folder of TFRecords")
    # ImageNet hides a PNG among its JPEGs, which would cost tf.data its fused decode and crop.
    return [image for image in found if image[:2] == found[0][:2]]


def write_shards(folder: Path, encoded: Sequence[bytes], workload: Workload, steps: int) -> Shards:
    """Repeats the images as separate records, enough for a pass of `steps` batches."""
    sources: tuple[list[Path], ...] = ([], [])
    index: list[tuple[int, ...]] = []
    headers = [Image.open(io.BytesIO(image)) for image in encoded]

    def records(count: int, shard: int, label: int) -> Iterator[bytes]:
        offset = 0
        for _ in range(count):
            image, header = encoded[len(index) % len(encoded)], headers[len(index) % len(encoded)]
            # The number keeps repeats from looking alike to a cache that goes by checksum.
            record = tfrecord.example({IMAGE_KEY: image, LABEL_KEY: label, "number": len(index)})
            start = offset + _HEADER_BYTES + record.find(image)
            index.append((shard, start, len(image), header.height, header.width, label))
            offset += _HEADER_BYTES + len(record) + _FOOTER_BYTES
            yield record

    parts = itertools.product(enumerate(workload.source_rows), range(_SHARDS_PER_SOURCE))
    for shard, ((source, rows), part) in enumerate(parts):
        path = folder / f"source{source}-{part}.tfrecord"
        count = len(range(part, rows * steps, _SHARDS_PER_SOURCE))
        tfrecord.write_shard(path, records(count, shard, label=source))
        sources[source].append(path)
    np.save(folder / "images.npy", index)
    # Otherwise the kernel would write the shards out during the first contender's run.
    os.sync()
    return Shards(sources, steps, str(headers[0].format), folder / "images.npy")
