"""Where semantic masks come from, and what their values mean."""

import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import ladle
import parquet_files
from commands import output_of, refusal_to_start, run
from devtools import buckets, manual, tfrecord
from devtools.tars import tar_of
from files import with_orientation, write_files
from importing import imported
from mask_files import MASK_PATH, any_png, blobs, masks_of, png, write_pairs
from support import decode, pipeline, read, write_config

MASKS = np.stack([blobs(seed, 20, 30, 5) for seed in range(3)]).astype(np.uint8)
BLANK = png(np.zeros((20, 30), np.uint8))
COLOURS = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0], [9, 8, 7], [255, 255, 255]], np.uint8)
BY_COLOUR = {"0,0,0": 0, "#800000": 1, "0 128 0": 2, "9, 8, 7": 3, "#FFffFF": 4}
MODEL_GARDEN = "image/segmentation/class/encoded"


def examples():
    return [tfrecord.example({"image/encoded": BLANK, MODEL_GARDEN: png(mask)}) for mask in MASKS]


def test_every_kind_of_png_gives_its_numbers(serve, tmp_path):
    encoded, numbers = [], []
    kinds = [(bits, 0) for bits in (1, 2, 4, 8, 16)] + [(bits, 3) for bits in (1, 2, 4, 8)]
    for bits, kind in [*kinds, (8, 4), (16, 4)]:
        for interlaced in (False, True):
            mask = blobs(bits, 23, 141, 2**bits)
            samples = np.dstack([mask, mask[::-1]]) if kind == 4 else mask
            palette = bytes(range(3)) * 2**bits if kind == 3 else b""
            encoded.append(any_png(samples, bits, kind, palette, interlaced))
            numbers.append(mask)
    datasets = {"d": write_pairs(tmp_path, encoded, (23, 141)) | {"class_order": "text"}}
    masks = masks_of(
        serve(write_config(tmp_path, datasets)), "d", segmentation={"ignore_label": -1}
    )
    in_file_order = sorted(range(len(numbers)), key=lambda i: f"{i}.png")
    assert (masks == np.stack(numbers)[in_file_order]).all()


def test_tables_map_numbers_and_colours(serve, tmp_path):
    mask = MASKS[0]
    with_alpha = np.dstack([COLOURS[mask], MASKS[1]])
    coloured = [any_png(COLOURS[mask], 8, 2), any_png(with_alpha, 8, 6)]
    coloured.append(any_png(4 - mask, 4, 3, COLOURS[::-1].tobytes()))
    plain = write_pairs(tmp_path / "plain", [png(mask)])
    cases = {
        "colours": (write_pairs(tmp_path / "c", coloured) | {"mask_classes": BY_COLOUR}, range(5)),
        "listed": (
            plain | {"mask_classes": {1: 0, 3: 1, "other": "ignore"}},
            [255, 0, 255, 1, 255],
        ),
        "shifted": (
            plain | {"mask_classes": {0: "ignore", "other": "same"}, "label_offset": -1},
            [255, 0, 1, 2, 3],
        ),
        "binary": (plain | {"mask_classes": {0: 0, "other": 1}}, [0, 1, 1, 1, 1]),
        "grays": (
            write_pairs(tmp_path / "g", [png(np.dstack([mask] * 3))])
            | {"mask_classes": {"other": "same"}},
            range(5),
        ),
    }
    server = serve(write_config(tmp_path, {name: case[0] for name, case in cases.items()}))
    for name, (_, table) in cases.items():
        assert (masks_of(server, name) == np.array(table)[mask]).all(), name


