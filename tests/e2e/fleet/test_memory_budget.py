"""One budget for all streams, and the limits on what callers can make the server spend."""

import contextlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import psutil
import pytest
from PIL import Image

import ladle
import support
from bench.features import labels
from bench.fleet import many_streams
from bench.fleet.load import MIB, peak_resident_bytes, write_config
from devtools import images, tfrecord
from devtools.raw_client import RawStream, connect, may_retry, plan_of, unary
from support import metrics, wait_until

OTHER = 'ladle_memory_used_bytes{use="other"}'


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

    def is_fair(got):
        return min(got) >= np.mean(got) / 2

    # A stream is charged for any time that the system keeps its worker off the CPU, which can be
    # worth ten of these batches. That evens out in a longer run, while an unfair share does not.
    def is_enough(got, _):
        return sum(got) >= 160 * 200 or (sum(got) >= 160 * 6 and is_fair(got))

    found = many_streams.run(server, pipeline, 160, 40, is_enough)
    assert_stayed_within_budget(server)
    assert is_fair(found.batches)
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
    assert metrics(server)[OTHER] > own_bytes + 40 * MIB
    assert_stayed_within_budget(server)


@pytest.mark.unsanitized
@pytest.mark.usefixtures("either_transport")
def test_decoded_images_make_way_for_a_stream_that_comes_later(serve, own_bytes, tmp_path):
    flat = images.encode(Image.new("RGB", (512, 512)), "PNG")
    tfrecord.write_shard(tmp_path / "flat", [support.record(flat, 0)] * 150)
    datasets = {"flat": {"input_path": "flat", "cache_decoded": True}}
    server = serve(
        support.write_config(tmp_path, datasets), threads=2, memory_budget=own_bytes + 150 * MIB
    )
    with ladle.Loader(server.address, support.pipeline("flat", 5)) as loader:
        wait_until(lambda: next(loader) and metrics(server)[OTHER] > own_bytes + 90 * MIB)
    assert len(support.read(server, support.pipeline("flat", 130), 2, timeout=20)) == 2
    assert_stayed_within_budget(server)


@pytest.mark.unsanitized
def test_large_images_are_shrunk_in_turn_where_there_is_room_for_one(serve, own_bytes, tmp_path):
    photo = images.photo(0, 30, 40).resize((4000, 3000))
    large = [images.encode(photo, "PNG", compress_level=1), images.encode(photo, progressive=True)]
    small = support.record(support.jpeg(0), 0)
    tfrecord.write_shard(tmp_path / "d", [small, *(support.record(each, 0) for each in large * 3)])
    config = support.write_config(tmp_path, {"d": {"input_path": "d", "max_side": 100}})
    spec = support.pipeline("d", 7, [{"resize": {"size": [50, 50]}}], num_steps=1)

    def start(mib):
        return serve(config, threads=4, cache_dir="", memory_budget=own_bytes + mib * MIB)

    tight = start(100)
    assert support.digest(support.read(tight, spec)) == support.digest(
        support.read(start(1000), spec)
    )
    assert_stayed_within_budget(tight)
    # A lack of memory neither makes a record bad nor leads to a cheaper way with other pixels.
    with pytest.raises(ladle.LadleError, match="raise --memory-budget"):
        support.read(start(25), spec | {"on_error": "skip"})


@pytest.mark.unsanitized
def test_labels_that_a_run_has_switched_from_make_way_for_the_next(serve, tmp_path):
    # Each version takes 12 MB, and each selection 8 MB.
    config = labels.write_pool(tmp_path, 2_000_000)
    with ladle.serve(config, threads=2) as writing:
        own_bytes = psutil.Process(writing.process.pid).memory_info().rss
        client = ladle.Client(writing.address)
        with client.write_labels("pool", "v0", num_classes=10) as writer:
            for index in np.split(np.arange(2_000_000), 20):
                writer.add(index, np.ones(len(index), np.float32), index % 10)
    for i in range(1, 5):
        os.link(tmp_path / "labels" / "v0.labels", tmp_path / "labels" / f"v{i}.labels")
    server = serve(config, threads=2, memory_budget=own_bytes + 45 * MIB)
    for i in range(5):
        source = {"dataset": "pool", "labels": {"version": f"v{i}", "min_confidence": i / 10}}
        spec = support.pipeline("", 16, [{"resize": {"size": 512}}], sources=[source])
        assert len(support.read(server, spec, 1, timeout=20)) == 1


