"""Repeated augmentation."""

import json

import numpy as np
import pytest

import ladle
from devtools import tfrecord
from support import call, column, digest, jpeg, pipeline, read, record, take, write_config

RECORDS, BAD = 60, 7
CROP = [{"random_resized_crop": {"size": 8}}]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repeats")
    records = [record(jpeg(i), i % 4) for i in range(RECORDS)]
    tfrecord.write_shard(folder / "sound", records)
    tfrecord.write_shard(folder / "damaged", [*records[:BAD], record(b"junk", 0), *records[:4]])
    datasets = {name: {"input_path": name} for name in ("sound", "damaged")}
    with ladle.serve(write_config(folder, datasets)) as running:
        yield running


def stream(server, spec, steps, **options):
    return column(read(server, spec, steps, **options), "index")


@pytest.mark.parametrize("seed", range(8))
def test_the_order_is_repeated_and_dealt_to_the_ranks_in_turn(server, seed):
    rng = np.random.default_rng(seed)
    repeats, world_size, start = (int(rng.integers(2, 6)) for _ in range(3))
    rows = world_size * int(rng.integers(1, 6))
    order = [{}, {"shuffle": False}, {"shuffle_buffer_size": 9}, {}][seed % 4]
    selection = [{}, {"part": [0, 0.5]}, {"labels": {"class_weights": [1, 2, 0, 1]}}][seed % 3]
    sources = [{"dataset": "sound", **selection}]
    spec = pipeline("", rows, CROP, sources=sources, seed=seed, **order)
    steps = 400 // rows
    whole = read(server, spec | {"repeats": repeats}, steps)
    expected = np.repeat(stream(server, spec, steps), repeats)[: steps * rows]
    assert (column(whole, "index") == expected).all()
    first = column(whole, "image")[:repeats]
    assert len({image.tobytes() for image in first}) == repeats
    for rank in range(world_size):
        place = {"rank": rank, "world_size": world_size, "start_step": start}
        own = [{k: v[rank::world_size] for k, v in each.items()} for each in whole[start:][:3]]
        assert digest(read(server, spec | {"repeats": repeats}, 3, **place)) == digest(own)


def test_a_pass_keeps_its_length_and_as_many_passes_as_repeats_see_every_record(server):
    with ladle.Loader(server.address, pipeline("sound", 10, repeats=3, num_passes=3)) as loader:
        assert loader.describe()["sources"][0]["steps_per_pass"] == 6
        index = column(list(loader), "index")
    assert len(set(index[:RECORDS])) == RECORDS // 3
    assert np.bincount(index).tolist() == [3] * RECORDS


def test_a_source_has_its_own_and_an_evaluation_has_none(server):
    sources = [{"dataset": "sound", "repeats": 1}, {"dataset": "sound"}]
    spec = pipeline("", 12, sources=sources, repeats=3)
    index = stream(server, spec, 1)
    assert [len(set(index[:6])), len(set(index[6:]))] == [6, 2]
    assert stream(server, spec | {"is_training": False}, None).tolist() == [*range(RECORDS)] * 2


def test_one_repeat_is_no_change_to_a_saved_run(server):
    state = ladle.Loader(server.address, pipeline("sound")).state_dict()
    assert ladle.Loader(server.address, pipeline("sound", repeats=1)).state_dict() == state
    with pytest.raises(ladle.MismatchError, match="repeats was 0 and is now 2"):
        ladle.Loader(server.address, pipeline("sound", repeats=2)).load_state_dict(state)


@pytest.mark.parametrize("seed", range(6))
def test_a_switch_of_repeats_or_rows_goes_on_with_the_next_record(server, seed):
    rng = np.random.default_rng(seed)
    spec = pipeline("sound", 5, repeats=3)
    order = iter(stream(server, pipeline("sound", 100), 2).tolist())
    repeats, waiting, expected, batches, states = 3, [], [], [], []
    with ladle.Loader(server.address, spec) as loader:
        for _ in range(14):
            if rng.random() < 0.5:
                rows, switched = int(rng.integers(1, 9)), int(rng.integers(1, 5))
                loader.switch(global_batch_size=rows, repeats=switched)
                waiting, repeats = waiting if switched == repeats else [], switched
            states.append(loader.state_dict())
            batches.append(next(loader))
            for _ in batches[-1]["index"]:
                waiting = waiting or [next(order)] * repeats
                expected.append(waiting.pop())
    assert column(batches, "index").tolist() == expected
    for state, batch in zip(states, batches, strict=True):
        with ladle.Loader(server.address, spec) as loader:
            loader.load_state_dict(state)
            assert digest(take(loader, 1)) == digest([batch])


def test_new_labels_begin_with_a_whole_record(server):
    with ladle.Loader(server.address, pipeline("sound", 4, repeats=2)) as loader:
        loader.switch(step=1, repeats=3)
        loader.switch(step=2, labels={"per_class": 2})
        index = column(take(loader, 8)[2:], "index").reshape(-1, 3)
    assert (index == index[:, :1]).all()
    assert sorted(index[:, 0]) == list(range(8))


def test_a_new_pass_has_a_new_order_and_begins_with_a_whole_record(server):
    spec = pipeline("sound", 4, repeats=2)
    with ladle.Loader(server.address, spec) as loader:
        loader.switch(step=2, new_pass=True)
        loader.switch(step=1, repeats=3)
        index = column(take(loader, 47)[2:], "index").reshape(-1, 3)
    assert (index == index[:, :1]).all()
    assert sorted(index[:, 0]) == list(range(RECORDS))
    assert (index[:, 0] != stream(server, spec, 30)[::2]).any()


def test_runs_are_repeated_if_the_rows_allow_it(server):
    spec = pipeline("sound", 3, run_length=4)
    repeated = spec | {"global_batch_size": 9, "repeats": 3}
    assert (stream(server, repeated, 50) == np.repeat(stream(server, spec, 50), 3)).all()
    with pytest.raises(ladle.ConfigError, match="which is 2, must divide the source's 3 rows"):
        read(server, spec | {"repeats": 2}, 1)


def test_a_substitute_is_repeated_like_the_record_that_it_replaces(server):
    spec = pipeline("damaged", 4, repeats=3, on_error="skip")
    index = stream(server, spec, 45).reshape(-1, 3)
    assert (index == index[:, :1]).all()
    assert set(index.ravel()) == set(range(12)) - {BAD}


def test_an_explanation_tells_the_repeat_and_the_pass(server):
    spec = pipeline("sound", 8, repeats=3)
    index = stream(server, spec, 8)
    for position in range(56, 64):
        told = call(server, "ExplainRow", overrides=json.dumps(spec), step=7, row=position % 8)
        assert (told.index, told.repeat) == (index[position], position % 3)
        assert getattr(told, "pass") == position // RECORDS


@pytest.mark.parametrize("repeats", [-1, 1025])
def test_repeats_out_of_range_are_refused(server, repeats):
    with pytest.raises(ladle.ConfigError, match=f"repeats is {repeats}"):
        read(server, pipeline("sound", repeats=repeats), 1)
