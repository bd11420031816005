"""Model Garden's policy tables and random choices."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any
from unittest import mock

import numpy as np
import tensorflow as tf

from conformance.applied import DRAWS, FLAT, FLAT_CLASSES, FLAT_SIZE
from conformance.findings import Agreement, Draws, Finding, Pixels
from conformance.policy_tables import draws_alike
from conformance.suites.model_garden_pixels import AGAINST, VERSIONS, augment, preprocess
from conformance.two_sample import Box, box_around, same_boxes, same_frequencies, same_numbers

if TYPE_CHECKING:
    from conformance.server import Server

__all__ = ["CHECKS", "VERSIONS"]

tf.random.set_seed(0)
_BLACK = tf.zeros((*FLAT_SIZE, 3), tf.uint8)


def _repeat(function: Callable[[], Any], times: int = DRAWS) -> list[Any]:
    """Draws in a tf.data pipeline, as the library does."""
    return list(tf.data.Dataset.range(times).map(lambda _: function()).as_numpy_iterator())


def policy_tables(server: Server) -> Iterator[Finding]:
    policy = augment.AutoAugment()
    agrees = {
        name: draws_alike(
            server,
            "auto_augment",
            {"augmentation_name": name},
            table,
            cutout_const=10,
            translate_const=20,
        )
        for name, table in policy.available_policies.items()
        if not name.startswith("detection")
    }
    constants = {"cutout_const": policy.cutout_const, "translate_const": policy.translate_const}
    large = {"resize": {"size": 224}}
    for name in ("test", "vit"):
        default, stated = (
            server.explain(FLAT, [large, {"auto_augment": {"augmentation_name": name, **c}}], 20)
            for c in ({}, constants)
        )
        agrees[f"constants in {name}"] = default == stated
    yield Agreement("`auto_augment` tables and constants", AGAINST, agrees)


def op_frequencies(server: Server) -> Iterator[Finding]:
    """Each of the library's ops is replaced by one that appends its number to the "image"."""
    names = list(augment.NAME_TO_FUNC)

    def recorder(number: int) -> Callable[..., Any]:
        return lambda image, *_: tf.concat([image, [number]], 0)

    recorders = {name: recorder(number) for number, name in enumerate(names)}
    policies: dict[str, tuple[Any, dict[str, Any]]] = {
        "rand_augment": (augment.RandAugment, {"cutout_const": 9}),
        "rand_augment, prob_to_apply": (
            augment.RandAugment,
            {"cutout_const": 9, "prob_to_apply": 0.4, "exclude_ops": ["Invert"]},
        ),
        # Ladle does not tell of a step at level 0, and this table has none that moves pixels.
        "auto_augment": (augment.AutoAugment, {"augmentation_name": "reduced_imagenet"}),
    }
    for label, (policy, fields) in policies.items():
        told = server.explain(FLAT, [{label.split(",")[0]: fields}], DRAWS)
        with mock.patch.dict(augment.NAME_TO_FUNC, recorders):
            distort = policy(**fields).distort
            theirs = _repeat(lambda: distort(tf.zeros([0], tf.uint8)))  # noqa: B023
        p_values = {
            "ops": same_frequencies(
                [op.name for row in told for op in row], [names[i] for row in theirs for i in row]
            ),
            "ops a row": same_frequencies([len(row) for row in told], [len(row) for row in theirs]),
        }
        yield Draws(f"`{label}`", AGAINST, DRAWS, p_values)


def crop(server: Server) -> Iterator[Finding]:
    ruler = np.dstack([*np.indices(FLAT_SIZE), np.zeros(FLAT_SIZE)]).astype(np.uint8)
    for scale in ((0.08, 1.0), (0.6, 1.0)):
        spec = {"size": 8, "variant": "model_garden", "scale": scale}
        ours = [row[0].box for row in server.explain(FLAT, [{"random_resized_crop": spec}], DRAWS)]
        crops = _repeat(lambda: preprocess.random_crop_image(ruler, area_range=scale))  # noqa: B023
        # The classification parser replaces a crop of the whole image.
        crops = [preprocess.center_crop_image(c) if c.shape == ruler.shape else c for c in crops]
        theirs = [(*c.shape[:2], int(c[0, 0, 0]), int(c[0, 0, 1])) for c in crops]
        label = f"`random_resized_crop`, `model_garden`, scale from {scale[0]}"
        yield Draws(label, AGAINST, DRAWS, same_boxes(ours, theirs))


def cutout(server: Server) -> Iterator[Finding]:
    spec = {"family": "model_garden", "op": "Cutout", "level": 10, "cutout_const": 12}
    ours = [row[0].box for row in server.explain(FLAT, [{"policy_op": spec}], DRAWS)]
    theirs = [box_around(image.any(2)) for image in _repeat(lambda: augment.cutout(_BLACK, 12, 1))]
    yield Draws("Cutout", AGAINST, DRAWS, same_boxes(ours, theirs))


def jitter(server: Server) -> Iterator[Finding]:
    names = ("Brightness", "Contrast", "Color")
    ours = server.explain(FLAT, [{"color_jitter": {"strength": 1.2}}], DRAWS)
    factors: list[Any] = []

    def record(image: Any, factor: Any) -> Any:
        factors.append(factor)
        return image

    def draw() -> Any:
        preprocess.color_jitter(_BLACK, 1.2, 1.2, 1.2)
        return tf.stack(factors[-3:])

    with (
        mock.patch.multiple(augment, brightness=record, contrast=record),
        mock.patch.object(preprocess, "_saturation", record),
    ):
        theirs = np.array(_repeat(draw))
    p_values = {
        name.lower(): same_numbers([row[i].numbers[0] for row in ours], theirs[:, i])
        for i, name in enumerate(names)
    }
    yield Draws("`color_jitter`", AGAINST, DRAWS, p_values)


