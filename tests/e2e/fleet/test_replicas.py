"""One rank reading from several replicas."""

import contextlib
import itertools
import json
import logging
import re
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import ladle
from bench.fleet import chaos
from bench.fleet.servers import Link, Replica
from commands import run
from conftest import TRAIN
from devtools.raw_client import STREAM_BATCHES, connect
from ladle import _addresses, _prefetch, _schedule
from support import digest, read, served, take, wait_until


def read_until(loader, condition):
    batches = []
    wait_until(lambda: batches.extend(take(loader, 4)) or condition())
    return batches


def said_by_ladle(caplog):
    """Without what gRPC's threads still log of an earlier test's calls."""
    return [record.message for record in caplog.records if record.name == "ladle"]


def assert_undisturbed(batches, server, start_step=0):
    assert digest(batches) == digest(read(server, "train", len(batches), start_step=start_step))


@pytest.fixture
def link(stack, over_grpc):
    return lambda server: stack.enter_context(contextlib.closing(Link(server.address)))


@pytest.fixture
def replica(stack, config):
    def start(number, port=0, config=config):
        made = Replica(config, f"127.0.0.{number}", port)
        stack.callback(made.stop)
        return made

    return start


@pytest.fixture
def copy(config, tmp_path):
    """A config whose data and pipelines a test may change."""
    shutil.copytree(config.parent, tmp_path / "copy")
    return tmp_path / "copy" / config.name


def edit(config, change):
    content = json.loads(config.read_text())
    change(content)
    config.write_text(json.dumps(content))


def damage(config):
    shard = config.with_name("pseudo-013")
    content = bytearray(shard.read_bytes())
    content[500] ^= 1
    shard.write_bytes(content)


@pytest.fixture
def hosts(monkeypatch):
    """The addresses of every name. No name server is asked."""
    found = []

    def look_up(name, port, *_, **__):
        if not found:
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return [(0, 0, 0, "", (ip, port)) for ip in found]

    monkeypatch.setattr(
        _addresses, "socket", type("", (), {**vars(socket), "getaddrinfo": look_up})
    )
    monkeypatch.setattr(_addresses, "_REFRESH_SECONDS", 0.05)
    return found


@pytest.fixture
def front(stack, serve_handlers, server):
    """Starts a stand-in for `server` that calls `before(context)` ahead of each message."""

    def start(before):
        channel = stack.enter_context(connect(server.address))

        def stream(requests, context):
            call = channel.stream_stream(STREAM_BATCHES)(requests)
            context.add_callback(call.cancel)
            with contextlib.suppress(grpc.RpcError):
                for message in call:
                    before(context)
                    yield message

        describe = channel.unary_unary("/ladle.v1.Ladle/DescribePipeline")
        return serve_handlers(
            "Ladle",
            StreamBatches=grpc.stream_stream_rpc_method_handler(stream),
            DescribePipeline=grpc.unary_unary_rpc_method_handler(lambda r, _: describe(r)),
        )

    return start


def bench(address, *flags):
    return run("bench", address, "train", "--checksums", *flags)


def read_by(client, address, steps, timeout=30):
    """Each batch's checksum. The C++ client's errors are raised here, and its warnings logged."""
    if client == "python":
        with ladle.Loader(address.split(","), "train", timeout=timeout) as loader:
            return [chaos.checksum(batch) for batch in take(loader, steps)]
    result = bench(address, f"--steps={steps}", f"--timeout={timeout}")
    if result.returncode:
        raise ladle.LadleError(result.stderr)
    logging.getLogger("ladle").warning(result.stderr)
    lines = [line.split() for line in result.stdout.splitlines()]
    return [int(words[3], 16) for words in lines if words[0] == "step"]


both_clients = pytest.mark.parametrize("client", ["python", "c++"])


def test_every_kind_of_fault_leaves_the_batches_as_they_were(tmp_path):
    batches, stalls = chaos.run(tmp_path, faults=7, seed=1)
    assert len(stalls) == 7
    assert batches > 7 * chaos.STEPS_PER_FAULT


@pytest.mark.parametrize("prefetch", [1, None])
@pytest.mark.usefixtures("either_transport")
def test_all_replicas_share_the_steps(replica, server, prefetch):
    replicas = [replica(number) for number in (2, 3, 4)]
    with ladle.Loader([r.address for r in replicas], "train", prefetch=prefetch) as loader:
        batches = read_until(loader, lambda: min(map(served, replicas)) >= 30)
        assert loader.wait_seconds > 0
    assert_undisturbed(batches, server)


