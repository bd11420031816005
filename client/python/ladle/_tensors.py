"""Turns a batch's messages into NumPy arrays."""

import importlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ladle import _schema
from ladle._errors import LadleError
from ladle._schema import Message

Batch = dict[str, NDArray[Any]]

_CHUNK_TAG = 0x12
# Elements finished at a time: the multiply's result is still in the CPU's cache for the add.
_BLOCK_ELEMENTS = 96 * 1024


def _dtype(tensor: Message) -> np.dtype[Any]:
    name = _schema.DTYPE_NAMES[tensor.dtype]
    if name == "string":
        return np.dtype(f"S{tensor.text_bytes}")
    if name == "bfloat16":
        try:
            importlib.import_module("ml_dtypes")  # Teaches NumPy the name.
        except ImportError:
            raise LadleError("NumPy has no bfloat16 by itself; install ml_dtypes") from None
    return np.dtype(name)


def _next_message(messages: Iterator[bytes]) -> bytes:
    message = next(messages, None)
    if message is None:
        raise LadleError("the server ended the stream early")
    return message


def _receive_into(destination: NDArray[np.uint8], messages: Iterator[bytes]) -> None:
    """Finds each chunk by its tag and length, since parsing it would copy it twice more."""
    filled = 0
    while filled < destination.size:
        message = _next_message(messages)
        start = 2
        while message[start - 1] & 0x80:
            start += 1
        end = filled + len(message) - start
        if message[0] != _CHUNK_TAG or end > destination.size:
            raise LadleError("the server sent a chunk that does not fit its batch")
        destination[filled:end] = np.frombuffer(message, np.uint8, offset=start)
        filled = end


class _Finisher:
    """Applies one tensor's per-channel scale and offset, as the server would have."""

    def __init__(self, tensor: Message) -> None:
        shape = tuple(tensor.shape)
        axis = tensor.finish.channel_axis
        # NumPy is fast only on long rows, so the constants are laid out as the pixels are.
        run = math.prod(shape[axis + 1 :])
        periods = max(1, _BLOCK_ELEMENTS // (run * shape[axis]))
        self._scale, self._offset = (
            np.tile(np.repeat(np.array(values, np.float32), run), periods)
            for values in (tensor.finish.scale, tensor.finish.offset)
        )
        self._scratch = np.empty_like(self._scale)
        self.pixels = np.empty(tensor.chunked_bytes, np.uint8)

    def finish_into(self, result: NDArray[Any]) -> None:
        block = self._scale.size
        for start in range(0, result.size, block):
            target = result[start : start + block]
            count = target.size
            values = self._scratch[:count]
            values[:] = self.pixels[start : start + block]
            values *= self._scale[:count]
            np.add(values, self._offset[:count], out=target, casting="unsafe")


class BatchReader:
    """Reads the batches of one stream."""

    def __init__(self, messages: Iterator[bytes]) -> None:
        self._messages = messages
        self._finishers: dict[str, _Finisher] = {}

    def read(self, step: int) -> Batch:
        first = _schema.StreamBatchesResponse.FromString(_next_message(self._messages))
        if not first.HasField("header") or first.header.step != step:
            raise LadleError(f"the server sent something other than the header of step {step}")
        return {tensor.name: self._read_tensor(tensor) for tensor in first.header.tensors}

    def _read_tensor(self, tensor: Message) -> NDArray[Any]:
        dtype = _dtype(tensor)
        if not tensor.chunked_bytes:
            return np.fromiter(tensor.values, dtype, len(tensor.values)).reshape(tensor.shape)
        result = np.empty(tuple(tensor.shape), dtype)
        flat = result.reshape(-1)
        if tensor.HasField("finish"):
            if tensor.name not in self._finishers:
                self._finishers[tensor.name] = _Finisher(tensor)
            finisher = self._finishers[tensor.name]
            _receive_into(finisher.pixels, self._messages)
            finisher.finish_into(flat)
        else:
            _receive_into(flat.view(np.uint8), self._messages)
        return result.astype(str) if tensor.text_bytes else result
