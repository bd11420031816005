"""Makes detection records, in Model Garden's layout."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from devtools import images, tfrecord

OBJECT = "image/object/"


def record(
    image: bytes,
    boxes: ArrayLike,
    classes: Sequence[int],
    masks: Sequence[NDArray[np.uint8]] = (),
    more: Mapping[str, tfrecord.Feature] | None = None,
) -> bytes:
    """`boxes` are [ymin, xmin, ymax, xmax], from 0 to 1. `more` adds or replaces features."""
    sides = np.asarray(boxes, float).reshape(-1, 4).T.tolist()
    features: dict[str, tfrecord.Feature] = {
        f"{OBJECT}bbox/{name}": side
        for name, side in zip(("ymin", "xmin", "ymax", "xmax"), sides, strict=True)
    }
    features["image/encoded"] = image
    features[OBJECT + "class/label"] = classes
    features[OBJECT + "mask"] = [images.encode(Image.fromarray(mask), "PNG") for mask in masks]
    return tfrecord.example({**features, **(more or {})})


def scene(
    seed: int, height: int, width: int, count: int
) -> tuple[Image.Image, NDArray[np.float64], list[NDArray[np.uint8]]]:
    """A photo with slices of coloured pie on it, and their boxes and masks."""
    rng = np.random.default_rng(seed)
    photo, boxes, masks = images.photo(seed, height, width), [], []
    for _ in range(count):
        extent = rng.uniform(0.1, 0.5, 2) * (width, height)
        corner = rng.random(2) * ((width, height) - extent)
        mask, start = Image.new("L", photo.size), rng.uniform(0, 360)
        ImageDraw.Draw(mask).pieslice([*corner, *(corner + extent)], start, start + 290, 255)
        photo.paste(tuple(rng.integers(0, 256, 3).tolist()), mask=mask)
        left, top, right, bottom = mask.getbbox() or (0, 0, 0, 0)
        boxes.append([top / height, left / width, bottom / height, right / width])
        masks.append(np.asarray(mask))
    return photo, np.reshape(boxes, (-1, 4)), masks
