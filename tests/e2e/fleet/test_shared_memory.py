"""Batches that a server lends to a trainer on its machine."""

import contextlib
import fcntl
import mmap
import os
import re
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import grpc
import numpy as np
import psutil
import pytest

import ladle
from bench.fleet import chaos
from bench.fleet.load import MIB
from commands import run
from conftest import TRAIN, VIEWS
from devtools.raw_client import RawStream, connect
from ladle import _borrower, _schema
from support import call, digest, metrics, pipeline, read, take, wait_until

LENT = 'ladle_memory_used_bytes{use="lent"}'
PLAIN = pipeline("pseudo", 8, [{"random_resized_crop": {"size": 128}}], num_classes=100)
MIXED = {
    **TRAIN,
    "batch_transforms": [
        {"duplicate": {"field": "image", "to": "unmixed"}},
        {"mixup_and_cutmix": {}},
        {"unique": {"field": "index"}},
    ],
}


def sent_by(server, transport):
    found = metrics(server).items()
    return sum(count for series, count in found if f'transport="{transport}"' in series)


def shared_ranges():
    lines = Path("/proc/self/maps").read_text().splitlines()
    spans = (line.split()[0].split("-") for line in lines if "memfd:ladle-batch" in line)
    return [range(int(start, 16), int(end, 16)) for start, end in spans]


def is_lent(array):
    return any(array.ctypes.data in each for each in shared_ranges())


