"""A semantic mask goes wherever its image's pixels go."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

import ladle
from files import with_orientation, write_files
from mask_files import MASK_PATH, blobs, masks_of, png
from model_garden import OPS
from support import call, decode, pipeline, read, write_config

HEIGHT, WIDTH = 45, 171
Y, X = np.indices((HEIGHT, WIDTH), np.uint8)
# Red and green are a pixel's row and column. Blue tells it from any fill.
RULER = np.dstack([Y, X, np.full_like(Y, 77)])
NEAREST = {"interpolation": "nearest"}
WARPS = ["Rotate", "ShearX", "ShearY", "TranslateX", "TranslateY"]


def classes_at(y, x, wide=False):
    """Neighbouring pixels always differ."""
    y, x = y.astype(int), x.astype(int)
    return y * WIDTH + x if wide else (y * 7 + x) % 251


@pytest.fixture(scope="module")
def rulers(tmp_path_factory):
    files = {
        "images/0.png": png(RULER),
        "masks/0.png": png(classes_at(Y, X).astype(np.uint8)),
        "wide/0.png": png(classes_at(Y, X, wide=True).astype(np.uint16)),
    }
    folder = write_files(tmp_path_factory.mktemp("rulers"), files)
    datasets = {
        "narrow": {"input_path": "images", "mask_path": MASK_PATH},
        "wide": {"input_path": "images", "mask_path": "wide/{name}"},
        "shrunk": {"input_path": "images", "mask_path": MASK_PATH, "max_side": 57},
        "pool": {"input_path": "images"},
    }
    with ladle.serve(write_config(folder, datasets), threads=2) as server:
        yield server


def expected(image, wide=False, ignore=255):
    return np.where(image[..., 2] == 77, classes_at(image[..., 0], image[..., 1], wide), ignore)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(
    ("transforms", "share_of_ties"),
    [
        (["random_flip", "random_vertical_flip", {"random_crop": {"size": 40, "padding": 9}}], 0),
        ([{"resize": {"size": [91, 333], **NEAREST}}, {"center_crop": {"size": [99, 70]}}], 0),
        ([{"resize": {"size": [7, 19], **NEAREST}}, {"resize": {"size": [33, 35], **NEAREST}}], 0),
        ([{"resize": {"size": [3, 2101], **NEAREST}}, "random_flip"], 0),
        (
            [{"random_resized_crop": {"size": 33, **NEAREST}}, {"pad": {"padding": [1, 2, 3, 4]}}],
            0,
        ),
        ([{"resize_and_crop": {"size": 64, "scale": [0.5, 2], **NEAREST}}], 0),
        (
            [
                {"random_crop": {"size": 41}},
                {"random_rotation": {"degrees": 180}},
                "random_flip",
                {"random_affine": {"scale": [0.5, 2], "shear_x": 20, "translate": [0.2, 0.2]}},
                {"center_crop": {"size": 33}},
            ],
            0.002,
        ),
    ],
)
def test_each_pixel_keeps_its_class(rulers, transforms, share_of_ties, wide):
    """A warp may take either pixel where a point lands on the line between two."""
    ignore = -100 if wide else 255
    spec = pipeline(
        "wide" if wide else "narrow", 12, transforms, segmentation={"ignore_label": ignore}
    )
    batch = read(rulers, spec, 1)[0]
    assert batch["mask"].dtype == (np.int32 if wide else np.uint8)
    assert "label" not in batch
    assert (batch["mask"] != expected(batch["image"], wide, ignore)).mean() <= share_of_ties


def test_a_switch_changes_the_settings_of_masks(rulers):
    spec = pipeline("narrow", 1, [{"pad": {"padding": 1}}], segmentation={})
    with ladle.Loader(rulers.address, spec) as loader:
        before = next(loader)["mask"]
        loader.switch(segmentation={"ignore_label": -100})
        after = next(loader)["mask"]
    assert (before[0, 0, 0], after[0, 0, 0]) == (255, -100)
    assert (before[0, 1:-1, 1:-1] == after[0, 1:-1, 1:-1]).all()


def test_the_warps_of_a_policy_move_the_mask_too(rulers):
    others = [name for name in [*OPS, "Cutout"] if name not in WARPS]
    policy = {"rand_augment": {"exclude_ops": others, "translate_const": 20, "magnitude": 7}}
    batch = read(rulers, pipeline("narrow", 32, [policy], segmentation={}), 1)[0]
    assert (batch["mask"] == 255).mean() > 0.1
    assert (batch["mask"] != expected(batch["image"])).mean() < 0.002


def test_a_mirrored_border_is_ignored_and_a_cutout_is_not(rulers):
    ops = [{"pad": {"padding": 3, "padding_mode": "reflect"}}, {"cutout": {"size": 9}}]
    mask = read(rulers, pipeline("narrow", 1, ops, segmentation={}), 1)[0]["mask"][0]
    assert (mask == np.pad(classes_at(Y, X), 3, constant_values=255)).all()


def test_each_view_and_draw_has_its_mask_and_unlabeled_rows_their_padding(rulers):
    crop = {"random_crop": {"size": 50, "padding": 8}}
    spec = pipeline("narrow", 6, segmentation={}) | {
        "sources": [
            {"dataset": "narrow", "views": ["weak"]},
            {"dataset": "pool", "unlabeled": True},
        ],
        "views": {
            "weak": {"transforms": [crop]},
            "strong": {"from": "weak", "count": 2, "transforms": [crop, "random_flip"]},
        },
    }
    batch = read(rulers, spec, 1)[0]
    assert (batch["weak_mask"][:3] == expected(batch["weak"][:3])).all()
    assert (batch["weak_mask"][3:] == 255 * (batch["weak"][3:, ..., 2] != 77)).all()
    assert batch["strong_mask"].shape == (3, 2, 50, 50)
    assert (batch["strong_mask"] == 255 * (batch["strong"][..., 2] != 77)).all()


def test_max_side_is_a_first_resize(rulers):
    assert (masks_of(rulers, "shrunk")[0] == classes_at(Y, X)[1::3, 1::3]).all()


def test_an_evaluation_may_keep_masks_as_stored(rulers):
    segmentation = {"groundtruth_padded_size": [50, 180]}
    resize = [{"resize": {"size": [15, 19]}}]
    spec = pipeline("narrow", 2, resize, is_training=False, segmentation=segmentation)
    (batch,) = read(rulers, spec)
    assert (
        batch["mask"][0] == np.pad(classes_at(Y, X), ((0, 5), (0, 9)), constant_values=255)
    ).all()
    assert (batch["mask"][1] == 255).all()
    assert np.allclose(batch["image_info"][0], [[45, 171], [15, 19], [1 / 3, 1 / 9], [0, 0]])
    segmentation["groundtruth_padded_size"] = [50, 170]
    with pytest.raises(ladle.LadleError, match="45x171, which does not fit"):
        read(rulers, spec)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"batch_transforms": ["mixup_and_cutmix"], "num_classes": 251}, "cannot mix masks"),
        ({"num_classes": 300}, "255 is one of them; set ignore_label"),
        ({"soft_targets": {}, "num_classes": 251}, "nor with segmentation"),
        ({"segmentation": {"groundtruth_padded_size": [99, 999]}}, "it is for evaluation"),
        ({"sources": [{"dataset": "pool"}]}, "it has no masks.*set mask_path"),
    ],
)
def test_what_cannot_go_with_masks_is_refused(rulers, fields, cause):
    with pytest.raises(ladle.LadleError, match=cause):
        read(rulers, pipeline("narrow", segmentation={}) | fields, 1)


def test_a_row_is_explained_and_drawn_with_its_mask(rulers):
    spec = pipeline("narrow", 1, [{"pad": {"padding": 10}}], segmentation={})
    row = {"overrides": json.dumps(spec)}
    batch = read(rulers, spec, 1)[0]
    counts = dict(zip(*np.unique(batch["mask"], return_counts=True), strict=True))
    assert dict(call(rulers, "ExplainRow", **row).views[0].mask_pixels) == counts
    drawn = np.asarray(decode(call(rulers, "RenderRow", of=row).png))
    is_changed = (drawn != batch["image"][0]).any(2)
    assert not is_changed[batch["mask"][0] == 0].any()
    assert is_changed[10:-10, 10:-10].mean() > 0.99


def test_masks_turn_with_their_photos(serve, tmp_path):
    stored = blobs(0, 20, 30, 9).astype(np.uint8)
    datasets, upright = {}, {}
    for orientation in range(2, 9):
        tagged = with_orientation(Image.fromarray(stored), orientation, "PNG")
        upright[orientation] = np.asarray(ImageOps.exif_transpose(decode(tagged)))[..., 0]
        masks = {"stored": png(stored), "upright": png(upright[orientation]), "tagged": tagged}
        write_files(tmp_path, {f"{orientation}/0.png": tagged})
        for way, mask in masks.items():
            write_files(tmp_path, {f"{way}{orientation}/0.png": mask})
            paths = {"input_path": f"{orientation}", "mask_path": f"{way}{orientation}/{{name}}"}
            # Only a quarter turn shows in the size.
            if orientation < 5 and way != "tagged":
                datasets[f"unsaid_{way}{orientation}"] = dict(paths)
                paths |= {
                    "apply_exif_orientation": True,
                    "decoder": {"drawn_upright": way == "upright"},
                }
            datasets[f"{way}{orientation}"] = paths
    server = serve(write_config(tmp_path, datasets))
    for name in datasets:
        spec = pipeline(name, 1, segmentation={})
        if name.startswith("unsaid"):
            with pytest.raises(ladle.LadleError, match="which way up it was drawn"):
                read(server, spec, 1)
            continue
        batch = read(server, spec, 1)[0]
        assert (batch["mask"][0] == upright[int(name[-1])]).all(), name
        assert (batch["mask"][0] == batch["image"][0, ..., 0]).all(), name