def test_faults_name_their_place_whatever_the_crop(serve, tmp_path):
    stray = MASKS[0].copy()
    stray[19, 29] = 77
    good = png(MASKS[0])
    # The mask, the dataset's settings, the message, and whether `on_error: skip` covers it.
    cases = {
        "range": (png(stray), {}, "row 19, column 29: class 77 is outside 0 to 4", False),
        "size": (png(MASKS[0][:19]), {}, "it is 19x30, but the image is 20x30", True),
        "colour": (
            png(COLOURS[MASKS[0]]),
            {},
            "holds the colour .* give the dataset a table",
            False,
        ),
        "unlisted": (
            png(stray),
            {"mask_classes": dict(enumerate(range(5)))},
            "not list the value 77",
            False,
        ),
        "cut": (good[:-20], {}, "cut off", True),
        "flipped": (good[:50] + bytes([good[50] ^ 1]) + good[51:], {}, "damaged", True),
        "text": (b"no picture", {}, "it is not a PNG", True),
    }
    datasets = {
        name: write_pairs(tmp_path / name, [good, mask]) | settings
        for name, (mask, settings, *_) in cases.items()
    }
    server = serve(write_config(tmp_path, datasets))
    for name, (*_, cause, is_skipped) in cases.items():
        spec = pipeline(name, 2, [{"center_crop": {"size": 2}}], segmentation={}, num_classes=5)
        with pytest.raises(
            ladle.LadleError, match=f"{name}/images/1.png: mask .*{name}/masks/1.png.*{cause}"
        ):
            read(server, spec, 1)
        if is_skipped:
            assert read(server, spec | {"on_error": "skip"}, 1)[0]["index"].tolist() == [0, 0]
        else:
            with pytest.raises(ladle.LadleError, match=cause):
                read(server, spec | {"on_error": "skip"}, 1)


def test_settings_that_would_mislabel_are_refused(serve, tmp_path):
    pairs = write_pairs(tmp_path, [BLANK, png(255 * (MASKS[0] > 2).astype(np.uint8))])
    tables = {
        "seem to hold only 0 and 255": {},
        "class 9 is outside 0 to 1": {255: 9},
        "either numbers or colours": {0: 0, "#ffffff": 1},
        "listed twice": {"#000000": 0, "0,0,0": 1},
        "expected a class number or `ignore`": {0: "road"},
        "expected a number from 0 to 65535": {"0,0,256": 0},
        "a colour is no class": {"0,0,0": 0, "other": "same"},
    }
    datasets = {f"d{i}": pairs | {"mask_classes": table} for i, table in enumerate(tables.values())}
    server = serve(write_config(tmp_path, datasets))
    for name, cause in zip(datasets, tables, strict=True):
        with pytest.raises(ladle.LadleError, match=cause):
            masks_of(server, name, num_classes=2)


def test_every_source_gives_the_same_masks(serve, tmp_path):
    encoded = [png(mask) for mask in MASKS]
    for i, mask in enumerate(encoded):
        write_files(tmp_path, {f"left/city{i}/a_left.png": BLANK, f"fine/city{i}/a_ids.png": mask})
        write_files(tmp_path, {f"by_id/00{i}.png": mask})
    rows = "".join(f"left/city{i}/a_left.png,{i},fine/city{i}/a_ids.png\n" for i in range(3))
    members = [
        (f"{i}.{end}", each)
        for i in range(3)
        for end, each in (("png", BLANK), ("seg.png", encoded[i]))
    ]
    write_files(tmp_path, {"a.csv": f"image,id,mask\n{rows}".encode(), "a.tar": tar_of(members)})
    tfrecord.write_shard(tmp_path / "a.tfrecord", examples())
    columns = {
        "image": parquet_files.embedded([BLANK] * 3),
        "label": parquet_files.embedded(encoded),
    }
    parquet_files.write(
        tmp_path / "a.parquet", columns, dict.fromkeys(columns, parquet_files.IMAGE)
    )
    datasets = {
        "tree": {"input_path": "left", "mask_path": "fine/{folder}/{stem%_left}_ids.png"},
        "column": {"input_path": "a.csv", "mask_path": "{mask}"},
        "padded": {"input_path": "a.csv", "mask_path": "by_id/{id:03}.png"},
        "tar": {"input_path": "a.tar"},
        "records": {"input_path": "a.tfrecord"},
        "hub": {"input_path": "a.parquet"},
        "stated": {"input_path": "a.parquet", "mask_field_key": "label"},
    }
    server = serve(write_config(tmp_path, datasets))
    for name in datasets:
        assert (masks_of(server, name) == MASKS).all(), name


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("masks/{folder}/{stem}.png", "masks/a/0.png: .*every image needs a mask"),
        ("masks/{stem}.png", "'a/0.png' and 'b/0.png' would both have the mask"),
        ("masks/{steam}.png", "nothing is called 'steam'"),
        ("masks", "must name something between braces"),
    ],
)
def test_a_wrong_template_keeps_the_dataset_from_opening(tmp_path, template, cause):
    write_files(tmp_path, dict.fromkeys(["images/a/0.png", "images/b/0.png", "masks/0.png"], BLANK))
    config = write_config(tmp_path, {"d": {"input_path": "images", "mask_path": template}})
    assert re.search(f"mask_path: .*{cause}", refusal_to_start(config, "--strict"))


