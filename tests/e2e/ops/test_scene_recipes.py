"""The configs in examples/recipes, and the draws of UniMatch and Soft Teacher."""

import collections
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ladle
from conformance.applied import Applied
from conformance.two_sample import box_around, same_boxes, same_numbers
from devtools import objects
from support import first_rows, pipeline, read

EXAMPLES = Path(__file__).parents[3] / "examples/recipes"
LEAST_P = 1e-4
HEIGHT, WIDTH = 60, 90


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """Serves one of the configs as it is, beside data of one picture."""
    folder = tmp_path_factory.mktemp("recipes")
    photo, boxes, masks = objects.scene(1, HEIGHT, WIDTH, 2)
    places = (
        "images/train",
        "images/val",
        "images/unlabeled",
        "coco/train2017",
        "coco/unlabeled2017",
    )
    pictures = dict.fromkeys(places, photo)
    pictures |= dict.fromkeys(("masks/train", "masks/val"), Image.fromarray(masks[0] // 255))
    for place, picture in pictures.items():
        (folder / place).mkdir(parents=True)
        picture.save(folder / place / "1.png")
    corners = boxes[:, [1, 0, 3, 2]] * (photo.size * 2)
    annotations = [
        {"id": i, "image_id": 1, "category_id": 1, "bbox": [x, y, right - x, bottom - y]}
        for i, (x, y, right, bottom) in enumerate(corners)
    ]
    coco = {
        "images": [{"id": 1, "file_name": "1.png", "height": HEIGHT, "width": WIDTH}],
        "categories": [{"id": 1, "name": "pie"}],
        "annotations": annotations,
    }
    (folder / "coco/annotations").mkdir()
    (folder / "coco/annotations/instances_train2017.json").write_text(json.dumps(coco))
    return lambda name: ladle.serve(shutil.copy(EXAMPLES / f"{name}.yaml", folder), threads=2)


def test_torchvisions_presets(example):
    with example("torchvision_segmentation") as server:
        for name, side in (("train", 480), ("val", 520)):
            (batch,) = read(server, name, 1, rank=0, world_size=8)
            assert batch["image"].shape[2:] == batch["mask"].shape[1:] == (side, side)
    with example("torchvision_detection") as server:
        for name in ("multiscale", "lsj", "ssd"):
            (batch,) = read(server, name, 1, rank=0, world_size=8, prefetch=1)
            assert batch["num_objects"].any()
            assert 0 <= batch["image"].min() < batch["image"].max() <= 1.0001


def test_soft_teachers_matrices_take_boxes_from_one_view_to_the_other(example):
    sources = [
        {"dataset": "coco", "views": ["weak", "strong"]},
        {"dataset": "coco", "views": ["labeled"]},
    ]
    with example("soft_teacher") as server:
        (batch,) = read(server, "train", 1, rank=0, world_size=8, prefetch=1)
        # A pool with boxes stands for what the teacher would find.
        overrides = {"global_batch_size": 8, "sources": sources}
        (known,) = read(server, "train", 1, overrides=overrides, prefetch=1)
    for view, rows in (("labeled", 1), ("weak", 4), ("strong", 4)):
        largest = batch[f"{view}_size"].max(0)
        assert batch[view].shape == (rows, 3, *(-(-largest // 32) * 32))
        assert batch[f"{view}_size"].min() >= 400
        assert largest.max() <= 1333
    assert (known["weak_size"] != known["strong_size"]).any()
    matrices, misses = known["strong_transform"] @ np.linalg.inv(known["weak_transform"]), []
    for row, across in enumerate(matrices):
        for slot in range(known["strong_num_objects"][row]):
            left, top, right, bottom = known["weak_boxes"][
                row, known["strong_object_index"][row, slot]
            ]
            x, y, _ = across @ [[left, right] * 2, [top, top, bottom, bottom], [1] * 4]
            ends = np.tile(known["strong_size"][row, ::-1], 2)
            box = np.clip([x.min(), y.min(), x.max(), y.max()], 0, ends)
            misses.append(np.abs(known["strong_boxes"][row, slot] - box).max())
    # After two shears a box has been bounded twice, and so is not quite that of the one matrix.
    assert len(misses) >= 6
    assert np.median(misses) < 0.05


def test_unimatchs_views_share_one_geometry(example):
    with example("unimatch") as server:
        (batch,) = read(server, "train", 1, rank=0, world_size=4, prefetch=1)
    assert set(np.unique(batch["labeled_mask"])) == {0, 1, 255}
    padding = batch["weak_mask"] == 255
    black = np.float32(-123.675 / 58.395)
    assert np.allclose(batch["weak"][:, 0][padding], black)
    for view in ("strong_1", "strong_2"):
        assert (batch[f"{view}_mask"] == batch["weak_mask"]).all()
        assert batch[f"{view}_cutmix"].shape == padding.shape == (4, 518, 518)
    assert (batch["strong_1"] != batch["strong_2"]).any()
    assert (batch["strong_1_cutmix"] != batch["strong_2_cutmix"]).any()


def unimatch_box(side, rng):
    area = rng.uniform(0.02, 0.4) * side * side
    while True:
        ratio, (top, left) = rng.uniform(0.3, 1 / 0.3), rng.integers(0, side, 2)
        height, width = int((area * ratio) ** 0.5), int((area / ratio) ** 0.5)
        if max(top + height, left + width) <= side:
            return height, width, top, left


def test_cutmix_boxes_are_drawn_as_unimatch_draws_them(server):
    def drawn(**arguments):
        ops = [{"cutmix_box": arguments}]
        spec = pipeline("odd", 1500, [{"center_crop": {"size": 20}}], batch_transforms=ops)
        return read(server, spec, 1, prefetch=1)[0]["image_cutmix"]

    boxes = [(bottom - top, right - left, top, left) for top, left, bottom, right in drawn()]
    assert boxes == [box_around(mask) for mask in drawn(as_mask=True)]
    ours, rng = [box for box in boxes if any(box)], np.random.default_rng(0)
    assert abs(len(ours) - 750) < 80
    assert min(same_boxes(ours, [unimatch_box(20, rng) for _ in range(3000)]).values()) > LEAST_P


def test_sizes_are_rounded_as_unimatch_and_mmdetection_round_them(server):
    def sizes(op):
        first = {"center_crop": {"size": [7, 11]}}
        spec = pipeline("odd", 300, [first, op], pad_batch={"max_size": 22})
        return set(map(tuple, read(server, spec, 1, prefetch=1)[0]["image_size"]))

    assert sizes({"random_rescale": {"scale": [0.5, 2]}}) == {
        (int(7 * side / 11 + 0.5), side) for side in range(5, 23)
    }
    factors = [min(side / 7, 20 / 11) for side in range(3, 16)]
    resize = {"shorter_side": [3, 15], "max_size": 20, "variant": "mmdetection"}
    assert sizes({"random_resize": resize}) == {
        (int(7 * f + 0.5), int(11 * f + 0.5)) for f in factors
    }


def test_soft_teachers_draws(server):
    ops = [{"center_crop": {"size": [40, 50]}}, {"soft_teacher_augment": {"strong": True}}]
    amounts, patches, moves_first = collections.defaultdict(list), [], 0
    for row in first_rows(server, pipeline("odd", 1, ops), 700):
        _, *steps, erase = (Applied(op.name, op.arguments) for op in row.views[0].ops)
        patches.append(np.reshape(erase.numbers, (-1, 4)))
        moves_first += steps[0].name.startswith(("Translate", "Rotate", "Shear"))
        for step in steps:
            amounts[step.name].append(step.numbers[0] if step.numbers else 0)
    assert abs(moves_first - 350) < 55
    rng = np.random.default_rng(0)
    levels, even = rng.integers(1, 10, 3000), rng.uniform(-1, 1, 3000)
    colours = dict.fromkeys(("Identity", "AutoContrast", "Equalize"), 0 * levels)
    colours |= dict.fromkeys(("Color", "Contrast", "Brightness", "Sharpness"), 0.1 + 0.18 * levels)
    colours |= {"Solarize": levels * 256 // 10, "Posterize": 4 - levels * 4 // 10}
    moves = {"TranslateX": 5 * even, "TranslateY": 4 * even, "Rotate": 30 * even}
    moves |= dict.fromkeys(("ShearX", "ShearY"), np.tanh(np.radians(30 * even)))
    assert amounts.keys() == colours.keys() | moves.keys()
    for name, theirs in (colours | moves).items():
        expected = 700 / (9 if name in colours else 4)
        assert abs(len(amounts[name]) - expected) < 4 * expected**0.5, name
        assert same_numbers(amounts[name], theirs) > LEAST_P, name
    assert max(map(len, patches)) == 4
    shares = rng.uniform(0.025, 0.2, 3000)
    theirs = np.stack([40 * shares, 50 * shares], 1).astype(int)
    theirs = np.hstack([theirs, rng.integers(0, (40, 50) - theirs)])
    assert min(same_boxes(np.concatenate(patches), theirs).values()) > LEAST_P
