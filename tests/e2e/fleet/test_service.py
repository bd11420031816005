"""The server as operators and other clients see it."""

import base64
import json
import re

import psutil
import pytest

import ladle
from commands import grpcurl, output_of
from devtools.raw_client import RawStream, connect, plan_of
from support import NORMALIZE, metrics, read, served, take, wait_until


def ask(server, method, request):
    return grpcurl(server, method, "-d", json.dumps(request))


def messages(text):
    return [json.loads(part) for part in re.findall(r"^\{.*?^\}", text, re.DOTALL | re.MULTILINE)]


def test_reflection_and_health(server):
    assert "ladle.v1.Ladle" in grpcurl(server, "list")
    for service in ("", "ladle.v1.Ladle"):
        answer = ask(server, "grpc.health.v1.Health/Check", {"service": service})
        assert json.loads(answer) == {"status": "SERVING"}


@pytest.mark.parametrize("layout", ["hwc", "chw"])
@pytest.mark.usefixtures("over_grpc")
def test_other_clients_get_finished_tensors_within_default_limits(server, layout):
    overrides = {"transforms": [{"resize": {"size": 200}}, NORMALIZE], "global_batch_size": 12}
    overrides.update(sources=[{"dataset": "pseudo"}], is_training=False, layout=layout)
    request = {"pipeline": "train", "overrides": json.dumps(overrides)}
    plan = json.loads(ask(server, "ladle.v1.Ladle/DescribePipeline", request))["plan"]
    request = {"plan": plan, "start_step": 4, "num_steps": 9}
    header, _confidence, *chunks = messages(ask(server, "ladle.v1.Ladle/StreamBatches", request))
    assert header["header"]["step"] == "4"
    received = b"".join(base64.b64decode(message["chunk"]) for message in chunks)
    assert len(received) > 4 << 20
    assert (
        received == read(server, "train", start_step=4, overrides=overrides)[0]["image"].tobytes()
    )


@pytest.mark.parametrize(
    ("request_fields", "message"),
    [
        ({"pipeline": "train"}, "num_steps is required"),
        ({"pipeline": "train", "num_steps": -1}, "num_steps is -1"),
        ({"pipeline": "train", "num_steps": 1, "start_step": 2**62}, "start_step is"),
        ({"pipeline": "train", "num_steps": 1, "rank": -1}, "rank is -1"),
        ({"num_steps": 1}, "known: 'eval', 'train', 'views'"),
        ({"plan": {"pipeline": {"layout": 9}}, "num_steps": 1}, "too old"),
    ],
)
def test_bad_requests(server, request_fields, message):
    assert message in ask(server, "ladle.v1.Ladle/StreamBatches", request_fields)


@pytest.mark.usefixtures("over_grpc")
def test_metrics_count_what_was_served(serve, config):
    own = serve(config, threads=3)
    with ladle.Loader(own.address, "eval") as loader:
        take(loader, 4)
        # A batch is not counted if its client hangs up before gRPC has reported it sent.
        wait_until(lambda: served(own, "eval") >= 4)
    wait_until(lambda: metrics(own)['ladle_open_streams{pipeline="eval"}'] == 0)
    found = metrics(own)
    assert found['ladle_batches_served_total{pipeline="eval"}'] == 4
    assert found['ladle_samples_served_total{pipeline="eval"}'] == 61
    assert found['ladle_bytes_served_total{pipeline="eval"}'] == 64 * (32 * 32 * 3 + 4)
    assert found['ladle_source_rows_total{dataset="pseudo",pipeline="eval",source="1"}'] == 50
    assert found['ladle_bad_records_total{pipeline="eval"}'] == 0
    assert found['ladle_stream_starved_seconds_total{pipeline="eval"}'] > 0
    assert found["ladle_workers"] == 3
    assert (found["ladle_ready"], found["ladle_max_streams"]) == (1, 1024)
    process = psutil.Process(own.process.pid)
    resident = found["ladle_process_resident_memory_bytes"]
    assert resident == pytest.approx(process.memory_info().rss, rel=0.3)
    assert 0 < found["ladle_process_cpu_seconds_total"] <= sum(process.cpu_times()[:2]) + 0.1
    assert resident < found["ladle_memory_budget_bytes"] < psutil.virtual_memory().total
    assert found["ladle_worker_busy_seconds_total"] > 0
    for stage in ("read", "decode", "transform", "batch", "send"):
        assert found[f'ladle_stage_seconds_total{{pipeline="eval",stage="{stage}"}}'] > 0


@pytest.mark.unsanitized
def test_a_client_that_never_reads_holds_bounded_memory_and_no_worker(serve, config):
    own = serve(config, threads=2)
    large = {"global_batch_size": 64, "transforms": [{"resize": {"size": 224}}]}
    with (
        connect(own.address) as channel,
        RawStream(channel, plan=plan_of(channel, "train", large), num_steps=10**9) as stalled,
    ):
        stalled.header()
        assert metrics(own)["ladle_buffer_bytes"] // (64 * 224 * 224 * 3 * 4) == 3
        assert len(read(own, "train", 200)) == 200
        wait_until(lambda: metrics(own)['ladle_open_streams{pipeline="train"}'] == 0)
        assert metrics(own)["ladle_buffer_bytes"] // (64 * 224 * 224 * 3 * 4) <= 3
        assert psutil.Process(own.process.pid).memory_info().rss < 400e6
    wait_until(lambda: metrics(own)["ladle_buffer_bytes"] == 0)


def test_sigterm_stops_it_cleanly(serve, config):
    own = serve(config)
    own.process.terminate()
    assert own.process.wait(timeout=30) == 0


def test_bench_reports_the_speed(server):
    report = output_of("bench", server.address, "eval")
    assert re.match(r"61 images in 4 batches, [\d.]+ s\n\d+ images/s", report)
