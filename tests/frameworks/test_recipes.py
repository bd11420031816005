"""Published recipes, built by their own libraries and translated, do what the originals do.

Both sides are told in one vocabulary, a name and numbers for each step. Ours comes from `explain`,
and theirs from the calls that they make to Pillow.
"""

import collections

import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageEnhance, ImageOps
from timm.data import auto_augment, create_transform, resolve_data_config
from timm.data.mixup import FastCollateMixup, Mixup
from timm.data.random_erasing import RandomErasing
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import functional, v2

from conformance.two_sample import box_around, same_boxes, same_frequencies, same_numbers
from ladle.torch import translate
from translated import (
    FLAT_CLASSES,
    LEAST_P,
    PICTURES,
    assert_same_outcomes,
    distance,
    flat_picture,
    one_level,
    seed_the_originals,
)

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FILL = (124, 116, 104)
DRAWS = 1000
FILTERS = {"linear": Image.BILINEAR, "cubic": Image.BICUBIC}
ENHANCERS = ("Brightness", "Color", "Contrast", "Sharpness")
# Where each stands in Pillow's matrix.
WARPS = {"ShearX": 1, "TranslateX": 2, "ShearY": 3, "TranslateY": 5}
NO_WARP = (1, 0, 0, 0, 1, 0)


def timm_default(size=224):
    policy = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "random"}
    return create_transform(size, True, re_prob=0.25, re_mode="pixel", **policy)


def timm_a3(size=160):
    return create_transform(size, True, auto_augment="rand-m6-mstd0.5-inc1", interpolation="random")


def torchvision_v2(size=176, library=v1):
    return library.Compose(
        [
            library.RandomResizedCrop(size, interpolation=Mode.BILINEAR, antialias=True),
            library.RandomHorizontalFlip(0.5),
            library.TrivialAugmentWide(interpolation=Mode.BILINEAR),
            library.PILToTensor(),
            library.ConvertImageDtype(torch.float),
            library.Normalize(MEAN, STD),
            library.RandomErasing(0.1),
        ]
    )


