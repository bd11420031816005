"""Finds each batch's header and the bytes of its tensors, in a stream's messages or in a loan."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ladle import _schema
from ladle._borrower import Borrower
from ladle._errors import LadleError
from ladle._schema import Message

Bytes = NDArray[np.uint8]

_HEADER_TAG = 0x0A
_CHUNK_TAG = 0x12
# A tensor stays in lent memory only if it is at least one part in this many of it. Otherwise a
# trainer that collects labels would be holding on to all their images.
_PARTS_OF_A_LOAN = 32
_NOTHING: Bytes = np.empty(0, np.uint8)


def _extent(message: bytes, tag_at: int) -> tuple[int, int]:
    """Where the content of a field starts and ends."""
    start, length, shift = tag_at + 1, 0, 0
    for byte in message[start : start + 5]:
        length |= (byte & 0x7F) << shift
        start, shift = start + 1, shift + 7
        if byte < 0x80:
            break
    return start, start + length


def _split(message: bytes) -> tuple[bytes, Bytes]:
    """A message without its chunk, and the chunk, which parsing would copy twice more."""
    tag_at = _extent(message, 0)[1] if message[:1] == bytes([_HEADER_TAG]) else 0
    if message[tag_at : tag_at + 1] != bytes([_CHUNK_TAG]):
        return message, _NOTHING
    start, end = _extent(message, tag_at)
    return message[:tag_at], np.frombuffer(message, np.uint8)[start:end]


class Payloads:
    """For each batch, call `header`, then `pieces` or `keep` for each chunked tensor, and `end`."""

    def __init__(self, messages: Iterator[bytes], borrower: Borrower | None) -> None:
        self._messages = messages
        self._borrower = borrower
        # What is left of the latest chunk, or else the batch's loan and its remaining offsets.
        self._chunk = _NOTHING
        self._lease: Bytes | None = None
        self._offsets: list[int] = []

    def header(self) -> Message:
        first = _schema.StreamBatchesResponse.FromString(self._next_message())
        if not first.HasField("header"):
            raise LadleError("the server sent a chunk in place of a header")
        if first.HasField("loan"):
            if self._borrower is None:
                raise LadleError("the server sent a loan that nobody asked for")
            self._lease = self._borrower.borrow(first.loan)
            self._offsets = list(first.loan.offsets)
        return first.header

    def keep(self, size: int) -> Bytes | None:
        """The next tensor's bytes, if the trainer may have them where they are."""
        if self._lease is None or self._borrower is None or not self._borrower.may_keep:
            return None
        return (
            self._lent(self._lease, size) if size >= self._lease.size // _PARTS_OF_A_LOAN else None
        )

    def pieces(self, size: int) -> Iterator[tuple[int, Bytes]]:
        """The offset and bytes of each piece of the next tensor."""
        if self._lease is not None:
            yield 0, self._lent(self._lease, size)
            return
        offset = 0
        while offset < size:
            if not self._chunk.size and self._next_message():
                raise LadleError("the server sent a header in place of a chunk")
            piece, self._chunk = self._chunk[: size - offset], self._chunk[size - offset :]
            yield offset, piece
            offset += piece.size

    def end(self) -> None:
        if self._chunk.size:
            raise LadleError("the server sent a chunk that does not fit its batch")
        self._chunk, self._lease = _NOTHING, None

    def _lent(self, lease: Bytes, size: int) -> Bytes:
        start = self._offsets.pop(0) if self._offsets else -1
        if not 0 <= start <= lease.size - size:
            raise LadleError("the server sent a loan that does not fit its batch")
        return lease[start : start + size]

    def _next_message(self) -> bytes:
        """Keeps the message's chunk, and gives the rest."""
        self._chunk = _NOTHING
        message = next(self._messages, None)
        if message is None:
            raise LadleError("the server ended the stream early")
        rest, self._chunk = _split(message)
        return rest
