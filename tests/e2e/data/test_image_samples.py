"""Samples of any depth and layout become the right levels, or the image is refused by its cause."""

import json
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image

import ladle
import tiffs
from commands import run
from devtools import images, tfrecord
from files import dots, pixels, write_files
from support import (
    assert_crops_are_pillows,
    decode,
    each_once,
    largest_difference,
    pipeline,
    record,
    write_config,
)
from tiffs import tiff

SIZE = (21, 35)
LAYOUTS = [
    {},
    {"rows": 100, "deflate": True},
    {"order": ">"},
    {"planar": True},
    {"tile": 16},
    {"tile": 16, "planar": True, "deflate": True, "order": ">"},
]


def noise(bands, bits=8):
    values = np.random.default_rng(bits).integers(0, 1 << bits, (*SIZE, bands))
    return values.astype(np.uint8 if bits <= 8 else np.uint16)


def levels(samples, low, high):
    scaled = (np.atleast_3d(samples).astype(float) - low) * 255 / (high - low)
    return np.broadcast_to(np.clip(scaled, 0, 255), (*scaled.shape[:2], 3))


def png(samples, bits=None):
    """Gray or RGB, at depths that Pillow does not write."""
    samples = np.atleast_3d(samples)
    height, width, bands = samples.shape
    bits = bits or 8 * samples.itemsize
    rows = b"".join(b"\0" + tiffs.packed(row[None], bits, ">") for row in samples)
    header = struct.pack(">IIBB3x", width, height, bits, 0 if bands == 1 else 2)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def shard(contents, **settings):
    return [record(content, 0) for content in contents], settings


def check(folder, contents, **settings):
    tfrecord.write_shard(folder / "shard", shard(contents)[0])
    result = run("check", folder / "shard", "--settings", json.dumps(settings))
    return result.returncode, result.stdout + result.stderr


def assert_all_near(server, expected, dataset="a", tolerance=0.501):
    served = each_once(server, dataset, [])
    differences = [largest_difference(*pair) for pair in zip(served, expected, strict=True)]
    assert {i: value for i, value in enumerate(differences) if value > tolerance} == {}


def test_a_tiff_of_any_depth_and_layout_spans_its_types_range(serve_shards):
    contents, expected = [], []
    for bits in (1, 2, 4, 8, 10, 12, 14, 16):
        white = (1 << bits) - 1
        gray, colour = noise(1, bits), noise(3, bits)
        signed = (gray.astype(int) - (1 << bits - 1)).astype("i1" if bits <= 8 else "i2")
        kinds = [
            (gray, tiffs.GRAY, (), gray),
            (gray, tiffs.WHITE_IS_ZERO, (), white - gray),
            (signed, tiffs.GRAY, (), gray),
            (np.dstack([gray, ~gray]), tiffs.GRAY, [tiffs.ALPHA], gray),
            (colour, tiffs.RGB, (), colour),
            (colour, tiffs.GRAY, [tiffs.UNSPECIFIED] * 2, colour),
            (np.dstack([colour, gray, gray]), tiffs.RGB, [tiffs.ALPHA, tiffs.UNSPECIFIED], colour),
        ]
        for samples, photometric, extra, shown in kinds:
            for layout in LAYOUTS:
                contents.append(tiff(samples, photometric, bits=bits, extra=extra, **layout))
                expected.append(levels(shown, 0, white))
    assert_all_near(serve_shards(a=shard(contents)), expected, tolerance=0.999)


def test_crops_of_tiffs_with_alpha_ink_or_a_palette_are_pillows(serve_shards):
    colours = np.random.default_rng(0).integers(0, 256, 3 * 16) * 257
    # Pillow rounds the product of two inks, and libtiff does not.
    inks = np.dstack([noise(3), 255 * noise(1, 1)])
    kinds = [
        (noise(4), tiffs.RGB, {"extra": [tiffs.APPLIED_ALPHA]}),
        (noise(4), tiffs.RGB, {"extra": [tiffs.ALPHA]}),
        (inks, tiffs.CMYK, {}),
        (noise(1, 4), tiffs.PALETTE, {"bits": 4, "tags": {320: colours.tolist()}}),
    ]
    contents = [tiff(*kind, **more, **layout) for *kind, more in kinds for layout in LAYOUTS]
    originals = [decode(tiff(*kind, **more)) for *kind, more in kinds for _ in LAYOUTS]
    assert_crops_are_pillows(serve_shards(a=shard(contents)), "a", originals, [9, 19], 2)


