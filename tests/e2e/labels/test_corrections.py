"""Corrections and exclusions: as a version with a base, and as a list that a source applies."""

import re

import numpy as np
import pytest

import ladle
from commands import output_of, run
from files import write_files
from pools import named, store, taught, teach
from support import column, digest, pipeline, take, write_config
from teachers import CLASSES, one_pass, publish, selecting

NAMES = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu"]


def write_data(folder, values, form="folder"):
    write_files(folder / "zoo", {f"{name}/{i}.png": 200 + i for i, name in enumerate(NAMES)})
    datasets = {
        "pool": store(folder / "pool", form, named(values)) | {"labels_dir": "labels"},
        "zoo": {"input_path": "zoo", "labels_dir": "zoo-labels"},
    }
    sources = [{"dataset": "zoo"}, {"dataset": "pool", "labels": {"version": "v1"}}]
    return write_config(folder, datasets, {"student": pipeline("", 4, sources=sources)})


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("corrections"), range(10))


@pytest.fixture(scope="module")
def own(config):
    with ladle.serve(config, strict=False) as server:
        teach(server, "v1", only=range(9))
        yield server


@pytest.fixture
def client(own):
    return ladle.Client(own.address)


def classes_of(server, labels, **fields):
    rows = one_pass(server, labels, **fields)
    return dict(zip(rows["image"][:, 0, 0, 0].tolist(), rows["label"].tolist(), strict=True))


def report(server, labels, **source):
    spec = selecting(labels)
    spec["sources"][0] |= source
    return ladle.Client(server.address).describe(spec)["sources"][0]["selection"]


TEACHERS = {value: value % CLASSES for value in range(9)}
MENDED = {value: label for value, label in (TEACHERS | {1: 5, 9: 2}).items() if value != 3}


def test_a_version_stores_only_what_differs_from_its_base(own, client):
    fixes = {"001.png": "fox", "009.png": np.int64(2)}
    info = client.correct_labels("pool", "mended", fixes, exclude=["003.png"], base="v1")
    assert [info[f"num_{what}"] for what in ("scored", "corrected", "excluded")] == [9, 2, 1]
    assert classes_of(own, {"version": "mended"}) == MENDED
    rows = one_pass(own, {"version": "mended", "min_confidence": 0.506}, soft_targets={})
    assert rows["index"].tolist() == [1, 7, 8, 9]
    expected = [np.eye(CLASSES)[5], *taught([7, 8]), np.eye(CLASSES)[2]]
    np.testing.assert_allclose(rows["target"], expected, rtol=1e-6)

    assert client.correct_labels("pool", "mended", fixes, exclude=["003.png"], base="v1") == info
    with pytest.raises(ladle.ConfigError, match="exists and cannot change"):
        client.correct_labels("pool", "mended", fixes, base="v1")
    # Neither a correction nor an exclusion gives way to a teacher that comes later.
    teach(own, "rescored", only=[3, 9], base="mended")
    assert classes_of(own, {"version": "rescored"}) == MENDED


def test_a_list_applies_to_each_teacher_as_the_pool_grows(serve, tmp_path):
    server = serve(write_data(tmp_path, range(10, 20)))
    client = ladle.Client(server.address)
    client.correct_labels("pool", "first", {"011.png": 0, "012.png": 0}, exclude=["013.png"])
    client.correct_labels("pool", "fixes", {"012.png": 1}, exclude=["019.png"], base="first")
    server = serve(write_data(tmp_path, [0, 1, *range(10, 19)], "packed"))
    teach(server, "v2", only=range(1, 19))
    labels = {"version": "v2", "corrections": ["fixes"]}
    expected = {value: value % CLASSES for value in [1, 10, *range(14, 19)]} | {11: 0, 12: 1}
    assert classes_of(server, labels) == expected
    counted = ("kept", "unscored", "excluded", "corrected", "lapsed_corrections")
    assert [report(server, labels)[name] for name in counted] == [9, 1, 1, 2, 1]
    part = report(server, labels, where={"image/filename": {"not": ["013.png", "011.png"]}})
    assert [part[name] for name in counted[:4]] == [8, 1, 0, 1]


def test_a_list_applies_to_the_labels_in_the_records(own, client):
    client.correct_labels("zoo", "fixes", {"bee/1.png": "gnu"}, exclude=["cat/2.png"])
    rows = one_pass(own, {"corrections": ["fixes"]}, dataset="zoo", soft_targets={})
    assert rows["index"].tolist() == [0, 1, 3, 4, 5, 6]
    assert rows["label"].tolist() == rows["target"].argmax(1).tolist() == [0, 6, 3, 4, 5, 6]
    assert report(own, {"corrections": ["fixes"]}, dataset="zoo")["excluded"] == 1


def test_corrections_are_refused_once_their_classes_are_renumbered(serve, tmp_path):
    config = write_data(tmp_path, range(3))
    client = ladle.Client(serve(config).address)
    client.correct_labels("zoo", "fixes", {"bee/1.png": "ant"})
    client.correct_labels("zoo", "leaks", exclude=["bee/1.png"])
    (tmp_path / "zoo" / "ant").rename(tmp_path / "zoo" / "yak")
    server = serve(config)
    with pytest.raises(ladle.LadleError, match=r"fixes\.labels: it keeps the numbers"):
        classes_of(server, {"corrections": ["fixes"]}, dataset="zoo")
    assert 201 not in classes_of(server, {"corrections": ["leaks"]}, dataset="zoo")


