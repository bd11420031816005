"""Boxes and masks stay on their pixels, whatever moves those.

Each of a picture's three objects fills one channel, so the pixels alone show where it has gone.
"""

import numpy as np
import pytest
from PIL import Image, ImageFilter

import ladle
from devtools import images, objects, tfrecord
from support import pipeline, read, write_config

SIZE = [72, 88]
FIT = {"resize": {"size": SIZE}}
# Above the grey that some ops fill with.
LIT = 135


def three_objects(seed):
    """Rectangles with a notch off centre, which any wrong flip or turn would move."""
    rng = np.random.default_rng(seed)
    height, width = rng.integers(70, 110, 2)
    pixels, boxes = np.zeros((height, width, 3), np.uint8), []
    for channel in range(3):
        tall, wide = rng.integers(24, 50, 2)
        top, left = rng.integers(0, [height - tall + 1, width - wide + 1])
        window = pixels[top : top + tall, left : left + wide, channel]
        window[:] = 255
        window[5:13, 5:13] = 0
        boxes.append(np.divide([top, left, top + tall, left + wide], [height, width] * 2))
    encoded = images.encode(Image.fromarray(pixels), "PNG")
    return objects.record(encoded, boxes, [0, 1, 2], list(pixels.transpose(2, 0, 1)))


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    tfrecord.write_shard(folder / "shapes", map(three_objects, range(12)))
    dataset = {"input_path": "shapes", "decoder": {"mask_binarize_threshold": 127}}
    with ladle.serve(write_config(folder, {"shapes": dataset})) as running:
        yield running


def batch_of(server, transforms, rows=30, views=None, **detection):
    detection = {"max_num_instances": 3, "include_mask": True, **detection}
    spec = pipeline("shapes", rows, transforms, detection=detection, views=views or {})
    return read(server, spec, 1)[0]


def grown(mask):
    return np.asarray(Image.fromarray(mask.astype(np.uint8)).filter(ImageFilter.MaxFilter(3))) > 0


def assert_same_shape(mask, lit):
    """They may differ only along the outline, where one of the two has an edge."""
    outlines = (grown(lit) & grown(~lit)) | (grown(mask) & grown(~mask))
    assert not ((mask != lit) & ~outlines).any()


def bounds(lit):
    rows, columns = np.nonzero(lit)
    return np.array([rows.min(), columns.min(), rows.max() + 1, columns.max() + 1])


def assert_on_their_pixels(batch, prefix="", image="image", slack=1.6, tight=True):
    checked = 0
    for row, pixels in enumerate(batch[image]):
        classes = batch[prefix + "classes"][row].tolist()
        for channel in range(3):
            lit = pixels[..., channel] > LIT
            if channel not in classes:
                assert not lit.any() or min(np.diff(bounds(lit).reshape(2, 2), axis=0)[0]) <= 2
                continue
            box = batch[prefix + "boxes"][row, classes.index(channel)]
            assert_same_shape(batch[prefix + "masks"][row, classes.index(channel)] == 1, lit)
            assert (box >= 0).all()
            assert (box[2:] <= lit.shape).all()
            if not lit.any():
                continue
            # How far the box reaches beyond the pixels, on each side.
            margins = (bounds(lit) - box) * [1, 1, -1, -1]
            assert margins.min() >= -slack
            assert not tight or margins.max() <= slack
            checked += 1
    assert checked > len(batch[image])


