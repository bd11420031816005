"""Shortcuts for the tests of image files."""

import json
import re

from PIL import Image

from devtools import images
from support import column, pipeline, read


def dot(value):
    """A small PNG that is known by the value of its pixels."""
    return images.encode(Image.new("RGB", (4, 4), (value,) * 3), "PNG")


def write_files(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(dot(content) if isinstance(content, int) else content)
    return folder


def dots(server, dataset):
    """(value, label) of each record, in stored order."""
    batches = read(server, pipeline(dataset, 1, is_training=False))
    values = column(batches, "image")[:, 0, 0, 0]
    return list(zip(values.tolist(), column(batches, "label").tolist(), strict=True))


def pixels(server, dataset, record=0):
    """One record's whole image. The dataset's images must be of one size."""
    spec = pipeline(dataset, 1, is_training=False)
    return read(server, spec, 1, start_step=record)[0]["image"][0]


def with_orientation(image, orientation, file_format="JPEG", **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return images.encode(image, file_format, exif=exif, **options)


def page_data(page):
    """What a review page's script draws from."""
    return json.loads(re.search('application/json">(.*?)</script>', page.read_text(), re.S)[1])
