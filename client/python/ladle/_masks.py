"""Turns a segmentation model's outputs into the rows of WriteLabels requests, and back."""

import dataclasses
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ladle import _schema
from ladle._errors import ConfigError
from ladle._predictions import REQUEST_BYTES, as_array
from ladle._schema import Message

_MAX_PIXELS = 1 << 24
_BYTES_A_ROW = 100
_LEVELS = 100
# Keeps a float32 such as 0.95, which is a little less than that, from dropping a whole level.
_SLACK = 1e-4
# As a softmax in bfloat16 needs.
_TOLERANCE = 0.03
_SPOT_CHECKS_A_SIDE = 8
_MAX_STRIDE = 64

Size = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Scored:
    """The rows of a view, as a teacher has seen them."""

    #: Each row's record, or -1 if it is not one to label.
    index: NDArray[Any]
    geometry: Sequence[Message]
    image_box: NDArray[Any]
    #: Of the batch's images, with any padding.
    size: Size
    channels_first: bool
    ignore_label: int
    #: Takes this rank's rows out of a model's output.
    own_rows: Callable[[Any], Any]


def _covers(shape: Sequence[int], size: Size) -> bool:
    """Whether it is the images' size over a whole stride, as a network's outputs are."""
    return any(
        all(n // stride <= m <= -(-n // stride) and m for m, n in zip(shape, size, strict=True))
        for stride in range(1, _MAX_STRIDE + 1)
    )


def _class_axis(shape: Sequence[int], scored: Scored) -> int:
    """That of the images' channels, unless only the other one makes sense."""
    if len(shape) != 4:
        raise ConfigError(
            f"probabilities have shape {tuple(shape)}, but with segmentation they need an axis "
            "each for rows, classes, height and width; give classes as mask="
        )
    first, last = shape[2:], shape[1:3]
    options = [(1, first), (3, last)] if scored.channels_first else [(3, last), (1, first)]
    exact = [axis for axis, sides in options if tuple(sides) == scored.size]
    strided = [axis for axis, sides in options if _covers(sides, scored.size)]
    return (exact or strided or [options[0][0]])[0]


def _top(probabilities: Any, axis: int) -> tuple[Any, Any]:
    """Each pixel's best class and its probability, worked out where the tensor lies."""
    if hasattr(probabilities, "detach"):
        confidence, classes = probabilities.detach().max(axis)
        return classes.int(), confidence
    if not hasattr(probabilities, "argmax"):
        tf = sys.modules["tensorflow"]
        return tf.argmax(probabilities, axis, tf.int32), tf.reduce_max(probabilities, axis)
    return probabilities.argmax(axis), probabilities.max(axis)


def _refuse_any(is_bad: NDArray[Any], values: NDArray[Any], index: NDArray[Any], text: str) -> None:
    """Names the first bad value, at the `{}` of `text`, and its row's record."""
    if is_bad.any():
        first = np.unravel_index(is_bad.argmax(), is_bad.shape)
        raise ConfigError(f"index {index[first[0]]}: {text.format(values[first])}")


def _check_add_up(probabilities: Any, axis: int, scored: Scored) -> None:
    """A few pixels are enough to tell logits or sigmoids from a softmax."""
    spots = [slice(None, None, -(-n // _SPOT_CHECKS_A_SIDE)) for n in probabilities.shape]
    spots[0] = spots[axis] = slice(None)
    few = as_array(scored.own_rows(probabilities[tuple(spots)])).astype(np.float32)
    few, index = few[scored.index != -1], scored.index[scored.index != -1]
    remedy = "apply softmax, or give add() a mask= and its confidence="
    _refuse_any(~np.isfinite(few), few, index, "a pixel has a probability of {}")
    _refuse_any(few < 0, few, index, "a pixel has a probability of {:g}; " + remedy)
    sums = few.sum(axis)
    text = f"a pixel's probabilities, along axis {axis}, add up to {{:g}}, not to 1; {remedy}"
    _refuse_any(abs(sums - 1) > _TOLERANCE, sums, index, text)


def _as_classes(mask: NDArray[Any], index: NDArray[Any], ignore_label: int) -> NDArray[Any]:
    """Unsigned, with the highest number for no class."""
    if mask.dtype.kind not in "iub":
        raise ConfigError(f"the mask is {mask.dtype}; it must be of integers")
    mask = mask.astype(np.int64 if mask.itemsize >= 4 else np.int32, copy=False)
    mask = np.where(mask == ignore_label, -1, mask)
    text = "its mask has {}, which is neither a class nor the scoring pipeline's ignore_label, "
    _refuse_any((mask < -1) | (mask >= 0xFFFF), mask, index, text + str(ignore_label))
    return mask.astype("u1" if mask.max(initial=0) < 0xFF else "<u2")


def _as_levels(confidence: NDArray[Any], index: NDArray[Any]) -> NDArray[np.uint8]:
    confidence = confidence.astype(np.float32, copy=False)
    is_sound = (confidence >= 0) & (confidence <= 1 + _TOLERANCE)
    _refuse_any(~is_sound, confidence, index, "a pixel's confidence is {:g}, not from 0 to 1")
    return np.minimum(confidence * _LEVELS + _SLACK, _LEVELS).astype(np.uint8)


def _check_shape(shape: tuple[int, ...], scored: Scored) -> None:
    if len(shape) != 3:
        raise ConfigError(f"the mask has shape {shape}; it must be [rows, height, width]")
    if shape[0] != len(scored.index) or not _covers(shape[1:], scored.size):
        raise ConfigError(
            f"the predictions are for {shape} rows and pixels, but the batch has "
            f"{(len(scored.index), *scored.size)}; they may be coarser only by a whole stride "
            f"of up to {_MAX_STRIDE}"
        )
    if shape[1] * shape[2] > _MAX_PIXELS:
        raise ConfigError(f"a mask is {shape[1]}x{shape[2]}; the limit is {_MAX_PIXELS} pixels")


def mask_requests(
    scored: Scored, probabilities: Any, mask: Any, confidence: Any
) -> Iterator[bytes]:
    """Serialised requests, for `probabilities` or else for the other two."""
    axis = None
    if probabilities is not None:
        if not hasattr(probabilities, "shape"):
            probabilities = np.asarray(probabilities)
        axis = _class_axis(probabilities.shape, scored)
        mask, confidence = _top(probabilities, axis)
    mask = as_array(scored.own_rows(mask))
    _check_shape(mask.shape, scored)
    if axis is not None:
        _check_add_up(probabilities, axis, scored)
    places = np.flatnonzero(scored.index != -1)
    index = scored.index[places]
    classes, levels = _as_classes(mask[places], index, scored.ignore_label), None
    if confidence is not None:
        confidence = as_array(scored.own_rows(confidence))
        if confidence.shape != mask.shape:
            raise ConfigError(f"confidence has shape {confidence.shape}, but the mask {mask.shape}")
        levels = _as_levels(confidence[places], index)
    _, height, width = mask.shape
    row_bytes = _BYTES_A_ROW + height * width * (classes.itemsize + (levels is not None))
    stride = max(REQUEST_BYTES // row_bytes, 1)
    for start in range(0, len(places), stride):
        rows = slice(start, start + stride)
        yield _schema.WriteLabelsRequest(
            index=index[rows].tolist(),
            geometry=[scored.geometry[place] for place in places[rows]],
            cut_from=0 if axis is None else probabilities.shape[axis],
            masks={
                "height": height,
                "width": width,
                "batch_height": scored.size[0],
                "batch_width": scored.size[1],
                "image_box": scored.image_box[places[rows]].ravel().tolist(),
                "classes": classes[rows].tobytes(),
                "confidences": b"" if levels is None else levels[rows].tobytes(),
            },
        ).SerializeToString()


def mask_column(name: str, masks: Sequence[Message]) -> NDArray[Any]:
    """`mask` or `pixel_confidence`, from what ReadLabels sends. It has None for no mask."""
    column = np.full(len(masks), None, object)
    for row, mask in enumerate(masks):
        if not mask.height:
            continue
        if name == "mask":
            content = bytearray(zlib.decompress(mask.classes))
            values = np.frombuffer(content, f"<u{len(content) // (mask.height * mask.width)}")
        else:
            levels = np.frombuffer(zlib.decompress(mask.confidences), np.uint8)
            values = levels / np.float32(_LEVELS)
        column[row] = values.reshape(mask.height, mask.width)
    return column
