"""A teacher's masks as a label version."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import ladle
from bench.fleet.load import peak_resident_bytes
from devtools import manual
from files import write_files
from mask_files import png
from mask_teachers import (
    CLASSES,
    FLIPS,
    GEOMETRIES,
    IGNORED,
    PADDED,
    RECORDS,
    STUDENT,
    assert_masks_are_on_their_pixels,
    assert_stores_the_scenes,
    classes_in,
    scene,
    score,
    scoring,
    softmax,
    spec,
    stored,
    student,
    teach,
    write_pool,
)
from support import digest, read, take
from teachers import publish

STORED = Path(__file__).with_name("stored")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("masks")


@pytest.fixture(scope="module")
def pool(folder):
    with ladle.serve(write_pool(folder), cache_dir=folder / "cache") as server:
        score(server, "teacher")
        yield server


def test_flips_and_padding_are_undone_and_a_student_gets_its_own(pool):
    assert_stores_the_scenes(pool, "teacher")
    assert_masks_are_on_their_pixels(read(pool, student("teacher"), 4))


def test_the_same_masks_give_the_same_version_however_they_come(pool):
    def channels_first(pixels):
        return {
            "probabilities": softmax(np.moveaxis(pixels, 1, 3))["probabilities"].transpose(
                0, 3, 1, 2
            )
        }

    entries = [
        score(pool, "again"),
        score(pool, "ranks", teacher=softmax, world_size=2),
        score(pool, "chw", scoring(layout="chw"), channels_first),
    ]
    assert len({entry["hash"] for entry in entries}) == 1
    assert entries[0]["kind"].endswith("masks")
    score(pool, "ragged", scoring(FLIPS, pad_batch={}), softmax)
    assert_stores_the_scenes(pool, "ragged")


@pytest.mark.parametrize("least", [[95] * CLASSES, [0, 57, 100, 35]])
def test_thresholds_ignore_just_the_pixels_below_them(pool, least):
    limits = [each / 100 for each in least[: len(set(least))]]
    batches = read(pool, student({"version": "teacher", "min_confidence": limits}, PADDED), 2)
    assert_masks_are_on_their_pixels(batches, least)


@pytest.mark.parametrize("stride", [1, 4])
@pytest.mark.parametrize("name", GEOMETRIES)
def test_each_stored_pixel_gets_the_prediction_that_its_centre_fell_in(pool, name, stride):
    expected, version = {}, f"{name}-{stride}"
    with (
        ladle.Loader(pool.address, scoring(GEOMETRIES[name])) as loader,
        loader.write_labels(version) as writer,
    ):
        for batch in loader:
            rows, height, width = np.array(batch["image"].shape[:3]) // [1, stride, stride]
            masks = np.random.default_rng(0).integers(CLASSES, size=(rows, height, width))
            writer.add(batch, mask=masks)
            for row in np.flatnonzero(batch["valid"]):
                y, x = np.indices(scene(batch["index"][row])[0].shape) + 0.5
                at = np.dstack([x, y, np.ones_like(x)]) @ batch["transform"][row, :2].T / stride
                x, y = np.floor(at).astype(int).transpose(2, 0, 1)
                is_seen = (x >= 0) & (x < width) & (y >= 0) & (y < height)
                found = np.where(is_seen, masks[row, y % height, x % width], IGNORED)
                # Rounding decides about a centre that is on the line between two predictions.
                expected[batch["index"][row]] = found, (abs(at - np.rint(at)) > 1e-3).all(2)
    for index, mask in enumerate(stored(pool, version)["mask"]):
        found, is_clear = expected[index]
        assert is_clear.mean() > 0.5
        assert np.array_equal(mask[is_clear], found[is_clear])


def test_what_the_teacher_did_not_see_or_left_out_is_ignored(pool):
    def teacher(pixels):
        return {"mask": np.where(classes_in(pixels) == 1, IGNORED, classes_in(pixels))}

    cropped = [{"center_crop": {"size": 20}}, {"pad": {"padding": [6]}}]
    score(pool, "cropped", scoring(cropped), teacher)
    for seed, mask in enumerate(stored(pool, "cropped")["mask"]):
        classes = scene(seed)[0]
        top, left = (round((side - 20) / 2) for side in classes.shape)
        is_seen = np.zeros(classes.shape, bool)
        is_seen[top : top + 20, left : left + 20] = True
        assert np.array_equal(mask, np.where(is_seen & (classes != 1), classes, IGNORED))


def test_masks_stay_on_their_pixels_when_the_dataset_turns_or_shrinks_them(tmp_path, serve):
    server = serve(write_pool(tmp_path, range(8)))
    score(server, "stored")
    server = serve(write_pool(tmp_path, [], apply_exif_orientation=True))
    assert_masks_are_on_their_pixels(read(server, student("stored"), 2))
    score(server, "upright")
    pairs = zip(stored(server, "stored")["mask"], stored(server, "upright")["mask"], strict=True)
    assert all(np.array_equal(*pair) for pair in pairs)
    server = serve(write_pool(tmp_path, [], max_side=40))
    assert_stores_the_scenes(server, "upright", range(8))
    score(server, "small")
    for seed, mask in enumerate(stored(server, "small")["mask"]):
        assert (mask == scene(seed)[0]).mean() > 0.8


def test_a_large_speckled_mask_of_many_classes(tmp_path, serve):
    """It is too large for one message, and its classes for one byte."""
    write_files(tmp_path / "pool", {"0.png": png(np.zeros((600, 700), np.uint8))})
    server = serve(write_pool(tmp_path, []))
    mask = np.random.default_rng(0).integers(1000, size=(1, 600, 700))
    wide = {"num_classes": 1000, "segmentation": {"ignore_label": -100}, "rows": 1}
    mask[0, :5] = -100
    score(server, "v", scoring([], **wide), lambda _: {"mask": mask, "confidence": mask * 0 + 1})
    assert np.array_equal(read(server, student("v", [], **wide), 1)[0]["mask"], mask)
    assert np.array_equal(stored(server, "v")["mask"][0], np.where(mask < 0, 65535, mask)[0])


def test_class_255_of_many_is_not_taken_for_the_ignore_label(pool):
    with (
        ladle.Loader(pool.address, scoring(num_classes=None)) as loader,
        pytest.raises(ladle.ConfigError, match="300 classes, so ignore_label 255 is one of them"),
        loader.write_labels("many", num_classes=300) as writer,
    ):
        writer.add(next(loader), np.eye(300)[np.full((4, 8, 8), 255)])


@pytest.mark.unsanitized
def test_a_huge_photo_s_mask_is_expanded_within_the_memory_budget(tmp_path, serve):
    write_files(tmp_path / "pool", {"0.png": png(np.zeros((5000, 6000), np.uint8))})
    config = write_pool(tmp_path, [])
    server = serve(config, threads=1)
    own_bytes = psutil.Process(server.process.pid).memory_info().rss
    score(server, "v", scoring([{"resize": {"size": [8, 8]}}], rows=1))
    with pytest.raises(ladle.ResourceError, match=r"index 0: .*--memory-budget"):
        stored(serve(config, threads=1, memory_budget=own_bytes + (100 << 20)), "v")
    budget = own_bytes + (300 << 20)
    server = serve(config, threads=1, memory_budget=budget)
    with ThreadPoolExecutor() as readers:
        shapes = readers.map(lambda _: stored(server, "v")["mask"][0].shape, range(3))
    assert list(shapes) == [(5000, 6000)] * 3
    assert peak_resident_bytes(server.process.pid) <= 1.1 * budget


def test_a_switch_resumes_exactly_and_a_grown_pool_is_scored_where_it_is_new(tmp_path, serve):
    server = serve(write_pool(tmp_path, [2, 5]))
    score(server, "old")
    with ladle.Loader(server.address, spec({"unlabeled": True}, STUDENT)) as loader:
        take(loader, 1)
        loader.switch(labels="old")
        state, batches = loader.state_dict(), take(loader, 2)
    assert_masks_are_on_their_pixels(batches)
    with ladle.Loader(server.address, spec({"unlabeled": True}, STUDENT)) as loader:
        loader.load_state_dict(state)
        assert digest(take(loader, 2)) == digest(batches)
    write_pool(tmp_path, [1, 3])
    server.reload()
    assert score(server, "new", scoring(source={"unscored_in": "old"}))["base"] == "old"
    assert_stores_the_scenes(server, "old", [2, 5])
    assert_stores_the_scenes(server, "new", [1, 2, 3, 5])
    rows = ladle.Client(server.address).read_labels("pool", "old", unscored=True)
    assert [mask is None for mask in rows["mask"]] == [True, False, True, False]


def test_a_source_that_is_turned_off_keeps_its_threshold_for_a_switch(pool):
    pipeline = spec({"unlabeled": True}, STUDENT)
    waiting = {"dataset": "pool", "data_ratio": 0, "labels": {"min_confidence": 0.8}}
    pipeline["sources"].append(waiting)
    with ladle.Loader(pool.address, pipeline) as loader:
        with pytest.raises(ladle.ConfigError, match="give a `version` of masks"):
            loader.switch(source=1, data_ratio=1)
        loader.switch(source=1, labels="teacher", data_ratio=1)
        loader.switch(source=0, data_ratio=0)
        assert_masks_are_on_their_pixels(take(loader, 2), [80] * CLASSES)


SPOILT = np.array([1, 1, np.nan, 1])[:, None, None]


def changed(**outputs):
    return lambda pixels: teach(pixels) | {k: f(teach(pixels)[k]) for k, f in outputs.items()}


def probabilities(change):
    return lambda pixels: {"probabilities": change(softmax(pixels)["probabilities"])}


@pytest.mark.parametrize(
    ("pipeline", "teacher", "message"),
    [
        (scoring(), changed(mask=lambda m: m + 4), "index 0: its mask has class"),
        (
            scoring(),
            changed(mask=lambda m: m - 100),
            "index 0: its mask has -[0-9]+, which is neither",
        ),
        (scoring(), changed(mask=lambda m: m / 1), "must be of integers"),
        (scoring(), changed(mask=lambda m: m[:, 6:-6, 6:-6]), "whole stride"),
        (scoring(), changed(mask=lambda m: m[:3]), "the batch has"),
        (scoring(), changed(mask=lambda m: m[:, None]), r"must be \[rows, height, width\]"),
        (scoring(), changed(confidence=lambda c: c * 100), "from 0 to 1"),
        (scoring(), changed(confidence=lambda c: c * SPOILT), "index 2: .* nan, not from 0 to 1"),
        (scoring(), probabilities(lambda p: p * SPOILT[..., None]), "index 2: .* of nan$"),
        (scoring(), probabilities(lambda p: p - 0.5), "index 0: .* of -.*apply softmax"),
        (scoring(), changed(confidence=lambda c: c[:, 0, 0]), "confidence has shape"),
        (scoring(), probabilities(lambda p: p * 0.5), "apply softmax"),
        (scoring(), probabilities(lambda p: p[:, 0, 0]), "an axis each"),
        (scoring(num_classes=5), softmax, "of 4 classes, but the version has 5"),
        (scoring(num_classes=None), teach, "need num_classes"),
        (scoring([{"random_rotation": {"degrees": [9, 9]}}, *PADDED]), teach, "turned or sheared"),
        (scoring(segmentation=None), teach, "has `segmentation`"),
        (scoring(is_training=True), teach, "is_training: false"),
    ],
)
def test_masks_that_would_be_wrong_are_refused(pool, request, pipeline, teacher, message):
    with pytest.raises(ladle.ConfigError, match=message):
        score(pool, f"refused-{request.node.callspec.indices['message']}", pipeline, teacher)


@pytest.mark.parametrize(
    ("rules", "fields", "message"),
    [
        ({"per_class": 2}, {}, "per_class needs one class a record"),
        ({"max_confidence": 0.5}, {}, "max_confidence needs one class a record"),
        ({"min_confidence": 0.995}, {}, "kept in hundredths"),
        ({"min_confidence": [0.5, 0.5]}, {"num_classes": None}, "one for each of the 4 classes"),
        ({}, {"num_classes": 5}, "has 4 classes, but num_classes is 5"),
        ({}, {"segmentation": None}, "holds masks, but this pipeline needs classes"),
        ({"version": "classes"}, {}, "holds classes of whole images, but .* needs masks"),
    ],
)
def test_rules_and_versions_that_do_not_fit_are_refused(pool, rules, fields, message):
    publish(pool, "classes", np.eye(CLASSES)[[0] * RECORDS])
    with pytest.raises(ladle.ConfigError, match=message):
        read(pool, student({"version": "teacher", **rules}, **fields), 1)


def test_the_guide_runs_as_it_is_written(tmp_path, serve):
    page = "docs/guide/segmentation.md"
    names = ("images/pool/a.png", "images/train/a.png", "masks/train/a.png")
    write_files(tmp_path, dict.fromkeys(names, png(np.zeros((20, 30), np.uint8))))
    (tmp_path / "config.yaml").write_text(manual.blocks("yaml", page)[1])
    address = serve(tmp_path / "config.yaml").address
    sevens = np.eye(21)[np.full((8, 65, 65), 7)]
    output = SimpleNamespace(softmax=lambda axis: sevens.swapaxes(3, axis))
    with ladle.Loader(address, "score") as scorer, ladle.Loader(address, "train") as loader:
        given = {"scoring": scorer, "loader": loader, "teacher": lambda images: output}
        exec(*manual.blocks("python", page), given)
        batch = next(loader)
    assert batch["source"].sum() == 4
    assert (batch["mask"] == 7 * batch["source"][:, None, None]).all()


def test_a_stored_version_still_opens(tmp_path, serve):
    shutil.copytree(STORED / "masks", tmp_path, dirs_exist_ok=True)
    server = serve(write_pool(tmp_path, []))
    assert_stores_the_scenes(server, "v", [1, 5])
    assert_masks_are_on_their_pixels(read(server, student("v"), 2))
    # These are kept as pixels, on a grid of their own.
    noise = np.random.default_rng(0).integers(CLASSES, size=(2, 16, 16))
    for mask, grid in zip(stored(server, "noise")["mask"], noise, strict=True):
        assert np.array_equal(mask, grid.repeat(4, 0).repeat(4, 1)[: len(mask), : mask.shape[1]])
