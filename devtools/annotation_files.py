"""Writes objects as COCO, YOLO and Pascal VOC keep them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def runs_of(mask: NDArray[Any]) -> list[int]:
    """COCO's run lengths: down the columns, and starting with zeros."""
    values = np.concatenate([[0], mask.T.ravel() > 0, [2]])
    return [int(run) for run in np.diff(np.flatnonzero(np.diff(values)), prepend=0)]


def packed(runs: Sequence[int]) -> str:
    """Run lengths as COCO's text."""
    text = ""
    for i, run in enumerate(runs):
        number = run - runs[i - 2] if i > 2 else run
        while not -16 <= number < 16:
            text += chr(80 + number % 32)
            number >>= 5
        text += chr(48 + number % 32)
    return text


def blob(rng: np.random.Generator, height: int, width: int, corners: int) -> list[float]:
    """An object's outline inside an image, as x and y in turn, to two decimals."""
    size = np.array([width, height])
    radii = rng.uniform(0.03, 0.3, 2) * size
    centre = rng.uniform(radii, size - radii)
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    around = np.stack([np.cos(angles), np.sin(angles)], 1) * rng.uniform(0.7, 1, (corners, 1))
    return [float(value) for value in (centre + radii * around).round(2).ravel()]


def coco_object(number: int, image: int, category: int, polygon: Sequence[float]) -> dict[str, Any]:
    xs, ys = polygon[::2], polygon[1::2]
    width, height = round(max(xs) - min(xs), 2), round(max(ys) - min(ys), 2)
    return {
        "segmentation": [polygon],
        "area": width * height / 2,
        "iscrowd": 0,
        "image_id": image,
        "bbox": [min(xs), min(ys), width, height],
        "category_id": category,
        "id": number,
    }


def voc_xml(height: int, width: int, *objects: tuple[str, Sequence[float], int]) -> bytes:
    """Each object is its name, its xmin, ymin, xmax and ymax, and whether it is difficult."""
    text = f"<annotation>\n<size><width>{width}</width><height>{height}</height></size>\n"
    for name, corners, difficult in objects:
        sides = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
        box = "".join(f"<{side}>{value}</{side}>" for side, value in sides)
        text += f"<object><name>{name}</name><difficult>{difficult}</difficult>\n"
        text += f"<bndbox>{box}</bndbox></object>\n"
    return f"{text}</annotation>\n".encode()