def erasing(server: Server) -> Iterator[Finding]:
    def erased() -> list[np.ndarray]:
        eraser = augment.RandomErasing()
        return _repeat(lambda: eraser.distort(tf.cast(_BLACK, tf.float32)), 2 * DRAWS)

    def compare(theirs: list[np.ndarray]) -> dict[str, float]:
        boxes = [[box_around(i.any(2)) for i in side if i.any()] for side in (ours, theirs)]
        noise = [np.concatenate([i[i != 0][:8] for i in side]) for side in (ours, theirs)]
        chance = same_frequencies(*([bool(i.any()) for i in side] for side in (ours, theirs)))
        return {"chance": chance, **same_boxes(*boxes), "noise": same_numbers(*noise)}

    def from_corner(image: Any, x: Any, y: Any, half_x: Any, half_y: Any, replace: None) -> Any:
        return fill(image, x + half_x, y + half_y, half_x, half_y, replace)

    black = {"brightness": {"factor": 0}}
    ours = list(server.images(FLAT, [black, "random_erasing"], 2 * DRAWS, dtype="float32"))
    yield Draws("`random_erasing`", AGAINST, 2 * DRAWS, compare(erased()), deliberate=True)
    fill = augment._fill_rectangle
    with mock.patch.object(augment, "_fill_rectangle", from_corner):
        against = "Model Garden, its offset taken as the corner"
        yield Draws("`random_erasing`", against, 2 * DRAWS, compare(erased()))


def _mixed(server: Server, rows: int, steps: int, side: int, **fields: Any) -> list[Any]:
    """Our images and labels, then the library's, each as [rows * steps, ...]."""
    plain = {"dtype": "float32", "num_classes": FLAT_CLASSES}
    resize = [{"resize": {"size": side}}]
    ours = server.batches(
        FLAT, resize, rows, steps, batch_transforms=[{"mixup_and_cutmix": fields}], **plain
    )
    (batch,) = server.batches(FLAT, resize, rows, 1, **plain)
    mixer = augment.MixupAndCutmix(FLAT_CLASSES, **fields)
    theirs = _repeat(lambda: mixer(tf.constant(batch["image"]), batch["label"]), steps)
    return [
        *(np.concatenate([b[field] for b in ours]) for field in ("image", "label")),
        *(np.concatenate(part) for part in zip(*theirs, strict=True)),
    ]


def mixing(server: Server) -> Iterator[Finding]:
    rows, steps = FLAT_CLASSES, DRAWS // FLAT_CLASSES
    classes = np.arange(DRAWS) % rows

    def weights(labels: np.ndarray) -> np.ndarray:
        return np.asarray(labels[np.arange(DRAWS), classes])

    def pasted(images: np.ndarray) -> np.ndarray:
        return np.asarray(images[..., 0] != 10 * classes[:, None, None])

    for alpha in (0.2, 0.8, 4):
        _, ours, _, theirs = _mixed(server, rows, steps, 4, mixup_alpha=alpha, cutmix_alpha=0)
        p = same_numbers(weights(ours), weights(theirs))
        yield Draws(f"Mixup, alpha {alpha}", AGAINST, DRAWS, {"weight": p})

    cutmix = {"mixup_alpha": 0, "label_smoothing": 0}
    images, labels, their_images, their_labels = _mixed(server, rows, steps, 32, **cutmix)
    boxes: list[list[Box]] = [[box_around(m) for m in pasted(i)] for i in (images, their_images)]
    yield Draws("CutMix, patch", AGAINST, DRAWS, same_boxes(*boxes))
    p = same_numbers(weights(labels), weights(their_labels))
    yield Draws("CutMix, label", AGAINST, DRAWS, {"weight": p}, deliberate=True)
    p = same_numbers(weights(labels), 1 - pasted(their_images).mean((1, 2)))
    yield Draws("CutMix, label", "the area that Model Garden pastes", DRAWS, {"weight": p})

    _, labels, _, their_labels = _mixed(server, rows, 1, 4, prob=0)
    smoothing = Pixels("Label smoothing", AGAINST, bound=1e-6)
    smoothing.add(labels, their_labels)
    yield smoothing


def mixing_method(server: Server) -> Iterator[Finding]:
    def methods(images: np.ndarray) -> list[str]:
        batches = images[..., 0].reshape(steps, FLAT_CLASSES, -1)
        plain = 10 * np.arange(FLAT_CLASSES)[:, None]
        return [
            "none" if (b == plain).all() else "mixup" if (b % 10).any() else "cutmix"
            for b in batches
        ]

    steps = DRAWS // 4
    ours, _, theirs, _ = _mixed(server, FLAT_CLASSES, steps, 8, prob=0.7, switch_prob=0.3)
    p = same_frequencies(methods(ours), methods(theirs))
    yield Draws("`mixup_and_cutmix`", AGAINST, steps, {"method": p})


CHECKS = (policy_tables, op_frequencies, crop, cutout, jitter, erasing, mixing, mixing_method)