def test_an_evaluation_ends_with_its_last_step(replica, server):
    with ladle.Loader([replica(2).address, replica(3).address], "eval") as loader:
        assert digest(loader) == digest(loader) == digest(read(server, "eval"))


@pytest.mark.usefixtures("either_transport")
def test_many_replicas_work_but_only_the_window_is_received(replica, monkeypatch):
    replicas = [replica(number) for number in range(2, 6)]
    received = []
    original = _prefetch.BatchReader.read
    monkeypatch.setattr(_schedule, "_LEAST_PATIENCE_SECONDS", 60)
    monkeypatch.setattr(
        _prefetch.BatchReader,
        "read",
        lambda reader, header: received.append(header.step) or original(reader, header),
    )
    with ladle.Loader([r.address for r in replicas], "train", prefetch=1) as loader:
        next(loader)
        wait_until(lambda: min(map(served, replicas)) >= 1 and len(received) >= 3)
    assert sorted(received) == [0, 1, 2]


@both_clients
def test_a_faster_replica_gets_more(replica, link, server, client):
    slow, fast = replica(2), replica(3)
    slowed = link(slow)
    slowed.seconds_per_megabyte = 2
    assert read_by(client, f"{slowed.address},{fast.address}", 300) == read_by(
        client, server.address, 300
    )
    assert served(fast) > 2 * served(slow) > 0


@pytest.mark.usefixtures("either_transport")
def test_a_frozen_replica_is_passed_over_and_used_again(replica, server):
    frozen, sound = replica(2), replica(3)
    with ladle.Loader([frozen.address, sound.address], "train", prefetch=4) as loader:
        batches = take(loader, 5)
        frozen.freeze()
        batches += take(loader, 30)
        frozen.thaw()
        before = served(frozen)
        batches += read_until(loader, lambda: served(frozen) > before + 20)
    assert_undisturbed(batches, server)


@pytest.mark.usefixtures("either_transport")
def test_a_frozen_server_alone_runs_out_the_timeout(replica):
    only = replica(2)
    with (
        ThreadPoolExecutor(1) as pool,
        ladle.Loader(only.address, "train", prefetch=1, timeout=0.1) as loader,
    ):
        in_cpp = pool.submit(bench, only.address, "--seconds=60", "--timeout=0.1")
        next(loader)
        wait_until(lambda: served(only) > 10)
        only.freeze()
        with pytest.raises(ladle.UnavailableError, match="frozen"):
            take(loader, 5)
        assert "frozen" in in_cpp.result().stderr


def test_a_slow_server_is_waited_for_past_the_timeout(front, server):
    opened = threading.Event()
    address = front(lambda _: opened.wait(3.5) or opened.set())
    with ThreadPoolExecutor(2) as pool:
        both = pool.map(lambda client: read_by(client, address, 3, timeout=0.1), ["python", "c++"])
        assert list(both) == [read_by("python", server.address, 3)] * 2


def test_replicas_that_answer_pings_but_never_deliver_run_out_the_stall_timeout(
    front, stack, caplog
):
    released = threading.Event()
    addresses = [front(lambda _: released.wait()) for _ in range(2)]
    stack.callback(released.set)
    message = "did not deliver step 0 in 4 s (stall_timeout)"
    with ThreadPoolExecutor(1) as pool, ladle.Loader(addresses, "train", stall_timeout=4) as loader:
        in_cpp = pool.submit(bench, ",".join(addresses), "--steps=1", "--stall-timeout=4")
        with pytest.raises(ladle.UnavailableError, match=re.escape(message)):
            next(loader)
        assert message in in_cpp.result().stderr
        for said in (caplog.text, in_cpp.result().stderr):
            assert said.count("is slow: step 0") >= 2
        released.set()
        assert next(loader)


def exhaust(context, *, retry):
    context.set_trailing_metadata([("ladle-retry", "1")] if retry else [])
    context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "no room")


@both_clients
def test_overload_is_retried_only_if_the_server_says_so(front, server, client):
    count = itertools.count()
    busy = front(lambda context: next(count) % 7 in (0, 1) and exhaust(context, retry=True))
    assert read_by(client, busy, 9) == read_by(client, server.address, 9)
    with pytest.raises(ladle.LadleError, match=r"no answer from .* in 0\.2 s: overloaded: no room"):
        read_by(client, front(lambda context: exhaust(context, retry=True)), 1, timeout=0.2)
    with pytest.raises(ladle.LadleError, match=r"(?<!overloaded: )no room"):
        read_by(client, front(lambda context: exhaust(context, retry=False)), 1, timeout=3600)


