"""The server as operators and other clients see it."""

import base64
import json
import queue
import re
import subprocess

import grpc
import psutil
import pytest

from ladle import _schema
from support import NORMALIZE, metrics, read, wait_until


def grpcurl(server, method, request=None):
    data = ["-d", json.dumps(request)] if request is not None else []
    command = ["grpcurl", "-plaintext", *data, server.address, method]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return result.stdout + result.stderr


def messages(text):
    return [json.loads(part) for part in re.findall(r"^\{.*?^\}", text, re.DOTALL | re.MULTILINE)]


def test_reflection_and_health(server):
    assert "ladle.v1.Ladle" in grpcurl(server, "list")
    for service in ("", "ladle.v1.Ladle"):
        answer = grpcurl(server, "grpc.health.v1.Health/Check", {"service": service})
        assert json.loads(answer) == {"status": "SERVING"}


@pytest.mark.parametrize("layout", ["hwc", "chw"])
def test_other_clients_get_finished_tensors_within_default_limits(server, layout):
    overrides = {"transforms": [{"resize": {"size": 200}}, NORMALIZE], "global_batch_size": 12}
    overrides.update(sources=[{"dataset": "pseudo"}], is_training=False, layout=layout)
    request = {"pipeline": "train", "overrides": json.dumps(overrides)}
    plan = json.loads(grpcurl(server, "ladle.v1.Ladle/DescribePipeline", request))["plan"]
    request = {"plan": plan, "start_step": 4, "num_steps": 9}
    header, _confidence, *chunks = messages(
        grpcurl(server, "ladle.v1.Ladle/StreamBatches", request)
    )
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
    assert message in grpcurl(server, "ladle.v1.Ladle/StreamBatches", request_fields)


def test_metrics_count_what_was_served(serve, config):
    own = serve(config, threads=3)
    read(own, "eval")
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
    described = _schema.DescribePipelineRequest(
        pipeline="train",
        overrides=json.dumps({"global_batch_size": 64, "transforms": [{"resize": {"size": 224}}]}),
    )
    with grpc.insecure_channel(own.address) as channel:
        describe = channel.unary_unary("/ladle.v1.Ladle/DescribePipeline")
        plan = _schema.PipelineDescription.FromString(describe(described.SerializeToString())).plan
        requests = queue.SimpleQueue()
        requests.put(_schema.StreamBatchesRequest(plan=plan, num_steps=10**9).SerializeToString())
        stalled = channel.stream_stream("/ladle.v1.Ladle/StreamBatches")(iter(requests.get, None))
        next(stalled)
        assert metrics(own)["ladle_buffer_bytes"] // (64 * 224 * 224 * 3 * 4) == 3
        assert len(read(own, "train", 200)) == 200
        wait_until(lambda: metrics(own)['ladle_open_streams{pipeline="train"}'] == 0)
        assert metrics(own)["ladle_buffer_bytes"] // (64 * 224 * 224 * 3 * 4) <= 3
        assert psutil.Process(own.process.pid).memory_info().rss < 400e6
        requests.put(None)
    wait_until(lambda: metrics(own)["ladle_buffer_bytes"] == 0)


def test_sigterm_stops_it_cleanly(serve, config):
    own = serve(config)
    own.process.terminate()
    assert own.process.wait(timeout=30) == 0


def test_bench_reports_the_speed(server):
    command = ["ladle", "bench", server.address, "eval"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.match(r"61 images in 4 batches, [\d.]+ s\n\d+ images/s", report)
