"""Gives batches memory that earlier ones have finished with."""

import collections
import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SPARES_KEPT = 2
# TensorFlow and JAX take an array that is aligned so without copying it.
_ALIGNMENT = 64
_LARGE_BLOCK_BYTES = 30 << 20


class ArrayMemory:
    """Fresh memory costs the kernel as much to clear as it costs us to fill.

    A buffer is reused only once the array on it, and every view of that array, is gone. So the
    caller owns what it gets, as with any other array. Thread-safe.
    """

    def __init__(self) -> None:
        # Once a block this large has been freed, glibc keeps smaller ones for reuse (see
        # M_MMAP_THRESHOLD in mallopt(3)). Until then each of gRPC's messages gets fresh pages.
        np.empty(_LARGE_BLOCK_BYTES, np.uint8)
        self._spares: dict[str, collections.deque[memoryview]] = collections.defaultdict(
            lambda: collections.deque(maxlen=_SPARES_KEPT)
        )

    def array(self, field: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        size = math.prod(shape) * dtype.itemsize
        spares = self._spares[field]
        try:
            buffer = spares.pop()
        except IndexError:
            buffer = None
        # Under `pad_batch` the size differs from batch to batch, and a larger buffer will do.
        if buffer is None or len(buffer) < size:
            block = np.empty(size + _ALIGNMENT, np.uint8)
            buffer = block[-block.ctypes.data % _ALIGNMENT :][:size].data
        # Behind a memoryview, this is the array that all later views name as their base.
        lease = np.frombuffer(buffer, np.uint8, size)
        finalizer = weakref.finalize(lease, _give_back, weakref.ref(spares), buffer)
        finalizer.atexit = False  # type: ignore[misc]  # Exit handlers may still read the array.
        return lease.view(dtype).reshape(shape)


def _give_back(spares: "weakref.ref[collections.deque[memoryview]]", buffer: memoryview) -> None:
    if (alive := spares()) is not None:
        alive.append(buffer)
