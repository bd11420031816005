"""What timm's and torchvision's recipes need, as far as it shows without those libraries."""

import itertools

import numpy as np
import pytest
from PIL import Image

import ladle
from devtools import images
from support import each_once, first_rows, largest_difference, pipeline, read, record


def test_pillows_hue_on_every_ratio_of_channels(serve_shards):
    a, b = np.indices((256, 256))
    orders = itertools.permutations([np.full_like(a, 255), a, b])
    pixels = np.concatenate([np.dstack(order) for order in orders])
    pixels = np.concatenate([pixels, pixels * 3 // 7], 1).astype(np.uint8)
    server = serve_shards(all=[record(images.encode(Image.fromarray(pixels), "BMP"), 0)])
    for turns in (-0.5, -0.07, 0.001, 0.31):
        hsv = np.array(Image.fromarray(pixels).convert("HSV"))
        hsv[..., 0] += np.uint8(int(turns * 255) % 256)
        theirs = Image.frombytes("HSV", pixels.shape[1::-1], hsv.tobytes()).convert("RGB")
        jitter = {"torchvision_color_jitter": {"hue": [turns, turns], "pillow_hue": True}}
        assert largest_difference(each_once(server, "all", [jitter])[0], theirs) <= 1


@pytest.mark.parametrize("layout", ["hwc", "chw"])
@pytest.mark.parametrize(("channels", "value"), [("rgb", [-1, -2, -3]), ("gray", [-1])])
def test_erasing_with_a_value(server, layout, channels, value):
    erasing = {"random_erasing": {"probability": 1, "mode": "const", "value": value}}
    spec = pipeline("small", 1, [erasing], dtype="float16", layout=layout, channels=channels)
    image = read(server, spec, 1)[0]["image"][0]
    image = image if layout == "hwc" else image.transpose(1, 2, 0)
    erased = (image < 0).any(2)
    assert (image[erased] == value).all()
    told = first_rows(server, spec, 1)[0].views[0].ops[0].arguments
    assert told.startswith(f"erase {erased.any(1).sum()}x{erased.any(0).sum()} at")


@pytest.mark.parametrize("roll", [False, True])
def test_rows_mixed_in_different_ways_take_from_unmixed_partners(server, roll):
    plain = read(server, pipeline("small", 20, dtype="float32"), 1)[0]["image"]
    op = {"mixup_and_cutmix": {"mode": "elem", "roll": roll, "prob": 0.7, "label_smoothing": 0}}
    spec = pipeline("small", 20, dtype="float32", num_classes=20, batch_transforms=[op])
    mixed = read(server, spec, 1)[0]
    kinds = set()
    for row, partner in enumerate(np.roll(plain, 1, 0) if roll else plain[::-1]):
        ours, weight = mixed["image"][row], mixed["label"][row, mixed["index"][row]]
        if np.allclose(ours, weight * plain[row] + (1 - weight) * partner, atol=1e-3):
            kinds.add("none" if weight == 1 else "mixup")
            continue
        own, pasted = ((ours == source).all(2) for source in (plain[row], partner))
        assert (own | pasted).all()
        assert own.mean() == pytest.approx(weight, abs=0.005)
        kinds.add("cutmix")
    assert kinds == {"none", "mixup", "cutmix"}


def test_explain_tells_the_partner_in_a_rolled_batch(server):
    op = {"mixup_and_cutmix": {"mode": "batch", "roll": True, "cutmix_alpha": 0}}
    (row,) = first_rows(server, pipeline("small", 5, num_classes=20, batch_transforms=[op]), 1)
    assert (row.mix.method, row.mix.partner_row) == ("mixup", 4)


def test_random_choice_follows_its_weights(server):
    choice = {"transforms": ["invert", "equalize", "autocontrast"], "weights": [3, 0, 1]}
    rows = first_rows(server, pipeline("small", 1, [{"random_choice": choice}]), 200)
    names = [row.views[0].ops[0].name for row in rows]
    assert set(names) == {"Invert", "AutoContrast"}
    assert names.count("Invert") == pytest.approx(150, abs=25)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ({"timm_rand_augment": "v0"}, "must start with `rand`"),
        ({"timm_rand_augment": "rand-m9-std0.5"}, "'std0.5' is none of m, mstd"),
        ({"timm_rand_augment": "rand-m"}, "'m' is none of"),
        ({"timm_rand_augment": "rand-p2"}, "p is 2"),
        ({"timm_rand_augment": "rand-n1.5"}, "n must be a whole number"),
        ({"timm_rand_augment": "rand-tweight"}, "unknown set 'weight'.*weights"),
        ({"timm_rand_augment": "rand-n15-t3aw"}, "only 14 can be drawn"),
        ({"timm_rand_augment": {"config": "rand", "ops": "Rotat"}}, "unknown op 'Rotat'"),
        ({"timm_rand_augment": {"config": "rand-inc1", "ops": "Rotate"}}, "cannot have inc"),
        ({"timm_rand_augment": {"config": "rand", "weights": 1}}, "weights go with ops"),
        ({"timm_auto_augment": {}}, "sub_policies is required"),
        ({"torchvision_auto_augment": {"sub_policies": [[["Rotate", 1, 10]]]}}, "level is 10"),
        ({"random_choice": {"transforms": ["invert"], "weights": [1, 2]}}, "weights"),
        ({"random_choice": {"transforms": ["invert"], "weights": 0}}, "weights are all 0"),
        ({"random_rotation": {}}, "degrees"),
        ({"random_affine": {"shear_x": 90}}, "shear_x is 90"),
        ({"random_affine": {"interpolation": "lanczos"}}, "nearest, linear or cubic"),
        ({"resize": {"shorter_side": 9, "max_size": 8}}, "max_size is 8"),
        ({"resize": {"shorter_side": 9, "fit": "cover"}}, "fit goes with size"),
        ({"center_crop": {"fraction": 0.5, "fill": 1}}, "fill goes with size"),
        ({"random_erasing": {"value": 1}}, "value goes with `mode: const`"),
        ({"mixup_and_cutmix": {"mode": "pair", "roll": True}}, "mode cannot be pair"),
    ],
)
def test_mistakes_are_named(server, op, message):
    place = "batch_transforms" if "mixup_and_cutmix" in op else "transforms"
    with pytest.raises(ladle.ConfigError, match=message):
        read(server, {**pipeline("small", dtype="float32", num_classes=20), place: [op]}, 1)