def huge_among_photos(folder, huge, count=1):
    """A config whose `train` takes all 16 records in each batch. The huge ones come last."""
    encoded = [support.jpeg(i) for i in range(16 - count)] + [huge] * count
    tfrecord.write_shard(folder / "mixed", [support.record(image, 0) for image in encoded])
    ops = [{"equalize": {}}, {"random_resized_crop": {"size": 32}}]
    train = support.pipeline("mixed", 16, ops, on_error="skip")
    return support.write_config(folder, {"mixed": {"input_path": "mixed"}}, {"train": train})


def gradient(side, file_format, **options):
    image = Image.linear_gradient("L").resize((side, side), Image.Resampling.NEAREST)
    return images.encode(image.convert("RGB"), file_format, **options)


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("file_format", "options"),
    [
        ("PNG", {"compress_level": 1}),
        ("JPEG", {}),
        ("JPEG", {"progressive": True}),
        ("TIFF", {"compression": "tiff_adobe_deflate"}),
        ("WEBP", {"method": 0}),
        ("BMP", {}),
    ],
)
def test_huge_images_take_turns_in_the_budget_and_give_it_back(
    serve, own_bytes, tmp_path, file_format, options
):
    # Each takes 52 MiB or more, and all eight workers meet one at once.
    config = huge_among_photos(tmp_path, gradient(3000, file_format, **options), count=8)
    server = serve(config, threads=8, memory_budget=own_bytes + 220 * MIB)
    batches = support.read(server, "train", 1)
    assert_stayed_within_budget(server)
    assert support.digest(batches) == support.digest(support.read(serve(config), "train", 1))
    wait_until(lambda: metrics(server)['ladle_memory_used_bytes{use="images"}'] == 0)
    wait_until(lambda: metrics(server)[OTHER] < own_bytes + 50 * MIB)


@pytest.mark.unsanitized
@pytest.mark.usefixtures("either_transport")
def test_batches_that_fill_the_budget_make_way_for_their_huge_images(serve, own_bytes, tmp_path):
    # The image takes 52 MiB, and so fits beside two batches of 27 MiB, but not beside three.
    config = huge_among_photos(tmp_path, gradient(3000, "JPEG"))
    spec = support.pipeline("mixed", 16, [{"equalize": {}}, {"resize": {"size": 768}}])
    expected = support.digest(support.read(serve(config), spec, 3))
    server = serve(config, threads=4, memory_budget=own_bytes + 130 * MIB)
    with ThreadPoolExecutor() as trainers:
        digests = trainers.map(lambda _: support.digest(support.read(server, spec, 3)), range(5))
        assert list(digests) == [expected] * 5
    assert_stayed_within_budget(server)


@pytest.mark.unsanitized
def test_an_image_that_can_never_fit_is_named_and_never_skipped(serve, own_bytes, tmp_path):
    config = huge_among_photos(tmp_path, gradient(6000, "PNG", compress_level=1))
    server = serve(config, threads=2, memory_budget=own_bytes + 60 * MIB)
    refusal = r"mixed, record 15, .* takes [\d.]+ MiB.*raise --memory-budget"
    with pytest.raises(ladle.LadleError, match=refusal) as caught:
        support.read(server, "train", 1)
    assert not isinstance(caught.value, ladle.UnavailableError)
    # Steps without it are served as ever.
    in_order = support.pipeline("mixed", 5, [{"resize": {"size": 8}}], shuffle=False)
    assert len(support.read(server, in_order, 3)) == 3
    told = support.call(server, "ExplainRow", overrides=json.dumps(in_order), step=3)
    assert "--memory-budget" in told.error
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