def test_a_run_switches_to_a_list_keeps_it_and_pins_it(own, client):
    client.correct_labels("pool", "leak", exclude=["004.png"])
    publish(own, "next", taught(range(1, 11)))
    spec = selecting({"version": "v1"}, is_training=True)
    with ladle.Loader(own.address, spec) as loader:
        loader.switch(labels={"corrections": ["leak"]}, step=1)
        loader.switch(labels="next", step=2)
        batches = take(loader, 2)
        state = loader.state_dict()
        batches += take(loader, 1)
    assert [4 in batch["index"] for batch in batches] == [True, False, False]
    assert (column(batches[2:], "label") == (column(batches[2:], "index") + 1) % CLASSES).all()
    with ladle.Loader(own.address, spec) as loader:
        loader.load_state_dict(state)
        assert digest(take(loader, 1)) == digest(batches[2:])
    client.delete_labels("pool", "leak")
    client.correct_labels("pool", "leak", exclude=["005.png"])
    with ladle.Loader(own.address, spec) as loader, pytest.raises(ladle.LadleError, match="label"):
        loader.load_state_dict(state)


TABLES = [
    "key,label\n001.png,fox\n003.png,exclude\n009.png,2\n",
    "\ufeffFixes\r\n\r\nLabel;Key\r\n5;001.png\r\nEXCLUDE;003.png\r\n;\r\ncat;'009.png\r\n",
    "key\tlabel\tcorrection\r000.png\t0\t\r001.png\t1\tnumber:5\r003.png\t3\texclude\r009.png\t\tcat",
    "filename,class\n001.png,5.0\n001.png,fox\n003.png,exclude\n009.png,name:cat\n",
]


@pytest.mark.parametrize("number", range(len(TABLES)))
def test_tables_as_people_save_them(own, client, tmp_path, number):
    (tmp_path / "fixes.csv").write_bytes(TABLES[number].encode())
    client.correct_labels("pool", f"table-{number}", tmp_path / "fixes.csv")
    assert classes_of(own, {"version": "v1", "corrections": [f"table-{number}"]}) == MENDED


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("key,label\n001.png,1\n\n1.png,2\n", "line 4: no record has the key '1.png'; the first"),
        ("key,label\n001.png,fix\n", "line 2: unknown class 'fix'"),
        ("key,label\n001.png,7\n", "line 2: the class 7 is outside 0 to 6"),
        ("key,label\n001.png,\n", "line 2: it has no class"),
        ("key,label\n001.png,1\n001.png,exclude\n", "line 3: the record has another correction"),
        ("key,label,correction\n001.png,1,\n", "the column 'correction' is blank"),
        ("key,label,class\n001.png,1,2\n", "both 'label' and 'class' could hold the correction"),
        ("key,note\n001.png,a\n", "needs a column 'correction' or 'label'"),
        ("index,label\n1,2\n", "needs a column 'key'"),
    ],
)
def test_a_mistake_in_a_table_is_named_and_nothing_is_published(client, tmp_path, text, error):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(ladle.ConfigError, match=r"bad\.csv.*" + re.escape(error)):
        client.correct_labels("pool", "bad", tmp_path / "bad.csv")
    assert "bad" not in [info["version"] for info in client.list_labels("pool")]


def test_mistakes_in_python(own, client):
    for arguments, error in [
        ({"labels": {1: 2}}, "1 is no key"),
        ({"labels": {"001.png": -1}}, "records to drop go in `exclude`"),
        ({"labels": {"001.png": "3"}}, "unknown class '3'"),
        ({"exclude": "001.png"}, "must be a list of keys"),
        ({}, "no corrections were given"),
    ]:
        with pytest.raises(ladle.ConfigError, match=error):
            client.correct_labels("pool", "bad", **arguments)
    with pytest.raises(ladle.ConfigError, match="'v1' is a teacher's, and has no corrections"):
        classes_of(own, {"version": "v1", "corrections": ["v1"]})


def test_the_command_needs_no_server(own, config, tmp_path):
    (tmp_path / "fixes.csv").write_text(TABLES[0])
    (tmp_path / "leaks.txt").write_text("000.png\n002.png\n")
    correct = ("labels", "correct", config, "pool")
    told = output_of(*correct, "by-hand", tmp_path / "fixes.csv", "--base", "v1")
    assert "9 of 10 records scored, 2 corrected, 1 excluded, base v1" in told
    output_of(*correct, "leaks", tmp_path / "leaks.txt", "--exclude")
    found = classes_of(own, {"version": "by-hand", "corrections": ["leaks"]})
    assert found == {value: label for value, label in MENDED.items() if value not in (0, 2)}
    assert "is the base of" in run("labels", "delete", config, "pool", "v1").stderr


def test_a_name_or_a_class_that_could_be_two_is_refused_with_the_remedy(serve, tmp_path):
    write_files(tmp_path / "digits", {"1/a.png": 1, "2/b.png": 2})
    datasets = {
        "pool": store(tmp_path / "pool", "webdataset", named(range(8))) | {"labels_dir": "labels"},
        "digits": {"input_path": "digits", "labels_dir": "digit-labels"},
    }
    server = serve(write_config(tmp_path, datasets))
    client = ladle.Client(server.address)
    teach(server, "v1")
    with pytest.raises(ladle.ConfigError, match="2 records have the key '1'") as refusal:
        client.correct_labels("pool", "fixes", exclude=["1"])
    _, in_second_tar = re.findall(r"1#\w+", str(refusal.value))
    client.correct_labels("pool", "fixes", exclude=[in_second_tar], base="v1")
    assert sorted(classes_of(server, {"version": "fixes"})) == [0, 1, 2, 3, 4, 6, 7]

    (tmp_path / "fixes.csv").write_text("key,label\n1/a.png,1\n")
    with pytest.raises(ladle.ConfigError, match="write number:1 or name:1"):
        client.correct_labels("digits", "fixes", tmp_path / "fixes.csv")
