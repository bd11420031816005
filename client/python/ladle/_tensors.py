"""Turns a batch's messages into NumPy arrays."""

import dataclasses
import importlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ladle import _schema
from ladle._borrower import Borrower
from ladle._errors import LadleError
from ladle._finisher import BFLOAT16_BITS, Finisher
from ladle._memory import ArrayMemory
from ladle._payloads import Payloads
from ladle._schema import Message

Batch = dict[str, NDArray[Any]]
# A batch, and how many of its rows were skipped.
Received = tuple[Batch, int]


class Unfinished(NamedTuple):
    """Stands for `pixels * scale + offset`, each step rounded to float32, and then to `dtype`."""

    pixels: Any
    scale: Any
    offset: Any
    dtype: str


@dataclasses.dataclass(frozen=True)
class Form:
    """How batches are handed over. The default is NumPy arrays."""

    #: If false, images that travel as uint8 stay `Unfinished`.
    finish: bool = True
    bfloat16_as_bits: bool = False
    #: Makes the array of a shape and type that a field is received into, in place of `ArrayMemory`.
    allocate: Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]] | None = None


def _dtype(tensor: Message, form: Form) -> np.dtype[Any]:
    name = _schema.DTYPE_NAMES[tensor.dtype]
    if name == "string":
        return np.dtype(f"S{tensor.text_bytes}")
    if name == "bfloat16":
        if form.bfloat16_as_bits:
            return BFLOAT16_BITS
        try:
            importlib.import_module("ml_dtypes")  # Teaches NumPy the name.
        except ImportError:
            raise LadleError("NumPy has no bfloat16 by itself; install ml_dtypes") from None
    return np.dtype(name)


def _unfinished(tensor: Message, pixels: NDArray[np.uint8]) -> Unfinished:
    shape = (-1,) + (1,) * (pixels.ndim - 1 - tensor.finish.channel_axis)
    scale, offset = (
        np.array(each, np.float32).reshape(shape)
        for each in (tensor.finish.scale, tensor.finish.offset)
    )
    return Unfinished(pixels, scale, offset, _schema.DTYPE_NAMES[tensor.dtype])


class BatchReader:
    """Reads the batches of one stream."""

    def __init__(
        self,
        messages: Iterator[bytes],
        memory: ArrayMemory,
        form: Form,
        borrower: Borrower | None = None,
    ) -> None:
        self._payloads = Payloads(messages, borrower)
        self._memory = memory
        self._form = form
        self._finishers: dict[str, tuple[tuple[int, ...], Finisher]] = {}

    def header(self) -> Message:
        """Waits for the next batch, which must then be read or skipped."""
        return self._payloads.header()

    def read(self, header: Message) -> Received:
        batch: dict[str, Any] = {each.name: self._read_tensor(each) for each in header.tensors}
        self._payloads.end()
        return batch, header.skipped_rows

    def skip(self, header: Message) -> None:
        for size in filter(None, (tensor.chunked_bytes for tensor in header.tensors)):
            for _ in self._payloads.pieces(size):
                pass
        self._payloads.end()

    def _read_tensor(self, tensor: Message) -> NDArray[Any] | Unfinished:
        is_compact = tensor.HasField("finish")
        leave = is_compact and not self._form.finish
        dtype = np.dtype(np.uint8) if leave else _dtype(tensor, self._form)
        if not tensor.chunked_bytes:
            return np.fromiter(tensor.values, dtype, len(tensor.values)).reshape(tensor.shape)
        if is_compact and not leave:
            return self._read_and_finish(tensor, dtype)
        result = self._read_as_it_is(tensor, dtype)
        if leave:
            return _unfinished(tensor, result)
        return np.char.decode(result, "utf-8", "surrogateescape") if tensor.text_bytes else result

    def _read_as_it_is(self, tensor: Message, dtype: np.dtype[Any]) -> NDArray[Any]:
        lent = None if self._form.allocate else self._payloads.keep(tensor.chunked_bytes)
        if lent is not None:
            return lent.view(dtype).reshape(tensor.shape)
        result = self._new_array(tensor, dtype)
        flat = result.reshape(-1).view(np.uint8)
        for offset, piece in self._payloads.pieces(tensor.chunked_bytes):
            flat[offset : offset + piece.size] = piece
        return result

    def _read_and_finish(self, tensor: Message, dtype: np.dtype[Any]) -> NDArray[Any]:
        # Under `pad_batch`, the shape differs from batch to batch.
        shape, finisher = self._finishers.get(tensor.name, (None, None))
        if finisher is None or shape != tuple(tensor.shape):
            finisher = Finisher(tensor)
            self._finishers[tensor.name] = tuple(tensor.shape), finisher
        result = self._new_array(tensor, dtype)
        for offset, piece in self._payloads.pieces(tensor.chunked_bytes):
            finisher.finish(piece, offset, result.reshape(-1))
        return result

    def _new_array(self, tensor: Message, dtype: np.dtype[Any]) -> NDArray[Any]:
        if self._form.allocate is None:
            return self._memory.array(tensor.name, tuple(tensor.shape), dtype)
        return self._form.allocate(tuple(tensor.shape), dtype)