def test_a_tiff_of_ycbcr_is_converted(serve_shards):
    photo = images.photo(0, *SIZE).convert("YCbCr")
    contents = [
        images.encode(photo.copy(), "TIFF", compression=compression, strip_size=800)
        for compression in ("tiff_lzw", "jpeg")
    ]
    assert_all_near(serve_shards(a=shard(contents)), map(decode, contents), tolerance=0)


def test_a_tiff_of_one_large_strip_is_read_row_by_row(serve_shards):
    image = np.tile(noise(3), (60, 40, 1))
    server = serve_shards(a=shard([tiff(image, tiffs.RGB, rows=len(image), deflate=True)]))
    assert np.array_equal(pixels(server, "a"), image)


def test_a_tiff_that_cannot_be_shown_is_refused_by_its_cause(tmp_path):
    causes = {
        "has 2 bands": tiff(noise(2), extra=[0]),
        "has 4 bands": tiff(noise(4), extra=[0] * 3, planar=True),
        "has 13 bands": tiff(noise(13, 16), extra=[0] * 12),
        "32-bit samples that are floats": tiff(noise(1).astype("f4")),
        "complex 64-bit samples": tiff(noise(1).astype("f8"), tags={339: [6]}),
        "compression 34712": tiff(noise(1), tags={259: [34712]}),
    }
    status, output = check(tmp_path, [tiff(noise(1)), *causes.values()])
    assert status == 1
    assert [cause for cause in causes if cause not in output] == []
    assert "damaged" not in output


