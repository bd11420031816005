"""Rows wait in the server's memory to be stored together, and none is lost for it."""

import gc

import numpy as np
import pytest

import ladle
from ladle import _labels, _loader, _predictions
from support import metrics, pipeline, wait_until
from teachers import CLASSES, RECORDS, one_pass, predictions, publish, write_pool

P = predictions(0)
ALL = np.arange(RECORDS)
ROWS_TAKEN = 'ladle_label_rows_written_total{dataset="pool"}'


@pytest.fixture
def pool(tmp_path):
    return write_pool(tmp_path)


@pytest.fixture
def every_4_adds(monkeypatch):
    monkeypatch.setattr(_labels, "MAX_HELD_ADDS", 4)
    monkeypatch.setattr(_loader, "MAX_HELD_ADDS", 4)


def kill(server):
    server.process.kill()
    server.process.wait()


def test_ranks_share_their_pieces(serve, pool, tmp_path, every_4_adds):
    client = ladle.Client(serve(pool).address)
    writers = [client.write_labels("pool", "v", rank, 9) for rank in range(9)]
    for index in ALL:
        writers[index % 9].add([index], P[index : index + 1])
    assert 2 <= len(list((tmp_path / "labels/v.draft").glob("rows-*"))) <= 4
    assert [writer.close() for writer in writers][-1]["num_scored"] == RECORDS


@pytest.mark.parametrize("saved_at", [1, 4, 7, 11])
def test_one_ranks_state_is_safe_for_all_when_everything_dies(serve, pool, every_4_adds, saved_at):
    scoring = pipeline("pool", 6, is_training=False)
    servers = [serve(pool) for _ in range(2)]
    loaders = [ladle.Loader(servers[rank].address, scoring, rank, 2) for rank in range(2)]
    writers = [ladle.Client(servers[r].address).write_labels("pool", "v", r, 2) for r in range(2)]
    for _ in range(saved_at):
        for loader, writer in zip(loaders, writers, strict=True):
            index = next(loader)["index"]
            writer.add(index, P[index])
    state = loaders[0].state_dict()
    assert state["step"] == max(saved_at - 4, 0)
    for server, loader in zip(servers, loaders, strict=True):
        loader.close()
        kill(server)

    address = serve(pool).address
    for rank in range(2):
        loader = ladle.Loader(address, scoring, rank, 2)
        loader.load_state_dict(state)
        with ladle.Client(address).write_labels("pool", "v", rank, 2) as writer:
            for batch in loader:
                writer.add(batch["index"], P[batch["index"]])
                assert loader.state_dict()["step"] >= state["step"]
    assert writer.close()["num_scored"] == RECORDS


def test_a_lone_ranks_state_is_exact_and_no_state_is_given_for_rows_in_danger(serve, pool):
    server = serve(pool)
    loader = ladle.Loader(server.address, pipeline("pool", 6, is_training=False))
    writer = ladle.Client(server.address, timeout=0).write_labels("pool", "v")
    writer.add(next(loader)["index"], P[:6])
    assert loader.state_dict()["step"] == 1
    writer.add(next(loader)["index"], P[6:12])
    kill(server)
    with pytest.raises(ladle.UnavailableError):
        loader.state_dict()
    loader.close()
    assert ladle.Client(serve(pool).address).write_labels("pool", "v").close()["num_scored"] == 6


def test_steps_that_add_no_rows_do_not_leave_older_ones_in_danger(serve, pool, every_4_adds):
    server = serve(pool)
    writer = ladle.Client(server.address).write_labels("pool", "v")
    for index in ALL[:3], ALL[:0], ALL[:0], ALL[:0]:
        writer.add(index, P[index])
    kill(server)
    assert ladle.Client(serve(pool).address).write_labels("pool", "v").close()["num_scored"] == 3


def test_a_rank_that_has_closed_still_allows_for_the_others(serve, pool, every_4_adds):
    address = serve(pool).address
    with ladle.Loader(address, pipeline("pool", 6, is_training=False), 0, 2) as loader:
        with ladle.Client(address).write_labels("pool", "v", 0, 2) as writer:
            for _ in range(6):
                writer.add(index := next(loader)["index"], P[index])
        del writer
        assert loader.state_dict()["step"] == 2