def test_a_saved_run_follows_masks_into_a_bucket_but_notices_a_changed_one(serve, tmp_path):
    folder = tmp_path / "root/files"
    local = write_pairs(folder, [png(mask) for mask in MASKS])
    write_files(folder, {f"other/{i}.png": png(mask) for i, mask in enumerate(MASKS[[0, 1, 1]])})
    for path in folder.rglob("*"):
        os.utime(path, (1e9, 1e9))
    spec = pipeline("d", segmentation={})
    with ladle.Loader(serve({"datasets": {"d": local}}).address, spec) as loader:
        state = loader.state_dict()

    def resume(dataset):
        server = serve({"datasets": {"d": dataset}})
        with ladle.Loader(server.address, spec) as loader:
            loader.load_state_dict(state)
        return server

    with buckets.StandIn(tmp_path / "root") as stand_in, buckets.pointed_at(stand_in.server_port):
        remote = {"input_path": "s3://files/images", "mask_path": f"s3://files/{MASK_PATH}"}
        assert (masks_of(resume(remote), "d") == MASKS).all()
    with pytest.raises(ladle.MismatchError, match="mask files"):
        resume(local | {"mask_path": f"{folder}/other/{{name}}"})
    with pytest.raises(ladle.MismatchError, match="mask_classes was unset and is now set"):
        resume(local | {"mask_classes": {"other": 1}})


def test_check_counts_pixels_and_writes_a_config_that_works(serve, tmp_path):
    masks = MASKS.copy()
    masks[0, :2] = 255
    write_pairs(tmp_path, [png(mask) for mask in masks])
    settings = json.dumps({"mask_path": MASK_PATH})
    report = output_of("check", "images", "--settings", settings, cwd=tmp_path)
    assert "pixels of masks: 1800, in 5 classes; ignored: 60 (3.3%)" in report
    counts = [int(count) for count in re.findall(r"(?m)^ +\d +(\d+)  #", report)]
    assert counts[:5] == np.bincount(masks.ravel())[:5].tolist()
    assert counts[5:] == [(masks == number).any((1, 2)).sum() for number in range(5)]
    starter = yaml.safe_load(report.split("# A config to start from:")[1])
    assert starter["pipelines"]["train"]["num_classes"] == 5
    assert read(serve(starter), "train", 1, overrides={"global_batch_size": 1})[0]["mask"].ndim == 3

    write_files(tmp_path, {"masks/2.png": png(masks[2, 1:])})
    result = run("check", "images", "--settings", settings, cwd=tmp_path)
    assert result.returncode == 1
    assert re.search("1 of 3 records have masks that .*masks/2.png: it is 19x30", result.stderr)


def test_the_guide_runs_as_it_is_written(tmp_path):
    page = "docs/guide/segmentation.md"
    write_files(tmp_path, {"images/train/a.png": BLANK, "masks/train/a.png": png(MASKS[0])})
    (tmp_path / "config.yaml").write_text(manual.blocks("yaml", page)[0])
    check, preview = (shlex.split(line)[1:] for line in manual.blocks("sh", page))
    assert "segmentation" in output_of(*check, cwd=tmp_path)
    output_of(*preview, cwd=tmp_path)
    assert (tmp_path / "preview.png").exists()


@pytest.mark.parametrize("kind", ["gray", "deep", "colour"])
def test_pack_keeps_masks_and_turns_them_with_their_photos(serve, tmp_path, kind):
    mask = MASKS[0]
    stored = {"gray": mask, "deep": mask.astype(np.uint16) * 300, "colour": COLOURS[mask]}[kind]
    table = {"gray": {}, "deep": {300 * i: i for i in range(5)}, "colour": BY_COLOUR}[kind]
    write_pairs(tmp_path, [png(stored)] * 2)
    write_files(tmp_path, {"images/1.png": with_orientation(decode(BLANK), 6, "PNG")})
    command = ["pack", "images", "packed", "--settings", json.dumps({"mask_path": MASK_PATH})]
    refusal = run(*command, "--max-side", 16, cwd=tmp_path)
    assert "would no longer fit a shrunk image" in refusal.stderr
    output_of(*command, cwd=tmp_path)
    server = serve(write_config(tmp_path, {"d": {"input_path": "packed", "mask_classes": table}}))
    padded = masks_of(server, "d", transforms=[{"pad_to_size": {"size": 30}}])
    turned, plain = sorted(padded, key=lambda each: each[-1, 0])
    assert (plain[:20] == mask).all()
    assert (turned[:, :20] == np.rot90(mask, -1)).all()


