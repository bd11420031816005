"""Turns a teacher's arrays into the rows of WriteLabels requests."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ladle import _schema
from ladle._errors import ConfigError

# Within the server's limit of 1 MiB a request.
_REQUEST_BYTES = 1_000_000
_INDEX_FIELD, _PROBABILITIES_FIELD, _CLASSES_FIELD = 2, 3, 4
# Dense rows whose sums are this close to 1 are well within what the server accepts.
_SURE_TOLERANCE = 0.015


def as_array(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):
        # A PyTorch tensor, perhaps on a GPU, with a gradient or in bfloat16.
        value = value.detach().cpu()
        return np.asarray(value.float() if value.is_floating_point() else value)
    return np.asarray(value)


def _is_integer(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "iu"


def _packed(field: int, values: NDArray[Any], dtype: str) -> bytes:
    """A repeated field of fixed-width numbers. Protobuf would convert them one by one."""
    content = values.astype(dtype, copy=False).tobytes()
    head = bytearray([field << 3 | 2])
    size = len(content)
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + content


def _are_sound(dense: NDArray[np.float32]) -> bool:
    return bool(dense.min() >= 0 and np.abs(dense.sum(axis=1) - 1).max() <= _SURE_TOLERANCE)


def _top(dense: NDArray[np.float32], k: int) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """The k highest of each row, and their classes. As in the server, lower classes win ties."""
    # Floats without a sign sort as their bits do, so one number can hold both keys.
    keys = np.abs(dense).view(np.uint32).astype(np.uint64) << np.uint64(32)
    last = dense.shape[1] - 1
    keys |= np.arange(last, -1, -1, dtype=np.uint64)
    keys.partition(-k, axis=1)
    classes = last - keys[:, : -k - 1 : -1].astype(np.uint32).astype(np.intp)
    classes.sort(axis=1)
    return np.take_along_axis(dense, classes, axis=1), classes


def requests(index: Any, probabilities: Any, classes: Any, top_k: int) -> Iterator[bytes]:
    """Serialised requests. Dense rows are cut to `top_k` here, unless that is 0."""
    if classes is None and isinstance(probabilities, tuple) and len(probabilities) == 2:
        first, second = map(as_array, probabilities)
        if _is_integer(first) != _is_integer(second):
            probabilities, classes = (second, first) if _is_integer(first) else (first, second)
    index, probabilities = as_array(index), as_array(probabilities)
    if index.ndim != 1 or not (_is_integer(index) or index.size == 0):
        raise ConfigError(f"index is {index.dtype} {index.shape}; it must be one integer a row")
    if classes is not None:
        classes = as_array(classes)
        if not _is_integer(classes) or classes.shape != probabilities.shape:
            raise ConfigError(
                f"classes are {classes.dtype} {classes.shape}; they must be integers in the shape "
                f"of the probabilities, {probabilities.shape}"
            )
        if classes.ndim == 1:
            classes, probabilities = classes[:, None], probabilities[:, None]
    if probabilities.ndim != 2 or len(probabilities) != len(index):
        raise ConfigError(
            f"probabilities have shape {probabilities.shape}, not ({len(index)}, num_classes); for "
            "top classes or hard labels, give `classes` too"
        )
    head = b""
    if classes is None and 0 < 3 * top_k < probabilities.shape[1] and (index != -1).any():
        dense = probabilities[index != -1].astype(np.float32, copy=False)
        # Doubtful rows travel whole, for the server to judge and to say what is wrong.
        if _are_sound(dense):
            index, (probabilities, classes) = index[index != -1], _top(dense, top_k)
            head = _schema.WriteLabelsRequest(cut_from=dense.shape[1]).SerializeToString()
    row_bytes = 8 + probabilities.shape[1] * (4 if classes is None else 12)
    if row_bytes > _REQUEST_BYTES:
        raise ConfigError(f"{probabilities.shape[1]} classes a row are too many; give the top ones")
    stride = _REQUEST_BYTES // row_bytes
    for start in range(0, len(index), stride):
        rows = slice(start, start + stride)
        yield (
            head
            + _packed(_INDEX_FIELD, index[rows], "<i8")
            + _packed(_PROBABILITIES_FIELD, probabilities[rows], "<f4")
            + (b"" if classes is None else _packed(_CLASSES_FIELD, classes[rows], "<i8"))
        )
