"""Turns torchvision's and timm's transform objects into a pipeline's fields."""

from collections.abc import Mapping
from typing import Any

from ladle import _translate_timm, _translate_torchvision
from ladle._errors import ConfigError
from ladle._translation import Translation

_RULES = _translate_torchvision.RULES | _translate_timm.RULES


def translate(transform: Any) -> dict[str, Any]:
    """The fields of a pipeline whose batches hold what `transform` makes of Pillow's RGB images.

    `transform` is one of torchvision's (v1 or v2) or timm's, or a list of them. timm's `Mixup`, or
    v2's `MixUp`, `CutMix` or a `RandomChoice` of those, may end the list. A dict gives a view for
    each name; there a list of n equal transforms gives one view of shape [rows, n, ...].

    The result is made of plain dicts and lists, which also fit into a server's config. Whatever has
    no exact equal raises a `ConfigError` that names it.
    """
    if not isinstance(transform, Mapping):
        return _translate_one(transform, "transform")
    if not transform:
        raise ConfigError("the dict of transforms is empty; give it one for each view")
    views, shared = {}, {}
    for name, value in transform.items():
        place = f"transform[{name!r}]"
        fields = _translate_view(value, place)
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


def _translate_one(transform: Any, place: str) -> dict[str, Any]:
    translation = Translation(_RULES)
    translation.follow(transform, place)
    return translation.fields()


def _translate_view(value: Any, place: str) -> dict[str, Any]:
    if not isinstance(value, list | tuple):
        return _translate_one(value, place)
    if len({type(each) for each in value}) == 1:
        copies = [_translate_one(each, f"{place}[{i}]") for i, each in enumerate(value)]
        if all(copy == copies[0] for copy in copies):
            return {**copies[0], "count": len(copies)}
    raise ConfigError(
        f"{place} is a list, which stands for several crops by equal transforms, but it holds no "
        "such; give different crops a name each, or put the steps of one crop in a Compose"
    )
