"""Times detection's training input from COCO files, in Ladle and in PyTorch's DataLoader.

All read the same JSON and 480x640 JPEGs, with 1 to 13 objects each, and deliver uint8 images of
640x640 after a flip and scale jitter without antialiasing, with boxes and, if asked, whole masks.
The DataLoader runs torchvision v2 or albumentations with pycocotools, sends only the masks that
there are, and keeps the best of several numbers of workers. Ladle is timed with `pad_batch`,
which gives a batch as many slots for masks as its fullest row needs, and with fixed numbers:
as many as the data needs, and its default of 100.

    ./dev run python -m bench.features.coco
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.environments import OFFLINE_ON_CPU, ROOT, python_of

_BATCH = 16
_SIDE = 640
_SCALE = (0.5, 2.0)
_IMAGES = 64
_MOST_OBJECTS = 13
_PEERS = ("torchvision", "albumentations")

# From an image's path, its boxes as xyxy and its masks or None, to the image, the boxes that are
# left, their places among all, and their masks or None.
Recipe = Callable[[str, Any, Any], tuple[Any, Any, Any, Any]]


def _write(folder: Path) -> None:
    from devtools import images
    from devtools.annotation_files import blob, coco_object

    rng = np.random.default_rng(0)
    listed: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for i in range(_IMAGES):
        images.photo(i, 480, 640).save(folder / f"{i}.jpg", quality=92)
        listed.append({"id": i, "file_name": f"{i}.jpg", "height": 480, "width": 640})
        for _ in range(1 + i % _MOST_OBJECTS):
            annotations.append(coco_object(len(annotations), i, 1, blob(rng, 480, 640, 28)))
    content = {"images": listed, "annotations": annotations, "categories": [{"id": 1, "name": "a"}]}
    (folder / "objects.json").write_text(json.dumps(content))


def _images_per_second(batches: Iterator[Any], seconds: float) -> float:
    """From the second pass on, and after whatever was made while that began."""
    for _ in itertools.islice(batches, _IMAGES // _BATCH + 16):
        pass
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        next(batches)
        count += _BATCH
    return count / elapsed


def _ladle(folder: Path, fields: dict[str, Any], seconds: float) -> float:
    import ladle

    jitter = {"size": _SIDE, "scale": _SCALE, "antialias": False}
    pipeline = {
        "global_batch_size": _BATCH,
        "dtype": "uint8",
        "sources": [{"dataset": "coco"}],
        "transforms": ["random_flip", {"resize_and_crop": jitter}],
        **fields,
    }
    config = {"datasets": {"coco": {"input_path": folder / "objects.json"}}}
    with (
        ladle.serve(config, cache_dir=folder / "cache") as server,
        ladle.Loader(server.address, pipeline) as loader,
    ):
        return _images_per_second(iter(loader), seconds)


def _torchvision() -> Recipe:
    import torch  # type: ignore[import-not-found]
    from torchvision import io, tv_tensors  # type: ignore[import-not-found]
    from torchvision.transforms import v2  # type: ignore[import-not-found]

    # Flipping comes first, since the image is on average smaller then.
    transform = v2.Compose(
        [
            v2.RandomHorizontalFlip(),
            v2.ScaleJitter((_SIDE, _SIDE), _SCALE, antialias=False),
            v2.RandomCrop(_SIDE, pad_if_needed=True),
            v2.SanitizeBoundingBoxes(),
        ]
    )

    def recipe(path: str, boxes: Any, masks: Any) -> tuple[Any, Any, Any, Any]:
        image = io.decode_image(path, io.ImageReadMode.RGB)
        target = {
            "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=image.shape[1:]),
            "labels": torch.arange(len(boxes)),
        }
        if masks is not None:
            target["masks"] = tv_tensors.Mask(np.ascontiguousarray(masks.transpose(2, 0, 1)))
        image, target = transform(image, target)
        return image, target["boxes"], target["labels"], target.get("masks")

    return recipe


def _albumentations() -> Recipe:
    import albumentations as alb  # type: ignore[import-not-found]
    import cv2  # type: ignore[import-not-found]

    cv2.setNumThreads(0)
    transform = alb.Compose(
        [
            alb.HorizontalFlip(),
            alb.RandomScale((_SCALE[0] - 1, _SCALE[1] - 1), p=1),
            alb.RandomCrop(_SIDE, _SIDE, pad_if_needed=True),
        ],
        bbox_params=alb.BboxParams("pascal_voc", ["places"], clip=True),
    )

    def recipe(path: str, boxes: Any, masks: Any) -> tuple[Any, Any, Any, Any]:
        image = cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
        given = {"image": image, "bboxes": boxes, "places": np.arange(len(boxes))}
        if masks is not None:
            given["masks"] = np.ascontiguousarray(masks.transpose(2, 0, 1))
        made = transform(**given)
        places = np.asarray(made["places"], np.int64)
        kept = None if masks is None else np.asarray(made["masks"])[places]
        return made["image"], np.asarray(made["bboxes"], np.float32).reshape(-1, 4), places, kept

    return recipe


class _Samples:
    def __init__(self, folder: Path, recipe: Recipe, with_masks: bool) -> None:
        from pycocotools.coco import COCO

        self._folder, self._recipe, self._with_masks = folder, recipe, with_masks
        self._coco = COCO(folder / "objects.json")

    def __len__(self) -> int:
        return _IMAGES

    def __getitem__(self, i: int) -> tuple[Any, Any, Any, Any]:
        from pycocotools import mask

        objects = self._coco.imgToAnns[i]
        boxes = np.array([each["bbox"] for each in objects], np.float32)
        boxes[:, 2:] += boxes[:, :2]
        masks = mask.decode(list(map(self._coco.annToRLE, objects))) if self._with_masks else None
        path = str(self._folder / self._coco.imgs[i]["file_name"])
        image, boxes, places, masks = self._recipe(path, boxes, masks)
        classes = np.array([each["category_id"] for each in objects])[np.asarray(places)]
        return image, boxes, classes, masks


def _collate(samples: list[tuple[Any, Any, Any, Any]]) -> list[Any]:
    """Each tensor costs a shared file, so the rows' masks are joined, straight into one."""
    import torch

    def stacked(parts: Any) -> Any:
        tensors = [torch.as_tensor(part).as_subclass(torch.Tensor) for part in parts]
        return torch.utils.data.default_collate(tensors) if tensors else None

    images, boxes, classes, masks = zip(*samples, strict=True)
    all_masks = (mask for row in masks if row is not None for mask in torch.as_tensor(row))
    return [stacked(images), list(map(np.asarray, boxes)), classes, stacked(all_masks)]


