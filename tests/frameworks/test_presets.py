"""torchvision's presets for detection and segmentation, translated and beside the originals."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from scipy import stats
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

import ladle
from ladle.torch import load, translate
from translated import (
    LEAST_P,
    SCENE,
    SCENE_BOXES,
    SCENE_CLASSES,
    SCENE_MASKS,
    distance,
    seed_the_originals,
)

EXAMPLES = Path(__file__).parents[2] / "examples/recipes"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FILL = (123, 117, 104)
DRAWS = 400


class PadIfSmaller(v2.Transform):
    """Stands for the class in torchvision's references, which its wheel leaves out."""

    __module__ = "v2_extras"

    def __init__(self, size, fill):
        super().__init__()
        self.size, self.fill = size, fill

    def transform(self, part, _):
        height, width = (max(self.size - side, 0) for side in functional.get_size(part))
        return functional.pad(part, [0, 0, width, height], self.fill.get(type(part), 0))


class FixedSizeCrop(v2.Transform):
    """Likewise."""

    __module__ = "transforms"

    def __init__(self, side, fill):
        super().__init__()
        self.crop_height = self.crop_width = side
        self.fill, self.padding_mode = fill, "constant"

    def make_params(self, _):
        return {"share": float(torch.rand(1))}

    def transform(self, part, params):
        side = self.crop_height
        corner = (int(max(each - side, 0) * params["share"]) for each in functional.get_size(part))
        return window(part, side, side, *corner, self.fill)


def window(part, height, width, top, left, fill, mask_fill=0):
    """Crops to a box that may reach outside."""
    rows, columns = functional.get_size(part)
    reach = [-left, -top, left + width - columns, top + height - rows]
    fill = mask_fill if isinstance(part, tv_tensors.Mask) else fill
    padded = functional.pad(part, [max(each, 0) for each in reach], fill)
    return functional.crop(padded, max(top, 0), max(left, 0), height, width)


def detection(*steps):
    ending = [
        v2.ToImage(),
        v2.ToDtype(torch.float, scale=True),
        v2.ConvertBoundingBoxFormat("XYXY"),
    ]
    sanitize = v2.SanitizeBoundingBoxes()
    return v2.Compose([*steps, v2.RandomHorizontalFlip(), *ending, sanitize, v2.ToPureTensor()])


def multiscale(sizes=(24, 32, 49, 80), longest=100):
    return detection(v2.RandomShortestSize(sizes, longest))


def lsj(side=64, target=(70, 50)):
    return detection(v2.ScaleJitter(target), FixedSizeCrop(side, FILL))


def ssd():
    fill = {"others": FILL, tv_tensors.Mask: 0}
    # The original's usual 40 trials take long.
    crop = v2.RandomIoUCrop(trials=5)
    return detection(v2.RandomPhotometricDistort(), v2.RandomZoomOut(fill), crop)


