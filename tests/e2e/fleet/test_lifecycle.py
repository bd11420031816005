"""Starting, reloading and stopping."""

import json
import os
import signal
import subprocess

import grpc
import pytest

import ladle
from commands import refusal_to_start
from devtools import tfrecord
from devtools.raw_client import RawStream, connect, may_retry, unary
from ladle import _schema
from support import jpeg, metrics, pipeline, read, record, reloads, wait_until, write_config

SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"
CLOSING = ("UNAVAILABLE", "the server is shutting down")
# 12 MB a batch: far more than a connection holds.
LARGE = pipeline("pool", 4, [{"resize": {"size": 1000}}])


def write_shard(path, first=0):
    tfrecord.write_shard(path, [record(jpeg(i), i) for i in range(first, first + 4)])


def log_so_far():
    """What `capfd` holds. Its own reading empties it, which loses lines that are on their way."""
    return os.pread(2, 1 << 20, 0).decode()


@pytest.fixture
def configure(tmp_path):
    write_shard(tmp_path / "pool-0")

    def write(datasets=None, **pipelines):
        datasets = datasets or {"pool": {"input_path": "pool-*", "labels_dir": "labels"}}
        return write_config(tmp_path, datasets, pipelines or {"train": LARGE})

    return write


def health(address, name):
    with connect(address) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        return check(b"\x0a" + bytes([len(name)]) + name.encode())


def failure_of(action):
    with pytest.raises(grpc.RpcError) as caught:
        action()
    return caught.value.code().name, caught.value.details()


def first_batch(server, name="train"):
    with (
        connect(server.address) as channel,
        RawStream(channel, pipeline=name, num_steps=1) as stream,
    ):
        return stream.batch()


