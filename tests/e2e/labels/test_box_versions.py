"""A teacher's boxes as a label version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ladle
from box_teachers import (
    BLACK,
    CLASSES,
    EMPTY,
    PADDED,
    RECORDS,
    SCORES,
    STUDENT,
    assert_stores_the_scenes,
    detect,
    find,
    scene,
    score,
    scoring,
    spec,
    student,
    write_pool,
)
from commands import output_of, run
from devtools import buckets
from files import with_orientation, write_files
from object_files import write_coco
from support import column, digest, read, take, write_config
from teachers import publish

STORED = Path(__file__).with_name("stored")


def objects_in(batch, row):
    count = batch["num_objects"][row]
    return dict(zip(batch["classes"][row, :count], batch["boxes"][row, :count], strict=True))


def assert_boxes_are_on_their_objects(batches, tolerance=2):
    seen = 0
    for batch in batches:
        for row, image in enumerate(batch["image"]):
            shown, given = find(image), objects_in(batch, row)
            for label in {*shown, *given}:
                if label in shown and label in given:
                    np.testing.assert_allclose(given[label], shown[label], atol=tolerance)
                    seen += 1
                else:
                    left, top, right, bottom = shown[label] if label in shown else given[label]
                    assert min(right - left, bottom - top) <= tolerance
    assert seen >= len(batches)


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with ladle.serve(write_pool(tmp_path_factory.mktemp("boxes")), threads=2) as running:
        score(running, "teacher", world_size=2)
        yield running


def test_boxes_go_back_to_the_stored_image_and_follow_a_students_ops(pool):
    assert_stores_the_scenes(pool, "teacher")
    batches = read(pool, student("teacher"), 7)
    assert_boxes_are_on_their_objects(batches)
    assert set(column(batches, "index")) == set(range(RECORDS))
    classes, scores = column(batches, "classes"), column(batches, "scores")
    assert (scores[classes >= 0] == SCORES[classes[classes >= 0]]).all()
    [entry] = [
        v for v in ladle.Client(pool.address).list_labels("pool") if v["version"] == "teacher"
    ]
    assert (entry["kind"], entry["num_scored"]) == ("boxes", RECORDS)


@pytest.mark.parametrize("upright", [True, False])
def test_max_side_and_exif_are_undone_whichever_way_up_the_student_reads(tmp_path, serve, upright):
    seeds = range(5, 13)
    config = write_pool(tmp_path, seeds, apply_exif_orientation=upright, max_side=80)
    server = serve(config)
    score(server, "v")
    assert_boxes_are_on_their_objects(read(server, student("v"), 4), 3)
    turned = serve(write_pool(tmp_path, seeds, apply_exif_orientation=not upright))
    assert_boxes_are_on_their_objects(read(turned, student("v"), 4), 3)


def test_padded_arrays_in_the_loaders_format_under_pad_batch(pool):
    resize = [{"resize": {"shorter_side": 100}}]
    pipeline = scoring(resize, box_format="normalized_cxcywh", pad_batch=BLACK, layout="chw")
    with ladle.Loader(pool.address, pipeline) as loader, loader.write_labels("arrays") as writer:
        for batch in loader:
            boxes, classes = np.full((4, CLASSES, 4), -1.0), np.full((4, CLASSES), -1)
            for row, image in enumerate(batch["image"]):
                for label, box in find(image.transpose(1, 2, 0)).items():
                    low, high = np.reshape(box, (2, 2)) / batch["image_size"][row, ::-1]
                    boxes[row, label], classes[row, label] = [*(low + high) / 2, *high - low], label
            writer.add(batch, boxes=boxes, classes=classes, scores=SCORES[classes])
    assert_stores_the_scenes(pool, "arrays")


@pytest.mark.parametrize("crowd", [0, 9999])
def test_a_box_may_lie_anywhere_in_the_padding_of_a_small_image(tmp_path, serve, crowd):
    # So many boxes take two requests, of which the second has only a small image.
    sizes = {"0": (200, 200), "1": (40, 30), "2": (40, 30), "3": (40, 30)}
    config = write_pool(tmp_path, [])
    write_files(
        tmp_path / "pool",
        {
            f"{n}.png": with_orientation(Image.new("RGB", size), 1, "PNG")
            for n, size in sizes.items()
        },
    )
    server = serve(config)
    boxes = [[5, 5, 190, 190]] + [[150, 150, 190, 190]] * crowd
    row = {"boxes": boxes, "labels": [1] * len(boxes), "scores": [0.5] * len(boxes)}
    score(server, "v", scoring([], pad_batch=BLACK), teacher=lambda _: [row] * 4)
    rows = ladle.Client(server.address).read_labels("pool", "v")
    assert rows["index"].tolist() == [0] * len(boxes) + [1, 2, 3]
    assert rows["box"][-3:].tolist() == [[5, 5, 40, 30]] * 3


def test_rows_may_differ_in_length_and_padding_may_hold_anything(pool):
    with ladle.Loader(pool.address, scoring()) as loader, loader.write_labels("ragged") as writer:
        for batch in loader:
            found = detect(batch["image"])
            writer.add(
                batch,
                boxes=tuple([*row["boxes"], [np.nan] * 4] for row in found),
                classes=tuple([*row["labels"], np.nan] for row in found),
                scores=tuple([*row["scores"], 0] for row in found),
            )
    assert_stores_the_scenes(pool, "ragged")


@pytest.mark.parametrize(
    ("teachers", "students"), [(None, True), (None, False), (True, None), (False, None)]
)
def test_a_pool_that_states_upright_sizes_may_gain_or_lose_the_setting(
    tmp_path, serve, teachers, students
):
    # These have a quarter turn, by which a COCO file shows that it means them upright.
    seeds = [4, 5, 6, 7]
    write_pool(tmp_path, seeds)
    images = [
        {"id": seed, "file_name": f"{seed}.png", "height": image.width, "width": image.height}
        for seed in seeds
        for image in scene(seed)[:1]
    ]
    content = {"images": images, "annotations": [], "categories": []}
    (tmp_path / "pool" / "all.json").write_text(json.dumps(content))

    def with_setting(upright):
        pool = {"input_path": "pool/all.json", "labels_dir": "labels"}
        pool |= {} if upright is None else {"apply_exif_orientation": upright}
        return serve(write_config(tmp_path, {"pool": pool}))

    score(with_setting(teachers), "v")
    assert_boxes_are_on_their_objects(read(with_setting(students), student("v"), 4))


def test_the_teacher_may_see_one_of_several_views(pool):
    views = {"small": {"transforms": STUDENT}, "whole": {"transforms": PADDED}}
    with ladle.Loader(pool.address, scoring([], views=views)) as loader:
        writer = loader.write_labels("view")
        for batch in loader:
            with pytest.raises(ladle.ConfigError, match="the view that the teacher saw"):
                writer.add(batch, boxes=detect(batch["whole"]))
            writer.add(batch, boxes=detect(batch["whole"]), view="whole")
    writer.close()
    assert_stores_the_scenes(pool, "view")


@pytest.mark.parametrize(("limits", "kept"), [([0.6], {1, 2}), ([0.3, 0.7, 0.9], {0, 2})])
def test_thresholds_drop_boxes_and_keep_every_image(pool, limits, kept):
    pipeline = student({"version": "teacher", "min_confidence": limits}, PADDED, rows=RECORDS)
    [batch] = read(pool, pipeline, 1)
    assert sorted(batch["index"]) == list(range(RECORDS))
    for row, seed in enumerate(batch["index"]):
        assert set(objects_in(batch, row)) == kept & set(scene(seed)[1])


def test_a_threshold_may_keep_only_boxes_that_are_not_their_images_best(pool):
    two = {"boxes": [[5, 5, 20, 20]] * 2, "labels": [0, 1], "scores": [0.8, 0.4]}
    score(pool, "runner-up", teacher=lambda pixels: [two] * len(pixels))
    labels = {"version": "runner-up", "min_confidence": [0.9, 0.4, 0.9]}
    [batch] = read(pool, student(labels, [{"resize": {"size": 64}}], rows=RECORDS), 1)
    assert set(batch["classes"].ravel()) == {-1, 1}


def test_too_many_boxes_for_a_row_name_the_threshold(pool):
    many = {"boxes": [[30, 30, 60, 60]] * 101, "labels": [0] * 101, "scores": [0.1] * 101}
    score(pool, "many", teacher=lambda pixels: [many] * len(pixels))
    with pytest.raises(ladle.LadleError, match=r"101 objects.*higher labels\.min_confidence"):
        read(pool, student("many"), 1)


def test_a_short_row_keeps_the_most_confident(pool):
    pipeline = student("teacher", PADDED, rows=RECORDS, detection={"max_num_instances": 1})
    [batch] = read(pool, pipeline, 1)
    assert batch["classes"][:, 0].tolist() == [max(scene(i)[1], default=-1) for i in batch["index"]]


def test_a_switch_to_a_version_resumes_exactly(pool):
    with ladle.Loader(pool.address, spec({"unlabeled": True}, STUDENT)) as loader:
        assert not column(take(loader, 2), "num_objects").any()
        loader.switch(labels="teacher")
        state = loader.state_dict()
        batches = take(loader, 3)
    assert_boxes_are_on_their_objects(batches)
    with ladle.Loader(pool.address, spec({"unlabeled": True}, STUDENT)) as loader:
        loader.load_state_dict(state)
        assert digest(take(loader, 3)) == digest(batches)


def test_another_server_goes_on_and_a_second_opinion_is_refused(tmp_path, serve):
    config = write_pool(tmp_path)
    with ladle.serve(config) as first, ladle.Loader(first.address, scoring()) as loader:
        writer, batch = loader.write_labels("v"), next(loader)
        writer.add(batch, boxes=detect(batch["image"]))
        writer.flush()
    server = serve(config)
    halved = {"teacher": lambda pixels: detect(pixels, SCORES / 2)}
    with pytest.raises(ladle.ConfigError, match="index 0 conflicts"):
        score(server, "v", **halved)
    entry = score(server, "v", keep_first=True, **halved)
    rows = ladle.Client(server.address).read_labels("pool", "v")
    found = rows["label"] >= 0
    expected = SCORES[rows["label"]] / np.where(rows["index"] < 4, 1, 2)
    assert (rows["confidence"] == expected)[found].all()
    assert entry["num_scored"] == RECORDS
    with pytest.raises(ladle.ConfigError, match="published and cannot change"):
        score(server, "v")


def test_the_same_boxes_give_the_same_version_however_they_come(pool):
    first = score(pool, "again")
    assert first["hash"] == score(pool, "teacher", world_size=2)["hash"]


def test_a_grown_pool_is_scored_where_it_is_new_and_records_can_be_excluded(tmp_path, serve):
    server = serve(write_pool(tmp_path, [2, 5]))
    score(server, "old")
    write_pool(tmp_path, [1, 3])
    server.reload()
    entry = score(server, "new", scoring(source={"unscored_in": "old"}))
    assert (entry["base"], entry["num_scored"]) == ("old", 4)
    assert_stores_the_scenes(server, "old", [2, 5])
    assert_stores_the_scenes(server, "new", [1, 2, 3, 5])
    fixes = tmp_path / "fixes.csv"
    correct = ["labels", "correct", tmp_path / "config.json", "pool", "fixed", fixes, "--base=new"]
    fixes.write_text("key,correction\n2.png,1\n")
    assert "can only be excluded" in run(*correct).stderr
    fixes.write_text("key,correction\n2.png,exclude\n")
    output_of(*correct)
    batches = read(server, student("fixed"), 3)
    assert_boxes_are_on_their_objects(batches)
    assert set(column(batches, "index")) == {0, 2, 3}


def one_box(box=(5, 5, 20, 20), label=0, score=0.5):
    return lambda pixels: [{"boxes": [box], "labels": [label], "scores": [score]}] * len(pixels)


@pytest.mark.parametrize(
    ("pipeline", "teacher", "message"),
    [
        (scoring(), one_box(label=3), "index 0: box 0: its class"),
        (scoring(), one_box(label=0.5), "row 0 has 0.5, which is no class"),
        (scoring(), one_box(label=np.inf), "row 0 has inf, which is no class"),
        (scoring(), one_box(label="cat"), "classes of row 0 are no array of numbers"),
        (scoring(), lambda pixels: detect(pixels)[0], "boxes is one dict"),
        (scoring(), lambda pixels: [*detect(pixels[:3]), None], "row 3 lacks 'boxes'"),
        (scoring(), one_box(score=4.2), "its score"),
        (scoring(), one_box(score=np.nan), "its score"),
        (scoring(), one_box([20, 5, 10, 20]), "inside out"),
        (scoring(), one_box([5, 5, 900, 20]), "far outside"),
        (scoring(), one_box([5, 5, np.nan, 20]), "far outside"),
        (scoring(), one_box([0.1, 0.1, 0.5, 0.5]), "look like shares"),
        (scoring(), one_box([5, 5, 20]), r"must be \(n, 4\)"),
        (scoring(), lambda pixels: detect(pixels[:3]), "has 4 rows"),
        (scoring(box_format="yxyx"), detect, "give add.. their box_format"),
        (scoring([{"center_crop": {"size": 64}}]), detect, "only a part of the image"),
        (scoring([{"random_rotation": {"degrees": [9, 9]}}, *PADDED]), detect, "turned or sheared"),
        (scoring(source={"num_augmentations": 2}), detect, "num_augmentations"),
        (scoring(num_classes=0), detect, "need num_classes"),
        (scoring(detection=None), detect, "has `detection`"),
    ],
)
def test_boxes_that_would_be_wrong_are_refused(pool, request, pipeline, teacher, message):
    pipeline = {name: value for name, value in pipeline.items() if value} | {"is_training": False}
    with pytest.raises(ladle.ConfigError, match=message):
        score(pool, f"refused-{request.node.callspec.indices['message']}", pipeline, 1, teacher)


@pytest.mark.parametrize(
    ("labels", "fields", "message"),
    [
        ({"per_class": 2}, {}, "per_class needs one class a record"),
        ({"balance": True}, {}, "balance needs one class a record"),
        ({"max_confidence": 0.5}, {}, "max_confidence needs one class a record"),
        ({"min_confidence": 0.95}, {}, "keeps no box .* highest score is 0.9"),
        ({"min_confidence": [0.4, 0.7, 0.95]}, {}, "keeps no box"),
        ({"min_confidence": [0.5, 0.5]}, {"num_classes": 0}, "one for each of the 3 classes"),
        ({}, {"num_classes": 4}, "has 3 classes, but num_classes is 4"),
        ({}, {"detection": {"include_mask": True}}, "boxes without masks"),
        ({}, {"detection": None}, "holds boxes, but this pipeline needs classes"),
        ({"version": "classes"}, {}, "holds classes of whole images, but .* needs boxes"),
    ],
)
def test_rules_and_versions_that_do_not_fit_are_refused(pool, labels, fields, message):
    publish(pool, "classes", np.eye(CLASSES)[[0] * RECORDS])
    pipeline = student({"version": "teacher", **labels}, **fields)
    with pytest.raises(ladle.ConfigError, match=message):
        read(pool, {name: value for name, value in pipeline.items() if value}, 1)


def test_a_teacher_must_count_classes_as_the_labeled_source_does(tmp_path, serve):
    write_coco(tmp_path / "coco")
    datasets = json.loads(write_pool(tmp_path).read_text())["datasets"]
    server = serve(write_config(tmp_path, datasets | {"coco": {"input_path": "coco"}}))
    score(server, "v")
    mixed = student("v")
    mixed["sources"].append({"dataset": "coco"})
    del mixed["num_classes"]
    with pytest.raises(ladle.ConfigError, match=r"has 3 classes, but the .* datasets name 6"):
        read(server, mixed, 1)


def test_a_version_lives_in_a_bucket(tmp_path, tmp_path_factory, serve, stack):
    minio = stack.enter_context(buckets.minio(tmp_path_factory.mktemp("minio")))
    minio.request("PUT", "boxes")
    stack.enter_context(buckets.pointed_at(minio.port))
    config = write_pool(tmp_path, labels_dir="s3://boxes/labels")
    score(serve(config), "v", world_size=2)
    assert_boxes_are_on_their_objects(read(serve(config), student("v"), 3))


def test_damage_to_a_row_is_found(tmp_path, serve):
    score(serve(write_pool(tmp_path)), "v")
    file = tmp_path / "labels" / "v.labels"
    content = bytearray(file.read_bytes())
    content[60] ^= 1
    file.write_bytes(content)
    with pytest.raises(ladle.LadleError, match="checksum mismatch"):
        read(serve(tmp_path / "config.json"), student("v"), 1)


def test_a_stored_version_still_opens(tmp_path, serve):
    shutil.copytree(STORED / "boxes", tmp_path, dirs_exist_ok=True)
    server = serve(write_pool(tmp_path, []))
    assert_stores_the_scenes(server, "v", [2, EMPTY])
    assert_boxes_are_on_their_objects(read(server, student("v"), 2))
