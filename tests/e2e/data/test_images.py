"""Each kind of image gives Pillow's pixels, and a damaged one is a bad record."""

import base64
import io
import re
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

import ladle
from commands import run
from devtools import avif, images, tfrecord
from files import pixels, with_orientation, write_files
from support import (
    assert_crops_are_pillows,
    decode,
    jpeg,
    largest_difference,
    pipeline,
    read,
    record,
    write_config,
)

PHOTO = images.photo(1, 37, 53, 2)
RGBA = Image.merge("RGBA", [*PHOTO.split(), images.photo(2, 37, 53).convert("L")])
GRAY = PHOTO.convert("L")
PALETTE = PHOTO.quantize(60)
CMYK = Image.merge("CMYK", RGBA.split())


def encoded(image, file_format, frames=1, **options):
    # Pillow keeps the options of a save in the image.
    if frames == 2:
        options |= {"save_all": True, "append_images": [image.rotate(180)]}
    return images.encode(image.copy(), file_format, **options)


def ycck():
    """Adobe's marker says how the four channels are to be read."""
    content = bytearray(encoded(CMYK, "JPEG"))
    content[content.index(b"Adobe") + 11] = 2
    return bytes(content)


KINDS = {
    "progressive JPEG": encoded(PHOTO, "JPEG", progressive=True),
    "gray JPEG": encoded(GRAY, "JPEG"),
    "CMYK JPEG": encoded(CMYK, "JPEG"),
    "YCCK JPEG": ycck(),
    "phone JPEG of two pictures": encoded(PHOTO, "MPO", frames=2),
    "gray PNG": encoded(GRAY, "PNG"),
    "gray PNG with alpha": encoded(RGBA.convert("LA"), "PNG"),
    "one-bit PNG": encoded(PHOTO.convert("1"), "PNG"),
    "RGBA PNG": encoded(RGBA, "PNG"),
    "palette PNG": encoded(PALETTE, "PNG"),
    "palette PNG with tRNS": encoded(PALETTE, "PNG", transparency=3),
    "animated PNG": encoded(PHOTO, "PNG", frames=2),
    "lossy WebP": encoded(PHOTO, "WEBP"),
    "lossless WebP": encoded(PHOTO, "WEBP", lossless=True),
    "WebP with alpha": encoded(RGBA, "WEBP"),
    "animated WebP": encoded(PHOTO, "WEBP", frames=2),
    "BMP": encoded(PHOTO, "BMP"),
    "palette BMP": encoded(PALETTE, "BMP"),
    "one-bit BMP": encoded(PHOTO.convert("1"), "BMP"),
    "BMP with alpha": encoded(RGBA, "BMP"),
    "GIF": encoded(PALETTE, "GIF"),
    "GIF with transparency": encoded(PALETTE, "GIF", transparency=3),
    "transparent GIF after extensions": encoded(
        PALETTE, "GIF", frames=2, transparency=3, loop=0, comment=b"!\xf9\x04\x01" * 99
    ),
    "animated GIF": encoded(PHOTO, "GIF", frames=2),
    "TIFF": encoded(PHOTO, "TIFF"),
    "BigTIFF": encoded(PHOTO, "TIFF", big_tiff=True),
    "LZW TIFF": encoded(PHOTO, "TIFF", compression="tiff_lzw"),
    "JPEG TIFF": encoded(PHOTO, "TIFF", compression="jpeg"),
    "gray TIFF": encoded(GRAY, "TIFF"),
    "gray TIFF with alpha": encoded(RGBA.convert("LA"), "TIFF"),
    "one-bit TIFF": encoded(PHOTO.convert("1"), "TIFF"),
    "palette TIFF": encoded(PALETTE, "TIFF"),
    "TIFF with alpha": encoded(RGBA, "TIFF"),
    "LZW TIFF with alpha": encoded(RGBA, "TIFF", compression="tiff_lzw"),
    "BigTIFF with alpha": encoded(RGBA, "TIFF", big_tiff=True),
    "CMYK TIFF": encoded(CMYK, "TIFF"),
    "TIFF of two pages": encoded(PHOTO, "TIFF", frames=2),
    "PPM": encoded(PHOTO, "PPM"),
    "PGM": encoded(GRAY, "PPM"),
}


