"""What each of timm's transforms becomes."""

import math
from collections.abc import Iterable
from typing import Any

from ladle._translate_torchvision import to_tensor
from ladle._translation import (
    RefusedError,
    Rule,
    Rules,
    Translation,
    colour_of,
    filter_of,
    floats,
    integers,
    tidy,
)

# timm's way to say that the level is uniform.
_UNIFORM_STD = 101
# The set that a string without `t` stands for; with `inc`, {0} is "Increasing".
_RAND_OPS = (
    "AutoContrast Equalize Invert Rotate Posterize{0} Solarize{0} SolarizeAdd Color{0} Contrast{0} "
    "Brightness{0} Sharpness{0} ShearX ShearY TranslateXRel TranslateYRel"
)


def _shared(ops: Iterable[Any], what: str, value_of: Any) -> Any:
    first, *others = (value_of(op) for op in ops)
    if any(other != first for other in others):
        raise RefusedError(f"its ops differ in their {what}; give all of them the same")
    return first


def _settings(ops: list[Any]) -> dict[str, Any]:
    """What Ladle keeps once for a policy, and timm for each of its ops."""
    if not ops or any(type(op).__module__ != "timm.data.auto_augment" for op in ops):
        raise RefusedError("it must hold timm's own AugmentOps, and at least one")
    style = _shared(ops, "fill or interpolation", lambda op: op.kwargs)
    hparams = _shared(ops, "hparams", lambda op: op.hparams)
    is_absolute = any(op.name in ("TranslateX", "TranslateY") for op in ops)
    return {
        "interpolation": filter_of(style["resample"]),
        "fill": colour_of(style["fillcolor"]),
        "translate_pct": hparams.get("translate_pct"),
        "translate_const": hparams.get("translate_const") if is_absolute else None,
    }


def _level_std(ops: list[Any]) -> float:
    std = float(_shared(ops, "magnitude_std", lambda op: op.magnitude_std))
    if _UNIFORM_STD - 1 < std < math.inf:
        raise RefusedError("its magnitude_std is above 100; use inf for a uniform level")
    return min(std, _UNIFORM_STD)


def _rand_augment(t: Any, into: Translation) -> None:
    ops = list(t.ops)
    settings = _settings(ops)
    # Each part of the string, and the value at which it is left out.
    parts = {
        "m": (_shared(ops, "magnitude", lambda op: op.magnitude), None),
        "n": (t.num_layers, 2),
        "p": (_shared(ops, "prob", lambda op: op.prob), 0.5),
        "mstd": (_level_std(ops), 0),
        "mmax": (_shared(ops, "magnitude_max", lambda op: op.magnitude_max) or 10, 10),
    }
    config = "rand"
    for key, (value, default) in parts.items():
        if value != default:
            config += f"-{key}{value:.12f}".rstrip("0").rstrip(".")
    names = [op.name for op in ops]
    if t.choice_weights is not None:
        settings |= {"ops": names, "weights": floats(t.choice_weights)}
    elif names == _RAND_OPS.format("Increasing").split():
        config += "-inc1"
    elif names != _RAND_OPS.format("").split():
        settings["ops"] = names
    into.add_for_pillow("timm_rand_augment", config=config, **settings)


def _auto_augment(t: Any, into: Translation) -> None:
    ops = [op for steps in t.policy for op in steps]
    settings = _settings(ops)
    if any(op.magnitude_max not in (None, 10) for op in ops):
        raise RefusedError("Ladle's levels end at 10 here; drop magnitude_max")
    into.add_for_pillow(
        "timm_auto_augment",
        sub_policies=[[[op.name, op.prob, op.magnitude] for op in steps] for steps in t.policy],
        magnitude_std=_level_std(ops) or None,
        **settings,
    )


def _random_resized_crop(t: Any, into: Translation) -> None:
    into.add_for_pillow(
        "random_resized_crop",
        size=integers(t.size),
        scale=floats(t.scale),
        ratio=floats(t.ratio),
        interpolation=filter_of(t.interpolation),
    )


def _resize_keep_ratio(t: Any, into: Translation) -> None:
    if t.random_scale_prob or t.random_aspect_prob or t.longest not in (0, 1):
        raise RefusedError(
            "Ladle has it only without random scale or aspect, and with longest 0 or 1; for "
            "training, use train_crop_mode='rrc'"
        )
    into.add_for_pillow(
        "resize",
        size=integers(t.size),
        fit="inside" if t.longest else "cover",
        interpolation=filter_of(t.interpolation),
    )


def _center_crop_or_pad(t: Any, into: Translation) -> None:
    if t.padding_mode != "constant":
        raise RefusedError("Ladle's center_crop pads with one colour; use padding_mode='constant'")
    into.add("center_crop", size=integers(t.size), fill=colour_of(t.fill))


def _to_unscaled_tensor(t: Any, into: Translation) -> None:
    into.become_tensor()
    into.convert(t.dtype, scale=False)


def _random_erasing(t: Any, into: Translation) -> None:
    # On one image at a time, timm ignores num_splits too.
    min_aspect, max_aspect = (tidy(math.exp(each)) for each in t.log_aspect_ratio)
    into.erase(
        "pixel" if t.per_pixel else "rand" if t.rand_color else "const",
        probability=float(t.probability),
        min_area=float(t.min_area),
        max_area=float(t.max_area),
        min_aspect=min_aspect,
        max_aspect=max_aspect,
        min_count=int(t.min_count),
        max_count=int(t.max_count),
    )


def _mixup(t: Any, into: Translation) -> None:
    if t.mode not in ("batch", "pair", "elem"):
        raise RefusedError(f"Ladle has no mode {t.mode!r}; use 'batch', 'pair' or 'elem'")
    into.mix(
        t.num_classes,
        mode=t.mode,
        mixup_alpha=float(t.mixup_alpha),
        cutmix_alpha=float(t.cutmix_alpha),
        prob=float(t.mix_prob) if t.mixup_enabled else 0,
        switch_prob=float(t.switch_prob),
        label_smoothing=float(t.label_smoothing),
        cutmix_minmax=None if t.cutmix_minmax is None else floats(t.cutmix_minmax),
        correct_lam=None if t.correct_lam else False,
    )


def _fast_collate_mixup(t: Any, into: Translation) -> None:
    if into.dtype not in (None, "uint8"):
        raise RefusedError("it mixes uint8 images, and these are floats; use Mixup")
    _mixup(t, into)


_BY_NAME: dict[str, Rule] = {
    "RandomResizedCropAndInterpolation": _random_resized_crop,
    "ResizeKeepRatio": _resize_keep_ratio,
    "CenterCropOrPad": _center_crop_or_pad,
    "RandAugment": _rand_augment,
    "AutoAugment": _auto_augment,
    "MaybeToTensor": to_tensor,
    "MaybePILToTensor": lambda t, into: into.become_tensor(),
    "ToNumpy": lambda t, into: into.become_tensor(),
    "ToTensor": _to_unscaled_tensor,
    "RandomErasing": _random_erasing,
    "Mixup": _mixup,
    "FastCollateMixup": _fast_collate_mixup,
}

RULES: Rules = {("timm", name): rule for name, rule in _BY_NAME.items()}
