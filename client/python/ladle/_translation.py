"""Follows a chain of transform objects, and keeps track of what has become of the image.

Neither torch, torchvision nor timm is imported: their classes are known by package and name, and
read through their attributes.
"""

import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ladle._errors import ConfigError

Op = dict[str, Any]
Rule = Callable[[Any, "Translation"], None]
# By package and class name.
Rules = dict[tuple[str, str], Rule]

# The keys of the classes that v2's dicts of fills and types are looked up by.
PILLOW_IMAGE, TENSOR = ("PIL", "Image"), ("torch", "Tensor")
V2_IMAGE, V2_MASK = ("torchvision", "Image"), ("torchvision", "Mask")

_FLOAT_TYPES = ("float16", "bfloat16", "float32", "float64")
# A subclass with only these of its own still does what its base does.
_HARMLESS_METHODS = ("__init__", "__repr__", "__str__", "extra_repr")
# By torchvision's names and Pillow's numbers.
_FILTERS = {
    **dict.fromkeys(("nearest", "nearest-exact", 0), "nearest"),
    **dict.fromkeys(("lanczos", 1), "lanczos"),
    **dict.fromkeys(("bilinear", 2), "linear"),
    **dict.fromkeys(("bicubic", 3), "cubic"),
}


class RefusedError(Exception):
    """Why the transform at hand has no equal, and what to do. `Translation` adds the place."""


def filter_of(mode: Any) -> Any:
    """The name of a filter, or the names of a list of them."""
    if isinstance(mode, list | tuple):
        return [filter_of(each) for each in mode]
    name = _FILTERS.get(getattr(mode, "value", mode))
    if name is None:
        raise RefusedError(f"Ladle has no filter like {mode}; use bilinear, bicubic or nearest")
    return name


def floats(values: Any) -> list[float]:
    """Of a number, a sequence or a tensor."""
    values = values.tolist() if hasattr(values, "tolist") else values
    return [float(each) for each in ([values] if isinstance(values, numbers.Real) else values)]


def integers(values: Any) -> list[int]:
    return [int(each) for each in floats(values)]


def colour_of(fill: Any) -> list[int] | None:
    return None if fill is None else integers(fill)


def tidy(value: float) -> float:
    """Drops the digits that float32 does not have, so that 0.485 * 255 reads 123.675."""
    return float(f"{value:.7g}")


def without_none(**arguments: Any) -> dict[str, Any]:
    return {key: value for key, value in arguments.items() if value is not None}


def _key_of(kind: type) -> tuple[str, str]:
    return kind.__module__.partition(".")[0], kind.__name__


def entry_for(kind: tuple[str, str], value: Any) -> Any:
    """Where v2 takes a dict by the input's class, what that class gets."""
    if not isinstance(value, Mapping):
        return value
    entries = {key if isinstance(key, str) else _key_of(key): each for key, each in value.items()}
    return entries.get(kind, entries.get("others"))


