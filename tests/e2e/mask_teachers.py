"""A pool, and a teacher of its masks. An image's red level tells each pixel's class, and its
green level the confidence, so a batch's pixels alone say what its mask must be.
"""

import numpy as np
from PIL import Image

import ladle
from files import with_orientation, write_files
from mask_files import blobs
from support import column, write_config

RECORDS, CLASSES, IGNORED = 6, 4, 255
FLIPS = [{"random_flip": {}}, {"random_vertical_flip": {}}]
PADDED = [*FLIPS, {"pad_to_size": {"size": 64}}]
STUDENT = [*FLIPS, {"pad_if_smaller": {"size": 48}}, {"random_crop": {"size": 48}}]
GEOMETRIES = {
    "smaller": [*FLIPS, {"resize_and_crop": {"size": [24, 32]}}],
    "larger": [*FLIPS, {"resize": {"size": [128, 96]}}],
    "cropped": [{"random_resized_crop": {"size": [32, 40], "scale": [0.4, 0.8]}}],
}


def scene(seed):
    """Each pixel's class, and its confidence in hundredths."""
    height, width = 30 + 3 * seed, 57 - 2 * seed
    y, x = np.indices((height, width))
    return blobs(seed, height, width, CLASSES), 30 + (x + 2 * y) % 71


def write_pool(folder, seeds=range(RECORDS), **settings):
    for seed in seeds:
        classes, levels = scene(seed)
        image = Image.fromarray(np.dstack([60 * classes, levels, 0 * levels + 200]).astype("u1"))
        write_files(folder / "pool", {f"{seed}.png": with_orientation(image, 1 + seed % 8, "PNG")})
    pool = {"input_path": "pool", "labels_dir": "labels", "apply_exif_orientation": False}
    stated = {name: value for name, value in (pool | settings).items() if value is not None}
    return write_config(folder, {"pool": stated})


def classes_in(pixels):
    return np.rint(pixels[..., 0] / 60).astype(int)


def teach(pixels):
    confidence = (pixels[..., 1] / 100).astype(np.float32).clip(0, 1)
    return {"mask": classes_in(pixels), "confidence": confidence}


def softmax(pixels):
    top = teach(pixels)["confidence"].clip(0.3, 1)[..., None]
    is_top = np.eye(CLASSES, dtype=bool)[classes_in(pixels)]
    return {"probabilities": np.where(is_top, top, (1 - top) / (CLASSES - 1))}


def spec(source, transforms, rows=4, **fields):
    pipeline = {
        "global_batch_size": rows,
        "dtype": "uint8",
        "num_classes": CLASSES,
        "sources": [{"dataset": "pool", **source}],
        "segmentation": {},
        "transforms": transforms,
    }
    return {name: value for name, value in (pipeline | fields).items() if value is not None}


def scoring(transforms=PADDED, source=None, **fields):
    return spec(
        {"unlabeled": True, **(source or {})}, transforms, **{"is_training": False} | fields
    )


def student(labels, transforms=STUDENT, **fields):
    labels = {"version": labels} if isinstance(labels, str) else labels
    return spec({"labels": labels}, transforms, **fields)


def score(server, version, pipeline=None, teacher=teach, world_size=1):
    for rank in range(world_size):
        with (
            ladle.Loader(server.address, pipeline or scoring(), rank, world_size) as loader,
            loader.write_labels(version) as writer,
        ):
            for batch in loader:
                writer.add(batch, **teacher(batch["image"]))
    return writer.close()


def stored(server, version):
    return ladle.Client(server.address).read_labels("pool", version, probabilities=True)


def assert_stores_the_scenes(server, version, seeds=range(RECORDS)):
    rows = stored(server, version)
    assert rows["key"].tolist() == [f"{seed}.png" for seed in seeds]
    for seed, mask, confidence in zip(seeds, rows["mask"], rows["pixel_confidence"], strict=True):
        classes, levels = scene(seed)
        assert np.array_equal(mask, classes)
        assert np.array_equal(confidence, np.float32(levels / 100))


def assert_masks_are_on_their_pixels(batches, least=(0,) * CLASSES):
    pixels = column(batches, "image")
    classes = classes_in(pixels)
    is_kept = (pixels[..., 2] == 200) & (pixels[..., 1] >= np.take(least, classes))
    assert 0.01 < is_kept.mean() < 1
    assert np.array_equal(column(batches, "mask"), np.where(is_kept, classes, IGNORED))
