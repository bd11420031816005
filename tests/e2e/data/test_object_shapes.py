"""Boxes in each format, masks from polygons and run lengths, and both on turned photos."""

import io
import json

import numpy as np
import pytest
from PIL import Image, ImageOps

import ladle
from commands import output_of
from devtools.annotation_files import coco_object, packed, runs_of
from files import with_orientation, write_files
from object_files import (
    HEIGHT,
    SCENES,
    WIDTH,
    coco,
    detect,
    objects_of,
    outline,
    rectangle,
    write_coco,
)
from support import column, pipeline, read, write_config


def test_box_formats(serve, tmp_path):
    write_coco(tmp_path)
    server = serve(write_config(tmp_path, {"d": {"input_path": "."}}))
    doubled = [{"resize": {"size": [80, 96]}}]
    for name, box, sides in (
        ("yxyx", [20, 12, 60, 48], [80, 96]),
        ("xyxy", [12, 20, 48, 60], [96, 80]),
        ("xywh", [12, 20, 36, 40], [96, 80]),
        ("cxcywh", [30, 40, 36, 40], [96, 80]),
    ):
        shares = np.divide(box, sides * 2).tolist()
        for told, expected in ((name, box), (f"normalized_{name}", shares)):
            boxes = read(server, detect(transforms=doubled, box_format=told), 1)[0]["boxes"][0]
            assert boxes[[0, 3]].tolist() == [expected, [-1] * 4]
    stored = detect(transforms=doubled, box_format="xywh", source_coordinates=True)
    assert objects_of(server, stored)[0][0] == [6, 10, 18, 20]


def walked(polygon):
    """A polygon's mask by COCO's definition, one step of the fine grid at a time."""
    corners = (np.reshape(polygon, (-1, 2)) * 5 + 0.5).astype(int)
    changes = np.zeros((HEIGHT + 1, WIDTH), int)
    for ends in zip(corners, np.roll(corners, 1, 0), strict=True):
        spans = np.abs(ends[0] - ends[1])
        along = int(spans[1] > spans[0])
        start, end = sorted(ends, key=lambda corner, along=along: corner[along])
        steps = np.arange(spans[along] + 1)
        points = (start + (end - start) / max(spans[along], 1) * steps[:, None] + 0.5).astype(int)
        x, y = np.minimum(points[:-1], points[1:]).T
        crosses = (points[:-1, 0] != points[1:, 0]) & (x % 5 == 2) & (x > 0) & (x < 5 * WIDTH)
        rows = np.clip(np.ceil((y[crosses] - 2) / 5), 0, HEIGHT).astype(int)
        np.add.at(changes, (rows, x[crosses] // 5), 1)
    return changes.cumsum(0)[:-1] % 2


def test_polygons_and_runs_give_the_masks_of_their_pngs(serve, tmp_path):
    rng = np.random.default_rng(0)
    content, masks = coco([[]]), []
    for n in range(60):
        polygons = [
            rng.uniform(-9, 57, 2 * rng.integers(3, 8)).round(n % 3) for _ in range(1 + n % 2)
        ]
        masks.append(np.any([walked(each) for each in polygons], 0).astype(np.uint8))
        runs = {"size": [HEIGHT, WIDTH], "counts": runs_of(masks[-1])}
        forms = {0: runs, 1: runs | {"counts": packed(runs["counts"])}}
        shape = forms.get(n % 5, [each.tolist() for each in polygons])
        content["annotations"].append(
            coco_object(n, 100, 2, outline(4, 8, 40, 36)) | {"segmentation": shape}
        )
    write_coco(tmp_path / "in", content=content)
    output_of("pack", "in", "packed", cwd=tmp_path)
    server = serve(
        write_config(tmp_path, {name: {"input_path": name} for name in ("in", "packed")})
    )
    detection = {"include_mask": True, "max_num_instances": 60}
    assert objects_of(server, detect("in", **detection), "masks") == [np.array(masks).tolist()]

    moved = ["random_flip", {"resize_and_crop": {"size": 50, "scale": [0.4, 2.5]}}]
    for transforms in (moved, ["random_vertical_flip", *moved], [*moved, "rand_augment"]):
        for crop in ({}, {"mask_crop_size": 9}):
            shapes, pngs = (
                read(server, pipeline(name, 8, transforms, detection=detection | crop), 1)[0][
                    "masks"
                ]
                for name in ("in", "packed")
            )
            assert shapes.max() == 1
            assert np.allclose(shapes, pngs, atol=1e-3 if crop else 0)


def test_objects_stay_on_their_pixels_whichever_way_up_a_photo_is_served(serve, tmp_path):
    stored = Image.fromarray(255 * rectangle(6, 10, 24, 30)).convert("RGB")
    yolo = {"data.yaml": b"train: images\nnc: 1\n"}
    content = coco([SCENES[0][:1]] * 8)
    for i, image in enumerate(content["images"]):
        image["file_name"] = f"{i}.png"
        yolo[f"images/{i}.png"] = with_orientation(stored, i + 1, "PNG")
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(yolo[f"images/{i}.png"])))
        corners = np.divide(outline(*upright.getbbox()), upright.size * 4)
        yolo[f"labels/{i}.txt"] = " ".join(map(str, [0, *corners])).encode()
    by_size = coco([])
    by_size["images"] = [content["images"][5] | {"height": WIDTH, "width": HEIGHT}]
    by_size["annotations"] = [coco_object(0, 105, 2, outline(10, 6, 30, 24))]
    texts = {"stored.json": content, "by_size.json": by_size}
    write_files(tmp_path, yolo | {name: json.dumps(each).encode() for name, each in texts.items()})
    on_stored = {"input_path": "stored.json", "decoder": {"drawn_upright": False}}
    output_of("pack", "data.yaml", "packed", cwd=tmp_path)
    datasets = {
        "yolo": {"input_path": "data.yaml"},
        "yolo_stored": {"input_path": "data.yaml", "apply_exif_orientation": False},
        "coco": on_stored,
        "coco_upright": on_stored | {"apply_exif_orientation": True},
        "by_size": {"input_path": "by_size.json"},
        "packed": {"input_path": "packed"},
        "unknown": {"input_path": "stored.json"},
    }
    server = serve(write_config(tmp_path, datasets))
    padded = [{"pad_to_size": {"size": 48, "fill": [0, 0, 0]}}]
    for name, turned in zip(datasets, (4, 0, 0, 4, 1, 4), strict=False):
        batches = read(server, detect(name, padded, include_mask=True))
        assert (column(batches, "image_info")[:, 0, 0] == WIDTH).sum() == turned
        for batch in batches:
            shown = batch["image"][0, :, :, 0] // 255
            assert (batch["masks"][0, 0] == shown).all()
            assert np.allclose(batch["boxes"][0, 0], Image.fromarray(shown).getbbox(), atol=1e-4)
    with pytest.raises(ladle.LadleError, match=r"1.png.*EXIF orientation 2"):
        read(server, detect("unknown", padded))
