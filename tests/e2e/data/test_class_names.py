"""Class names: how they reach the trainer, count the classes, and line datasets up."""

import base64
import signal

import numpy as np
import pytest

import ladle
from commands import output_of, run
from devtools import objects, tfrecord
from files import dot, write_files
from ladle import _schema
from support import column, digest, pipeline, read, record, reloads, take, wait_until, write_config

KINDS = ["tree", "packed", "text"]


def write(folder, name, classes, kind="tree", **settings):
    """A dataset with one image for each class, whose pixels are the name's first letter."""
    if kind == "text":
        records = [record(dot(ord(each[0])), each.encode()) for each in classes]
        tfrecord.write_shard(folder / name, records)
        return {"input_path": name, **settings}
    write_files(folder / name, {f"{each}/1.png": ord(each[0]) for each in classes})
    if kind == "tree":
        return {"input_path": name, **settings}
    output_of("pack", name, f"{name}-packed", cwd=folder)
    return {"input_path": f"{name}-packed", **settings}


@pytest.fixture
def serve_classes(serve, tmp_path_factory):
    """Serves one dataset for each keyword: its classes as one string, or (classes, settings)."""

    def start(kind="tree", pipelines=None, files=None, **given):
        folder = write_files(tmp_path_factory.mktemp("classes"), files or {})
        datasets = {}
        for name, content in given.items():
            classes, settings = content if isinstance(content, tuple) else (content, {})
            datasets[name] = write(folder, name, classes.split(), **{"kind": kind, **settings})
        server = serve(write_config(folder, datasets, pipelines))
        server.folder = folder
        return server

    return start


def mix(*names, **fields):
    return pipeline("", 12, sources=[{"dataset": name} for name in names], **fields)


def letters(batches):
    """The (letter, label) pairs that occur, as text."""
    valid = column(batches, "valid")
    values = column(batches, "image")[valid, 0, 0, 0]
    pairs = zip(values, column(batches, "label")[valid], strict=True)
    return " ".join(sorted({f"{chr(value)}{label}" for value, label in pairs}))


def seen(server, spec):
    with ladle.Loader(server.address, spec) as loader:
        return loader.classes, letters(take(loader, 1))


@pytest.mark.parametrize("kind", KINDS)
def test_names_reach_the_trainer(serve_classes, kind):
    server = serve_classes(kind, d="dog cat égret")
    with ladle.Loader(server.address, mix("d")) as loader:
        assert (loader.classes, loader.num_classes) == (["cat", "dog", "égret"], 3)
        assert letters(take(loader, 1)) == "c0 d1 é2"
    told = ladle.Client(server.address).describe(mix("d", num_classes=5))
    assert (told["classes"], told["num_classes"]) == (["cat", "dog", "égret"], 5)


def test_names_follow_the_offset(serve_classes):
    server = serve_classes(a=("cat dog", {"label_offset": 1}), b=("eel", {"label_offset": 3}))
    assert seen(server, mix("a", "b")) == (["", "cat", "dog", "eel"], "c1 d2 e3")


def test_bare_numbers_have_no_names_and_leave_the_count_open(serve_shards):
    stated = {"label_offset": 0}
    server = serve_shards(n=([record(dot(1), 5)], stated), t=([record(dot(1), b"cat")], stated))
    for spec in (mix("n"), mix("t", "n")):
        with ladle.Loader(server.address, spec) as loader:
            assert loader.classes is loader.num_classes is None
        with pytest.raises(ladle.ConfigError, match="is_multilabel needs num_classes, since"):
            read(server, spec | {"is_multilabel": True}, 1)


def test_a_label_map_names_the_classes_of_objects(serve_shards, tmp_path):
    named = {objects.OBJECT + "class/text": [b"dog"]}
    (tmp_path / "map.csv").write_text("1,cat\n3,dog\n")
    records = [objects.record(dot(1), [[0, 0, 1, 1]], [], more=named)]
    server = serve_shards(d=(records, {"decoder": {"label_map": "map.csv"}}))
    with ladle.Loader(server.address, mix("d", detection={})) as loader:
        assert (loader.classes, loader.num_classes) == (["", "cat", "", "dog"], 4)