def test_a_stream_closed_in_a_pause_does_not_count_against_the_timeout(link, server, caplog):
    relay = link(server)
    with ladle.Loader(relay.address, "train", prefetch=2, timeout=0) as loader:
        batches = []
        for _ in range(3):
            batches += take(loader, 5)
            relay.cut()
    assert_undisturbed(batches, server)
    assert not said_by_ladle(caplog)


def test_with_none_left_it_says_so_and_waits(replica, server, caplog, monkeypatch):
    monkeypatch.setattr(_prefetch, "QUIET_SECONDS", 0.1)
    first, second = replica(2), replica(3)
    with ladle.Loader([first.address, second.address], "train", prefetch=1) as loader:
        first.stop()
        second.stop()
        with ThreadPoolExecutor(1) as pool:
            batches = pool.submit(take, loader, 5)
            wait_until(lambda: f"waiting up to 300 s for {first.address}" in caplog.text)
            second.start()
            assert_undisturbed(batches.result(), server)


def test_a_name_is_followed_as_replicas_come_and_go(replica, hosts, server):
    first = replica(2)
    hosts.append("127.0.0.2")
    with ladle.Loader(f"ladle.test:{first.port}", "train", prefetch=4) as loader:
        batches = take(loader, 3)
        second = replica(3, first.port)
        hosts.append("127.0.0.3")
        batches += read_until(loader, lambda: served(second) > 10)
        hosts.clear()
        batches += read_until(loader, lambda: loader._replicas._addresses[0].error)
        batches += take(loader, 10)
        first.stop()
        second.stop()
        replica(4, first.port)
        hosts.append("127.0.0.4")
        batches += take(loader, 20)
        last = [f"127.0.0.4:{first.port}"]
        batches += read_until(loader, lambda: [r.label for r in loader._replicas.current()] == last)
    assert_undisturbed(batches, server)


def test_an_unknown_name_is_named(hosts):
    with pytest.raises(ladle.UnavailableError, match=r"cannot resolve ladle\.test: .*no such name"):
        ladle.Loader("dns:///ladle.test:1", "train", timeout=0.1)


def test_both_families_of_a_name_are_one_replica(hosts, serve, config, caplog):
    server = serve(config)
    hosts += ["::1", "127.0.0.1"]
    address = "ladle.test:" + server.address.rpartition(":")[2]
    with ladle.Loader(address, "train") as loader:
        next(loader)
        assert [replica.label for replica in loader._replicas.current()] == [server.address]
    with pytest.raises(ladle.NotFoundError, match=r"^unknown pipeline"):
        ladle.Loader(address, "other", timeout=3600)
    assert not said_by_ladle(caplog)


@both_clients
def test_a_broken_copy_is_left_out_unless_it_is_the_only_one(replica, copy, server, client, caplog):
    damage(copy)
    broken = replica(2, config=copy)
    both = f"{broken.address},{server.address}"
    assert read_by(client, both, 150) == read_by(client, server.address, 150)
    assert f"going on without {broken.address} for now: " in caplog.text
    with pytest.raises(ladle.LadleError, match=r"pseudo-013, record 0.*checksum"):
        read_by(client, f"{broken.address},{replica(3, config=copy).address}", 50, timeout=3600)


@both_clients
def test_other_replicas_do_not_stretch_the_limit_on_bad_records(replica, copy, client):
    for name in ("pseudo-000", "pseudo-013", "pseudo-026"):
        content = bytearray(copy.with_name(name).read_bytes())
        content[500] ^= 1
        copy.with_name(name).write_bytes(content)
    edit(copy, lambda c: c["pipelines"]["train"].update(on_error="skip", max_bad_records=2))
    addresses = f"{replica(2, config=copy).address},{replica(3, config=copy).address}"
    with pytest.raises(ladle.LadleError, match="more than 2 bad records"):
        read_by(client, addresses, 200)


@both_clients
def test_only_the_trailer_says_that_an_error_ends_the_run(front, server, client):
    def read_beside_a_failing_replica(message, trailers):
        failed = threading.Event()

        def fail(context):
            context.set_trailing_metadata(trailers)
            context.add_callback(failed.set)
            context.abort(grpc.StatusCode.DATA_LOSS, message)

        return read_by(client, f"{front(fail)},{front(lambda _: failed.wait(30))}", 100)

    with pytest.raises(ladle.LadleError, match="in any words"):
        read_beside_a_failing_replica("in any words", [("ladle-fatal", "1")])
    checksums = read_beside_a_failing_replica("a shard named (max_bad_records) is damaged", [])
    assert checksums == read_by(client, server.address, 100)


