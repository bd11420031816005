"""ArrayRecord files, as TFDS and the `array-record` package write them."""

import base64
import json
import os
import re

import numpy as np
import pytest

import ladle
from commands import run
from devtools import buckets, tfrecord
from devtools.array_record import BLOCK, shard_of
from files import dot, dots, write_files
from support import column, digest, jpeg, pipeline, read, take, write_config

TRAIN = pipeline("d", 8, [{"random_resized_crop": {"size": 24}}], seed=3)


def example(image, label, **more):
    return tfrecord.example({"image": image, "label": label, **more})


DOTS = [example(dot(i), i) for i in range(8)]


def alike(numbers):
    return [(i, i) for i in numbers]


def config_of(folder, input_path, **settings):
    dataset = {"input_path": input_path, **settings}
    return write_config(folder, {"d": dataset}, {"p": pipeline("d")})


def refusal(folder, input_path, *flags, **settings):
    result = run("check", config_of(folder, input_path, **settings), *flags)
    assert result.returncode == 1
    return result.stdout + result.stderr


def flipped(content, offset):
    return content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]


def test_the_writer_starts_a_file_as_the_specification_does():
    hashes = np.frombuffer(shard_of([])[:48], ">u8")[[0, 3, 5]]
    assert hashes.tolist() == [0x83AF70D10D884A3F, 0x91BAC23C9287E1A9, 0xE19F13C0E9B1C372]


@pytest.mark.parametrize("compression", ["zstd", "brotli", "snappy", None])
def test_any_group_size_gives_the_batches_of_tfrecords(serve, tmp_path, compression):
    # Some records span blocks. Compressed, they fill more than one of the cache's.
    padding = np.random.default_rng(0).bytes(9000) + bytes(200_000 if compression else 0)
    records = [example(jpeg(i, 90, 120), i, padding=padding) for i in range(13)]
    tfrecord.write_shard(tmp_path / "records", records)
    sizes = (1, 3, 100)
    write_files(tmp_path, {f"b/{size}": shard_of(records, size, compression) for size in sizes})
    paths = ["records", *(f"{root}/{size}" for root in ("b", "s3://b") for size in sizes)]
    config = write_config(tmp_path, {f"d{i}": {"input_path": path} for i, path in enumerate(paths)})
    digests = set()
    with buckets.StandIn(tmp_path) as stand_in, buckets.pointed_at(stand_in.server_port):
        # The second server finds indexes, blocks and seek points in the cache.
        for cache in (tmp_path / "cache", tmp_path / "cache", ""):
            server = serve(config, cache_dir=cache)
            for i in range(len(paths)):
                digests.add(digest(read(server, TRAIN | {"sources": [{"dataset": f"d{i}"}]}, 4)))
    assert len(digests) == 1


def test_a_block_may_end_anywhere_in_a_chunk(serve, tmp_path):
    trial = example(dot(0), 0, p=bytes(60_000))
    fitting = 60_000 + BLOCK - shard_of([trial], 1, None).find(trial) - len(trial)
    for before in (-1, 0, 1, 39, 40, 41):
        records = [example(dot(0), 0, p=bytes(fitting - before)), *DOTS[1:3]]
        write_files(tmp_path, {f"s{before}": shard_of(records, 1, None)})
    assert dots(serve(config_of(tmp_path, "s*")), "d") == alike(range(3)) * 6


def test_chunks_that_look_like_the_footer_are_records(serve, tmp_path):
    shapes = [(0, 1), (1, 1), (2, 1), (4, 2), (8, 3), (5, 3)]
    files = {f"s{i}": shard_of(DOTS[:count], size) for i, (count, size) in enumerate(shapes)}
    write_files(tmp_path, files)
    expected = alike(i for count, _ in shapes for i in range(count))
    assert dots(serve(config_of(tmp_path, "s*")), "d") == expected


def test_a_tfds_folder(serve, tmp_path):
    files = {
        "x-train.array_record-00000-of-00002": shard_of(DOTS[:2]),
        "x-train.array_record-00001-of-00002": shard_of(DOTS[2:3]),
        "x-test.array_record-00000-of-00001": shard_of(DOTS[3:4]),
        "dataset_info.json": b"{}",
        "label.labels.txt": b"a\nb\nc\nd\n",
    }
    version = write_files(tmp_path / "x/1.0.0", files)
    assert dots(serve(config_of(tmp_path, "x", split="train")), "d") == alike(range(3))
    assert "holds the splits 'test', 'train'" in refusal(tmp_path, "x")
    floats = {"featuresDict": {"features": {"image": {"image": {"dtype": "float32"}}}}}
    (version / "features.json").write_text(json.dumps(floats))
    assert "features.json says that 'image' is float32" in refusal(tmp_path, "x", split="test")
    (version / "x-train.array_record-00001-of-00002").unlink()
    assert "00001-of-00002 is missing" in refusal(tmp_path, "x", split="train")


