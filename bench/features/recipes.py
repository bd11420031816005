"""Times two real recipes through `ladle.torch.load`, beside the loaders that they come with.

./dev example bench/features/recipes.py --data 'imagenet/train-*'

Both sides read one folder of image files, which is made from the TFRecords, on the same cores, and
give normalised float32 batches. The peers get one persistent worker a core; timm's loader is also
tried with uint8 batches that the main process normalises and erases, and the faster way counts.
A first pass includes starting the workers, or starting the server and indexing with an empty cache.
"""

import argparse
import glob
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm.data  # type: ignore[import-not-found]
import torch  # type: ignore[import-not-found]
from torchvision import datasets  # type: ignore[import-not-found]
from torchvision import transforms as tv

import ladle.torch
from devtools import tfrecord

CORES = len(os.sched_getaffinity(0))
# The defaults of timm's train.py, with the policy and the erasing that most of its recipes use.
TIMM = {
    "input_size": (3, 224, 224),
    "is_training": True,
    "auto_augment": "rand-m9-mstd0.5-inc1",
    "interpolation": "random",
    "re_prob": 0.25,
    "re_mode": "pixel",
}
TIMM_BATCH = 64
DINO_BATCH = 16
LOCAL_CROPS = 8


def read_images(pattern: str) -> list[bytes]:
    records = (
        each for shard in sorted(glob.glob(pattern)) for each in tfrecord.read_shard(Path(shard))
    )
    examples = map(tfrecord.parse, itertools.islice(records, 10_000))
    return [(each.get("image/encoded") or each["image"])[0] for each in examples]


def write_folder(folder: Path, images: list[bytes], count: int) -> None:
    """A repeated image gets other bytes after its end, so that no cache knows it again."""
    for i in range(count):
        own = folder / f"class-{i % 10}"
        own.mkdir(parents=True, exist_ok=True)
        (own / f"{i}.jpg").write_bytes(images[i % len(images)] + i.to_bytes(4, "little"))


def dino_crop(size: int, scale: tuple[float, float], blur: float, solarize: float = 0) -> Any:
    """As DINOv2 and v3 have it, with the chances of blur that their code really gives."""
    return tv.Compose(
        [
            tv.RandomResizedCrop(size, scale, interpolation=tv.InterpolationMode.BICUBIC),
            tv.RandomHorizontalFlip(),
            tv.RandomApply([tv.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            tv.RandomGrayscale(0.2),
            *([tv.RandomApply([tv.GaussianBlur(9, (0.1, 2))], blur)] if blur else []),
            *([tv.RandomSolarize(128, solarize)] if solarize else []),
            tv.ToTensor(),
            tv.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
        ]
    )


FIRST_CROP = dino_crop(224, (0.32, 1), blur=0)
SECOND_CROP = dino_crop(224, (0.32, 1), blur=0.9, solarize=0.2)
LOCAL_CROP = dino_crop(96, (0.05, 0.32), blur=0.5)


def multi_crop(image: Any) -> list[Any]:
    return [FIRST_CROP(image), SECOND_CROP(image), *(LOCAL_CROP(image) for _ in range(LOCAL_CROPS))]


def timm_loader(folder: Path, *, as_uint8: bool) -> Any:
    return timm.data.create_loader(
        timm.data.ImageDataset(str(folder)),
        batch_size=TIMM_BATCH,
        num_workers=CORES,
        use_prefetcher=as_uint8,
        device=torch.device("cpu"),
        **TIMM,
    )


def torchvision_loader(folder: Path) -> Any:
    return torch.utils.data.DataLoader(
        datasets.ImageFolder(folder, multi_crop),
        DINO_BATCH,
        shuffle=True,
        num_workers=CORES,
        persistent_workers=True,
    )


def speeds(make_loader: Callable[[], Any], seconds: float) -> tuple[float, float]:
    """Images a second in the first pass, and in later ones that take at least `seconds`."""
    start = time.perf_counter()
    loader = make_loader()
    first = sum(len(labels) for _, labels in loader) / (time.perf_counter() - start)
    count, start = 0, time.perf_counter()
    while not count or time.perf_counter() - start < seconds:
        count += sum(len(labels) for _, labels in loader)
    return first, count / (time.perf_counter() - start)


def ladle_speeds(folder: Path, transform: Any, rows: int, seconds: float) -> tuple[float, float]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        server = {"cache_dir": cache}
        return speeds(lambda: ladle.torch.load(folder, transform, rows, server=server), seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a glob of TFRecord shards of JPEGs")
    parser.add_argument(
        "--images", type=int, default=1024 * CORES, help="multi-crop takes a quarter"
    )
    parser.add_argument("--seconds", type=float, default=3, help="of each loader's later passes")
    options = parser.parse_args()
    if not (images := read_images(options.data)):
        sys.exit(f"{options.data} matches no records")
    # The workers have the cores.
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        large, small = Path(name, "large"), Path(name, "small")
        write_folder(large, images, options.images)
        write_folder(small, images, options.images // 4)
        # The peers come first, since their workers are forked and gRPC does not like that.
        plain = speeds(lambda: timm_loader(large, as_uint8=False), options.seconds)
        as_uint8 = speeds(lambda: timm_loader(large, as_uint8=True), options.seconds)
        theirs = [
            tuple(map(max, plain, as_uint8)),
            speeds(lambda: torchvision_loader(small), options.seconds),
        ]
        crops = {"first": FIRST_CROP, "second": SECOND_CROP, "local": [LOCAL_CROP] * LOCAL_CROPS}
        ours = [
            ladle_speeds(large, timm.data.create_transform(**TIMM), TIMM_BATCH, options.seconds),
            ladle_speeds(small, crops, DINO_BATCH, options.seconds),
        ]
    print(f"Images a second on {CORES} cores\n")
    print("| Recipe | Pass | Its own loader | Ladle | Ratio |\n|---|---|---:|---:|---:|")
    for recipe, peer, own in zip(("timm", "DINO's multi-crop"), theirs, ours, strict=True):
        for which, a, b in zip(("first", "later"), peer, own, strict=True):
            print(f"| {recipe} | {which} | {a:,.0f} | {b:,.0f} | {b / a:.1f}x |")


if __name__ == "__main__":
    main()
