"""Irregular JPEGs are rewritten as baseline into the cache, with the same pixels."""

import pytest

from commands import output_of
from devtools import images, tfrecord
from files import with_orientation
from support import copies, digest, jpeg, pipeline, read, record, write_config

PHOTO = images.photo(0, 97, 131)
PROGRESSIVE = images.encode(PHOTO, quality=90, progressive=True)
REWRITTEN = [
    *(images.encode(PHOTO, progressive=True, subsampling=i) for i in range(3)),
    images.encode(PHOTO.convert("L"), progressive=True),
    *(with_orientation(PHOTO, orientation, progressive=True) for orientation in (3, 5, 6)),
    # Padding before a restart marker.
    images.encode(PHOTO, restart_marker_rows=1).replace(b"\xff\xd1", b"\xff\xff\xd1"),
]
LEFT = [
    jpeg(0, 97, 131),
    images.encode(PHOTO.convert("CMYK"), progressive=True),
    images.encode(images.photo(0, 40, 40), progressive=True),
    # Without its later scans, libjpeg smooths the blocks.
    b"\xff\xda".join(PROGRESSIVE.split(b"\xff\xda")[:3]) + b"\xff\xd9",
]


def config_of(folder, encoded, **settings):
    tfrecord.write_shard(folder / "d", [record(image, i) for i, image in enumerate(encoded)])
    dataset = {"input_path": "d", "apply_exif_orientation": True} | settings
    return write_config(folder, {"d": dataset})


def one_pass(server, seed):
    crop = [{"random_resized_crop": {"size": 60}}]
    return digest(read(server, pipeline("d", 1, crop, is_training=False, seed=seed)))


def test_they_are_rewritten_in_the_second_pass_and_used_from_the_third(serve, tmp_path):
    config, count = config_of(tmp_path, REWRITTEN + LEFT), len(REWRITTEN)
    cached, plain = serve(config, cache_dir=tmp_path / "cache"), serve(config, cache_dir="")
    for seed, (stored, used) in enumerate([(0, 0), (count, 0), (count, count), (count, 2 * count)]):
        assert one_pass(cached, seed) == one_pass(plain, seed)
        assert copies(cached) == {"stored": stored, "used": used, "not_stored": 0, "lost": 0}
    assert not any(copies(plain).values())


def test_index_rewrites_them_for_a_servers_first_pass(serve, tmp_path):
    config, cache = config_of(tmp_path, REWRITTEN[:-1]), tmp_path / "cache"
    assert "copies: 7 built" in output_of("index", config, "--cache-dir", cache)
    assert "copies: 0 built, 7 already kept" in output_of("index", config, "--cache-dir", cache)
    server = serve(config, cache_dir=cache)
    assert one_pass(server, 0) == one_pass(serve(config, cache_dir=""), 0)
    assert copies(server)["used"] == 7


@pytest.mark.parametrize("settings", [{"accept_cut_off_jpegs": True}, {"value_range": [20, 200]}])
def test_settings_that_change_pixels_still_do(serve, tmp_path, settings):
    encoded = [PROGRESSIVE]
    if "accept_cut_off_jpegs" in settings:
        encoded = [each[: len(each) * n // 8] for each in (PROGRESSIVE, LEFT[0]) for n in (2, 5, 7)]
    config = config_of(tmp_path, encoded, **settings)
    cached, plain = serve(config, cache_dir=tmp_path / "cache"), serve(config, cache_dir="")
    for seed in range(3):
        assert one_pass(cached, seed) == one_pass(plain, seed)


def test_data_that_outgrows_the_cache_is_not_rewritten_in_vain(serve, tmp_path):
    config = config_of(tmp_path, [PROGRESSIVE] * 60)
    server = serve(config, cache_dir=tmp_path / "cache", cache_bytes=100_000, threads=1)
    assert len({one_pass(server, 0) for _ in range(4)}) == 1
    counts = copies(server)
    assert 0 < counts["stored"] < 30
    assert counts["used"] == 2 * counts["stored"]
    assert counts["not_stored"] < 10
    assert sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) <= 100_000
