"""Parquet in a bucket is served without being downloaded first. See also test_unread_shards.py."""

import io
import re
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ladle
from commands import run
from devtools import buckets
from files import dot, dots, write_files
from support import digest, jpeg, pipeline, read, write_config

FILES, EACH, GROUP_ROWS = 2, 1024, 32
TRAIN = pipeline("d", 8, [{"random_crop": {"size": 24}}], seed=3)
SCORING = {**TRAIN, "is_training": False}
ORDERS = {"stored": SCORING, "runs": {**TRAIN, "run_length": 8}}
LAYOUTS = {"snappy": {}, "plain": {"compression": "none", "use_dictionary": False}}


def shard_of(kind, rows, **options):
    file = io.BytesIO()
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, file, row_group_size=GROUP_ROWS, **LAYOUTS[kind], **options)
    return file.getvalue()


def large_rows():
    """Bytes after a JPEG's end make it as large as a photo."""
    rng = np.random.default_rng(0)
    photos = [jpeg(i) for i in range(7)]
    return [
        {"image": photos[i % 7] + rng.bytes(70_000), "label": i % 5} for i in range(FILES * EACH)
    ]


class Large:
    """A dataset in a stand-in bucket, and a server that reads the same files from the disk."""

    def __init__(self, root, bucket, local):
        self.bucket, self.local = bucket, local
        self.size = sum(path.stat().st_size for path in root.glob("bucket/*"))

    def config(self, folder):
        return write_config(folder, {"d": {"input_path": "s3://bucket/*"}})

    def share_downloaded(self):
        share = sum(self.bucket.download_sizes) / self.size
        self.bucket.download_sizes.clear()
        return share


@pytest.fixture(scope="module", params=LAYOUTS)
def written(request, tmp_path_factory):
    kind, root = request.param, tmp_path_factory.mktemp("large")
    rows = large_rows()
    for i in range(FILES):
        write_files(root, {f"bucket/part-{i}": shard_of(kind, rows[i * EACH :][:EACH])})
    with ladle.serve(write_config(root, {"d": {"input_path": "bucket/*"}}), cache_dir="") as local:
        yield root, local
    shutil.rmtree(root)


@pytest.fixture
def large(written, tmp_path):
    root, local = written
    with buckets.StandIn(root) as bucket, buckets.pointed_at(bucket.server_port):
        yield Large(root, bucket, local)
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)


@pytest.fixture
def bucket(tmp_path):
    with buckets.StandIn(tmp_path) as server, buckets.pointed_at(server.server_port):
        yield server


def state_of(server, spec=TRAIN):
    with ladle.Loader(server.address, spec) as loader:
        return loader.state_dict()


@pytest.mark.parametrize("cache_bytes", ["1GB", "40MB"])
@pytest.mark.parametrize("order", ORDERS)
def test_the_first_batch_takes_a_small_share(large, tmp_path, order, cache_bytes):
    spec = {**ORDERS[order], "global_batch_size": 2}
    cache = {"cache_dir": tmp_path / "cache", "cache_bytes": cache_bytes}
    with ladle.serve(large.config(tmp_path), **cache) as server:
        opening = large.share_downloaded()
        batches = read(server, spec, 1, prefetch=1)
        first = large.share_downloaded()
        assert opening < 0.04
        # Two stretches are read ahead, and each run may cost the blocks of its row group.
        assert first < 0.18
        assert digest(batches) == digest(read(large.local, spec, 1))


@pytest.mark.parametrize("cache_bytes", ["1GB", "100MB"])
def test_a_scoring_pass_downloads_the_data_once(large, tmp_path, cache_bytes):
    cache = {"cache_dir": tmp_path / "cache", "cache_bytes": cache_bytes}
    with ladle.serve(large.config(tmp_path), **cache) as server:
        assert digest(read(server, SCORING)) == digest(read(large.local, SCORING))
    assert 0.99 < large.share_downloaded() < 1.1


@pytest.mark.parametrize("indexer", ["replica", "ladle index"])
def test_what_one_has_indexed_no_other_downloads(large, tmp_path, indexer):
    config, shared = large.config(tmp_path), tmp_path / "shared"
    spec = {**TRAIN, "global_batch_size": 4}
    if indexer == "replica":
        with ladle.serve(config, cache_dir="", index_dir=shared) as server:
            read(server, spec, 8, prefetch=1)
    else:
        flags = ["--cache-dir", tmp_path / "cache", "--cache-bytes", "0", "--index-dir", shared]
        assert run("index", config, *flags).returncode == 0
        assert 0.99 < large.share_downloaded() < 1.1
    large.share_downloaded()
    with ladle.serve(config, cache_dir="", index_dir=shared) as server:
        assert digest(read(server, spec, 4, prefetch=1)) == digest(read(large.local, spec, 4))
    # The records that were asked for, and those that the schema is taken from.
    assert large.share_downloaded() < 0.05


@pytest.mark.parametrize("written", ["snappy"], indirect=True)
def test_selections_fetch_no_images_of_parquet(large, tmp_path):
    selections = [{"labels": {"per_class": 4}}, {"where": {"label": 1}}, {"part": [0.2, 0.7]}]
    with ladle.serve(large.config(tmp_path), cache_dir="") as server:
        large.share_downloaded()
        for selection in selections:
            spec = {**TRAIN, "sources": [{"dataset": "d", **selection}]}
            # This compares the selections too.
            with ladle.Loader(large.local.address, spec) as loader:
                loader.load_state_dict(state_of(server, spec))
    assert large.share_downloaded() == 0


def damaged_later():
    """A file whose fault opening does not meet, and what is then said of it."""
    rng = np.random.default_rng(0)
    rows = [{"image": dot(i) + rng.bytes(70_000), "label": i} for i in range(3 * GROUP_ROWS)]
    content = bytearray(shard_of("plain", rows, write_page_checksum=True))
    content[content.find(rows[-9]["image"]) + 1000] ^= 1
    return content, r"/0.*: row group 2, column 'image': the page at byte \d+ is damaged"


def test_damage_is_found_by_the_first_read_and_by_the_commands(bucket, serve, tmp_path):
    content, told = damaged_later()
    write_files(tmp_path, {"bucket/0": bytes(content)})
    config = write_config(tmp_path, {"d": {"input_path": "s3://bucket/*"}})
    with (
        ladle.serve(config, cache_dir="") as server,
        pytest.raises(ladle.DataError, match=told),
    ):
        read(server, pipeline("d", 8, is_training=False, on_error="skip"))
    for command in ["check"], ["index", "--records-only"]:
        done = run(*command, config, "--cache-dir", tmp_path / command[0])
        assert done.returncode == 1
        assert re.search(told, done.stdout + done.stderr)


def test_an_object_that_is_replaced_before_it_is_read_is_noticed(bucket, serve, tmp_path):
    rows = [{"image": dot(i), "label": i} for i in range(24)]
    write_files(tmp_path, {f"bucket/{i}": shard_of("plain", rows[12 * i :][:12]) for i in range(2)})
    config = write_config(tmp_path, {"d": {"input_path": "s3://bucket/*"}})
    server = serve(config, cache_dir="")
    write_files(tmp_path, {"bucket/1": shard_of("plain", rows[:11:-1])})
    with pytest.raises(ladle.DataError, match=r"/1, record .* has changed"):
        read(server, pipeline("d", 8, is_training=False, on_error="skip"))
    assert dots(serve(config, cache_dir=""), "d")[-1] == (12, 12)
