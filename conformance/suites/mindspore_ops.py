"""MindSpore's ops on fields, its padding, its combinators and its parameter rules."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import mindspore  # type: ignore[import-not-found]
import numpy as np
from mindspore.dataset import (  # type: ignore[import-not-found]
    NumpySlicesDataset,
    transforms,
    vision,
)

from conformance.applied import DRAWS, FLAT, FLAT_CLASSES, FLAT_SIZE, Transform
from conformance.findings import Agreement, Draws, Finding, Pixels
from conformance.two_sample import same_frequencies

if TYPE_CHECKING:
    from conformance.server import Server

VERSIONS = {"MindSpore": mindspore.__version__}
AGAINST = "MindSpore"
NUMBER_TYPES = ["bool", "float16", "float32", "float64"]
NUMBER_TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NAN = float("nan")

mindspore.dataset.config.set_seed(1)
mindspore.dataset.config.set_num_parallel_workers(1)


def _mapped(rows: np.ndarray, op: Any, outputs: Sequence[str] = ("x",)) -> list[list[np.ndarray]]:
    """Each row's outputs, from a MindSpore pipeline."""
    data = NumpySlicesDataset({"x": rows}, shuffle=False).map(op, "x", list(outputs))
    return list(data.create_tuple_iterator(num_epochs=1, output_numpy=True))