def test_a_model_garden_experiment_is_imported(serve, tmp_path):
    tfrecord.write_shard(tmp_path / "shard", examples())
    data = {"input_path": "shard", "global_batch_size": 3, "output_size": [16, 24]}
    task = {
        "model": {"num_classes": 5, "input_size": [None, None, 3], "min_level": 3},
        "losses": {"ignore_label": 99},
        "train_data": data | {"crop_size": [8, 8], "aug_scale_min": 0.5, "aug_scale_max": 2.0},
        "validation_data": data
        | {"resize_eval_groundtruth": False, "groundtruth_padded_size": [21, 30]},
    }
    path = tmp_path / "experiment.yaml"
    path.write_text(yaml.safe_dump({"task": task}))
    ops = imported(path)["pipelines"]["train_data"]["transforms"]
    names = [op if isinstance(op, str) else next(iter(op)) for op in ops]
    assert names == ["resize", "random_crop", "random_flip", "resize_and_crop", "normalize"]
    server = serve(path)
    assert read(server, "train_data", 1)[0]["mask"].shape == (3, 8, 8)
    (batch,) = read(server, "validation_data")
    assert batch["image"].shape == (3, 16, 24, 3)
    assert (batch["mask"] == np.pad(MASKS, ((0, 0), (0, 1), (0, 0)), constant_values=99)).all()


@pytest.mark.skipif("LADLE_REAL_DATA" not in os.environ, reason="needs LADLE_REAL_DATA")
@pytest.mark.parametrize(
    ("photos", "masks"),
    [("voc/JPEGImages", "voc/SegmentationClass"), ("yolo/images/val2017", "yolo/masks/val2017")],
)
def test_real_masks_are_what_pillow_reads(serve, photos, masks):
    root = Path(os.environ["LADLE_REAL_DATA"]) / "data"
    dataset = {"input_path": root / photos, "mask_path": f"{root / masks}/{{stem}}.png"}
    ours = masks_of(
        serve({"datasets": {"d": dataset}}), "d", transforms=[{"pad_to_size": {"size": 700}}]
    )
    for mask, path in zip(ours, sorted((root / masks).iterdir()), strict=True):
        theirs = np.asarray(Image.open(path))
        assert (mask[: len(theirs), : theirs.shape[1]] == theirs).all()


def test_a_list_of_images_and_masks_needs_no_header(serve, tmp_path):
    files = {f"voc/my photos/{i}.png": BLANK for i in range(3)}
    files |= {f"voc/my masks/{i}.png": png(mask) for i, mask in enumerate(MASKS)}
    rows = "".join(f"my photos/{i}.png  my masks/{i}.png\r\n" for i in (2, 0))
    files |= {"splits/labeled.txt": rows.encode(), "a.png copy.png": BLANK, "b.png": BLANK}
    write_files(tmp_path, files | {"odd.txt": b"a.png copy.png\nb.png\n"})
    listed = {"input_path": "splits/labeled.txt", "image_path": "voc/{path}"}
    datasets = {
        "d": listed | {"mask_path": "voc/{mask}"},
        "pool": listed,
        "odd": {"input_path": "odd.txt"},
    }
    server = serve(write_config(tmp_path, datasets))
    assert (masks_of(server, "d") == MASKS[[2, 0]]).all()
    for name in ("pool", "odd"):
        assert len(masks_of(server, name, sources=[{"dataset": name, "unlabeled": True}])) == 2


def test_a_pool_may_grow_though_it_has_masks_that_the_run_does_not_read(tmp_path):
    dataset = write_pairs(tmp_path, map(png, MASKS[:2])) | {"labels_dir": tmp_path / "labels"}
    spec = pipeline("", 2, segmentation={}, sources=[{"dataset": "d", "unlabeled": True}])
    with ladle.serve({"datasets": {"d": dataset}}) as server:
        with ladle.Loader(server.address, spec) as loader:
            state, expected = loader.state_dict(), next(loader)["index"]
        write_pairs(tmp_path, map(png, MASKS))
        server.reload()
        with ladle.Loader(server.address, spec) as loader:
            loader.load_state_dict(state)
            assert (next(loader)["index"] == expected).all()
