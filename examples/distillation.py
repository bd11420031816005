"""Distils a large model into a small one in three ways, from a tenth of the handwritten digits.

The crops are so bold that one may show another digit than its image does, or none. The first
student asks the teacher about each crop as it comes. The second reads the teacher's stored output
for that crop. The third gets the teacher's output for the whole image, whatever the crop shows.
"""

import argparse
import time
from typing import Any

import numpy as np
import torch  # type: ignore[import-not-found]
from torch import nn

import ladle
from examples import digits

POOL = {"dataset": "pool", "part": [0, 0.1]}
STUDENTS = ("online teacher", "stored for each crop", "one label an image")


def from_targets(model: nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    return nn.functional.cross_entropy(model(batch["image"]), batch["target"])


def score(teacher: nn.Module, loader: ladle.Loader, version: str) -> None:
    with loader, loader.write_labels(version) as writer:
        for batch in loader:
            writer.add(batch, digits.predict(teacher, batch))


def run(address: str, teacher: nn.Module, seed: int, args: argparse.Namespace) -> list[list[float]]:
    """Each student's accuracy, and its seconds a step."""

    def crops(source: dict[str, Any], **fields: Any) -> ladle.Loader:
        overrides = {"seed": seed, "sources": [POOL | source], **fields}
        return ladle.Loader(address, "crops", overrides=overrides)

    def from_teacher(model: nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        with torch.no_grad():
            target = teacher(batch["image"]).softmax(1)
        return from_targets(model, batch | {"target": target})

    fixed = {"num_augmentations": args.augmentations, "augmentation_seed": seed}
    start = time.monotonic()
    score(teacher, crops(fixed | {"unlabeled": True}, is_training=False), f"crops-{seed}")
    print(f"seed {seed}, scoring the crops once: {time.monotonic() - start:.1f} s")

    results = []
    ways: tuple[tuple[dict[str, Any], Any], ...] = (
        ({"unlabeled": True}, from_teacher),
        (fixed | {"labels": {"version": f"crops-{seed}"}}, from_targets),
        ({"labels": {"version": "images"}}, from_targets),
    )
    for name, (source, loss_of) in zip(STUDENTS, ways, strict=True):
        torch.manual_seed(seed)
        with crops(source) as loader:
            start = time.monotonic()
            student = digits.train(loader, args.steps, loss_of)
            seconds = (time.monotonic() - start) / args.steps
        results.append([digits.accuracy(student, address), seconds])
        print(f"seed {seed}, {name}: {results[-1][0]:.1%}, {1000 * seconds:.1f} ms a step")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=600, help="for each model")
    parser.add_argument("--augmentations", type=int, default=50)
    args = parser.parse_args()
    with digits.serve() as address:
        torch.manual_seed(0)
        with ladle.Loader(address, "crops") as loader:
            teacher = digits.train(loader, args.steps, from_targets, width=64)
        print(f"teacher: {digits.accuracy(teacher, address):.1%}")
        score(teacher, ladle.Loader(address, "score"), "images")
        results = np.array([run(address, teacher, seed, args) for seed in range(args.seeds)])
    for name, (accuracy, seconds) in zip(STUDENTS, results.transpose(1, 2, 0), strict=True):
        print(
            f"{name}: {accuracy.mean():.1%} ({accuracy.min():.1%} to {accuracy.max():.1%}), "
            f"{1000 * np.median(seconds):.1f} ms a step"
        )


if __name__ == "__main__":
    main()
