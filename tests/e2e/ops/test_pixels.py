"""Decoding, geometry and tensor formats, against Pillow and NumPy."""

import ml_dtypes
import numpy as np
import pytest
from PIL import Image

from devtools import images
from support import (
    NORMALIZE,
    assert_crops_are_pillows,
    decode,
    each_once,
    largest_difference,
    pipeline,
    read,
    record,
    ruler,
)


def test_cropped_jpeg_equals_pillows_full_decode_on_every_pass(serve, config, photos):
    fresh = serve(config)
    for _ in range(2):
        crops = each_once(fresh, "pseudo", [{"center_crop": {"size": [21, 34]}}])
        for crop, encoded in zip(crops, photos["pseudo"], strict=True):
            full = np.asarray(decode(encoded))
            top = round((full.shape[0] - 21) / 2)
            assert (crop == full[top : top + 21, 28:62]).all()


def test_crops_of_twelve_megapixel_photos(serve_shards):
    tile = np.asarray(images.photo(1, 1000, 1000))
    photo = Image.fromarray(np.tile(tile, (3, 4, 1)))
    variants = [{"subsampling": 0, "optimize": True}, {"restart_marker_rows": 3}, {"quality": 98}]
    encoded = [images.encode(photo, **options) for options in variants]
    server = serve_shards(data=[record(each, 0) for each in encoded])
    assert_crops_are_pillows(server, "data", [decode(each) for each in encoded], [1201, 1599], 4)


@pytest.mark.parametrize(
    ("mode", "file_format", "options"),
    [
        ("L", "JPEG", {}),
        ("RGB", "JPEG", {"progressive": True}),
        ("CMYK", "JPEG", {}),
        ("RGBA", "PNG", {}),
        ("P", "PNG", {}),
        ("L", "PNG", {}),
        ("RGB", "WEBP", {"lossless": True}),
        ("RGB", "BMP", {}),
        ("RGB", "TIFF", {}),
        ("P", "GIF", {}),
    ],
)
def test_formats(serve_shards, mode, file_format, options):
    encoded = images.encode(images.photo(1, 30, 41).convert(mode), file_format, **options)
    pixels = each_once(serve_shards(data=[record(encoded, 0)]), "data", [])
    assert largest_difference(pixels[0], decode(encoded)) <= (mode == "CMYK")


@pytest.mark.parametrize("size", [(24, 24), (7, 90), (200, 150), (1, 1)])
def test_resize_is_within_one_level_of_pillow(server, photos, size):
    resized = each_once(server, "labeled", [{"resize": {"size": size}}])
    for ours, encoded in zip(resized, photos["labeled"], strict=True):
        theirs = decode(encoded).resize(size[::-1], Image.Resampling.BILINEAR)
        assert largest_difference(ours, theirs) <= 1


def test_resize_without_antialiasing_takes_two_taps(server, photos):
    def axis(pixels, size):
        at = np.clip((np.arange(size) + 0.5) * len(pixels) / size - 0.5, 0, len(pixels) - 1)
        low, weight = at.astype(int), (at % 1)[:, None, None]
        return (pixels[low] * (1 - weight) + pixels[np.ceil(at).astype(int)] * weight).swapaxes(
            0, 1
        )

    resized = each_once(server, "labeled", [{"resize": {"size": [19, 23], "antialias": False}}])
    for ours, encoded in zip(resized, photos["labeled"], strict=True):
        assert largest_difference(ours, axis(axis(np.asarray(decode(encoded)), 19), 23)) < 1


