"""A server for translated transforms, and the comparisons that their tests share."""

import contextlib
import io
import json
import random

import numpy as np
import torch
from PIL import Image

import ladle
from conformance.applied import Applied
from devtools import images, objects, raw_client, tfrecord
from ladle.torch import translate

# Each is a dataset of its own, stored as PNG so that decoders play no part.
PICTURES = {
    "wide": images.photo(1, 45, 62, shape=1),
    "tall": images.photo(2, 57, 39, shape=4),
    "large": images.photo(3, 301, 412, shape=2),
    "upright": images.photo(4, 375, 250, shape=0),
}
# The dataset `scene` is one picture with these objects, and with a class for each pixel.
SCENE, SCENE_BOXES, SCENE_MASKS = objects.scene(5, 47, 66, 4)
SCENE_CLASSES = np.max([(i + 1) * (mask > 0) for i, mask in enumerate(SCENE_MASKS)], 0).astype("u1")
# The dataset `flat` has a record of each class, whose pixels are all ten times the class.
FLAT_CLASSES = 8
FLAT_SIZE = (21, 30)
# A test of distributions fails below this. Both sides are seeded.
LEAST_P = 1e-4


def seed_the_originals():
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002 (timm draws from the global generator)
    torch.manual_seed(0)


def flat_picture(label):
    return Image.new("RGB", FLAT_SIZE[::-1], (10 * label,) * 3)


class Served:
    def __init__(self, address, channel):
        self.address, self._channel = address, channel

    @staticmethod
    def _pipeline(dataset, fields, rows):
        sources = [{"dataset": dataset}]
        return {"global_batch_size": rows, "shuffle": False, "sources": sources, **fields}

    def batches(self, dataset, fields, rows, steps=1):
        spec = self._pipeline(dataset, {**fields, "num_steps": steps}, rows)
        with ladle.Loader(self.address, spec) as loader:
            return list(loader)

    def images(self, dataset, transform, rows=1):
        return self.batches(dataset, translate(transform), rows)[0]["image"]

    def _row(self, dataset, fields, step):
        return {"overrides": json.dumps(self._pipeline(dataset, fields, 1)), "step": step}

    def ops(self, dataset, fields, step):
        """By their numbers, those that changed the one row of a step."""
        row = self._row(dataset, fields, step)
        (view,) = raw_client.unary(self._channel, "Ladle.ExplainRow", **row).views
        return {op.number: Applied(op.name, op.arguments) for op in view.ops if not op.no_change}

    def after(self, dataset, fields, step, number):
        row = self._row(dataset, fields, step)
        answer = raw_client.unary(self._channel, "Ladle.RenderRow", of=row, after_op=number)
        return Image.open(io.BytesIO(answer.png)).convert("RGB")


@contextlib.contextmanager
def serve(folder):
    datasets = {name: [picture] for name, picture in PICTURES.items()}
    datasets["flat"] = [flat_picture(label) for label in range(FLAT_CLASSES)]
    for name, pictures in datasets.items():
        encoded = (images.encode(picture, "PNG", compress_level=0) for picture in pictures)
        records = (tfrecord.example({"image": e, "label": i}) for i, e in enumerate(encoded))
        tfrecord.write_shard(folder / name, records)
    classes = {
        "image/segmentation/class/encoded": images.encode(Image.fromarray(SCENE_CLASSES), "PNG")
    }
    scene = objects.record(
        images.encode(SCENE, "PNG"), SCENE_BOXES, [1, 2, 3, 4], SCENE_MASKS, classes
    )
    tfrecord.write_shard(folder / "scene", [scene])
    config = {"datasets": {name: {"input_path": folder / name} for name in (*datasets, "scene")}}
    with (
        ladle.serve(config, threads=2, cache_dir=folder / "cache") as server,
        raw_client.connect(server.address) as channel,
    ):
        yield Served(server.address, channel)


def one_level(fields):
    """How far apart two neighbouring pixel values lie in the batch, with room for rounding."""
    stds = [min(op["normalize"]["std"]) for op in fields["transforms"] if "normalize" in op]
    return 1.001 / (stds[0] if stds else 1)


def distance(a, b):
    return np.abs(np.asarray(a, np.float64) - np.asarray(b, np.float64)).max()


def assert_same_outcomes(served, dataset, transform, rows):
    """Each of our results is one of the original's within a level, and the other way round."""
    seed_the_originals()
    theirs = [np.asarray(transform(PICTURES[dataset])) for _ in range(rows)]
    ours = served.images(dataset, transform, rows)
    assert (ours.shape[1:], ours.dtype) == (theirs[0].shape, theirs[0].dtype)
    ours, theirs = ({each.tobytes(): each for each in side}.values() for side in (ours, theirs))
    distances = np.array([[distance(a, b) for b in theirs] for a in ours])
    assert max(distances.min(0).max(), distances.min(1).max()) <= one_level(translate(transform))
