"""A run whose pool grows or shrinks, and a teacher that scores only what is new."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import golden
import ladle
import parquet_files
from devtools import tars, tfrecord
from files import dot, write_files
from support import column, digest, pipeline, read, take, write_config
from teachers import CLASSES, one_pass, predictions, student

TEACHERS = {"round-1": predictions(1, 256), "round-2": predictions(2, 256)}
CROP = [{"random_crop": {"size": 4, "padding": 1}}]
STUDENT = student("round-1", transforms=CROP, soft_targets={})
POOL = {"dataset": "pool", "unlabeled": True}
UNLABELED = pipeline("", 8, CROP, sources=[POOL])
OLD, NEW = list(range(100, 130)), [*range(10, 15), *range(150, 155)]


class Pool:
    """Images that are known by their value, as loose files or in shards of five."""

    def __init__(self, folder, kind="shards", values=OLD):
        self.folder, self.kind = folder, kind
        (folder / "pool").mkdir()
        self.add(values)
        labeled = ({"image/encoded": dot(200 + i), "label": i % CLASSES} for i in range(20))
        tfrecord.write_shard(folder / "labeled", map(tfrecord.example, labeled))
        path = "pool" if kind == "files" else "pool/*"
        datasets = {
            "pool": {"input_path": path, "labels_dir": "labels"},
            "labeled": {"input_path": "labeled"},
        }
        self.config = write_config(folder, datasets)

    def add(self, values):
        if self.kind == "files":
            write_files(self.folder / "pool", {f"{value:03}.png": value for value in values})
            return
        for start in range(0, len(values), 5):
            some = values[start : start + 5]
            path = self.folder / "pool" / f"x{some[0]:03}x"
            if self.kind == "parquet":
                parquet_files.write_dots(path.with_suffix(".parquet"), *some)
            elif self.kind == "tars":
                path.with_suffix(".tar").write_bytes(
                    tars.tar_of({f"{v}.png": dot(v) for v in some})
                )
            else:
                records = (tfrecord.example({"image/encoded": dot(v), "odd": v % 2}) for v in some)
                tfrecord.write_shard(path, records)

    def remove_first(self):
        """Returns how many records went."""
        min((self.folder / "pool").iterdir()).unlink()
        return 1 if self.kind == "files" else 5


def values_of(batch):
    return batch["image"].max(axis=(1, 2, 3))


def scoring_loader(address, rank=0, world_size=1, **source):
    spec = pipeline("", 4, sources=[POOL | source], is_training=False)
    return ladle.Loader(address, spec, rank, world_size)


def score(address, version, world_size=1, **source):
    """Returns the values of the images that the teacher saw."""
    seen = []
    for rank in range(world_size):
        scoring = scoring_loader(address, rank, world_size, **source)
        with scoring.write_labels(version) as writer:
            for batch in scoring:
                writer.add(batch, TEACHERS.get(version, TEACHERS["round-2"])[values_of(batch)])
                seen += values_of(batch)[batch["valid"]].tolist()
    assert writer.wait()["published"]
    return sorted(seen)


def pool_rows(batches):
    rows = column(batches, "source") == 1
    values = np.concatenate([values_of(batch) for batch in batches])
    return values[rows], column(batches, "label")[rows]


def teachers_labels(values):
    return [TEACHERS["round-1" if v in OLD else "round-2"][v].argmax() for v in values]


@pytest.mark.parametrize("kind", ["shards", "files"])
def test_two_ranks_take_up_a_grown_pool_and_resume_anywhere(serve, tmp_path, kind):
    pool = Pool(tmp_path, kind)
    early, late = serve(pool.config), serve(pool.config)
    both = [early.address, late.address]
    score(both, "round-1", 2)
    undisturbed = [read(early, STUDENT, 8, rank=rank, world_size=2) for rank in range(2)]
    ranks = [ladle.Loader(both, STUDENT, rank, 2, prefetch=1) for rank in range(2)]
    got, states = [[], []], {}

    def train(steps):
        for _ in range(steps):
            states[ranks[0].step] = json.dumps(ranks[0].state_dict())
            for rank, loader in enumerate(ranks):
                got[rank].append(next(loader))
                # So that each step comes from the servers as they are by then.
                loader.close()

    train(2)
    pool.add(NEW)
    early.reload()
    train(2)
    for order in (both, both[::-1]):
        with pytest.raises(ladle.MismatchError, match="the replicas disagree"):
            next(ladle.Loader(order, STUDENT))
    assert score(early.address, "round-2", 2, unscored_in="round-1") == NEW
    ranks[0].switch(labels="round-2", step=8)
    # The other rank's call comes after the pool has grown once more.
    pool.add([0, 1, 2, 3, 4])
    late.reload()
    ranks[1].switch(labels="round-2", step=8)
    assert ranks[0].state_dict() == ranks[1].state_dict()
    train(8)

    assert [digest(each[:8]) for each in got] == [digest(each) for each in undisturbed]
    values, labels = pool_rows([got[rank][step] for step in range(8, 12) for rank in range(2)])
    assert set(values) == {*OLD, *NEW}
    assert labels.tolist() == teachers_labels(values)

    fresh = serve(pool.config, cache_dir=tmp_path / "another-cache")
    for step in (1, 5, 7, 8, 10):
        with ladle.Loader(fresh.address, STUDENT, 1, 2) as resumed:
            resumed.load_state_dict(json.loads(states[step]))
            if step == 1:
                resumed.switch(labels="round-2", step=8)
            assert digest(take(resumed, 12 - step)) == digest(got[1][step:])


@pytest.mark.parametrize("kind", ["shards", "files", "parquet", "tars"])
def test_any_growth_leaves_a_saved_run_its_bytes(serve, tmp_path, kind):
    rng = random.Random(kind)
    groups = [list(range(start, start + 5)) for start in rng.sample(range(0, 200, 5), 10)]
    pool = Pool(tmp_path, kind, [value for _ in range(4) for value in groups.pop()])
    server = serve(pool.config)
    narrowed = POOL | {"part": [0.2, 1]} | ({"where": {"odd": 1}} if kind == "shards" else {})
    specs = [
        UNLABELED,
        {**UNLABELED, "shuffle_buffer_size": 6, "cycle_length": 2},
        {**UNLABELED, "run_length": 2, "repeats": 2},
        {**UNLABELED, "sources": [narrowed]},
    ]
    if kind == "parquet":
        specs.append({**UNLABELED, "sources": [{"dataset": "pool", "where": {"label": 1}}]})
    saved = []
    while groups:
        for spec in specs:
            with ladle.Loader(server.address, spec, start_step=rng.randrange(9)) as loader:
                saved.append((spec, loader.state_dict(), digest(take(loader, 3))))
        pool.add(groups.pop() + groups.pop())
        server.reload()
    for spec, state, expected in saved:
        with ladle.Loader(server.address, spec) as loader:
            loader.load_state_dict(state)
            assert digest(take(loader, 3)) == expected


def test_a_stored_list_of_format_1_still_finds_its_records(serve_shards, tmp_path):
    stored = shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "labels")
    records = golden.records()
    server = serve_shards(data=([*records[5:], *records], {"labels_dir": "labels"}))
    with ladle.Loader(server.address, golden.PIPELINES["crops"]) as loader:
        loader.load_state_dict(json.loads((stored / "state-2.json").read_text()))
        assert digest(take(loader, 2)) == "8f6bcfccd9cc91bf"


def test_a_pool_without_labels_is_taken_up_by_its_size(serve, tmp_path, caplog):
    pool = Pool(tmp_path)
    server = serve(pool.config)
    undisturbed = read(server, UNLABELED, 3)
    loader = ladle.Loader(server.address, UNLABELED)
    state = loader.state_dict()
    pool.add(NEW)
    with pytest.raises(ladle.MismatchError, match=r"to 40 records, but this server has 30.*reload"):
        loader.switch(records=40, step=3)
    server.reload()
    loader.switch(records=30, step=1)
    loader.switch(records=40, step=3)
    assert digest(take(loader, 3)) == digest(undisturbed)
    grown = take(loader, 5)
    assert sorted(np.concatenate([values_of(batch) for batch in grown])) == sorted(OLD + NEW)

    loader.load_state_dict(state)
    next(loader)
    assert "goes on with the 30 that it had; switch(records=40)" in caplog.text
    loader.load_state_dict(state, allow_changes=True)
    assert loader.describe()["sources"][0]["num_records"] == 40


@pytest.mark.parametrize("kind", ["shards", "files"])
def test_removed_records_are_an_error_that_names_the_way_on(serve, tmp_path, kind):
    pool = Pool(tmp_path, kind)
    server = serve(pool.config)
    score(server.address, "round-1")
    loader = ladle.Loader(server.address, STUDENT)
    take(loader, 2)
    loader.close()
    before = loader.state_dict()
    gone = pool.remove_first()
    server.reload()
    way_on = rf"{gone} of them are not among the {30 - gone} .*switch\(records={30 - gone}\)"
    with pytest.raises(ladle.MismatchError, match=way_on):
        next(loader)
    with pytest.raises(ladle.MismatchError, match=way_on + ".*allow_changes"):
        ladle.Loader(server.address, STUDENT).load_state_dict(before)
    loader.switch(records=30 - gone)
    values, labels = pool_rows(take(loader, 3))
    assert set(values) == set(OLD[gone:])
    assert labels.tolist() == teachers_labels(values)

    # A version from before the removal does not bring the old records back.
    later = ladle.Loader(server.address, UNLABELED)
    later.switch(labels="round-1")
    assert later.describe()["sources"][0]["selection"]["kept"] == 30 - gone


def test_other_records_of_the_same_number_are_named_by_their_hash(serve, tmp_path):
    pool = Pool(tmp_path)
    server = serve(pool.config)
    loader = ladle.Loader(server.address, UNLABELED)
    pool.remove_first()
    pool.add(NEW[:5])
    server.reload()
    with pytest.raises(ladle.ConfigError, match="one of their hashes") as refusal:
        loader.switch(records=30)
    loader.switch(records=str(refusal.value).split()[-2])
    assert set(np.concatenate([values_of(b) for b in take(loader, 4)])) == {*OLD[5:], *NEW[:5]}


def test_stored_labels_must_be_as_they_were(serve, tmp_path):
    write_files(tmp_path, {"tree/b/1.png": 1, "tree/b/2.png": 2, "tree/c/3.png": 3})
    server = serve(write_config(tmp_path, {"tree": {"input_path": "tree", "labels_dir": "l"}}))
    spec = pipeline("tree", 3)
    loader = ladle.Loader(server.address, spec)
    state, expected = loader.state_dict(), digest(take(loader, 2))
    write_files(tmp_path, {"tree/b/0.png": 9})
    server.reload()
    loader.load_state_dict(state)
    assert digest(take(loader, 2)) == expected
    loader.switch(records=4)
    assert 9 in np.concatenate([values_of(batch) for batch in take(loader, 2)])

    write_files(tmp_path, {"tree/a/4.png": 4})
    server.reload()
    with pytest.raises(ladle.MismatchError, match="classes do not start with the 2"):
        loader.switch(records=5)
    with pytest.raises(ladle.MismatchError, match="records_hash was"):
        loader.load_state_dict(state)


def test_a_list_that_is_damaged_or_cannot_be_stored_is_told(serve, tmp_path, caplog):
    pool = Pool(tmp_path, "files")
    server = serve(pool.config)
    state = ladle.Loader(server.address, UNLABELED).state_dict()
    (path,) = (tmp_path / "labels" / "records").iterdir()
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    pool.add(NEW)
    server.reload()
    with pytest.raises(ladle.DataError, match=f"{path.name}: it is damaged"):
        ladle.Loader(server.address, UNLABELED).load_state_dict(state)

    (tmp_path / "labels" / "records").rename(tmp_path / "elsewhere")
    (tmp_path / "labels" / "records").touch()
    assert read(server, UNLABELED, 1)
    assert "dataset 'pool' must not change during this run" in caplog.text


def test_scoring_that_has_begun_goes_on_after_the_pool_grew(serve, tmp_path):
    pool = Pool(tmp_path)
    server = serve(pool.config)
    scoring = scoring_loader(server.address)
    writer = scoring.write_labels("round-1")
    for batch in take(scoring, 3):
        writer.add(batch, TEACHERS["round-1"][values_of(batch)])
    state = scoring.state_dict()
    pool.add(NEW)
    server = serve(pool.config)
    scoring = scoring_loader(server.address)
    scoring.load_state_dict(state)
    with scoring.write_labels("round-1") as writer:
        for batch in scoring:
            writer.add(batch, TEACHERS["round-1"][values_of(batch)])
    rows = one_pass(server, {"version": "round-1"})
    assert values_of(rows).tolist() == OLD
    assert rows["label"].tolist() == teachers_labels(OLD)


def test_only_the_unscored_are_scored_and_there_may_be_none(serve, tmp_path):
    pool = Pool(tmp_path)
    server = serve(pool.config)
    with pytest.raises(ladle.NotFoundError, match="round-1"):
        scoring_loader(server.address, unscored_in="round-1")
    score(server.address, "round-1")
    pool.add(NEW)
    server.reload()
    odd = [value for value in NEW if value % 2]
    assert score(server.address, "odd", unscored_in="round-1", where={"odd": 1}) == odd
    assert score(server.address, "round-2", unscored_in="odd") == sorted({*NEW} - {*odd})
    assert score(server.address, "round-3", 2, unscored_in="round-2") == []
    rows = one_pass(server, {"version": "round-3"}, soft_targets={})
    values = values_of(rows)
    assert values.tolist() == sorted(OLD + NEW)
    expected = [TEACHERS["round-1" if value in OLD else "round-2"][value] for value in values]
    np.testing.assert_allclose(rows["target"], expected, atol=1e-3)
    with pytest.raises(ladle.ConfigError, match="has scored them all"):
        read(server, {**UNLABELED, "sources": [POOL | {"unscored_in": "round-3"}]})
