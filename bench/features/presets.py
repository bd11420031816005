"""Times torchvision's multiscale detection preset through `ladle.torch.load`, beside a DataLoader.

./dev example -m bench.features.presets --data 'imagenet/train-*'

Both sides read the same photos with seven boxes each, COCO's mean, and give lists of float32 images
and of targets. The first pass counts as it does in recipes.py.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch  # type: ignore[import-not-found]
from PIL import Image
from torchvision import tv_tensors  # type: ignore[import-not-found]
from torchvision.transforms import v2  # type: ignore[import-not-found]

import ladle.torch
from bench.features.recipes import CORES, read_images, speeds, write_folder

BATCH = 2
BOXES = 7
PRESET = v2.Compose(
    [
        v2.RandomShortestSize(range(480, 801, 32), 1333),
        v2.RandomHorizontalFlip(),
        v2.ToImage(),
        v2.ToDtype(torch.float, scale=True),
        v2.ConvertBoundingBoxFormat("XYXY"),
        v2.SanitizeBoundingBoxes(),
        v2.ToPureTensor(),
    ]
)


def annotate(folder: Path) -> dict[str, Any]:
    """COCO's JSON for the folder's images."""
    rng = np.random.default_rng(0)
    coco: dict[str, Any] = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "a"}]}
    for i, path in enumerate(sorted(folder.rglob("*.jpg"))):
        with Image.open(path) as image:
            width, height = image.size
        coco["images"].append(
            {"id": i, "file_name": str(path.relative_to(folder)), "height": height, "width": width}
        )
        for box in rng.uniform(0.1, 0.5, (BOXES, 4)) * ((width, height) * 2):
            number = len(coco["annotations"])
            coco["annotations"].append(
                {"id": number, "image_id": i, "category_id": 1, "bbox": box.tolist()}
            )
    return coco


class Photos:
    def __init__(self, folder: Path, coco: dict[str, Any]) -> None:
        self._folder, self._coco = folder, coco

    def __len__(self) -> int:
        return len(self._coco["images"])

    def __getitem__(self, i: int) -> Any:
        image = Image.open(self._folder / self._coco["images"][i]["file_name"]).convert("RGB")
        sides = [each["bbox"] for each in self._coco["annotations"][i * BOXES : (i + 1) * BOXES]]
        boxes = tv_tensors.BoundingBoxes(sides, format="XYWH", canvas_size=image.size[::-1])
        return PRESET(image, {"boxes": boxes, "labels": torch.ones(BOXES, dtype=torch.int64)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a glob of TFRecord shards of JPEGs")
    parser.add_argument("--images", type=int, default=512 * CORES)
    parser.add_argument("--seconds", type=float, default=3, help="of each loader's later passes")
    options = parser.parse_args()
    if not (images := read_images(options.data)):
        sys.exit(f"{options.data} matches no records")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder, listing = Path(name, "images"), Path(name, "instances.json")
        write_folder(folder, images, options.images)
        listing.write_text(json.dumps(coco := annotate(folder)))
        workers = {"num_workers": CORES, "persistent_workers": True}
        theirs = speeds(
            lambda: torch.utils.data.DataLoader(
                Photos(folder, coco),
                BATCH,
                True,
                collate_fn=lambda rows: [*zip(*rows, strict=True)],
                **workers,
            ),
            options.seconds,
        )
        data = {"input_path": listing, "image_path": f"{folder}/{{file_name}}"}
        server = {"cache_dir": Path(name, "cache")}
        ours = speeds(
            lambda: ladle.torch.load(data, PRESET, BATCH, detection={}, server=server),
            options.seconds,
        )
    print(f"Images a second on {CORES} cores\n")
    print("| Pass | DataLoader | Ladle | Ratio |\n|---|---:|---:|---:|")
    for which, a, b in zip(("first", "later"), theirs, ours, strict=True):
        print(f"| {which} | {a:,.0f} | {b:,.0f} | {b / a:.1f}x |")


if __name__ == "__main__":
    main()
