"""The data of the DDP, Keras and JAX examples: drawn shapes, on a private server."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import ladle
from devtools import images, tfrecord

CLASSES = 3
SIZE = 24
RECORDS = {"train": 960, "test": 200}


def draw(rng: np.random.Generator, label: int) -> bytes:
    """A triangle, a square or a disc."""
    picture = Image.fromarray(rng.integers(0, 90, (SIZE, SIZE, 3), np.uint8))
    x, y = rng.uniform(10, SIZE - 10, 2)
    colour = tuple(rng.integers(140, 256, 3).tolist())
    circle = (x, y, rng.uniform(6, 9))
    ImageDraw.Draw(picture).regular_polygon(circle, (3, 4, 32)[label], fill=colour)
    return images.encode(picture, "PNG")


@contextlib.contextmanager
def serve() -> Iterator[str]:
    """Gives the address of a server with the pipelines `train` and `test`."""
    rng = np.random.default_rng(0)
    normalize = {"normalize": {"mean": [80] * 3, "std": [60] * 3}}
    shift = {"random_crop": {"size": SIZE, "padding": 2, "padding_mode": "reflect"}}
    pipelines = {
        "train": {
            "global_batch_size": 32,
            "sources": [{"dataset": "train"}],
            "transforms": [shift, {"random_flip": {}}, normalize],
        },
        "test": {
            "global_batch_size": 64,
            "is_training": False,
            "sources": [{"dataset": "test"}],
            "transforms": [normalize],
        },
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for split, count in RECORDS.items():
            labels = rng.integers(CLASSES, size=count).tolist()
            records = (tfrecord.example({"image": draw(rng, i), "label": i}) for i in labels)
            tfrecord.write_shard(folder / split, records)
        datasets = {split: {"input_path": folder / split} for split in RECORDS}
        config = {"datasets": datasets, "pipelines": pipelines}
        with ladle.serve(config, cache_dir=folder / "cache") as server:
            yield server.address
