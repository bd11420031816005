"""The forms that a record's label may take, and records that lack one."""

import tempfile
from pathlib import Path

import pytest

import ladle
from commands import run
from devtools import tfrecord
from files import dot, write_files
from support import pipeline, read, record, write_config

HOT = [[1, 0, 1, 0, 0], [0, 0, 0, 1, 0], [0] * 5]
MULTI_HOT = {"label_encoding": "multi_hot"}


def records(labels):
    return [record(dot(0), label) for label in labels]


def evaluation(dataset="d", rows=3, **fields):
    return pipeline(dataset, rows, is_training=False, **fields)


def several(dataset="d", num_classes=5, **fields):
    return evaluation(dataset, is_multilabel=True, num_classes=num_classes, **fields)


def labels(server, spec):
    return read(server, spec)[0]["label"].tolist()


@pytest.mark.parametrize(
    ("lists", "spec"),
    [
        (HOT, several()),
        (HOT, several(num_classes=9)),
        (HOT, evaluation()),
        ([[0, 1], [], [1, 0]], several(num_classes=2)),
        ([[3], [2, 4], HOT[0]], several()),
    ],
)
def test_lists_that_may_be_multi_hot_need_the_setting(serve_shards, tmp_path, lists, spec):
    spec = {**spec, "on_error": "skip"}
    with pytest.raises(ladle.DataError, match="`label_encoding: multi_hot` if there is one for"):
        read(serve_shards(d=records(lists)), spec)
    result = run("check", write_config(tmp_path, {"d": {"input_path": "d"}}, {"p": spec}))
    assert result.returncode == 1
    assert "label_encoding: multi_hot" in result.stderr


def test_multi_hot_rows_arrive_as_stored(serve_shards, tmp_path):
    server = serve_shards(
        d=(records(HOT), MULTI_HOT),
        floats=(records([[float(bit) for bit in row] for row in HOT]), MULTI_HOT),
        shifted=(records(HOT), {**MULTI_HOT, "label_offset": 1}),
        one=(records([[0, 0, 1], [1, 0, 0], [0, 1, 0]]), MULTI_HOT),
        wrong=(records([[0, 3]]), MULTI_HOT),
    )
    assert labels(server, several()) == labels(server, several("floats")) == HOT
    assert labels(server, several("shifted", 6)) == [[0, *row] for row in HOT]
    assert labels(server, evaluation("one")) == [2, 0, 1]
    with pytest.raises(ladle.DataError, match="holds 3, but label_encoding: multi_hot takes only"):
        read(server, several("wrong", on_error="skip"))
    report = run("check", tmp_path / "d", "--settings", "{label_encoding: multi_hot}").stdout
    assert "labels: 3 classes, stored as 0 to 3" in report


def test_lists_of_classes_need_no_setting_where_they_are_plainly_that(serve_shards):
    server = serve_shards(d=records([[0, 1], [1], [0, 1]]))
    assert labels(server, several(num_classes=2)) == [[1, 1], [0, 1], [1, 1]]


def test_only_an_encoding_that_changes_batches_keeps_a_run_from_resuming(serve, tmp_path):
    tfrecord.write_shard(tmp_path / "d", records([[0, 1], [1], [0, 1]]))

    def loader(**settings):
        # A running server would take up a config that is written over its own.
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        config = write_config(folder, {"d": {"input_path": str(tmp_path / "d")} | settings})
        return ladle.Loader(serve(config).address, several())

    with loader() as first, loader(label_encoding="classes") as same, loader(**MULTI_HOT) as other:
        same.load_state_dict(first.state_dict())
        with pytest.raises(ladle.MismatchError, match="label_encoding"):
            other.load_state_dict(first.state_dict())


def test_an_evaluation_with_classes_needs_labels(serve, tmp_path):
    other_key = tfrecord.example({"image/encoded": dot(0), "class": 1})
    tfrecord.write_shard(tmp_path / "other", [other_key] * 3)
    tfrecord.write_shard(tmp_path / "some", [*records([1, 0]), other_key])
    write_files(tmp_path / "flat", {"a.png": 0, "b.png": 1, "c.png": 2})
    causes = {
        "other": "no label; .*'class'.*set label_field_key .*`unlabeled: true`",
        "some": "record 2.*no feature 'image/class/label'",
        "flat": "no label; give each class a folder.*`unlabeled: true`",
    }
    datasets = {name: {"input_path": name} for name in causes}
    server = serve(write_config(tmp_path, datasets))
    for name, cause in causes.items():
        spec = evaluation(name, num_classes=2)
        with pytest.raises(ladle.LadleError, match=cause):
            read(server, spec)
        assert run("check", write_config(tmp_path, datasets, {"p": spec})).returncode == 1
        spec["sources"][0]["unlabeled"] = True
        assert labels(server, spec) == [-1] * 3


