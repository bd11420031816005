"""Images and masks for the tests of segmentation."""

import struct
import zlib

import numpy as np
from PIL import Image

from devtools import images
from files import write_files
from support import column, pipeline, read

MASK_PATH = "masks/{stem}.png"
# The first column, first row and steps of each pass of an interlaced PNG.
ADAM7 = [
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
]


def png(pixels):
    return images.encode(Image.fromarray(pixels), "PNG")


def blobs(seed, height, width, classes):
    """Flat areas as in a real mask, beside a strip of noise."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((height, width))
    mask = np.zeros((height, width), np.int64)
    for _ in range(4):
        inside = np.hypot(y - rng.integers(height), x - rng.integers(width)) < height / 2
        mask[inside] = rng.integers(classes)
    mask[:, -3:] = rng.integers(classes, size=(height, 3))
    return mask


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def filtered_rows(samples, bits):
    """Takes PNG's five filters in turn."""
    height, _, channels = samples.shape
    each_bit = samples.reshape(height, -1, 1) >> np.arange(bits)[::-1] & 1
    rows = np.packbits(each_bit.reshape(height, -1), axis=1).astype(int)
    back = max(bits * channels // 8, 1)
    padded = np.pad(rows, ((1, 0), (back, 0)))
    left, up, corner = padded[1:, :-back], padded[:-1, back:], padded[:-1, :-back]
    neighbours = np.stack([left, up, corner])
    paeth = np.choose(np.abs(left + up - corner - neighbours).argmin(0), neighbours)
    predictions = [0 * left, left, up, (left + up) // 2, paeth]
    return b"".join(
        bytes([y % 5]) + (rows[y] - predictions[y % 5][y]).astype(np.uint8).tobytes()
        for y in range(height)
    )


def any_png(samples, bits, kind, palette=b"", interlaced=False):
    """Also the kinds that Pillow cannot write. `kind` is PNG's colour type."""
    samples = np.atleast_3d(samples)
    passes = (
        [samples[y::down, x::across] for x, y, across, down in ADAM7] if interlaced else [samples]
    )
    header = struct.pack(">IIBBBBB", samples.shape[1], len(samples), bits, kind, 0, 0, interlaced)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + (chunk(b"PLTE", palette) if palette else b"")
        + chunk(b"IDAT", zlib.compress(b"".join(filtered_rows(each, bits) for each in passes)))
        + chunk(b"IEND", b"")
    )


def write_pairs(folder, masks, size=(20, 30)):
    """A blank image for each encoded mask. Gives the dataset."""
    blank = png(np.zeros(size, np.uint8))
    for i, mask in enumerate(masks):
        write_files(folder, {f"images/{i}.png": blank, f"masks/{i}.png": mask})
    return {"input_path": f"{folder}/images", "mask_path": f"{folder}/{MASK_PATH}"}


def masks_of(server, dataset, **fields):
    """In stored order, without ops."""
    spec = pipeline(dataset, 1, is_training=False, **{"segmentation": {}} | fields)
    return column(read(server, spec), "mask")
