"""What each of torchvision's transforms, of v1 or v2, becomes."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from ladle._translation import (
    TENSOR,
    V2_IMAGE,
    Op,
    RefusedError,
    Rule,
    Rules,
    Translation,
    entry_for,
    filter_of,
    floats,
    integers,
)


def _is_v2(transform: Any) -> bool:
    kinds = type(transform).__mro__
    return any(kind.__module__.startswith("torchvision.transforms.v2") for kind in kinds)


def _as_one(ops: list[Op]) -> Op:
    return ops[0] if len(ops) == 1 else {"compose": ops} if ops else {"identity": {}}


def _random_apply(t: Any, into: Translation) -> None:
    if ops := [op for branch in into.branches(t.transforms) for op in branch]:
        into.add("random_apply", probability=float(t.p), transforms=ops)


def _random_choice(t: Any, into: Translation) -> None:
    weights = [1.0] * len(t.transforms) if t.p is None else floats(t.p)
    if all(type(each).__name__ in ("MixUp", "CutMix") for each in t.transforms):
        _mix(t.transforms, weights, into)
        return
    ops = [_as_one(branch) for branch in into.branches(t.transforms)]
    into.add("random_choice", transforms=ops, weights=weights if len(set(weights)) > 1 else None)


def _mix(mixers: Sequence[Any], weights: Sequence[float], into: Translation) -> None:
    names = [into.kind_of(each)[1] for each in mixers]
    counts = {each.num_classes for each in mixers}
    if len(set(names)) < len(names) or len(counts) > 1:
        raise RefusedError("give it at most one MixUp and one CutMix, with the same num_classes")
    alphas = {name: each.alpha for name, each in zip(names, mixers, strict=True)}
    into.mix(
        counts.pop(),
        mode="batch",
        roll=True,
        mixup_alpha=alphas.get("MixUp", 0),
        cutmix_alpha=alphas.get("CutMix", 0),
        switch_prob=weights[names.index("CutMix")] / sum(weights) if len(names) > 1 else None,
        label_smoothing=0,
    )


def add_resizing(t: Any, into: Translation, name: str, **arguments: Any) -> None:
    # Pillow always antialiases. Of the filters for tensors, only these round as Ladle's do.
    interpolation = filter_of(t.interpolation)
    antialias = into.dtype is None or t.antialias is True
    alike = interpolation == "linear" or (interpolation == "cubic" and antialias and _is_v2(t))
    add = into.add if alike else into.add_for_pillow
    add(name, **arguments, interpolation=interpolation, antialias=None if antialias else False)


def _resize(t: Any, into: Translation) -> None:
    size = [] if t.size is None else integers(t.size)
    if len(size) == 2:
        add_resizing(t, into, "resize", size=size)
    else:
        side = size[0] if size else None
        add_resizing(t, into, "resize", shorter_side=side, max_size=t.max_size)


def _random_resized_crop(t: Any, into: Translation) -> None:
    box = {"scale": floats(t.scale), "ratio": floats(t.ratio)}
    add_resizing(t, into, "random_resized_crop", size=integers(t.size), **box)


def _border(t: Any, padding: Any, into: Translation) -> dict[str, Any]:
    if padding is not None and min(integers(padding)) < 0:
        raise RefusedError("its padding is negative; crop instead")
    sides = None if padding is None else integers(padding)
    fill = into.fill_of(t.fill, t.padding_mode)
    return {"padding": sides, "padding_mode": t.padding_mode, "fill": fill}


def _random_crop(t: Any, into: Translation) -> None:
    padding = t.padding
    if _is_v2(t) and padding is not None:
        left, right, top, bottom = padding
        padding = [left, top, right, bottom]
    elif padding and t.pad_if_needed and t.padding_mode in ("reflect", "symmetric"):
        raise RefusedError("it may mirror its own padding; use v2's RandomCrop, which pads once")
    border = _border(t, padding, into) if padding is not None or t.pad_if_needed else {}
    into.add("random_crop", size=integers(t.size), **border, pad_if_needed=t.pad_if_needed or None)


def _warping(t: Any, into: Translation) -> dict[str, Any]:
    if getattr(t, "expand", False) or getattr(t, "center", None) is not None:
        raise RefusedError(
            "Ladle turns about the centre and keeps the size; drop expand and center"
        )
    return {"interpolation": filter_of(t.interpolation), "fill": into.fill_of(t.fill)}


def _random_affine(t: Any, into: Translation) -> None:
    shear = [] if t.shear is None else floats(t.shear)
    into.add_for_pillow(
        "random_affine",
        degrees=floats(t.degrees),
        translate=None if t.translate is None else floats(t.translate),
        scale=None if t.scale is None else floats(t.scale),
        shear_x=shear[:2] or None,
        shear_y=shear[2:] or None,
        **_warping(t, into),
    )


def _color_jitter(t: Any, into: Translation) -> None:
    names = ("brightness", "contrast", "saturation", "hue")
    ranges = {name: floats(getattr(t, name)) for name in names if getattr(t, name) is not None}
    pillow_hue = "hue" in ranges and into.dtype is None
    into.add("torchvision_color_jitter", **ranges, pillow_hue=pillow_hue or None)


def _grayscale(t: Any, into: Translation) -> None:
    into.add("random_grayscale", probability=1)
    into.set_channels(t.num_output_channels)


def _gaussian_blur(t: Any, into: Translation) -> None:
    if len(set(t.kernel_size)) > 1:
        raise RefusedError("its kernel is not square; give kernel_size one value")
    into.add("gaussian_blur", kernel_size=int(t.kernel_size[0]), sigma=floats(t.sigma))


def _sometimes(name: str, arguments: Callable[[Any], dict[str, Any]] = lambda t: {}) -> Rule:
    return lambda t, into: into.add(
        "random_apply", probability=float(t.p), transforms=[{name: arguments(t)}]
    )


def _policy(name: str, *attributes: str) -> Rule:
    def rule(t: Any, into: Translation) -> None:
        numbers = {each: operator.index(getattr(t, each)) for each in attributes}
        into.add_for_pillow(name, **numbers, **_warping(t, into), v1=not _is_v2(t) or None)

    return rule


def _auto_augment(t: Any, into: Translation) -> None:
    table = t._policies if _is_v2(t) else t.policies
    steps = [[[op, chance, level or 0] for op, chance, level in each] for each in table]
    into.add_for_pillow(
        "torchvision_auto_augment",
        sub_policies=steps,
        **_warping(t, into),
        v1=not _is_v2(t) or None,
    )


def to_tensor(t: Any, into: Translation) -> None:
    if into.dtype is None:
        into.become_tensor()
        into.convert("float32", scale=True)


def _to_dtype(t: Any, into: Translation) -> None:
    if (dtype := entry_for(into.image_class, t.dtype)) is not None:
        into.convert(dtype, scale=t.scale)


def _to_pure_tensor(t: Any, into: Translation) -> None:
    if into.image_class == V2_IMAGE:
        into.become_tensor(TENSOR)


def _random_erasing(t: Any, into: Translation) -> None:
    is_noise = t.value is None or isinstance(t.value, str)
    (min_area, max_area), (min_aspect, max_aspect) = floats(t.scale), floats(t.ratio)
    into.erase(
        "pixel" if is_noise else "const",
        t.value,
        probability=float(t.p),
        min_area=min_area,
        max_area=max_area,
        min_aspect=min_aspect,
        max_aspect=max_aspect,
    )


def _image_classification(t: Any, into: Translation) -> None:
    """What `weights.transforms()` returns."""
    add_resizing(t, into, "resize", shorter_side=int(t.resize_size[0]))
    into.add("center_crop", size=integers(t.crop_size))
    into.become_tensor()
    into.convert("float32", scale=True)
    into.normalize(t.mean, t.std)


_BY_NAME: dict[str, Rule] = {
    "Compose": lambda t, into: into.follow_inner(t.transforms),
    "RandomApply": _random_apply,
    "RandomChoice": _random_choice,
    "Identity": lambda t, into: None,
    "ImageClassification": _image_classification,
    "Resize": _resize,
    "RandomResizedCrop": _random_resized_crop,
    "CenterCrop": lambda t, into: into.add("center_crop", size=integers(t.size)),
    "RandomCrop": _random_crop,
    "Pad": lambda t, into: into.add("pad", **_border(t, t.padding, into)),
    "RandomHorizontalFlip": lambda t, into: into.add_flip("random_flip", t.p),
    "RandomVerticalFlip": lambda t, into: into.add_flip("random_vertical_flip", t.p),
    "RandomRotation": lambda t, into: into.add_for_pillow(
        "random_rotation", degrees=floats(t.degrees), **_warping(t, into)
    ),
    "RandomAffine": _random_affine,
    "ColorJitter": _color_jitter,
    "Grayscale": _grayscale,
    "RandomGrayscale": lambda t, into: into.add("random_grayscale", probability=float(t.p)),
    "GaussianBlur": _gaussian_blur,
    "RandomInvert": _sometimes("invert"),
    "RandomEqualize": _sometimes("equalize"),
    "RandomAutocontrast": _sometimes("autocontrast"),
    "RandomPosterize": _sometimes("posterize", lambda t: {"bits": int(t.bits)}),
    "RandomSolarize": _sometimes("solarize", lambda t: {"threshold": float(t.threshold)}),
    "RandomAdjustSharpness": _sometimes(
        "sharpness", lambda t: {"factor": float(t.sharpness_factor)}
    ),
    "RandAugment": _policy(
        "torchvision_rand_augment", "num_ops", "magnitude", "num_magnitude_bins"
    ),
    "TrivialAugmentWide": _policy("trivial_augment_wide", "num_magnitude_bins"),
    "AutoAugment": _auto_augment,
    "RGB": lambda t, into: into.set_channels(3),
    "ToTensor": to_tensor,
    "PILToTensor": lambda t, into: into.become_tensor(),
    "ToImage": lambda t, into: into.become_tensor(V2_IMAGE),
    "ToPureTensor": _to_pure_tensor,
    "ToPILImage": lambda t, into: into.become_pillow(),
    "ToDtype": _to_dtype,
    "ConvertImageDtype": lambda t, into: into.convert(t.dtype, scale=True),
    "Normalize": lambda t, into: into.normalize(t.mean, t.std),
    "RandomErasing": _random_erasing,
    "MixUp": lambda t, into: _mix([t], [1], into),
    "CutMix": lambda t, into: _mix([t], [1], into),
}

RULES: Rules = {("torchvision", name): rule for name, rule in _BY_NAME.items()} | {
    ("torch", "Sequential"): lambda t, into: into.follow_inner(t, attribute=""),
    ("torch", "Identity"): lambda t, into: None,
}