def _identical(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return ours.dtype == theirs.dtype and np.array_equal(ours, theirs)


def _cast(field: str, dtype: str) -> Transform:
    return {"type_cast": {"field": field, "dtype": dtype}}


def field_ops(server: Server) -> Iterator[Finding]:
    def batch(*ops: Transform, dataset: str = FLAT, rows: int = 30) -> dict[str, np.ndarray]:
        # Gives fractions, negative values and values beyond eight bits.
        spread = [{"normalize": {"mean": [100] * 3, "std": [0.3, 0.3, 2]}}]
        fields = {"dtype": "float32", "num_classes": FLAT_CLASSES, "batch_transforms": ops}
        return server.batches(dataset, spread, rows, 1, **fields)[0]

    plain = batch()
    agrees = {}
    for dtype in (name for name in NUMBER_TYPES if "int" in name):
        theirs = _mapped(plain["label"].astype(dtype), transforms.OneHot(FLAT_CLASSES))
        ours = batch(_cast("label", dtype), "one_hot")
        agrees[dtype] = _identical(ours["label"], np.stack([row[0] for row in theirs]))
    yield Agreement("`one_hot`", AGAINST, agrees)

    agrees = {}
    for source in NUMBER_TYPES:
        values = batch(_cast("image", source), dataset="wide", rows=1)["image"]
        for target in NUMBER_TYPES:
            ours = batch(_cast("image", source), _cast("image", target), dataset="wide", rows=1)
            theirs = transforms.TypeCast(np.dtype(target))(values)
            # C++ leaves it undefined what a float becomes in an integer type that cannot hold it.
            defined = np.full(values.shape, True)
            if "float" in source and "int" in target:
                defined = (values > np.iinfo(target).min - 1.0) & (values < np.iinfo(target).max)
            agrees[f"{source} to {target}"] = _identical(
                ours["image"][defined], np.asarray(theirs)[defined]
            )
    yield Agreement("`type_cast`", AGAINST, agrees)

    agrees = {}
    for field in ("label", "image"):
        ours = batch({"duplicate": {"field": field, "to": "copy"}})
        (pair,) = _mapped(plain[field][None], transforms.Duplicate(), ("x", "copy"))
        agrees[f"duplicate {field}"] = all(map(_identical, (ours[field], ours["copy"]), pair))
        ours = batch({"unique": {"field": field}})
        names = [f"{field}_unique{suffix}" for suffix in ("", "_index", "_counts")]
        (triple,) = _mapped(plain[field].reshape(1, 30, -1), transforms.Unique(), names)
        agrees[f"unique {field}"] = all(map(_identical, (ours[name] for name in names), triple))
    yield Agreement("`duplicate`, `unique`", AGAINST, agrees)


def padding(server: Server) -> Iterator[Finding]:
    found = Pixels("`pad`, all modes", AGAINST)
    for name, pixels in server.pictures().items():
        for mode in ("constant", "edge", "reflect", "symmetric"):
            for sides in (3, (2, 5), (1, 2, 3, 4), 60):
                spec = {"padding": sides, "padding_mode": mode, "fill": (1, 2, 3)}
                pad = vision.Pad(sides, (1, 2, 3), vision.Border[mode.upper()])
                found.add(server.images(name, [{"pad": spec}])[0], pad(pixels))
    yield found


def combinators(server: Server) -> Iterator[Finding]:
    """The ops do not commute, so each result stands for one sequence of them."""
    small = {"center_crop": {"size": 6}}
    shift = {"pad": {"padding": (1, 0, 0, 0)}}
    flip, upside_down = ({op: {"probability": 1}} for op in ("random_flip", "random_vertical_flip"))
    inner = {"random_apply": {"transforms": [flip, shift, "invert", small], "probability": 0.3}}
    choice = {"random_choice": [{"compose": [shift, small, inner]}, upside_down, "invert"]}
    their_shift, their_small = vision.Pad((1, 0, 0, 0)), vision.CenterCrop(6)
    their_inner = transforms.RandomApply(
        [vision.HorizontalFlip(), their_shift, vision.Invert(), their_small], 0.3
    )
    their_compose = transforms.Compose([their_shift, their_small, their_inner])
    their_choice = transforms.RandomChoice([their_compose, vision.VerticalFlip(), vision.Invert()])

    ours = [row.tobytes() for row in server.images("noise", [small, choice], DRAWS)]
    inputs = server.images("noise", [small], DRAWS)
    theirs = [row[0].tobytes() for row in _mapped(inputs, their_choice)]
    label = "`compose`, `random_apply` and `random_choice`, nested"
    yield Agreement(label, AGAINST, {"the set of results": set(ours) == set(theirs)})
    yield Draws(label, AGAINST, DRAWS, {"results": same_frequencies(ours, theirs)})


def _mindspore_accepts(make: Callable[[Any], Any], value: Any, row: np.ndarray) -> bool:
    try:
        _mapped(row[None], make(value))
    except (ValueError, TypeError, RuntimeError):
        return False
    return True


def parameters(server: Server) -> Iterator[Finding]:
    invert, ones = [vision.Invert()], [1.0] * 3
    crop, jitter = "random_resized_crop", "torchvision_color_jitter"
    # For each parameter: our op's name and other fields, MindSpore's op, and the values to try.
    rules: dict[str, tuple[str, dict[str, Any], Callable[[Any], Any], list[Any]]] = {
        "transforms": ("random_choice", {}, transforms.RandomChoice, [[]]),
        "probability": (
            "random_apply",
            {"transforms": ["invert"]},
            lambda v: transforms.RandomApply(invert, v),
            [-0.1, 0.0, 1.0, 1.1, NAN],
        ),
        "padding": ("pad", {}, vision.Pad, [-1, 0, (1, 2), (1, 2, 3), (1, 2, 3, 4), 2**31]),
        "fill": (
            "pad",
            {"padding": 1},
            lambda v: vision.Pad(1, v),
            [-1, 0, 255, 256, (1, 2), (1, 2, 3)],
        ),
        "size": ("resize", {}, vision.Resize, [0, -1, 1, (3, 4), (3, 0), (3, 4, 5), 2**31]),
        "scale": (
            crop,
            {"size": 8},
            lambda v: vision.RandomResizedCrop(8, scale=v),
            [(0, 1), (0, 0), (-0.1, 1), (0.6, 0.5), (0.5, 2), (0.5,), (0.1, 0.2, 0.3)],
        ),
        "ratio": (
            crop,
            {"size": 8},
            lambda v: vision.RandomResizedCrop(8, ratio=v),
            [(0, 1), (1, 1), (2, 1), (0.5, 2), (1,)],
        ),
        "brightness": (
            jitter,
            {},
            lambda v: vision.RandomColorAdjust(brightness=v),
            [-0.1, 0, 2, (0, 3), (2, 1), (-1, 1), (1, 2, 3)],
        ),
        "hue": (
            jitter,
            {},
            lambda v: vision.RandomColorAdjust(hue=v),
            [-0.1, 0.5, 0.6, (-0.5, 0.5), (-0.6, 0), (0.2, 0.1)],
        ),
        "mean": (
            "normalize",
            {"std": ones},
            lambda v: vision.Normalize(v, ones),
            [[0] * 3, [255] * 3, [256] * 3, [-1] * 3, [1, 2], [NAN] * 3],
        ),
        "std": (
            "normalize",
            {"mean": ones},
            lambda v: vision.Normalize(ones, v),
            [[0] * 3, [255] * 3, [256] * 3, [1, 2], [0.2] * 3],
        ),
    }
    image = np.zeros((*FLAT_SIZE, 3), np.uint8)
    agrees = {}
    for field, (op, others, make, values) in rules.items():
        for value in values:
            ours = server.accepts([{op: {**others, field: value}}], dtype="float32")
            agrees[f"`{field}: {value}`"] = ours == _mindspore_accepts(make, value, image)
    for classes in (-1, 0, 1, 2):
        ours = server.accepts([], batch_transforms=[{"one_hot": {"num_classes": classes}}])
        theirs = _mindspore_accepts(transforms.OneHot, classes, np.arange(2))
        agrees[f"`num_classes: {classes}`"] = ours == theirs
    deliberate = ["`probability: nan`", "`mean: [nan, nan, nan]`", "`std: [0.2, 0.2, 0.2]`"]
    yield Agreement("Parameters accepted or refused", AGAINST, agrees, deliberate)


CHECKS = (field_ops, padding, combinators, parameters)
