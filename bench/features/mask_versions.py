"""Compares a label version of masks with the same masks as PNGs, in room and in speed.

By default the masks are those of drawn scenes; `--images` and `--masks` name folders of real ones.
With `--model`, a small network that is fitted to half of them is the teacher instead, which shows
what confidences cost. That needs a Python with timm.

    ./dev run python -m bench.features.mask_versions
"""

import argparse
import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import ladle
from bench.features.segmentation import BATCH, CROP, images_per_second, write_scenes

_THRESHOLD = 0.9
_CLASSES = 255
# Gives add()'s arguments for a batch of one image.
Teacher = Callable[[ladle.Batch], dict[str, Any]]


def _fitted_teachers(name: str, batches: list[ladle.Batch]) -> dict[str, Teacher]:
    """A linear head on a pretrained network, fitted to every other mask."""
    import timm  # type: ignore[import-not-found]
    import torch  # type: ignore[import-not-found]
    from torch.nn import functional  # type: ignore[import-not-found]

    network = timm.create_model(name, pretrained=True, features_only=True, out_indices=(2, 3, 4))
    mean, std = torch.tensor([123.675, 116.28, 103.53]), torch.tensor([58.395, 57.12, 57.375])

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def features_of(batch: ladle.Batch) -> Any:
        maps = network.eval()(((torch.from_numpy(batch["image"]) - mean) / std).permute(0, 3, 1, 2))
        fine = [functional.interpolate(each, maps[0].shape[2:], mode="bilinear") for each in maps]
        return functional.normalize(torch.cat(fine, 1)[0].permute(1, 2, 0), dim=2)

    torch.manual_seed(0)
    features = {int(batch["index"][0]): features_of(batch) for batch in batches}
    inputs, targets = [], []
    for batch in batches[::2]:
        inputs.append(features[int(batch["index"][0])].flatten(0, 1))
        targets.append(torch.from_numpy(batch["mask"][0, ::8, ::8]).flatten().long())
    rows, classes = torch.cat(inputs), torch.cat(targets)
    head = torch.nn.Linear(rows.shape[1], _CLASSES)
    optimizer = torch.optim.Adam(head.parameters(), 0.1)
    for some in torch.randint(len(rows), (300, 256)):
        optimizer.zero_grad()
        functional.cross_entropy(head(rows[some]), classes[some], ignore_index=255).backward()
        optimizer.step()
    answers = {}
    for batch in batches:
        logits = head(features[int(batch["index"][0])]).detach().permute(2, 0, 1)[None]
        # Classes that were never seen would only take memory.
        seen = classes[classes != 255].unique()
        full = functional.interpolate(logits[:, seen], batch["mask"].shape[1:], mode="bilinear")
        answers[int(batch["index"][0])] = {
            "own": logits[:, seen].softmax(1).max(1),
            "full": full.softmax(1).max(1),
        }

    def teacher(size: str, steps: int) -> Teacher:
        def teach(batch: ladle.Batch) -> dict[str, Any]:
            confidence, mask = answers[int(batch["index"][0])][size]
            rounded = (confidence * steps).floor() / steps if steps else None
            return {"mask": mask, "confidence": rounded}

        return teach

    return {
        "classes": teacher("full", 0),
        "confidences": teacher("full", 100),
        "confidences-in-tenths": teacher("full", 10),
        "confidences-at-its-stride": teacher("own", 100),
    }


def _pipeline(source: dict[str, Any], **fields: Any) -> dict[str, Any]:
    shared = {"dtype": "uint8", "segmentation": {}, "num_classes": _CLASSES}
    return {"sources": [{"dataset": "pool", **source}], **shared, **fields}


def _png(values: Any) -> bytes:
    file = io.BytesIO()
    Image.fromarray(values.astype(np.uint8)).save(file, "PNG", optimize=True)
    return file.getvalue()


def _batches(loader: ladle.Loader) -> Iterator[Any]:
    return ((batch["image"], batch["mask"]) for batch in loader)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path)
    parser.add_argument("--masks", type=Path)
    parser.add_argument("--model", help="one of timm's with five stages, such as resnet18.a1_in1k")
    parser.add_argument("--seconds", type=float, default=4, help="of each measurement")
    arguments = parser.parse_args()
    if bool(arguments.images) != bool(arguments.masks):
        parser.error("give both --images and --masks, or neither")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        images, masks = (
            (arguments.images, arguments.masks) if arguments.images else write_scenes(folder)
        )
        pool = {"input_path": images.resolve(), "labels_dir": folder / "labels"}
        teachers: dict[str, Teacher] = {"classes": lambda batch: {"mask": batch["mask"]}}
        pool["mask_path"] = f"{masks.resolve()}/{{stem}}.png"

        print("| Version | Bytes a mask | As optimised PNGs | With PNGs of the confidences |")
        print("|---|---|---|---|")
        scoring = _pipeline({}, is_training=False, global_batch_size=1, pad_batch={})
        (folder / "png").mkdir()
        with ladle.serve({"datasets": {"pool": pool}}, cache_dir=folder / "cache") as server:
            loader, client = ladle.Loader(server.address, scoring), ladle.Client(server.address)
            if arguments.model:
                teachers = _fitted_teachers(arguments.model, list(loader))
            for version, teach in teachers.items():
                with loader.write_labels(version) as writer:
                    for batch in loader:
                        writer.add(batch, **teach(batch))
                rows = client.read_labels("pool", version, probabilities=True)
                records = len(rows["index"])
                pngs = [_png(mask) for mask in rows["mask"]]
                if version == "classes":
                    for key, content in zip(rows["key"], pngs, strict=True):
                        (folder / "png" / f"{Path(key).stem}.png").write_bytes(content)
                classes = sum(map(len, pngs)) / records
                levels = sum(len(_png(np.rint(100 * each))) for each in rows["pixel_confidence"])
                both = "" if version == "classes" else f"{classes + levels / records:,.0f}"
                own = writer.close()["bytes"] / records
                print(f"| {version} | {own:,.0f} | {classes:,.0f} | {both} |")

        print("\n| Masks from | Images a second |\n|---|---|")
        pool["mask_path"] = f"{folder}/png/{{stem}}.png"
        sources: dict[str, dict[str, Any]] = {"PNGs": {}} | {
            version: {"labels": {"version": version, "min_confidence": _THRESHOLD}}
            for version in teachers
        }
        transforms = [{"random_resized_crop": {"size": CROP, "antialias": False}}, "random_flip"]
        with ladle.serve({"datasets": {"pool": pool}}, cache_dir=folder / "cache") as server:
            for title, settings in sources.items():
                spec = _pipeline(settings, global_batch_size=BATCH, transforms=transforms)
                with ladle.Loader(server.address, spec) as loader:
                    speed = images_per_second(_batches(loader), records, arguments.seconds)
                print(f"| {title} | {speed:,.0f} |")


if __name__ == "__main__":
    main()
