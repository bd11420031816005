"""A pool's subfolders may be its teacher's classes, or only days."""

import numpy as np
import pytest

import ladle
from files import write_files
from pools import taught, teach
from support import column, digest, pipeline, read, take, write_config
from teachers import CLASSES, one_pass

POOL = {"dataset": "pool", "unlabeled": True}
DATASETS = {
    "labeled": {"input_path": "labeled"},
    "pool": {"input_path": "pool", "labels_dir": "labels"},
}


def write_trees(folder, subfolders, classes=CLASSES):
    write_files(folder, {f"labeled/class-{i}/a.png": 200 + i for i in range(classes)})
    write_files(folder, {f"pool/{name}/{i}.png": i for i, name in enumerate(subfolders, 10)})


def days(count):
    return [f"may-{day:02}" for day in range(count)]


def student(**labels):
    return pipeline("", 8, sources=[{"dataset": "labeled"}, {"dataset": "pool", "labels": labels}])


def pool_labels(batches):
    rows = column(batches, "source") == 1
    values = column(batches, "image")[rows, 0, 0, 0]
    return dict(zip(values.tolist(), column(batches, "label")[rows].tolist(), strict=True))


@pytest.mark.parametrize(
    ("count", "pipelines"), [(3, {}), (9, {}), (CLASSES, {"student": student(version="v1")})]
)
def test_a_new_day_that_sorts_first_costs_no_label(serve, tmp_path, count, pipelines):
    write_trees(tmp_path, days(count))
    server = serve(write_config(tmp_path, DATASETS, pipelines))
    client = ladle.Client(server.address)
    teach(server, "v1")
    client.correct_labels("pool", "fixes", {"may-00/10.png": 6})
    loader = ladle.Loader(server.address, student(version="v1", corrections=["fixes"]))
    state, before = loader.state_dict(), digest(take(loader, 3))

    write_files(tmp_path, {"pool/april-30/1.png": 1})
    server.reload()
    loader.load_state_dict(state)
    assert digest(take(loader, 3)) == before
    assert teach(server, "v2", only=[1], base="v1")["num_scored"] == count + 1
    loader.switch(labels="v2")
    expected = {value: value % CLASSES for value in [1, *range(10, 10 + count)]} | {10: 6}
    assert pool_labels(take(loader, 3)) == expected
    alone = one_pass(server, {"version": "v2", "corrections": ["fixes"]}, soft_targets={})
    assert alone["label"].tolist() == list(expected.values())


def test_days_that_come_to_number_as_many_as_the_classes_stay_days(serve, tmp_path):
    write_trees(tmp_path, days(CLASSES - 1))
    server = serve(write_config(tmp_path, DATASETS))
    teach(server, "v1")
    for day, value, version, base in ("june-01", 1, "v2", "v1"), ("april-30", 2, "v3", "v2"):
        write_files(tmp_path, {f"pool/{day}/photo.png": value})
        server.reload()
        teach(server, version, only=[value], base=base)
    expected = {value: value % CLASSES for value in [1, 2, *range(10, 16)]}
    assert pool_labels(read(server, student(version="v3"), 2)) == expected


def test_scoring_is_resumed_after_a_new_day(serve, tmp_path):
    write_trees(tmp_path, days(3))
    server = serve(write_config(tmp_path, DATASETS))
    scoring = ladle.Loader(server.address, pipeline("", 1, sources=[POOL], is_training=False))
    scoring.write_labels("v1").add(next(scoring), taught([10]))
    state = scoring.state_dict()
    write_files(tmp_path, {"pool/april-30/1.png": 1})
    server.reload()
    scoring.load_state_dict(state)
    with scoring.write_labels("v1") as writer:
        for batch in scoring:
            writer.add(batch, taught(batch["image"][:, 0, 0, 0]))
    assert pool_labels(read(server, student(version="v1"), 1)) == {10: 3, 11: 4, 12: 5}


def test_a_pool_of_days_is_tied_to_the_classes_of_its_pipelines(serve, tmp_path):
    write_trees(tmp_path, days(3))
    server = serve(write_config(tmp_path, DATASETS, {"student": student(version="v1")}))
    teach(server, "v1")
    (tmp_path / "labeled/class-6").rename(tmp_path / "labeled/aardvark")
    with pytest.raises(ladle.MismatchError, match="numbers of the 7 classes"):
        server.reload()


@pytest.mark.parametrize("classes", [3, CLASSES])
def test_subfolders_that_are_classes_must_keep_their_numbers(serve, tmp_path, classes):
    """The teacher may have room for classes that are yet to come."""
    write_trees(tmp_path, [f"class-{i}" for i in range(classes)], classes)
    server = serve(write_config(tmp_path, DATASETS))
    teach(server, "v1")
    write_files(tmp_path, {"pool/aardvark/1.png": 1, "labeled/aardvark/2.png": 2})
    server.reload()
    with pytest.raises(ladle.LadleError, match=f"numbers of the {classes} classes"):
        read(server, student(version="v1"), 1)


def test_a_flat_pool_may_be_sorted_into_days(serve, tmp_path):
    write_trees(tmp_path, [".", "."])
    server = serve(write_config(tmp_path, DATASETS, {"student": student(version="v1")}))
    teach(server, "v1")
    for value, day in zip((10, 11), days(2), strict=True):
        (tmp_path / "pool" / day).mkdir()
        (tmp_path / f"pool/{value}.png").rename(tmp_path / "pool" / day / "photo.png")
    server.reload()
    assert pool_labels(read(server, "student", 1)) == {10: 3, 11: 4}
    assert np.array_equal(ladle.Client(server.address).read_labels("pool", "v1")["label"], [3, 4])