def _data_loader(folder: Path, peer: str, with_masks: bool, seconds: float) -> float:
    import torch

    torch.set_num_threads(1)
    recipe = _torchvision() if peer == "torchvision" else _albumentations()
    samples = _Samples(folder, recipe, with_masks)
    sampler = torch.utils.data.RandomSampler(samples, num_samples=10**9)
    cores = len(os.sched_getaffinity(0))
    return max(
        _images_per_second(
            iter(
                torch.utils.data.DataLoader(
                    samples, _BATCH, sampler=sampler, num_workers=workers, collate_fn=_collate
                )
            ),
            seconds,
        )
        for workers in (cores, cores + 1, 2 * cores)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="for each timing (default 5)")
    parser.add_argument("--python", type=Path, help="one with the peers; default the benchmark's")
    parser.add_argument("--peers", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    seconds = arguments.seconds
    if arguments.peers:
        rates = [
            [_data_loader(arguments.peers, peer, with_masks, seconds) for peer in _PEERS]
            for with_masks in (False, True)
        ]
        (arguments.peers / "rates.json").write_text(json.dumps(rates))
        return
    masks = {"box_format": "xyxy", "include_mask": True}
    cases: dict[str, dict[str, Any]] = {
        "Boxes": {"detection": {"box_format": "xyxy"}},
        "Boxes and masks, pad_batch": {"detection": masks, "pad_batch": {"max_size": _SIDE}},
    }
    for slots in (_MOST_OBJECTS, 100):
        cases[f"Boxes and masks, {slots} slots"] = {
            "detection": {**masks, "max_num_instances": slots}
        }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write(folder)
        ours = {case: _ladle(folder, fields, seconds) for case, fields in cases.items()}
        python = arguments.python or python_of("torch")
        command = [python, "-m", "bench.features.coco", "--peers", name, "--seconds", str(seconds)]
        variables = {**os.environ, **OFFLINE_ON_CPU, "OMP_NUM_THREADS": "1"}
        subprocess.run(command, env=variables, cwd=ROOT, stdout=sys.stderr, check=True)
        theirs = json.loads((folder / "rates.json").read_text())
    print(f"| Images a second | Ladle | {' | '.join(_PEERS)} | Ratio to the faster |")
    print("|---|---|---|---|---|")
    for case, rate in ours.items():
        peers = theirs["include_mask" in cases[case]["detection"]]
        cells = " | ".join(f"{each:,.0f}" for each in (rate, *peers))
        print(f"| {case} | {cells} | {rate / max(peers):.1f} |")


if __name__ == "__main__":
    main()