def python(script, *arguments, under=()):
    command = [*under, sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@pytest.fixture
def own(serve, config):
    return serve(config)


@pytest.mark.parametrize("spec", [TRAIN, VIEWS, MIXED], ids=["floats", "views", "batch ops"])
def test_both_clients_get_the_same_bytes_by_either_transport(own, spec):
    def in_cpp(*flags):
        flags = ["--steps=150", f"--overrides={spec}".replace("True", "true"), *flags]
        printed = run("bench", own.address, "", "--checksums", "--prefetch=4", *flags).stdout
        return [int(each, 16) for each in re.findall(r"crc32c (\w+)", printed)]

    def in_python(**options):
        with ladle.Loader(own.address, spec, prefetch=4, **options) as loader:
            return [chaos.checksum(next(loader)) for _ in range(150)]

    shared = [in_python(), in_cpp()]
    wait_until(lambda: sent_by(own, "shared_memory") >= 300)
    assert sent_by(own, "grpc") == 0
    assert shared == [in_python(shared_memory=False), in_cpp("--no-shared-memory")]
    assert shared[0] == shared[1]
    wait_until(lambda: sent_by(own, "grpc") >= 300)


def test_the_environment_can_turn_it_off(own, monkeypatch):
    monkeypatch.setenv("LADLE_SHARED_MEMORY", "0")
    read(own, "train", 2)
    assert run("bench", own.address, "train", "--steps=2").returncode == 0
    assert sent_by(own, "shared_memory") == 0


@pytest.mark.parametrize("spec", [PLAIN, TRAIN])
def test_images_are_not_copied_and_their_memory_is_mapped_once(server, spec):
    addresses = set()
    with ladle.Loader(server.address, spec, prefetch=2) as loader:
        for _ in range(100):
            image = next(loader)["image"]
            assert is_lent(image)
            assert image.ctypes.data % 64 == 0
            addresses.add(image.ctypes.data)
            image[:] = 0
    assert len(addresses) <= 8


def test_what_is_kept_outlives_later_batches_the_loader_and_the_server(own):
    keepers = [lambda a: a[3:].T, memoryview, np.from_dlpack]
    with ladle.Loader(own.address, PLAIN, prefetch=2) as loader:
        kept = [keep(next(loader)["image"]) for keep in keepers]
        before = [np.array(each) for each in kept]
        for _ in range(50):
            assert is_lent(next(loader)["image"])
    wait_until(lambda: metrics(own)['ladle_open_streams{pipeline="custom"}'] == 0)
    own.stop()
    assert all(is_lent(np.asarray(each)) for each in kept)
    assert all(np.array_equal(*pair) for pair in zip(kept, before, strict=True))


def test_a_trainer_that_keeps_many_gets_copies_until_it_lets_go(server):
    with ladle.Loader(server.address, PLAIN, prefetch=2) as loader:
        batches = take(loader, 40)
        assert 0 < sum(is_lent(batch["image"]) for batch in batches) <= 7
        assert digest(batches) == digest(read(server, PLAIN, 40, shared_memory=False))
        batches.clear()
        assert is_lent(take(loader, 5)[-1]["image"])


def test_small_fields_that_are_collected_hold_no_images(server):
    with ladle.Loader(server.address, {**PLAIN, "soft_targets": {}}, prefetch=2) as loader:
        targets = [next(loader)["target"] for _ in range(30)]
        assert not any(map(is_lent, targets))
        assert is_lent(next(loader)["image"])


def test_a_fork_gives_each_side_a_batch_of_its_own(own):
    script = """
        import os, sys, ladle
        loader = ladle.Loader(sys.argv[1], "train", prefetch=2)
        dropped, changed = next(loader)["image"], next(loader)["image"]
        changed += 1
        before = dropped.copy(), changed.copy()
        wait, go = os.pipe()
        if os.fork() == 0:
            os.read(wait, 1)
            os._exit(0 if (dropped == before[0]).all() and (changed == before[1]).all() else 1)
        del dropped
        changed[:] = 0
        for _ in range(50):
            next(loader)
        os.write(go, b".")
        print(os.wait()[1], changed.any())
    """
    with python(script, own.address) as trainer:
        assert trainer.stdout.read().split() == ["0", "False"]
    assert sent_by(own, "grpc") == 0


def test_kept_batches_count_toward_the_budget_until_their_trainer_dies(own):
    script = """
        import sys, ladle
        with ladle.Loader(sys.argv[1], "train") as loader:
            batch = next(loader)
        print(batch["image"].nbytes, flush=True)
        input()
    """
    with python(script, own.address) as trainer:
        size = int(trainer.stdout.readline())
        wait_until(lambda: metrics(own)['ladle_open_streams{pipeline="train"}'] == 0)
        wait_until(lambda: size <= metrics(own)[LENT] < 2 * size)
        trainer.kill()
    wait_until(lambda: metrics(own)[LENT] == metrics(own)["ladle_buffer_bytes"] == 0)
    assert not [
        each for each in Path(f"/proc/{own.process.pid}/fd").iterdir() if "memfd" in target_of(each)
    ]


def target_of(link):
    with contextlib.suppress(FileNotFoundError):
        return os.readlink(link)
    return ""


@pytest.mark.unsanitized
def test_what_trainers_keep_leaves_most_of_the_budget_to_others(serve, config, own):
    own_bytes = psutil.Process(own.process.pid).memory_info().rss
    server = serve(config, threads=2, memory_budget=own_bytes + 90 * MIB)
    spec = pipeline("pseudo", 4, [{"resize": {"size": 512}}])
    kept = [batch for _ in range(6) for batch in read(server, spec, 6, prefetch=2)]
    assert 0 < sum(is_lent(batch["image"]) for batch in kept) * 3 * MIB <= 30 * MIB
    assert digest(kept) == digest(read(own, spec, 6) * 6)
    assert read(server, {**spec, "global_batch_size": 40}, 1, timeout=20)


@pytest.mark.unsanitized
def test_a_batch_that_only_kept_ones_keep_out_is_told_so(capfd, serve, config, own):
    own_bytes = psutil.Process(own.process.pid).memory_info().rss
    server = serve(config, threads=2, memory_budget=own_bytes + 180 * MIB)
    spec = pipeline("pseudo", 8, [{"resize": {"size": 512}}])
    kept = read(server, spec, 10)
    large = {**spec, "global_batch_size": 200}
    with pytest.raises(ladle.LadleError, match=r"LADLE_SHARED_MEMORY=0 .* hold \d+"):
        read(server, large, 1, timeout=2)
    # Smaller batches still fit, so load balancers must go on sending them.
    assert "not ready" not in capfd.readouterr().err
    del kept
    assert read(server, large, 1, timeout=20)


@pytest.mark.parametrize(
    ("namespaces", "transport"),
    [(["--pid", "--fork", "--mount-proc"], "shared_memory"), (["--net"], "grpc")],
)
def test_a_container_shares_memory_if_it_shares_the_network(config, namespaces, transport):
    if subprocess.run(["unshare", *namespaces, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make namespaces")
    script = """
        import sys, ladle
        from bench.fleet import chaos
        print(chaos.checksum(next(ladle.Loader(sys.argv[1], "train"))))
    """
    with ladle.serve(config) as server:
        with python(script, server.address, under=["unshare", *namespaces]) as trainer:
            checksum = int(trainer.stdout.read())
        wait_until(lambda: sent_by(server, transport) > 0)
        # A batch that is made just as the trainer leaves goes by gRPC in either case.
        assert (sent_by(server, "shared_memory") > 0) == (transport == "shared_memory")
        assert checksum == chaos.checksum(read(server, "train", 1)[0])


def test_a_trainer_that_cannot_map_the_memory_goes_on_with_chunks(own, monkeypatch, caplog):
    expected = digest(read(own, "train", 5, shared_memory=False))

    def refuse(_):
        raise OSError("no address space")

    monkeypatch.setattr(_borrower, "_Mapping", refuse)
    assert digest(read(own, "train", 5)) == expected
    assert not [record for record in caplog.records if record.name == "ladle"]


@pytest.fixture
def offered(stack, own):
    """Opens a stream by hand, and gives its borrower too. `change` may alter the offer first."""

    def start(change=lambda offer: None):
        borrower = stack.enter_context(contextlib.closing(_borrower.Borrower(10)))
        change(borrower.offer)
        channel = stack.enter_context(connect(own.address))
        request = {"pipeline": "train", "num_steps": 1, "shared_memory": borrower.offer}
        return stack.enter_context(RawStream(channel, **request)), borrower

    return start


def first_message(stream):
    return _schema.StreamBatchesResponse.FromString(next(stream._call))


def test_a_socket_of_another_user_than_the_trainers_gets_nothing(offered):
    stream, borrower = offered(lambda offer: setattr(offer, "user", offer.user + 1))
    assert not first_message(stream).HasField("loan")
    with borrower._listener.accept()[0] as caller:
        assert caller.recv(100) == b""


def test_callers_without_the_secret_are_not_taken_for_the_server(offered, stack, own):
    def call_first(offer):
        for greeting in (b"", bytes(16)):
            caller = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            caller.connect(f"\0ladle-batches-{offer.socket}")
            if greeting:
                caller.send(greeting)

    stream, borrower = offered(call_first)
    assert borrower.borrow(first_message(stream).loan).any()
    (listed,) = call(own, "ListStreams").streams
    assert not listed.request.HasField("shared_memory")


def test_a_file_cannot_be_resized_nor_held_without_being_counted(offered, own):
    stream, borrower = offered()
    first_message(stream)
    (descriptor,) = socket.recv_fds(borrower._accept(), 1, 1)[1]
    with open(descriptor, "rb") as file, mmap.mmap(descriptor, 0) as mapped:
        for size in (0, 1 << 30):
            with pytest.raises(PermissionError):
                os.ftruncate(descriptor, size)
        assert any(mapped[:1000])
        assert metrics(own)[LENT] >= len(mapped)
        fcntl.flock(file, fcntl.LOCK_UN)
        wait_until(lambda: metrics(own)[LENT] == 0)
        assert os.fstat(descriptor).st_blocks == 0


@pytest.mark.parametrize("slots", [[-1], [7], [0, 0]])
def test_only_what_is_on_loan_can_be_returned(offered, slots):
    stream, _ = offered()
    first_message(stream)
    stream.ask(returned_slots=slots)
    with pytest.raises(grpc.RpcError, match="is not on loan"):
        first_message(stream)
