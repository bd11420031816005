"""Each transform that `translate` takes gives its original's pixels; the others are refused."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from timm.data import auto_augment, create_transform
from timm.data import transforms as timm_transforms
from timm.data.mixup import FastCollateMixup, Mixup
from timm.data.random_erasing import RandomErasing
from torchvision import models
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

import ladle
from ladle.torch import translate
from translated import PICTURES, assert_same_outcomes, distance

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FILL = (124, 116, 104)

# With these arguments each has at most a few outcomes.
ON_ANY_IMAGE = {
    "Resize": lambda t: t.Resize((31, 70)),
    "Resize, shorter side": lambda t: t.Resize(32),
    "Resize, max_size": lambda t: t.Resize([32], max_size=40),
    "Resize, not antialiased": lambda t: t.Resize(20, antialias=False),
    "CenterCrop": lambda t: t.CenterCrop((50, 42)),
    "RandomResizedCrop": lambda t: t.RandomResizedCrop(24, scale=(9, 9)),
    "RandomCrop": lambda t: t.Compose([t.CenterCrop(30), t.RandomCrop((33, 31), (2, 0, 0, 3))]),
    "RandomCrop, if needed": lambda t: t.Compose(
        [t.CenterCrop(30), t.RandomCrop((32, 30), pad_if_needed=True, padding_mode="edge")]
    ),
    "Pad": lambda t: t.Pad((1, 2, 3, 4), fill=77),
    "Pad, reflected": lambda t: t.Pad((5, 2), padding_mode="reflect"),
    "flips": lambda t: t.Compose([t.RandomHorizontalFlip(), t.RandomVerticalFlip()]),
    "brightness": lambda t: t.ColorJitter(brightness=(1.3, 1.3)),
    "contrast": lambda t: t.ColorJitter(contrast=(0.6, 0.6)),
    "saturation": lambda t: t.ColorJitter(saturation=(1.4, 1.4)),
    "hue": lambda t: t.ColorJitter(hue=(-0.13, -0.13)),
    "Grayscale": lambda t: t.Grayscale(),
    "Grayscale, three channels": lambda t: t.Grayscale(3),
    "RandomGrayscale": lambda t: t.RandomGrayscale(0.5),
    "GaussianBlur": lambda t: t.GaussianBlur(9, 1.3),
    "RandomInvert": lambda t: t.RandomInvert(),
    "RandomEqualize": lambda t: t.RandomEqualize(),
    "RandomAutocontrast": lambda t: t.RandomAutocontrast(),
    "RandomPosterize": lambda t: t.RandomPosterize(3),
    "RandomSolarize": lambda t: t.RandomSolarize(128),
    "RandomAdjustSharpness": lambda t: t.RandomAdjustSharpness(1.8),
    "nested": lambda t: t.RandomChoice(
        [t.RandomApply([t.RandomInvert(1), t.RandomVerticalFlip(1)]), t.Grayscale(3), t.Pad(9)],
        p=[2, 1, 0],
    ),
}
ON_PILLOW = {
    **ON_ANY_IMAGE,
    **{f"Resize, {m.value}": lambda t, m=m: t.Resize(33, m) for m in (Mode.BICUBIC, Mode.LANCZOS)},
    "Resize, Pillow's nearest": lambda t: t.Resize(33, Image.NEAREST),
    "Pad, coloured": lambda t: t.Pad(3, fill=FILL),
    "RandomRotation": lambda t: t.RandomRotation((17, 17)),
    "RandomRotation, cubic": lambda t: t.RandomRotation((-100, -100), Mode.BICUBIC, fill=FILL),
    "RandomAffine": lambda t: t.RandomAffine((20, 20), None, (1.25, 1.25), (9, 9, -14, -14)),
    "RandomAffine, shifted": lambda t: t.RandomAffine(
        (-8, -8), (0.02, 0), shear=(5, 5), interpolation=Mode.BILINEAR, fill=9
    ),
}


@pytest.mark.parametrize("library", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("make", ON_PILLOW.values(), ids=ON_PILLOW)
def test_torchvision_on_pillow_images(served, library, make):
    transform = library.Compose([make(library), library.PILToTensor()])
    for dataset in ("wide", "tall"):
        assert_same_outcomes(served, dataset, transform, 32)


@pytest.mark.parametrize("library", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("make", ON_ANY_IMAGE.values(), ids=ON_ANY_IMAGE)
def test_torchvision_on_uint8_tensors(served, library, make):
    transform = library.Compose([library.PILToTensor(), make(library)])
    assert_same_outcomes(served, "wide", transform, 32)


ENDINGS = {
    "ToTensor": [v1.ToTensor()],
    "Normalize": [v1.ToTensor(), v1.Normalize(MEAN, STD)],
    "one mean": [v1.ToTensor(), v1.Normalize((0.5,), (0.5,))],
    "twice": [v1.ToTensor(), v1.Normalize(MEAN, STD), v1.Normalize(0.25, 2)],
    "grey": [v1.Grayscale(), v1.ToTensor(), v1.Normalize((0.1307,), (0.3081,))],
    "a late flip": [v1.ToTensor(), v1.Normalize(MEAN, STD), v1.RandomHorizontalFlip(1)],
    "ConvertImageDtype": [v1.PILToTensor(), v1.ConvertImageDtype(torch.float64)],
    "Sequential": [v1.PILToTensor(), torch.nn.Sequential(v1.CenterCrop(9), torch.nn.Identity())],
    "v2": [
        v2.ToImage(),
        v2.ToDtype(torch.uint8, scale=True),
        v2.Resize(30, Mode.BICUBIC),
        v2.RGB(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, STD),
        v2.ToPureTensor(),
    ],
    "unscaled": [v2.ToImage(), v2.ToDtype(torch.float16)],
    "only max_size": [v2.Resize(None, max_size=37), v2.ToImage()],
    "weights": [models.ResNet50_Weights.IMAGENET1K_V2.transforms()],
    "timm's ToTensor": [timm_transforms.ToTensor()],
    "timm's ToNumpy": [timm_transforms.ToNumpy()],
    "timm's prefetcher": [create_transform(32, use_prefetcher=True)],
    "timm's oblong": [create_transform((3, 24, 40))],
    "timm's border": [create_transform((3, 24, 40), crop_mode="border")],
}


@pytest.mark.parametrize("steps", ENDINGS.values(), ids=ENDINGS)
def test_the_batch_has_the_originals_type_and_range(served, steps):
    for dataset in ("wide", "tall"):
        assert_same_outcomes(served, dataset, v1.Compose(steps), 1)


@pytest.mark.parametrize("name", sorted(auto_augment.NAME_TO_OP.keys() - {"GaussianBlurRand"}))
@pytest.mark.parametrize("level", ["m3", "m9", "m14-mmax13"])
def test_each_of_timms_ops(served, name, level):
    hparams = {"img_mean": FILL, "translate_const": 17}
    policy = auto_augment.rand_augment_transform(f"rand-{level}-n1-p1", hparams, [name])
    assert_same_outcomes(served, "wide", v1.Compose([policy, v1.PILToTensor()]), 32)


@pytest.mark.parametrize("library", [v1, v2], ids=["v1", "v2"])
def test_each_op_and_level_of_torchvisions_policies(served, library):
    policy = library.AutoAugment(fill=9)
    names = ["ShearX", "TranslateY", "Rotate", "Color", "Posterize", "Solarize"]
    for name, level in [(name, 7) for name in names] + [("Solarize", i) for i in range(10)]:
        policy.policies = policy._policies = [((name, 1.0, level), ("Invert", 0.5, None))]
        assert_same_outcomes(served, "wide", library.Compose([policy, library.PILToTensor()]), 40)
    for level in range(2, 31, 4):
        policy = library.RandAugment(1, level)
        assert_same_outcomes(served, "wide", library.Compose([policy, library.PILToTensor()]), 300)


def test_pillows_blur_has_the_same_bytes(served):
    for radius in (0.1, 0.7, 1.0, 1.9, 5.5, 64):
        fields = {"transforms": [{"pillow_gaussian_blur": {"radius": radius}}], "dtype": "uint8"}
        ours = served.batches("tall", fields, 1)[0]["image"][0]
        assert distance(ours, PICTURES["tall"].filter(ImageFilter.GaussianBlur(radius))) == 0


@pytest.mark.parametrize(
    "config", ["rand-m9-mstd0.5-inc1", "rand-m7-n3-p0.25-mstd101-mmax12", "rand-m10"]
)
def test_timms_string_comes_back(config):
    (op,) = translate(auto_augment.rand_augment_transform(config, {}))["transforms"]
    assert op["timm_rand_augment"]["config"] == config


def test_the_fields_are_plain_and_readable():
    fields = translate([create_transform(224), Mixup(num_classes=10)])
    assert json.loads(json.dumps(fields)) == fields
    assert fields["transforms"] == [
        {"resize": {"shorter_side": 256, "interpolation": "linear"}},
        {"center_crop": {"size": [224, 224]}},
        {"normalize": {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}},
    ]
    assert (fields["dtype"], fields["layout"], fields["num_classes"]) == ("float32", "chw", 10)


def test_erasing_before_normalize_leaves_the_normalised_value(served):
    steps = [v1.ToTensor(), v1.RandomErasing(1, value=(0, 0.5, 1)), v1.Normalize(MEAN, STD)]
    expected = (np.array([0, 0.5, 1]) - MEAN) / STD
    for image in served.images("flat", steps, 8):
        assert np.isclose(image, expected[:, None, None], atol=1e-5).all(0).mean() > 0.01


class Blur(v1.RandomApply):
    """DINOv2 has such a class, which only chooses its base's arguments."""

    def __init__(self):
        super().__init__([v1.GaussianBlur(9)], p=0.9)


