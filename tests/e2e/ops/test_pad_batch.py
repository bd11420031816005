"""Batches that have their own height and width."""

import itertools
import json
import subprocess

import numpy as np
import pytest
from PIL import Image

import ladle
from devtools import images, objects, tfrecord
from ladle._padding import UnpaddedReader
from support import NORMALIZE, call, decode

SIZES = [(9, 30), (31, 7), (20, 21), (40, 40), (3, 4), (17, 39), (38, 2)]
SCENES = [objects.scene(i, 40, 40, 2) for i in range(len(SIZES))]
PIXELS = [np.asarray(each[0])[:h, :w] for each, (h, w) in zip(SCENES, SIZES, strict=True)]
MASKS = [np.stack(each[2])[:, :h, :w] for each, (h, w) in zip(SCENES, SIZES, strict=True)]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    def record(pixels, masks):
        image, classes = (
            images.encode(Image.fromarray(a), "PNG") for a in (pixels, masks[0] // 255)
        )
        more = {"image/segmentation/class/encoded": classes, "image/class/label": 0}
        return objects.record(image, [[0, 0, 1, 1]] * 2, [1, 2], masks, more)

    folder = tmp_path_factory.mktemp("sizes")
    tfrecord.write_shard(folder / "shard", map(record, PIXELS, MASKS))
    datasets = {"d": {"input_path": "shard"}}
    (folder / "config.json").write_text(
        json.dumps({"datasets": datasets, "pipelines": {"p": padded()}})
    )
    return folder / "config.json"


@pytest.fixture(scope="module")
def server(config):
    with ladle.serve(config, threads=2) as running:
        yield running


def padded(rows=3, multiple=1, **fields):
    pad_batch = {"multiple": multiple, "max_size": 40, "fill": [1, 2, 3]}
    spec = {"is_training": False, "global_batch_size": rows, "sources": [{"dataset": "d"}]}
    return {**spec, "dtype": "uint8", "pad_batch": pad_batch, **fields}


def on_canvas(part, shape, fill):
    whole = np.full(shape, fill, part.dtype)
    whole[tuple(map(slice, part.shape))] = part
    return whole


@pytest.mark.parametrize(("rows", "multiple"), [(1, 1), (3, 1), (2, 16), (7, 1)])
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"layout": "chw"},
        {"layout": "chw", "dtype": "float32", "transforms": [NORMALIZE]},
        {"dtype": "float64", "transforms": [NORMALIZE, {"random_erasing": {"probability": 0}}]},
    ],
)
def test_each_batch_is_padded_to_its_own_largest(server, rows, multiple, form):
    targets = {"segmentation": {}, "detection": {"include_mask": True, "max_num_instances": 3}}
    mean, std = NORMALIZE["normalize"].values() if "transforms" in form else (0, 1)
    with ladle.Loader(server.address, padded(rows, multiple, **targets, **form)) as loader:
        assert loader.describe()["fields"]["masks"]["shape"] == (rows, -1, -1, -1)
        batches = list(loader)
    for batch in batches:
        sizes = [SIZES[i] if i >= 0 else (0, 0) for i in batch["index"]]
        assert list(map(tuple, batch["image_size"])) == sizes
        shape = tuple(-(-np.max(sizes, 0) // multiple) * multiple)
        pixels = batch["image"].transpose(0, 2, 3, 1) if "layout" in form else batch["image"]
        for row, (i, (h, w)) in enumerate(zip(batch["index"], sizes, strict=True)):
            expected = on_canvas(PIXELS[i][:h, :w], (*shape, 3), [1, 2, 3])
            assert np.allclose(pixels[row], (expected - np.array(mean)) / std, atol=1e-5)
            masks = MASKS[i][:, :h, :w]
            assert np.array_equal(batch["masks"][row], on_canvas(masks, (2, *shape), 0))
            assert np.array_equal(batch["mask"][row], on_canvas(masks[0] // 255, shape, 255))


@pytest.mark.parametrize("shared_memory", [False, True])
def test_whole_masks_have_as_many_slots_as_the_fullest_row(tmp_path, shared_memory):
    counts = [0, 0, 5, 1, 0, 2, 1, 4] * 20 + [3]
    masks = np.random.default_rng(0).integers(1, 256, (5, 40, 40), np.uint8)
    stored = [masks[:n, :h, :w] for n, (h, w) in zip(counts, itertools.cycle(SIZES))]

    def record(own):
        image = images.encode(Image.new("RGB", own.shape[:0:-1]), "PNG")
        return objects.record(image, [[0, 0, 1, 1]] * len(own), [1] * len(own), own)

    tfrecord.write_shard(tmp_path / "shard", map(record, stored))
    views = {"a": {"transforms": ["identity"]}, "b": {"transforms": ["identity"]}}
    spec = padded(2, detection={"include_mask": True}, views=views)
    # With few buffers, each batch is made over what an earlier one left.
    with ladle.serve(
        {"datasets": {"d": {"input_path": tmp_path / "shard"}}}, prefetch_bytes=1
    ) as s:
        for batch in ladle.Loader(s.address, spec, shared_memory=shared_memory):
            own = [stored[i] if i >= 0 else masks[:0, :0, :0] for i in batch["index"]]
            shape = np.maximum(np.max([each.shape for each in own], 0), 1)
            expected = [on_canvas(each, shape, 0) for each in own]
            assert all(np.array_equal(batch[f"{view}_masks"], expected) for view in views)
            assert batch["a_boxes"].shape == (2, 100, 4)


def test_each_view_and_draw_has_its_own_size(server):
    sized = {"random_resize": {"shorter_side": [2, 30], "max_size": 40}}
    views = {"many": {"count": 3, "transforms": [sized]}, "one": {"transforms": ["identity"]}}
    segmentation = {"ignore_label": 1000}
    (batch,) = ladle.Loader(server.address, padded(7, views=views, segmentation=segmentation))
    assert list(map(tuple, batch["one_size"])) == SIZES
    assert batch["many"].shape[2:4] == tuple(batch["many_size"].max((0, 1)))
    for row, draw in np.ndindex(7, 3):
        height, width = batch["many_size"][row, draw]
        picture = Image.fromarray(PIXELS[row]).resize((width, height), Image.BILINEAR)
        expected = on_canvas(np.asarray(picture, int), batch["many"].shape[2:], [1, 2, 3])
        assert np.abs(batch["many"][row, draw] - expected).max() <= 1
        inside = on_canvas(np.ones((height, width), bool), expected.shape[:2], False)
        assert np.array_equal(batch["many_mask"][row, draw] != 1000, inside)


def test_an_evaluations_joined_last_steps_get_one_shape(server):
    with ladle.Loader(server.address, padded(2, segmentation={}), 0, 2, start_step=2) as loader:
        masks = UnpaddedReader(loader, ["mask"], 2).read()["mask"]
    assert np.array_equal(masks, [on_canvas(MASKS[i][0] // 255, (38, 4), 255) for i in (4, 6)])


def test_a_row_is_shown_at_its_own_size(server, config, tmp_path):
    png = call(server, "RenderRow", of={"pipeline": "p", "row": 1}).png
    assert np.array_equal(decode(png), PIXELS[1])
    for target in ("detection: {include_mask: true, max_num_instances: 2}", "segmentation: {}"):
        options = ["--overrides", f"{{{target}}}", "-o", tmp_path / "p.png"]
        subprocess.run(["ladle", "preview", config, "p", *options], check=True)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"pad_batch": {"max_size": [40, 29]}}, "9x30, but pad_batch has room for 40x29; raise"),
        ({"pad_batch": {"multiple": 0}}, "pad_batch: multiple"),
        (
            {"is_training": True, "num_classes": 2, "batch_transforms": ["mixup_and_cutmix"]},
            "one size",
        ),
    ],
)
def test_mistakes(server, fields, message):
    with pytest.raises(ladle.ConfigError, match=message):
        next(ladle.Loader(server.address, padded(**fields)))


def test_too_much_room_for_masks_names_the_settings(server):
    with pytest.raises(ladle.ResourceError, match="max_num_instances or pad_batch"):
        next(
            ladle.Loader(server.address, padded(32, pad_batch={}, detection={"include_mask": True}))
        )


def test_a_hundred_whole_masks_in_each_row_are_advised_against(server):
    spec = padded(detection={"include_mask": True})
    assert not ladle.Loader(server.address, spec).describe()["advice"]
    del spec["pad_batch"]
    (advice,) = ladle.Loader(server.address, spec).describe()["advice"]
    assert "100 whole masks" in advice
