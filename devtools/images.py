"""Makes seeded pictures that compress about as photographs do."""

import io
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

NUM_SHAPES = 8


def photo(seed: int, height: int, width: int, shape: int | None = None) -> Image.Image:
    """Clouds of colour with grain, and on them a polygon with `shape` + 3 corners."""
    rng = np.random.default_rng(seed)
    pixels = np.full((height, width, 3), rng.uniform(70, 180, 3), np.float32)
    for cell, strength in ((128, 60), (24, 22), (5, 14)):
        coarse = rng.integers(0, 256, (height // cell + 2, width // cell + 2, 3), np.uint8)
        layer = Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)
        pixels += (np.asarray(layer, np.float32) - 128) * (strength / 128)
    pixels += rng.normal(0, 5, (height, width, 1)).astype(np.float32)
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    if shape is not None:
        circle = (
            width * rng.uniform(0.4, 0.6),
            height * rng.uniform(0.4, 0.6),
            min(image.size) / 3,
        )
        colour = tuple(int(value) for value in rng.integers(0, 256, 3))
        ImageDraw.Draw(image).regular_polygon(
            circle, shape + 3, rotation=rng.uniform(0, 360), fill=colour, outline="white", width=3
        )
    return image


def encode(image: Image.Image, file_format: str = "JPEG", **options: Any) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, file_format, **options)
    return encoded.getvalue()