UPRIGHT = {
    "resize": [FIT],
    "shorter_side": [{"resize": {"shorter_side": 90}}, {"center_crop": {"size": 80}}],
    "random_resized_crop": [{"random_resized_crop": {"size": SIZE, "scale": [0.5, 1]}}],
    "center_crop": [{"center_crop": {"fraction": 0.7}}, FIT],
    "random_crop": [{"random_crop": {"size": 64, "padding": [9, 3, 0, 14]}}],
    "pad": [{"pad": {"padding": [3, 11, 20, 0]}}, FIT],
    "flips": ["random_flip", FIT, "random_vertical_flip", "random_flip"],
    "cntk_crop": [{"cntk_crop": {"crop_type": "random_side", "side_ratio": 0.7}}, FIT],
    "multi_view10": [{"cntk_crop": {"crop_type": "multi_view10", "size": 60}}],
    "cntk_scale crop": [{"cntk_scale": {"size": SIZE, "scale_mode": "crop"}}],
    "cntk_scale pad": [{"cntk_scale": {"size": SIZE, "scale_mode": "pad", "pad_value": 0}}],
    "resize_and_crop": ["random_flip", {"resize_and_crop": {"size": SIZE, "scale": [0.5, 2]}}],
    "stretching": [{"resize_and_crop": {"size": 64, "scale": 1.4, "keep_aspect_ratio": False}}],
    "crop, then pad": [{"random_crop": {"size": 50}}, {"pad_to_size": {"multiple": 32}}],
    "fit inside": [{"resize": {"size": SIZE, "fit": "inside"}}, {"center_crop": {"size": SIZE}}],
    "pad_if_needed": [{"random_crop": {"size": 100, "pad_if_needed": True}}],
    "nested": [{"random_choice": [{"pad": {"padding": 9}}, {"random_crop": {"size": 60}}]}, FIT],
}


@pytest.mark.parametrize("transforms", UPRIGHT.values(), ids=UPRIGHT)
def test_crops_resizes_pads_and_flips(shapes, transforms):
    assert_on_their_pixels(batch_of(shapes, transforms))


def alone(family, op, level=9):
    constants = {"translate_const": 25} if family in ("model_garden", "noisy_student") else {}
    return {"policy_op": {"family": family, "op": op, "level": level, **constants}}


@pytest.mark.parametrize("op", ["ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"])
@pytest.mark.parametrize(
    "family",
    ["model_garden", "noisy_student", "pillow", "torchvision", "trivial_augment_wide", "fixmatch"],
)
def test_each_familys_geometric_ops(shapes, family, op):
    batch = batch_of(shapes, [FIT, alone(family, op)], rows=12)
    assert_on_their_pixels(batch, tight=op.startswith("Translate"))
    # With room to spare nothing is cut off, and then the corners' bounds are the object's.
    roomy = [FIT, {"pad": {"padding": 44}}, alone(family, op)]
    assert_on_their_pixels(batch_of(shapes, roomy, rows=6), slack=2)
    # Without a resize, only ties between two nearest pixels and cubic shears can differ.
    batch = batch_of(shapes, [{"center_crop": {"size": 70}}, alone(family, op)], rows=12)
    differing = batch["masks"].sum(1) != (batch["image"] > LIT).sum(3)
    assert differing.mean() < 0.002


@pytest.mark.parametrize(
    "op",
    [
        {"random_rotation": {"degrees": 40}},
        {"random_affine": {"degrees": 20, "translate": [0.1, 0.1], "scale": [0.8, 1.2]}},
        {"random_affine": {"shear_x": 15, "shear_y": 15, "interpolation": "linear"}},
        {"timm_rand_augment": {"config": "rand-m7-n1-p1", "ops": ["Rotate", "TranslateXRel"]}},
    ],
    ids=str,
)
def test_timms_and_torchvisions_warps(shapes, op):
    assert_on_their_pixels(batch_of(shapes, [FIT, op], rows=12), tight=False)


@pytest.mark.parametrize("seed", range(10))
def test_random_chains(shapes, seed):
    rng = np.random.default_rng(seed)
    ops = [
        *(alone(f, op) for f in ("model_garden", "torchvision") for op in ("Rotate", "ShearX")),
        alone("model_garden", "TranslateY"),
        {"resize_and_crop": {"size": 90, "scale": [0.8, 1.2]}},
        {"random_crop": {"size": 70, "padding": 8}},
        "random_flip",
        "random_vertical_flip",
    ]
    chain = [ops[i] for i in rng.integers(len(ops), size=4)]
    assert_on_their_pixels(batch_of(shapes, [FIT, *chain, FIT], rows=12), slack=2.5, tight=False)


