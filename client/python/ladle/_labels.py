"""Sends a teacher's predictions to the server."""

import contextlib
import copy
import math
import os
import queue
import threading
import time
import weakref
from collections.abc import Collection, Iterable
from concurrent.futures import Future
from typing import Any

import grpc

from ladle import _predictions, _schema
from ladle._addresses import Replica
from ladle._errors import ConfigError, LadleError, MismatchError, UnavailableError
from ladle._fan_out import Attempt, HedgedCall
from ladle._forks import breaking_forks
from ladle._health import HealthCheck
from ladle._replicas import Replicas
from ladle._schema import Message

# A writer has its rows stored before this many of its adds, or bytes of them, are only held.
MAX_HELD_ADDS = 256
_MAX_HELD_BYTES = 32 << 20
# A larger request, which only a large mask makes, travels in parts.
_MAX_MESSAGE_BYTES = _predictions.REQUEST_BYTES + 1000
_PART_BYTES = 1 << 19
# Rows that have had no answer for this long go to another replica too.
_PATIENCE_SECONDS = 3.0


def make_opening(**fields: Any) -> Message:
    # In the message, 0 would mean the default.
    for name in ("top_k", "num_classes"):
        if fields.get(name) is not None and fields[name] < 1:
            raise ConfigError(f"{name} is {fields[name]}; it must be at least 1")
    return _schema.WriteLabelsRequest.Opening(**fields)


class _Conversation:
    """One call of WriteLabels, with a thread that waits for its answers."""

    def __init__(self, replica: Replica, channel: grpc.Channel, opening: Message) -> None:
        self.replica = replica
        self.channel = channel
        self._forks = breaking_forks()
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._awaited: queue.SimpleQueue[Future[bytes] | None] = queue.SimpleQueue()
        method = channel.stream_stream("/ladle.v1.LabelStore/WriteLabels")
        self.call = method(iter(self._requests.get, None))
        # Messages merge when they are joined, so the opening can lead any request.
        self._lead: bytes = _schema.WriteLabelsRequest(opening=opening).SerializeToString()
        threading.Thread(target=self._listen, name="ladle-labels", daemon=True).start()

    def is_open(self) -> bool:
        return not self.call.done() and self._forks == breaking_forks()

    def ask(self, request: bytes) -> Future[bytes]:
        answer: Future[bytes] = Future()
        if len(request) > _MAX_MESSAGE_BYTES:
            for start in range(0, len(request), _PART_BYTES):
                part = _schema.WriteLabelsRequest(part=request[start : start + _PART_BYTES])
                self._requests.put(self._lead + part.SerializeToString())
                self._lead = b""
            request = b""
        self._requests.put(self._lead + request)
        self._awaited.put(answer)
        self._lead = b""
        return answer

    def close(self) -> None:
        """Leaves gRPC to the thread, as the garbage collector may call this, even after a fork."""
        self._requests.put(None)
        self._awaited.put(None)

    def _listen(self) -> None:
        with self.channel:
            for answer in iter(self._awaited.get, None):
                try:
                    answer.set_result(next(self.call))
                except StopIteration:
                    answer.set_exception(LadleError("the server ended the stream early"))
                except grpc.RpcError as failure:
                    answer.set_exception(failure)
                # Its callbacks lead to the writer, which could then never be collected.
                del answer


