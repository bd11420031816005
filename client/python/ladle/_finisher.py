"""Finishes compact images on the host."""

import math
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ladle._schema import Message

# Stands in for bfloat16, for a framework that needs only the bits.
BFLOAT16_BITS = np.dtype([("bfloat16", np.uint16)])

# Elements finished at a time: the multiply's result is still in the CPU's cache for the add.
_BLOCK_ELEMENTS = 64 * 1024
# Fewer than this in one NumPy call, and the call costs more than its work.
_FEWEST_ELEMENTS = 16 * 1024
# Each NumPy call gives up the interpreter's lock. A block that takes this long has waited for a
# busy thread to give it back, so for a while the work is done in a few calls of this many elements.
_HELD_UP_SECONDS = 0.004
_SWEEPING_SECONDS = 0.5
_SWEEP_ELEMENTS = 16 << 20


def _round_to_bfloat16(values: NDArray[np.float32], target: NDArray[Any]) -> None:
    """To nearest, ties to even. Overwrites `values`, which must hold no NaN."""
    bits = values.view(np.uint32)
    bits += (bits >> 16) & 1
    bits += 0x7FFF
    bits >>= 16
    target.view(np.uint16)[:] = bits


class Finisher:
    """Applies one tensor's per-channel scale and offset, as the server would have."""

    def __init__(self, tensor: Message) -> None:
        shape = tuple(tensor.shape)
        axis = tensor.finish.channel_axis
        # Neighbouring elements of one channel: a whole plane in CHW, one in HWC.
        self._run = math.prod(shape[axis + 1 :])
        self._period = self._run * shape[axis]
        self._constants = np.array([tensor.finish.scale, tensor.finish.offset], np.float32)
        self._by_plane = self._run >= _FEWEST_ELEMENTS
        if not self._by_plane:
            # NumPy is fast only on long rows, so the constants are laid out as the pixels are.
            periods = _BLOCK_ELEMENTS // self._period + 2
            self._constants = np.tile(np.repeat(self._constants, self._run, axis=1), periods)
        self._scratch = np.empty(_BLOCK_ELEMENTS, np.float32)
        self._sweep_until = -math.inf

    def finish(self, pixels: NDArray[np.uint8], offset: int, result: NDArray[Any]) -> None:
        """Writes to `result`, which is flat, from `offset` on."""
        began, held_up = time.monotonic(), 0
        while pixels.size:
            phase = offset % self._period
            is_sweep = began < self._sweep_until
            shape, constants = (self._sweep if is_sweep else self._block)(phase, pixels.size)
            count = math.prod(shape)
            self._apply(pixels[:count], shape, constants, result[offset : offset + count])
            pixels = pixels[count:]
            offset += count
            began, before = time.monotonic(), began
            # Once may be the system's scheduler.
            held_up += not is_sweep and began - before > _HELD_UP_SECONDS
            if held_up == 2:
                self._sweep_until, held_up = began + _SWEEPING_SECONDS, 0

    def _block(self, phase: int, size: int) -> tuple[tuple[int, ...], NDArray[np.float32]]:
        """The shape of the next elements to finish, and their scale and offset."""
        count = min(size, _BLOCK_ELEMENTS)
        if self._by_plane:
            return self._rest_of_plane(phase, count)
        return (count,), self._constants[:, phase : phase + count]

    def _sweep(self, phase: int, size: int) -> tuple[tuple[int, ...], NDArray[np.float32]]:
        """As `_block`, with as many elements as one call can take."""
        size = min(size, _SWEEP_ELEMENTS)
        if self._by_plane:
            if phase or size < self._period:
                return self._rest_of_plane(phase, size)
            shape = size // self._period, self._period // self._run, self._run
            return shape, self._constants[:, :, np.newaxis]
        row = min(size, _BLOCK_ELEMENTS // self._period * self._period or self._period)
        return (size // row, row), self._constants[:, phase : phase + row]

    def _rest_of_plane(self, phase: int, most: int) -> tuple[tuple[int], NDArray[np.float32]]:
        return (min(most, self._run - phase % self._run),), self._constants[:, phase // self._run]

    def _apply(
        self,
        pixels: NDArray[np.uint8],
        shape: tuple[int, ...],
        constants: NDArray[np.float32],
        target: NDArray[Any],
    ) -> None:
        if target.dtype != np.float32 and self._scratch.size < target.size:
            self._scratch = np.empty(target.size, np.float32)
        values = target if target.dtype == np.float32 else self._scratch[: target.size]
        values[:] = pixels
        shaped = values.reshape(shape)
        shaped *= constants[0]
        shaped += constants[1]
        if target.dtype == BFLOAT16_BITS:
            _round_to_bfloat16(values, target)
        elif values is not target:
            target[:] = values
