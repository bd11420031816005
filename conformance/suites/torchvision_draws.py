"""torchvision's ImageNet policy table and random choices."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from unittest import mock

import torch  # type: ignore[import-not-found]
from torchvision.transforms import v2  # type: ignore[import-not-found]

from conformance.applied import DRAWS, FLAT, FLAT_SIZE, Applied
from conformance.findings import Agreement, Draws, Finding
from conformance.policy_tables import draws_alike
from conformance.suites.torchvision_pixels import AGAINST, VERSIONS
from conformance.two_sample import same_boxes, same_frequencies, same_numbers

if TYPE_CHECKING:
    from conformance.server import Server

__all__ = ["CHECKS", "VERSIONS"]

torch.manual_seed(0)
_IMAGE = torch.zeros((3, *FLAT_SIZE), dtype=torch.uint8)
_ENHANCERS = ("Brightness", "Color", "Contrast", "Sharpness")


def _parameters(transform: Any) -> list[Any]:
    return [transform.make_params([_IMAGE]) for _ in range(DRAWS)]


def policy_table(server: Server) -> Iterator[Finding]:
    table = [[(op, p, level or 0) for op, p, level in row] for row in v2.AutoAugment()._policies]
    agrees = {"ImageNet": draws_alike(server, "pillow_auto_augment", {}, table)}
    yield Agreement("`pillow_auto_augment` table", "torchvision's ImageNet table", agrees)


def crops(server: Server) -> Iterator[Finding]:
    cases = {
        f"`random_resized_crop`, scale from {scale[0]}": (
            {"random_resized_crop": {"size": 8, "scale": scale}},
            v2.RandomResizedCrop(8, scale),
        )
        # The second mostly misses ten times.
        for scale in ((0.08, 1), (0.8, 1))
    }
    cases["`random_crop`"] = ({"random_crop": {"size": 32}}, v2.RandomCrop(32))
    for label, (transform, original) in cases.items():
        ours = [row[0].box for row in server.explain(FLAT, [transform], DRAWS)]
        theirs = [
            [p[key] for key in ("height", "width", "top", "left")] for p in _parameters(original)
        ]
        yield Draws(label, AGAINST, DRAWS, same_boxes(ours, theirs))


def policies(server: Server) -> Iterator[Finding]:
    def as_torchvision(op: Applied) -> tuple[str, float]:
        number = op.numbers[0] if op.numbers else 0
        number -= op.name in _ENHANCERS
        return op.name, number / 255 if op.name == "Solarize" else number

    def changes_pixels(op: str, magnitude: float) -> bool:
        moves = op.startswith(("Shear", "Translate", "Rotate"))
        return op != "Identity" and not (moves and magnitude == 0)

    for name, policy in {
        "torchvision_rand_augment": v2.RandAugment(),
        "trivial_augment_wide": v2.TrivialAugmentWide(),
    }.items():
        ours = [as_torchvision(op) for row in server.explain(FLAT, [name], DRAWS) for op in row]
        with mock.patch.object(policy, "_apply_image_or_video_transform") as apply:
            apply.return_value = _IMAGE
            for _ in range(DRAWS):
                policy(_IMAGE)
        drawn = (call.args[1:3] for call in apply.call_args_list)
        whole = [(op, int(m) if op.startswith("Translate") else m) for op, m in drawn]
        theirs = [step for step in whole if changes_pixels(*step)]
        ops = sorted({op for op, _ in theirs})
        magnitudes = min(
            same_numbers(*([m for each, m in side if each == op] for side in (ours, theirs)))
            for op in ops
        )
        p_values = {
            "ops": same_frequencies(*([op for op, _ in side] for side in (ours, theirs))),
            "magnitudes": min(1, magnitudes * len(ops)),
        }
        yield Draws(f"`{name}`", AGAINST, DRAWS, p_values)


def jitter(server: Server) -> Iterator[Finding]:
    fields = {"brightness": 0.4, "contrast": 1.5, "saturation": (0.2, 0.9), "hue": 0.1}
    names = ["Brightness", "Contrast", "Color", "Hue"]
    ours = server.explain(FLAT, [{"torchvision_color_jitter": fields}], DRAWS)
    theirs = _parameters(v2.ColorJitter(**fields))
    p_values = {
        field: same_numbers(
            [op.numbers[0] for row in ours for op in row if op.name == name],
            [drawn[f"{field}_factor"] for drawn in theirs],
        )
        for field, name in zip(fields, names, strict=True)
    }
    p_values["order"] = same_frequencies(
        [tuple(names.index(op.name) for op in row) for row in ours],
        [tuple(drawn["fn_idx"].tolist()) for drawn in theirs],
    )
    yield Draws("`torchvision_color_jitter`", AGAINST, DRAWS, p_values)


def blur(server: Server) -> Iterator[Finding]:
    ours = server.explain(FLAT, [{"gaussian_blur": {"kernel_size": 3}}], DRAWS)
    theirs = [drawn["sigma"][0] for drawn in _parameters(v2.GaussianBlur(3))]
    p = same_numbers([row[0].numbers[-1] for row in ours], theirs)
    yield Draws("`gaussian_blur`", AGAINST, DRAWS, {"sigma": p})


CHECKS = (policy_table, crops, policies, jitter, blur)
