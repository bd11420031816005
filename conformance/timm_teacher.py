"""Scores ImageNet shards with a pretrained timm model, through Ladle and through timm's own
preprocessing, and holds Ladle's selection against NumPy's. Run it with `./dev example`.
"""

import argparse
import io
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import timm  # type: ignore[import-not-found]
import torch  # type: ignore[import-not-found]
from numpy.typing import NDArray
from PIL import Image

import ladle
from devtools import tfrecord
from devtools.selection import numpy_selection

RULES: list[dict[str, Any]] = [
    {"min_confidence": 0.3},
    {"min_confidence": 0.9, "per_class": 1},
    {"min_confidence": np.linspace(0, 1, 1000).tolist(), "per_class": 3, "balance": True},
]


def scoring_pipeline(settings: dict[str, Any]) -> dict[str, Any]:
    side = settings["input_size"][1]
    resize = {
        "shorter_side": int(side / settings["crop_pct"]),
        "interpolation": settings["interpolation"],
    }
    normalize = {key: np.multiply(settings[key], 255) for key in ("mean", "std")}
    return {
        "is_training": False,
        "global_batch_size": 32,
        "layout": "chw",
        "sources": [{"dataset": "pool"}],
        "transforms": [
            {"resize": resize},
            {"center_crop": {"size": side}},
            {"normalize": normalize},
        ],
    }


def through_timm(model: Any, settings: dict[str, Any], shards: list[Path]) -> NDArray[np.float32]:
    preprocess = timm.data.create_transform(**settings)
    rows = []
    for payload in (each for shard in shards for each in tfrecord.read_shard(shard)):
        # A JPEG says where it ends, so the record's other features do no harm.
        image = Image.open(io.BytesIO(payload[payload.index(b"\xff\xd8\xff") :])).convert("RGB")
        rows.append(model(preprocess(image)[None]).softmax(1).numpy())
    return np.concatenate(rows)


def rows_of(address: str, pipeline: dict[str, Any], field: str) -> NDArray[Any]:
    return np.concatenate(
        [batch[field][batch["valid"]] for batch in ladle.Loader(address, pipeline)]
    )


def compare(address: str, name: str, shards: list[Path]) -> bool:
    model = timm.create_model(name, pretrained=True).eval()
    settings = timm.data.resolve_data_config(model=model)
    pipeline = scoring_pipeline(settings)
    rows = []
    scoring = ladle.Loader(address, pipeline)
    with scoring.write_labels("teacher", top_k=5) as writer:
        for batch in scoring:
            probabilities = model(torch.from_numpy(batch["image"])).softmax(1)
            writer.add(batch, probabilities)
            rows.append(probabilities.numpy()[batch["valid"]])
    ours, theirs = np.concatenate(rows), through_timm(model, settings, shards)
    agree = ours.argmax(1) == theirs.argmax(1)
    right = ours.argmax(1) == rows_of(address, pipeline, "label")
    print(f"top class agrees on {agree.sum()} of {len(agree)} images; it is right on {right.sum()}")
    print(f"largest difference in a probability: {np.abs(ours - theirs).max():.4f}")

    passed = bool(agree.mean() >= 0.99)
    for rules in RULES:
        pipeline["sources"] = [{"dataset": "pool", "labels": {"version": "teacher", **rules}}]
        selected = np.sort(rows_of(address, pipeline, "index"))
        same = np.array_equal(selected, numpy_selection(ours, **rules))
        print(f"{', '.join(rules)}: {len(selected)} rows, {'as' if same else 'UNLIKE'} NumPy's")
        passed &= same
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", nargs="+", type=Path, help="of JPEGs, with classes from 0")
    parser.add_argument("--model", default="resnet18.a1_in1k")
    args = parser.parse_args()
    shards = sorted(shard.resolve() for shard in args.shards)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        config = Path(folder, "config.json")
        pool = {"input_path": list(map(str, shards)), "labels_dir": "labels"}
        config.write_text(json.dumps({"datasets": {"pool": pool}}))
        with ladle.serve(config) as server:
            passed = compare(server.address, args.model, shards)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
