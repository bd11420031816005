"""Semantic masks equal torchvision v2's under the same geometry, and suit each framework's loss."""

import importlib
import json
import re

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as tv

import ladle
from files import write_files
from mask_files import MASK_PATH, png
from support import call, pipeline, read

SIZES = [(37, 53), (120, 90), (64, 64), (333, 500)]
# Noise, so that any other pixel shows.
MASKS = [np.random.default_rng(0).integers(21, size=size, dtype=np.uint8) for size in SIZES]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks")
    for i, mask in enumerate(MASKS):
        write_files(folder, {f"images/{i}.png": png(mask), f"masks/{i}.png": png(mask)})
    dataset = {"input_path": folder / "images", "mask_path": f"{folder}/{MASK_PATH}"}
    with ladle.serve(
        {"datasets": {"d": dataset}}, threads=2, cache_dir=folder / "cache"
    ) as running:
        yield running


def rows(server, transforms, count, nearest):
    """Each row's stored mask, Ladle's mask, and the numbers that its ops drew."""
    spec = pipeline("d", count, transforms, segmentation={"nearest": nearest})
    batch = read(server, spec, 1)[0]
    for row, (index, mask) in enumerate(zip(batch["index"], batch["mask"], strict=True)):
        ops = call(server, "ExplainRow", overrides=json.dumps(spec), row=row).views[0].ops
        yield (
            MASKS[index],
            mask,
            [[int(n) for n in re.findall(r"-?\d+", op.arguments)] for op in ops],
        )


def as_mask(array):
    return tv_tensors.Mask(torch.from_numpy(array))


def test_random_resized_crops(server):
    ops = [{"random_resized_crop": {"size": [48, 70]}}, {"random_flip": {"probability": 1}}]
    for stored, ours, drawn in rows(server, ops, 40, "corner"):
        height, width, top, left = drawn[0][:4]
        theirs = tv.resized_crop(as_mask(stored), top, left, height, width, [48, 70])
        assert (ours == tv.horizontal_flip(theirs).numpy()).all()


@pytest.mark.parametrize("side", [17, 32, 64, 111, 260, 520])
def test_resizes_with_padding_and_crops(server, side):
    ops = [
        {"resize": {"shorter_side": side}},
        {"random_vertical_flip": {"probability": 1}},
        {"pad": {"padding": [1, 2, 30, 40]}},
        {"resize": {"size": [99, 101]}},
        {"random_crop": {"size": 90}},
    ]
    for stored, ours, drawn in rows(server, ops, 4, "corner"):
        theirs = tv.pad(tv.vertical_flip(tv.resize(as_mask(stored), [side])), [1, 2, 30, 40], 255)
        theirs = tv.crop(tv.resize(theirs, [99, 101]), *drawn[-1][2:4], 90, 90)
        assert (ours == theirs.numpy()).all()


def test_the_default_is_the_pixel_that_torchvision_takes_of_a_pillow_mask(server):
    for stored, ours, drawn in rows(
        server, [{"random_resized_crop": {"size": [45, 77]}}], 20, "center"
    ):
        height, width, top, left = drawn[0][:4]
        nearest = tv.InterpolationMode.NEAREST
        theirs = tv.resized_crop(
            Image.fromarray(stored), top, left, height, width, [45, 77], nearest
        )
        assert (ours == np.asarray(theirs)).all()


@pytest.mark.parametrize("degrees", [-170, -31, 7, 90])
def test_turns_and_shears(server, degrees):
    """Where a point lands on the line between two pixels, torchvision's float32 decides."""
    crop = {"center_crop": {"size": 36}}
    turn = {"random_rotation": {"degrees": [degrees] * 2, "interpolation": "linear"}}
    affine = {"random_affine": {"degrees": [degrees] * 2, "scale": [1.27] * 2, "shear_x": [11] * 2}}
    for stored, ours, _ in rows(server, [crop, turn, affine], 4, "corner"):
        theirs = tv.rotate(tv.center_crop(as_mask(stored), [36]), degrees, fill=255)
        theirs = tv.affine(theirs, degrees, [0, 0], 1.27, [11, 0], fill=255)
        assert (ours != theirs.numpy()).sum() <= 2


def test_each_framework_takes_the_masks_in_its_loss(server):
    import jax
    import keras

    import ladle.jax
    import ladle.tensorflow
    import ladle.torch

    spec = pipeline("d", 4, [{"center_crop": {"size": 60}}], segmentation={}, dtype="float32")
    mask = read(server, spec, 1)[0]["mask"]
    logits = np.random.default_rng(0).normal(size=(4, 60, 60, 21)).astype(np.float32)
    log_chances = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
    kept = mask != 255
    assert 0 < kept.mean() < 1
    expected = pytest.approx(-log_chances[kept, mask[kept]].mean(), rel=1e-4)

    with ladle.torch.Dataset(server.address, spec) as loader:
        masks = next(iter(loader))["mask"]
    scores = torch.from_numpy(logits).permute(0, 3, 1, 2)
    assert torch.nn.functional.cross_entropy(scores, masks, ignore_index=255).item() == expected

    with ladle.tensorflow.Loader(server.address, spec, fields=("image", "mask")) as loader:
        _, masks = next(iter(loader.dataset))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=255)
    assert float(loss(masks, logits)) == expected

    with ladle.jax.Loader(server.address, spec) as loader:
        masks = next(iter(loader))["mask"]
    # A value outside the classes has a one-hot row of zeros.
    total = -(jax.nn.one_hot(masks, 21) * log_chances).sum()
    assert float(total / (masks != 255).sum()) == expected


@pytest.mark.parametrize("framework", ["torch", "jax", "tensorflow"])
def test_each_framework_s_probabilities_become_a_version(tmp_path, framework):
    write_files(tmp_path, {"images/0.png": png(MASKS[2])})
    pool = {"input_path": tmp_path / "images", "labels_dir": tmp_path / "labels"}
    logits = 3 * torch.randn(1, 5, 16, 16, generator=torch.Generator().manual_seed(0))
    given = logits.requires_grad_().bfloat16().softmax(1)
    confidence, classes = (each[0].detach().float().numpy() for each in given.max(1))
    if framework != "torch":
        module = importlib.import_module("jax.numpy" if framework == "jax" else framework)
        convert = module.asarray if framework == "jax" else module.constant
        given = convert(given.detach().float().permute(0, 2, 3, 1).numpy())
    sources = [{"dataset": "pool", "unlabeled": True}]
    spec = {"global_batch_size": 1, "is_training": False, "num_classes": 5, "sources": sources}
    with (
        ladle.serve({"datasets": {"pool": pool}}, cache_dir=tmp_path / "cache") as running,
        ladle.Loader(running.address, spec | {"segmentation": {}}) as loader,
    ):
        with loader.write_labels("v") as writer:
            writer.add(next(loader), given)
        rows = ladle.Client(running.address).read_labels("pool", "v", probabilities=True)
    assert np.array_equal(rows["mask"][0], classes.repeat(4, 0).repeat(4, 1))
    assert np.allclose(rows["pixel_confidence"][0][::4, ::4], np.floor(100 * confidence) / 100)
