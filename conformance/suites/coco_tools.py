"""pycocotools' reading of COCO files: their boxes and masks, and COCO's metric."""

from __future__ import annotations

import contextlib
import io
import json
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from conformance.findings import Agreement, Finding, Pixels
from devtools.annotation_files import blob, coco_object, runs_of

if TYPE_CHECKING:
    from conformance.server import Server

VERSIONS = {"pycocotools": version("pycocotools")}
_AGAINST = "pycocotools"
_IMAGES = 100
_OBJECTS = 50


def _wild_polygon(rng: np.random.Generator, height: int, width: int) -> list[float]:
    """It crosses itself, leaves the image, and has corners that repeat or lie on a tie."""
    reach = rng.choice([0.05, 0.5, 1.5, 8]) * np.array([width, height])
    corners = rng.uniform(0, (width, height)) + rng.uniform(-1, 1, (rng.integers(3, 12), 2)) * reach
    corners = corners.round(rng.integers(0, 3)).repeat(rng.choice([1, 1, 2], len(corners)), 0)
    return [float(value) for value in corners.ravel()]


def _write(folder: Path, wild: bool) -> Path:
    """Polygons, unions of them, and both kinds of run lengths."""
    rng = np.random.default_rng(int(wild))
    images = []
    annotations: list[dict[str, Any]] = []
    for image in range(_IMAGES):
        height, width = (int(side) for side in rng.integers(1 if wild else 60, 160, 2))
        Image.new("RGB", (width, height)).save(folder / f"{image}.png")
        images.append({"id": image, "file_name": f"{image}.png", "height": height, "width": width})
        for n in range(_OBJECTS if wild else image % 9):
            number, outline = len(annotations) + 1, blob(rng, height, width, 12)
            annotation = coco_object(number, image, 1 + n % 3 * 2, outline)
            if wild:
                polygons = [_wild_polygon(rng, height, width) for _ in range(1 + n % 3)]
                annotation["segmentation"] = polygons
            runs = coco_mask.merge(coco_mask.frPyObjects(annotation["segmentation"], height, width))
            if n % 10 == 3:
                annotation["segmentation"] = {**runs, "counts": runs["counts"].decode()}
            elif n % 10 == 7:
                counts = runs_of(coco_mask.decode(runs))
                annotation |= {"segmentation": {**runs, "counts": counts}, "iscrowd": 1}
            annotations.append(annotation)
    categories = [{"id": number, "name": f"class {number}"} for number in (1, 3, 5)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "objects.json").write_text(json.dumps(content))
    return folder / "objects.json"


def _precision(truth: Any, predictions: list[dict[str, Any]], kind: str) -> float:
    truth.dataset.setdefault("info", {})
    metric = COCOeval(truth, truth.loadRes(predictions), kind)
    metric.evaluate()
    metric.accumulate()
    metric.summarize()
    return float(metric.stats[0])


def _compare(server: Server, name: str, path: Path, scores: bool) -> Iterator[Finding]:
    truth = COCO(path)
    sides = [max(image[side] for image in truth.imgs.values()) for side in ("height", "width")]
    slots = max(map(len, truth.imgToAnns.values()))
    shared = {"integer_source_id": True, "box_format": "xywh", "max_num_instances": slots}
    stored, whole = server.read_objects(
        path,
        {
            "detection": {**shared, "source_coordinates": True},
            "transforms": [{"resize_and_crop": {"size": 64}}],
        },
        {
            "detection": {**shared, "include_mask": True},
            "transforms": [{"pad_to_size": {"size": sides}}],
        },
    )
    boxes = Pixels(f"COCO's boxes, classes and areas, {name}", _AGAINST)
    masks = Pixels(f"COCO's masks, {name}", _AGAINST)
    predicted: dict[str, list[dict[str, Any]]] = {"bbox": [], "segm": []}
    for row, padded in zip(stored, whole, strict=True):
        image = truth.imgs[int(row["source_id"])]
        theirs = truth.imgToAnns[image["id"]]
        boxes.add(row["num_objects"], len(theirs))
        slot_of = {number: slot for slot, number in enumerate(padded["object_index"])}
        for n, annotation in enumerate(theirs):
            told = [*annotation["bbox"], *map(annotation.get, ("category_id", "area", "iscrowd"))]
            ours = [*row["boxes"][n], row["classes"][n], row["area"][n], row["is_crowd"][n]]
            boxes.add(np.array(ours, np.float32), np.array(told, np.float32))
            # A box without width or height is no object of a view.
            if n not in slot_of and min(annotation["bbox"][2:]) < 0.02:
                continue
            mask = padded["masks"][slot_of[n], : image["height"], : image["width"]]
            masks.add(mask, truth.annToMask(annotation))
            found = {"image_id": image["id"], "category_id": int(row["classes"][n]), "score": 1}
            predicted["bbox"].append({**found, "bbox": row["boxes"][n].tolist()})
            runs = coco_mask.encode(np.asfortranarray(mask))
            predicted["segm"].append({**found, "segmentation": runs})
    yield boxes
    yield masks
    if scores:
        is_one = {kind: _precision(truth, each, kind) == 1 for kind, each in predicted.items()}
        yield Agreement(f"The ground truth scores an AP of 1, {name}", _AGAINST, is_one)


def coco_files(server: Server) -> Iterator[Finding]:
    # pycocotools prints its progress.
    with contextlib.redirect_stdout(io.StringIO()):
        for name, wild in (("drawn objects", False), ("random polygons", True)):
            with tempfile.TemporaryDirectory() as folder:
                yield from _compare(server, name, _write(Path(folder), wild), scores=not wild)
        if real := server.real_coco():
            yield from _compare(server, "real objects", real, scores=True)


CHECKS = [coco_files]
