"""Measures the size of a teacher's stored outputs, and the speed of a pipeline that reads them.

./dev run python bench/features/distillation.py --data 'imagenet/train-*'

The pipeline is `full`: a labeled source and three times as many rows of a pool, with a random
resized crop, a flip, RandAugment and normalisation. The pool is the shards over and over. The
variants take turns, so that a drift in the machine's speed meets them all.
"""

import argparse
import glob
import itertools
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import ladle
from bench.fleet.load import peak_resident_bytes

CLASSES, TOP_K, BATCH = 1000, 10, 64
TRANSFORMS = [
    {"random_resized_crop": {"size": 224, "antialias": False}},
    {"random_flip": {}},
    {"rand_augment": {"num_layers": 2, "magnitude": 10}},
]
NORMALIZE = {"normalize": {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}}


def full(pool: dict[str, Any], **fields: Any) -> dict[str, Any]:
    return {
        "global_batch_size": BATCH,
        "num_classes": CLASSES,
        "sources": [{"dataset": "labeled"}, {"dataset": "pool", "data_ratio": 3, **pool}],
        "transforms": [*TRANSFORMS, NORMALIZE],
        **fields,
    }


def score(address: str, augmentations: int) -> dict[str, Any]:
    """The outputs are random, and the images as small as can be, since nothing looks at them."""
    pipeline = {
        "is_training": False,
        "global_batch_size": 1024,
        "num_classes": CLASSES,
        "sources": [{"dataset": "pool", "unlabeled": True, "num_augmentations": augmentations}],
        "transforms": [*TRANSFORMS, {"resize": {"size": 1}}],
    }
    rng = np.random.default_rng(0)
    with ladle.Loader(address, pipeline) as loader, loader.write_labels("teacher") as writer:
        for batch in loader:
            classes = (rng.integers(CLASSES, size=(1024, 1)) + 7 * np.arange(TOP_K)) % CLASSES
            writer.add(batch, rng.dirichlet(np.ones(TOP_K + 1), 1024)[:, 1:], classes)
    return writer.close()


def images_a_second(address: str, pipeline: dict[str, Any], steps: int) -> float:
    with ladle.Loader(address, pipeline) as loader:
        next(loader)
        start = time.monotonic()
        for _ in itertools.islice(loader, steps):
            pass
        return steps * BATCH / (time.monotonic() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a pattern for TFRecords of labeled JPEGs")
    parser.add_argument("--copies", type=int, default=4, help="of the shards, in the pool")
    parser.add_argument("--augmentations", type=int, default=50)
    parser.add_argument("--steps", type=int, default=150, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    shards = [Path(each).resolve() for each in sorted(glob.glob(args.data))]
    stored = {"num_augmentations": args.augmentations, "labels": {"version": "teacher"}}
    variants = {
        "full": full({}),
        "with each crop's label": full(stored),
        "with each crop's target": full(stored, soft_targets={}),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, shard in enumerate(shards * args.copies):
            (folder / f"pool-{number:05}").write_bytes(shard.read_bytes())
        datasets = {
            "labeled": {"input_path": shards},
            "pool": {"input_path": folder / "pool-*", "labels_dir": folder / "labels"},
        }
        with ladle.serve({"datasets": datasets}, cache_dir=folder / "cache") as server:
            version = score(server.address, args.augmentations)
        outputs = version["num_scored"] * args.augmentations
        print(f"{outputs} outputs of the top {TOP_K}: {version['bytes'] / outputs:.2f} bytes each")
        with ladle.serve({"datasets": datasets}, cache_dir=folder / "cache") as server:
            rounds = [
                [images_a_second(server.address, each, args.steps) for each in variants.values()]
                for _ in range(args.rounds + 1)
            ][1:]
            peak = peak_resident_bytes(server.process.pid)
    for place, title in enumerate(variants):
        speed = statistics.median(each[place] for each in rounds)
        change = statistics.median(each[place] / each[0] - 1 for each in rounds)
        print(f"{title}: {speed:.0f} images/s, {change:+.1%}")
    print(f"server's peak: {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
