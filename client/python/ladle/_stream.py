"""One call of StreamBatches."""

import itertools
import queue
import time
from collections.abc import Iterator, Sequence

import grpc

from ladle import _schema
from ladle._borrower import Borrower
from ladle._health import HealthCheck
from ladle._schema import Message

# Each message costs several turns at the interpreter's lock, and a busy thread makes each turn take
# 5 ms. Beyond this size, malloc would soon give each message fresh pages.
PACKED_CHUNK_BYTES = 16 << 20
# gRPC shows nothing of a message until it is whole, so only a link that carries a packed one in
# this time gets them. If it slows so much that pings go unheard, the next stream starts afresh.
_PACKED_CHUNK_SECONDS = 1.0


class Stream:
    """One thread reads it while others ask for steps; only reading and closing block."""

    def __init__(
        self, channel: grpc.Channel, opening: Message, borrower: Borrower | None = None
    ) -> None:
        self._channel = channel
        self._opening: Message | None = opening
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        method = channel.stream_stream("/ladle.v1.Ladle/StreamBatches")
        self._call = method(iter(self._requests.get, None))
        self.health = HealthCheck(channel)
        self.borrower = borrower
        self.is_packed = False

    def messages(self) -> Iterator[bytes]:
        for message in self._call:
            self.health.heard_at = time.monotonic()
            yield message
            # Otherwise it would be kept while the next is received.
            del message

    def ask(self, steps: Sequence[int]) -> None:
        for _, consecutive in itertools.groupby(enumerate(steps), lambda pair: pair[1] - pair[0]):
            run = [step for _, step in consecutive]
            request = _schema.StreamBatchesRequest(start_step=run[0], num_steps=len(run))
            if self._opening is not None:
                request.MergeFrom(self._opening)
                self._opening = None
                if self.borrower is None:
                    request.ClearField("shared_memory")
                else:
                    request.shared_memory.MergeFrom(self.borrower.offer)
            elif self.borrower is not None:
                request.returned_slots.extend(self.borrower.take_returned())
            self._requests.put(request.SerializeToString())

    def return_loans(self) -> None:
        """Returns the loans that have ended. `ask` does so too."""
        if self.borrower is not None and (slots := self.borrower.take_returned()):
            self._send(returned_slots=slots)

    def pack_if_quick(self, size: int, seconds: float) -> None:
        """Takes the time that a batch of this size needed after its header."""
        is_quick = seconds <= _PACKED_CHUNK_SECONDS * max(1, size / PACKED_CHUNK_BYTES)
        if is_quick and not self.is_packed:
            self.is_packed = True
            self._send(packed_chunk_bytes=PACKED_CHUNK_BYTES)

    def cancel(self) -> None:
        self._call.cancel()

    def close(self) -> None:
        self._requests.put(None)
        self._channel.close()
        if self.borrower is not None:
            self.borrower.close()

    def _send(self, **fields: object) -> None:
        self._requests.put(_schema.StreamBatchesRequest(**fields).SerializeToString())
