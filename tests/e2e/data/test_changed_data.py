"""Going on from a saved state, with consent, after the data has changed."""

import base64
import shutil

import pytest

import ladle
from commands import output_of
from devtools import objects, tfrecord
from files import dot, write_files
from ladle import _schema
from support import column, digest, pipeline, take, write_config
from teachers import CLASSES, predictions, publish, student, write_pool

TRAIN = pipeline("d", 8)


class Folders:
    """Each kind of dataset is written with the classes in the order given, if it can be."""

    spec = TRAIN

    def write(self, folder, classes):
        write_files(folder / "tree", {f"{name}/1.png": ord(name[0]) for name in classes})
        return {"input_path": "tree"}


class Listed(Folders):
    def write(self, folder, classes):
        (folder / "classes.txt").write_text("\n".join(classes))
        return super().write(folder, classes) | {"classes_from": "classes.txt"}


class Packed(Listed):
    def write(self, folder, classes):
        super().write(folder, classes)
        output_of("pack", "tree", "out", "--classes", "classes.txt", "--overwrite", cwd=folder)
        return {"input_path": "out/train-*"}


class Mapped:
    spec = pipeline("d", 8, detection={})

    def write(self, folder, classes):
        named = {"image/object/class/text": [b"dog"]}
        tfrecord.write_shard(folder / "d", [objects.record(dot(1), [0, 0, 1, 1], [], more=named)])
        (folder / "map.csv").write_text("".join(f"{i + 1},{n}\n" for i, n in enumerate(classes)))
        return {"input_path": "d", "decoder": {"label_map": "map.csv"}}


@pytest.fixture
def open_on(serve, tmp_path, stack):
    def start(kind, classes, spec=None, **settings):
        shutil.rmtree(tmp_path / "tree", ignore_errors=True)
        config = write_config(tmp_path, {"d": kind.write(tmp_path, classes) | settings})
        return stack.enter_context(ladle.Loader(serve(config).address, spec or kind.spec))

    return start


def needs_consent(loader, state, cause):
    with pytest.raises(ladle.MismatchError, match=f"{cause}.*allow_renumbered_classes=True"):
        loader.load_state_dict(state, allow_changes=True)
    loader.load_state_dict(state, allow_changes=True, allow_renumbered_classes=True)
    assert loader.step == state["step"]


@pytest.mark.parametrize("kind", [Folders, Listed, Packed, Mapped])
def test_only_a_class_that_moves_the_others_needs_its_own_consent(open_on, kind):
    first = open_on(kind(), ["cat", "dog"])
    take(first, 2)
    state = first.state_dict()
    appended = open_on(kind(), ["cat", "dog", "eel"])
    appended.load_state_dict(state, allow_changes=True)
    assert appended.step == 2
    inserted = open_on(kind(), ["cat", "cow", "dog"])
    needs_consent(inserted, state, "dataset 'd': its 3 classes do not start with the 2")
    assert take(inserted, 1)


def test_another_offset_or_a_lost_class_renumbers_too(open_on):
    state = open_on(Folders(), ["cat", "dog"]).state_dict()
    needs_consent(open_on(Folders(), ["cat", "dog"], label_offset=1), state, "do not start")
    needs_consent(open_on(Folders(), ["dog"]), state, "do not start")


def test_an_unlabeled_source_has_no_classes_to_keep(open_on):
    spec = pipeline("", sources=[{"dataset": "d", "unlabeled": True}])
    state = open_on(Folders(), ["cat", "dog"], spec).state_dict()
    open_on(Folders(), ["ant", "cat", "dog"], spec).load_state_dict(state, allow_changes=True)


def test_a_state_without_a_numbering_needs_consent_only_on_changed_data(open_on):
    first = open_on(Folders(), ["cat", "dog"])
    state = first.state_dict()
    plan = _schema.Plan.FromString(base64.b64decode(state["plan"]))
    assert plan.data[0].class_numbering.num_classes == 2
    plan.data[0].ClearField("class_numbering")
    state["plan"] = base64.b64encode(plan.SerializeToString()).decode()
    expected = digest(take(first, 2))
    first.load_state_dict(state)
    assert digest(take(first, 2)) == expected
    open_on(Folders(), ["cat", "dog"], TRAIN | {"seed": 1}).load_state_dict(
        state, allow_changes=True
    )
    needs_consent(open_on(Folders(), ["cat", "dog", "eel"]), state, "does not say which classes")


