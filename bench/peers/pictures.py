"""Draws the plot of speeds, and a sheet on which the contenders' output can be compared by eye."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from bench.peers.report import Summary

_FONT_SIZE = 18
_MARGIN = 20
_NAME_WIDTH = 290
_LONGEST_BAR = 760
_BAR_HEIGHT = 20
_ROW_HEIGHT = 50
_THUMBNAIL_SIDE = 112
_THUMBNAILS = 8
# For the first pass, then the later ones.
_LADLE_COLOURS = ("#f5b98a", "#d9620f")
_PEER_COLOURS = ("#b9c6d6", "#4d6a8f")


def _write(draw: ImageDraw.ImageDraw, x: float, middle: float, text: str) -> None:
    draw.text((x, middle), text, fill="black", anchor="lm", font_size=_FONT_SIZE)


def plot(workloads: Mapping[str, Mapping[str, Summary]]) -> Image.Image:
    """A panel of bars for each workload, each on a scale of its own."""
    rows = 1 + sum(1 + len(summaries) for summaries in workloads.values())
    image = Image.new("RGB", (_NAME_WIDTH + _LONGEST_BAR + 120, rows * _ROW_HEIGHT), "white")
    draw = ImageDraw.Draw(image)
    middle = _ROW_HEIGHT // 2
    _write(draw, _MARGIN, middle, "Images a second: first pass (pale) and later passes (dark)")
    for title, summaries in workloads.items():
        middle += _ROW_HEIGHT
        _write(draw, _MARGIN, middle, title)
        rates = {name: summary.rates for name, summary in summaries.items()}
        for name, pair in rates.items():
            middle += _ROW_HEIGHT
            _write(draw, 2 * _MARGIN, middle, name)
            colours = _LADLE_COLOURS if summaries[name].contender.is_ladle else _PEER_COLOURS
            for top, rate, colour in zip(
                (middle - _BAR_HEIGHT, middle), pair, colours, strict=True
            ):
                right = _NAME_WIDTH + _LONGEST_BAR * rate / max(map(max, rates.values()))
                draw.rectangle((_NAME_WIDTH, top, right, top + _BAR_HEIGHT - 1), fill=colour)
                _write(draw, right + 8, top + _BAR_HEIGHT / 2, f"{rate:,.0f}")
    return image


def contact_sheet(views: Mapping[str, NDArray[np.uint8]]) -> Image.Image:
    """A captioned row for each view, showing its last images."""
    side = _THUMBNAIL_SIDE
    sheet = Image.new("RGB", (_NAME_WIDTH + _THUMBNAILS * side, len(views) * side), "white")
    for row, (caption, images) in enumerate(views.items()):
        _write(ImageDraw.Draw(sheet), _MARGIN, (row + 0.5) * side, caption)
        for column, pixels in enumerate(images[-_THUMBNAILS:]):
            thumbnail = Image.fromarray(pixels).resize((side, side))
            sheet.paste(thumbnail, (_NAME_WIDTH + column * side, row * side))
    return sheet
