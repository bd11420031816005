"""Turns a teacher's arrays into the rows of WriteLabels requests."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ladle import _schema, _wire
from ladle._errors import ConfigError

# Within the server's limit of 1 MiB a request.
REQUEST_BYTES = 1_000_000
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
    return _wire.field(field, values.astype(dtype, copy=False).tobytes())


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


def _integers(name: str, values: Any) -> NDArray[Any]:
    array = as_array(values)
    if array.ndim != 1 or not (_is_integer(array) or array.size == 0):
        raise ConfigError(f"{name} is {array.dtype} {array.shape}; it must be one integer a row")
    return array


class _Rows:
    """What each row of some outputs is for: a record, and perhaps one of its augmentations."""

    def __init__(self, index: Any, augmentation: Any) -> None:
        self.index = _integers("index", index)
        self.augmentation = (
            None if augmentation is None else _integers("augmentation", augmentation)
        )
        if self.augmentation is not None and self.augmentation.shape != self.index.shape:
            raise ConfigError(f"{len(self.augmentation)} augmentations for {len(self.index)} rows")

    def __getitem__(self, rows: Any) -> "_Rows":
        augmentation = None if self.augmentation is None else self.augmentation[rows]
        return _Rows(self.index[rows], augmentation)

    def in_requests(self, output_bytes: int, too_large: str) -> Iterator[tuple[slice, bytes]]:
        """The rows of each request, and the part of it that names them."""
        row_bytes = output_bytes + (8 if self.augmentation is None else 18)
        if row_bytes > REQUEST_BYTES:
            raise ConfigError(too_large)
        stride = REQUEST_BYTES // row_bytes
        for start in range(0, len(self.index), stride):
            rows = slice(start, start + stride)
            names = _packed(_INDEX_FIELD, self.index[rows], "<i8")
            if self.augmentation is not None:
                numbers = self.augmentation[rows].tolist()
                names += _schema.WriteLabelsRequest(augmentation=numbers).SerializeToString()
            yield rows, names


def _in_own_precision(embedding: Any) -> tuple[NDArray[Any], str]:
    """Keeps the two types of 16 bits as they are, so they are stored in half the room."""
    if str(getattr(embedding, "dtype", "")) in ("torch.float16", "torch.bfloat16"):
        torch = sys.modules["torch"]
        dtype = str(embedding.dtype).removeprefix("torch.")
        return np.asarray(embedding.detach().cpu().view(torch.int16)), dtype
    array = as_array(embedding)
    if array.dtype.name in ("float16", "bfloat16") and array.dtype.isnative:
        return array, array.dtype.name
    if array.dtype.kind != "f":
        raise ConfigError(f"the embedding is {array.dtype}; it must be of floating-point numbers")
    return array.astype("<f4", copy=False), "float32"


def embedding_requests(index: Any, augmentation: Any, embedding: Any) -> Iterator[bytes]:
    """Serialised requests for an embedding a row."""
    keys = _Rows(index, augmentation)
    array, dtype = _in_own_precision(embedding)
    if array.ndim != 2 or len(array) != len(keys.index) or array.shape[1] == 0:
        raise ConfigError(f"the embedding has shape {array.shape}, not ({len(keys.index)}, size)")
    too_large = f"an embedding of {array.shape[1]} numbers is too large"
    for rows, names in keys.in_requests(array.shape[1] * array.itemsize, too_large):
        request = _schema.WriteLabelsRequest(
            embeddings=array[rows].tobytes(), embedding_dtype=f"DATA_TYPE_{dtype.upper()}"
        )
        yield names + request.SerializeToString()


def requests(
    index: Any, probabilities: Any, classes: Any, top_k: int, augmentation: Any = None
) -> Iterator[bytes]:
    """Serialised requests. Dense rows are cut to `top_k` here, unless that is 0."""
    if classes is None and isinstance(probabilities, tuple) and len(probabilities) == 2:
        first, second = map(as_array, probabilities)
        if _is_integer(first) != _is_integer(second):
            probabilities, classes = (second, first) if _is_integer(first) else (first, second)
    keys, probabilities = _Rows(index, augmentation), as_array(probabilities)
    index = keys.index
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
            keys, (probabilities, classes) = keys[index != -1], _top(dense, top_k)
            head = _schema.WriteLabelsRequest(cut_from=dense.shape[1]).SerializeToString()
    output_bytes = probabilities.shape[1] * (4 if classes is None else 12)
    too_large = f"{probabilities.shape[1]} classes a row are too many; give the top ones"
    for rows, names in keys.in_requests(output_bytes, too_large):
        yield (
            head
            + names
            + _packed(_PROBABILITIES_FIELD, probabilities[rows], "<f4")
            + (b"" if classes is None else _packed(_CLASSES_FIELD, classes[rows], "<i8"))
        )