class LabelWriter:
    """One rank's part of a label version, from `Client.write_labels`. Not thread-safe.

    Leaving its `with` block closes the part, unless by an exception: then a new writer may go on.

    The server checks each request at once, but holds the rows in memory to store many together.
    The writer keeps a request until its rows are stored, and sends it again on any new stream.
    """

    def __init__(self, replicas: Replicas, opening: Message) -> None:
        self._replicas = replicas
        self._opening = opening
        self._conversation: _Conversation | None = None
        self._closed: dict[str, Any] | None = None
        self._held: list[bytes] = []
        self._held_bytes = self._adds_while_held = 0
        self._last_added = -math.inf
        self._process = os.getpid()
        # The hash of the records that the server counts by `index`. And the plans that this process
        # has had batches of since, by the hash of their records: evaluations, and training.
        self._records = ""
        self._evaluated: dict[str, Message] = {}
        self._trained_on: dict[str, Message] = {}
        # A thread that saves a checkpoint may flush while another adds.
        self._lock = threading.RLock()
        # A mistake shows now, and not after the first batch has been scored.
        self._ask(b"")
        _writers.add(self)

    def __repr__(self) -> str:
        part = self._opening
        return (
            f"<ladle.LabelWriter: version {part.version} of {part.dataset}, rank {part.rank} of "
            f"{part.world_size}, {'open' if self._closed is None else 'closed'}>"
        )

    def add(self, index: Any, probabilities: Any, classes: Any = None) -> None:
        """Adds predictions. They are stored by the next `state_dict()` of the scoring loader.

        Args:
            index: The batch's `index`. Rows with -1, which are padding, are ignored.
            probabilities: `[rows, num_classes]`, after softmax. Or those of `classes` alone; the
                two may also come as one tuple, as from `torch.topk` or `jax.lax.top_k`.
            classes: `[rows, k]`, or `[rows]` for one class each.
        """
        self._add(_predictions.requests(index, probabilities, classes, self._opening.top_k))

    def _add(self, requests: Iterable[bytes]) -> None:
        if self._closed is not None:
            raise ConfigError("this part of the version is closed")
        self._check_same_records()
        hold = _schema.WriteLabelsRequest(hold=True).SerializeToString()
        with self._lock:
            self._last_added = time.monotonic()
            if self._opening.world_size > 1:
                _last_added_by_a_rank[self._opening.dataset] = self._last_added
            for rows in requests:
                request = hold + rows
                if self._ask(request).earlier_are_stored:
                    self._forget_held()
                self._held.append(request)
                self._held_bytes += len(request)
                if self._held_bytes >= _MAX_HELD_BYTES:
                    self.flush()
            # An add without rows counts too, as it stands for a step of the scoring loader.
            self._adds_while_held += bool(self._held)
            if self._adds_while_held >= MAX_HELD_ADDS:
                self.flush()

    def flush(self) -> None:
        """Returns once all that was added would survive a crash of either side."""
        with self._lock:
            if self._held:
                self._ask(b"")
                self._forget_held()

    def close(self) -> dict[str, Any]:
        """Ends this rank's part, and returns the version's entry as `Client.list_labels` would.

        The last rank to close publishes the version. The others do not wait for it.
        """
        if self._closed is None:
            request = _schema.WriteLabelsRequest(close=True).SerializeToString()
            # Publishing may take minutes, and a second replica would only do it all again.
            with self._lock:
                self._closed = _schema.as_dict(self._ask(request, patience=math.inf).version)
                self._forget_held()
                self._disconnect()
        return self._closed

    def __enter__(self) -> "LabelWriter":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        elif not issubclass(kind, UnavailableError):
            with contextlib.suppress(LadleError):
                self.flush()
        self._disconnect()

    def __del__(self) -> None:
        self._disconnect()
        if self._held:
            _dropped.append(self)

    def _check_same_records(self) -> None:
        """Bare indices do not say where they are from, so this goes by what has been read."""
        read = self._evaluated or self._trained_on
        if not read or self._records in ("", *read) or self._opening.HasField("plan"):
            return
        for plan in list(read.values()):
            if self._own_hash_of(plan) == self._records:
                read[self._records] = plan
                return
        raise MismatchError(
            f"dataset {self._opening.dataset!r} has changed, so the loader's `index` means "
            "other records than this writer's; open a new loader, and use its write_labels()"
        )

    def _own_hash_of(self, plan: Message) -> str | None:
        """The server's hash of the plan's records. A resumed run keeps that of their old place."""
        # Opening with such a plan would give the version a base.
        if not self._opening.base and any(each.unscored_in for each in plan.pipeline.sources):
            return None
        opening = copy.deepcopy(self._opening)
        opening.plan.CopyFrom(plan)
        try:
            twin = LabelWriter(self._replicas, opening)
        except (ConfigError, MismatchError):
            return None
        twin._disconnect()
        return twin._records

    def _forget_held(self) -> None:
        self._held, self._held_bytes, self._adds_while_held = [], 0, 0

    def _ask(self, request: bytes, patience: float = _PATIENCE_SECONDS) -> Message:
        if self._conversation is not None:
            self._replicas.favourite = self._conversation.replica
        call = HedgedCall(self._replicas, lambda replica: self._send(replica, request), patience)
        answer = _schema.WriteLabelsResponse.FromString(call.first_answer())
        self._opening.draft, self._records = answer.draft, answer.records_hash
        return answer

    def _send(self, replica: Replica, request: bytes) -> Attempt:
        kept = self._conversation
        if kept is not None and kept.replica is replica and kept.is_open():
            conversation, self._conversation = kept, None
        else:
            conversation = _Conversation(replica, self._replicas.connect(replica), self._opening)
            # If one of these is refused the stream ends, so only the last answer matters.
            for held in self._held:
                conversation.ask(held)

        def end(answered: bool) -> None:
            if answered:
                self._disconnect()
                self._conversation = conversation
            else:
                conversation.call.cancel()
                conversation.close()

        return Attempt(
            conversation.ask(request), HealthCheck(conversation.channel, len(request)), end
        )

    def _disconnect(self) -> None:
        if self._conversation is not None:
            self._conversation.close()
            self._conversation = None


_writers: "weakref.WeakSet[LabelWriter]" = weakref.WeakSet()
# Writers that nobody else refers to, kept for their rows, which may not have been stored.
_dropped: list[LabelWriter] = []
# By dataset, for writers that are one of several ranks. The others may outlast this process's.
_last_added_by_a_rank: dict[str, float] = {}


def note_batch_read(plan: Message) -> None:
    """Tells this process's writers which records a loader has just given a batch of."""
    for writer in list(_writers) if _writers else ():
        read = writer._trained_on if plan.pipeline.is_training else writer._evaluated
        for source, data in zip(plan.pipeline.sources, plan.data, strict=False):
            if source.dataset == writer._opening.dataset and data.records_hash:
                read[data.records_hash] = plan


def flush_writers(datasets: Collection[str], since: float) -> bool:
    """Flushes this process's writers that have added labels of these datasets since a time.

    Returns whether any of them is one of several ranks, the others of which may still hold rows.
    """
    for writer in {*_writers, *_dropped}:
        is_ours = writer._process == os.getpid() and writer._opening.dataset in datasets
        if is_ours and writer._last_added >= since:
            writer.flush()
            with contextlib.suppress(ValueError):
                _dropped.remove(writer)
                writer._disconnect()
    return any(_last_added_by_a_rank.get(name, -math.inf) >= since for name in datasets)
