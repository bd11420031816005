"""Receives batches from all replicas in the background, and hands them over in order."""

import atexit
import math
import threading
import time
import weakref

import grpc

from ladle._addresses import Replica
from ladle._borrower import Borrower
from ladle._errors import LadleError, UnavailableError, has_trailer
from ladle._failures import QUIET_SECONDS, Reminder, is_refusal, log
from ladle._forks import is_forked
from ladle._memory import ArrayMemory
from ladle._replicas import Replicas
from ladle._schedule import Lane, Schedule, Verdict
from ladle._schema import Message
from ladle._stream import Stream
from ladle._tensors import BatchReader, Form, Received

# Waits are this short so that overdue steps, and Ctrl-C on every platform, are noticed.
_POLL_SECONDS = 0.05
# A warning about one replica is not repeated sooner.
_REPEAT_SECONDS = 600.0
# A trainer that holds more batches than this, besides the prefetched ones, gets copies.
_BATCHES_IN_USE = 5

_running: "weakref.WeakSet[Prefetcher]" = weakref.WeakSet()


class _Link(Lane):
    """A lane, with its stream if one is open."""

    def __init__(self, replica: Replica, lock: "threading.RLock") -> None:
        super().__init__(trusted=bool(replica.answers), label=replica.label)
        self.replica = replica
        self.stream: Stream | None = None
        # Cleared once the replica's memory could not be mapped, or a packed chunk was refused.
        self.may_share = self.may_pack = True
        self.may_go_on = threading.Condition(lock)
        # When each kind of warning was last given about the replica.
        self.announced_at = self.damaged_at = self.unchecked_at = -math.inf


