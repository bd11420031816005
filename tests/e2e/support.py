"""Data and shortcuts that the tests share."""

import hashlib
import io
import itertools
import json
import re
import time

import numpy as np
from PIL import Image

import ladle
from devtools import images, tfrecord
from devtools.raw_client import connect, scrape, unary

NORMALIZE = {"normalize": {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}}


def record(image, label):
    return tfrecord.example({"image/encoded": image, "image/class/label": label})


def jpeg(seed, height=40, width=48):
    return images.encode(images.photo(seed, height, width), quality=90, subsampling=seed % 3)


def write_config(folder, datasets, pipelines=None, **more):
    path = folder / "config.json"
    path.write_text(json.dumps({"datasets": datasets, "pipelines": pipelines or {}, **more}))
    return path


def pipeline(dataset, rows=4, transforms=(), **fields):
    return {
        "global_batch_size": rows,
        "dtype": "uint8",
        "sources": [{"dataset": dataset}],
        "transforms": list(transforms),
        **fields,
    }


def take(loader, steps):
    return list(itertools.islice(loader, steps))


def read(server, spec, steps=None, **options):
    with ladle.Loader(server.address, spec, **options) as loader:
        return take(loader, steps)


def column(batches, field):
    return np.concatenate([batch[field] for batch in batches])


def digest(batches):
    summary = hashlib.sha256()
    for batch in batches:
        for name, array in sorted(batch.items()):
            summary.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return summary.hexdigest()[:16]


def decode(encoded):
    return Image.open(io.BytesIO(encoded)).convert("RGB")


def largest_difference(a, b):
    return np.abs(np.asarray(a, np.float64) - np.asarray(b, np.float64)).max()


def metrics(server):
    return scrape(server.metrics_url)


def served(server, name="train"):
    """The batches sent. The count may lag behind what a client has received."""
    return metrics(server).get(f'ladle_batches_served_total{{pipeline="{name}"}}', 0)


def copies(server):
    """What has become of copies of images, by event."""
    counts = metrics(server)
    events = ("used", "stored", "not_stored", "lost")
    return {event: counts[f'ladle_image_copies_total{{event="{event}"}}'] for event in events}


def reloads(server, what="config", result="ok"):
    return metrics(server)[f'ladle_reloads_total{{result="{result}",what="{what}"}}']


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def each_once(server, dataset, transforms, **fields):
    """The dataset's images after the transforms, in stored order."""
    batches = read(server, pipeline(dataset, 1, transforms, is_training=False, **fields))
    return column(batches, "image")


def samples(server, photos, transforms, rows, dataset="odd", **fields):
    """Pairs of a Pillow original and what the transforms made of it."""
    batch = read(server, pipeline(dataset, rows, transforms, **fields), 1)[0]
    originals = [decode(encoded) for encoded in photos[dataset]]
    return [(originals[i], image) for i, image in zip(batch["index"], batch["image"], strict=True)]


def assert_gives_exactly(pairs, candidates_of, tolerance=0):
    """Each result is one of its original's candidates, and each candidate comes up."""
    seen, candidates = set(), {}
    for original, ours in pairs:
        if id(original) not in candidates:
            candidates[id(original)] = candidates_of(original)
        distances = [largest_difference(ours, theirs) for theirs in candidates[id(original)]]
        assert min(distances) <= tolerance
        seen |= {i for i, distance in enumerate(distances) if distance <= tolerance}
    assert len(seen) == len(distances)


def ruler(height, width):
    """A record whose red and green values are each pixel's row and column."""
    y, x = np.indices((height, width), np.uint8)
    return record(images.encode(Image.fromarray(np.dstack([y, x, y])), "PNG"), 0)


def call(server, method, **request):
    """A unary RPC, with the answer as a message."""
    with connect(server.address) as channel:
        return unary(channel, f"Ladle.{method}", **request)


def first_rows(server, spec, steps):
    """The explanation of each step's first row."""
    overrides = json.dumps(spec)
    with connect(server.address) as channel:
        return [
            unary(channel, "Ladle.ExplainRow", overrides=overrides, step=step)
            for step in range(steps)
        ]


def assert_crops_are_pillows(server, dataset, originals, size, passes):
    """Random crops equal those from Pillow's full decode, on the first pass and on later ones."""
    spec = pipeline(dataset, len(originals), [{"random_crop": {"size": size}}], shuffle=False)
    for step, batch in enumerate(read(server, spec, passes)):
        for row, (ours, original) in enumerate(zip(batch["image"], originals, strict=True)):
            told = call(server, "ExplainRow", overrides=json.dumps(spec), step=step, row=row)
            height, width, top, left = map(int, re.findall(r"\d+", told.views[0].ops[0].arguments))
            assert (ours == original.crop((left, top, left + width, top + height))).all()