def skipping(config):
    edit(config, lambda c: c["pipelines"]["train"].update(on_error="skip"))
    return config


def read_and_warnings(client, address, steps, caplog):
    caplog.clear()
    return read_by(client, address, steps), caplog.text


@both_clients
def test_rows_that_only_one_replica_skips_come_from_another(replica, copy, client, caplog):
    sound = shutil.copytree(skipping(copy).parent, copy.parent.with_name("sound")) / copy.name
    damage(copy)
    bad, good = replica(2, config=copy), replica(3, config=sound)
    expected = read_by(client, good.address, 100)
    assert read_by(client, bad.address, 100) != expected
    checksums, said = read_and_warnings(client, f"{bad.address},{good.address}", 100, caplog)
    assert checksums == expected
    assert said.count(f"{bad.address} skipped rows of step") == said.count("is damaged") == 1


@both_clients
def test_rows_that_no_replica_can_read_are_skipped(replica, copy, client, caplog):
    damage(skipping(copy))
    first, second = replica(2, config=copy), replica(3, config=copy)
    both = f"{first.address},{second.address}"
    expected, said = read_and_warnings(client, first.address, 40, caplog)
    assert "skipped rows of" not in said
    checksums, said = read_and_warnings(client, both, 40, caplog)
    assert checksums == expected
    assert "skipped rows of" not in said
    second.stop()
    checksums, said = read_and_warnings(client, both, 40, caplog)
    assert checksums == expected
    assert said.count("no other replica could check them") == 1


def test_a_replica_that_refuses_the_plan_is_tried_again(replica, config, copy, server, caplog):
    state = ladle.Loader(server.address, "train", start_step=5).state_dict()
    copy.with_name("pseudo-013").unlink()
    other = replica(2, config=copy)
    with ladle.Loader([other.address, server.address], "train") as loader:
        loader.load_state_dict(state)
        batches = read_until(loader, lambda: f"going on without {other.address}" in caplog.text)
        assert "num_records was 50 and is now 37" in caplog.text
        other.stop()
        other.config = config
        other.start()
        batches += read_until(loader, lambda: served(other) > 0)
    assert_undisturbed(batches, server, 5)


def test_a_refusal_is_raised_only_once_no_other_replica_may_come_back(replica, copy, server):
    state = ladle.Loader(server.address, "train").state_dict()
    copy.with_name("pseudo-013").unlink()
    right, wrong = replica(2), replica(3, config=copy)
    with ladle.Loader([right.address, wrong.address], "train", timeout=0.3) as loader:
        loader.load_state_dict(state)
        right.stop()
        with pytest.raises(ladle.MismatchError, match=f"is now 37.*{right.address}: "):
            next(loader)
    with ladle.Loader([right.address, wrong.address], "train") as loader:
        restart = threading.Timer(0.3, right.start)
        restart.start()
        loader.load_state_dict(state)
        restart.join()
        assert_undisturbed(take(loader, 3), server)


@both_clients
def test_a_replica_without_the_pipeline_or_data_is_left_out(replica, copy, server, client):
    edit(copy, lambda c: c.update(pipelines={}, datasets={"odd": c["datasets"]["odd"]}))
    addresses = f"{replica(2, config=copy).address},{server.address}"
    assert read_by(client, addresses, 9) == read_by(client, server.address, 9)


@both_clients
@pytest.mark.parametrize(
    ("change", "named"), [({"seed": 2}, "seed was . and is now ."), ({"num_steps": 9}, "num_steps")]
)
def test_no_run_starts_on_replicas_that_disagree(replica, copy, server, client, change, named):
    edit(copy, lambda c: c["pipelines"].update(train={**TRAIN, **change}))
    with pytest.raises(ladle.LadleError, match=f"the replicas disagree.*{named}"):
        read_by(client, f"{replica(2, config=copy).address},{server.address}", 1)


def test_a_run_resumes_in_the_middle_of_an_upgrade_and_outlives_it(replica, copy, server):
    state = ladle.Loader(server.address, "train", start_step=3).state_dict()
    edit(copy, lambda c: c["pipelines"]["train"].update(seed=2))
    new, old = replica(2, config=copy), replica(3)
    with ladle.Loader([new.address, old.address], "train", prefetch=2) as loader:
        loader.load_state_dict(state)
        old.stop()
        assert_undisturbed(take(loader, 9), server, 3)
