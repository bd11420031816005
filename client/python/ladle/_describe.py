"""Asks all replicas about a pipeline, and compares what they say."""

import grpc

from ladle import _schema
from ladle._addresses import Replica
from ladle._errors import MismatchError, from_rpc_error
from ladle._fan_out import LEAST_ANSWER_SECONDS, FanOutCall, unary
from ladle._replicas import Replicas
from ladle._schema import Message


def _call(replicas: Replicas, method: str, request: Message) -> FanOutCall:
    return FanOutCall(replicas, unary(replicas, f"Ladle/{method}", request))


def first_answer(replicas: Replicas, method: str, request: Message) -> bytes:
    return _call(replicas, method, request).first_answer()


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


def switch(replicas: Replicas, request: Message, opening: Message) -> Message:
    """The description after a switch, on which all replicas that can make it agree.

    `opening` is the request that the loader began with. Replicas that read the same records from
    different storage may give them different hashes, and then accept each other's plans.
    """
    (first, ours), *others = _descriptions(replicas, "SwitchPipeline", request)
    for other, theirs in others:
        if theirs.plan != ours.plan and _difference(replicas, other, opening, ours.plan):
            raise MismatchError(
                f"{_disagreement(first, other)}: the switch gives other plans. "
                "All replicas must read the same labels_dir, and have reloaded"
            )
    return ours


def _descriptions(
    replicas: Replicas, method: str, request: Message
) -> list[tuple[Replica, Message]]:
    answers = _call(replicas, method, request).answers(everyone=True)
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
    resuming.allow_changes = resuming.allow_renumbered_classes = False
    resuming.present_records = True
    with replicas.connect(other) as channel:
        try:
            method = channel.unary_unary("/ladle.v1.Ladle/DescribePipeline")
            method(resuming.SerializeToString(), timeout=LEAST_ANSWER_SECONDS)
        except grpc.RpcError as failure:
            error = from_rpc_error(failure)
            if isinstance(error, MismatchError):
                return str(error).removeprefix("the saved state is for other batches: ")
            return "their plans differ"
    return None
