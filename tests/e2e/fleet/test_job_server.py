"""The private server that a job's ranks share, as `ladle.torch.load` gets it."""

import gc
import os
import pickle
import socket
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import ladle
from ladle._job_server import HeldData
from support import jpeg, pipeline, wait_until

RANK = """
import sys, ladle
from ladle._job_server import HeldData
from support import pipeline
print("ready", flush=True)
held = HeldData({sys.argv[1]: {"input_path": sys.argv[1]}}, {})
for _ in sys.stdin:
    address = held.address(2)
    next(ladle.Loader(address, pipeline(sys.argv[1]), 0, 1, timeout=5))
    print(address, flush=True)
"""


def add_image(folder, number):
    (folder / "cat").mkdir(parents=True, exist_ok=True)
    (folder / "cat" / f"{number}.jpg").write_bytes(jpeg(number))


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_image(tmp_path / "train", 0)
    add_image(tmp_path / "val", 1)


def hold(name, **options):
    return HeldData({name: {"input_path": name}}, options)


def records(held, name):
    return ladle.Client(held.address(1)).describe(pipeline(name))["sources"][0]["num_records"]


def socket_of(address):
    return Path(address.removeprefix("unix:"))


@pytest.fixture
def start_rank(stack):
    def start(data, port):
        paths = os.pathsep.join([str(Path(__file__).parents[1]), os.environ["PYTHONPATH"]])
        rank = subprocess.Popen(
            [sys.executable, "-c", RANK, data],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "MASTER_PORT": str(port), "PYTHONPATH": paths},
        )
        stack.enter_context(rank)
        stack.callback(rank.kill)
        assert rank.stdout.readline() == "ready\n"
        return rank

    return start


def read_in(*ranks):
    """Has each read a batch, all at once, and gives their servers' addresses."""
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    return [rank.stdout.readline().strip() for rank in ranks]


def test_a_jobs_ranks_share_a_server_until_the_last_has_died(start_rank):
    ranks = [start_rank(data, 1) for data in ("train", "train", "val")]
    stranger = start_rank("train", 2)
    address, *others, strangers = read_in(*ranks, stranger)
    assert others == [address] * 2
    assert socket_of(strangers).exists()
    assert strangers != address
    assert stat.S_IMODE(socket_of(address).parent.stat().st_mode) == 0o700

    (starter,) = [rank for rank in ranks if psutil.Process(rank.pid).children()]
    (server,) = psutil.Process(starter.pid).children()
    ranks.remove(starter)
    starter.kill()
    starter.wait()
    ranks.append(start_rank("val", 1))
    assert read_in(*ranks) == [address] * 3
    for rank in ranks:
        rank.kill()
    wait_until(lambda: not socket_of(address).parent.exists())
    wait_until(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)
    assert read_in(stranger) == [strangers]


def test_more_datasets_join_the_server_and_leave_the_others_as_they_are(tmp_path):
    train = hold("train")
    address = train.address(1)
    add_image(tmp_path / "train", 2)
    val = hold("val")
    assert val.address(1) == address
    assert (records(train, "train"), records(val, "val")) == (1, 1)
    del val
    again = hold("train")
    assert again.address(1) == address
    assert records(again, "train") == 2
    with pytest.raises(ladle.ConfigError, match="unknown dataset 'val'"):
        records(again, "val")
    del train, again
    gc.collect()  # The error above refers to them.
    wait_until(lambda: not socket_of(address).exists())


def test_a_server_that_is_stopping_or_killed_gets_a_successor():
    for _ in range(5):
        assert records(hold("train"), "train") == 1
    before = set(psutil.Process().children())
    held = hold("train", threads=1)
    held.address(1)
    (server,) = set(psutil.Process().children()) - before
    server.kill()
    assert records(hold("train", threads=1), "train") == 1


@pytest.mark.parametrize("is_first", [True, False])
def test_a_mistake_is_the_error_of_who_made_it_and_keeps_no_server(is_first):
    before = set(psutil.Process().children())
    train = hold("train")
    if not is_first:
        train.address(1)
    with pytest.raises(ladle.NotFoundError, match=r"dataset 'trian'.*no such file") as kept:
        hold("trian").address(1)
    assert records(train, "train") == 1
    del train
    wait_until(lambda: set(psutil.Process().children()) <= before)
    assert kept.traceback


def test_relative_paths_start_where_the_data_was_named(tmp_path, monkeypatch):
    first = hold("train")
    for number in range(3):
        add_image(tmp_path / "elsewhere/train", number)
    monkeypatch.chdir(tmp_path / "elsewhere")
    second = hold("train")
    copy = pickle.loads(pickle.dumps(first))
    assert [records(each, "train") for each in (first, second, copy)] == [1, 3, 1]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_can_neither_join_nor_pose_as_the_server():
    def as_stranger(action):
        os.seteuid(61002)
        try:
            action()
        finally:
            os.seteuid(0)

    held = hold("train")
    address = held.address(1)
    name = held._name
    with socket.socket(socket.AF_UNIX) as stranger:
        as_stranger(lambda: stranger.connect(name))
        assert stranger.recv(1) == b""
    del held
    wait_until(lambda: not socket_of(address).exists())
    with socket.socket(socket.AF_UNIX) as stranger:
        as_stranger(lambda: (stranger.bind(name), stranger.listen()))
        with pytest.raises(ladle.AccessError, match="user 61002 holds the socket"):
            hold("train").address(1)