def test_each_view_has_its_own_objects_and_a_transform_between_them(shapes):
    views = {
        "weak": {"transforms": ["random_flip", FIT]},
        "strong": {"from": "weak", "transforms": [alone("model_garden", "Rotate")]},
        "other": {"transforms": [{"random_crop": {"size": 60}}]},
    }
    batch = batch_of(shapes, [], views=views)
    for view in views:
        assert_on_their_pixels(batch, view + "_", view, tight=view != "strong")
    centres = np.dstack([*np.meshgrid(np.arange(60), np.arange(60)), np.full((60, 60), 0.5)]) + 0.5
    for row, other in enumerate(batch["other"]):
        to_weak = batch["weak_transform"][row] @ np.linalg.inv(batch["other_transform"][row])
        x, y, _ = (centres @ to_weak.T).astype(int).transpose(2, 0, 1)
        assert_same_shape(batch["weak"][row][y, x, 0] > LIT, other[..., 0] > LIT)


def test_masks_cropped_to_their_boxes(shapes):
    transforms = ["random_flip", alone("model_garden", "Rotate"), *UPRIGHT["resize_and_crop"]]
    batch = batch_of(shapes, transforms, mask_crop_size=20)
    agreeing = []
    for row, slot in zip(*np.nonzero(batch["classes"] >= 0), strict=True):
        ymin, xmin, ymax, xmax = batch["boxes"][row, slot]
        y = np.linspace(ymin, ymax, 20).astype(int).clip(max=SIZE[0] - 1)
        x = np.linspace(xmin, xmax, 20).astype(int).clip(max=SIZE[1] - 1)
        lit = batch["image"][row][np.ix_(y, x)][..., batch["classes"][row, slot]] > LIT
        agreeing.append(((batch["masks"][row, slot] > 0.5) == lit).mean())
    assert len(agreeing) > 50
    assert np.mean(agreeing) > 0.96


def test_sliding_inside_boxes_moves_masks_and_leaves_boxes(shapes):
    plain = batch_of(shapes, [FIT], rows=60)
    slid = batch_of(shapes, [FIT, alone("model_garden", "TranslateY_Only_BBoxes", 1)], rows=60)
    assert (slid["boxes"] == plain["boxes"]).all()
    # Each of three boxes slides a third of the time.
    assert 0.55 < (slid["image"] != plain["image"]).any((1, 2, 3)).mean() < 0.85
    for masks, pixels in zip(slid["masks"], slid["image"], strict=True):
        for channel, mask in enumerate(masks):
            assert_same_shape(mask == 1, pixels[..., channel] > LIT)

    gone = batch_of(shapes, [FIT, alone("model_garden", "TranslateY_Only_BBoxes", 10)], rows=60)
    assert 0.55 < gone["num_objects"].mean() / 3 < 0.75


def test_image_info_takes_boxes_from_the_stored_image_to_the_batch(shapes):
    jitter = {"resize_and_crop": {"size": SIZE, "scale": [0.5, 2]}}
    flip = {"random_flip": {"probability": 1}}
    stored = read(
        shapes,
        pipeline("shapes", 12, [FIT], is_training=False, detection={"source_coordinates": True}),
    )[0]
    for transforms in ([jitter], [flip, jitter], [jitter, flip]):
        batch = batch_of(shapes, [*transforms, {"pad_to_size": {"multiple": 32}}])
        assert batch["image"].shape[1:3] == (96, 96)
        for row, (size, frame, scale, offset) in enumerate(batch["image_info"]):
            count, index = batch["num_objects"][row], batch["index"][row]
            boxes = stored["boxes"][index][batch["object_index"][row, :count]].reshape(-1, 2, 2)
            if flip in transforms:
                boxes[..., 1] = size[1] - boxes[:, ::-1, 1]
            assert frame.tolist() == SIZE
            expected = (boxes * scale - offset).clip(0, frame).reshape(-1, 4)
            np.testing.assert_allclose(batch["boxes"][row, :count], expected, atol=1e-3)
