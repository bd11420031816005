"""ladle.serve."""

import base64
import html
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import types
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

import ladle
from devtools import tfrecord
from support import NORMALIZE, decode, jpeg, pipeline, read, record, wait_until, write_config


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def sockets(monkeypatch):
    """A TMPDIR that is short enough for a socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        monkeypatch.setenv("TMPDIR", name)
        yield Path(name)


def test_a_dict_takes_paths_from_the_working_folder_and_leaves_no_file(tmp_path, monkeypatch):
    folder = tmp_path / "a [1], b"
    folder.mkdir()
    tfrecord.write_shard(folder / "données", [record(jpeg(i), i) for i in range(4)])
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    resize = types.MappingProxyType({"resize": {"size": np.array([5, 7])}})
    config = {
        "datasets": {"d": {"input_path": Path("données"), "label_offset": np.int64(2)}},
        # More than a pipe holds.
        "pipelines": {f"p{i}": pipeline("d", 4, [resize], shuffle=np.False_) for i in range(600)},
    }
    with ladle.serve(config) as server:
        (batch,) = read(server, "p599", 1)
    assert list(tmp_path.rglob("*")) == [folder, folder / "données"]
    assert batch["image"].shape == (4, 5, 7, 3)
    assert batch["label"].tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        ({"dataset": {}}, {}, r"start: config: unknown key 'dataset'"),
        ({}, {}, "start: config: "),
        ({"datasets": {"d": {"input_path": object()}}}, {}, "cannot be part of"),
        ("missing.yaml", {}, "start: missing.yaml: .*[Nn]o such file"),
        ({"pipelines": "x" * 200_000}, {"thread": 2}, "not expected.*--thread"),
        ({}, {"token_file": ""}, "the path is empty"),
        ({}, {"program": "false"}, "ended with status 1"),
    ],
    ids=range(7),
)
def test_a_failed_start_gives_the_cause_and_leaves_nothing(given, options, cause, sockets):
    own = psutil.Process()
    children = set(own.children())
    with pytest.raises(ladle.LadleError, match=cause):
        ladle.serve(given, **options)
    assert set(own.children()) <= children
    assert not any(sockets.iterdir())


def test_it_starts_only_if_every_pipeline_works(tmp_path):
    tfrecord.write_shard(tmp_path / "train", [record(jpeg(0), 0)])
    datasets = {name: {"input_path": tmp_path / name} for name in ("train", "val")}
    pipelines = {name: pipeline(name) for name in datasets}
    config = {"datasets": datasets, "pipelines": pipelines}
    with pytest.raises(ladle.LadleError, match=r"did not start.*dataset 'val'.*no such file"):
        ladle.serve(config)
    with ladle.serve(config, strict=False) as server:
        assert read(server, "train", 1)
    shutil.copy(tmp_path / "train", tmp_path / "val")
    pipelines["val"]["transforms"] = [{"random_crop": {"size": 500}}]
    with pytest.raises(ladle.LadleError, match=r"did not start.*pipeline 'val'"):
        ladle.serve(config)


@pytest.mark.parametrize("name", ["x" * 100, "a b,c%41?#", "missing"], ids=range(3))
def test_a_temporary_folder_that_cannot_hold_a_socket_is_passed_over(
    config, sockets, monkeypatch, name
):
    if name != "missing":
        (sockets / name).mkdir()
    monkeypatch.setenv("TMPDIR", str(sockets / name))
    with ladle.serve(config) as server:
        assert read(server, "train", 1)
    assert not Path(server.address.removeprefix("unix:")).parent.exists()


def test_the_socket_of_a_killed_server_is_removed(config, sockets):
    with ladle.serve(config) as server:
        assert server.address.startswith(f"unix:{sockets}/")
        server.process.kill()
    assert not any(sockets.iterdir())


def test_a_server_that_is_stopped_while_it_starts_removes_its_socket(sockets):
    # The config never comes.
    command = ["ladle", "serve", "/dev/stdin", "--listen=private", "--metrics-listen=off"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        wait_until(lambda: any(sockets.iterdir()))
        process.terminate()
        process.wait()
    assert not any(sockets.iterdir())


def test_the_server_package_is_preferred_to_path(config, tmp_path, monkeypatch):
    program = shutil.which("ladle")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ladle.LadleError, match="install ladle-server"):
        ladle.serve(config)
    (tmp_path / "ladle").symlink_to("/bin/false")
    (tmp_path / "ladle_server.py").write_text(f"def program(): return {program!r}")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        with ladle.serve(config, probe_listen="127.0.0.1:0", metrics_listen="off") as server:
            assert read(server, "train", 1)
            assert server.metrics_url is None
    finally:
        sys.modules.pop("ladle_server", None)


@pytest.mark.parametrize("ending", ["os._exit(0)", "os.kill(os.getpid(), 9)", "sys.exit()"])
def test_it_ends_with_its_trainer_and_not_with_a_forked_child(config, sockets, ending):
    script = f"""
        import gc, os, sys, ladle
        server = ladle.serve(sys.argv[1])
        if os.fork() == 0:
            with server:
                sys.exit()
        os.wait()
        if os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        address, pid = server.address, server.process.pid
        del server
        gc.collect()
        next(ladle.Loader(address, "train", timeout=5))
        print(pid, flush=True)
        {ending}
    """
    command = [sys.executable, "-c", textwrap.dedent(script), os.fspath(config)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as trainer:
        pid = int(trainer.stdout.readline())
        wait_until(lambda: has_ended(pid))
    assert not any(sockets.iterdir())


def test_the_log_is_quiet_unless_asked_for(config, monkeypatch, capfd):
    monkeypatch.delenv("LADLE_LOG_LEVEL")
    with ladle.serve(config) as server:
        assert read(server, "train", 1)
    assert capfd.readouterr().err == ""
    ladle.serve({"datasets": {"d": {"input_path": "/missing"}}}, strict=False).stop()
    assert "no such file" in capfd.readouterr().err
    ladle.serve(config, log_level="info").stop()
    assert "11 records" in capfd.readouterr().err


@pytest.mark.parametrize("as_file", [False, True])
def test_reload_picks_up_new_files_or_says_why_not(tmp_path, as_file):
    def records():
        return ladle.Client(server.address).describe(pipeline("d"))["sources"][0]["num_records"]

    tfrecord.write_shard(tmp_path / "shard-0", [record(jpeg(0), 0)])
    datasets = {"d": {"input_path": f"{tmp_path}/shard-*"}}
    with ladle.serve(
        write_config(tmp_path, datasets) if as_file else {"datasets": datasets}
    ) as server:
        tfrecord.write_shard(tmp_path / "shard-1", [record(jpeg(1), 1)])
        assert records() == 1
        server.reload()
        assert records() == 2
        (tmp_path / "shard-2").write_bytes((tmp_path / "shard-1").read_bytes()[:-9])
        with pytest.raises(ladle.DataError, match="shard-2"):
            server.reload()
        assert records() == 2
    with pytest.raises(ladle.UnavailableError, match="has stopped"):
        server.reload()


def test_a_server_that_is_replaced_stops_once_nothing_uses_it(config):
    server = ladle.serve(config)
    loader, first = ladle.Loader(server.address, "train", timeout=5), server.process
    server = ladle.serve(config)
    address, second = str(server.address), server.process
    with ladle.serve(config) as server:
        assert type(pickle.loads(pickle.dumps(address))) is str
        assert next(loader)
        assert ladle.Client(address, timeout=5).pipelines()
        del loader, address
        wait_until(lambda: has_ended(first.pid) and has_ended(second.pid))
        assert read(server, "train", 1)


@pytest.fixture
def notebook(monkeypatch):
    """A stand-in for IPython, with the cells that have run as `In` and its output as `shown`."""
    shell = types.SimpleNamespace(kernel=None, user_ns={"In": [""]}, shown=[])
    display = types.SimpleNamespace(display=lambda data, raw: shell.shown.append(data["text/html"]))
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    return shell


def test_a_cell_that_runs_again_stops_its_servers_though_the_notebook_keeps_them(
    config, notebook, stack
):
    servers = []
    for cell, count in (("two", 2), ("another", 1), ("two", 2)):
        notebook.user_ns["In"].append(cell)
        servers += [stack.enter_context(ladle.serve(config)) for _ in range(count)]
    assert ["stopped" in repr(each) for each in servers] == [True, True, False, False, False]


@pytest.fixture
def flowers(serve, tmp_path):
    """A loader of plain images, whose shade tells their class."""
    for name, shade in (("daisy", 40), ("<rose>", 200)):
        (tmp_path / name).mkdir()
        for i in range(3):
            Image.new("RGB", (9, 9), (shade, 90, 7)).save(tmp_path / name / f"{i}.png")
    server = serve({"datasets": {"flowers": {"input_path": tmp_path}}})
    return lambda **fields: ladle.Loader(
        server.address, pipeline("flowers", 4, [NORMALIZE], dtype="float32", layout="chw", **fields)
    )


def figures_in(page):
    found = re.findall(r'base64,(\S+)".*?<figcaption.*?>(.*?)</figcaption>', page)
    return [
        (decode(base64.b64decode(png)).getpixel((4, 4)), html.unescape(name)) for png, name in found
    ]


def test_show_draws_the_next_batch_as_it_was_stored_with_class_names(flowers, notebook, tmp_path):
    colours = {"daisy": (40, 90, 7), "<rose>": (200, 90, 7)}
    with flowers(is_training=True, shuffle=True) as loader:
        next(loader)
        loader.show()
        names = [loader.classes[label] for label in next(loader)["label"]]
    assert figures_in(notebook.shown[0]) == [(colours[name], name) for name in names]
    assert "<rose>" not in notebook.shown[0]
    with flowers(is_training=False) as loader:
        next(loader)
        loader.show(path=tmp_path / "last.html")
        with pytest.raises(ladle.ConfigError, match=r"must end in \.html"):
            loader.show(path=tmp_path / "last.png")
    assert len(figures_in((tmp_path / "last.html").read_text())) == 2


def test_show_names_both_classes_of_a_mixed_row_and_needs_no_notebook(
    flowers, sockets, capsys, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(sockets))
    mixup = {"mixup_and_cutmix": {"cutmix_alpha": 0, "mixup_alpha": 50, "label_smoothing": 0}}
    with flowers(
        is_training=True, shuffle=False, num_classes=3, batch_transforms=[mixup]
    ) as loader:
        loader.show(1)
    ((_, caption),) = figures_in(Path(capsys.readouterr().out.split()[-1]).read_text())
    assert re.fullmatch(r"<rose>: 0\.\d+, daisy: 0\.\d+", caption)


def test_objects_say_what_they_are(flowers, server):
    assert repr(flowers(is_training=False)) == (
        "<ladle.Loader: evaluation on flowers (6 records), 2 classes; "
        "image float32[4, 3, 9, 9], label int64[4]; rank 0 of 1, step 0>"
    )
    assert server.address in repr(server)
    assert server.address in repr(ladle.Client(server.address))


def test_a_state_of_an_earlier_step_has_the_switches_since(server):
    with ladle.Loader(server.address, "train") as loader:
        loader.switch(data_ratio=1, step=2)
        states = []
        for _ in range(4):
            states.append(loader.state_dict())
            next(loader)
        assert [loader.state_dict(step) for step in range(4)] == states
        with pytest.raises(ladle.ConfigError, match="from step 0 to step 4"):
            loader.state_dict(5)
        loader.load_state_dict(states[3])
        with pytest.raises(ladle.ConfigError, match="from step 2 to step 3"):
            loader.state_dict(1)
