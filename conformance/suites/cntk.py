"""CNTK's ImageReader. It no longer installs, so these are its formulas on OpenCV."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import cv2  # type: ignore[import-not-found]
import numpy as np

from conformance.applied import DRAWS, FLAT, FLAT_SIZE
from conformance.findings import Draws, Finding, Pixels
from conformance.two_sample import Box, same_boxes, same_frequencies, same_numbers

if TYPE_CHECKING:
    from conformance.server import Server

VERSIONS = {"OpenCV": cv2.__version__}
AGAINST = "CNTK's formula on OpenCV"
FILTERS = {
    "nearest": cv2.INTER_NEAREST,
    "linear": cv2.INTER_LINEAR,
    "cubic": cv2.INTER_CUBIC,
    "lanczos": cv2.INTER_LANCZOS4,
}
_rng = np.random.default_rng(0)


def _round(value: float) -> int:
    return math.floor(value + 0.5)


def _scale(pixels: np.ndarray, side: int, mode: str, flag: int, pad_value: int = -1) -> Any:
    height, width = pixels.shape[:2]
    if mode == "fill":
        return cv2.resize(pixels, (side, side), interpolation=flag)
    if width < height if mode == "crop" else width > height:
        width, height = side, _round(height * side / width)
    else:
        width, height = _round(width * side / height), side
    scaled = cv2.resize(pixels, (width, height), interpolation=flag)
    top, left = abs(height - side) // 2, abs(width - side) // 2
    if mode == "crop":
        return scaled[top : top + side, left : left + side]
    margins = (top, side - height - top, left, side - width - left)
    border = cv2.BORDER_REPLICATE if pad_value < 0 else cv2.BORDER_CONSTANT
    return cv2.copyMakeBorder(scaled, *margins, border, value=(pad_value,) * 3)


def scaling(server: Server) -> Iterator[Finding]:
    for filter_name, flag in FILTERS.items():
        label = f"`cntk_scale`, {filter_name}, all modes"
        found = Pixels(label, AGAINST, bound=int(filter_name != "nearest"))
        for name, pixels in server.pictures().items():
            for mode, pad_value in (("fill", -1), ("crop", -1), ("pad", -1), ("pad", 7)):
                for side in (31, 224):
                    spec = {"size": side, "scale_mode": mode, "pad_value": pad_value}
                    transform = {"cntk_scale": {**spec, "interpolation": filter_name}}
                    theirs = _scale(pixels, side, mode, flag, pad_value)
                    found.add(server.images(name, [transform])[0], theirs)
        yield found


def views_and_channels(server: Server) -> Iterator[Finding]:
    views = Pixels("`multi_view10`, as BGR planes", AGAINST)
    gray = Pixels("`channels: gray`", "`cv2.cvtColor`", bound=1)
    for name, pixels in server.pictures().items():
        side = _round(min(pixels.shape[:2]) * 0.875)
        y, x = pixels.shape[0] - side, pixels.shape[1] - side
        bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
        corners = ((0, 0), (0, x), (y, 0), (y, x), (y // 2, x // 2))
        five = [bgr[top : top + side, left : left + side] for top, left in corners]
        ten = np.stack([*five, *(cv2.flip(view, 1) for view in five)]).transpose(0, 3, 1, 2)
        crop = {"cntk_crop": {"crop_type": "multi_view10", "side_ratio": 0.875}}
        views.add(server.images(name, [crop], 10, channels="bgr", layout="chw"), ten)
        ours = server.images(name, [], channels="gray")[0, ..., 0]
        gray.add(ours, cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
    yield from (views, gray)


def colour(server: Server) -> Iterator[Finding]:
    found = Pixels("`cntk_color`", f"{AGAINST}, unrounded", bound=2)
    radii = {"brightness_radius": 0.3, "contrast_radius": 0.4, "saturation_radius": 0.5}
    transforms = [{"cntk_color": radii}]
    for name, pixels in server.pictures().items():
        told = server.explain(name, transforms, 12)
        for ours, (op,) in zip(server.images(name, transforms, 12), told, strict=True):
            gain, lift, _, saturation = op.numbers
            lit = np.clip(pixels * gain + lift * pixels.mean(), 0, 255).astype(np.float32)
            hsv = cv2.cvtColor(lit, cv2.COLOR_RGB2HSV)
            hsv[..., 1] = np.minimum(1, hsv[..., 1] * saturation)
            found.add(ours, cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))
    yield found
    drawn = np.array([row[0].numbers for row in server.explain(FLAT, transforms, DRAWS)])
    offsets = (drawn[:, 1], drawn[:, 0] - 1, drawn[:, 3] - 1)
    p_values = {
        field.removesuffix("_radius"): same_numbers(ours, _rng.uniform(-radius, radius, DRAWS))
        for (field, radius), ours in zip(radii.items(), offsets, strict=True)
    }
    yield Draws("`cntk_color`", "CNTK's formula", DRAWS, p_values)


def _xml(**nodes: Any) -> str:
    storage = cv2.FileStorage(".xml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for name, value in nodes.items():
        storage.write(name, value)
    return str(storage.releaseAndGetString())


def assets(server: Server) -> Iterator[Finding]:
    values = np.array([[55.46, 4.79, 1.15]], np.float32)
    vectors = np.array([[-0.57, 0.72, 0.4], [-0.58, 0, -0.81], [-0.58, -0.69, 0.42]], np.float32)
    wide = server.pictures()["wide"]
    mean = _rng.uniform(0, 255, wide.shape).astype(np.float32)
    shape = dict(zip(("Row", "Col", "Channel"), wide.shape, strict=True))
    mean_file = _xml(**shape, MeanImg=mean.reshape(1, -1))
    server.restart_with({"mean": mean_file, "pca": _xml(EigVal=values, EigVec=vectors)})

    found = Pixels("`subtract_mean`", AGAINST)
    subtract = [{"subtract_mean": {"asset": "mean"}}]
    ours = server.images("wide", subtract, dtype="float32", channels="bgr")[0]
    found.add(ours, cv2.subtract(wide[..., ::-1].astype(np.float32), mean))
    yield found

    found = Pixels("`pca_lighting`", f"{AGAINST}, unrounded", bound=0.501)
    lighting = [{"pca_lighting": {"asset": "pca", "std": 0.3}}]
    for name, pixels in server.pictures().items():
        told = server.explain(name, lighting, 4)
        for ours, (op,) in zip(server.images(name, lighting, 4), told, strict=True):
            found.add(ours, np.clip(pixels + np.array(op.numbers), 0, 255))
    yield found
    shifts = np.array([row[0].numbers for row in server.explain(FLAT, lighting, DRAWS)])
    along_axes = np.linalg.solve(vectors, shifts.T)
    p_values = {
        f"axis {axis}": same_numbers(along_axes[axis], _rng.normal(0, 0.3, DRAWS) * value)
        for axis, value in enumerate(values[0])
    }
    yield Draws("`pca_lighting`", "CNTK's formula", DRAWS, p_values)


def _crop(field: str, ratios: tuple[float, float], aspects: tuple[float, float]) -> Box:
    full_height, full_width = FLAT_SIZE
    for _ in range(10):
        ratio, aspect = _rng.uniform(*ratios), _rng.uniform(*aspects)
        area_side = math.sqrt(full_height * full_width * ratio)
        side = _round(min(FLAT_SIZE) * ratio if field == "side_ratio" else area_side)
        sides = [int(math.sqrt(side**2 * aspect)), int(math.sqrt(side**2 / aspect))]
        height, width = _rng.permutation(sides)
        if height <= full_height and width <= full_width:
            top, left = _rng.integers([full_height - height + 1, full_width - width + 1])
            return (height, width, top, left)
    return (*FLAT_SIZE, 0, 0)


def crops(server: Server) -> Iterator[Finding]:
    for crop_type, field in (("random_side", "side_ratio"), ("random_area", "area_ratio")):
        ratios, aspects = (0.3, 0.9), (0.6, 1.0)
        spec = {"crop_type": crop_type, field: ratios, "aspect_ratio": aspects}
        transforms: list[Any] = [
            {"cntk_crop": {**spec, "jitter_type": "uni_ratio"}},
            {"resize": {"size": 4}},
        ]
        ours = [row[0] for row in server.explain(FLAT, transforms, DRAWS)]
        theirs = [_crop(field, ratios, aspects) for _ in ours]
        flips = ["mirror" in op.arguments for op in ours], (_rng.random(DRAWS) < 0.5).tolist()
        p_values = {**same_boxes([op.box for op in ours], theirs), "flip": same_frequencies(*flips)}
        yield Draws(f"`cntk_crop`, `{crop_type}`", "CNTK's formula", DRAWS, p_values)


CHECKS = (scaling, views_and_channels, colour, assets, crops)
