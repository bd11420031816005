"""Generates a small dataset, serves it, streams batches and draws a contact sheet."""

import itertools
import shutil
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import ladle
from devtools import images, tfrecord

RECORDS_PER_SHARD = 40
STEPS = 100


def generate(folder: Path, name: str, shards: int, first_seed: int) -> None:
    for shard in range(shards):
        start = first_seed + shard * RECORDS_PER_SHARD
        records = []
        for seed in range(start, start + RECORDS_PER_SHARD):
            label = seed % images.NUM_SHAPES
            jpeg = images.encode(images.photo(seed, 375, 500, shape=label), quality=90)
            records.append(tfrecord.example({"image/encoded": jpeg, "image/class/label": label}))
        tfrecord.write_shard(folder / f"{name}-{shard}.tfrecord", records)


def draw_sheet(
    batch: ladle.Batch, names: list[str], normalize: dict[str, list[float]]
) -> Image.Image:
    pixels = np.rint(batch["image"] * normalize["std"] + normalize["mean"]).astype(np.uint8)
    rows, height, width, _ = pixels.shape
    columns, caption = 8, 22
    sheet = Image.new("RGB", (columns * width, -(-rows // columns) * (height + caption)), "white")
    for row in range(rows):
        x, y = row % columns * width, row // columns * (height + caption)
        sheet.paste(Image.fromarray(pixels[row]), (x, y))
        text = f"{names[batch['source'][row]]} #{batch['index'][row]}, class {batch['label'][row]}"
        ImageDraw.Draw(sheet).text((x + 4, y + height + 2), text, fill="black", font_size=15)
    return sheet


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    generate(folder, "labeled", shards=1, first_seed=0)
    generate(folder, "pseudo", shards=3, first_seed=1000)
    config = shutil.copy(Path(__file__).with_name("demo.yaml"), folder)
    print(f"config:        {config}")

    with (
        ladle.serve(config, cache_dir=folder / "cache") as server,
        ladle.Loader(server.address, "train") as loader,
    ):
        description = loader.describe()
        first = next(loader)
        start = time.perf_counter()
        sources = [batch["source"] for batch in itertools.islice(loader, STEPS)]
        seconds = time.perf_counter() - start

    names = [source["dataset"] for source in description["sources"]]
    counts = np.bincount(np.concatenate(sources))
    mix = " + ".join(f"{count / STEPS:g} {name}" for count, name in zip(counts, names, strict=True))
    print(f"batch:         {first['image'].dtype} {first['image'].shape}")
    print(f"mix:           {mix} rows a batch, over {STEPS} batches")
    print(f"speed:         {counts.sum() / seconds:,.0f} images/s")
    normalize = description["pipeline"]["transforms"][-1]["normalize"]
    draw_sheet(first, names, normalize).save(folder / "sheet.png")
    print(f"contact sheet: {folder / 'sheet.png'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