@pytest.mark.parametrize("group_size", [1, 2])
def test_a_run_resumes_on_the_same_records_but_not_with_another_label(serve, tmp_path, group_size):
    files = {"a": DOTS, "b0": DOTS[:4], "b1": DOTS[4:], "c": [example(dot(0), 1), *DOTS[1:]]}
    write_files(tmp_path, {name: shard_of(each, group_size, None) for name, each in files.items()})
    with ladle.Loader(serve(config_of(tmp_path, "a")).address, TRAIN) as loader:
        next(loader)
        state, expected = loader.state_dict(), digest(take(loader, 2))
    with ladle.Loader(serve(config_of(tmp_path, "b?")).address, TRAIN) as loader:
        loader.load_state_dict(state)
        assert digest(take(loader, 2)) == expected
    with (
        ladle.Loader(serve(config_of(tmp_path, "c")).address, TRAIN) as loader,
        pytest.raises(ladle.MismatchError),
    ):
        loader.load_state_dict(state)


PLAIN = shard_of(DOTS, 1, None)
THIRD = PLAIN.find(DOTS[2])
THIRD_CHUNK = PLAIN.find(DOTS[1]) + len(DOTS[1])
GROUPED = shard_of(DOTS, 2, None)


def test_a_damaged_record_is_named_and_can_be_skipped(serve, tmp_path):
    write_files(tmp_path, {"d": flipped(PLAIN, THIRD + len(DOTS[2]) - 1)})
    assert f"d, record 2, byte {THIRD_CHUNK}: chunk hash mismatch" in refusal(tmp_path, "d")
    skipping = read(serve(config_of(tmp_path, "d")), pipeline("d", 8, on_error="skip"), 1)
    assert 2 not in column(skipping, "index")


DAMAGE = {
    "in a chunk": (PLAIN[: THIRD + 9], 2, "cut off: .* inside a chunk"),
    "never closed": (PLAIN[:THIRD_CHUNK], 2, "cut off: .* without the footer"),
    "after the footer": (PLAIN[:BLOCK], 8, "cut off"),
    "postscript": (flipped(PLAIN, BLOCK + 75), 8, "the postscript at byte 65536"),
    "header": (flipped(PLAIN, THIRD_CHUNK + 9), 2, f"byte {THIRD_CHUNK} has a damaged header"),
    "group": (flipped(GROUPED, GROUPED.find(DOTS[3])), 2, "the group at .*: chunk hash mismatch"),
    "joined": (PLAIN + PLAIN, 8, "goes on after its postscript"),
}


@pytest.mark.parametrize(("content", "sound", "cause"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_refused_or_its_start_is_served(serve, tmp_path, content, sound, cause):
    write_files(tmp_path, {"d": content})
    assert re.search(f"d, record {sound}, byte .*{cause}", refusal(tmp_path, "d"))
    server = serve(config_of(tmp_path, "d", accept_cut_off_shards=True))
    assert dots(server, "d") == alike(range(sound))


@pytest.mark.parametrize("group_size", [1, 2])
def test_a_file_that_changes_is_noticed(serve, tmp_path, group_size):
    write_files(tmp_path, {"d": shard_of(DOTS, group_size, None)})
    server = serve(config_of(tmp_path, "d"))
    with (tmp_path / "d").open("r+b") as file:
        os.pwrite(file.fileno(), shard_of([example(dot(0), 1), *DOTS[1:]], group_size, None), 0)
    with pytest.raises(ladle.DataError, match="the file has changed"):
        read(server, pipeline("d", 8, on_error="skip"), 1)


def test_what_cannot_be_read_well_is_refused_with_a_way_forward(serve, tmp_path):
    large = [example(dot(i), i, padding=bytes(6 << 20)) for i in range(3)]
    write_files(tmp_path, {"transposed": shard_of(DOTS, kind="t"), "large": shard_of(large, 3)})
    assert "without the option `transpose`" in refusal(tmp_path, "transposed")
    assert "or write it with group_size:1" in refusal(tmp_path, "large", "--cache-dir", "")
    assert dots(serve(config_of(tmp_path, "large")), "d") == alike(range(3))


@pytest.mark.parametrize(
    ("group_size", "expected"), [(1, b"ea3526f04bca4024"), (2, b"40e25253d75913b2")]
)
def test_the_hash_that_saved_runs_hold_stays_the_same(serve, tmp_path, group_size, expected):
    records = [example(b"P5 1 1 255 x", label) for label in range(2)]
    write_files(tmp_path, {"d": shard_of(records, group_size, None)})
    with ladle.Loader(serve(config_of(tmp_path, "d")).address, "p") as loader:
        assert expected in base64.b64decode(loader.state_dict()["plan"])
