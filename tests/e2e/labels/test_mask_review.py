"""Showing, comparing and exporting label versions of masks."""

import base64
import io
import json
import re

import numpy as np
import pytest
import yaml
from PIL import Image

import ladle
from commands import output_of, run
from devtools import tfrecord
from files import page_data, write_files
from mask_files import png
from mask_teachers import (
    FLIPS,
    GEOMETRIES,
    IGNORED,
    RECORDS,
    STUDENT,
    assert_masks_are_on_their_pixels,
    scene,
    score,
    scoring,
    spec,
    student,
    teach,
    write_pool,
)
from support import column, read


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("masks")


@pytest.fixture(scope="module")
def pool(folder):
    with ladle.serve(write_pool(folder), cache_dir=folder / "cache") as server:
        score(server, "teacher")
        yield server


def labels(folder, command, *arguments):
    return "labels", command, folder / "config.json", "pool", *arguments


def test_exported_masks_read_back_as_the_version_does(pool, folder, tmp_path, serve):
    score(pool, "coarse", scoring(GEOMETRIES["smaller"]))
    export = labels(folder, "export", "coarse", tmp_path / "out", "--min-confidence=0.6")
    pattern = json.loads(output_of(*export).split("mask_path: ")[1])
    assert pattern == f"{tmp_path}/out/{{stem}}.png"
    assert "--overwrite" in run(*export).stderr
    server = serve(write_pool(tmp_path, mask_path=pattern))
    ops = [*FLIPS, {"random_rotation": {"degrees": 20}}, {"random_resized_crop": {"size": 70}}]
    rules = {"version": "coarse", "min_confidence": 0.6}
    for transforms in (ops, ops[2:][::-1], ops[3:]):
        expected = column(read(server, spec({}, transforms), 2), "mask")
        assert np.array_equal(column(read(pool, student(rules, transforms), 2), "mask"), expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"apply_exif_orientation": None},
        {"apply_exif_orientation": True, "decoder": {"drawn_upright": False}},
    ],
)
def test_an_export_s_settings_lay_its_masks_on_mirrored_photos(tmp_path, serve, settings):
    score(serve(write_pool(tmp_path, range(8), **settings)), "v")
    _, printed = output_of(*labels(tmp_path, "export", "v", tmp_path / "out")).split("\n", 1)
    server = serve(write_pool(tmp_path, [], **settings | yaml.safe_load(printed)))
    assert_masks_are_on_their_pixels(read(server, spec({}, STUDENT), 2))


@pytest.mark.parametrize(
    ("names", "pattern", "files"),
    [
        (["a/x.png", "b/x.png"], "{folder}/{stem}.png", ["a/x.png", "b/x.png"]),
        (None, "{index}.png", ["0.png", "1.png"]),
    ],
)
def test_each_exported_mask_gets_a_name_of_its_own(tmp_path, serve, names, pattern, files):
    images = [png(np.full((8, 8, 3), (60 * i, 50, 200), np.uint8)) for i in (1, 2)]
    if names:
        write_files(tmp_path / "pool", dict(zip(names, images, strict=True)))
    else:
        records = [{"image": image, "__key__": f"../{len(image)}".encode()} for image in images]
        tfrecord.write_shard(tmp_path / "pool", map(tfrecord.example, records))
    score(serve(write_pool(tmp_path, [])), "v")
    assert pattern in output_of(*labels(tmp_path, "export", "v", tmp_path / "out"))
    assert [np.asarray(Image.open(tmp_path / "out" / name)).max() for name in files] == [1, 2]
    server = serve(write_pool(tmp_path, [], mask_path=f"out/{pattern}"))
    assert_masks_are_on_their_pixels(read(server, spec({}, [{"pad": {"padding": [2]}}]), 1))


