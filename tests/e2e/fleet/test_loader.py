"""How the Python loader behaves in a trainer's process."""

import gc
import itertools
import signal
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

import ladle
from support import digest, metrics, read, served, take, wait_until

OPEN_STREAMS = 'ladle_open_streams{pipeline="train"}'


def python(script, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.usefixtures("either_transport")
def test_batches_match_the_description_and_belong_to_the_caller(server):
    description = ladle.Client(server.address).describe("train", rank=1, world_size=2)
    assert [(s["rows"], s["rank_rows"], s["num_records"]) for s in description["sources"]] == [
        (4, 2, 11),
        (12, 6, 50),
    ]
    assert description["sources"][0]["steps_per_pass"] == 2.75
    assert description["batch_bytes"] - description["compact_batch_bytes"] == 8 * 40 * 48 * 9
    with ladle.Loader(server.address, "train", 1, 2) as loader:
        first = next(loader)
        before = digest([first])
        take(loader, 100)
    assert digest([first]) == before
    assert description["fields"] == {
        name: {"dtype": array.dtype.name, "shape": array.shape} for name, array in first.items()
    }
    assert all(array.flags.writeable and array.flags.c_contiguous for array in first.values())


@pytest.mark.usefixtures("either_transport")
def test_a_view_of_an_array_keeps_its_memory_from_being_reused(server):
    # With more, a burst would free more buffers at once than are kept as spares.
    with ladle.Loader(server.address, "train", prefetch=1) as loader:
        kept = [next(loader)["image"][3:].T, memoryview(next(loader)["image"])]
        before = [np.array(view) for view in kept]
        addresses = {next(loader)["image"].ctypes.data for _ in range(100)}
    assert len(addresses) < 20
    assert all(np.array_equal(view, copy) for view, copy in zip(kept, before, strict=True))


def test_a_described_pipeline_can_be_sent_back(server):
    client = ladle.Client(server.address)
    assert client.pipelines() == ["eval", "train", "views"]
    for name in client.pipelines():
        resolved = client.describe(name)["pipeline"]
        assert digest(read(server, resolved, 2)) == digest(read(server, name, 2))


@pytest.mark.usefixtures("either_transport")
def test_it_prefetches_so_far_and_counts_only_what_was_consumed(serve, config):
    own = serve(config)
    with ladle.Loader(own.address, "train", prefetch=5) as loader:
        next(loader)
        wait_until(lambda: served(own) >= 6)
        assert loader.state_dict()["step"] == loader.step == 1
        assert served(own) == 6


def test_each_loop_over_an_evaluation_is_a_whole_pass(server):
    expected = digest(read(server, "eval"))
    with ladle.Loader(server.address, "eval") as loader:
        next(iter(loader))
        for steps in (None, None, loader.num_steps, loader.num_steps):
            assert digest(itertools.islice(loader, steps)) == expected
        batches = iter(loader)
        assert [len(list(itertools.islice(batches, 3))) for _ in range(3)] == [3, 1, 0]
        loader.load_state_dict(loader.state_dict())
        assert digest(loader) == expected


def test_a_finished_training_is_not_silently_repeated(server):
    with ladle.Loader(server.address, "train", overrides={"num_passes": 1}) as loader:
        assert len(list(loader)) == 3
        with pytest.raises(ladle.ConfigError, match="to loop over epochs"):
            iter(loader)


def test_a_dropped_loader_frees_its_stream_and_threads(serve, config):
    own = serve(config)
    threads = threading.active_count()
    loader = ladle.Loader(own.address, "train")
    next(loader)
    assert metrics(own)[OPEN_STREAMS] == 1
    del loader
    gc.collect()
    wait_until(lambda: metrics(own)[OPEN_STREAMS] == metrics(own)["ladle_buffer_bytes"] == 0)
    wait_until(lambda: threading.active_count() <= threads)


@pytest.mark.usefixtures("either_transport")
def test_it_waits_for_a_restarted_server(serve, config, server, tmp_path):
    address = f"unix:{tmp_path}/s"
    first = serve(config, listen=address)
    with ladle.Loader(address, "train", prefetch=1) as loader:
        batches = take(loader, 2)
        first.stop()
        restart = threading.Thread(target=lambda: serve(config, listen=address))
        restart.start()
        batches += take(loader, 3)
        restart.join()
    assert digest(batches) == digest(read(server, "train", 5))


def test_it_gives_up_when_no_server_answers(tmp_path):
    with pytest.raises(ladle.UnavailableError, match=r"no answer from unix:.* in 0\.2 s"):
        ladle.Loader(f"unix:{tmp_path}/s", "train", timeout=0.2)


@pytest.mark.parametrize("state", [{}, {"format": 1, "step": 1, "plan": "?"}, {"format": 2}, None])
def test_a_foreign_state_is_refused(server, state):
    with pytest.raises(ladle.ConfigError):
        ladle.Loader(server.address, "train").load_state_dict(state)


@pytest.mark.parametrize("waiting_in", ["next(loader)", "ladle.Loader(sys.argv[1], 'train')"])
def test_ctrl_c_ends_a_trainer_that_waits_on_a_hung_server(serve, config, waiting_in):
    own = serve(config)
    script = f"""
        import os, signal, sys, threading, ladle
        signal.signal(signal.SIGINT, signal.default_int_handler)
        loader = ladle.Loader(sys.argv[1], "train", prefetch=1)
        next(loader)
        os.kill(int(sys.argv[2]), signal.SIGSTOP)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        while True:
            {waiting_in}
    """
    try:
        with python(script, own.address, own.process.pid) as trainer:
            output, _ = trainer.communicate(timeout=60)
    finally:
        own.process.send_signal(signal.SIGCONT)
    assert output.splitlines()[-1] == "KeyboardInterrupt"
