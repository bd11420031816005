"""A pool of coloured rectangles on black, and a detector that finds them in any batch's pixels."""

import numpy as np
from PIL import Image

import ladle
from files import with_orientation, write_files
from support import write_config

RECORDS, CLASSES = 7, 3
# By class, which is the channel that the object lights up.
SCORES = np.float32([0.3, 0.6, 0.9])
EMPTY = 4
BLACK = {"fill": [0]}
FLIP = {"random_flip": {}}
PADDED = [FLIP, {"random_vertical_flip": {}}, {"resize_and_crop": {"size": [96, 112], **BLACK}}]
STUDENT = [FLIP, {"random_resized_crop": {"size": 64, "scale": [0.4, 1]}}]


def scene(seed):
    """An image, and the edges of its objects by class."""
    rng = np.random.default_rng(seed)
    height, width = rng.integers(90, 130, 2)
    pixels, boxes = np.zeros((height, width, 3), np.uint8), {}
    for label in range(0 if seed == EMPTY else 1 + seed % CLASSES):
        left, top, wide, high = rng.integers([0, 0, 25, 25], [45, 45, 45, 45])
        pixels[top : top + high, left : left + wide, label] = 255
        boxes[label] = [left, top, left + wide, top + high]
    return Image.fromarray(pixels), boxes


def write_pool(folder, seeds=range(RECORDS), pipelines=None, **settings):
    # Each is shown another way up, and none is square.
    files = {f"{seed}.png": with_orientation(scene(seed)[0], 1 + seed % 8, "PNG") for seed in seeds}
    write_files(folder / "pool", files)
    pool = {"input_path": "pool", "labels_dir": "labels", "apply_exif_orientation": False}
    return write_config(folder, {"pool": pool | settings}, pipelines)


def find(image):
    """The edges of the objects that an image shows, by class."""
    found = {}
    for label in range(CLASSES):
        rows, columns = (image[..., label] > 127).nonzero()
        if len(rows):
            found[label] = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    return found


def detect(pixels, scores=SCORES):
    """As torchvision's detectors answer."""
    return [
        {"boxes": list(found.values()), "labels": list(found), "scores": scores[list(found)]}
        for found in map(find, pixels)
    ]


def spec(source, transforms, rows=4, box_format="xyxy", **fields):
    return {
        "global_batch_size": rows,
        "dtype": "uint8",
        "num_classes": CLASSES,
        "sources": [{"dataset": "pool", **source}],
        "detection": {"box_format": box_format},
        "transforms": transforms,
        **fields,
    }


def scoring(transforms=PADDED, source=None, **fields):
    return spec({"unlabeled": True, **(source or {})}, transforms, is_training=False, **fields)


def student(labels, transforms=STUDENT, **fields):
    labels = {"version": labels} if isinstance(labels, str) else labels
    return spec({"labels": labels}, transforms, **fields)


def score(server, version, pipeline=None, world_size=1, teacher=detect, **options):
    for rank in range(world_size):
        with (
            ladle.Loader(server.address, pipeline or scoring(), rank, world_size) as loader,
            loader.write_labels(version, **options) as writer,
        ):
            for batch in loader:
                writer.add(batch, boxes=teacher(batch["image"]))
    return writer.close()


def _stored_boxes(server, version):
    """By the seed of each image, and then by class."""
    rows = ladle.Client(server.address).read_labels("pool", version)
    boxes = {int(key.removesuffix(".png")): {} for key in rows["key"]}
    for key, label, box in zip(rows["key"], rows["label"], rows["box"], strict=True):
        if label >= 0:
            boxes[int(key.removesuffix(".png"))][label] = box
    return boxes


def assert_stores_the_scenes(server, version, seeds=range(RECORDS), tolerance=1):
    stored = _stored_boxes(server, version)
    assert sorted(stored) == sorted(seeds)
    for seed, boxes in stored.items():
        assert sorted(boxes) == sorted(scene(seed)[1])
        for label, box in boxes.items():
            np.testing.assert_allclose(box, scene(seed)[1][label], atol=tolerance)
