"""Large sets open from one summary, and the servers of a bucket read it once between them."""

import contextlib
import gzip
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ladle
from commands import run
from devtools import array_record, buckets, tars, tfrecord
from support import column, digest, jpeg, pipeline, read, wait_until, write_config

SHARDS, EACH = 40, 3  # Enough shards to have summaries stored.
CROP = [{"random_crop": {"size": 24}}]
TRAIN = pipeline("d", 8, CROP, seed=3)
SELECTIONS = {
    "labels": {"labels": {"per_class": 4}},
    "where": {"where": {"fold": {"not": 0}}},
    "part": {"part": [0.2, 0.7]},
}
FORMATS = ["tfrecord", "tfrecord.gz", "tar", "array_record", "grouped.array_record", "parquet"]


def write_shard(path, kind, first, padding=0):
    """Bytes after a JPEG's end make it as large as a photo, and cost no time."""
    rng = np.random.default_rng(first)
    rows = [
        {"image": jpeg(i) + rng.bytes(padding), "label": i % 5, "fold": i % 3}
        for i in range(first, first + EACH)
    ]
    examples = [tfrecord.example(row) for row in rows]
    if kind.endswith("parquet"):
        pq.write_table(
            pa.Table.from_pylist(rows), path, compression="zstd" if "zstd" in kind else "snappy"
        )
    elif kind == "tar":
        files = {}
        for i, row in enumerate(rows, first):
            files[f"{i}.jpg"], files[f"{i}.cls"] = row["image"], b"%d" % row["label"]
            files[f"{i}.json"] = b'{"fold": %d}' % row["fold"]
        path.write_bytes(tars.tar_of(files))
    elif kind.endswith("array_record"):
        path.write_bytes(array_record.shard_of(examples, 2 if "grouped" in kind else 1, "zstd"))
    else:
        tfrecord.write_shard(path, examples)
        if kind.endswith("gz"):
            path.write_bytes(gzip.compress(path.read_bytes()))


def write_shards(folder, kind="tfrecord", count=SHARDS, padding=0):
    folder.mkdir(parents=True)
    paths = [folder / f"part-{i:03}.{kind}" for i in range(count)]
    for i, path in enumerate(paths):
        write_shard(path, kind, EACH * i, padding)
    return paths


def selecting(name):
    return {**TRAIN, "sources": [{"dataset": "d", **SELECTIONS[name]}]}


def run_of(server, spec=TRAIN):
    """The plan, which holds the data's fingerprints, and the batches."""
    with ladle.Loader(server.address, spec) as loader:
        state = loader.state_dict()
    return state, digest(read(server, spec, 6))


@pytest.fixture
def bucket(tmp_path):
    with buckets.StandIn(tmp_path) as server, buckets.pointed_at(server.server_port):
        yield server


def downloaded(bucket):
    total = sum(bucket.download_sizes)
    bucket.download_sizes.clear()
    return total


@pytest.mark.parametrize("kind", FORMATS)
def test_a_start_from_summaries_gives_the_same_runs(serve, tmp_path, kind):
    write_shards(tmp_path / "data", kind)
    config = write_config(tmp_path, {"d": {"input_path": "data/*"}})
    specs = [TRAIN, *map(selecting, SELECTIONS)]
    alone = serve(config, cache_dir="")
    expected = [run_of(alone, spec) for spec in specs]
    for name in "first", "second":
        server = serve(config, cache_dir=tmp_path / name, index_dir=tmp_path / "shared")
        if name == "second":
            # The summaries, and the indexes of the shards that the schema was taken from.
            assert len(list((tmp_path / name).glob("*index1"))) < SHARDS
        assert [run_of(server, spec) for spec in specs] == expected


@pytest.mark.parametrize("kind", ["tfrecord", "parquet"])
def test_a_changed_shard_is_noticed_before_and_after_it_is_loaded(serve, tmp_path, kind):
    paths = write_shards(tmp_path / "data", kind, count=3 * SHARDS)
    config = write_config(tmp_path, {"d": {"input_path": "data/*"}})
    cache = {"cache_dir": tmp_path / "cache"}
    stored = {**TRAIN, "is_training": False, "on_error": "skip"}
    first = serve(config, **cache)
    state, _ = run_of(first)
    second = serve(config, **cache)
    write_shard(paths[-2], kind, 1000)
    for server in first, second:
        with pytest.raises(ladle.DataError, match=f"{paths[-2].name}.*changed since it was"):
            read(server, stored)
    third = serve(config, **cache)
    assert run_of(third)[0] != state
    assert run_of(third) == run_of(serve(config, cache_dir=""))


@pytest.mark.parametrize("kind", ["tfrecord", "tar", "zstd.parquet"])
def test_cold_replicas_download_the_data_once_between_them(bucket, tmp_path, kind):
    paths = write_shards(tmp_path / "bucket/data", kind, count=12, padding=1_000_000)
    size = sum(path.stat().st_size for path in paths)
    config = write_config(tmp_path, {"d": {"input_path": "s3://bucket/data/*"}})

    def start(_):
        return ladle.serve(config, cache_dir="", index_dir=tmp_path / "shared")

    def cost_of_three():
        with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
            for server in pool.map(lambda i: stack.enter_context(start(i)), range(3)):
                for name in SELECTIONS:
                    ladle.Loader(server.address, selecting(name)).close()
        return downloaded(bucket)

    cold, warm = cost_of_three(), cost_of_three()
    # Any start reads some records, for the schema.
    assert 0.8 * size < cold - warm < 1.2 * size
    assert not any((tmp_path / "shared/.claims").iterdir())