def bad_records(folder, contents, *flags):
    tfrecord.write_shard(folder / "shard", [record(image, 0) for image in [jpeg(0), *contents]])
    result = run("check", folder / "shard", *flags)
    found = re.findall(r"bad record (\d+): (.*)", result.stdout)
    return {int(number) - 1: cause for number, cause in found}, result


def test_a_gifs_transparent_colour_may_lie_past_its_palette(tmp_path):
    image = Image.frombytes("P", (5, 1), bytes([0, 1, 2, 3, 7]))
    image.putpalette(range(8 * 3))
    gif = bytearray(encoded(image, "GIF", transparency=7, optimize=False))
    assert gif[10] == 0x82
    gif[10] = 0x81
    del gif[13 + 4 * 3 : 13 + 8 * 3]
    assert bad_records(tmp_path, [bytes(gif)])[1].returncode == 0


def test_every_kind_is_told_from_its_bytes_and_equals_pillow(serve_shards):
    def as_jpeg(image):
        return tfrecord.example({"image/encoded": image, "image/format": b"JPEG"})

    trailed = [content + b"\0stray bytes\n" for content in KINDS.values()]
    server = serve_shards(a=[as_jpeg(image) for image in [*KINDS.values(), *trailed]])
    batch = read(server, pipeline("a", 2 * len(KINDS), is_training=False))[0]["image"]
    differences = {
        name: largest_difference(ours, decode(content))
        for (name, content), ours in zip(KINDS.items(), batch, strict=False)
    }
    # Pillow and libtiff round CMYK differently.
    assert {name: value for name, value in differences.items() if value > ("CMYK" in name)} == {}
    assert (batch[len(KINDS) :] == batch[: len(KINDS)]).all()


@pytest.mark.parametrize("file_format", ["PNG", "TIFF"])
def test_16_bits_are_scaled(serve_shards, file_format):
    deep = np.linspace(0, 65535, 37 * 53).astype(np.uint16).reshape(37, 53)
    server = serve_shards(a=[record(encoded(Image.fromarray(deep), file_format), 0)])
    assert largest_difference(pixels(server, "a"), deep[..., None] / 257) < 1


def test_avif_is_read_from_folders_and_shards_and_is_packed_as_png(serve, tmp_path):
    contents = [avif.encode(PHOTO), avif.encode(RGBA), avif.encode(PHOTO, bits=10)]
    write_files(tmp_path / "files/c", dict(zip(["0.avif", "1.AVIF", "2"], contents, strict=True)))
    tfrecord.write_shard(tmp_path / "shard", [record(content, 0) for content in contents])
    assert run("pack", tmp_path / "files", tmp_path / "packed").returncode == 0
    names = ("files", "shard", "packed")
    server = serve(write_config(tmp_path, {name: {"input_path": name} for name in names}))
    files, shard, packed = (
        read(server, pipeline(name, 3, is_training=False))[0]["image"] for name in names
    )
    assert np.abs(files.astype(int) - np.asarray(PHOTO)).mean((1, 2, 3)).max() < 6
    assert np.array_equal(shard, files)
    assert sorted(map(np.ndarray.tobytes, packed)) == sorted(map(np.ndarray.tobytes, files))


def test_an_avif_that_is_cut_off_or_huge_is_a_bad_record(tmp_path):
    whole = avif.encode(PHOTO)
    huge = whole.replace(struct.pack(">II", 53, 37), struct.pack(">II", 60000, 60000))
    bad, _ = bad_records(tmp_path, [whole[:-9], huge, whole])
    assert bad.keys() == {0, 1}
    assert "cut off" in bad[0]
    assert "too large [60000x60000]" in bad[1]


def test_every_kind_is_bad_when_cut_off(tmp_path):
    # What is cut from these belongs to a later picture.
    kinds = {name: content for name, content in KINDS.items() if "of two" not in name}
    cuts = [
        (name, content[:length])
        for name, content in kinds.items()
        for length in (3, 11, 25, 60, *np.linspace(100, len(content) - 20, 8).astype(int))
    ]
    bad, result = bad_records(tmp_path, [content for _, content in cuts])
    assert [(name, len(cut)) for i, (name, cut) in enumerate(cuts) if i not in bad] == []
    assert result.stderr.count("\n") == 1


