"""The service without the loader, for tests and benchmarks that play clients who misbehave."""

import hashlib
import json
import queue
import urllib.request
from collections.abc import Mapping
from typing import Any

import grpc

from ladle import _schema
from ladle._schema import Message

STREAM_BATCHES = "/ladle.v1.Ladle/StreamBatches"
# A connection of its own, which takes in little that the caller has not read.
CHANNEL_OPTIONS = [
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.http2.bdp_probe", 0),
]
# Made once, since each would load the system's certificates.
_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def connect(address: str, credentials: grpc.ChannelCredentials | None = None) -> grpc.Channel:
    if credentials is None:
        return grpc.insecure_channel(address, CHANNEL_OPTIONS)
    return grpc.secure_channel(address, credentials, CHANNEL_OPTIONS)


def bearer(token: str | None) -> list[tuple[str, str]]:
    return [] if token is None else [("authorization", f"Bearer {token}")]


def unary(channel: grpc.Channel, method: str, token: str | None = None, **request: Any) -> Message:
    """`method` is as in `Ladle.ListPipelines`."""
    found = _schema._pool.FindMethodByName(f"ladle.v1.{method}")
    asked, answered = (_schema._message(t.name) for t in (found.input_type, found.output_type))
    call = channel.unary_unary("/ladle.v1." + method.replace(".", "/"))
    return answered.FromString(call(asked(**request).SerializeToString(), metadata=bearer(token)))


def plan_of(channel: grpc.Channel, pipeline: str, overrides: Mapping[str, Any]) -> Message:
    text = json.dumps(overrides)
    return unary(channel, "Ladle.DescribePipeline", pipeline=pipeline, overrides=text).plan


def may_retry(error: grpc.RpcError) -> bool:
    return ("ladle-retry", "1") in tuple(error.trailing_metadata() or ())


def scrape(url: str) -> dict[str, float]:
    with _HTTP.open(url) as page:
        lines = page.read().decode().splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {series: float(value) for series, value in pairs}


class BatchHash:
    """Sums up a batch as its messages arrive."""

    def __init__(self, header: Message) -> None:
        self._step = header.step
        self._hash = hashlib.sha256(header.SerializeToString())
        self.missing_bytes = sum(tensor.chunked_bytes for tensor in header.tensors)

    def add(self, response: bytes) -> None:
        chunk = _schema.StreamBatchesResponse.FromString(response).chunk
        self._hash.update(chunk)
        self.missing_bytes -= len(chunk)

    def step_and_hash(self) -> tuple[int, str]:
        return self._step, self._hash.hexdigest()


class RawStream:
    """A StreamBatches call that reads only when told to. `request` is its first request."""

    def __init__(self, channel: grpc.Channel, token: str | None = None, **request: Any) -> None:
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.ask(**request)
        call = channel.stream_stream(STREAM_BATCHES)
        self._call = call(iter(self._requests.get, None), metadata=bearer(token))

    def ask(self, **request: Any) -> None:
        self._requests.put(_schema.StreamBatchesRequest(**request).SerializeToString())

    def header(self) -> Message:
        return _schema.StreamBatchesResponse.FromString(next(self._call)).header

    def rest(self, header: Message) -> tuple[int, str]:
        """Reads the chunks that follow a header. Gives the step and a hash of the whole batch."""
        summary = BatchHash(header)
        while summary.missing_bytes > 0:
            summary.add(next(self._call))
        return summary.step_and_hash()

    def batch(self) -> tuple[int, str]:
        return self.rest(self.header())

    def close(self) -> None:
        self._requests.put(None)
        self._call.cancel()

    def __enter__(self) -> "RawStream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
