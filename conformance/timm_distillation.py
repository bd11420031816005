"""Stores a pretrained timm model's top classes for fixed augmentations of ImageNet photos, and
holds what a student gets against the same model run on the student's own batches.

Two ranks score, and one of them is interrupted. Three ranks read, in another order, and resume from
a saved state. Run it with `./dev example`.
"""

import argparse
import itertools
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import timm  # type: ignore[import-not-found]
import torch  # type: ignore[import-not-found]
from numpy.typing import NDArray

import ladle

TOP_K = 10
BATCH = 12
# A convolution adds up its terms in an order that depends on the batch's size.
TOLERANCE = 1e-4


class Check:
    def __init__(self, address: str, args: argparse.Namespace) -> None:
        self.address = address
        self.model = timm.create_model(args.model, pretrained=True).eval()
        self.settings = timm.data.resolve_data_config(model=self.model)
        self.source = {
            "dataset": "pool",
            "num_augmentations": args.augmentations,
            "part": [0, args.part],
        }

    def pipeline(self, source: dict[str, Any], side: int | None = None) -> dict[str, Any]:
        """With a `side`, the images have another size than the teacher's, and stay uint8."""
        normalize = {key: np.multiply(self.settings[key], 255) for key in ("mean", "std")}
        return {
            "global_batch_size": BATCH,
            "num_classes": 1000,
            "layout": "chw",
            "dtype": "uint8" if side else "float32",
            "sources": [self.source | source],
            "transforms": [
                {"random_resized_crop": {"size": side or self.settings["input_size"][1]}},
                {"random_flip": {}},
                {"timm_rand_augment": {"config": "rand-m9-mstd0.5-inc1"}},
                *([] if side else [{"normalize": normalize}]),
            ],
        }

    def teacher(self, batch: ladle.Batch) -> NDArray[np.float32]:
        return np.asarray(self.model(torch.from_numpy(batch["image"])).softmax(1))

    def score(self, rank: int, state: Any = None, steps: int | None = None) -> Any:
        """Returns the loader's state after so many steps, or without `steps` closes the part."""
        pipeline = self.pipeline({"unlabeled": True}) | {"is_training": False}
        with ladle.Loader(self.address, pipeline, rank, 2) as loader:
            if state is not None:
                loader.load_state_dict(state)
            writer = loader.write_labels("teacher", top_k=TOP_K, keep_first=True)
            for batch in itertools.islice(loader, steps):
                writer.add(batch, self.teacher(batch))
            return writer.close() if steps is None else loader.state_dict()

    def read(self, steps: int, side: int | None = None) -> list[ladle.Batch]:
        """The batches of three ranks, each of which resumes halfway."""
        pipeline = self.pipeline({"labels": {"version": "teacher"}}, side)
        pipeline |= {"seed": 7, "soft_targets": {}}
        batches: list[ladle.Batch] = []
        for rank in range(3):
            with ladle.Loader(self.address, pipeline, rank, 3) as loader:
                batches += itertools.islice(loader, steps // 2)
                state = json.dumps(loader.state_dict())
            with ladle.Loader(self.address, pipeline, rank, 3) as loader:
                loader.load_state_dict(json.loads(state))
                batches += itertools.islice(loader, steps - steps // 2)
        return batches


def column(batches: list[ladle.Batch], field: str) -> NDArray[Any]:
    return np.concatenate([batch[field] for batch in batches])


def compare(check: Check) -> bool:
    check.score(rank=0)
    version = check.score(rank=1, state=check.score(rank=1, steps=1))
    outputs = version["num_scored"] * version["num_augmentations"]
    steps = -(-outputs // BATCH)
    batches = check.read(steps)
    live = np.concatenate([check.teacher(batch) for batch in batches])
    stored = column(batches, "target")
    shown = set(zip(column(batches, "index"), column(batches, "augmentation"), strict=True))
    print(f"{version['num_scored']} photos; the student saw {len(shown)} of {outputs} crops")

    classes = np.argsort(-stored, axis=1)[:, :TOP_K]
    ours, theirs = (np.take_along_axis(each, classes, 1) for each in (stored, live))
    # The second term would show a class that is missing from the stored ones.
    difference = max(np.abs(ours - theirs).max(), np.abs(ours - -np.sort(-live)[:, :TOP_K]).max())
    same_label = column(batches, "label") == live.argmax(1)
    print(f"largest difference in a probability: {difference:.1e}")
    print(f"the label is the live teacher's on {same_label.sum()} of {len(same_label)} rows")
    same_when_small = np.array_equal(column(check.read(steps, side=96), "target"), stored)
    print(f"a student at 96 pixels gets {'the same' if same_when_small else 'OTHER'} targets")
    is_whole = len(shown) == outputs
    return bool(difference < TOLERANCE and same_label.all() and same_when_small and is_whole)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", nargs="+", type=Path, help="of JPEGs")
    parser.add_argument("--model", default="resnet18.a1_in1k")
    parser.add_argument("--augmentations", type=int, default=4)
    parser.add_argument("--part", type=float, default=1, help="the share of the photos to take")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        shards = sorted(str(shard.resolve()) for shard in args.shards)
        pool = {"input_path": shards, "labels_dir": Path(folder, "labels")}
        with ladle.serve({"datasets": {"pool": pool}}) as server:
            passed = compare(Check(server.address, args))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