def test_center_crop_by_fraction(server, photos):
    crops = each_once(server, "odd", [{"center_crop": {"fraction": 0.875}}])
    assert (crops[0] == np.asarray(decode(photos["odd"][0]))[2:34, 10:42]).all()


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_random_crop_reaches_every_window_of_the_padded_image(server, photos, mode):
    crop = {"random_crop": {"size": [37, 53], "padding": [1, 2, 3, 0], "padding_mode": mode}}
    batch = read(server, pipeline("odd", 400, [crop]), 1)[0]
    seen = set()
    for ours, index in zip(batch["image"], batch["index"], strict=True):
        padded = np.pad(np.asarray(decode(photos["odd"][index])), [(2, 0), (1, 3), (0, 0)], mode)
        (place,) = (
            at for at in np.ndindex(3, 5) if (padded[at[0] :, at[1] :][:37, :53] == ours).all()
        )
        seen.add(place)
    assert len(seen) == 15


def test_random_resized_crop_draws_area_shape_and_place_as_torchvision_does(serve_shards):
    crop = {"random_resized_crop": {"size": 16, "scale": [0.1, 0.5], "ratio": [0.5, 2]}}
    crops = read(serve_shards(ruler=[ruler(256, 256)]), pipeline("ruler", 4000, [crop]), 1)[0]
    first, last = (crops["image"][:, at, at, :2].astype(float) for at in (1, 14))
    height, width = ((last - first) * 16 / 13).T
    quartiles = [25, 50, 75]
    area = np.percentile(height * width / 256**2, quartiles)
    np.testing.assert_allclose(area, [0.2, 0.3, 0.4], atol=0.015)
    shape = np.percentile(np.log2(width / height), quartiles)
    np.testing.assert_allclose(shape, [-0.5, 0, 0.5], atol=0.06)
    place = ((first + last + 1)[:, 0] / 2 - height / 2) / (256 - height)
    np.testing.assert_allclose(np.percentile(place, quartiles), [0.25, 0.5, 0.75], atol=0.04)


def test_flip_happens_half_the_time(server, photos):
    batch = read(server, pipeline("odd", 2000, ["random_flip"]), 1)[0]
    originals = np.stack([decode(encoded) for encoded in photos["odd"]])[batch["index"]]
    flipped = (batch["image"] == originals[:, :, ::-1]).all(axis=(1, 2, 3))
    assert (batch["image"][~flipped] == originals[~flipped]).all()
    assert flipped.mean() == pytest.approx(0.5, abs=0.04)


def test_cutout_paints_one_clipped_box(server):
    cutout = {"cutout": {"size": [10, 6], "fill": [255, 0, 255]}}
    painted = (read(server, pipeline("small", 500, [cutout]), 1)[0]["image"] == [255, 0, 255]).all(
        3
    )
    heights, widths = painted.any(2).sum(1), painted.any(1).sum(1)
    assert (painted.sum((1, 2)) == heights * widths).all()
    assert (heights.min(), heights.max(), widths.min(), widths.max()) == (5, 10, 3, 6)


@pytest.mark.parametrize("layout", ["hwc", "chw"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, ml_dtypes.bfloat16])
@pytest.mark.parametrize("finished_by", ["client", "server"])
@pytest.mark.usefixtures("either_transport")
def test_normalize_is_one_multiply_and_one_add(server, photos, dtype, layout, finished_by):
    spec = pipeline("odd", 5, [NORMALIZE], dtype=dtype.__name__, layout=layout, shuffle=False)
    # Sources that are normalised differently cannot share the compact form.
    other = (
        NORMALIZE if finished_by == "client" else {"normalize": {"mean": [0] * 3, "std": [255] * 3}}
    )
    spec["sources"].append({"dataset": "odd", "data_ratio": 0.25, "transforms": [other]})
    ours = read(server, spec, 1)[0]["image"][:4]

    mean, std = map(np.array, NORMALIZE["normalize"].values())
    pixels = np.stack([decode(encoded) for encoded in photos["odd"]])
    expected = (pixels * np.float32(1 / std) + np.float32(-mean / std)).astype(dtype)
    assert ours.dtype == dtype
    assert (ours == (expected if layout == "hwc" else expected.transpose(0, 3, 1, 2))).all()