def test_a_writer_that_is_dropped_ends_its_stream_and_has_its_rows_stored(serve, pool, tmp_path):
    ladle.Client(serve(pool).address).write_labels("pool", "v").add(ALL[:3], P[:3])
    wait_until(lambda: gc.collect() >= 0 and list(tmp_path.glob("labels/v.draft/rows-*")))


def test_a_state_does_not_pass_the_rows_of_a_writer_that_is_gone(serve, pool):
    servers = [serve(pool) for _ in range(2)]
    client = ladle.Client([server.address for server in servers])
    with ladle.Loader(serve(pool).address, pipeline("pool", 6, is_training=False)) as loader:
        writer = client.write_labels("pool", "v")
        writer.add(next(loader)["index"], P[:6])
        kill(next(s for s in servers if metrics(s).get(ROWS_TAKEN)))
        del writer
        gc.collect()
        assert loader.state_dict()["step"] == 1
    assert client.write_labels("pool", "v").close()["num_scored"] == 6


def test_a_training_run_that_writes_labels_keeps_its_step(serve, pool):
    address = serve(pool).address
    training = pipeline("pool", 6) | {"sources": [{"dataset": "pool", "unlabeled": True}]}
    with ladle.Loader(address, training, 0, 2) as loader:
        writer = ladle.Client(address).write_labels("pool", "v", 0, 2)
        writer.add(index := next(loader)["index"], P[index])
        assert loader.state_dict()["step"] == 1


def test_a_server_that_stops_stores_what_it_holds(serve, pool):
    with ladle.serve(pool) as server:
        writer = ladle.Client(server.address).write_labels("pool", "v")
        writer.add(ALL[:9], P[:9])
    assert ladle.Client(serve(pool).address).write_labels("pool", "v").close()["num_scored"] == 9


def test_keep_first_settles_rows_that_a_dead_teacher_left_at_another_replica(serve, pool):
    first, second = serve(pool), serve(pool)
    old = ladle.Client(first.address).write_labels("pool", "v")
    old.add(ALL[:30], P[:30])
    again = np.nextafter(P, np.float32(0))
    with ladle.Client(second.address).write_labels("pool", "v", keep_first=True) as new:
        new.add(ALL[20:], again[20:])
        old.flush()
    confidence = one_pass(second, {"version": "v"})["confidence"]
    assert (confidence == np.vstack([P[:20], again[20:]]).max(1)).all()


@pytest.mark.parametrize("seed", range(4))
def test_rows_cut_by_the_client_equal_those_cut_by_the_server(serve, tmp_path, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    server = serve(write_pool(tmp_path))
    # Few distinct values make many ties, as half-precision does.
    dense = rng.integers(0, 3, (RECORDS, 40)).astype(np.float32)
    dense = np.where(dense == 0, -0.0, dense / dense.sum(1, keepdims=True))
    options = {"top_k": int(rng.integers(1, 13)), "num_classes": 40}
    sent = sum(map(len, _predictions.requests(ALL, dense, None, options["top_k"])))
    assert sent <= RECORDS * (8 + 12 * options["top_k"]) + 20
    cut = publish(server, "cut", dense, **options)
    monkeypatch.setattr(_predictions, "_are_sound", lambda _: False)
    assert publish(server, "whole", dense, **options)["hash"] == cut["hash"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (P[:2] / 2, "add up to 0.5"),
        (np.log(P[:2]), "apply softmax"),
        (np.full((2, CLASSES), np.nan), "is NaN"),
        (predictions(0, 2, 8), "8 probabilities, but num_classes is 7"),
    ],
)
def test_cutting_hides_no_mistake(serve, pool, rows, message):
    writer = ladle.Client(serve(pool).address).write_labels("pool", "v", top_k=1)
    with pytest.raises(ladle.ConfigError, match=message):
        writer.add([0, 1], rows)
