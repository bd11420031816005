"""Tells a frozen server from a slow one, which answers pings."""

import time

import grpc

from ladle._errors import UnavailableError

_PING_PERIOD_SECONDS = 1.0


class Pulse:
    def __init__(self, channel: grpc.Channel) -> None:
        #: Any message from the server is as good as an answer to a ping.
        self.heard_at = time.monotonic()
        self._channel = channel
        self._ping: grpc.Future | None = None
        self._pinged_at = 0.0

    def check(self, now: float, timeout: float) -> UnavailableError | None:
        """Call repeatedly while an answer is overdue. Gives an error once the server is frozen."""
        patience = min(max(timeout, 2), 10)
        if self._ping is None:
            if now - self.heard_at >= _PING_PERIOD_SECONDS:
                check = self._channel.unary_unary("/grpc.health.v1.Health/Check")
                self._ping, self._pinged_at = check.future(b"", timeout=patience), now
            return None
        if not self._ping.done():
            return None
        ping, self._ping = self._ping, None
        if ping.code() == grpc.StatusCode.DEADLINE_EXCEEDED and self.heard_at < self._pinged_at:
            return UnavailableError(f"it has been frozen for {patience:g} s")
        self.heard_at = now
        return None
