"""The calls that ask a server about its pipelines."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import grpc
from google.protobuf import json_format

from ladle import _schema
from ladle._errors import ConfigError
from ladle._replicas import DEFAULT_TIMEOUT_SECONDS, Replicas
from ladle._schema import Message

Pipeline = str | Mapping[str, Any]


def call_unary(replicas: Replicas, method: str, request: Message, response_type: Any) -> Message:
    def attempt(channel: grpc.Channel) -> Message:
        call = channel.unary_unary(f"/ladle.v1.Ladle/{method}")
        # Even a caller who will not wait for a server needs time for an answer.
        return response_type.FromString(
            call(request.SerializeToString(), timeout=max(replicas.timeout, 10))
        )

    return replicas.call(attempt)


def describe_request(
    pipeline: Pipeline, overrides: Mapping[str, Any] | None, rank: int, world_size: int
) -> Message:
    if world_size < 1:
        raise ConfigError(f"world_size is {world_size}; it must be at least 1")
    name, fields = (pipeline, {}) if isinstance(pipeline, str) else ("", dict(pipeline))
    fields.update(overrides or {})
    # The server parses this as it does its config, with the same messages.
    text = json.dumps(fields, ensure_ascii=False, default=_plain) if fields else ""
    return _schema.DescribePipelineRequest(
        pipeline=name, overrides=text, rank=rank, world_size=world_size
    )


def _plain(value: Any) -> Any:
    """Lets NumPy arrays and scalars stand in a pipeline."""
    if not hasattr(value, "tolist"):
        raise ConfigError(f"{value!r} cannot be part of a pipeline")
    return value.tolist()


def description_as_dict(description: Message) -> dict[str, Any]:
    """Python's own types throughout, where protobuf's JSON would make 64-bit integers text."""
    sources = [
        {field.name: getattr(source, field.name) for field in source.DESCRIPTOR.fields}
        for source in description.sources
    ]
    fields = {
        tensor.name: {"dtype": _schema.DTYPE_NAMES[tensor.dtype], "shape": tuple(tensor.shape)}
        for tensor in description.tensors
    }
    return {
        "pipeline": json_format.MessageToDict(
            description.plan.pipeline, preserving_proto_field_name=True
        ),
        "sources": sources,
        "fields": fields,
        "batch_bytes": description.batch_bytes,
        "compact_batch_bytes": description.compact_batch_bytes,
        "num_steps": description.num_steps if description.HasField("num_steps") else None,
    }


class Client:
    """Asks a server, or the first of several that answers, what it serves."""

    def __init__(
        self, address: str | Sequence[str], *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> None:
        self._replicas = Replicas(address, timeout)

    def pipelines(self) -> list[str]:
        request = _schema.ListPipelinesRequest()
        listing = call_unary(
            self._replicas, "ListPipelines", request, _schema.ListPipelinesResponse
        )
        return [entry.name for entry in listing.pipelines]

    def describe(
        self,
        pipeline: Pipeline,
        *,
        overrides: Mapping[str, Any] | None = None,
        rank: int = 0,
        world_size: int = 1,
    ) -> dict[str, Any]:
        """The resolved pipeline, its sources' sizes and row counts, and each field's shape."""
        request = describe_request(pipeline, overrides, rank, world_size)
        return description_as_dict(
            call_unary(self._replicas, "DescribePipeline", request, _schema.PipelineDescription)
        )