@pytest.mark.parametrize("kind", FORMATS[:4])
def test_no_selection_downloads_anything_after_ladle_index(bucket, serve, tmp_path, kind):
    write_shards(tmp_path / "bucket/data", kind, count=4, padding=3000)
    local = serve(write_config(tmp_path / "bucket", {"d": {"input_path": "data/*"}}), cache_dir="")
    config = write_config(tmp_path, {"d": {"input_path": "s3://bucket/data/*"}})
    flags = ["--cache-dir", tmp_path / "cache", "--cache-bytes", "0"]
    done = run("index", config, *flags, "--index-dir", tmp_path / "shared")
    assert done.returncode == 0
    assert "not decoded" in done.stdout
    replica = serve(config, cache_dir="", index_dir=tmp_path / "shared")
    downloaded(bucket)
    for name in SELECTIONS:
        ladle.Loader(replica.address, selecting(name)).close()
    assert downloaded(bucket) == 0
    for spec in map(selecting, SELECTIONS):
        state, batches = run_of(replica, spec)
        assert batches == run_of(local, spec)[1]
        with ladle.Loader(local.address, spec) as loader:
            loader.load_state_dict(state)


def test_ladle_index_stores_the_configs_selections(tmp_path):
    write_shards(tmp_path / "data", count=2)
    pipelines = {name: selecting(name) for name in ("labels", "where")}
    config = write_config(tmp_path, {"d": {"input_path": "data/*"}}, pipelines)
    assert run("index", config, "--records-only", "--cache-dir", tmp_path / "cache").returncode == 0
    assert {path.suffix for path in (tmp_path / "cache").iterdir()} >= {".labels1", ".filter1"}


def test_a_scan_of_kept_fields_reports_a_bad_record(serve, tmp_path):
    path = write_shards(tmp_path / "data", count=2)[1]
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content)
    config = write_config(tmp_path, {"d": {"input_path": "data/*"}})
    server = serve(config, cache_dir="", index_dir=tmp_path / "shared")
    with pytest.raises(ladle.DataError, match=rf"{path.name}, record 2, byte \d\d+: checksum"):
        read(server, selecting("labels"), 1)


def test_the_claim_of_a_process_that_died_is_taken_over(bucket, serve, tmp_path):
    write_shards(tmp_path / "bucket/data", count=1)
    dataset = {"input_path": "s3://bucket/data/*", "file_type": "tfrecord"}
    config = write_config(tmp_path, {"d": dataset})
    claims = tmp_path / "shared/.claims"
    bucket.may_download.clear()
    with ThreadPoolExecutor() as pool:
        flags = ["--cache-dir", tmp_path / "cache", "--index-dir", claims.parent]
        indexing = pool.submit(run, "index", config, *flags)
        try:
            wait_until(lambda: any(claims.glob("[0-9a-f]*")))
            shutil.copytree(claims, tmp_path / "left/.claims")
        finally:
            bucket.may_download.set()
        assert indexing.result().returncode == 0
    assert read(serve(config, cache_dir="", index_dir=tmp_path / "left"), TRAIN, 1)


def pack(folder, labels, padding=0):
    rng = np.random.default_rng(0)
    image = jpeg(0) + rng.bytes(padding)
    ladle.pack(({"image": image, "label": label} for label in labels), folder, shards=4)


def test_packed_shards_are_not_downloaded_to_start(bucket, serve, tmp_path):
    folder = tmp_path / "bucket/data"
    pack(folder, range(1000), padding=10_000)
    size = sum(path.stat().st_size for path in folder.iterdir())
    config = write_config(tmp_path, {"d": {"input_path": "s3://bucket/data"}})
    server = serve(config, cache_dir="")
    assert downloaded(bucket) < size / 4
    with_index = run_of(server)
    (folder / ".train.index").unlink()
    assert run_of(serve(config, cache_dir="")) == with_index
    assert downloaded(bucket) > size


def test_a_packed_index_of_other_records_never_changes_a_batch(serve, tmp_path):
    pack(tmp_path / "old", [1] * 40)
    stored = {**TRAIN, "is_training": False, "on_error": "skip"}
    for name, labels in {"all": [2] * 40, "one": [2] + [1] * 39}.items():
        pack(tmp_path / name, labels)
        shutil.copy(tmp_path / "old/.train.index", tmp_path / name)
    server = serve(write_config(tmp_path, {"d": {"input_path": "all"}}), cache_dir="")
    assert set(column(read(server, stored), "label")) == {2}
    refused = run("check", "one", cwd=tmp_path)
    assert refused.returncode == 1
    assert ".train.index; remove that file" in refused.stdout + refused.stderr
