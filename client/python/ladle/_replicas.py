"""Connections to servers, and what to do when one does not answer."""

import itertools
import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import grpc

from ladle._errors import ConfigError, LadleError, UnavailableError, from_rpc_error

T = TypeVar("T")

DEFAULT_TIMEOUT_SECONDS = 300.0
_QUIET_SECONDS = 2.0
_CHANNEL_OPTIONS = [
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    # A proxy set for downloads would break, or throttle, traffic within the cluster.
    ("grpc.enable_http_proxy", 0),
    # A shared connection would bring along its reconnection delay.
    ("grpc.use_local_subchannel_pool", 1),
]

_log = logging.getLogger("ladle")
_first_connecting_process: int | None = None


def check_not_forked() -> None:
    """gRPC hangs or crashes in the fork of a process that has used it."""
    global _first_connecting_process
    _first_connecting_process = _first_connecting_process or os.getpid()
    if _first_connecting_process != os.getpid():
        raise LadleError(
            "this process was forked after Ladle had connected, which gRPC does not survive; "
            "use num_workers=0 (the loader prefetches by itself) or the 'spawn' start method"
        )


class Replicas:
    """Addresses of servers with the same data, of which one is used at a time."""

    def __init__(self, addresses: str | Sequence[str], timeout: float) -> None:
        self._addresses = [addresses] if isinstance(addresses, str) else list(addresses)
        if not self._addresses:
            raise ConfigError("no address was given")
        self._current = 0
        self.timeout = timeout

    def call(
        self,
        attempt: Callable[[grpc.Channel], T],
        progress: Callable[[], object] = lambda: None,
        stop: threading.Event | None = None,
    ) -> T:
        """Runs `attempt` on one server after another until it ends for a reason of its own.

        The timeout starts again whenever `progress` gives a new value.
        """
        check_not_forked()
        stop = stop or threading.Event()
        outage = None
        while True:
            address = self._addresses[self._current]
            with grpc.insecure_channel(address, _CHANNEL_OPTIONS) as channel:
                try:
                    return attempt(channel)
                except grpc.RpcError as failure:
                    error = from_rpc_error(failure)
            if stop.is_set() or not isinstance(error, UnavailableError):
                raise error
            if outage is None or outage.progress != progress():
                outage = _Outage(progress(), self._addresses, self.timeout)
            stop.wait(outage.next_delay(error))
            self._current = (self._current + 1) % len(self._addresses)


class _Outage:
    """A run of failures with no progress between them."""

    def __init__(self, progress: object, addresses: Sequence[str], timeout: float) -> None:
        self.progress = progress
        self._addresses = addresses
        self._timeout = timeout
        self._start = time.monotonic()
        self._failures = itertools.count(1)
        self._announced = False

    def next_delay(self, error: UnavailableError) -> float:
        """Seconds to wait before the next attempt. Raises once the time is up."""
        rounds, untried = divmod(next(self._failures), len(self._addresses))
        if untried:
            return 0
        servers = ", ".join(self._addresses)
        waited = time.monotonic() - self._start
        if waited >= self._timeout:
            raise UnavailableError(f"no answer from {servers} in {self._timeout:g} s: {error}")
        if waited >= _QUIET_SECONDS and not self._announced:
            self._announced = True
            _log.warning("waiting up to %g s for %s: %s", self._timeout, servers, error)
        return min(0.02 * rounds, 1.0, self._timeout - waited)