@pytest.mark.parametrize(("count", "are_sent"), [(41_000, True), (42_000, False)])
def test_names_too_large_for_a_message_are_only_counted(serve_shards, tmp_path, count, are_sent):
    names = [f"{i:0100}" for i in range(count)]
    (tmp_path / "names").write_text("\n".join(names))
    server = serve_shards(d=([record(dot(1), names[0].encode())], {"classes_from": "names"}))
    with ladle.Loader(server.address, mix("d")) as loader:
        assert (loader.classes, loader.num_classes) == (names if are_sent else None, count)
        assert take(loader, 1)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"batch_transforms": ["one_hot"]}, "label"),
        ({"batch_transforms": ["mixup_and_cutmix"]}, "label"),
        ({"is_multilabel": True}, "label"),
        ({"soft_targets": {}}, "target"),
    ],
)
def test_num_classes_defaults_to_the_number_of_names(serve_classes, fields, field):
    server = serve_classes(pipelines={"p": mix("d", **fields)}, d="cat dog eel")
    batches = read(server, "p", 2)
    assert batches[0][field].shape == (12, 3)
    assert digest(batches) == digest(read(server, mix("d", num_classes=3, **fields), 2))


def test_a_pipeline_that_needs_no_count_saves_none(serve_classes):
    server = serve_classes(d="cat dog")
    counted = [{"one_hot": {"num_classes": 9}}, "mixup_and_cutmix"]
    for spec in (mix("d"), mix("d", batch_transforms=counted)):
        with ladle.Loader(server.address, spec) as loader:
            plan = _schema.Plan.FromString(base64.b64decode(loader.state_dict()["plan"]))
        assert (plan.pipeline.num_classes, list(plan.data[0].settings)) == (0, ["decoding"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_class_at_the_end_widens_the_rows_with_allow_changes(serve_classes, kind):
    spec = mix("d", batch_transforms=["one_hot"])
    with ladle.Loader(serve_classes(kind, d="cat dog").address, spec) as loader:
        state = loader.state_dict()
    with ladle.Loader(serve_classes(kind, d="cat dog eel").address, spec) as loader:
        with pytest.raises(ladle.MismatchError, match="num_classes was 2 and is now 3"):
            loader.load_state_dict(state)
        loader.load_state_dict(state, allow_changes=True)
        assert next(loader)["label"].shape == (12, 3)


def test_selections_and_writers_count_the_named_classes(serve_classes):
    listed = {"classes_from": "names", "labels_dir": "versions"}
    server = serve_classes(files={"names": b"cat\ndog\neel"}, d=("cat dog", listed))
    client = ladle.Client(server.address)
    selecting = pipeline("", sources=[{"dataset": "d", "labels": {"per_class": 1}}])
    assert client.describe(selecting)["sources"][0]["selection"]["empty_classes"] == [2]
    with client.write_labels("d", "top") as writer:
        writer.add([0, 1], [[0.9], [0.8]], classes=[[2], [0]])
    with client.write_labels("d", "other") as writer:
        writer.add([0, 1], np.eye(2, 5))

    def taught(version, **fields):
        return pipeline("", sources=[{"dataset": "d", "labels": {"version": version}}], **fields)

    assert read(server, taught("top", soft_targets={}), 1)[0]["target"].shape == (4, 3)
    assert client.describe(taught("other"))["classes"] is None


@pytest.mark.parametrize("kinds", [(kind, kind) for kind in KINDS] + [("tree", "packed")])
def test_mixed_datasets_are_matched_by_name(serve_classes, kinds):
    first, second = ({"kind": kind} for kind in kinds)
    server = serve_classes(a=("cat dog", first), b=("ant bee dog", second))
    assert seen(server, mix("a", "b")) == (["cat", "dog", "ant", "bee"], "a2 b3 c0 d1")
    assert seen(server, mix("b", "a")) == (["ant", "bee", "dog", "cat"], "a0 b1 c3 d2")


@pytest.mark.parametrize("kind", KINDS)
def test_the_dataset_with_all_the_classes_keeps_its_numbers(serve_classes, kind):
    server = serve_classes(kind, some="dog eel", full="cat dog eel")
    assert seen(server, mix("some", "full")) == (["cat", "dog", "eel"], "c0 d1 e2")


def test_a_selection_goes_by_the_pipelines_numbers(serve_classes):
    spec = mix("full", "some")
    spec["sources"][1]["labels"] = {"per_class": 1}
    told = ladle.Client(serve_classes(some="dog eel", full="cat dog eel").address).describe(spec)
    assert told["sources"][1]["selection"]["kept_per_class"] == [0, 1, 1]


def test_trees_that_give_no_name_two_numbers_keep_their_own(serve_classes):
    server = serve_classes(a="cat dog", b="cat eel")
    assert seen(server, mix("a", "b")) == (["cat", "dog / eel"], "c0 d1 e1")
    server = serve_classes("text", a="cat dog", b="cat eel")
    assert seen(server, mix("a", "b")) == (["cat", "dog", "eel"], "c0 d1 e2")


def test_datasets_that_share_no_name_must_say_how_they_count(serve_classes):
    alike, after = (("eel fox", {"label_offset": offset}) for offset in (0, 2))
    server = serve_classes("text", a="cat dog", b="eel fox", alike=alike, after=after)
    with pytest.raises(ladle.ConfigError, match=r"share no class name.*label_offset: 2 if"):
        seen(server, mix("a", "b"))
    assert seen(server, mix("a", "alike"))[1] == "c0 d1 e0 f1"
    assert seen(server, mix("a", "after"))[1] == "c0 d1 e2 f3"


def test_matched_numbers_outlast_a_switch_and_guard_a_resume(serve_classes):
    server = serve_classes(a="cat dog", b="dog eel")
    with ladle.Loader(server.address, mix("a", "b")) as loader:
        take(loader, 1)
        loader.switch(source=0, data_ratio=0)
        state = loader.state_dict()
        assert letters(take(loader, 1)) == "d1 e2"
        for changes in (False, True):
            loader.load_state_dict(state, allow_changes=changes)
            assert letters(take(loader, 1)) == "d1 e2"
    with ladle.Loader(server.address, mix("b")) as loader:
        alone = loader.state_dict()
    with (
        ladle.Loader(server.address, mix("a", "b")) as loader,
        pytest.raises(ladle.MismatchError, match=r"dataset 'b'.*allow_renumbered_classes"),
    ):
        loader.load_state_dict(alone, allow_changes=True)


def test_a_validation_set_that_lacks_a_class_is_refused_until_both_have_one_list(serve_classes):
    pipelines = {"train": mix("train"), "val": mix("val", is_training=False)}
    server = serve_classes("text", pipelines, train="cat dog eel", val="dog eel")
    assert seen(server, "train")[1] == "c0 d1 e2"
    with pytest.raises(ladle.ConfigError, match=r"'dog' is class 0 in one and 1.*classes_from"):
        seen(server, "val")
    assert run("check", server.folder / "config.json").returncode == 1
    listed = ("dog eel", {"classes_from": "names", "label_offset": 0})
    files = {"names": b"cat\ndog\neel"}
    server = serve_classes("text", pipelines, files, train="cat dog eel", val=listed)
    assert seen(server, "val") == (["cat", "dog", "eel"], "d1 e2")


def test_sets_that_each_lack_a_class_are_both_refused(serve_classes):
    server = serve_classes("text", a="ant cat dog", b="cat dog eel", unrelated="bee fox dog")
    for name in "ab":
        with pytest.raises(ladle.ConfigError, match="has 2 of its 3 classes"):
            seen(server, mix(name))
    assert seen(server, mix("unrelated"))[1] == "b0 d1 f2"


def test_matching_may_not_contradict_another_pipeline(serve_classes):
    pipelines = {"train": mix("a", "b"), "val": mix("held", is_training=False)}
    data = {"a": "cat dog", "b": "dog eel", "held": "dog eel"}
    server = serve_classes(pipelines=pipelines, **data)
    assert seen(server, "val")[1] == "d0 e1"
    with pytest.raises(ladle.ConfigError, match="and pipeline 'val' number them differently"):
        seen(server, "train")
    server = serve_classes(pipelines={"train": pipelines["train"]}, **data)
    assert seen(server, "train")[1] == "c0 d1 e2"
    with pytest.raises(ladle.ConfigError, match="and pipeline 'train' number them differently"):
        seen(server, pipelines["val"])


@pytest.mark.parametrize("kind", ["packed", "text"])
def test_classes_from_renumbers_shards_and_is_read_again_on_a_reload(serve_classes, kind):
    listed = ("cat dog", {"classes_from": "names", "label_offset": 0})
    server = serve_classes(kind, files={"names": b"eel\ndog\ncat"}, d=listed)
    assert seen(server, mix("d")) == (["eel", "dog", "cat"], "c2 d1")
    with ladle.Loader(server.address, mix("d")) as loader:
        state = loader.state_dict()
    (server.folder / "names").write_text("dog\ncat")
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: reloads(server) > 0)
    assert seen(server, mix("d")) == (["dog", "cat"], "c1 d0")
    with (
        ladle.Loader(server.address, mix("d")) as loader,
        pytest.raises(ladle.MismatchError, match="allow_renumbered_classes"),
    ):
        loader.load_state_dict(state, allow_changes=True)
    (server.folder / "names").write_text("dog")
    assert "classes_from has no class 'cat'" in run("check", server.folder / "config.json").stderr


class Relisted:
    """A server whose dataset `d` takes its classes from a list, beside a `pool` without labels."""

    def __init__(self, serve, folder, kind):
        self.serve, self.folder = serve, folder
        write_files(folder, {"pool/1.png": 1, "pool/2.png": 2})
        stated = {"classes_from": "names", "label_offset": 0, "labels_dir": "of-d"}
        self.datasets = {
            "d": write(folder, "d", ["cat", "dog"], kind, **stated),
            "pool": {"input_path": "pool", "labels_dir": "of-pool"},
        }

    def listing(self, names):
        (self.folder / "names").write_text(names.replace(" ", "\n"))
        sources = [{"dataset": "d"}, {"dataset": "pool", "unlabeled": True}]
        pipelines = {"p": pipeline("", 4, sources=sources)}
        return self.serve(write_config(self.folder, self.datasets, pipelines))


@pytest.mark.parametrize(("kind", "scored"), [*((kind, "d") for kind in KINDS), ("text", "pool")])
def test_a_label_version_is_refused_once_its_classes_are_renumbered(serve, tmp_path, kind, scored):
    data = Relisted(serve, tmp_path, kind)
    with ladle.Client(data.listing("cat dog").address).write_labels(scored, "v") as writer:
        writer.add([0, 1], np.eye(2))
    spec = pipeline(
        "", 4, sources=[{"dataset": "d"}, {"dataset": scored, "labels": {"version": "v"}}]
    )

    assert sorted(column(read(data.listing("cat dog eel"), spec, 1), "label")) == [0, 0, 1, 1]
    for names in ("dog cat", "ant cat dog"):
        with pytest.raises(ladle.LadleError, match=r"numbers of the 2 classes.*classes_from"):
            read(data.listing(names), spec, 1)


def test_a_draft_keeps_the_class_numbers_that_it_was_begun_with(serve, tmp_path):
    data = Relisted(serve, tmp_path, "text")

    def score(names, rank):
        client = ladle.Client(data.listing(names).address)
        with client.write_labels("d", "v", rank=rank, world_size=2, num_classes=2) as writer:
            writer.add([rank], np.eye(2)[[rank]])

    score("cat dog", 0)
    with pytest.raises(ladle.LadleError, match="numbers of the 2 classes"):
        score("dog cat", 1)
    score("cat dog eel", 1)
    spec = pipeline("", 2, sources=[{"dataset": "d", "labels": {"version": "v"}}])
    assert sorted(column(read(data.listing("cat dog fox"), spec, 1), "label")) == [0, 1]