def test_names_are_numbered_as_folders_are(serve_shards):
    server = serve_shards(
        birds=records([b"wren", b"Robin", b" wren\n"]),
        unsaid=records([b"10", b"2", b"1"]),
        **{
            order: (records([b"10", b"2", b"1"]), {"class_order": order, "label_offset": 0})
            for order in ("text", "natural", "number")
        },
    )
    assert labels(server, evaluation("birds")) == [1, 0, 1]
    assert labels(server, evaluation("text")) == [1, 2, 0]
    assert labels(server, evaluation("natural")) == [2, 1, 0]
    assert labels(server, evaluation("number")) == [10, 2, 1]
    with pytest.raises(ladle.ConfigError, match="`class_order: text`"):
        read(server, evaluation("unsaid"))
    unread = evaluation(sources=[{"dataset": "unsaid", "unlabeled": True}])
    assert labels(server, unread) == [-1] * 3


def test_a_record_may_have_several_names(serve_shards):
    server = serve_shards(
        listed=records([[b"b", b"a"], [b"c"], []]),
        joined=(records([b"b; a", b"c;", b""]), {"label_separator": ";"}),
        numbers=(records([1, 2, 3]), {"label_separator": ";"}),
    )
    for name in ("listed", "joined"):
        assert labels(server, several(name, 0)) == [[1, 1, 0], [0, 0, 1], [0, 0, 0]]
    with pytest.raises(ladle.ConfigError, match="label_separator is for labels of text"):
        read(server, several("numbers"))


def test_names_are_found_by_one_scan_of_all_records(tmp_path):
    shard = tmp_path / "d"
    tfrecord.write_shard(shard, records([b"wren"] * 700 + [b"line\nend"]))
    config = write_config(tmp_path, {"d": {"input_path": "d"}}, {"p": evaluation()})
    index = ["index", config, "--records-only", "--cache-dir", tmp_path / "cache"]
    assert run(*index).returncode == 0
    (entry,) = tmp_path.glob("cache/*.labels1")
    written = entry.stat().st_ino
    with ladle.serve(config, cache_dir=tmp_path / "cache") as server:
        assert ladle.Client(server.address).describe("p")["classes"] == ["line\nend", "wren"]
    assert entry.stat().st_ino == written


def test_a_scan_that_met_damage_is_made_again(serve, tmp_path):
    shard = tmp_path / "d"
    tfrecord.write_shard(shard, records([b"wren", b"robin", b"crow"]))
    sound = shard.read_bytes()
    config = write_config(tmp_path, {"d": {"input_path": "d"}})
    for content, expected in [(sound.replace(b"robin", b"rabin"), [1, -1, 0]), (sound, [2, 1, 0])]:
        shard.write_bytes(content)
        assert labels(serve(config), evaluation(on_error="skip")) == expected


def test_whole_floats_and_one_hot_rows_are_classes(serve_shards):
    one_hot = [[0, 0, 1], [1, 0, 0], [0, 1, 0]]
    server = serve_shards(
        floats=records([[2.0], [0.0], [1.0]]),
        rows=records(one_hot),
        float_rows=records([[float(bit) for bit in row] for row in one_hot]),
        pairs=records([[0, 1], [1, 0], [0, 1]]),
        missing=records([[2.0], [float("nan")], [1.0]]),
        blank=records([b"b", b" ", b"a"]),
        fraction=records([[2.0], [0.5], [1.0]]),
    )
    for name in ("floats", "rows", "float_rows"):
        assert labels(server, evaluation(name)) == [2, 0, 1]
        assert labels(server, several(name, 3)) == one_hot
    assert labels(server, evaluation("pairs")) == [1, 0, 1]
    assert labels(server, evaluation("missing")) == [2, -1, 1]
    assert labels(server, evaluation("blank")) == [1, -1, 0]
    with pytest.raises(ladle.DataError, match=r"record 1.*is blank"):
        read(server, pipeline("blank"), 1)
    with pytest.raises(ladle.DataError, match=r"record 1.*holds 0\.5, which is no class"):
        read(server, evaluation("fraction", on_error="skip"))
