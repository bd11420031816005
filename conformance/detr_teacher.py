"""Has DETR label some photos at 800 pixels, and holds the boxes that a student gets under flips and
crops against the same arithmetic in NumPy.

NumPy takes none of Ladle's geometry on trust: it finds each row's flip and crop by matching the
row's pixels against the whole photo. It needs `transformers`.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch  # type: ignore[import-not-found]
import transformers  # type: ignore[import-not-found]
from numpy.typing import NDArray
from PIL import Image

import ladle

MODEL = "facebook/detr-resnet-50"
CLASSES = 91
THRESHOLD = 0.7
# The student resizes each photo to SIDE, and crops that to CROP.
SIDE, CROP = 400, 256
# Each photo's boxes as shares of it, their classes and their scores.
Found = dict[int, tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]


def pipeline(source: dict[str, Any], rows: int, *transforms: Any, **fields: Any) -> dict[str, Any]:
    return {
        "global_batch_size": rows,
        "num_classes": CLASSES,
        "sources": [{"dataset": "pool", **source}],
        "detection": {"box_format": "xyxy"},
        "transforms": transforms,
        **fields,
    }


def score(address: str) -> Found:
    model = transformers.DetrForObjectDetection.from_pretrained(MODEL).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(MODEL)
    mean, std = (255 * np.array(each) for each in (processor.image_mean, processor.image_std))
    spec = pipeline(
        {"unlabeled": True},
        2,
        {"resize": {"shorter_side": 800, "max_size": 1333}},
        {"normalize": {"mean": mean.tolist(), "std": std.tolist()}},
        is_training=False,
        layout="chw",
        pad_batch={},
    )
    found: Found = {}
    with ladle.Loader(address, spec) as loader, loader.write_labels("detr") as writer:
        for batch in loader:
            pixels, sizes = torch.tensor(batch["image"]), batch["image_size"].tolist()
            mask = torch.zeros_like(pixels[:, 0], dtype=torch.long)
            for row, (height, width) in enumerate(sizes):
                mask[row, :height, :width] = 1
            with torch.no_grad():
                outputs = model(pixel_values=pixels, pixel_mask=mask)
            writer.add(batch, boxes=processor.post_process_object_detection(outputs, 0.05, sizes))
            for row in batch["valid"].nonzero()[0].tolist():
                centre, extent = np.split(outputs.pred_boxes[row].numpy().astype(float), 2, axis=1)
                chances = outputs.logits[row].softmax(-1)[:, :-1].numpy()
                shares = np.hstack([centre - extent / 2, centre + extent / 2])
                found[int(batch["index"][row])] = shares, chances.argmax(1), chances.max(1)
    return found


def locate(crop: NDArray[Any], photo: NDArray[Any]) -> tuple[float, int, int]:
    """The mean squared difference where the crop fits the photo best, and its top and left."""
    crop, photo = crop.mean(2), photo.mean(2)

    def slide(over: NDArray[Any], window: NDArray[Any]) -> NDArray[Any]:
        spectrum = np.fft.rfft2(over) * np.fft.rfft2(window, over.shape).conj()
        return np.fft.irfft2(spectrum, over.shape)[: SIDE - CROP + 1, : SIDE - CROP + 1]

    errors = slide(photo**2, np.ones_like(crop)) - 2 * slide(photo, crop) + (crop**2).sum()
    top, left = np.unravel_index(errors.argmin(), errors.shape)
    return errors.min() / crop.size, int(top), int(left)


def expected(crop: NDArray[Any], path: Path, found: Any) -> tuple[NDArray[Any], NDArray[Any], bool]:
    """The boxes and classes that the crop should have, and whether it is flipped."""
    resized = Image.open(path).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    photo = np.asarray(resized)
    (error, top, left), flipped = min(
        (locate(crop, photo), False), (locate(crop, photo[:, ::-1]), True)
    )
    if error > 4:
        sys.exit(f"a row is no crop of {path}")
    shares, classes, scores = found
    order = np.argsort(-scores, kind="stable")[: (scores >= THRESHOLD).sum()]
    boxes = shares[order].clip(0, 1) * SIDE
    if flipped:
        boxes[:, [2, 0]] = SIDE - boxes[:, [0, 2]]
    boxes = (boxes - [left, top, left, top]).clip(0, CROP)
    is_left = (boxes[:, 2:] - boxes[:, :2]).min(1) >= 0.01
    return boxes[is_left], classes[order][is_left], flipped


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of a few JPEGs")
    parser.add_argument("--steps", type=int, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.json")
        pool = {"input_path": str(args.photos.resolve()), "labels_dir": "labels"}
        config.write_text(json.dumps({"datasets": {"pool": pool}}))
        with ladle.serve(config) as server:
            found = score(server.address)
            stored = ladle.Client(server.address).read_labels("pool", "detr")
            names = dict(zip(stored["index"], stored["key"], strict=True))
            spec = pipeline(
                {"labels": {"version": "detr", "min_confidence": THRESHOLD}},
                8,
                {"resize": {"size": SIDE}},
                "random_flip",
                {"random_crop": {"size": CROP}},
                dtype="uint8",
                num_steps=args.steps,
            )
            with ladle.Loader(server.address, spec) as loader:
                rows = [{k: v[row] for k, v in b.items()} for b in loader for row in range(8)]
    worst, count, flips = 0.0, 0, 0
    for row in rows:
        index, given = int(row["index"]), slice(row["num_objects"])
        boxes, classes, flipped = expected(row["image"], args.photos / names[index], found[index])
        if row["classes"][given].tolist() != classes.tolist():
            sys.exit(f"{names[index]} has the classes {row['classes'][given]}, not {classes}")
        worst = max(worst, np.abs(row["boxes"][given] - boxes).max(initial=0))
        count, flips = count + len(boxes), flips + flipped
    print(f"{count} boxes in {len(rows)} crops of {len(found)} photos, {flips} of them flipped")
    print(f"largest difference from NumPy: {worst:.2g} pixels")
    if worst > 1 or count == 0:
        sys.exit(1)


if __name__ == "__main__":
    main()
