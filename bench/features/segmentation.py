"""Times semantic segmentation's training input in Ladle, and in PyTorch's DataLoader.

All read the same JPEG files and PNG masks, resize without antialiasing, and deliver uint8 images
and uint8 masks, which is the fastest form for each. The DataLoader runs torchvision v2 or
albumentations, and keeps the best of several numbers of workers. By default the files are drawn
scenes of 480x640; `--images` and `--masks` name folders of real ones, paired by their stems.

    ./dev run python -m bench.features.segmentation
"""

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench.environments import OFFLINE_ON_CPU, ROOT, python_of

BATCH = 16
CROP = 480
_SHORTER_SIDES = (260, 1040)
_IGNORE = 255
_SCENES = 64
_PRESET, _RESIZED_CROP = _RECIPES = ("scale, pad and crop", "random resized crop")

Pair = tuple[Path, Path]
Reader = Callable[[Pair], tuple[Any, Any]]


def write_scenes(folder: Path) -> tuple[Path, Path]:
    import numpy as np
    from PIL import Image

    from devtools import objects

    images, masks = folder / "images", folder / "masks"
    images.mkdir()
    masks.mkdir()
    for seed in range(_SCENES):
        photo, _, shapes = objects.scene(seed, 480, 640, 7)
        classes = np.zeros((480, 640), np.uint8)
        for number, shape in enumerate(shapes, 1):
            classes[np.asarray(shape) > 0] = number
        photo.save(images / f"{seed}.jpg", quality=92)
        Image.fromarray(classes).save(masks / f"{seed}.png")
    return images, masks


def images_per_second(batches: Iterator[Any], records: int, seconds: float) -> float:
    """From the second pass on, and after whatever was made while that began."""
    for _ in itertools.islice(batches, records // BATCH + 16):
        pass
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        image, mask = next(batches)
        assert (len(image), *mask.shape) == (BATCH, BATCH, CROP, CROP)
        count += BATCH
    return count / elapsed


def _ladle(images: Path, masks: Path, recipe: str, seconds: float, cache: Path) -> float:
    import ladle

    transforms: list[Any] = [
        {"random_resize": {"shorter_side": _SHORTER_SIDES, "antialias": False}},
        "random_flip",
        {"pad_if_smaller": {"size": CROP}},
        {"random_crop": {"size": CROP}},
    ]
    if recipe == _RESIZED_CROP:
        transforms = [{"random_resized_crop": {"size": CROP, "antialias": False}}, "random_flip"]
    pipeline = {
        "global_batch_size": BATCH,
        "dtype": "uint8",
        "segmentation": {},
        "sources": [{"dataset": "scenes"}],
        "transforms": transforms,
    }
    dataset = {"input_path": images, "mask_path": f"{masks}/{{stem}}.png"}
    with (
        ladle.serve({"datasets": {"scenes": dataset}}, cache_dir=cache) as server,
        ladle.Loader(server.address, pipeline) as loader,
    ):
        batches = ((batch["image"], batch["mask"]) for batch in loader)
        return images_per_second(batches, len(list(images.iterdir())), seconds)


def _torchvision(recipe: str) -> Reader:
    import torch  # type: ignore[import-not-found]
    from torchvision import io, tv_tensors  # type: ignore[import-not-found]
    from torchvision.transforms import v2  # type: ignore[import-not-found]

    fill = {tv_tensors.Mask: _IGNORE, "others": 0}

    def pad_if_smaller(image: Any, mask: Any) -> tuple[Any, Any]:
        height, width = image.shape[-2:]
        if min(height, width) >= CROP:
            return image, mask
        padding = [0, 0, max(CROP - width, 0), max(CROP - height, 0)]
        return tuple(v2.Pad(padding, fill=fill)(image, mask))

    # Flipping last moves the fewest pixels.
    steps = [
        v2.RandomResize(*_SHORTER_SIDES, antialias=False),
        pad_if_smaller,
        v2.RandomCrop(CROP),
    ]
    if recipe == _RESIZED_CROP:
        steps = [v2.RandomResizedCrop(CROP, antialias=False)]
    transform = v2.Compose([*steps, v2.RandomHorizontalFlip()])

    def read(pair: Pair) -> tuple[Any, Any]:
        image = io.decode_jpeg(io.read_file(str(pair[0])), io.ImageReadMode.RGB)
        mask = io.decode_png(io.read_file(str(pair[1])))[0]
        image, mask = transform(tv_tensors.Image(image), tv_tensors.Mask(mask))
        return image.as_subclass(torch.Tensor), mask.as_subclass(torch.Tensor)

    return read


def _albumentations(recipe: str) -> Reader:
    import albumentations as albu  # type: ignore[import-not-found]
    import cv2  # type: ignore[import-not-found]
    import numpy as np
    import torch
    from PIL import Image

    cv2.setNumThreads(0)
    steps = [
        albu.SmallestMaxSize(list(range(_SHORTER_SIDES[0], _SHORTER_SIDES[1] + 1))),
        albu.RandomCrop(CROP, CROP, True, "top_left", fill_mask=_IGNORE),
    ]
    if recipe == _RESIZED_CROP:
        steps = [albu.RandomResizedCrop((CROP, CROP))]
    transform = albu.Compose([*steps, albu.HorizontalFlip()])

    def read(pair: Pair) -> tuple[Any, Any]:
        image = cv2.imread(str(pair[0]), cv2.IMREAD_COLOR_RGB)
        encoded = np.fromfile(pair[1], np.uint8)
        # OpenCV would give a palette's colours. That byte of the header tells the kind of PNG.
        if encoded[25] == 3:
            mask = np.asarray(Image.open(pair[1]))
        else:
            mask = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)
        done = transform(image=image, mask=mask)
        return torch.from_numpy(done["image"]), torch.from_numpy(done["mask"])

    return read