def test_show_and_diff_count_pixels(pool, folder, tmp_path):
    def renaming(pixels):
        answer = teach(pixels)
        is_tall = (pixels[..., 2] == 200).any(2).sum(1) > 40
        answer["mask"][(answer["mask"] == 1) & is_tall[:, None, None]] = 2
        return answer

    score(pool, "renamed", teacher=renaming)
    pixels = np.bincount(np.concatenate([scene(seed)[0].ravel() for seed in range(RECORDS)]))
    report = output_of(*labels(folder, "show", "teacher"))
    assert "4 of 4 have pixels" in report
    for label, count in enumerate(pixels):
        assert re.search(rf" {count} .* {label}\n", report)
    moved = sum((scene(seed)[0] == 1).sum() for seed in (4, 5))
    page, changed = tmp_path / "page.html", tmp_path / "changed"
    report = output_of(
        *labels(folder, "diff", "teacher", "renamed", "--html", page, "--export", changed)
    )
    assert f" {moved}  changed class" in report
    assert f" {pixels.sum() - moved}  same class" in report
    assert re.search(rf" {moved} .* 1 -> 2\n", report)
    assert "0 rose and 0 fell" in report
    assert sorted(path.name for path in changed.iterdir()) == ["4.png", "5.png"]
    again = labels(folder, "diff", "teacher", "renamed", "--export", changed, "--overwrite")
    assert "2 masks" in output_of(*again)
    output_of(*labels(folder, "export", "teacher", changed, "--overwrite"))
    before = (changed / "4.png").read_bytes()
    assert "would pass for a part of this export" in run(*again).stderr
    assert (changed / "4.png").read_bytes() == before
    data = page_data(page)
    assert data["unit"] == ["pixel", "pixels"]
    [change] = data["changes"]
    assert (change["count"], {each["index"] for each in change["examples"]}) == (moved, {4, 5})
    assert all(picture["jpeg"] for picture in data["pictures"])


def test_a_diff_weighs_the_confidence_of_each_pixel(pool, folder):
    def doubting(pixels):
        answer = teach(pixels)
        mask = np.where(answer["mask"] == 3, IGNORED, answer["mask"])
        return {"mask": mask, "confidence": np.full(mask.shape, 0.6)}

    score(pool, "doubting", teacher=doubting)
    classes, levels = np.hstack([np.reshape(scene(seed), (2, -1)) for seed in range(RECORDS)])
    both = levels[classes != 3]
    report = output_of(*labels(folder, "diff", "teacher", "doubting"))
    assert f" {(classes == 3).sum()}  dropped" in report
    shift = (
        f"{both.mean() / 100:.3f} -> 0.600; {(both < 60).sum()} rose and {(both > 60).sum()} fell"
    )
    assert shift in report
    older = np.bincount(np.minimum(levels // 5, 19))
    rows = re.findall(r"^  \d\.\d\d-\d\.\d\d +(\d+) +(\d+)", report, re.M)
    assert [(int(was), int(now)) for was, now in rows] == [
        (count, len(both) * (number == 12)) for number, count in enumerate(older)
    ]


def test_the_page_shows_each_class_where_it_can_be_seen_and_tells_its_colour(tmp_path, serve):
    gray = png(np.full((64, 64), 128, np.uint8))
    write_files(tmp_path / "pool", {f"{i}.png": gray for i in range(3)})
    masks = np.zeros((3, 64, 64), int)
    masks[0], masks[1, 0, 0], masks[1, 1, 0], masks[2, 1, :2] = 1, 1, 2, 2
    score(serve(write_pool(tmp_path, [])), "v", scoring([], rows=3), lambda _: {"mask": masks})
    output_of(*labels(tmp_path, "show", "v", "--html", tmp_path / "page.html"))
    data = page_data(tmp_path / "page.html")
    classes = {each["label"]: each for each in data["classes"]}
    shown = [{e["index"] for e in classes[c]["most"] + classes[c]["least"]} for c in range(3)]
    assert shown == [{1, 2}, {0}, {2}]
    assert "colour" not in classes[0]
    picture = Image.open(io.BytesIO(base64.b64decode(data["pictures"][0]["jpeg"])))
    tint = 0.6 * 128 + 0.4 * np.array(list(bytes.fromhex(classes[1]["colour"][1:])))
    assert np.allclose(picture.getpixel((100, 100)), tint, atol=4)
