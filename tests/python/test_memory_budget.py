"""One budget for all streams, and the limits on what callers can make the server spend."""

import contextlib
import json
import subprocess
import sys

import grpc
import psutil
import pytest
from PIL import Image

import ladle
import support
from bench import many_streams
from bench.load import MIB, peak_resident_bytes, write_config
from devtools import images, tfrecord
from devtools.raw_client import RawStream, connect, may_retry, plan_of, unary
from support import metrics, wait_until


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write_config(tmp_path_factory.mktemp("load"), rows=4)


@pytest.fixture(scope="module")
def own_bytes(config):
    """What the server takes by itself."""
    with ladle.serve(config, threads=2) as server:
        return psutil.Process(server.process.pid).memory_info().rss


@pytest.fixture
def with_room(serve, config, own_bytes):
    return lambda mib: serve(config, threads=2, memory_budget=own_bytes + mib * MIB)


def assert_stayed_within_budget(server):
    peak = peak_resident_bytes(server.process.pid)
    assert peak <= 1.1 * metrics(server)["ladle_memory_budget_bytes"]


def plan_with(channel, mib):
    """Batches of about this size, which are quick to make."""
    resize = {"resize": {"size": [1024, 1024]}}
    return plan_of(channel, "plain", {"global_batch_size": mib // 3, "transforms": [resize]})


def shortage(action):
    """Whether the refusal says that it will pass."""
    with pytest.raises(grpc.RpcError) as caught:
        action()
    assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    return may_retry(caught.value)


@pytest.mark.unsanitized
@pytest.mark.parametrize("pipeline", ["plain", "mixed"])
def test_200_streams_share_the_budget_fairly_though_some_never_read(with_room, pipeline):
    # Without a budget, each would take 37 MiB or more. There is a batch for each of `plain`, while
    # those of `mixed` must take turns.
    server = with_room(150)
    found = many_streams.run(server, pipeline, 160, 40, lambda got, _: sum(got) >= 160 * 6)
    assert_stayed_within_budget(server)
    assert min(found.batches) >= 2
    if pipeline == "mixed":
        assert found.metrics['ladle_stream_memory_wait_seconds_total{pipeline="mixed"}'] > 0
    assert found.stalled_that_went_on == 40
    assert {len(hashes) for hashes in found.hashes.values()} == {1}
    wait_until(lambda: metrics(server)["ladle_buffer_bytes"] == 0)


@pytest.mark.unsanitized
def test_a_stalled_stream_makes_way_and_later_goes_on_in_mid_batch(with_room):
    server = with_room(70)
    with connect(server.address) as channel, connect(server.address) as other:
        plan = plan_with(channel, 42)
        with RawStream(channel, plan=plan, num_steps=2) as stalled:
            header = stalled.header()
            with RawStream(other, plan=plan, num_steps=2) as reader:
                expected = [reader.batch(), reader.batch()]
                assert metrics(server)['ladle_evictions_total{action="paused"}'] >= 1
                assert [stalled.rest(header), stalled.batch()] == expected
                reader.ask(start_step=1, num_steps=1)
                assert reader.batch() == expected[1]
    assert metrics(server)['ladle_stream_memory_wait_seconds_total{pipeline="custom"}'] > 0
    assert_stayed_within_budget(server)


@pytest.mark.unsanitized
def test_stalled_streams_are_reset_once_their_last_chunks_crowd_others_out(with_room):
    server = with_room(60)
    with contextlib.ExitStack() as stack:
        channel = stack.enter_context(connect(server.address))
        small = plan_with(channel, 3)
        for _ in range(24):
            stack.enter_context(RawStream(channel, plan=small, num_steps=1))
        wait_until(lambda: metrics(server).get('ladle_open_streams{pipeline="custom"}') == 24)
        with RawStream(channel, plan=plan_with(channel, 36), num_steps=1) as reader:
            reader.batch()
        assert metrics(server)['ladle_evictions_total{action="reset"}'] > 0
    assert_stayed_within_budget(server)


@pytest.mark.unsanitized
def test_what_can_never_fit_is_refused_for_good(with_room):
    server = with_room(60)
    to_doubles = {"type_cast": {"field": "image", "dtype": "float64"}}
    and_back = {"type_cast": {"field": "image", "dtype": "uint8"}}
    with connect(server.address) as channel:
        for overrides in (
            {"global_batch_size": 500},
            {"global_batch_size": 60, "batch_transforms": [to_doubles, and_back]},
            {"transforms": [{"resize": {"size": 9000}}, {"resize": {"size": 8}}]},
        ):
            with RawStream(
                channel, plan=plan_of(channel, "plain", overrides), num_steps=1
            ) as stream:
                assert not shortage(stream.batch)
        assert metrics(server)['ladle_refusals_total{reason="too_large"}'] == 3

        policies = {"dataset": "photos", "rows": 1, "transforms": [{"auto_augment": {}}] * 250}
        for method, overrides in [
            ("ExplainRow", json.dumps({"global_batch_size": 100})),
            ("DescribePipeline", "{seed: [" + "1," * 400_000 + "]}"),
            ("DescribePipeline", json.dumps({"sources": [policies] * 40})),
            ("DescribePipeline", " " * (1 << 20)),
        ]:
            request = {"pipeline": "mixed", "overrides": overrides}
            assert not shortage(lambda m=method, r=request: unary(channel, f"Ladle.{m}", **r))
    assert_stayed_within_budget(server)


@pytest.mark.unsanitized
def test_decoded_images_leave_a_stream_its_batches(serve, own_bytes, tmp_path):
    flat = images.encode(Image.new("RGB", (512, 512)), "PNG")
    tfrecord.write_shard(tmp_path / "flat", [support.record(flat, 0)] * 400)
    datasets = {"flat": {"input_path": "flat", "cache_decoded": True}}
    config = support.write_config(tmp_path, datasets, {"train": support.pipeline("flat", 80)})
    server = serve(config, threads=2, memory_budget=own_bytes + 200 * MIB)
    with (
        connect(server.address) as channel,
        RawStream(channel, pipeline="train", num_steps=6) as stream,
    ):
        assert [stream.batch()[0] for _ in range(6)] == list(range(6))
    assert metrics(server)['ladle_memory_used_bytes{use="other"}'] > own_bytes + 40 * MIB
    assert_stayed_within_budget(server)


def test_streams_past_the_limit_are_told_to_come_back(serve, config):
    server = serve(config, max_streams=1)
    with connect(server.address) as channel:
        with RawStream(channel, pipeline="plain", num_steps=1) as first:
            first.batch()
            with RawStream(channel, pipeline="plain", num_steps=1) as second:
                assert shortage(second.batch)
        wait_until(lambda: metrics(server)['ladle_open_streams{pipeline="plain"}'] == 0)
        with RawStream(channel, pipeline="plain", num_steps=1) as third:
            third.batch()
    assert metrics(server)['ladle_refusals_total{reason="streams"}'] == 1


def test_a_killed_trainers_memory_is_freed(serve, config):
    server = serve(config)
    script = f"""
from devtools.raw_client import RawStream, connect
stream = RawStream(connect("{server.address}"), pipeline="plain", num_steps=1000)
print(stream.batch(), flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as trainer:
        assert trainer.stdout.readline()
        assert metrics(server)["ladle_buffer_bytes"] > 10 * MIB
        trainer.kill()
    wait_until(lambda: metrics(server)["ladle_buffer_bytes"] == 0)
    wait_until(lambda: metrics(server)['ladle_memory_used_bytes{use="streams"}'] == 0)


def test_a_budget_smaller_than_the_server_stops_the_start(config, capfd):
    with pytest.raises(ladle.LadleError):
        ladle.serve(config, memory_budget="5MiB")
    assert "but the memory budget is 5 MiB" in capfd.readouterr().err
