"""Turns torchvision's and timm's transform objects into a pipeline's fields."""

from collections.abc import Mapping
from typing import Any

from ladle import _translate_scenes, _translate_timm, _translate_torchvision
from ladle._errors import ConfigError
from ladle._translation import Translation

_RULES = _translate_torchvision.RULES | _translate_timm.RULES | _translate_scenes.RULES

Settings = Mapping[str, Any] | None
Targets = dict[str, dict[str, Any]]


def translate(
    transform: Any, *, detection: Settings = None, segmentation: Settings = None
) -> dict[str, Any]:
    """The fields of a pipeline whose batches hold what `transform` makes of Pillow's RGB images.

    `transform` is one of torchvision's (v1 or v2) or timm's, or a list of them. timm's `Mixup`, or
    v2's `MixUp`, `CutMix` or a `RandomChoice` of those, may end the list. A dict gives a view for
    each name; there a list of n equal transforms gives one view of shape [rows, n, ...].

    For a v2 transform that also gets boxes or a mask, give `detection` or `segmentation` as a
    pipeline has them, if only as `{}`. The result has them too, with what torchvision implies.

    The result is made of plain dicts and lists, which also fit into a server's config. Whatever has
    no exact equal raises a `ConfigError` that names it.
    """
    targets: Targets = {}
    # These are torchvision's order of a box's numbers, and its rule for resizing a mask.
    if detection is not None:
        nearest = {"nearest": "corner"} if detection.get("include_mask") else {}
        targets["detection"] = {"box_format": "xyxy", **nearest, **detection}
    if segmentation is not None:
        targets["segmentation"] = {"nearest": "corner", **segmentation}
    if isinstance(transform, Mapping):
        fields = _translate_views(transform, targets)
    else:
        fields = _translate_one(transform, "transform", targets)
    chains = [view["transforms"] for view in fields.get("views", {"image": fields}).values()]
    if (
        targets
        and (padding := _translate_scenes.pad_batch_for(chains, detection or {})) is not None
    ):
        fields["pad_batch"] = padding
    return fields | targets


def _translate_views(transform: Mapping[str, Any], targets: Targets) -> dict[str, Any]:
    if not transform:
        raise ConfigError("the dict of transforms is empty; give it one for each view")
    views, shared = {}, {}
    for name, value in transform.items():
        place = f"transform[{name!r}]"
        fields = _translate_view(value, place, targets)
        if "batch_transforms" in fields:
            raise ConfigError(
                f"{place} mixes rows, and mixed views need labels of their own; leave that out, "
                "and give the pipeline batch_transforms with a mixup_and_cutmix for each view"
            )
        views[name] = {key: fields.pop(key) for key in ("transforms", "count") if key in fields}
        shared[place] = fields
    first, *others = shared
    for place in others:
        if shared[place] != shared[first]:
            raise ConfigError(
                f"{first} gives {shared[first]} but {place} gives {shared[place]}; all views have "
                "one type and the same channels, so end them alike"
            )
    return {"views": views, **shared[first]}


def _translate_one(transform: Any, place: str, targets: Targets) -> dict[str, Any]:
    translation = Translation(_RULES, targets)
    translation.follow(transform, place)
    return translation.fields()


def _translate_view(value: Any, place: str, targets: Targets) -> dict[str, Any]:
    if not isinstance(value, list | tuple):
        return _translate_one(value, place, targets)
    if len({type(each) for each in value}) == 1:
        copies = [_translate_one(each, f"{place}[{i}]", targets) for i, each in enumerate(value)]
        if all(copy == copies[0] for copy in copies):
            return {**copies[0], "count": len(copies)}
    raise ConfigError(
        f"{place} is a list, which stands for several crops by equal transforms, but it holds no "
        "such; give different crops a name each, or put the steps of one crop in a Compose"
    )