def huge_images():
    side = 60000

    def patched(name, offset, replacement):
        return KINDS[name][:offset] + replacement + KINDS[name][offset + len(replacement) :]

    tiff = KINDS["TIFF"]
    for tag, value in ((256, 53), (257, 37)):
        tiff = tiff.replace(*(struct.pack("<HHII", tag, 4, 1, v) for v in (value, side)))
    return [
        patched("palette PNG", 16, struct.pack(">II", side, side)),
        patched("BMP", 18, struct.pack("<ii", side, -side)),
        patched("GIF", 6, struct.pack("<HH", side, side)),
        patched("WebP with alpha", 24, (side - 1).to_bytes(3, "little") * 2),
        tiff,
        b"P6\n# 1 2\n60000 60000\n255\n",
    ]


def test_a_huge_declared_size_is_refused_from_the_header(tmp_path):
    bad, _ = bad_records(tmp_path, huge_images())
    assert len(bad) == len(huge_images())
    assert all("the image is 60000x60000; the limit is" in cause for cause in bad.values())


def test_bytes_that_are_no_image_are_named(tmp_path):
    contents = {
        "cannot decode the AVIF image": b"\0\0\0\x14ftypmif1\0\0\0\0avif" + bytes(40),
        "a HEIC image, which is not read; convert": b"\0\0\0\x18ftypheic" + bytes(40),
        "base64 text of an AVIF image": base64.b64encode(avif.encode(PHOTO)),
        "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
        "base64 text of a JPEG image": base64.b64encode(jpeg(0)),
        "base64 text of 5883 bytes, perhaps of raw pixels": base64.urlsafe_b64encode(
            PHOTO.tobytes()
        ),
        "bare uint8 pixels need raw_shape": PHOTO.tobytes(),
        "the image is empty": b"",
    }
    bad, _ = bad_records(tmp_path, contents.values())
    for number, cause in enumerate(contents):
        assert cause in bad[number]


def test_oddities_are_counted_without_flooding_the_log(tmp_path):
    stray = jpeg(0)[:-2] + b"0123456789abcdef" + jpeg(0)[-2:]
    chunk = b"iCCP" + b"x\0\0" + zlib.compress(b"not a profile")
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    odd_png = KINDS["RGBA PNG"][:33] + framed + KINDS["RGBA PNG"][33:]
    bad, result = bad_records(tmp_path, [stray, odd_png] * 20)
    assert (bad, result.returncode) == ({}, 0)
    assert "with harmless stray bytes: 20" in result.stdout
    assert result.stderr == ""
    config = write_config(tmp_path, {"a": {"input_path": "shard"}})
    assert run("index", config, "--cache-dir", tmp_path / "cache").stderr.count("stray bytes") == 1


