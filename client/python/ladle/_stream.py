"""One call of StreamBatches."""

import itertools
import queue
import time
from collections.abc import Iterator, Sequence

import grpc

from ladle import _schema
from ladle._schema import Message

_PING_PERIOD_SECONDS = 1.0


class Stream:
    """One thread reads it while others ask for steps; only reading and closing block."""

    def __init__(self, channel: grpc.Channel, opening: Message) -> None:
        self._channel = channel
        self._opening: Message | None = opening
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        method = channel.stream_stream("/ladle.v1.Ladle/StreamBatches")
        self._call = method(iter(self._requests.get, None))
        self._heard_at = time.monotonic()
        self._ping: grpc.Future | None = None
        self._pinged_at = 0.0

    def messages(self) -> Iterator[bytes]:
        for message in self._call:
            self._heard_at = time.monotonic()
            yield message

    def ask(self, steps: Sequence[int]) -> None:
        for _, consecutive in itertools.groupby(enumerate(steps), lambda pair: pair[1] - pair[0]):
            run = [step for _, step in consecutive]
            request = _schema.StreamBatchesRequest(start_step=run[0], num_steps=len(run))
            if self._opening is not None:
                request.MergeFrom(self._opening)
                self._opening = None
            self._requests.put(request.SerializeToString())

    def is_frozen(self, now: float, patience: float) -> bool:
        """Call repeatedly while a batch is overdue. A server that is only slow answers pings."""
        if self._ping is None:
            if now - self._heard_at >= _PING_PERIOD_SECONDS:
                check = self._channel.unary_unary("/grpc.health.v1.Health/Check")
                self._ping, self._pinged_at = check.future(b"", timeout=patience), now
            return False
        if not self._ping.done():
            return False
        ping, self._ping = self._ping, None
        if ping.code() == grpc.StatusCode.DEADLINE_EXCEEDED and self._heard_at < self._pinged_at:
            return True
        self._heard_at = now
        return False

    def cancel(self) -> None:
        self._call.cancel()

    def close(self) -> None:
        self._requests.put(None)
        self._channel.close()
