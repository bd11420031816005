"""Puts one question to all replicas at once."""

import collections
import threading
import time

import grpc

from ladle import _schema
from ladle._addresses import Replica
from ladle._errors import AccessError, ConfigError, LadleError, MismatchError, from_rpc_error
from ladle._failures import QUIET_SECONDS, Failures, is_refusal, log
from ladle._replicas import Replicas, check_not_forked
from ladle._schema import Message

_POLL_SECONDS = 0.01
# Even a caller who will not wait for a server needs time for an answer.
_LEAST_ANSWER_SECONDS = 10.0
# How long the rest get once one replica has answered.
_STRAGGLER_SECONDS = 1.0


class _Survey:
    def __init__(self, replicas: Replicas, method: str, request: Message) -> None:
        self._replicas = replicas
        self._method = f"/ladle.v1.Ladle/{method}"
        self._request = request.SerializeToString()
        self._start = time.monotonic()
        self._announced = False
        self._calls: dict[Replica, tuple[grpc.Channel, grpc.Future]] = {}
        self._failures: dict[Replica, Failures] = collections.defaultdict(Failures)
        self._answers: dict[Replica, bytes] = {}
        self._ended = threading.Event()

    def run(self, *, everyone: bool) -> dict[Replica, bytes]:
        check_not_forked()
        try:
            while not self._answers:
                self._poll()
                if not self._answers:
                    self._check_worth_waiting()
            took = time.monotonic() - self._start
            deadline = time.monotonic() + max(_STRAGGLER_SECONDS, min(took, _LEAST_ANSWER_SECONDS))
            while everyone and not self._all_tried() and time.monotonic() < deadline:
                self._poll()
        finally:
            for channel, _ in self._calls.values():
                channel.close()
        for label, error in self._errors().items():
            if is_refusal(error):
                log.warning("%s refuses what another replica accepts: %s", label, error)
        return self._answers

    def _poll(self) -> None:
        now = time.monotonic()
        may_retry = not self._answers and now - self._start < self._replicas.timeout
        for replica in self._replicas.current():
            failures = self._failures[replica]
            due = failures.error is None or (may_retry and now >= failures.retry_at)
            if due and replica not in self._calls and replica not in self._answers:
                self._ask(replica)
        self._ended.wait(_POLL_SECONDS)
        self._ended.clear()
        for replica, (channel, call) in list(self._calls.items()):
            if call.done():
                del self._calls[replica]
                with channel:
                    self._collect(replica, call)

    def _ask(self, replica: Replica) -> None:
        left = self._start + self._replicas.timeout - time.monotonic()
        channel = self._replicas.connect(replica)
        method = channel.unary_unary(self._method)
        call = method.future(self._request, timeout=max(left, _LEAST_ANSWER_SECONDS))
        self._calls[replica] = channel, call
        call.add_done_callback(lambda _: self._ended.set())

    def _collect(self, replica: Replica, call: grpc.Future) -> None:
        if (failure := call.exception()) is None:
            self._answers[replica] = call.result()
            self._failures[replica].error = None
            self._replicas.note_success(replica)
        else:
            error = self._replicas.note_failure(replica, failure)
            self._failures[replica].note(error, time.monotonic())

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
        if self._all_tried():
            # A replica that is down may have the data or the plan that the rest lack, but it is
            # unlikely to accept a malformed request or credentials that they refuse.
            hopeless = any(isinstance(e, ConfigError | AccessError) for e in errors.values())
            refused = errors and all(map(is_refusal, errors.values()))
            if hopeless or refused or (waited >= self._replicas.timeout and not self._calls):
                raise self._replicas.give_up(errors)
        if waited >= max(self._replicas.timeout, _LEAST_ANSWER_SECONDS) and not self._calls:
            raise self._replicas.give_up(errors)
        if waited >= QUIET_SECONDS and not self._announced:
            self._announced = True
            self._replicas.announce_wait(errors)


def first_answer(replicas: Replicas, method: str, request: Message) -> bytes:
    """Raises if every replica refuses, or if none has answered within the timeout."""
    return next(iter(_Survey(replicas, method, request).run(everyone=False).values()))


def describe(replicas: Replicas, request: Message) -> tuple[Message, str | None]:
    """A description, and a complaint if the replicas disagree on it.

    Ranks that each took one replica's word could then train on different plans. A request that
    names the plan to resume leaves no such choice.
    """
    if request.HasField("resume") and not request.allow_changes:
        answer = first_answer(replicas, "DescribePipeline", request)
        return _schema.PipelineDescription.FromString(answer), None
    (first, ours), *others = _descriptions(replicas, "DescribePipeline", request)
    for other, theirs in others:
        if theirs.plan == ours.plan:
            continue
        difference = _difference(replicas, other, request, ours.plan)
        if difference is None and theirs.num_steps != ours.num_steps:
            difference = f"num_steps is {ours.num_steps} and {theirs.num_steps}"
        if difference is not None:
            remedy = "Start once they agree, or load a saved state"
            return ours, f"{_disagreement(first, other)}: {difference}. {remedy}"
    return ours, None


def switch(replicas: Replicas, request: Message) -> Message:
    """The description after a switch, on which all replicas that can make it agree."""
    (first, ours), *others = _descriptions(replicas, "SwitchPipeline", request)
    for other, theirs in others:
        if theirs.plan != ours.plan:
            raise MismatchError(
                f"{_disagreement(first, other)}: the switch gives other plans. "
                "All replicas must read the same labels_dir"
            )
    return ours


def _descriptions(
    replicas: Replicas, method: str, request: Message
) -> list[tuple[Replica, Message]]:
    answers = _Survey(replicas, method, request).run(everyone=True)
    # As the caller listed them, so that a difference is always named the same way round.
    places = {replica: place for place, replica in enumerate(replicas.current())}
    return [
        (replica, _schema.PipelineDescription.FromString(answers[replica]))
        for replica in sorted(answers, key=lambda replica: places.get(replica, len(places)))
    ]


def _disagreement(first: Replica, other: Replica) -> str:
    return (
        "the replicas disagree, so ranks could get different batches. "
        f"From {first.label} to {other.label}"
    )


def _difference(replicas: Replicas, other: Replica, request: Message, plan: Message) -> str | None:
    """Only a server knows which differences matter, and how to name them."""
    resuming = _schema.DescribePipelineRequest()
    resuming.CopyFrom(request)
    resuming.resume.CopyFrom(plan)
    resuming.allow_changes = False
    with replicas.connect(other) as channel:
        try:
            method = channel.unary_unary("/ladle.v1.Ladle/DescribePipeline")
            method(resuming.SerializeToString(), timeout=_LEAST_ANSWER_SECONDS)
        except grpc.RpcError as failure:
            error = from_rpc_error(failure)
            if isinstance(error, MismatchError):
                return str(error).removeprefix("the saved state is for other batches: ")
            return "their plans differ"
    return None
