"""Receives batches in the background."""

import atexit
import queue
import threading
import weakref

import grpc

from ladle import _schema
from ladle._replicas import Replicas
from ladle._schema import Message
from ladle._tensors import BatchReader, Received

# Waits are this short so that Ctrl-C is noticed on every platform.
_POLL_SECONDS = 0.1

_running: "weakref.WeakSet[Prefetcher]" = weakref.WeakSet()


class Prefetcher:
    """A thread that receives steps from `start` up to `end`, at most `window` ahead of the reader.

    The server sends only the steps asked for, so the window alone bounds the memory.
    """

    def __init__(
        self, replicas: Replicas, opening: Message, start: int, end: int | None, window: int
    ) -> None:
        self._replicas = replicas
        self._opening = opening
        self._end = end
        self._window = window
        self._results: queue.SimpleQueue[Received | BaseException] = queue.SimpleQueue()
        self._stop = threading.Event()
        self._received = start

        self._lock = threading.Lock()
        self._asked_until = start + 1 + window
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._call: grpc.Future | None = None

        self._thread = threading.Thread(target=self._run, name="ladle-prefetch", daemon=True)
        self._thread.start()
        _running.add(self)

    def take(self, step: int) -> Received:
        """The batch of `step`, which must follow the one taken last."""
        self._ask_until(step + 1 + self._window)
        while True:
            try:
                result = self._results.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if isinstance(result, BaseException):
                raise result
            return result

    def close(self) -> None:
        with self._lock:
            self._stop.set()
            if self._call is not None:
                self._call.cancel()
        # The garbage collector may close a loader from any thread, this one included.
        if threading.current_thread() is not self._thread:
            self._thread.join(timeout=1)

    def _ask_until(self, limit: int) -> None:
        with self._lock:
            count = limit - self._asked_until
            # A request costs about as much as a small batch, so several steps share one.
            if count >= max(1, self._window // 4):
                request = _schema.StreamBatchesRequest(
                    start_step=self._asked_until, num_steps=count
                )
                self._requests.put(request.SerializeToString())
                self._asked_until = limit

    def _run(self) -> None:
        try:
            self._replicas.call(self._receive, lambda: self._received, self._stop)
        except BaseException as error:
            self._results.put(error)

    def _receive(self, channel: grpc.Channel) -> None:
        requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        with self._lock:
            if self._stop.is_set():
                return
            first = _schema.StreamBatchesRequest(
                start_step=self._received, num_steps=max(1, self._asked_until - self._received)
            )
            self._asked_until = self._received + first.num_steps
            first.MergeFrom(self._opening)
            requests.put(first.SerializeToString())
            self._requests = requests
            stream = channel.stream_stream("/ladle.v1.Ladle/StreamBatches")
            self._call = call = stream(iter(requests.get, None))
        try:
            reader = BatchReader(call)
            while self._end is None or self._received < self._end:
                self._results.put(reader.read(self._received))
                self._received += 1
        finally:
            requests.put(None)


@atexit.register
def _close_all() -> None:
    """A thread that is inside gRPC when the interpreter ends can crash it."""
    for prefetcher in list(_running):
        prefetcher.close()