_PEERS = {"torchvision v2": _torchvision, "albumentations": _albumentations}


def _data_loader(pairs: list[Pair], read: Reader, workers: int, seconds: float) -> float:
    from torch.utils import data  # type: ignore[import-not-found]

    class Pairs(data.Dataset):  # type: ignore[misc]
        def __getitem__(self, index: int) -> tuple[Any, Any]:
            return read(pairs[index])

    # An endless sampler, so that the workers never pause between passes.
    order = (i for _ in itertools.count() for i in random.sample(range(len(pairs)), len(pairs)))
    loader = data.DataLoader(
        Pairs(), BATCH, sampler=order, num_workers=workers, multiprocessing_context="fork"
    )
    return images_per_second(iter(loader), len(pairs), seconds)


def _peers(images: Path, masks: Path, seconds: float) -> list[list[float]]:
    pairs = [(path, masks / f"{path.stem}.png") for path in sorted(images.iterdir())]
    cores = len(os.sched_getaffinity(0))
    return [
        [
            max(
                _data_loader(pairs, peer(recipe), workers, seconds)
                for workers in (cores, cores + 1)
            )
            for peer in _PEERS.values()
        ]
        for recipe in _RECIPES
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path)
    parser.add_argument("--masks", type=Path)
    parser.add_argument("--seconds", type=float, default=4, help="of each measurement")
    parser.add_argument("--python", type=Path, help="one with the peers; default the benchmark's")
    parser.add_argument("--peers", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if bool(arguments.images) != bool(arguments.masks):
        parser.error("give both --images and --masks, or neither")
    if arguments.peers:
        json.dump(_peers(arguments.images, arguments.masks, arguments.seconds), sys.stdout)
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments.images:
            images, masks = arguments.images.resolve(), arguments.masks.resolve()
        else:
            images, masks = write_scenes(folder)
        ours = [
            _ladle(images, masks, each, arguments.seconds, folder / "cache") for each in _RECIPES
        ]
        command = [arguments.python or python_of("torch"), "-m", "bench.features.segmentation"]
        command += [
            "--peers",
            "--images",
            images,
            "--masks",
            masks,
            f"--seconds={arguments.seconds}",
        ]
        variables = {**os.environ, **OFFLINE_ON_CPU}
        theirs = json.loads(subprocess.check_output(command, env=variables, cwd=ROOT))
    print(f"| Images a second | Ladle | {' | '.join(_PEERS)} | Ratio to the faster |")
    print("|---" * (3 + len(_PEERS)) + "|")
    for recipe, own, peers in zip(_RECIPES, ours, theirs, strict=True):
        cells = " | ".join(f"{each:,.0f}" for each in (own, *peers))
        print(f"| {recipe} | {cells} | {own / max(peers):.1f} |")


if __name__ == "__main__":
    main()
