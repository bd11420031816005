"""torchvision's ops at every level, on Pillow images unless the table says tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import PIL
import torch  # type: ignore[import-not-found]
import torchvision  # type: ignore[import-not-found]
from PIL import Image
from torchvision.transforms import InterpolationMode, v2  # type: ignore[import-not-found]

from conformance.applied import Transform
from conformance.findings import Finding, Pixels

if TYPE_CHECKING:
    from conformance.server import Server

F = v2.functional
VERSIONS = {"torchvision": torchvision.__version__, "Pillow": PIL.__version__}
AGAINST = "torchvision"
ON_TENSORS = "torchvision on tensors"
BINS = 31
FILTERS = {
    "nearest": InterpolationMode.NEAREST,
    "linear": InterpolationMode.BILINEAR,
    "cubic": InterpolationMode.BICUBIC,
    "lanczos": InterpolationMode.LANCZOS,
}
SIZES = ((224, 224), (31, 45), (160, 19), (23, 301))

Original = Callable[[Image.Image], Any]


def _compare(server: Server, found: Pixels, cases: Sequence[tuple[Transform, Original]]) -> Pixels:
    for name, pixels in server.pictures().items():
        for transform, original in cases:
            found.add(server.images(name, [transform])[0], original(Image.fromarray(pixels)))
    return found


def _with(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Original:
    return lambda image: function(image, *arguments, **keywords)


def _on_tensor(original: Original) -> Original:
    return lambda image: original(F.pil_to_tensor(image)).permute(1, 2, 0).numpy()


def _originals(policy: Any, image: Image.Image, op: str, level: int) -> list[np.ndarray]:
    """In each direction that the op has."""
    magnitudes_of, signed = policy._AUGMENTATION_SPACE[op]
    magnitudes = magnitudes_of(BINS, image.height, image.width)
    magnitude = 0.0 if magnitudes is None else float(magnitudes[level])
    apply = policy._apply_image_or_video_transform
    return [
        np.asarray(apply(image, op, sign * magnitude, policy.interpolation, policy._fill))
        for sign in ((1, -1) if signed else (1,))
    ]


def policy_ops(server: Server) -> Iterator[Finding]:
    policies = {"torchvision": v2.RandAugment(), "trivial_augment_wide": v2.TrivialAugmentWide()}
    for op, (magnitudes_of, _) in v2.RandAugment._AUGMENTATION_SPACE.items():
        found = Pixels(op, "torchvision's RandAugment and TrivialAugmentWide")
        levels = range(1 if magnitudes_of(BINS, 1, 1) is None else BINS)
        for name, pixels in server.pictures().items():
            for family, policy in policies.items():
                for level in levels:
                    alone = {"policy_op": {"family": family, "op": op, "level": level}}
                    theirs = _originals(policy, Image.fromarray(pixels), op, level)
                    found.add_sets(server.outcomes(name, alone), theirs)
        yield found


def interpolating_policy(server: Server) -> Iterator[Finding]:
    for filter_name in ("linear", "cubic"):
        found = Pixels(f"`torchvision_rand_augment`, {filter_name}", AGAINST, bound=1)
        policy = v2.RandAugment(interpolation=FILTERS[filter_name], fill=[9, 99, 199])
        for name, pixels in server.pictures().items():
            for level in (9, 30):
                spec = {"num_ops": 1, "magnitude": level, "interpolation": filter_name}
                transforms = [{"torchvision_rand_augment": {**spec, "fill": [9, 99, 199]}}]
                told = server.explain(name, transforms, 40)
                for ours, ops in zip(server.images(name, transforms, 40), told, strict=True):
                    op = ops[0].name if ops else "Identity"
                    theirs = _originals(policy, Image.fromarray(pixels), op, level)
                    found.add(ours, min(theirs, key=lambda t: np.count_nonzero(t != ours)))
        yield found


def plain_ops(server: Server) -> Iterator[Finding]:
    factors = (0, 0.3, 1, 1.7, 4)
    modes = ("constant", "edge", "reflect", "symmetric")
    always = {"probability": 1}
    cases: dict[str, list[tuple[Transform, Original]]] = {
        "`brightness`, `contrast`, `color`, `sharpness`": [
            ({op: {"factor": factor}}, _with(function, factor))
            for op, function in {
                "brightness": F.adjust_brightness,
                "contrast": F.adjust_contrast,
                "color": F.adjust_saturation,
                "sharpness": F.adjust_sharpness,
            }.items()
            for factor in factors
        ],
        "`invert`, `equalize`, `autocontrast`": [
            (op, getattr(F, op)) for op in ("invert", "equalize", "autocontrast")
        ],
        "`posterize`, `solarize`": [
            *(({"posterize": {"bits": b}}, _with(F.posterize, b)) for b in range(1, 9)),
            *(({"solarize": {"threshold": t}}, _with(F.solarize, t)) for t in (0, 77.5, 128, 255)),
        ],
        "`random_flip`, `random_vertical_flip`, `random_grayscale`": [
            ({"random_flip": always}, F.horizontal_flip),
            ({"random_vertical_flip": always}, F.vertical_flip),
            ({"random_grayscale": always}, v2.RandomGrayscale(1)),
        ],
        "`center_crop`, `pad`": [
            *(({"center_crop": {"size": s}}, v2.CenterCrop(s)) for s in (20, 21, 22, (35, 8))),
            *(
                ({"pad": {"padding": p, "padding_mode": m, "fill": 7}}, v2.Pad(p, 7, m))
                for p in (3, (2, 5), (1, 2, 3, 4))
                for m in modes
            ),
        ],
    }
    for label, each in cases.items():
        yield _compare(server, Pixels(label, AGAINST), each)


def hue_and_blur(server: Server) -> Iterator[Finding]:
    hues: list[tuple[Transform, Original]] = [
        ({"torchvision_color_jitter": {"hue": [turns, turns]}}, _with(F.adjust_hue, turns))
        for turns in np.linspace(-0.5, 0.5, 11).tolist()
    ]
    on_tensors = [(transform, _on_tensor(original)) for transform, original in hues]
    yield _compare(server, Pixels("Hue", ON_TENSORS, bound=1), on_tensors)
    yield _compare(server, Pixels("Hue", "torchvision on Pillow's 8-bit HSV", bound=None), hues)
    blurs: list[tuple[Transform, Original]] = [
        ({"gaussian_blur": {"kernel_size": k, "sigma": s}}, _on_tensor(v2.GaussianBlur(k, s)))
        for k in (3, 9, 23)
        for s in (0.1, 0.7, 2)
    ]
    yield _compare(server, Pixels("`gaussian_blur`", ON_TENSORS, bound=1), blurs)


def _width_first(image: Image.Image, size: Sequence[int], mode: Any) -> Any:
    """Pillow's order before 13.0, which shrinks the height first if that is much the larger cut."""
    return F.resize(F.resize(image, (image.height, size[1]), mode), size, mode)


def resizing(server: Server) -> Iterator[Finding]:
    for name, mode in FILTERS.items():
        overshoots = name in ("cubic", "lanczos")
        variants = [(AGAINST, F.resize, None if overshoots else int(name != "nearest"))]
        if overshoots:
            variants.append(("torchvision, width first as before Pillow 13", _width_first, 1))
        for against, resize, bound in variants:
            cases: list[tuple[Transform, Original]] = [
                ({"resize": {"size": size, "interpolation": name}}, _with(resize, size, mode))
                for size in SIZES
            ]
            yield _compare(server, Pixels(f"`resize`, {name}", against, bound), cases)
    cases = [({"resize": {"shorter_side": side}}, v2.Resize(side)) for side in (29, 256)]
    yield _compare(server, Pixels("`resize`, `shorter_side`", AGAINST, bound=1), cases)


torch.set_num_threads(1)
CHECKS = (policy_ops, interpolating_policy, plain_ops, hue_and_blur, resizing)
