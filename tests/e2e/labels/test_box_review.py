"""Reading back, showing, comparing and exporting versions of boxes."""

import base64
import csv
import json
import re

import numpy as np
import pytest

import ladle
from box_teachers import EMPTY, RECORDS, SCORES, detect, scene, score, scoring, write_pool
from commands import output_of, run
from files import page_data
from object_files import detect as evaluation
from object_files import objects_of
from support import decode, write_config
from teachers import publish

BOXES = sum(len(scene(seed)[1]) for seed in range(RECORDS))


def second_opinion(pixels):
    """Takes class 1 for class 0, misses class 2, and puts each box a little to the right."""
    found = detect(pixels)
    for row in found:
        row["boxes"] = np.reshape(row["boxes"], (-1, 4)) + np.array([1, 0, 1, 0])
        row["labels"] = np.array([0, 0, -1])[row["labels"]]
    return found


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write_pool(tmp_path_factory.mktemp("boxes"))


@pytest.fixture(scope="module")
def pool(config):
    with ladle.serve(config, threads=2) as running:
        score(running, "first")
        score(running, "second", teacher=second_opinion)
        publish(running, "classes", np.eye(3)[[0] * RECORDS])
        yield running


def test_read_labels_tells_an_empty_image_from_an_unscored_one(pool):
    client = ladle.Client(pool.address)
    with ladle.Loader(pool.address, scoring(rows=EMPTY + 1)) as loader:
        writer, batch = loader.write_labels("part"), next(loader)
        writer.add(batch, boxes=detect(batch["image"]))
        writer.close()
    rows = client.read_labels("pool", "part", unscored=True)
    assert rows["index"].tolist() == [0, 1, 1, 2, 2, 2, 3, 4, 5, 6]
    assert rows["key"].tolist() == [f"{index}.png" for index in rows["index"]]
    assert rows["label"].tolist() == [0, 1, 0, 2, 1, 0, 0, -1, -1, -1]
    np.testing.assert_equal(rows["confidence"][-4:], [SCORES[0], 0, np.nan, np.nan])
    assert np.isnan(rows["box"]).all(1).tolist() == (rows["label"] < 0).tolist()
    with pytest.raises(ladle.ConfigError, match="has no probabilities"):
        client.read_labels("pool", "part", probabilities=True)


def pictures_in(file):
    return {
        each["index"]: np.asarray(decode(base64.b64decode(each["jpeg"])))
        for each in page_data(file)["pictures"]
    }


def test_a_doubtful_box_is_drawn_only_where_it_is_the_example(pool, config, tmp_path):
    # Class 0 has a score of 0.3, so a page of class 2 looks as it would without that class.
    score(pool, "sure", teacher=lambda pixels: detect(pixels, SCORES * [0, 1, 1]))
    for version in ("first", "sure"):
        page = ["--html", tmp_path / f"{version}.html", "--class", 2]
        output_of("labels", "show", config, "pool", version, *page)
    pictures = pictures_in(tmp_path / "first.html")
    assert sorted(pictures) == [2, 5]
    np.testing.assert_equal(pictures, pictures_in(tmp_path / "sure.html"))


def test_show_counts_boxes_and_draws_them(pool, config, tmp_path):
    text = output_of("labels", "show", config, "pool", "first", "--html", tmp_path / "page.html")
    assert "boxes of 3 classes" in text
    counts = re.findall(r"(\d+) +[\d.]+% +(0\.\d+)  (\d)\n", text)
    assert counts == [("6", "0.300", "0"), ("3", "0.600", "1"), ("2", "0.900", "2")]
    pictures = pictures_in(tmp_path / "page.html")
    assert sorted(pictures) == [0, 1, 2, 3, 5, 6]
    # The first image has only red, and the box of its class is green.
    image, boxes = scene(0)
    picture = pictures[0]
    left, top, right, bottom = np.multiply(boxes[0], len(picture) / image.height).astype(int)
    green = picture[(top + bottom) // 2, :, 1] > 80
    np.testing.assert_allclose(green.nonzero()[0][[0, -1]], [left, right], atol=4)


def test_diff_pairs_boxes_by_their_overlap(pool, config, tmp_path):
    changed = tmp_path / "changed.csv"
    text = output_of("labels", "diff", config, "pool", "first", "second", "--export", changed)
    for line in ("6  same class", "3  changed class", "0  newly scored", "2  dropped", "1 -> 0"):
        assert f" {line}" in text
    rows = list(csv.DictReader(changed.read_text("utf-8-sig").splitlines()))
    assert [row["key"] for row in rows] == ["1.png"] * 2 + ["2.png"] * 2 + ["5.png"] * 2
    assert abs(float(rows[0]["box_1"]) - scene(1)[1][1][1]) <= 1
    assert "cannot be compared" in run("labels", "diff", config, "pool", "classes", "first").stderr


def test_a_coco_export_opens_as_a_dataset(pool, config, tmp_path, serve):
    file = tmp_path / "boxes.json"
    export = ["labels", "export", config, "pool", "first", file]
    assert f"{BOXES} boxes" in output_of(*export)
    assert "exists" in run(*export).stderr
    output_of(*export, "--overwrite", "--min-confidence", 0.6)
    coco = {"input_path": str(file), "image_path": f"{config.parent}/pool/{{file_name}}"}
    server = serve(write_config(tmp_path, {"d": coco | {"apply_exif_orientation": False}}))
    spec = evaluation(transforms=[{"resize": {"size": 8}}], source_coordinates=True)
    rows = ladle.Client(pool.address).read_labels("pool", "first")
    kept = rows["confidence"] >= np.float32(0.6)
    boxes = objects_of(server, spec)
    assert [len(each) for each in boxes] == [0, 1, 2, 0, 0, 2, 0]
    np.testing.assert_allclose(
        [box for each in boxes for box in each], rows["box"][kept], atol=1e-3
    )
    scores = [value for each in objects_of(server, spec, "scores") for value in each]
    assert scores == rows["confidence"][kept].tolist()
    assert "boxes" in run("labels", "export", config, "pool", "classes", tmp_path / "c.json").stderr


def test_diff_and_export_follow_a_change_of_exif_handling(tmp_path, serve):
    score(serve(write_pool(tmp_path, apply_exif_orientation=True)), "upright")
    config = write_pool(tmp_path, apply_exif_orientation=False)
    score(serve(config), "stored")
    for versions in (["upright", "stored"], ["stored", "upright"]):
        assert f" {BOXES}  same class" in output_of("labels", "diff", config, "pool", *versions)
    output_of("labels", "export", config, "pool", "upright", tmp_path / "boxes.json")
    coco = json.loads((tmp_path / "boxes.json").read_text())
    sizes = [(each["width"], each["height"]) for each in coco["images"]]
    assert sizes == [scene(seed)[0].size for seed in range(RECORDS)]
    assert len(coco["annotations"]) == BOXES
    for each in coco["annotations"]:
        x, y, width, height = each["bbox"]
        stored = scene(each["image_id"])[1][each["category_id"]]
        np.testing.assert_allclose([x, y, x + width, y + height], stored, atol=1)