def test_a_cut_off_jpeg_is_decoded_only_on_request(serve_shards, monkeypatch):
    whole = encoded(images.photo(3, 120, 90), "JPEG")
    cut = [record(whole[: len(whole) * 2 // 3], 0)]
    server = serve_shards(strict=cut, lenient=(cut, {"accept_cut_off_jpegs": True}))
    with pytest.raises(ladle.DataError, match="Premature end"):
        pixels(server, "strict")
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_crops_are_pillows(server, "lenient", [decode(whole[: len(whole) * 2 // 3])], 30, 8)


def test_a_progressive_jpeg_may_be_cut_off_anywhere_on_request(serve_shards):
    whole = KINDS["progressive JPEG"]
    cuts = [record(whole[:length], 0) for length in range(len(whole) // 2, len(whole))]
    server = serve_shards(a=(cuts, {"accept_cut_off_jpegs": True}))
    batch = read(server, pipeline("a", len(cuts)), 1)[0]["image"]
    assert np.abs(batch.astype(int) - decode(whole)).mean((1, 2, 3)).max() < 20


def test_exif_is_ignored_in_shards_and_applied_to_files_unless_said(serve, tmp_path):
    turned = with_orientation(PHOTO, 6)
    write_files(tmp_path, {"files/a.jpg": turned})
    tfrecord.write_shard(tmp_path / "shard", [record(turned, 0)])
    datasets = {
        "shard": {"input_path": "shard"},
        "files": {"input_path": "files"},
        "shard_upright": {"input_path": "shard", "apply_exif_orientation": True},
        "files_stored": {"input_path": "files", "apply_exif_orientation": False},
    }
    server = serve(write_config(tmp_path, datasets))
    stored = np.asarray(decode(turned))
    for name in ("shard", "files_stored"):
        assert np.array_equal(pixels(server, name), stored)
    for name in ("files", "shard_upright"):
        assert np.array_equal(pixels(server, name), np.rot90(stored, -1))


def test_crops_of_every_orientation_are_upright_with_and_without_seek_points(serve, tmp_path):
    photo = images.photo(4, 131, 170)
    kinds = [("JPEG", {"quality": 95}), ("JPEG", {"progressive": True}), ("PNG", {}), ("WEBP", {})]
    contents = [
        with_orientation(photo.copy(), orientation, file_format, **options)
        for file_format, options in [*kinds, ("TIFF", {})]
        for orientation in range(1, 9)
    ]
    write_files(
        tmp_path / "files/class", {f"{i:02}.jpg": image for i, image in enumerate(contents)}
    )
    config = write_config(tmp_path, {"a": {"input_path": "files"}})
    upright = [ImageOps.exif_transpose(Image.open(io.BytesIO(image))) for image in contents]
    server = serve(config, cache_dir=tmp_path / "cache")
    assert_crops_are_pillows(server, "a", upright, [40, 57], 2)
    assert (
        "0 built, 8 already kept" in run("index", config, "--cache-dir", tmp_path / "cache").stdout
    )


@pytest.mark.parametrize("image", [GRAY, RGBA.convert("LA"), PHOTO, RGBA], ids=lambda i: i.mode)
def test_raw_pixels_of_a_declared_shape(serve_shards, image):
    settings = {"raw_shape": np.shape(image), "raw_channels_first": False}
    server = serve_shards(a=([record(image.tobytes(), 0), record(jpeg(0), 0)], settings))
    assert np.array_equal(pixels(server, "a"), image.convert("RGB"))
    with pytest.raises(ladle.DataError, match=r"needs an image of \d+ bytes.*like a JPEG image"):
        pixels(server, "a", 1)


def test_a_raw_shape_with_channels_first_is_refused(serve_shards):
    server = serve_shards(a=([record(PHOTO.tobytes(), 0)], {"raw_shape": [3, 37, 53]}))
    with pytest.raises(ladle.ConfigError, match=r"is \[height, width, channels\]"):
        pixels(server, "a")


def test_a_tiff_with_a_damaged_strip_or_wide_samples_is_bad(tmp_path):
    contents = []
    for compression in ("tiff_lzw", "tiff_adobe_deflate"):
        content = encoded(PHOTO, "TIFF", compression=compression)
        contents.append(content[:1000] + bytes(2000) + content[3000:])
    contents += [encoded(GRAY.convert(mode), "TIFF") for mode in "FI"]
    causes, _ = bad_records(tmp_path, contents)
    assert ["or cut off" in causes[i] for i in range(4)] == [True, True, False, False]
    assert all("32-bit samples" in causes[i] for i in (2, 3))


def test_pnm_samples_are_scaled_by_their_stated_maximum(serve_shards):
    contents = []
    for white in (15, 255, 1023, 65535):
        for text, binary, samples in ((2, 5, [white // 3] * 2), (3, 6, [0, white // 3, white] * 2)):
            header = b" 2 1 # a comment\n%d\n" % white
            contents.append(b"P%d" % text + header + b"".join(b"%d " % s for s in samples))
            stored = np.array(samples, ">u2" if white > 255 else "u1").tobytes()
            contents.append(b"P%d" % binary + header + stored)
    server = serve_shards(data=[record(content, 0) for content in contents])
    for i in range(len(contents)):
        assert pixels(server, "data", i)[0, 1].tolist() == (
            [85] * 3 if i % 4 < 2 else [0, 85, 255]
        ), i