@pytest.fixture
def launch():
    """Starts a server that logs as JSON, without waiting for it."""
    processes = []

    def start(config, *flags):
        command = ["ladle", "serve", config, "--listen", "127.0.0.1:0", "--metrics-listen", "off"]
        command += ["--log-format", "json", *flags]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(command, text=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def logged(process, start):
    """The rest of the next message that starts this way."""
    messages = (json.loads(line)["message"] for line in process.stderr)
    return next(text for text in messages if text.startswith(start)).removeprefix(start)


def test_it_is_live_but_not_ready_while_it_opens_datasets(launch, configure, tmp_path):
    os.mkfifo(tmp_path / "classes.txt")
    (tmp_path / "images" / "cat").mkdir(parents=True)
    (tmp_path / "images" / "cat" / "0.jpg").write_bytes(jpeg(0))
    config = configure({"pool": {"input_path": "images", "classes_from": "classes.txt"}})
    process = launch(config, "--probe-listen", "127.0.0.1:0")
    address, probes = logged(process, "listening on "), logged(process, "probes on ")
    assert [health(probes, name) for name in ("liveness", "readiness")] == [SERVING, NOT_SERVING]
    assert health(address, "") == NOT_SERVING
    with connect(address) as channel, RawStream(channel, pipeline="train", num_steps=1) as stream:
        assert failure_of(stream.batch)[0] == "UNAVAILABLE"
    (tmp_path / "classes.txt").write_text("cat\n")
    logged(process, "ready")
    assert [health(probes, name) for name in ("liveness", "readiness")] == [SERVING, SERVING]


@pytest.mark.unsanitized
def test_it_is_not_ready_while_its_indexes_leave_no_room_for_a_stream(serve, configure, tmp_path):
    # Left running, this one might index the shards first, and the other would then not load them.
    with serve(configure(), threads=2) as idle:
        own_bytes = int(metrics(idle)["ladle_process_resident_memory_bytes"])
    server = serve(configure(), threads=2, memory_budget=own_bytes + (20 << 20))
    # An index takes 16 bytes a record, and this needs no more than one sound record.
    tfrecord.write_shard(tmp_path / "part", [record(jpeg(0), 0), *[b""] * 50_000])
    for i in range(60):
        os.link(tmp_path / "part", tmp_path / f"many-{i}")

    def readiness():
        return metrics(server)["ladle_ready"], health(server.address, "readiness")

    assert readiness() == (1, SERVING)
    configure({"pool": {"input_path": "many-*"}})
    wait_until(lambda: readiness() == (0, NOT_SERVING))
    assert health(server.address, "liveness") == SERVING
    configure()
    wait_until(lambda: readiness() == (1, SERVING))


def test_the_probes_port_has_nothing_but_health(launch, configure):
    process = launch(configure(), "--probe-listen", "127.0.0.1:0")
    with connect(logged(process, "probes on ")) as channel:
        for method in (
            "/ladle.v1.Ladle/ListPipelines",
            "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
        ):
            call = channel.unary_unary(method)
            assert failure_of(lambda call=call: call(b""))[0] == "UNIMPLEMENTED"


def refuses_calls(channel):
    try:
        unary(channel, "Ladle.ListPipelines")
    except grpc.RpcError as error:
        return (error.code().name, error.details()) == CLOSING
    return False


def test_a_drain_ends_streams_after_a_whole_batch(launch, configure):
    process = launch(configure(), "--probe-listen", "127.0.0.1:0", "--drain-seconds", "600")
    address, probes = logged(process, "listening on "), logged(process, "probes on ")
    logged(process, "ready")
    with connect(address) as channel, RawStream(channel, pipeline="train", num_steps=1) as idle:
        expected = idle.batch()
        # Only now, because a drain cuts off a stream that has not been read for a second.
        with RawStream(channel, pipeline="train", num_steps=100) as busy:
            header = busy.header()
            process.terminate()
            wait_until(lambda: refuses_calls(channel))
            assert health(probes, "readiness") == NOT_SERVING
            assert health(probes, "liveness") == SERVING
            assert busy.rest(header) == expected
            assert failure_of(busy.batch) == failure_of(idle.batch) == CLOSING
    assert process.wait(timeout=60) == 0


def test_a_drain_waits_for_no_stalled_reader_or_idle_writer(serve, configure):
    server = serve(configure(), drain_seconds=600)
    opening = {"dataset": "pool", "version": "v"}
    request = _schema._message("WriteLabelsRequest")(
        opening=opening, index=[0, -1], probabilities=[1, 0, 0, 1]
    )

    def one_request():
        yield request.SerializeToString()
        server.process.wait()

    with connect(server.address) as channel:
        writer = channel.stream_stream("/ladle.v1.LabelStore/WriteLabels")(one_request())
        next(writer)
        assert metrics(server)['ladle_label_rows_written_total{dataset="pool"}'] == 1
        with RawStream(channel, pipeline="train", num_steps=100) as stalled:
            stalled.header()
            server.process.terminate()
            assert server.process.wait(timeout=60) == 0
        assert failure_of(lambda: next(writer))[0] in ("UNAVAILABLE", "CANCELLED")


def test_calls_stuck_on_storage_are_limited_and_cannot_outlast_the_drain(
    serve, configure, tmp_path
):
    (tmp_path / "images" / "cat").mkdir(parents=True)
    (tmp_path / "images" / "cat" / "0.jpg").write_bytes(jpeg(0))
    datasets = {
        "pool": {"input_path": "pool-*"},
        "late": {"input_path": "images", "classes_from": "classes.txt"},
    }
    config = configure(datasets, train=LARGE, late=pipeline("late"))
    server = serve(config, drain_seconds=0, max_streams=2)
    # Each call tries the failed dataset again, and now waits for a writer who never comes.
    os.mkfifo(tmp_path / "classes.txt")
    request = _schema.DescribePipelineRequest(pipeline="late").SerializeToString()
    with connect(server.address) as channel:
        describe = channel.unary_unary("/ladle.v1.Ladle/DescribePipeline")
        # There is room for 64 more than there may be streams.
        calls = [describe.future(request) for _ in range(67)]
        wait_until(lambda: any(call.done() for call in calls))
        (refused,) = (call.exception() for call in calls if call.done())
        assert refused.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert may_retry(refused)
        assert first_batch(server)[0] == 0
        assert health(server.address, "liveness") == SERVING
        # Calls whose clients have left give up their places.
        for call in calls:
            call.cancel()
        assert read(server, "train", 1, timeout=30)
        server.process.terminate()
        assert server.process.wait(timeout=60) == 0


def test_a_config_map_swap_reaches_new_streams_and_leaves_open_ones(serve, configure, tmp_path):
    # Kubernetes points config.json at ..data/config.json, and renames a new ..data over the old.
    def publish(version, seed):
        (tmp_path / version).mkdir()
        configure(train={**LARGE, "seed": seed}).rename(tmp_path / version / "config.json")
        (tmp_path / "..next").symlink_to(version)
        (tmp_path / "..next").rename(tmp_path / "..data")

    publish("..1", seed=1)
    (tmp_path / "mounted.json").symlink_to("..data/config.json")
    server = serve(tmp_path / "mounted.json")
    with (
        connect(server.address) as channel,
        RawStream(channel, pipeline="train", num_steps=1) as stream,
    ):
        before = stream.batch()
        publish("..2", seed=2)
        wait_until(lambda: reloads(server) == 1)
        assert first_batch(server) != before
        stream.ask(num_steps=1)
        assert stream.batch() == before


def test_a_config_that_is_invalid_or_breaks_something_is_not_taken(serve, configure, capfd):
    config = configure()
    server = serve(config)
    before = first_batch(server)
    too_wide = pipeline("pool", 4, [{"random_crop": {"size": 500}}])
    for spoil, cause in [
        (lambda: config.write_text("datasets: ["), "config.json:1"),
        (lambda: configure({"pool": {"input_path": "typo-*"}}), "matches no file"),
        (lambda: configure(train=too_wide, other=LARGE), "pipeline 'train'"),
        (config.unlink, "No such file"),
    ]:
        start = len(log_so_far())
        spoil()
        wait_until(lambda c=cause, s=start: c in log_so_far()[s:].partition("keeping the old")[2])
        assert first_batch(server) == before
    assert metrics(server)['ladle_last_reload_successful{what="config"}'] == 0
    configure()
    wait_until(lambda: metrics(server)['ladle_last_reload_successful{what="config"}'] == 1)


def test_a_config_that_comes_before_its_shards_is_taken_when_they_do(serve, configure, tmp_path):
    server = serve(configure())
    configure({"pool": {"input_path": "later-*"}})
    wait_until(lambda: reloads(server, result="failed") > 0)
    write_shard(tmp_path / "later-0")
    wait_until(lambda: reloads(server) == 1)


def test_a_plan_follows_a_renamed_dataset_but_not_other_records(serve, configure, tmp_path):
    def rename(name, shards):
        count = reloads(server)
        sources = [{"dataset": name}, {"dataset": name, "data_ratio": 0}]
        configure({name: {"input_path": shards}}, train=pipeline(name, sources=sources))
        wait_until(lambda: reloads(server) > count)

    def batch():
        with RawStream(channel, plan=plan, num_steps=1) as stream:
            return stream.batch()

    server = serve(configure())
    rename("old", "pool-*")
    with connect(server.address) as channel:
        plan = unary(channel, "Ladle.DescribePipeline", pipeline="train").plan
        before = batch()
        rename("new", "pool-*")
        assert batch() == before
        write_shard(tmp_path / "other-0", first=10)
        rename("other", "other-*")
        assert "unknown dataset 'old'" in failure_of(batch)[1]
    failed = 'ladle_stream_errors_total{code="INVALID_ARGUMENT",pipeline="custom"}'
    assert metrics(server)[failed] == 1


def test_a_strict_server_starts_only_if_everything_works_or_awaits_labels(serve, configure):
    student = [{"dataset": "pool", "labels": {"version": "unwritten"}}]
    serve(configure(train=LARGE, student={**LARGE, "sources": student}), strict=True)
    too_wide = pipeline("pool", 4, [{"random_crop": {"size": 500}}])
    datasets = {"pool": {"input_path": "pool-*"}, "lost": {"input_path": "lost-*"}}
    for spoil in (lambda: configure(train=LARGE, wide=too_wide), lambda: configure(datasets)):
        config = spoil()
        serve(config)
        with pytest.raises(ladle.LadleError):
            serve(config, strict=True)


def test_a_reload_opens_only_the_datasets_that_have_changed(serve, configure, tmp_path, capfd):
    write_shard(tmp_path / "other-0")
    (tmp_path / "images" / "cat").mkdir(parents=True)
    (tmp_path / "images" / "cat" / "0.jpg").write_bytes(jpeg(0))
    datasets = {name: {"input_path": f"{name}-*"} for name in ("pool", "other")}
    datasets["folder"] = {"input_path": "images"}
    server = serve(configure(datasets))

    def opened_by(change):
        start = len(log_so_far())
        change()
        wait_until(lambda: "reloaded the config" in log_so_far()[start:])
        log = log_so_far()[start:]
        return [name for name in datasets if f"dataset '{name}'" in log]

    def hang_up():
        server.process.send_signal(signal.SIGHUP)

    assert opened_by(hang_up) == []
    before = first_batch(server)
    write_shard(tmp_path / "pool-0", first=10)
    assert opened_by(hang_up) == ["pool"]
    assert first_batch(server) != before
    write_shard(tmp_path / "other-1")
    (tmp_path / "images" / "cat" / "1.jpg").write_bytes(jpeg(1))
    assert opened_by(hang_up) == ["other", "folder"]
    datasets["other"]["label_offset"] = 1
    assert opened_by(lambda: configure(datasets)) == ["other"]


def test_a_config_from_a_pipe_starts_at_the_working_folder_also_in_a_reload(configure):
    config = configure()
    script = 'exec ladle serve <(cat "$0") --listen 127.0.0.1:0 --metrics-listen off "$@"'
    command = ["bash", "-c", script, config, "--log-format", "json"]
    with subprocess.Popen(command, cwd=config.parent, stderr=subprocess.PIPE, text=True) as process:
        try:
            logged(process, "ready")
            process.send_signal(signal.SIGHUP)
            assert logged(process, "reloaded the ") == "config"
        finally:
            process.kill()


def test_json_logs_hold_the_libraries_lines_and_the_last_error(launch, serve, configure):
    config = configure()
    taken = serve(config).address
    log = refusal_to_start(config, "--listen", taken, "--log-format", "json")
    *earlier, last = map(json.loads, log.splitlines())
    assert any("Failed to add port" in line["message"] for line in earlier)
    assert last.keys() == {"time", "severity", "source", "message"}
    assert (last["severity"], last["message"].split(";")[0]) == (
        "ERROR",
        f"cannot listen on {taken}",
    )

    process = launch(config)
    logged(process, "ready")
    # As a library would that knows nothing of our log.
    with open(f"/proc/{process.pid}/fd/2", "wb") as standard_error:
        standard_error.write(b'a "quoted"\tword\n\xff\n')
    assert logged(process, "a ") == '"quoted"\tword'
    assert logged(process, "") == "\\xff"
