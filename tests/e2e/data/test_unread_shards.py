"""Shards in a bucket start unread, and saved runs still tell their records from all others."""

import functools
import io
import itertools
import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ladle
from commands import run
from devtools import array_record, buckets, tfrecord
from files import dot, write_files
from support import digest, pipeline, read, write_config

KINDS = ["tfrecord", "array_record", "parquet"]
TRAIN = pipeline("d", 4, seed=1)
SCORING = pipeline("d", 4, is_training=False)
PART_BYTES = 64 << 10


def rows_of(shard, count=40, padding=2000):
    rng = np.random.default_rng(shard)
    return [{"image": dot(i) + rng.bytes(padding), "label": (shard + i) % 5} for i in range(count)]


def write(folder, kind, shards):
    folder.mkdir(parents=True, exist_ok=True)
    for i, rows in enumerate(shards):
        path = folder / f"pool-train.{kind}-{i:05}-of-{len(shards):05}"
        if kind == "parquet":
            file = io.BytesIO()
            pq.write_table(pa.Table.from_pylist(rows), file, compression="none")
            write_files(folder, {f"train-{i}.parquet": file.getvalue()})
        elif kind == "tfrecord":
            tfrecord.write_shard(path, map(tfrecord.example, rows))
        else:
            path.write_bytes(array_record_of(tuple(map(tfrecord.example, rows))))
    if kind == "tfrecord":
        write_counts(folder, map(len, shards))


@functools.cache
def array_record_of(records):
    return array_record.shard_of(records, 1, None)


def write_counts(folder, counts):
    split = {"name": "train", "shardLengths": [str(count) for count in counts]}
    other = {"name": "test", "shardLengths": ["7"]}
    (folder / "dataset_info.json").write_text(json.dumps({"splits": [other, split]}))


@pytest.fixture
def bucket(tmp_path):
    with buckets.StandIn(tmp_path) as server, buckets.pointed_at(server.server_port):
        yield server


@pytest.fixture
def served(serve, tmp_path):
    """Serves each keyword's path or settings as a dataset."""
    numbers = itertools.count()

    def start(options=None, **datasets):
        specs = {k: {"input_path": v} if isinstance(v, str) else v for k, v in datasets.items()}
        # An earlier server must not see its config change.
        config = shutil.copy(write_config(tmp_path, specs), tmp_path / f"{next(numbers)}.json")
        return serve(config, **{"cache_dir": "", **(options or {})})

    return start


def reading(dataset, spec=TRAIN, **source):
    return {**spec, "sources": [{"dataset": dataset, **source}]}


def run_on(server, dataset):
    """The state after two steps, and the two that follow."""
    with ladle.Loader(server.address, reading(dataset)) as loader:
        batches = iter(loader)
        next(batches), next(batches)
        return loader.state_dict(), digest([next(batches), next(batches)])


def resumed(server, dataset, state):
    with ladle.Loader(server.address, reading(dataset)) as loader:
        loader.load_state_dict(state)
        batches = iter(loader)
        return digest([next(batches), next(batches)])


@pytest.mark.parametrize("kind", ["tfrecord", "array_record"])
@pytest.mark.parametrize("cloud", ["s3", "gs"])
def test_the_first_batch_needs_only_its_own_shards(bucket, served, tmp_path, kind, cloud):
    write(tmp_path / "b/d", kind, [rows_of(i % 3, 8 + i % 3) for i in range(40)])
    size = sum(path.stat().st_size for path in tmp_path.glob("b/d/*"))
    server = served(d=f"{cloud}://b/d", here="b/d")
    assert sum(bucket.download_sizes) < 0.08 * size
    assert digest(read(server, SCORING)) == digest(read(server, reading("here", SCORING)))
    for source in {}, {"part": [0.2, 0.7]}, {"where": {"label": 1}}:
        ours, local = (read(server, reading(name, **source), 4) for name in ("d", "here"))
        assert digest(ours) == digest(local)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("part_bytes", [None, PART_BYTES])
def test_a_run_follows_its_files_anywhere_but_to_other_records(
    bucket, served, tmp_path, kind, part_bytes
):
    bucket.checksums.part_bytes = part_bytes
    shards = [rows_of(0, 3), rows_of(1), rows_of(2)]
    for folder in "b/d", "b/copy":
        write(tmp_path / folder, kind, shards)
    row = shards[1][17]
    shards[1][17] = {**row, "label": row["label"] ^ 1}
    write(tmp_path / "b/label", kind, shards)
    shards[1][17] = {**row, "image": row["image"][:-1] + bytes([row["image"][-1] ^ 1])}
    write(tmp_path / "b/image", kind, shards)
    places = {"s3": "s3://b", "gs": "gs://b", "disk": "b"}
    server = served(
        **{
            f"{place}_{folder}": f"{start}/{folder}"
            for place, start in places.items()
            for folder in ("d", "copy", "label", "image")
        }
    )
    for origin in places:
        state, following = run_on(server, f"{origin}_d")
        for place in places:
            assert resumed(server, f"{place}_copy", state) == following
            for changed in "label", "image":
                with pytest.raises(ladle.MismatchError, match="records_hash was"):
                    resumed(server, f"{place}_{changed}", state)


@pytest.mark.parametrize("kind", KINDS)
def test_resuming_on_a_copy_in_the_same_cloud_downloads_nothing(bucket, served, tmp_path, kind):
    for folder in "b/d", "b/copy":
        write(tmp_path / folder, kind, [rows_of(1), rows_of(2)])
    server = served(d="s3://b/d", copy="s3://b/copy")
    with (
        ladle.Loader(server.address, TRAIN) as before,
        ladle.Loader(server.address, reading("copy")) as after,
    ):
        state = before.state_dict()
        bucket.reset_counts()
        after.load_state_dict(state)
    assert not bucket.requests