def bmp(samples, masks, bits, header_bytes=40, top_first=False):
    height, width, _ = samples.shape
    lowest_bits = np.array([mask & -mask for mask in masks])
    words = (samples * lowest_bits).sum(2).astype(f"<u{bits // 8}")
    words = np.pad(words, [(0, 0), (0, -width % (32 // bits))])
    info = struct.pack(
        "<IiiHHI20x3I", header_bytes, width, -height if top_first else height, 1, bits, 3, *masks
    ).ljust(header_bytes, b"\0")
    rows = (words if top_first else words[::-1]).tobytes()
    return b"BM" + struct.pack("<I4xI", 14 + len(info) + len(rows), 14 + len(info)) + info + rows


def test_a_bmps_masks_say_where_its_colours_are(serve_shards):
    contents, expected = [], []
    for bits, depth, masks in [
        (32, 8, (0xFF000000, 0xFF0, 0xFF0000)),
        (32, 8, (0xFF, 0xFF00, 0xFF0000)),
        (32, 10, (0x3FF00000, 0xFFC00, 0x3FF)),
        (16, 4, (0xF00, 0xF0, 0xF)),
        (16, 5, (0x1F, 0x3E0, 0x7C00)),
    ]:
        for header_bytes, top_first in ((40, False), (56, True), (124, False)):
            contents.append(bmp(noise(3, depth), masks, bits, header_bytes, top_first))
            expected.append(levels(noise(3, depth), 0, (1 << depth) - 1))
    server = serve_shards(a=shard(contents), cut=shard([contents[0], contents[0][:-1]]))
    assert_all_near(server, expected, tolerance=0.999)
    with pytest.raises(ladle.DataError, match="damaged or cut off"):
        pixels(server, "cut", 1)


def test_value_range_holds_for_samples_of_every_type(serve_shards):
    gray, colour = noise(1, 12), noise(3, 12)
    signed = gray.astype(int) - 2000
    kinds = [
        (png(gray), gray),
        (png(colour), colour),
        (tiff(gray), gray),
        (tiff(colour, tiffs.RGB, bits=12), colour),
        (b"P5 35 21 4095\n" + gray.astype(">u2").tobytes(), gray),
        (b"P6 35 21 65535\n" + colour.astype(">u2").tobytes(), colour),
        (tiff(gray.astype("u4")), gray),
        *(
            (tiff(signed.astype(dtype), **layout), signed.astype(dtype))
            for dtype in ("i2", "i4", "i8", "f2", "f4", "f8")
            for layout in LAYOUTS
        ),
    ]
    server = serve_shards(a=shard([content for content, _ in kinds], value_range=[-1000, 3000]))
    assert_all_near(server, [levels(samples, -1000, 3000) for _, samples in kinds])


def test_value_range_holds_for_a_jpeg_of_12_bits(serve_shards):
    # Blocks of one value each lose next to nothing in a JPEG.
    gray = np.arange(0, 4096, 256).reshape(4, 4).repeat(8, axis=0).repeat(8, axis=1)
    pgm = b"P5 32 32 4095\n" + gray.astype(">u2").tobytes()
    command = ["cjpeg", "-precision", "12", "-quality", "100"]
    jpeg = subprocess.run(command, input=pgm, capture_output=True, check=True).stdout
    server = serve_shards(a=shard([jpeg], value_range=[500, 2500]), whole=shard([jpeg]))
    assert_all_near(server, [levels(gray, 500, 2500)], tolerance=1)
    assert_all_near(server, [levels(gray, 0, 4095)], "whole", tolerance=1)


def test_value_range_holds_for_every_format_of_up_to_8_bits(serve_shards):
    photo = Image.fromarray(noise(3, 4))
    formats = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
    contents = [images.encode(photo.copy(), name) for name in formats]
    stored = [np.asarray(decode(content)) for content in contents]
    gray = noise(1, 4)
    text = b"P2 35 21 15\n" + b"".join(b"%d " % value for value in gray.flat)
    shallow = [png(gray, 4), tiff(gray, bits=4), b"P5 35 21 15\n" + gray.tobytes(), text]
    server = serve_shards(
        a=shard(contents + shallow, value_range=[2, 12]),
        raw=shard(
            [photo.tobytes()], value_range=[2, 12], raw_shape=[*SIZE, 3], raw_channels_first=False
        ),
    )
    assert_all_near(server, [levels(each, 2, 12) for each in stored + [gray] * len(shallow)])
    assert_all_near(server, [levels(noise(3, 4), 2, 12)], "raw")


def test_floats_that_are_no_numbers_are_clipped(serve_shards):
    floats = np.array([[np.nan, -np.inf, 0.5, np.inf]], "f4")
    server = serve_shards(a=shard([tiff(floats)], value_range=[0, 1]))
    assert pixels(server, "a")[0, :, 0].tolist() == [0, 0, 128, 255]


@pytest.mark.parametrize("value_range", [[1], [0, 1, 2], [5, 5], [9, 0], [0, 1e300]])
def test_a_value_range_is_two_rising_numbers(tmp_path, value_range):
    status, output = check(tmp_path, [png(noise(1))], value_range=value_range)
    assert status != 0
    assert "value_range" in output


def test_an_image_too_shallow_for_the_value_range_is_bad(tmp_path):
    status, output = check(tmp_path, [png(noise(1, 12)), png(noise(1))], value_range=[0, 4095])
    assert status == 1
    assert "go from 0 to 255, so value_range [0, 4095] would leave it nearly blank" in output


def test_a_run_does_not_resume_with_another_value_range(serve_shards):
    first, second = (
        serve_shards(a=shard([png(noise(1, 12))], value_range=[0, high])) for high in (4095, 4000)
    )
    with ladle.Loader(first.address, pipeline("a")) as loader:
        state = loader.state_dict()
    with (
        ladle.Loader(second.address, pipeline("a")) as loader,
        pytest.raises(ladle.LadleError, match="values from 0 to 4000"),
    ):
        loader.load_state_dict(state)


@pytest.mark.parametrize("encode", [png, lambda samples: tiff(samples, tiffs.RGB)])
def test_deep_images_that_are_nearly_black_are_refused(serve_shards, tmp_path, encode):
    dark, bright = encode(noise(3, 12)), encode(noise(3, 16))
    server = serve_shards(
        dark=shard([bright, dark, dark]),
        few=shard([dark, bright, bright]),
        meant=shard([dark], value_range=[0, 65535]),
    )
    advice = r"nearly black.*set value_range: \[0, 4095\]"
    with pytest.raises(ladle.ConfigError, match=advice):
        pixels(server, "dark")
    assert np.array_equal(pixels(server, "meant"), pixels(server, "few"))
    status, output = check(tmp_path, [dark])
    assert (status, "nearly black" in output) == (1, True)


def test_pack_stores_images_as_the_range_makes_them(serve, tmp_path):
    gray = noise(1, 12)
    write_files(tmp_path / "tree/class", {"0.png": png(gray), "1.tif": tiff(gray)})
    assert "--range" in run("pack", tmp_path / "tree", tmp_path / "shards").stderr
    assert run("pack", tmp_path / "tree", tmp_path / "shards", "--range=0,4095").returncode == 0
    server = serve(write_config(tmp_path, {"a": {"input_path": "shards"}}))
    assert_all_near(server, [levels(gray, 0, 4095)] * 2)


@pytest.mark.parametrize(
    "features",
    [
        {"featuresDict": {"features": {"image": {"image": {"dtype": "float32"}}}}},
        {"type": "FeaturesDict", "content": {"image": {"content": {"dtype": "float32"}}}},
    ],
)
def test_tfds_float_images_need_a_value_range(serve, tmp_path, features):
    floats = noise(1).astype("<f4") / 100 - 1
    content = images.encode(Image.fromarray(floats.view(np.uint8)), "PNG")
    other = {"featuresDict": {"features": {"depth": {"image": {"dtype": "float32"}}}}}
    for name, description in (("floats", features), ("bytes", other)):
        write_files(tmp_path / name, {"features.json": json.dumps(description).encode()})
        example = tfrecord.example({"image": content, "label": 0})
        tfrecord.write_shard(tmp_path / name / "set-train.tfrecord-00000-of-00001", [example])
    datasets = {
        "plain": {"input_path": "floats"},
        "a": {"input_path": "floats/*.tfrecord-*", "value_range": [-1, 1]},
        "bytes": {"input_path": "bytes"},
    }
    server = serve(write_config(tmp_path, datasets))
    with pytest.raises(ladle.ConfigError, match=r"'image' is float32.*set value_range"):
        pixels(server, "plain")
    assert_all_near(server, [levels(floats, -1, 1)])
    assert np.array_equal(pixels(server, "bytes"), decode(content))


@pytest.mark.parametrize("prefix", ["image/", ""])
def test_a_raw_shape_must_agree_with_the_size_that_the_record_states(serve_shards, prefix):
    def stating(height, width):
        sides = {f"{prefix}height": height, f"{prefix}width": width}
        return [tfrecord.example({"image": noise(3).tobytes(), "label": 0, **sides})]

    server = serve_shards(
        swapped=(stating(*SIZE), {"raw_shape": [35, 21, 3], "raw_channels_first": False}),
        right=(stating(*SIZE), {"raw_shape": [*SIZE, 3], "raw_channels_first": False}),
        shrunk=(stating(375, 500), {"raw_shape": [*SIZE, 3], "raw_channels_first": False}),
    )
    with pytest.raises(ladle.LadleError, match=r"set raw_shape: \[21, 35, 3\]"):
        pixels(server, "swapped")
    for name in ("right", "shrunk"):
        assert np.array_equal(pixels(server, name), noise(3))


@pytest.mark.parametrize("extension", ["mpo", "MPO", "jif", "jfi", "pjpeg", "apng", "dib", "btf"])
def test_every_extension_of_a_readable_format_marks_an_image(serve, tmp_path, extension):
    write_files(tmp_path / "tree/class", {"0.png": 10, f"1.{extension}": 20})
    server = serve(write_config(tmp_path, {"a": {"input_path": "tree"}}))
    assert dots(server, "a") == [(10, 0), (20, 0)]