def segmentation(base=52, crop=48):
    types = {torch.Tensor: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
    return v2.Compose(
        [
            v2.RandomResize(base // 2, 2 * base),
            v2.RandomHorizontalFlip(),
            PadIfSmaller(crop, {tv_tensors.Mask: 255, "others": 0}),
            v2.RandomCrop(crop),
            v2.PILToTensor(),
            v2.ToDtype(types, scale=True),
            v2.Normalize(MEAN, STD),
            v2.ToPureTensor(),
        ]
    )


OBJECTS = {"detection": {"include_mask": True, "max_num_instances": 4}}
PRESETS = {
    "multiscale": (multiscale, OBJECTS),
    "lsj": (lsj, OBJECTS),
    "ssd": (ssd, OBJECTS),
    "segmentation": (segmentation, {"segmentation": {}}),
}
each_preset = pytest.mark.parametrize(("make", "target"), PRESETS.values(), ids=PRESETS)


def stored(target):
    if "segmentation" in target:
        return tv_tensors.Mask(SCENE_CLASSES)
    boxes = torch.tensor(SCENE_BOXES[:, [1, 0, 3, 2]] * (SCENE.size * 2), dtype=torch.float32)
    return {
        "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=SCENE.size[::-1]),
        "labels": torch.arange(1, 5),
        "masks": tv_tensors.Mask(np.stack(SCENE_MASKS)),
    }


def loaded(served, transform, target, rows):
    """Images and targets, row by row. `scene` is one record, so a second source fills the batch."""
    more = {"pad_batch": {"max_size": 272}} if "detection" in target else {}
    more |= {"address": served.address, "mix_with": "scene", "data_ratio": rows - 1}
    with load("scene", transform, rows, **target, **more) as loader:
        return zip(*next(iter(loader)), strict=True)


def moved(part, op, is_semantic):
    """What torchvision makes of an image, boxes or masks, at the arguments that Ladle drew."""
    if op.arguments.startswith("resize"):
        return functional.resize(part, op.box[:2])
    if op.arguments == "mirror":
        return functional.horizontal_flip(part)
    if not op.arguments.startswith(("crop", "window")):
        return part
    height, width, top, left = op.box
    if op.name == "random_iou_crop" and isinstance(part, tv_tensors.BoundingBoxes):
        x, y = (part[:, :2] + part[:, 2:]).T / 2
        inside = (left < x) & (x < left + width) & (top < y) & (y < top + height)
        box = {"top": top, "left": left, "height": height, "width": width}
        return v2.RandomIoUCrop().transform(part, {**box, "is_within_crop_area": inside})
    return window(part, *op.box, *((0, 255) if is_semantic else (FILL, 0)))


def recoloured(image, op):
    if op.name == "Channels":
        return functional.permute_channels(image, op.box)
    name = {"Color": "saturation"}.get(op.name, op.name.lower())
    adjust = getattr(functional, f"adjust_{name}", None)
    return image if adjust is None else adjust(image, *op.numbers)


@each_preset
def test_at_the_same_arguments_pixels_boxes_and_masks_are_the_originals(served, make, target):
    fields, is_semantic = translate(make(), **target), "segmentation" in target
    if "pad_batch" in fields:
        fields["pad_batch"] = {"max_size": 272}
    for step, batch in enumerate(served.batches("scene", fields, 1, steps=25)):
        image, theirs = SCENE, stored(target)
        for place, op in served.ops("scene", fields, step).items():
            if op.name == "normalize":
                continue
            # Each op starts from our own pixels, since a later one would magnify one level.
            expected = recoloured(moved(image, op, is_semantic), op)
            image = served.after("scene", fields, step, place)
            assert distance(image, expected) <= 1, op
            if is_semantic:
                theirs = moved(theirs, op, is_semantic)
            else:
                theirs |= {key: moved(theirs[key], op, is_semantic) for key in ("boxes", "masks")}
        finished = functional.to_dtype(functional.to_image(image), scale=True)
        if is_semantic:
            assert distance(batch["image"][0], functional.normalize(finished, MEAN, STD)) < 1e-5
            assert (batch["mask"][0] == theirs.numpy()).all()
            continue
        theirs, count = v2.SanitizeBoundingBoxes()(theirs), batch["num_objects"][0]
        assert distance(batch["image"][0], finished) < 1e-6
        assert batch["classes"][0, :count].tolist() == theirs["labels"].tolist()
        assert np.allclose(batch["boxes"][0, :count], theirs["boxes"], atol=1e-3)
        assert (batch["masks"][0, :count] == theirs["masks"].numpy()).all()


def measures(image, target):
    sizes = [*image.shape[1:], *image.mean((1, 2)), image.std()]
    if not isinstance(target, dict):
        return [*sizes, *((target == label).sum() for label in (1, 2, 255)), target[:, :9].sum()]
    return [*sizes, len(target["boxes"]), *target["boxes"].sum(0), target["masks"].sum()]


@each_preset
def test_what_load_yields_is_distributed_as_the_originals_results(served, make, target):
    transform = make()
    seed_the_originals()
    theirs = [transform(SCENE, stored(target)) for _ in range(DRAWS)]
    ours = list(loaded(served, transform, target, DRAWS))
    for own, other in zip(ours[0], theirs[0], strict=True):
        for key in other if isinstance(other, dict) else [...]:
            assert (own[key].dtype, own[key].ndim) == (other[key].dtype, other[key].ndim)
    ours, theirs = (np.array([measures(*each) for each in side], float) for side in (ours, theirs))
    # Rounded, so that values which both sides often give count as equal.
    assert stats.ks_2samp(ours.round(2), theirs.round(2)).pvalue.min() > LEAST_P


@pytest.mark.parametrize("target", [OBJECTS, {"segmentation": {}}])
def test_a_switch_of_the_transform_keeps_the_targets(served, target):
    with load("scene", v2.Resize((8, 9)), 1, address=served.address, **target) as loader:
        loader.switch(transform=v2.Resize((16, 18)))
        (image,), (own,) = next(iter(loader))
    assert image.shape[1:] == (own["masks"][0] if target is OBJECTS else own).shape == (16, 18)


def test_whole_masks_of_one_size_get_pad_batch_and_no_more_room_than_they_need(served):
    views = {"a": v2.Resize((8, 19)), "b": v2.CenterCrop(12)}
    assert translate(views, **OBJECTS)["pad_batch"] == {"max_size": [12, 19]}
    assert "pad_batch" not in translate(views, detection={})
    with load("scene", views["a"], 1, address=served.address, **OBJECTS) as loader:
        loader.switch(transform=v2.Resize(30))
        (image,), (own,) = next(iter(loader))
    assert own["masks"].shape == (4, 30, image.shape[2])


def test_a_switch_never_leaves_padding_on_a_list_of_images(served):
    fixed = {"transform": v2.Resize((8, 9)), "address": served.address, "detection": {}}
    refusal = pytest.raises(ladle.ConfigError, match=r"give load\(\) pad_batch")
    with load("scene", batch_size=1, **fixed) as loader, refusal:
        loader.switch(transform=v2.Resize(30))


def test_each_view_has_the_ids_of_its_own_rows(tmp_path):
    for name, number in (("a", 7), ("b", 9)):
        (tmp_path / name).mkdir()
        SCENE.save(tmp_path / name / "0.png")
        box = {"image_id": number, "category_id": 1, "bbox": [0, 0, 5, 5]}
        listed = {
            "images": [{"id": number, "file_name": "0.png"}],
            "annotations": [box],
            "categories": [{"id": 1, "name": "x"}],
        }
        (tmp_path / name / "objects.json").write_text(json.dumps(listed))
    a, b = ({"input_path": tmp_path / name / "objects.json", "views": [name]} for name in "ab")
    views = dict.fromkeys("ab", v2.Resize((8, 9)))
    with load(a, views, 2, mix_with=b, data_ratio=1, detection={}) as loader:
        _, targets = next(iter(loader))
    assert [targets[view][0]["image_id"] for view in "ab"] == [7, 9]


def test_small_boxes_are_dropped_with_their_labels(served):
    sanitize = v2.SanitizeBoundingBoxes(min_size=5, min_area=60)
    transform = v2.Compose([v2.Resize((24, 33)), v2.ConvertBoundingBoxFormat("CXCYWH"), sanitize])
    theirs = transform(SCENE, stored(OBJECTS))[1]
    _, ours = next(loaded(served, transform, OBJECTS, 2))
    assert 0 < len(ours["labels"]) < 4
    for key, expected in theirs.items():
        torch.testing.assert_close(ours[key], expected.as_subclass(torch.Tensor))


@pytest.mark.parametrize(
    ("name", "pipeline", "transform", "target"),
    [
        ("detection", "multiscale", multiscale(range(480, 801, 32), 1333), "detection"),
        ("detection", "lsj", lsj(1024, (1024, 1024)), "detection"),
        ("segmentation", "train", segmentation(520, 480), "segmentation"),
    ],
)
def test_the_examples_are_the_presets(served, name, pipeline, transform, target):
    given = yaml.safe_load((EXAMPLES / f"torchvision_{name}.yaml").read_text())["pipelines"]
    fields = translate(transform, **{target: {}})
    written = {key: given[pipeline][key] for key in fields if key != "dtype"}
    if "pad_batch" in fields:
        fields["pad_batch"] = {"multiple": 32}
    (ours,), (theirs,) = (served.batches("scene", each, 2) for each in (written, fields))
    assert all(np.array_equal(ours[key], theirs[key]) for key in theirs)


@pytest.mark.parametrize(
    ("transform", "target", "message"),
    [
        (v2.RandomIoUCrop(), {}, "pass detection="),
        (v2.SanitizeBoundingBoxes(), {"segmentation": {}}, "pass detection="),
        (v2.RandomCrop(9, pad_if_needed=True), {"segmentation": {}}, "fills masks with 0"),
        (v2.Pad(1, padding_mode="edge"), {"segmentation": {}}, "padding_mode='constant'"),
        (v2.ConvertBoundingBoxFormat("XYWHR"), {"detection": {}}, "no rotated boxes"),
    ],
)
def test_what_would_give_other_targets_is_refused(transform, target, message):
    with pytest.raises(ladle.ConfigError, match=message):
        translate(transform, **target)
