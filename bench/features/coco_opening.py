"""Times how long a COCO file like instances_train2017.json takes to open, and its memory.

The generated file has as many images and objects as that, and about its 450 MB. All the images are
links to one small PNG, so that reading them plays no part. Python's json, which is what pycocotools
starts with, loads the same file.

    ./dev run python -m bench.features.coco_opening
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import ladle
from devtools.annotation_files import blob, coco_object

_IMAGES = 118_287
_OBJECTS = 860_001
_OUTLINES = 1000


def _write(folder: Path, images: int) -> Path:
    rng = np.random.default_rng(0)
    Image.new("RGB", (640, 480)).save(folder / "one.png")
    (folder / "train").mkdir()
    for i in range(images):
        (folder / f"train/{i}.png").symlink_to("../one.png")
    listed = [
        {"id": i, "file_name": f"{i}.png", "height": 480, "width": 640} for i in range(images)
    ]
    outlines = (blob(rng, 480, 640, int(corners)) for corners in rng.integers(6, 43, _OUTLINES))
    texts = [json.dumps(coco_object(-2, -1, 1, outline)) for outline in outlines]
    path = folder / "instances_train.json"
    with path.open("w") as file:
        file.write(f'{{"images": {json.dumps(listed)}, "annotations": [')
        for n, image in enumerate(rng.integers(0, images, images * _OBJECTS // _IMAGES)):
            text = texts[n % _OUTLINES].replace("-1", str(image)).replace("-2", str(n))
            file.write(f"{', ' if n else ''}{text}")
        file.write('], "categories": [{"id": 1, "name": "a"}]}')
    return path


def _report(case: str, start: float, pid: int) -> None:
    seconds = time.perf_counter() - start
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    peak, held = (int(status[key].split()[0]) / 1e3 for key in ("VmHWM", "VmRSS"))
    print(f"| {case} | {seconds:.1f} | {peak:,.0f} | {held:,.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=_IMAGES, help=f"default {_IMAGES}")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = _write(folder, arguments.images)
        pipeline = {"global_batch_size": 1, "sources": [{"dataset": "coco"}], "detection": {}}
        config = {"datasets": {"coco": {"input_path": path}}}
        print(f"| {path.stat().st_size / 1e6:,.0f} MB | Seconds | Peak MB | MB afterwards |")
        print("|---|---|---|---|")
        for case in ("Ladle's first batch", "Again, from the cache"):
            start = time.perf_counter()
            with (
                ladle.serve(config, cache_dir=folder / "cache") as server,
                ladle.Loader(server.address, pipeline) as loader,
            ):
                next(loader)
                _report(case, start, server.process.pid)
        start = time.perf_counter()
        content = json.loads(path.read_text())
        _report(f"Python's json, for {len(content['annotations']):,} objects", start, os.getpid())


if __name__ == "__main__":
    main()