@pytest.mark.parametrize("kind", KINDS)
def test_etags_that_no_copy_would_have_are_not_relied_on(bucket, served, tmp_path, kind):
    bucket.checksums.has_kms_key = True
    write(tmp_path / "b/d", kind, [rows_of(1), rows_of(2)])
    server = served(d="s3://b/d", here="b/d")
    state, following = run_on(server, "d")
    assert resumed(server, "here", state) == following


def test_a_stream_goes_on_and_switches_at_a_replica_with_a_local_copy(bucket, served, tmp_path):
    write(tmp_path / "b/d", "tfrecord", [rows_of(1), rows_of(2)])
    first, second = served(d="s3://b/d"), served(d="b/d")

    def steps(addresses):
        with ladle.Loader(addresses, TRAIN) as loader:
            batches = iter(loader)
            seen = [next(batches) for _ in range(40)]
            loader.switch(global_batch_size=2)
            batches = iter(loader)
            return digest(seen + [next(batches) for _ in range(40)])

    assert steps([first.address, second.address]) == steps([second.address])


@pytest.mark.parametrize("kind", ["tfrecord", "array_record"])
def test_label_versions_follow_shards_into_a_bucket(bucket, served, tmp_path, kind):
    write(tmp_path / "b/d", kind, [rows_of(1, 4), rows_of(2, 4)])
    local = served(d={"input_path": "b/d", "labels_dir": "labels"})
    with ladle.Client(local.address).write_labels("d", "v1") as writer:
        writer.add(np.arange(8), np.eye(8, dtype=np.float32)[::-1])
    server = served(d={"input_path": "s3://b/d", "labels_dir": "labels"})
    batches = read(server, {**reading("d", SCORING, labels={"version": "v1"}), "num_classes": 8})
    assert [label for batch in batches for label in batch["label"]] == list(range(8))[::-1]


def test_wrong_counts_are_passed_over_or_named(bucket, served, tmp_path):
    write(tmp_path / "b/d", "tfrecord", [rows_of(i, 8) for i in range(3)])
    for counts in [9, 8, 8], [8, 8], [8, 0, 8], [8, 8, 10**12], [8, "many", 8]:
        write_counts(tmp_path / "b/d", counts)
        assert len(read(served(d="s3://b/d"), SCORING)) == 6
    write_counts(tmp_path / "b/d", [8, 8, 7])
    told = r"00002-of-00003.*: the shard has 8 records, but dataset_info.json says 7"
    assert_is_found(served(d="s3://b/d"), tmp_path, told)


def assert_is_found(server, folder, told):
    with pytest.raises(ladle.DataError, match=told):
        read(server, {**SCORING, "on_error": "skip"})
    for command in ["check"], ["index", "--records-only"]:
        done = run(*command, folder / "config.json", "--cache-dir", folder / command[0])
        assert done.returncode == 1
        assert re.search(told, done.stdout + done.stderr)


@pytest.mark.parametrize("kind", ["tfrecord", "array_record"])
def test_damage_that_opening_did_not_meet_is_never_skipped(bucket, served, tmp_path, kind):
    shards = [rows_of(1), rows_of(2)]
    write(tmp_path / "b/d", kind, shards)
    path = tmp_path / f"b/d/pool-train.{kind}-00001-of-00002"
    content, record = bytearray(path.read_bytes()), tfrecord.example(shards[1][4])
    content[content.find(record) + len(record) + 9] ^= 1
    path.write_bytes(content)
    told = r"00001-of-00002.*record 5, byte \d+: .*; set accept_cut_off_shards"
    assert_is_found(served(d="s3://b/d"), tmp_path, told)
    accepting = served(d={"input_path": "s3://b/d", "accept_cut_off_shards": True})
    assert len(read(accepting, {**SCORING, "global_batch_size": 5})) == 9


@pytest.mark.parametrize("kind", ["tfrecord", "array_record"])
def test_a_shard_that_is_replaced_before_it_is_read_is_noticed(bucket, served, tmp_path, kind):
    write(tmp_path / "b/d", kind, [rows_of(1), rows_of(2)])
    server = served(d="s3://b/d")
    write(tmp_path / "b/d", kind, [rows_of(1), rows_of(2)[::-1]])
    with pytest.raises(ladle.DataError, match=r"00001-of-00002, record .* has changed"):
        read(server, {**SCORING, "on_error": "skip"})


def test_loading_a_substitutes_shard_holds_up_no_worker(bucket, served, stack, tmp_path):
    shards = [rows_of(i, 8, 0) for i in range(20)]
    shards[0][6]["image"] = shards[0][7]["image"] = b"no image"
    write(tmp_path / "b/d", "tfrecord", shards)
    server = served({"threads": 1}, d="s3://b/d", here="b/d")
    # These two steps are planned from the first shard alone.
    spec = pipeline("d", 4, shuffle=False, on_error="skip", max_bad_records=9, num_steps=2)
    pool = stack.enter_context(ThreadPoolExecutor(1))
    held, asked, released = [], threading.Event(), threading.Event()
    stack.callback(released.set)

    def hold(request):
        if "-00000-of" not in request.key:
            held.append(request.key)
            asked.set()
            released.wait()

    bucket.screen = hold
    batches = pool.submit(read, server, spec)
    assert asked.wait(60)
    local = read(server, reading("here", spec))
    # The held request has not yet run out of time.
    assert not batches.done()
    assert len(held) == len(set(held))
    released.set()
    assert digest(batches.result()) == digest(local)
