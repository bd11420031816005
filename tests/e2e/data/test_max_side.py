"""Under `max_side` an image is its copy, whatever the cache holds."""

import base64
import io
import itertools
import json
import re
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps

import ladle
from commands import output_of, refusal_to_start, run
from devtools import array_record, avif, buckets, images, objects, tars, tfrecord
from files import with_orientation, write_files
from support import (
    call,
    column,
    copies,
    decode,
    digest,
    each_once,
    jpeg,
    pipeline,
    read,
    record,
    write_config,
)

CROP = [{"random_resized_crop": {"size": 24}}]
LARGE = [jpeg(i, 150 + 90 * i, 500 - 60 * i) for i in range(6)]
TRAIN = pipeline("d", len(LARGE), CROP)


def config_of(folder, encoded=LARGE, **settings):
    tfrecord.write_shard(folder / "d", [record(image, i) for i, image in enumerate(encoded)])
    return write_config(folder, {"d": {"input_path": "d", "max_side": 80} | settings})


def psnr(a, b):
    return -10 * np.log10(np.mean((np.asarray(a) / 255 - np.asarray(b) / 255) ** 2))


def pillows(image, size):
    return image.resize(size[::-1], Image.Resampling.BICUBIC)


def smooth(seed, height, width):
    """A photo whose detail survives being shrunk to a tenth."""
    return pillows(images.photo(seed, height // 10, width // 10), (height, width))


def test_no_state_of_the_cache_changes_a_batch(serve, tmp_path):
    config, cache = config_of(tmp_path), tmp_path / "cache"
    expected = digest(read(serve(config, cache_dir=""), TRAIN, 3))
    assert "copies: 6 built" in output_of("index", config, "--cache-dir", cache)
    assert "copies: 0 built, 6 already kept" in output_of("index", config, "--cache-dir", cache)

    def served(**options):
        server = serve(config, **{"cache_dir": cache} | options)
        assert digest(read(server, TRAIN, 3)) == expected
        return copies(server)

    assert served()["stored"] == 0
    full = served(cache_dir=tmp_path / "full", cache_bytes=22_000)
    assert full["used"] > 0 < full["not_stored"]
    (entries,), (places,) = cache.glob("*.copies1"), cache.glob("*.places1")
    assert entries.stat().st_mode & 0o077 == 0
    content = bytearray(entries.read_bytes())
    content[len(content) // 2] ^= 1
    entries.write_bytes(content + b"torn")
    assert served()["lost"] > 0
    assert served()["stored"] == 0
    places.write_bytes(np.random.default_rng(0).bytes(places.stat().st_size + 5))
    assert served()["stored"] >= 6
    entries.unlink()
    assert served()["stored"] >= 6
    assert served()["stored"] == 0


def test_a_cache_that_is_deleted_under_a_server_fills_again(serve, tmp_path):
    server = serve(config_of(tmp_path), cache_dir=tmp_path / "cache")
    once = TRAIN | {"num_steps": 1}
    expected = digest(read(server, once))
    shutil.rmtree(tmp_path / "cache")
    assert [digest(read(server, once)) for _ in range(3)] == [expected] * 3


@pytest.mark.parametrize("simd", [{}, {"JSIMD_FORCENONE": "1"}, {"JSIMD_FORCESSE2": "1"}])
def test_the_copies_never_change(serve, tmp_path, monkeypatch, simd):
    """A new hash needs a new kMaxSideVersion."""
    for name, value in simd.items():
        monkeypatch.setenv(name, value)
    y, x, c = np.indices((1001, 1403, 3))
    pixels = (y * (c + 2) // 3 + x // 2 + (x * y * 7919 + c) % 41).astype(np.uint8)
    source = tmp_path / "source"
    write_files(source, {"a/1.bmp": images.encode(Image.fromarray(pixels), "BMP")})
    # Ladle's own encoder makes the JPEGs, so that no version of Pillow can change them.
    for side in (1400, 250):
        output_of("pack", source, tmp_path / f"jpeg-{side}", "--max-side", side)
    inputs = [(source, 300), (tmp_path / "jpeg-250", 40)]
    inputs += [(tmp_path / "jpeg-1400", side) for side in (100, 200, 400, 1000)]
    datasets = {str(side): {"input_path": str(path), "max_side": side} for path, side in inputs}
    server = serve(write_config(tmp_path, datasets), cache_dir="")
    assert digest({"image": each_once(server, name, [])} for name in datasets) == "00ea680a8c335d0c"


def test_nor_do_those_of_webp(serve, tmp_path):
    webp = base64.b64decode(
        "UklGRt4AAABXRUJQVlA4INIAAACQBQCdASpDADEAPzmSvFe0u62kqzSbE3AnCUAYIgrZf0mRvHCYQJb+Rbz1bg1q"
        "zIbRztjLAAD+GBUV+hXWXk9UeVQMhDretEtOxJ80oCzB418bMK3vpcCEpSrJ4Ggkwcu/X85lpLQkk9X49EoAHRvx"
        "eWlrFZP1PuIvF5gG59+vaD60AF9jN5MQFi4/1ZS1vcrB17KHYbOHWKfUbF98CRgdjA7YhvYYDIMYFoC1ryPDlqSG"
        "9raZOSI2/IuYccer0aywCcpFjhR/PFD6oyDm/foAAAA="
    )
    server = serve(config_of(tmp_path, [webp], max_side=11))
    assert digest([{"image": each_once(server, "d", [])}]) == "0647c108e5b0cfff"


def gray16(image):
    return images.encode(Image.fromarray(np.asarray(image.convert("L"), np.uint16) * 257), "PNG")


def with_alpha(image, file_format):
    image = image.convert("RGBA")
    image.putalpha(Image.linear_gradient("L").resize(image.size))
    return images.encode(image, file_format, exact=True, quality=95)


KINDS = {
    "progressive": lambda photo: images.encode(photo, quality=95, progressive=True),
    "cmyk": lambda photo: images.encode(photo.convert("CMYK"), quality=95),
    "stray bytes": lambda photo: images.encode(photo, quality=95)[:-2] + b"stray" * 9 + b"\xff\xd9",
    "gray": lambda photo: images.encode(photo.convert("L"), quality=95),
    "16 bits": gray16,
    "png with alpha": lambda photo: with_alpha(photo, "PNG"),
    "webp with alpha": lambda photo: with_alpha(photo, "WEBP"),
    "avif": avif.encode,
    "avif of 10 bits": lambda photo: avif.encode(photo, bits=10),
    "turned jpeg": lambda photo: with_orientation(photo, 6, quality=95),
    "turned webp": lambda photo: with_orientation(photo, 5, "WEBP", quality=95),
    "turned png": lambda photo: with_orientation(photo, 8, "PNG"),
}


def test_every_kind_of_image_is_shrunk_as_it_would_be_shown(serve, tmp_path):
    photo, datasets = smooth(1, 600, 900), {}
    for i, encode in enumerate(KINDS.values()):
        tfrecord.write_shard(tmp_path / str(i), [record(encode(photo), 0)])
    tfrecord.write_shard(tmp_path / str(len(KINDS)), [record(photo.tobytes(), 0)])
    for i, kind in enumerate([*KINDS, "raw"]):
        spec = {"input_path": str(i), "apply_exif_orientation": True}
        spec |= {"raw_shape": [600, 900, 3], "raw_channels_first": False} if kind == "raw" else {}
        datasets |= {f"whole{i}": spec, f"small{i}": spec | {"max_side": 150}}
    server = serve(write_config(tmp_path, datasets))
    for i, kind in enumerate([*KINDS, "raw"]):
        (whole,), (small,) = (each_once(server, f"{name}{i}", []) for name in ("whole", "small"))
        assert small.shape[:2] == ((150, 100) if "turned" in kind else (100, 150)), kind
        assert psnr(small, pillows(Image.fromarray(whole), small.shape[:2])) > 35, kind
        assert (each_once(server, f"small{i}", []) == small).all(), kind
        if kind in ("gray", "16 bits"):
            assert (small == small[..., :1]).all()


def test_of_images_that_fit_only_slow_lossy_ones_get_a_copy(serve, tmp_path):
    photo = smooth(2, 80, 80)
    kept = [
        images.encode(photo),
        images.encode(photo, progressive=True),
        images.encode(photo, "PNG"),
        images.encode(photo, "WEBP", lossless=True),
    ]
    lossy = images.encode(photo, "WEBP")
    config = config_of(tmp_path, [*kept, lossy, avif.encode(photo)])
    server = serve(config, cache_dir=tmp_path / "cache")
    for step in range(3):
        *exact, copied, from_avif = each_once(server, "d", [])
        assert psnr(from_avif, photo) > 30
        # The progressive JPEG gets its copy when it comes again.
        assert copies(server)["stored"] == (3 if step else 2)
        assert all((a == decode(b)).all() for a, b in zip(exact, kept, strict=True))
        assert (copied != decode(lossy)).any()
        assert psnr(copied, decode(lossy)) > 35
    tiny = images.encode(smooth(2, 40, 40), "WEBP")
    assert (each_once(serve(config_of(tmp_path, [tiny])), "d", [])[0] == decode(tiny)).all()


def test_a_sliver_keeps_a_pixel(serve, tmp_path):
    server = serve(config_of(tmp_path, [jpeg(0, 2000, 3)]))
    first, second = (each_once(server, "d", []) for _ in range(2))
    assert first.shape == (1, 80, 1, 3)
    assert (first == second).all()


def write_examples(write):
    rows = ({"image": image, "label": i, "weight": [i / 2]} for i, image in enumerate(LARGE))
    return write(list(map(tfrecord.example, rows)))


def write_tar(path):
    members = {}
    for i, image in enumerate(LARGE):
        members |= {f"{i}.jpg": image, f"{i}.json": json.dumps({"n": i, "weight": i / 2}).encode()}
    path.write_bytes(tars.tar_of(members))


def write_parquet(path):
    rows = [{"image": image, "label": i, "weight": i / 2} for i, image in enumerate(LARGE)]
    pq.write_table(pa.Table.from_pylist(rows), path, compression="none", use_dictionary=False)


def write_table(path):
    write_files(path.parent, {f"{i}.jpg": image for i, image in enumerate(LARGE)})
    path.write_text("image,label,weight\n" + "".join(f"{i}.jpg,{i},{i / 2}\n" for i in range(6)))


FORMATS = {
    "d.tfrecord": lambda path: write_examples(lambda each: tfrecord.write_shard(path, each)),
    "d.array_record": lambda path: write_examples(
        lambda each: path.write_bytes(array_record.shard_of(each))
    ),
    "d.tar": write_tar,
    "d.parquet": write_parquet,
    "d.csv": write_table,
}


SHRUNK, DECODED = {"max_side": 80}, {"cache_decoded": True}
ONE_PASS = TRAIN | {"num_steps": 1, "features": [{"key": "weight", "dtype": "float32"}]}


def config_of_format(folder, name, settings, place="data"):
    (folder / "data").mkdir()
    FORMATS[name](folder / "data" / name)
    label = {"label_field_key": "json/n"} if name == "d.tar" else {}
    return write_config(folder, {"d": {"input_path": f"{place}/{name}"} | label | settings})


@pytest.mark.parametrize(
    ("name", "settings"),
    [*itertools.product(FORMATS, [SHRUNK, DECODED]), ("d.tfrecord", SHRUNK | DECODED)],
    ids=lambda value: value if isinstance(value, str) else "+".join(value),
)
def test_later_passes_do_not_read_the_originals(serve, tmp_path, name, settings):
    config, data = config_of_format(tmp_path, name, settings), tmp_path / "data"
    server = serve(config, cache_dir=tmp_path / "cache" if settings == SHRUNK else "")
    first = read(server, ONE_PASS)
    assert (first[0]["label"] == first[0]["index"]).all()
    assert (first[0]["weight"].ravel() == first[0]["index"] / 2).all()
    for path in data.iterdir():
        with path.open("r+b") as file:
            file.write(bytes(path.stat().st_size))
    assert digest(read(server, ONE_PASS)) == digest(first)


@pytest.fixture
def bucket(tmp_path):
    with buckets.StandIn(tmp_path) as stand_in, buckets.pointed_at(stand_in.server_port):
        yield stand_in


def forget_downloads(bucket, cache):
    """As if the cache had room for the copies alone."""
    for block in cache.glob("*.block1"):
        block.unlink()
    bucket.download_sizes.clear()


@pytest.mark.parametrize("name", FORMATS)
def test_later_passes_download_nothing(serve, bucket, tmp_path, name):
    config, cache = config_of_format(tmp_path, name, SHRUNK, "s3://data"), tmp_path / "cache"
    server = serve(config, cache_dir=cache)
    first = digest(read(server, ONE_PASS))
    for later in server, serve(config, cache_dir=cache):
        forget_downloads(bucket, cache)
        assert digest(read(later, ONE_PASS)) == first
        assert not bucket.download_sizes


@pytest.mark.parametrize("settings", [SHRUNK, DECODED], ids="+".join)
def test_a_record_whose_fields_are_not_kept_is_the_only_one_downloaded_again(
    serve, bucket, tmp_path, settings
):
    # What follows a JPEG's end makes the dataset too large for the cache.
    rows = [{"image": image + bytes(1_000_000), "label": 0, "blob": b""} for image in LARGE]
    rows[3]["blob"] = bytes(300_000)
    (tmp_path / "data").mkdir()
    tfrecord.write_shard(tmp_path / "data/d", map(tfrecord.example, rows))
    config = write_config(tmp_path, {"d": {"input_path": "s3://data/d"} | settings})
    server, once = serve(config, cache_dir=tmp_path / "cache", cache_bytes="1MB"), {"num_steps": 1}
    first = digest(read(server, TRAIN | once))
    for _ in range(2):
        bucket.download_sizes.clear()
        assert digest(read(server, TRAIN | once)) == first
        assert 1_300_000 < sum(bucket.download_sizes) < 2_000_000


def test_the_trainer_is_told_when_the_copies_outgrow_the_cache(serve, tmp_path, caplog):
    tfrecord.write_shard(tmp_path / "d", [record(image, 0) for image in LARGE * 20])
    datasets = {"d": SHRUNK, "decoded": SHRUNK | DECODED, "fits": {"max_side": 600}, "plain": {}}
    datasets = {name: {"input_path": "d"} | settings for name, settings in datasets.items()}
    config = write_config(tmp_path, datasets, {"train": TRAIN})

    def advised(**options):
        address = serve(config, **options).address
        loaders = {name: ladle.Loader(address, pipeline(name, 1, CROP)) for name in datasets}
        return [name for name, loader in loaders.items() if loader.describe()["advice"]]

    assert advised(cache_dir="") == advised(cache_dir=tmp_path / "a", cache_bytes="100KB") == ["d"]
    assert advised(cache_dir=tmp_path / "b", cache_bytes="2MB") == []
    assert advised(cache_dir="", decoded_cache_bytes="100KB") == ["d", "decoded"]
    read(serve(config, cache_dir=""), TRAIN, 1)
    (warning,) = caplog.messages
    assert "the copies that max_side makes of 'd' take about" in warning
    assert "Raise --cache-bytes" in warning
    assert "Raise --cache-bytes" in output_of("check", config, "--cache-dir", "")


def test_a_feature_can_still_be_the_stored_image_or_a_large_field(serve, tmp_path):
    rows = [
        {"image": LARGE[0], "label": 0, "blob": b"ab"},
        {"image": LARGE[0], "label": 1, "blob": b"c" * 300_000},
    ]
    tfrecord.write_shard(tmp_path / "d", map(tfrecord.example, rows))
    server = serve(write_config(tmp_path, {"d": {"input_path": "d", "max_side": 80}}))
    for key in ("blob", "image", "blob"):
        feature = {"key": key, "name": "f", "dtype": "uint8", "shape": [300_000]}
        feature["allow_missing"] = True
        spec = pipeline("d", 2, CROP, is_training=False, features=[feature])
        for row, ours in zip(rows, column(read(server, spec), "f"), strict=True):
            assert ours.tobytes().startswith(row[key])


def test_changed_records_get_new_copies_and_the_others_keep_theirs(serve, tmp_path):
    def open_tree():
        config = write_config(tmp_path, {"d": {"input_path": "tree", "max_side": 80}})
        warm, cold = (serve(config, cache_dir=cache) for cache in (tmp_path / "cache", ""))
        spec = pipeline("d", 1, CROP, is_training=False)
        assert digest(read(warm, spec)) == digest(read(cold, spec))
        return copies(warm)["stored"]

    write_files(tmp_path / "tree", {f"b/{i}.jpg": LARGE[i] for i in range(3)})
    assert open_tree() == 3
    write_files(tmp_path / "tree", {"a/0.jpg": LARGE[3], "b/1.jpg": LARGE[4]})
    assert open_tree() == 2


def test_a_changed_label_in_a_shard_is_not_taken_from_the_cache(serve, tmp_path):
    config = config_of(tmp_path)
    for label in (3, 4):
        tfrecord.write_shard(tmp_path / "d", [record(LARGE[0], label)])
        server = serve(config, cache_dir=tmp_path / "cache")
        assert list(column(read(server, pipeline("d", 1, CROP), 2), "label")) == [label] * 2


def test_a_damaged_image_is_a_bad_record_in_every_pass(serve, tmp_path):
    webp = images.encode(images.photo(0, 400, 400), "WEBP")
    server = serve(config_of(tmp_path, [LARGE[0], LARGE[1][:-900], webp[:-900]]))
    spec = pipeline("d", 3, CROP, is_training=False)
    for _ in range(2):
        assert list(read(server, spec | {"on_error": "skip"})[0]["valid"]) == [True, False, False]
    with pytest.raises(ladle.LadleError, match=r"record [12], .*set on_error: skip"):
        read(server, spec)


def test_objects_stay_in_the_stored_images_pixels(serve, tmp_path):
    photo, boxes, masks = objects.scene(3, 400, 600, 3)
    stored = objects.record(images.encode(photo), boxes, [1, 2, 3], masks)
    tfrecord.write_shard(tmp_path / "d", [stored])
    datasets = {"whole": {"input_path": "d"}, "small": {"input_path": "d", "max_side": 150}}
    server = serve(write_config(tmp_path, datasets))
    for detection in ({}, {"source_coordinates": True, "mask_crop_size": 14}):
        detection |= {"include_mask": True, "max_num_instances": 3}
        transforms = [{"resize": {"size": [50, 75]}}]
        (whole,), (cold,), (warm,) = (
            read(server, pipeline(name, 1, transforms, is_training=False, detection=detection))
            for name in ("whole", "small", "small")
        )
        assert digest([cold]) == digest([warm])
        assert psnr(warm["image"], whole["image"]) > 30
        assert warm["source_id"] == whole["source_id"]
        for field in ("boxes", "area", "image_info", "transform", "masks"):
            np.testing.assert_allclose(warm[field], whole[field], atol=1e-3, err_msg=field)


def test_explain_shows_the_copy(serve, tmp_path):
    server = serve(config_of(tmp_path, LARGE[:1]))
    for _ in range(2):
        told = call(server, "ExplainRow", overrides=json.dumps(pipeline("d", 1, CROP)))
        assert (list(told.image_size), list(told.stored_label), told.error) == ([24, 80], [0], "")


def test_a_saved_run_notices_another_max_side(serve, tmp_path):
    with ladle.Loader(serve(config_of(tmp_path)).address, TRAIN) as loader:
        state = loader.state_dict()
    for side in (90, None):
        server = serve(config_of(tmp_path, max_side=side) if side else without_max_side(tmp_path))
        with (
            ladle.Loader(server.address, TRAIN) as loader,
            pytest.raises(ladle.MismatchError, match="max_side"),
        ):
            loader.load_state_dict(state)


def without_max_side(folder):
    return write_config(folder, {"d": {"input_path": "d"}})


def test_a_senseless_max_side_is_refused(tmp_path):
    assert "max_side" in refusal_to_start(config_of(tmp_path, max_side=0), "--strict")
    assert "max_side" in run("pack", "d", "out", "--max-side", "0", cwd=tmp_path).stderr


def test_packed_copies_give_the_same_pixels(serve, tmp_path):
    small = images.photo(0, 64, 80)
    files = {f"a/{i}.jpg": image for i, image in enumerate(LARGE)}
    files |= {"b/turned.jpg": with_orientation(small, 6), "b/fits.jpg": images.encode(small)}
    files |= {"b/c.webp": images.encode(small, "WEBP"), "b/d.png": images.encode(small, "PNG")}
    write_files(tmp_path / "tree", files)
    output_of("pack", "tree", "out", "--max-side", "80", cwd=tmp_path)
    datasets = {"tree": {"input_path": "tree", "max_side": 80}, "out": {"input_path": "out"}}
    server = serve(write_config(tmp_path, datasets))

    def rows(name):
        batches = read(server, pipeline(name, 1, [{"resize": {"size": 90}}], is_training=False))
        return sorted((batch["label"][0], batch["image"].tobytes()) for batch in batches)

    assert rows("out") == rows("tree")
    for payload in tfrecord.read_shard(next((tmp_path / "out").glob("train-*"))):
        fields = tfrecord.parse(payload)
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(fields["image/encoded"][0])))
        assert [*image.size] == fields["image/width"] + fields["image/height"]
        assert max(image.size) == 80


def test_pack_does_not_shrink_an_image_away_from_its_masks(tmp_path):
    photo, boxes, masks = objects.scene(3, 100, 150, 1)
    tfrecord.write_shard(tmp_path / "d", [objects.record(images.encode(photo), boxes, [1], masks)])
    result = run("pack", "d", "out", "--max-side", "80", cwd=tmp_path)
    assert result.returncode == 1
    assert "set max_side where the shards are read" in result.stderr


@pytest.mark.parametrize(
    ("transforms", "settings", "suggested"),
    [
        (CROP, {}, ["64"]),
        ([*CROP, {"resize": {"size": 224}}], {}, []),
        ([{"random_crop": {"size": 24}}], {}, []),
        (CROP, {"max_side": 300}, []),
    ],
)
def test_check_suggests_it_where_it_would_help(tmp_path, transforms, settings, suggested):
    config_of(tmp_path)
    datasets = {"d": {"input_path": "d"} | settings}
    config = write_config(tmp_path, datasets, {"train": pipeline("d", 2, transforms)})
    assert re.findall(r"`max_side: (\d+)`", output_of("check", config)) == suggested


def test_check_suggests_it_for_bare_photos(tmp_path):
    write_files(tmp_path, {"a/0.jpg": images.encode(smooth(0, 900, 1200))})
    assert "`max_side: 512`" in output_of("check", tmp_path)
