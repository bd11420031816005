"""What reading from a bucket or a network mount costs, in requests and bytes."""

import collections
import json
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ladle
from commands import run
from devtools import buckets, tfrecord
from support import call, column, digest, jpeg, pipeline, read, record, wait_until, write_config

RECORDS, SHARDS, RANKS = 3072, 6, 8
CROP = [{"random_crop": {"size": 8}}]
TRAIN = pipeline("pool", 64, CROP, num_passes=1)
FIFTH = [{"dataset": "pool", "where": {"image/class/label": 0}}]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A pool of 150 MB, in which a fifth of the records, at random, have the label 0."""
    folder = tmp_path_factory.mktemp("root")
    (folder / "bucket").mkdir()
    rng, image = np.random.default_rng(0), jpeg(0, 16, 16)
    for shard in range(SHARDS):
        features = (
            {
                "image/encoded": image,
                "image/class/label": int(rng.integers(5)),
                "padding": bytes(int(rng.integers(30_000, 70_000))),
            }
            for _ in range(RECORDS // SHARDS)
        )
        tfrecord.write_shard(folder / f"bucket/pool-{shard}", map(tfrecord.example, features))
    tfrecord.write_shard(folder / "bucket/few", [record(image, i) for i in range(40)])
    return folder


@pytest.fixture(scope="module")
def pool_bytes(root):
    return sum(path.stat().st_size for path in root.glob("bucket/pool-*"))


@pytest.fixture
def bucket(root):
    with buckets.StandIn(root) as stand_in, buckets.pointed_at(stand_in.server_port):
        yield stand_in


@pytest.fixture
def config(root, tmp_path):
    datasets = {
        "pool": {"input_path": "s3://bucket/pool-*", "labels_dir": "s3://bucket/labels"},
        "few": {"input_path": "s3://bucket/few"},
        "local": {"input_path": f"{root}/bucket/pool-*"},
    }
    return write_config(tmp_path, datasets, {"train": TRAIN})


@pytest.fixture
def replicas(serve, bucket, config, root, pool_bytes, tmp_path):
    """Starts servers whose caches each hold a twenty-fifth of the pool."""

    def start(count, **options):
        options = {"cache_bytes": pool_bytes // 25, "index_dir": root / "indexes", **options}
        servers = [
            serve(config, cache_dir=tmp_path / f"cache-{i}", **options) for i in range(count)
        ]
        bucket.download_sizes.clear()
        return servers

    return start


def read_on_all_ranks(servers, spec):
    """The records served. The ranks keep step, and each lists the replicas in its own order."""
    addresses = [server.address for server in servers]
    loaders = [
        ladle.Loader(np.roll(addresses, rank).tolist(), spec, rank, RANKS, prefetch=3)
        for rank in range(RANKS)
    ]
    with ThreadPoolExecutor(RANKS) as pool:
        batches = [b for _ in range(loaders[0].num_steps) for b in pool.map(next, loaders)]
    for loader in loaders:
        loader.close()
    return column(batches, "index")[column(batches, "valid")]


@pytest.mark.parametrize(
    "order",
    [{"run_length": 8}, {"shuffle": False}, {"is_training": False, "num_passes": 0}],
    ids=["runs", "stored", "scoring"],
)
def test_replicas_and_ranks_download_the_data_once(replicas, bucket, pool_bytes, tmp_path, order):
    servers = replicas(3)
    cached = set(tmp_path.glob("cache-*/*.block1"))
    assert sorted(read_on_all_ranks(servers, TRAIN | order)) == list(range(RECORDS))
    assert sum(bucket.download_sizes) <= 1.25 * pool_bytes
    assert len(bucket.download_sizes) <= RECORDS / 6
    assert set(tmp_path.glob("cache-*/*.block1")) == cached


def test_ranks_that_share_compressed_pieces_download_them_once(serve, bucket, root, tmp_path):
    rng, image = np.random.default_rng(0), jpeg(0, 16, 16)
    table = pa.table({"image": [image + rng.bytes(20_000) for _ in range(512)]})
    pq.write_table(table, path := root / "bucket/pool.parquet", compression="snappy")
    config = write_config(tmp_path, {"pool": {"input_path": "s3://bucket/pool.parquet"}})
    server = serve(config, cache_bytes="1MB")
    bucket.reset_counts()
    for rank in range(4):
        read(server, pipeline("pool", 64, CROP, is_training=False), rank=rank, world_size=4)
    assert sum(bucket.download_sizes) <= 1.25 * path.stat().st_size


def test_soft_targets_in_the_bucket_add_few_requests(replicas, bucket, pool_bytes):
    scores = np.random.default_rng(0).dirichlet(np.ones(20), RECORDS)
    servers = replicas(3)
    with ladle.Client(servers[0].address).write_labels("pool", "soft") as writer:
        writer.add(np.arange(RECORDS), scores)
    bucket.download_sizes.clear()
    sources = [{"dataset": "pool", "labels": {"version": "soft"}}]
    spec = TRAIN | {"sources": sources, "run_length": 8, "num_classes": 20, "soft_targets": {}}
    assert sorted(read_on_all_ranks(servers, spec)) == list(range(RECORDS))
    assert sum(bucket.download_sizes) <= 1.25 * pool_bytes
    assert len(bucket.download_sizes) <= RECORDS / 6


def test_a_window_that_fits_the_cache_is_downloaded_in_blocks(replicas, bucket, pool_bytes):
    servers = replicas(3, cache_bytes=pool_bytes // 2)
    read_on_all_ranks(servers, TRAIN | {"shuffle_buffer_size": 256, "cycle_length": 2})
    assert sum(bucket.download_sizes) <= 1.25 * pool_bytes
    assert len(bucket.download_sizes) <= RECORDS / 6


def test_a_rank_far_behind_the_others_downloads_nothing_again(replicas, bucket, pool_bytes):
    (server,) = replicas(1)
    for rank in range(2):
        read(server, TRAIN | {"shuffle": False}, rank=rank, world_size=2)
    assert sum(bucket.download_sizes) <= 1.25 * pool_bytes


def test_a_selection_of_a_fifth_says_what_it_costs(replicas, bucket, pool_bytes):
    (server,) = replicas(1)
    with ladle.Loader(server.address, TRAIN | {"sources": FIFTH, "run_length": 8}) as loader:
        (advice,) = loader.describe()["advice"]
        bucket.download_sizes.clear()
        served = len(column(list(loader), "index"))
    assert "keeping only 20% of it costs up to 0.8" in advice
    assert 0.7 < len(bucket.download_sizes) / served < 0.9
    assert sum(bucket.download_sizes) <= 1.25 * served * pool_bytes / RECORDS


def test_the_trainer_is_told_once_when_the_data_outgrows_the_cache(replicas, config, caplog):
    (small,) = replicas(1)
    with ladle.Loader(small.address, TRAIN) as loader:
        next(loader)
        loader.close()
        next(loader)
    (warning,) = caplog.messages
    assert "'pool' has 156 MB in a bucket" in warning
    assert "set run_length: 8" in warning
    for spec in TRAIN | {"run_length": 8}, pipeline("few"), pipeline("local"):
        assert not ladle.Loader(small.address, spec).describe()["advice"]
    flags = ["--cache-dir", config.parent / "checked", "--cache-bytes"]
    assert "set run_length: 8" in run("check", config, *flags, "6MB").stdout
    assert "set run_length" not in run("check", config, *flags, "1GB").stdout


def test_a_small_source_beside_a_large_one_stays_cached(replicas, bucket):
    (server,) = replicas(1)
    read(server, pipeline("few", 40, num_steps=1))
    bucket.download_sizes.clear()
    sources = [{"dataset": "few"}, {"dataset": "pool", "run_length": 8}]
    read(server, pipeline("", 16, sources=sources, num_steps=16))
    assert len(bucket.download_sizes) <= 2 * 8 + 2


def test_batches_are_the_same_when_there_is_no_memory_to_read_a_stretch(replicas, bucket):
    spec = pipeline("pool", 384, CROP, run_length=8, num_steps=8)
    (server,) = replicas(1, memory_budget="200MiB")
    assert digest(read(server, spec)) == digest(
        read(server, spec | {"sources": [{"dataset": "local"}]})
    )
    assert len(bucket.download_sizes) > RECORDS / 6


def test_a_silent_bucket_holds_up_no_other_stream_and_is_named(capfd, replicas, bucket):
    (server,) = replicas(1, threads=1)
    log = []

    def is_logged():
        log.append(capfd.readouterr().err)
        return "its storage has answered no request" in "".join(log)

    with (
        ThreadPoolExecutor(1) as pool,
        ladle.Loader(server.address, TRAIN) as loader,
        bucket.holding_downloads() as began,
    ):
        first = pool.submit(next, loader)
        assert began.wait(30)
        assert len(read(server, pipeline("local", 64, CROP), 20)) == 20
        wait_until(is_logged)
        assert not first.done()
        bucket.may_download.set()
        assert len(first.result()["index"]) == 64


def test_a_silent_labels_dir_holds_up_the_opening_of_no_other_stream(replicas, bucket, stack):
    (server,) = replicas(1)
    pool = stack.enter_context(ThreadPoolExecutor(40))
    held, released = [], threading.Event()
    stack.callback(released.set)

    def hold(request):
        if request.key.startswith("labels/"):
            held.append(request.key)
            released.wait()

    bucket.screen = hold
    for i in range(40):
        spec = TRAIN | {"sources": [{"dataset": "pool", "labels": {"version": f"v{i}"}}]}
        pool.submit(call, server, "DescribePipeline", overrides=json.dumps(spec))
    wait_until(lambda: len(held) >= 8)
    assert len(read(server, pipeline("local", 64, CROP), 2)) == 2
    assert len(set(held)) == 8


def connections_to(bucket, server):
    sockets = psutil.Process(server.process.pid).net_connections()
    return sum(each.raddr[1:] == (bucket.server_port,) for each in sockets)


def test_a_closed_stream_cancels_its_reads(replicas, bucket):
    (server,) = replicas(1, threads=1)
    bucket.reset_counts()
    with bucket.holding_downloads() as began:
        with pytest.raises(ladle.UnavailableError, match="storage behind it may be stuck"):
            read(server, pipeline("pool", 512, CROP), 1, stall_timeout=1)
        assert began.wait(30)
        wait_until(lambda: not call(server, "ListStreams").streams)
        wait_until(lambda: connections_to(bucket, server) == 0)
    # Of the 2,048 that were planned, one began on each thread, and none was tried again.
    assert bucket.requests["download"] <= 2 * 64


@pytest.mark.parametrize("held", ["index", "details"])
def test_no_worker_waits_for_a_shards_index_or_a_versions_details(serve, bucket, root, held):
    (folder := root / f"bucket/{held}").mkdir()
    for i in range(40):
        tfrecord.write_shard(folder / f"part-{i:02}", [record(jpeg(i), 0)])
    far = {"input_path": f"s3://bucket/{held}/part-*", "labels_dir": f"s3://bucket/{held}/labels"}
    config = write_config(folder, {"far": far, "near": {"input_path": "part-00"}})
    flags = {"cache_dir": "", "index_dir": folder / "indexes", "threads": 1}
    server = serve(config, **flags)
    with ladle.Client(server.address).write_labels("far", "v") as writer:
        writer.add(np.arange(40), np.eye(40))
    sources = [{"dataset": "far", "labels": {"version": "v"}}]
    spec = pipeline("", 20, CROP, sources=sources, num_steps=1, num_classes=40, soft_targets={})
    expected = digest(read(server, spec, 1))

    # With only the summaries left, loading a shard scans it, and then asks whether it has changed.
    for path in sorted(folder.glob("indexes/*.index1"), key=lambda path: path.stat().st_size)[:-1]:
        path.unlink()
    server, is_over = serve(config, **flags), threading.Event()
    asked = collections.Counter()

    def fail_and_then_hang(request):
        is_details = request.key.endswith(".labels") and "=0-" in request.headers.get("range", "")
        is_index = request.kind == "stat" and "part-" in request.key
        if is_over.is_set() or not (is_index if held == "index" else is_details):
            return None
        asked[request.key] += 1
        if held == "index" and asked[request.key] == 1:
            # This answer is given up at once. One takes so long that the others are tried again.
            time.sleep(2 if len(asked) == 5 else 0)
            return buckets.Reply(200)
        is_over.wait()
        return None

    with ThreadPoolExecutor(1) as pool, ladle.Loader(server.address, spec) as loader:
        bucket.screen = fail_and_then_hang
        first = pool.submit(next, loader)
        try:
            wait_until(lambda: max(asked.values(), default=0) > (held == "index"))
            assert len(read(server, pipeline("near", 4, CROP), 20, stall_timeout=8)) == 20
            assert not first.done()
        finally:
            is_over.set()
        assert digest([first.result()]) == expected


def test_a_substitute_is_fetched_without_holding_up_the_worker(serve, bucket, root, tmp_path):
    records = [record(b"junk" if i % 2 else jpeg(i), i) for i in range(100)]
    tfrecord.write_shard(root / "bucket/half-bad", records)
    places = {"far": "s3://bucket/half-bad", "near": f"{root}/bucket/half-bad"}
    config = write_config(tmp_path, {name: {"input_path": path} for name, path in places.items()})
    server = serve(config, cache_dir="", threads=1)
    far, near = (read(server, pipeline(name, 8, on_error="skip"), 12) for name in places)
    assert digest(far) == digest(near)


def test_no_worker_reads_from_a_network_mount(serve, root, tmp_path, monkeypatch):
    for i in range(32):
        (root / f"tree/{i % 2}").mkdir(parents=True, exist_ok=True)
        (root / f"tree/{i % 2}/{i}.jpg").write_bytes(jpeg(i))
    paths = {"pool": f"{root}/bucket/pool-0", "tree": f"{root}/tree"}
    config = write_config(tmp_path, {name: {"input_path": path} for name, path in paths.items()})
    specs = [pipeline(name, 16, CROP, run_length=8, num_steps=32) for name in paths]
    on_disk = serve(config)
    expected = [digest(read(on_disk, spec)) for spec in specs]

    shim, reads = tmp_path / "mount.so", tmp_path / "reads"
    source = Path(__file__).with_name("network_mount.cc")
    subprocess.run([os.environ["CXX"], "-shared", "-fPIC", "-o", shim, source], check=True)
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    for name, value in {
        "LD_PRELOAD": shim,
        "MOUNT": root,
        "READS": reads,
        "ASAN_OPTIONS": sanitizer,
    }.items():
        monkeypatch.setenv(name, str(value))
    server = serve(config)
    for spec, batches in zip(specs, expected, strict=True):
        reads.write_text("")
        assert digest(read(server, spec)) == batches
        threads = reads.read_text().split()
        assert set(threads) == {"ladle-read"}
        assert len(threads) <= 32 * 16 / 4