def dino_crop(size, scale, blur, solarize=0):
    return v1.Compose(
        [
            v1.RandomResizedCrop(size, scale, interpolation=Mode.BICUBIC),
            v1.RandomHorizontalFlip(),
            v1.RandomApply([v1.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
            v1.RandomGrayscale(0.2),
            v1.RandomApply([v1.GaussianBlur(9, (0.1, 2))], p=blur),
            v1.RandomSolarize(128, p=solarize),
            v1.ToTensor(),
            v1.Normalize(MEAN, STD),
        ]
    )


def dino_first(size=224):
    return dino_crop(size, (0.32, 1), blur=1)


def dino_second(size=224):
    return dino_crop(size, (0.32, 1), blur=0.1, solarize=0.2)


def dino_local(size=96):
    return dino_crop(size, (0.05, 0.32), blur=0.5)


# With the fill and the filters of each one's policy.
RECIPES = {
    "timm's default": (timm_default, FILL, ["linear", "cubic"]),
    "timm's A3": (timm_a3, FILL, ["linear", "cubic"]),
    "torchvision's V2": (torchvision_v2, (0, 0, 0), ["linear"]),
    "DINO's first crop": (dino_first, None, []),
    "DINO's second crop": (dino_second, None, []),
    "DINO's local crops": (dino_local, None, []),
}


def in_words(op):
    """One op of an explanation, as steps."""
    if op.name == "random_resized_crop":
        name = "cubic" if "cubic" in op.arguments else "linear"
        return [("crop", *op.box), (name, *op.numbers[4:])]
    return [] if op.name in ("normalize", "random_erasing") else [(op.name, *op.numbers)]


def redo(image, step, fill, resample):
    name, *numbers = step
    amount = numbers[-1] if numbers else None
    if name in ENHANCERS:
        return getattr(ImageEnhance, name)(image).enhance(amount)
    if name in WARPS:
        matrix = [amount if i == WARPS[name] else value for i, value in enumerate(NO_WARP)]
        return image.transform(image.size, Image.AFFINE, matrix, resample, fillcolor=fill)
    if name in FILTERS:
        return image.resize((int(numbers[1]), int(numbers[0])), FILTERS[name])
    return {
        "crop": lambda: functional.crop(image, *numbers[2:], *numbers[:2]),
        "random_flip": lambda: functional.hflip(image),
        "Rotate": lambda: image.rotate(amount, resample, fillcolor=fill),
        "AutoContrast": lambda: ImageOps.autocontrast(image),
        "Equalize": lambda: ImageOps.equalize(image),
        "Invert": lambda: ImageOps.invert(image),
        "Posterize": lambda: ImageOps.posterize(image, int(amount)),
        "Solarize": lambda: ImageOps.solarize(image, amount),
        "SolarizeAdd": lambda: auto_augment.solarize_add(image, int(amount)),
        "Hue": lambda: functional.adjust_hue(image, amount),
        "Grayscale": lambda: functional.rgb_to_grayscale(image, 3),
        "gaussian_blur": lambda: functional.gaussian_blur(image, int(numbers[0]), amount),
    }[name]()


@pytest.mark.parametrize(("make", "fill", "filters"), RECIPES.values(), ids=RECIPES)
def test_each_step_has_the_originals_pixels(served, make, fill, filters):
    """Each starts from our own pixels, since a later threshold would magnify one level."""
    fields = translate(make())
    for number, batch in enumerate(served.batches("large", fields, 1, steps=12)):
        image, kept = PICTURES["large"], np.ones(batch["image"].shape[2:], bool)
        for place, op in served.ops("large", fields, number).items():
            if op.name == "random_erasing":
                height, width, top, left = op.box
                kept[top : top + height, left : left + width] = False
            if not (steps := in_words(op)):
                continue
            ours, theirs = served.after("large", fields, number, place), image
            name = op.arguments.partition(",")[0]
            is_warp = op.name in (*WARPS, "Rotate")
            assert not is_warp or name in filters or op.numbers == [0]
            for step in steps:
                theirs = redo(theirs, step, fill, FILTERS.get(name, Image.NEAREST))
            misses = (np.abs(np.asarray(ours, int) - theirs) > 1).any(2).sum()
            # An explanation has six digits, which may put a pixel on a warp's edge outside.
            assert misses <= (1 if is_warp else 0), op
            image = ours
        theirs = functional.normalize(functional.to_tensor(image), MEAN, STD).numpy()
        assert distance(batch["image"][0][:, kept], theirs[:, kept]) < one_level(fields) / 100


def their_steps(transform, monkeypatch):
    """For each of many images. The calls are noted in place of being carried out."""
    steps = []

    def note(owner, attribute, step_of):
        def stand_in(image, *arguments, **keywords):
            steps.append(step_of(*arguments, **keywords))
            return image

        monkeypatch.setattr(owner, attribute, stand_in)

    def resize(image, size, resample):
        steps.append(("cubic" if resample == Image.BICUBIC else "linear", *size[::-1]))
        return Image.new("RGB", size)

    def warp(size, method, matrix, *_, **__):
        name = max(WARPS, key=lambda name: abs(matrix[WARPS[name]]))
        return name, matrix[WARPS[name]]

    def enhancer(name):
        class Enhancer:
            def __init__(self, image):
                self.image = image

            def enhance(self, factor):
                steps.append((name, factor))
                return self.image

        return Enhancer

    monkeypatch.setattr(Image.Image, "resize", resize)
    for name in ENHANCERS:
        monkeypatch.setattr(ImageEnhance, name, enhancer(name))
    for name in ("AutoContrast", "Equalize", "Invert", "Posterize", "Solarize"):
        note(ImageOps, name.lower(), lambda *a, name=name, **k: (name, *a, *k.values()))
    note(Image.Image, "crop", lambda b: ("crop", b[3] - b[1], b[2] - b[0], b[1], b[0]))
    note(Image.Image, "transpose", lambda _: ("random_flip",))
    note(Image.Image, "transform", warp)
    note(Image.Image, "rotate", lambda degrees, *_, **__: ("Rotate", (degrees + 180) % 360 - 180))
    note(Image.Image, "point", lambda table: ("SolarizeAdd", table[0]))
    note(Image.Image, "filter", lambda blur: ("GaussianBlur", blur.radius))
    note(functional, "adjust_hue", lambda turns: ("Hue", turns))
    note(functional, "rgb_to_grayscale", lambda **_: ("Grayscale",))
    note(functional, "gaussian_blur", lambda taps, sigma: ("gaussian_blur", taps[0], sigma[0]))
    seed_the_originals()
    for _ in range(DRAWS):
        transform(PICTURES["wide"])
        yield steps[:]
        steps.clear()


def assert_same_choices(served, transform, monkeypatch, fields=None):
    fields = fields or translate(transform)
    rows = (served.ops("wide", fields, number).values() for number in range(DRAWS))
    ours = [[step for op in row for step in in_words(op)] for row in rows]
    sides = []
    for side in (ours, their_steps(transform, monkeypatch)):
        # A warp by nothing cannot be told from any other.
        side = [[s for s in row if s[0] not in (*WARPS, "Rotate") or s[1] != 0] for row in side]
        amounts = collections.defaultdict(list)
        for name, *numbers in (step for row in side for step in row):
            for i, number in enumerate(numbers):
                amounts[name, i].append(number)
        # The places tell the order, and the pairs whether an op can come twice.
        places = [(i, step[0]) for row in side for i, step in enumerate(row)]
        sizes = [(len(row), len({step[0] for step in row})) for row in side]
        sides.append((amounts, [name for _, name in places], places, sizes))
    (our_amounts, *our_counts), (their_amounts, *their_counts) = sides
    found = {"counts": min(map(same_frequencies, our_counts, their_counts))}
    for key in our_amounts.keys() & their_amounts.keys():
        found[key] = same_numbers(our_amounts[key], their_amounts[key])
    assert min(found.values()) > LEAST_P, found


def test_the_v2_preset_is_the_same_in_both_versions_of_torchvision():
    old, new = (translate(torchvision_v2(library=library)) for library in (v1, v2))
    assert old["transforms"][2]["trivial_augment_wide"].pop("v1")
    assert old == new


@pytest.mark.parametrize("name", RECIPES)
def test_the_random_choices_are_the_originals(served, name, monkeypatch):
    assert_same_choices(served, RECIPES[name][0](32), monkeypatch)


@pytest.mark.parametrize("config", ["rand-m8-n3-p0.8-mstd101-tweights", "rand-m6-mstd3-mmax7-t3aw"])
def test_timms_other_keys_mean_the_same_in_its_string(served, config, monkeypatch):
    policy = auto_augment.rand_augment_transform(config, {})
    assert_same_choices(
        served, policy, monkeypatch, {"transforms": [{"timm_rand_augment": config}]}
    )


OTHER_POLICIES = {
    "weights": lambda: auto_augment.rand_augment_transform("rand-m8-tweights", {}),
    "timm's v0": lambda: auto_augment.auto_augment_transform("v0-mstd0.5", {}),
    "timm's 3a": lambda: auto_augment.auto_augment_transform("3a", {}),
    "torchvision's CIFAR-10": lambda: v1.AutoAugment(v1.AutoAugmentPolicy.CIFAR10),
}


@pytest.mark.parametrize("make", OTHER_POLICIES.values(), ids=OTHER_POLICIES)
def test_other_policies_choose_as_their_originals(served, make, monkeypatch):
    assert_same_choices(served, make(), monkeypatch)


def test_a_stronger_policy_does_not_pass_for_the_original(served, monkeypatch):
    with pytest.raises(AssertionError):
        assert_same_choices(served, timm_a3(32), monkeypatch, translate(timm_default(32)))


def test_random_affine_draws_as_the_original(served):
    transform = v1.RandomAffine(20, (0.1, 0.3), (0.8, 1.5), (-5, 9, 0, 12))
    fields = translate(transform)
    ours = [served.ops("wide", fields, number)[1].numbers for number in range(DRAWS // 2)]
    seed_the_originals()
    arguments = (transform.degrees, transform.translate, transform.scale, transform.shear)
    theirs = [np.hstack(transform.get_params(*arguments, PICTURES["wide"].size)) for _ in ours]
    assert min(map(same_numbers, np.transpose(ours), np.transpose(theirs))) > LEAST_P


ERASERS = {
    "timm's default": lambda: timm_default().transforms[-1],
    "rand, up to three": lambda: RandomErasing(0.7, mode="rand", max_count=3, device="cpu"),
    "const": lambda: RandomErasing(0.5, min_aspect=0.1, device="cpu"),
    "torchvision's V2": lambda: torchvision_v2().transforms[-1],
    "noise": lambda: v2.RandomErasing(0.8, (0.1, 0.5), (0.5, 4), value="random"),
    "a colour": lambda: v1.RandomErasing(1, value=(0.25, -1, 2)),
}


@pytest.mark.parametrize("make", ERASERS.values(), ids=ERASERS)
def test_erasing(served, make):
    transform = v1.Compose([v1.ToTensor(), v1.Normalize(MEAN, STD), make()])
    seed_the_originals()
    theirs = np.stack([transform(PICTURES["wide"]) for _ in range(2 * DRAWS)])
    plain = v1.Compose(transform.transforms[:2])(PICTURES["wide"]).numpy()
    sides = []
    for side in (served.images("wide", transform, len(theirs)), theirs):
        erased = (np.abs(side - plain) > 1e-4).any(1)
        hits = [(image, mask) for image, mask in zip(side, erased, strict=True) if mask.any()]
        # The first and last erased pixel of each image tell noise from a colour.
        ends = np.array([image[:, mask][:, [0, -1]] for image, mask in hits])
        numbers = [erased.sum((1, 2)), *ends[:, :, 0].T, ends[:, 0, 0] - ends[:, 0, 1]]
        sides.append(([box_around(mask) for _, mask in hits], numbers))
    (our_boxes, our_numbers), (their_boxes, their_numbers) = sides
    assert min(same_boxes(our_boxes, their_boxes).values()) > LEAST_P
    assert min(map(same_numbers, our_numbers, their_numbers)) > LEAST_P


CLASSES = {"num_classes": FLAT_CLASSES}
MIXERS = {
    "timm's default": lambda: Mixup(0.8, 1.0, **CLASSES),
    "timm's A3": lambda: Mixup(0.1, 1.0, label_smoothing=0, **CLASSES),
    "pair": lambda: Mixup(0.8, 1.0, mode="pair", prob=0.7, switch_prob=0.3, **CLASSES),
    "elem": lambda: Mixup(0.8, 1.0, mode="elem", prob=0.7, **CLASSES),
    "minmax": lambda: Mixup(0, cutmix_minmax=(0.2, 0.8), **CLASSES),
    "as drawn": lambda: Mixup(0, 2.0, correct_lam=False, **CLASSES),
    "torchvision's V2": lambda: v2.RandomChoice(
        [v2.MixUp(alpha=0.2, **CLASSES), v2.CutMix(alpha=1.0, **CLASSES)]
    ),
    "mostly CutMix": lambda: v2.RandomChoice([v2.CutMix(**CLASSES), v2.MixUp(**CLASSES)], [3, 1]),
    "MixUp": lambda: v2.MixUp(alpha=4.0, **CLASSES),
}


def mixing_figures(batches):
    """Row i is of class i, and its own pixels are all 10 * i."""
    figures = collections.defaultdict(list)
    for images, targets in batches:
        pixels = np.asarray(images[:, 0], np.float64) * 25.5
        targets = np.asarray(targets)
        # Row 0 has the last as its partner in either way of pairing, and row 2 tells them apart.
        taken = pixels[0] / (FLAT_CLASSES - 1)
        is_cut = np.ptp(taken) > 0.5
        figures["box"].append(box_around(taken > 0.5) if is_cut else (0, 0, 0, 0))
        figures["target"].append([*targets[0], *targets[2]])
        figures["pixels"].append([*pixels.mean((1, 2)), *np.ptp(pixels, axis=(1, 2))])
        # Which rows share a weight, and whether labels and pixels agree.
        own = targets.diagonal()
        figures["shared"].append([*(own[1:] - own[0]), taken.mean() - targets[0, -1]])
    return np.hstack([np.array(each) for each in figures.values()]).T


@pytest.mark.parametrize("make", MIXERS.values(), ids=MIXERS)
def test_mixing(served, make):
    mix, labels = make(), torch.arange(FLAT_CLASSES)
    ours = served.batches("flat", translate([v1.ToTensor(), mix]), FLAT_CLASSES, DRAWS // 2)
    plain = torch.stack([v1.ToTensor()(flat_picture(label)) for label in range(FLAT_CLASSES)])
    seed_the_originals()
    theirs = mixing_figures(mix(plain.clone(), labels) for _ in ours)
    ours = mixing_figures((batch["image"], batch["label"]) for batch in ours)
    assert min(map(same_numbers, ours, theirs)) > LEAST_P


@pytest.mark.parametrize(
    "make",
    [
        lambda: Mixup(1.0, **CLASSES),
        lambda: v2.MixUp(**CLASSES),
        lambda: FastCollateMixup(**CLASSES),
    ],
    ids=["timm", "torchvision", "on uint8"],
)
def test_mixup_at_a_fixed_weight(served, make, monkeypatch):
    mix, labels = make(), torch.arange(FLAT_CLASSES)
    collates = isinstance(mix, FastCollateMixup)
    to_tensor = v1.PILToTensor() if collates else v1.ToTensor()
    (ours,) = served.batches("flat", translate([to_tensor, mix]), FLAT_CLASSES)
    own, partners = ours["label"][0, [0, -1]] - ours["label"].min()
    weight = float(own / (own + partners))
    monkeypatch.setattr(np.random, "beta", lambda *_: weight)
    monkeypatch.setattr(torch.distributions.Beta, "sample", lambda *_: weight)
    plain = [to_tensor(flat_picture(label)) for label in range(FLAT_CLASSES)]
    if collates:
        images, targets = mix(list(zip(plain, labels, strict=True)))
    else:
        images, targets = mix(torch.stack(plain), labels)
    assert distance(ours["image"], images) < 1e-6
    assert distance(ours["label"], targets) < 1e-6


def test_multi_crop_gives_a_field_for_each_kind_of_crop(served):
    fields = translate(
        {"first": dino_first(), "second": dino_second(), "local": [dino_local()] * 8}
    )
    for name, make in {"first": dino_first, "second": dino_second, "local": dino_local}.items():
        assert fields["views"][name]["transforms"] == translate(make())["transforms"]
    (batch,) = served.batches("large", fields, 2)
    assert batch["first"].shape == batch["second"].shape == (2, 3, 224, 224)
    assert batch["local"].shape == (2, 8, 3, 96, 96)
    assert len({crop.tobytes() for row in batch["local"] for crop in row}) == 16


@pytest.mark.parametrize(
    ("model", "crop_mode"),
    [
        ("resnet50.a1_in1k", "center"),
        ("vit_base_patch16_224.augreg2_in21k_ft_in1k", "center"),
        ("mobilenetv3_small_100.lamb_in1k", "center"),
        ("resnet50.tv2_in1k", "center"),
        ("convnext_tiny.fb_in22k_ft_in1k_384", "squash"),
        ("efficientnet_b0.ra_in1k", "border"),
    ],
)
def test_timms_evaluations(served, model, crop_mode):
    own = timm.get_pretrained_cfg(model).to_dict()
    # No pretrained model asks for the border, so that one is set as --crop-mode would.
    config = resolve_data_config({"crop_mode": "border"} if crop_mode == "border" else {}, own)
    assert config["crop_mode"] == crop_mode
    for dataset in ("large", "upright"):
        assert_same_outcomes(served, dataset, create_transform(**config), 1)
