"""Batches that travel by gRPC, as they do between machines."""

import contextlib

import grpc
import pytest

import ladle
from bench.fleet.load import MIB
from bench.fleet.servers import Link
from conftest import TRAIN
from devtools.raw_client import STREAM_BATCHES, RawStream, connect, plan_of
from ladle import _finisher, _schema, _stream
from support import NORMALIZE, digest, pipeline, read, take

pytestmark = pytest.mark.usefixtures("over_grpc")

# Of 18 MiB, with a small tensor behind the images.
LARGE = pipeline("pseudo", 6, [{"resize": {"size": 1024}}], num_classes=100, soft_targets={})


@pytest.fixture
def always_quick(monkeypatch):
    monkeypatch.setattr(_stream, "_PACKED_CHUNK_SECONDS", 3600)


@pytest.fixture
def sizes(monkeypatch):
    """Those of the messages that the loaders receive."""
    seen, messages = [], _stream.Stream.messages
    monkeypatch.setattr(
        _stream.Stream, "messages", lambda self: (seen.append(len(m)) or m for m in messages(self))
    )
    return seen


def test_only_a_client_that_asks_gets_more_than_a_mebibyte_at_once(server):
    def messages(**request):
        with RawStream(channel, plan=plan, num_steps=1, **request) as stream:
            stream._requests.put(None)
            return [_schema.StreamBatchesResponse.FromString(each) for each in stream._call]

    with connect(server.address) as channel:
        plan = plan_of(channel, "", {**LARGE, "global_batch_size": 2})
        usual, packed = messages(), messages(packed_chunk_bytes=3 * MIB + 5)
    assert max(len(each.chunk) for each in usual) == MIB
    assert not usual[0].chunk
    assert [len(each.chunk) for each in packed[:-1]] == [3 * MIB + 5] * 2
    assert packed[0].header == usual[0].header
    assert b"".join(each.chunk for each in packed) == b"".join(each.chunk for each in usual)


def test_a_quick_link_gets_few_messages_with_the_same_bytes(server, sizes, monkeypatch):
    monkeypatch.setattr(_stream, "_PACKED_CHUNK_SECONDS", 0)
    expected = digest(read(server, LARGE, 5, prefetch=1))
    assert max(sizes) < 2 * MIB
    monkeypatch.setattr(_stream, "_PACKED_CHUNK_SECONDS", 3600)
    assert digest(read(server, LARGE, 5, prefetch=1)) == expected
    assert max(sizes) > 16 * MIB


@pytest.mark.usefixtures("always_quick")
def test_a_link_that_falls_silent_in_a_packed_chunk_is_noticed(serve, config, server, sizes):
    spec = pipeline("pseudo", 2, [{"resize": {"size": 1024}}])
    with contextlib.closing(Link(serve(config).address)) as link:
        link.cut_after(33 * MIB, silently=True)
        with ladle.Loader(link.address, spec, prefetch=1, timeout=2, stall_timeout=60) as loader:
            batches = take(loader, 7)
        assert link.was_cut.is_set()
    assert max(sizes) > 6 * MIB
    assert digest(batches) == digest(read(server, spec, 7))


@pytest.mark.usefixtures("always_quick")
def test_a_proxy_with_the_usual_limit_on_messages_still_works(server, serve_handlers, stack):
    channel = stack.enter_context(connect(server.address))
    refusals = []

    def stream(requests, context):
        call = channel.stream_stream(STREAM_BATCHES)(requests)
        context.add_callback(call.cancel)
        try:
            yield from call
        except grpc.RpcError as error:
            refusals.append(error.code())
            context.abort(error.code(), error.details())

    describe = channel.unary_unary("/ladle.v1.Ladle/DescribePipeline")
    address = serve_handlers(
        "Ladle",
        StreamBatches=grpc.stream_stream_rpc_method_handler(stream),
        DescribePipeline=grpc.unary_unary_rpc_method_handler(lambda r, _: describe(r)),
    )
    spec = {**LARGE, "global_batch_size": 2}
    with ladle.Loader(address, spec, prefetch=1, timeout=0) as loader:
        assert digest(take(loader, 6)) == digest(read(server, spec, 6))
    assert refusals.count(grpc.StatusCode.RESOURCE_EXHAUSTED) == 1


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("layout", ["hwc", "chw"])
@pytest.mark.parametrize("size", [40, 200])
def test_images_are_finished_alike_beside_a_busy_thread(server, monkeypatch, dtype, layout, size):
    transforms = [{"resize": {"size": size}}, NORMALIZE]
    spec = {**TRAIN, "global_batch_size": 60, "transforms": transforms}
    spec |= {"dtype": dtype, "layout": layout}
    monkeypatch.setattr(_finisher, "_HELD_UP_SECONDS", 3600)
    expected = digest(read(server, spec, 3, prefetch=1))
    monkeypatch.setattr(_finisher, "_HELD_UP_SECONDS", -1)
    assert digest(read(server, spec, 3, prefetch=1)) == expected
