"""Both clients wait for a server or a link that is slow, and not for a connection that is dead."""

import contextlib
import itertools
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import ladle
from bench.fleet import chaos
from bench.fleet.servers import Link
from commands import run
from devtools.raw_client import STREAM_BATCHES, connect
from ladle import _fan_out
from support import take


def in_python(address, steps, overrides, **seconds):
    with ladle.Loader(address, "train", overrides=overrides, **seconds) as loader:
        return [chaos.checksum(batch) for batch in take(loader, steps)]


def in_cpp(address, steps, overrides, **seconds):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in seconds.items()]
    flags += [f"--steps={steps}", f"--overrides={overrides}", "--checksums"]
    result = run("bench", address, "train", *flags)
    if result.returncode:
        raise ladle.UnavailableError(result.stderr)
    return [int(each, 16) for each in re.findall(r"crc32c (\w+)", result.stdout)]


def both_read(addresses, steps=1, overrides=None, **seconds):
    """The future checksums of each client. They read at once, as these tests mostly wait."""
    with ThreadPoolExecutor(2) as pool:
        return [
            pool.submit(client, address, steps, overrides or {}, **seconds)
            for client, address in zip((in_python, in_cpp), addresses, strict=True)
        ]


def assert_both_read(addresses, server, steps=1, overrides=None, **seconds):
    results = [each.result() for each in both_read(addresses, steps, overrides, **seconds)]
    assert results == [in_python(server.address, steps, overrides)] * 2


@pytest.fixture
def links(stack, serve, config, over_grpc):
    address = serve(config, listen="127.0.0.1:0").address
    return [stack.enter_context(contextlib.closing(Link(address))) for _ in range(2)]


@pytest.fixture
def slow_to_describe(stack, serve_handlers, server):
    """Starts a stand-in for `server` that calls `before(context)` ahead of each description."""

    def start(before):
        channel = stack.enter_context(connect(server.address))

        def described_by(method):
            call = channel.unary_unary(f"/ladle.v1.Ladle/{method}")
            return grpc.unary_unary_rpc_method_handler(
                lambda request, context: (before(context), call(request))[1]
            )

        def stream(requests, context):
            call = channel.stream_stream(STREAM_BATCHES)(requests)
            context.add_callback(call.cancel)
            with contextlib.suppress(grpc.RpcError):
                yield from call

        return serve_handlers(
            "Ladle",
            DescribePipeline=described_by("DescribePipeline"),
            SwitchPipeline=described_by("SwitchPipeline"),
            StreamBatches=grpc.stream_stream_rpc_method_handler(stream),
        )

    return start


def work(context, seconds=None):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait(seconds)


# The first bytes from a server complete the handshake, and a batch is about 90 KB.
@pytest.mark.parametrize("silent_after", [100, 150_000], ids=["describing", "streaming"])
def test_a_connection_that_falls_silent_is_followed_by_a_new_one(links, server, silent_after):
    for link in links:
        link.cut_after(silent_after, silently=True)
    assert_both_read([link.address for link in links], server, steps=4, timeout=1)
    assert all(link.was_cut.is_set() for link in links)


def test_a_slow_link_that_is_delivering_is_kept(links, server):
    # One chunk takes longer than a frozen server is given, and the batch longer than HTTP/2's own
    # pings, which queue behind it, usually are.
    for link in links:
        link.seconds_per_megabyte = 8
    overrides = {"global_batch_size": 560}
    assert_both_read([link.address for link in links], server, overrides=overrides, timeout=0)


def test_a_server_at_work_on_a_description_is_waited_for_past_the_timeout(slow_to_describe, server):
    address = slow_to_describe(lambda context: work(context, _fan_out.LEAST_ANSWER_SECONDS + 1))
    assert_both_read([address] * 2, server, timeout=0)


def test_time_that_a_server_spent_at_work_does_not_use_up_the_timeout(slow_to_describe, server):
    def start():
        seconds = iter([0, 6])

        def fail_twice(context):
            for wait in itertools.islice(seconds, 1):
                work(context, wait)
                context.abort(grpc.StatusCode.UNAVAILABLE, "restarting")

        return slow_to_describe(fail_twice)

    assert_both_read([start(), start()], server, timeout=5)


def test_descriptions_and_switches_run_out_the_stall_timeout(slow_to_describe, caplog):
    stuck = threading.Event()
    address = slow_to_describe(lambda context: stuck.is_set() and work(context))
    loader = ladle.Loader(address, "train", stall_timeout=3)
    stuck.set()
    with ThreadPoolExecutor(1) as pool:
        calls = [pool.submit(loader.switch, data_ratio=1)]
        calls += both_read([address] * 2, stall_timeout=3)
    for call in calls:
        with pytest.raises(
            ladle.UnavailableError, match=r"did not answer in 3 s \(stall_timeout\)"
        ):
            call.result()
    assert "is slow: an answer has taken" in caplog.text
