"""Turns a detector's outputs into the rows of WriteLabels requests."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ladle import _schema
from ladle._errors import ConfigError
from ladle._predictions import REQUEST_BYTES, as_array
from ladle._schema import Message

_BYTES_A_ROW, _BYTES_A_BOX = 80, 28
_MAX_BOXES = 10_000
_FORMATS = _schema.enum_numbers("BoxFormat", "BOX_FORMAT_")
# One row's boxes, classes and scores.
_Row = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]


def _are_dicts(boxes: Any) -> bool:
    return isinstance(boxes, Sequence) and any(isinstance(each, Mapping) for each in boxes)


def format_of(boxes: Any, stated: str | None, of_loader: int) -> int:
    """The BoxFormat that `boxes` have."""
    if stated is not None:
        if stated not in _FORMATS:
            raise ConfigError(f"box_format is {stated!r}; it must be one of {', '.join(_FORMATS)}")
        return _FORMATS[stated]
    if _are_dicts(boxes) and of_loader != _FORMATS["xyxy"]:
        name = next(name for name, number in _FORMATS.items() if number == of_loader)
        raise ConfigError(
            f"the loader's box_format is {name}, but lists of dicts usually have xyxy, or from "
            "transformers without target_sizes, normalized_xyxy; give add() their box_format"
        )
    return of_loader


def _by_row(boxes: Any, classes: Any, scores: Any) -> list[Any]:
    if _are_dicts(boxes):
        if classes is not None or scores is not None:
            raise ConfigError("the dicts have the classes and scores, so give add() only those")
        try:
            return [[each[key] for each in boxes] for key in ("boxes", "labels", "scores")]
        except KeyError as missing:
            raise ConfigError(
                f"a dict lacks {missing}; each needs boxes, labels and scores"
            ) from None
    if classes is None or scores is None:
        raise ConfigError("boxes need their classes and scores")
    # A whole array leaves its device in one piece.
    return [each if isinstance(each, list) else as_array(each) for each in (boxes, classes, scores)]


def _without_padding(place: int, *outputs: Any) -> _Row:
    boxes, classes, scores = map(as_array, outputs)
    if boxes.size == classes.size == scores.size == 0:
        boxes = boxes.reshape(0, 4)
    if classes.ndim != 1 or scores.shape != classes.shape or boxes.shape != (len(classes), 4):
        raise ConfigError(
            f"row {place} has boxes {boxes.shape}, classes {classes.shape} and scores "
            f"{scores.shape}; they must be (n, 4), (n,) and (n,)"
        )
    # Some detectors give their classes as floats.
    if not (classes == np.floor(classes)).all():
        raise ConfigError(f"the classes of row {place} are not whole numbers")
    is_real = (classes >= 0) & (scores != 0)
    if is_real.sum() > _MAX_BOXES:
        raise ConfigError(f"row {place} has {is_real.sum()} boxes; the limit is {_MAX_BOXES}")
    return boxes[is_real], classes[is_real].astype(np.int64), scores[is_real]


def box_requests(
    index: NDArray[Any], geometry: Sequence[Message], outputs: Sequence[Any], box_format: int
) -> Iterator[bytes]:
    """Serialised requests. `outputs` are the boxes, classes and scores, as `add` takes them."""
    columns = _by_row(*outputs)
    if any(getattr(each, "ndim", 1) == 0 or len(each) != len(index) for each in columns):
        raise ConfigError(f"the batch has {len(index)} rows, and boxes need a list for each")
    places = np.flatnonzero(index != -1).tolist()
    rows = [_without_padding(place, *(each[place] for each in columns)) for place in places]
    request, size = _schema.WriteLabelsRequest(), 0
    for place, (boxes, classes, scores) in zip(places, rows, strict=True):
        row_size = _BYTES_A_ROW + len(boxes) * _BYTES_A_BOX
        if size + row_size > REQUEST_BYTES:
            yield request.SerializeToString()
            request, size = _schema.WriteLabelsRequest(), 0
        size += row_size
        request.index.append(int(index[place]))
        request.geometry.append(geometry[place])
        request.boxes.format = box_format
        request.boxes.counts.append(len(boxes))
        request.boxes.numbers.extend(boxes.astype(np.float32).ravel().tolist())
        request.boxes.classes.extend(classes.tolist())
        request.boxes.scores.extend(scores.astype(np.float32).tolist())
    if size:
        yield request.SerializeToString()
