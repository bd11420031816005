"""Puts a question to the replicas until one answers it."""

import collections
import dataclasses
import threading
import time
from collections.abc import Callable

import grpc

from ladle._addresses import Replica
from ladle._errors import AccessError, ConfigError, LadleError, ResourceError
from ladle._failures import QUIET_SECONDS, Failures, Reminder, is_refusal
from ladle._pulse import Pulse
from ladle._replicas import Replicas, check_not_forked
from ladle._schema import Message

# Even a caller who will not wait for a server needs time for an answer.
LEAST_ANSWER_SECONDS = 10.0
_POLL_SECONDS = 0.01
# How long the rest get once one replica has answered.
_STRAGGLER_SECONDS = 1.0


@dataclasses.dataclass
class Attempt:
    """A request that has gone to one replica."""

    answer: grpc.Future
    pulse: Pulse
    #: Called once at the end, with whether the answer came.
    end: Callable[[bool], None]
    began: float = dataclasses.field(default_factory=time.monotonic)


# Also gets the seconds that are left of the timeout.
Send = Callable[[Replica, float], Attempt]


def unary(replicas: Replicas, method: str, request: Message) -> Send:
    def send(replica: Replica, left: float) -> Attempt:
        channel = replicas.connect(replica)
        answer = channel.unary_unary(f"/ladle.v1.{method}").future(
            request.SerializeToString(), timeout=max(left, LEAST_ANSWER_SECONDS)
        )
        return Attempt(answer, Pulse(channel), lambda _: channel.close())

    return send


class Question:
    """Goes to all replicas at once. Raises if all refuse, or none answers within the timeout."""

    def __init__(self, replicas: Replicas, send: Send) -> None:
        self._replicas = replicas
        self._send = send
        self._start = time.monotonic()
        self._announced = False
        self._reminder = Reminder(replicas.stall_timeout)
        self._attempts: dict[Replica, Attempt] = {}
        self._failures: dict[Replica, Failures] = collections.defaultdict(Failures)
        self._answers: dict[Replica, bytes] = {}
        self._ended = threading.Event()

    def first_answer(self) -> bytes:
        return next(iter(self.answers(everyone=False).values()))

    def answers(self, *, everyone: bool) -> dict[Replica, bytes]:
        check_not_forked()
        try:
            while not self._answers:
                self._poll()
                if not self._answers:
                    self._check_worth_waiting()
            took = time.monotonic() - self._start
            deadline = time.monotonic() + max(_STRAGGLER_SECONDS, min(took, LEAST_ANSWER_SECONDS))
            while everyone and not self._all_tried() and time.monotonic() < deadline:
                self._poll()
        finally:
            for attempt in self._attempts.values():
                attempt.end(False)
        for label, error in self._errors().items():
            if is_refusal(error):
                self._replicas.announce_refusal(label, error)
        return self._answers

    def _poll(self) -> None:
        now = time.monotonic()
        left = self._start + self._replicas.timeout - now
        may_retry = not self._answers and left > 0
        due = []
        for replica in self._replicas.current():
            failures = self._failures[replica]
            ready = failures.error is None or (may_retry and now >= failures.retry_at)
            if ready and replica not in self._attempts and replica not in self._answers:
                due.append(replica)
        for replica in self._choose(due, now):
            self._attempts[replica] = attempt = self._send(replica, left)
            attempt.answer.add_done_callback(lambda _: self._ended.set())
        self._ended.wait(_POLL_SECONDS)
        self._ended.clear()
        for replica, attempt in list(self._attempts.items()):
            if attempt.answer.done():
                self._collect(replica, attempt.answer.exception())

    def _choose(self, due: list[Replica], now: float) -> list[Replica]:
        return due

    def _collect(self, replica: Replica, failure: BaseException | None) -> None:
        attempt = self._attempts.pop(replica)
        attempt.end(failure is None)
        if failure is None:
            self._answers[replica] = attempt.answer.result()
            self._failures[replica].error = None
            self._replicas.note_success(replica)
        else:
            if not isinstance(failure, LadleError):
                failure = self._replicas.note_failure(replica, failure)
            self._failures[replica].note(failure, time.monotonic())

    def _errors(self) -> dict[str, LadleError]:
        return {r.label: e for r in self._replicas.current() if (e := self._failures[r].error)}

    def _all_tried(self) -> bool:
        return not self._replicas.resolving and all(
            replica in self._answers or self._failures[replica].error
            for replica in self._replicas.current()
        )

    def _check_worth_waiting(self) -> None:
        waited = time.monotonic() - self._start
        errors = self._errors()
        out_of_time = waited >= self._replicas.timeout and not self._attempts
        if self._all_tried():
            # A replica that is down may have the data or the plan that the rest lack, but it is
            # unlikely to accept a malformed request or credentials that they refuse.
            hopeless = any(isinstance(e, ConfigError | AccessError) for e in errors.values())
            refused = errors and all(map(is_refusal, errors.values()))
            if hopeless or refused or out_of_time:
                raise self._replicas.give_up(errors)
        elif out_of_time and self._replicas.resolving and waited >= LEAST_ANSWER_SECONDS:
            raise self._replicas.give_up(errors)
        self._announce(errors, waited)

    def _announce(self, errors: dict[str, LadleError], waited: float) -> None:
        if self._reminder.is_due(waited) or (waited >= QUIET_SECONDS and not self._announced):
            self._announced = True
            self._replicas.announce_wait(errors)


class QuestionInTurn(Question):
    """For work that one replica should do.

    The next is asked when the last has failed or frozen, or has taken `patience` seconds.
    """

    def __init__(self, replicas: Replicas, send: Send, patience: float) -> None:
        super().__init__(replicas, send)
        self._patience = patience
        self._has_failed = False

    def _choose(self, due: list[Replica], now: float) -> list[Replica]:
        if not due or any(now - each.began < self._patience for each in self._attempts.values()):
            return []
        last = self._replicas.favourite
        return [min(due, key=lambda r: (self._failures[r].last_at, r is not last, not r.answers))]

    def _collect(self, replica: Replica, failure: BaseException | None) -> None:
        super()._collect(replica, failure)
        if failure is not None and not self._has_failed:
            # The time that a replica spent at work is not time without one.
            self._has_failed, self._start = True, time.monotonic()

    def _check_worth_waiting(self) -> None:
        for failures in self._failures.values():
            # Bad rows are bad everywhere, and all replicas write to the same disk.
            if isinstance(failures.error, ConfigError | AccessError | ResourceError):
                raise failures.error
        now = time.monotonic()
        for replica, attempt in list(self._attempts.items()):
            if frozen := attempt.pulse.check(now, self._replicas.timeout):
                replica.answers = False
                self._collect(replica, frozen)
            elif now - attempt.began >= self._replicas.stall_timeout:
                raise self._replicas.stalled("answer")
        super()._check_worth_waiting()

    def _announce(self, errors: dict[str, LadleError], waited: float) -> None:
        if len(errors) == len(self._replicas.current()):
            super()._announce(errors, waited)
        elif self._reminder.is_due(waited):
            self._replicas.announce_slowness("a call about labels", waited)