class Crop(v2.RandomResizedCrop):
    def __init__(self):
        super().__init__(96)


class Stretch(v1.Resize):
    def forward(self, image):
        return image


class Preset:
    transforms = v1.ToTensor()


def test_a_subclass_that_only_sets_arguments_is_its_base():
    assert translate(Blur()) == translate(v1.RandomApply([v1.GaussianBlur(9)], p=0.9))
    assert translate(Crop()) == translate(v2.RandomResizedCrop(96))


TENSOR = v1.ToTensor()
REFUSED = [
    (v1.Compose([TENSOR, v1.Lambda(abs)]), r"Lambda at transform.transforms\[1\]: .* no op"),
    ([v1.RandomApply([Blur(), abs])], r"abs at transform\[0\].transforms\[1\]"),
    (Stretch(8), "Stretch at transform: it overrides Resize.forward"),
    (Preset(), r"Preset .* pass its `.transforms`"),
    (v1.RandomPerspective(), "RandomPerspective"),
    (create_transform(32, True, auto_augment="augmix-m5"), "AugMixAugment"),
    (create_transform(32, True, train_crop_mode="rkrc"), "ResizeKeepRatio .*='rrc'"),
    (v1.Resize(8, Mode.BOX), "no filter like .*BOX"),
    (v1.RandomRotation(9, expand=True), "drop expand"),
    (v1.GaussianBlur((3, 5)), "not square"),
    (v1.Pad(-1), "negative"),
    ([TENSOR, v1.Resize(8)], r"Resize at transform\[1\]: .* move it before ToTensor"),
    ([v2.ToImage(), v2.RandAugment()], "RandAugment .* move it before ToImage"),
    ([v1.PILToTensor(), v1.Resize(8, Mode.BICUBIC)], "Resize .* move it before"),
    ([v1.Normalize(MEAN, STD)], "put it after ToTensor"),
    ([v2.ToDtype(torch.float32, scale=True)], "put ToImage or PILToTensor before it"),
    ([TENSOR, v2.ToDtype(torch.uint8, scale=True)], "cannot turn float32 into torch.uint8"),
    ([TENSOR, v1.Normalize((124, 116, 104), STD)], "must lie in that range"),
    ([v1.Grayscale(), TENSOR, v1.Normalize(MEAN, STD)], "3 values for 1 channels"),
    ([TENSOR, RandomErasing(mode="pixel"), v1.Normalize(MEAN, STD)], "would scale the noise"),
    ([TENSOR, v1.RandomApply([v1.RandomErasing()])], "RandomErasing .* move it out"),
    (v1.RandomApply([v1.Grayscale()]), "Grayscale .* move it out"),
    ([TENSOR, Mixup(), v1.Normalize(MEAN, STD)], "Normalize .* must come last"),
    ([TENSOR, FastCollateMixup()], "use Mixup"),
    (FastCollateMixup(mode="half"), "no mode 'half'"),
    ([TENSOR, v2.RandomChoice([v2.MixUp(), v2.MixUp()])], "at most one MixUp"),
    ({"a": TENSOR, "b": v1.PILToTensor()}, r"transform\['b'\] gives .*uint8"),
    ({"a": [v1.Resize(8), TENSOR]}, r"transform\['a'\] is a list"),
    ({"a": [v1.Resize(8), v1.Resize(9)]}, "give different crops a name each"),
    ({"a": v1.Compose([TENSOR, Mixup()])}, "mixes rows"),
    ({}, "is empty"),
]


@pytest.mark.parametrize(("transform", "message"), REFUSED, ids=[m for _, m in REFUSED])
def test_what_has_no_equal_is_refused_by_name_and_place(transform, message):
    with pytest.raises(ladle.ConfigError, match=message):
        translate(transform)


def test_translating_needs_none_of_the_libraries():
    code = "import sys, ladle._translate; print({'torch', 'torchvision', 'timm'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