class Translation:
    """The ops so far, and the form in which the next transform would get the image.

    The image starts as Pillow's, may become a uint8 tensor, and may then become floats. Ops on
    pixels are added only before that. From then on a value is `(pixel - mean) / std`, which the
    later transforms change and `fields` writes as one `normalize`, followed by the erasures and the
    mixing. A branch of a random choice is a `Translation` too, which may only add ops on pixels.
    """

    def __init__(self, rules: Rules, targets: dict[str, dict[str, Any]]) -> None:
        self._rules = rules
        #: The pipeline's `detection` and `segmentation`, if it has them.
        self.targets = targets
        self._place = ""
        self._is_branch = False
        self._ops: list[Op] = []
        self._erasures: list[dict[str, Any]] = []
        self._mixing: dict[str, Any] = {}
        self._mean = [0.0] * 3
        self._std = [1.0] * 3
        #: None while the image is Pillow's.
        self.dtype: str | None = None
        self.image_class = PILLOW_IMAGE

    def fields(self) -> dict[str, Any]:
        ops = list(self._ops)
        if set(self._mean) != {0} or set(self._std) != {1}:
            mean, std = ([tidy(value) for value in each] for each in (self._mean, self._std))
            ops.append({"normalize": {"mean": mean, "std": std}})
        ops += [{"random_erasing": erasure} for erasure in self._erasures]
        channels = {"channels": "gray"} if len(self._mean) == 1 else {}
        dtype = self.dtype or "uint8"
        return {"transforms": ops, "dtype": dtype, "layout": "chw", **channels, **self._mixing}

    def follow(self, transform: Any, place: str) -> None:
        if isinstance(transform, list | tuple):
            for i, each in enumerate(transform):
                self.follow(each, f"{place}[{i}]")
            return
        outer, self._place = self._place, place
        try:
            if self._mixing:
                raise RefusedError("it follows Mixup or CutMix, which must come last; move it")
            self._rules[self.kind_of(transform)](transform, self)
        except RefusedError as reason:
            name = getattr(transform, "__name__", type(transform).__name__)
            raise ConfigError(f"cannot translate {name} at {place}: {reason}") from None
        self._place = outer

    def follow_inner(self, transforms: Iterable[Any], attribute: str = ".transforms") -> None:
        """Follows those that the transform at hand holds."""
        self.follow(list(transforms), self._place + attribute)

    def branches(self, transforms: Iterable[Any]) -> list[list[Op]]:
        """The ops of each of those that the transform at hand applies only some of the time."""
        result = []
        for i, each in enumerate(transforms):
            branch = Translation(self._rules, self.targets)
            branch.image_class = self.image_class
            branch._is_branch, branch.dtype, branch._mean = True, self.dtype, self._mean
            branch.follow(each, f"{self._place}.transforms[{i}]")
            result.append(branch._ops)
        return result

    def kind_of(self, transform: Any) -> tuple[str, str]:
        """The key of the class whose behaviour the transform has."""
        kinds = type(transform).__mro__
        base = next((kind for kind in kinds if _key_of(kind) in self._rules), None)
        if base is None:
            inner = "pass its `.transforms` if that is all it applies, or "
            raise RefusedError(
                "Ladle has no op that is known to do the same; "
                f"{inner if hasattr(transform, 'transforms') else ''}"
                "replace it with torchvision's or timm's own transforms, or leave it out and apply "
                "it to the batches"
            )
        for owner in (transform, *(kind for kind in kinds if kind not in base.__mro__)):
            for name in vars(owner):
                # torchvision's v2 gives every subclass its base's get_params once more.
                method = None if name in _HARMLESS_METHODS else getattr(base, name, None)
                if callable(method) and getattr(owner, name) is not method:
                    raise RefusedError(
                        f"it overrides {base.__name__}.{name}, so what it does is unknown; use "
                        f"{base.__name__} itself"
                    )
        return _key_of(base)

    def add(self, name: str, **arguments: Any) -> None:
        """Adds an op on pixels that does the same to Pillow's images and to uint8 tensors."""
        if self.dtype in _FLOAT_TYPES:
            raise RefusedError(
                "it comes after the image has become floats, and Ladle's ops work on uint8 pixels; "
                "move it before ToTensor or ToDtype"
            )
        self._ops.append({name: without_none(**arguments)})

    def add_for_pillow(self, name: str, **arguments: Any) -> None:
        if self.dtype == "uint8":
            raise RefusedError(
                "with these arguments Ladle has its equal for Pillow's images only, and here it "
                "gets a tensor; move it before ToImage or PILToTensor"
            )
        self.add(name, **arguments)

    def add_flip(self, name: str, probability: float) -> None:
        """Flipping floats gives the same as flipping the pixels that they were made of."""
        if self._erasures:
            raise RefusedError("it comes after erasing; move it before that")
        self._ops.append({name: {"probability": float(probability)}})

    def need_boxes(self) -> None:
        if "detection" not in self.targets:
            raise RefusedError("it works on boxes; pass detection={}")

    def add_on_boxes(self, name: str, **arguments: Any) -> None:
        """Adds an op that changes no pixel, and so may come at any point."""
        self.need_boxes()
        self._ops.append({name: arguments})

    def set_box_format(self, name: str) -> None:
        self.need_boxes()
        self._refuse_in_branch()
        self.targets["detection"]["box_format"] = name

    def fill_of(self, fill: Any, mode: str = "constant") -> list[int] | None:
        """The colour of an op's border. Masks must get there what Ladle gives them."""
        if "segmentation" in self.targets:
            ignored = self.targets["segmentation"].get("ignore_label", 255)
            if mode != "constant":
                raise RefusedError(
                    "Ladle pads masks with ignore_label only; use padding_mode='constant'"
                )
            if (theirs := entry_for(V2_MASK, fill) or 0) != ignored:
                raise RefusedError(
                    f"it fills masks with {theirs}, and Ladle with ignore_label, {ignored}; give "
                    f"it fill={{tv_tensors.Mask: {ignored}, 'others': 0}}, or pass that value as "
                    "segmentation={'ignore_label': ...}"
                )
        return colour_of(entry_for(self.image_class, fill))

    def set_channels(self, count: int) -> None:
        """One channel is drawn as three equal ones, so only the batch's shape depends on this."""
        if count != len(self._mean):
            self._refuse_in_branch()
            if self.dtype in _FLOAT_TYPES:
                raise RefusedError("it changes the channels of floats; move it before ToTensor")
            self._mean, self._std = [0.0] * count, [1.0] * count

    def become_tensor(self, image_class: tuple[str, str] = TENSOR) -> None:
        self.image_class = image_class
        if self.dtype is None:
            self._refuse_in_branch()
            self.dtype = "uint8"

    def become_pillow(self) -> None:
        self._refuse_in_branch()
        if self.dtype in _FLOAT_TYPES:
            raise RefusedError("it turns floats back into pixels; remove it and the ToTensor")
        self.dtype, self.image_class = None, PILLOW_IMAGE

    def convert(self, dtype: Any, *, scale: bool) -> None:
        self._refuse_in_branch()
        name = str(dtype).removeprefix("torch.")
        if self.dtype is None:
            raise RefusedError("it gets a Pillow image; put ToImage or PILToTensor before it")
        if name != self.dtype and name not in _FLOAT_TYPES:
            raise RefusedError(f"Ladle cannot turn {self.dtype} into {dtype}; give one float type")
        from_pixels, self.dtype = self.dtype == "uint8", name
        if scale and from_pixels and name != "uint8":
            self.normalize(0, 255)

    def normalize(self, mean: Any, std: Any) -> None:
        self._need_floats()
        mean, std = self._per_channel(mean), self._per_channel(std)
        self._mean = [a + b * s for a, b, s in zip(self._mean, mean, self._std, strict=True)]
        self._std = [a * b for a, b in zip(self._std, std, strict=True)]
        if min(self._std) <= 0 or min(self._mean) < 0 or max(self._mean + self._std) > 255:
            raise RefusedError(
                f"for pixels from 0 to 255 that makes a mean of {self._mean} and a std of "
                f"{self._std}, and both must lie in that range; after ToTensor they lie in 0 to 1"
            )
        for erasure in self._erasures:
            if erasure["mode"] != "const":
                raise RefusedError(
                    "it would scale the noise that erasing left; move it before that"
                )
            values = zip(erasure["value"], mean, std, strict=True)
            erasure["value"] = [tidy((value - m) / s) for value, m, s in values]

    def erase(self, mode: str, value: Any = 0, **arguments: Any) -> None:
        self._need_floats()
        constant = {"value": self._per_channel(value)} if mode == "const" else {}
        self._erasures.append({"variant": "timm", **arguments, "mode": mode, **constant})

    def mix(self, num_classes: int | None, **arguments: Any) -> None:
        self._refuse_in_branch()
        op = {"mixup_and_cutmix": without_none(**arguments)}
        self._mixing = without_none(batch_transforms=[op], num_classes=num_classes)

    def _per_channel(self, values: Any) -> list[float]:
        result, channels = floats(values), len(self._mean)
        if len(result) not in (1, channels):
            raise RefusedError(f"it has {len(result)} values for {channels} channels")
        return result * (channels // len(result))

    def _need_floats(self) -> None:
        self._refuse_in_branch()
        if self.dtype not in _FLOAT_TYPES:
            raise RefusedError("it works on floats; put it after ToTensor or ToDtype")

    def _refuse_in_branch(self) -> None:
        if self._is_branch:
            raise RefusedError("it cannot be part of a RandomApply or RandomChoice; move it out")
