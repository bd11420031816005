"""Turns a detector's outputs into the rows of WriteLabels requests."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ladle import _schema
from ladle._errors import ConfigError
from ladle._predictions import REQUEST_BYTES, as_array
from ladle._schema import Message

# A box takes 28 bytes, and the rest is left for the rows' geometry.
_BOXES_A_REQUEST = REQUEST_BYTES // 32
_KEYS = ("boxes", "labels", "scores")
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
    if isinstance(boxes, Mapping):
        raise ConfigError(
            "boxes is one dict; give a list with a dict for each row, or give the dict's arrays as "
            "boxes=, classes= and scores="
        )
    if _are_dicts(boxes):
        if classes is not None or scores is not None:
            raise ConfigError("the dicts have the classes and scores, so give add() only those")
        for place, each in enumerate(boxes):
            if missing := [key for key in _KEYS if not (isinstance(each, Mapping) and key in each)]:
                raise ConfigError(
                    f"row {place} lacks {missing[0]!r}; each needs a dict of boxes, labels and "
                    "scores, which are empty if nothing was found"
                )
        return [[each[key] for each in boxes] for key in _KEYS]
    if classes is None or scores is None:
        raise ConfigError("boxes need their classes and scores")
    return [_rows_of(each) for each in (boxes, classes, scores)]


def _rows_of(output: Any) -> Any:
    # A whole array leaves its device in one piece. TensorFlow's ragged tensors make no such array.
    is_ragged = isinstance(output, Sequence) or hasattr(output, "row_splits")
    return list(output) if is_ragged else as_array(output)


def _numbers(place: int, name: str, output: Any) -> NDArray[np.float64]:
    try:
        return as_array(output).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"the {name} of row {place} are no array of numbers: {error}") from None


def _without_padding(place: int, outputs: Sequence[Any]) -> _Row:
    names = ("boxes", "classes", "scores")
    boxes, classes, scores = (_numbers(place, *each) for each in zip(names, outputs, strict=True))
    if boxes.size == classes.size == scores.size == 0:
        boxes = boxes.reshape(0, 4)
    if classes.ndim != 1 or scores.shape != classes.shape or boxes.shape != (len(classes), 4):
        raise ConfigError(
            f"row {place} has boxes {boxes.shape}, classes {classes.shape} and scores "
            f"{scores.shape}; they must be (n, 4), (n,) and (n,)"
        )
    is_real = ~((classes < 0) | (scores == 0))
    boxes, classes, scores = boxes[is_real], classes[is_real], scores[is_real]
    if len(boxes) > _MAX_BOXES:
        raise ConfigError(f"row {place} has {len(boxes)} boxes; the limit is {_MAX_BOXES}")
    # Some detectors give their classes as floats.
    if not (is_class := (classes == np.floor(classes)) & (classes < 2**31)).all():
        raise ConfigError(f"row {place} has {classes[~is_class][0]:g}, which is no class number")
    return boxes, classes.astype(np.int64), scores


def _request(
    index: NDArray[Any], geometry: Sequence[Message], rows: Mapping[int, _Row], box_format: int
) -> bytes:
    """The batch's other rows go as padding, since their sizes tell how far a box may reach."""
    request = _schema.WriteLabelsRequest(geometry=geometry)
    request.boxes.format = box_format
    for place, record in enumerate(index.tolist()):
        request.index.append(record if place in rows else -1)
        request.boxes.counts.append(len(rows[place][0]) if place in rows else 0)
    boxes, classes, scores = map(np.concatenate, zip(*rows.values(), strict=True))
    request.boxes.numbers.extend(boxes.ravel().tolist())
    request.boxes.classes.extend(classes.tolist())
    request.boxes.scores.extend(scores.tolist())
    return bytes(request.SerializeToString())


def box_requests(
    index: NDArray[Any], geometry: Sequence[Message], outputs: Sequence[Any], box_format: int
) -> Iterator[bytes]:
    """Serialised requests. `outputs` are the boxes, classes and scores, as `add` takes them."""
    columns = _by_row(*outputs)
    if any(getattr(each, "ndim", 1) == 0 or len(each) != len(index) for each in columns):
        raise ConfigError(f"the batch has {len(index)} rows, and boxes need a list for each")
    groups: list[dict[int, _Row]] = []
    room = 0
    for place in np.flatnonzero(index != -1).tolist():
        row = _without_padding(place, [each[place] for each in columns])
        if not groups or len(row[0]) > room:
            groups.append({})
            room = _BOXES_A_REQUEST
        groups[-1][place] = row
        room -= len(row[0])
    for rows in groups:
        yield _request(index, geometry, rows, box_format)