def test_consent_covers_a_source_that_is_switched_off(open_on):
    spec = pipeline("", 8, sources=[{"dataset": "d", "unlabeled": True}, {"dataset": "d"}])
    first = open_on(Folders(), ["cat", "dog"], spec)
    first.switch(source=1, data_ratio=0)
    state = first.state_dict()
    needs_consent(open_on(Folders(), ["ant", "cat", "dog"], spec), state, "do not start")
    appended = open_on(Folders(), ["cat", "dog", "eel"], spec)
    appended.load_state_dict(state, allow_changes=True)
    appended.switch(source=1, data_ratio=1)
    assert set(column(take(appended, 1), "label")) == {-1, 0, 1, 2}


@pytest.fixture
def switched_state(serve, tmp_path):
    """Of a run that went from round-1 to round-2, and to two records a class."""
    server = serve(write_pool(tmp_path))
    for seed in (1, 2):
        publish(server, f"round-{seed}", predictions(seed))
    with ladle.Loader(server.address, "student") as loader:
        take(loader, 1)
        loader.switch(labels={"version": "round-2", "per_class": 2})
        take(loader, 1)
        ladle.Client(server.address).delete_labels("pool", "round-1")
        return loader.state_dict()


def write_other_pool(folder, records):
    """It has none of the images of `write_pool`, so no version follows to it."""
    config = write_pool(folder, records)
    for shard in list(folder.glob("pool-*")):
        shard.unlink()
    others = (tfrecord.example({"image/encoded": dot(100 + i)}) for i in range(records))
    tfrecord.write_shard(folder / "pool-0", others)
    return config


@pytest.mark.parametrize(("records", "classes"), [(100, CLASSES), (90, CLASSES + 1)])
def test_the_configs_version_replaces_a_switched_one_that_no_longer_fits(
    serve, tmp_path, switched_state, records, classes
):
    write = write_other_pool if classes == CLASSES else write_pool
    server, newest = serve(write(tmp_path, records)), predictions(3, records, classes)
    publish(server, "round-3", newest, num_classes=classes)
    with ladle.Loader(server.address, student("round-3") | {"num_classes": classes}) as loader:
        with pytest.raises(ladle.LadleError):
            loader.load_state_dict(switched_state)
        loader.load_state_dict(switched_state, allow_changes=True)
        assert loader.step == 2
        batches = take(loader, 4)
        loader.load_state_dict(loader.state_dict())
    pooled = column(batches, "source") == 1
    index = column(batches, "index")[pooled]
    assert (column(batches, "label")[pooled] == newest.argmax(1)[index]).all()
    assert len(set(index)) <= 2 * classes


def test_a_run_does_not_lose_its_pseudo_labels_to_changed_data(serve, tmp_path, switched_state):
    server, spec = serve(write_other_pool(tmp_path, 100)), student("")
    spec["sources"][1] = {"dataset": "pool", "data_ratio": 3, "unlabeled": True}
    with ladle.Loader(server.address, spec) as loader:
        with pytest.raises(ladle.MismatchError, match=r"'round-2'.*write it again") as refused:
            loader.load_state_dict(switched_state, allow_changes=True)
        assert "allow_changes" not in str(refused.value)
        ladle.Client(server.address).delete_labels("pool", "round-2")
        publish(server, "round-2", predictions(3, 100))
        loader.load_state_dict(switched_state, allow_changes=True)
        assert (column(take(loader, 1), "label") >= 0).all()


def test_another_label_field_needs_the_consent_to_renumber(serve_shards):
    records = [tfrecord.example({"image": dot(i), "label": i, "coarse": i // 2}) for i in range(4)]
    with ladle.Loader(serve_shards(d=records).address, TRAIN) as loader:
        state = loader.state_dict()
    server = serve_shards(d=(records, {"label_field_key": "coarse"}))
    with ladle.Loader(server.address, TRAIN) as loader:
        with pytest.raises(ladle.LadleError, match="allow_renumbered_classes"):
            loader.load_state_dict(state, allow_changes=True)
        loader.load_state_dict(state, allow_changes=True, allow_renumbered_classes=True)
        assert set(next(loader)["label"]) == {0, 1}