class Prefetcher:
    """Receives steps from `start` up to `end`, at most `window` ahead of the reader.

    Each open stream has a thread. Time is watched only when a batch is wanted, so a
    trainer's pause counts against nothing.
    """

    def __init__(
        self,
        replicas: Replicas,
        opening: Message,
        start: int,
        end: int | None,
        window: int,
        form: Form,
        batch_bytes: int,
        stretch_steps: int,
    ) -> None:
        self._replicas = replicas
        self._opening = opening
        self._form = form
        self._batch_bytes = batch_bytes
        self._memory = ArrayMemory()
        self._most_held = window + _BATCHES_IN_USE
        # Re-entrant, as the garbage collector may close a loader from any thread at any time.
        self._lock = threading.RLock()
        self._news = threading.Condition(self._lock)
        self._schedule = Schedule(start, end, window, stretch_steps)
        self._has_stretches = stretch_steps > 0
        self._links: dict[Replica, _Link] = {}
        self._threads: list[threading.Thread] = []
        # Each step's batch, or the error that ends the run there.
        self._results: dict[int, Received | BaseException] = {}
        self._closed = False
        _running.add(self)

    def take(self, step: int) -> Received:
        """The batch of `step`, which must follow the one taken last."""
        with self._lock:
            if self._is_ready(step):
                self._dispatch()
            else:
                self._wait_for(step)
            result = self._results.pop(step)
            if isinstance(result, BaseException):
                raise result
            for link in self._links.values():
                if link.damaged_step is not None or link.unchecked_step is not None:
                    self._report_skips(link)
            self._schedule.take()
            self._release_held()
            return result

    def close(self) -> None:
        if is_forked():
            return
        with self._lock:
            self._closed = True
            for link in list(self._links.values()):
                self._drop_stream(link)
            self._results.clear()
        deadline = time.monotonic() + 1
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(timeout=max(0, deadline - time.monotonic()))

    def _is_ready(self, step: int) -> bool:
        return step in self._results and not self._schedule.in_doubt(step)

    def _wait_for(self, step: int) -> None:
        began = last = time.monotonic()
        waited, announced = 0.0, False
        stall = self._replicas.stall_timeout
        reminder = Reminder(stall)
        while not self._is_ready(step):
            if self._closed:
                raise LadleError("the loader was closed")
            out_of_time = waited >= self._replicas.timeout
            self._dispatch(began if out_of_time else None)
            if self._is_ready(step):
                return
            links = self._links.values()
            errors = {link.replica.label: e for link in links if (e := link.failures.error)}
            if self._schedule.all_refuse() or (out_of_time and not any(k.queue for k in links)):
                raise self._replicas.give_up(errors)
            # Replicas that are down are asked afresh again and again, so only `timeout` ends that.
            if waited >= stall and any(k.queue and last - k.since >= stall for k in links):
                raise self._replicas.stalled(f"deliver step {step}")
            remind = reminder.is_due(waited)
            if len(errors) == len(links) and (
                remind or (not announced and waited >= QUIET_SECONDS)
            ):
                announced = True
                self._replicas.announce_wait(errors)
            elif remind:
                self._replicas.announce_slowness(f"step {step}", waited)
            self._news.wait(_POLL_SECONDS)
            # A longer gap means that this process was suspended.
            now = time.monotonic()
            waited, last = waited + min(now - last, 1), now

    def _dispatch(self, failed_before: float | None = None) -> None:
        if self._closed:
            return
        now = time.monotonic()
        self._follow_replicas()
        for link in self._links.values():
            self._watch(link, now)
        for lane, steps in self._schedule.assign(now, failed_before):
            assert isinstance(lane, _Link)
            (lane.stream or self._open_stream(lane)).ask(steps)
        self._release_held()

    def _follow_replicas(self) -> None:
        current = self._replicas.current()
        if current == list(self._links):
            return
        links = {r: self._links.get(r) or _Link(r, self._lock) for r in current}
        for gone in self._links.keys() - links.keys():
            self._drop_stream(self._links[gone])
        self._links = links
        self._schedule.lanes = list(links.values())

    def _watch(self, link: _Link, now: float) -> None:
        suspect = link.stream if link.late else None
        if suspect:
            # It may be waiting for that very memory.
            suspect.return_loans()
        if suspect and (frozen := suspect.health.check(now, self._replicas.timeout)):
            self._fail(link, frozen)
        error = link.failures.error
        if error is None or now - link.announced_at < _REPEAT_SECONDS:
            return
        lasting = (
            is_refusal(error) or link.failures.last_at - link.failures.first_at > QUIET_SECONDS
        )
        if lasting and any(other.trusted and other.delivered for other in self._links.values()):
            link.announced_at = now
            log.warning("going on without %s for now: %s", link.replica.label, error)

    @staticmethod
    def _report_skips(link: _Link) -> None:
        now, start = time.monotonic(), "%s skipped rows of step %d%s"
        if link.damaged_step is not None and now - link.damaged_at >= _REPEAT_SECONDS:
            link.damaged_at = now
            finding = " that another replica could read, so its copy of the data is damaged"
            log.warning(start, link.replica.label, link.damaged_step, finding)
        if link.unchecked_step is not None and now - link.unchecked_at >= _REPEAT_SECONDS:
            link.unchecked_at = now
            finding = ", and no other replica could check them"
            log.warning(start, link.replica.label, link.unchecked_step, finding)
        link.damaged_step = link.unchecked_step = None

    def _release_held(self) -> None:
        for link in self._links.values():
            if link.held_since is not None and self._schedule.judge(link) is not Verdict.WAIT:
                link.may_go_on.notify()

    def _open_stream(self, link: _Link) -> Stream:
        # Without stretches, a lone replica is asked for nothing beyond the window.
        asks_beyond = self._has_stretches or len(self._links) > 1
        channel = self._replicas.connect(link.replica, fixed_buffer=asks_beyond)
        shares = link.may_share and self._opening.HasField("shared_memory")
        borrower = Borrower.listen(self._most_held) if shares else None
        link.stream = Stream(channel, self._opening, borrower)
        thread = threading.Thread(
            target=self._receive, args=(link, link.stream), name="ladle-prefetch", daemon=True
        )
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        return link.stream

    def _drop_stream(self, link: _Link) -> None:
        stream, link.stream = link.stream, None
        if stream is not None:
            stream.cancel()
            link.may_go_on.notify_all()

    def _fail(self, link: _Link, error: LadleError, *, fatal: bool = False) -> None:
        self._drop_stream(link)
        # The trainer still gets the batches before the step that failed.
        if fatal and link.queue:
            self._results[max(link.queue[0], self._schedule.next_step)] = error
        self._schedule.fail(link, error, time.monotonic())
        if link.failures.error is not None:
            link.replica.answers = is_refusal(error)

    def _receive(self, link: _Link, stream: Stream) -> None:
        try:
            reader = BatchReader(stream.messages(), self._memory, self._form, stream.borrower)
            while self._receive_batch(link, stream, reader):
                pass
        except BaseException as error:
            with self._lock:
                if link.stream is not stream:
                    return
                if stream.borrower is not None and stream.borrower.has_failed:
                    link.may_share = False
                if stream.is_packed and _is_too_large(error):
                    link.may_pack = False
                    self._fail(link, UnavailableError("a proxy has refused a large message"))
                elif isinstance(error, grpc.RpcError):
                    fatal = has_trailer(error, "ladle-fatal")
                    self._fail(link, self._replicas.error_of(error), fatal=fatal)
                elif isinstance(error, LadleError):
                    self._fail(link, error)
                else:
                    self._fail(link, LadleError(repr(error)))
                    self._results[self._schedule.next_step] = error
                self._news.notify()
        finally:
            stream.close()

    def _receive_batch(self, link: _Link, stream: Stream, reader: BatchReader) -> bool:
        """Returns false if the stream has been dropped."""
        stream.health.bytes_under_way = 0
        header = reader.header()
        stream.health.bytes_under_way = self._batch_bytes
        with self._lock:
            while link.stream is stream:
                if not link.queue or link.queue[0] != header.step:
                    raise LadleError(f"the server sent step {header.step} out of turn")
                if (verdict := self._schedule.admit(link, time.monotonic())) is not Verdict.WAIT:
                    break
                link.may_go_on.wait()
            else:
                return False
        received, began = None, time.monotonic()
        if verdict is Verdict.READ:
            received = reader.read(header)
        else:
            reader.skip(header)
        if link.may_pack:
            stream.pack_if_quick(self._batch_bytes, time.monotonic() - began)
        with self._lock:
            if link.stream is not stream:
                return False
            link.replica.answers = True
            keep = self._schedule.finish(link, time.monotonic(), header.skipped_rows)
            if keep and received and not isinstance(self._results.get(header.step), BaseException):
                self._results[header.step] = received
            self._release_held()
            if header.step == self._schedule.next_step or not link.queue:
                self._news.notify()
        return True


def _is_too_large(error: BaseException) -> bool:
    """Whether it may be a proxy's limit on messages. If not, the next stream meets it again."""
    return (
        isinstance(error, grpc.RpcError)
        and error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        and not has_trailer(error, "ladle-retry")
    )


@atexit.register
def _close_all() -> None:
    """A thread that is inside gRPC when the interpreter ends can crash it."""
    for prefetcher in list(_running):
        prefetcher.close()
