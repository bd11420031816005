"""s3:// against MinIO, and gs:// and a bucket's faults against a stand-in."""

import gzip
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ladle
from commands import run
from devtools import buckets, tfrecord
from devtools.raw_client import RawStream, connect, plan_of
from files import dot, dots
from support import column, digest, jpeg, pipeline, read, record, wait_until, write_config

TRAIN = pipeline("data", 16, [{"random_crop": {"size": 24}}], seed=3)
NAMES = itertools.count()


def shard(folder, first, count=20, padding=150_000):
    """Its bytes. The padding makes records span the cache's blocks."""
    rng = np.random.default_rng(first)
    features = (
        {"image/encoded": jpeg(i), "image/class/label": i, "padding": rng.bytes(padding)}
        for i in range(first, first + count)
    )
    tfrecord.write_shard(folder / "scratch", map(tfrecord.example, features))
    return (folder / "scratch").read_bytes()


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """Three shards, and the digest of their batches from a local disk."""
    folder = tmp_path_factory.mktemp("local")
    shards = [shard(folder, 20 * i) for i in range(3)]
    for i, content in enumerate(shards):
        (folder / f"train-{i}").write_bytes(content)
    with ladle.serve(write_config(folder, {"data": {"input_path": "train-*"}})) as server:
        return shards, digest(read(server, TRAIN, 8))


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with buckets.minio(tmp_path_factory.mktemp("minio")) as running:
        yield running


class Bucket:
    def __init__(self, url, put, folder, stand_in=None):
        self.url, self.put, self.folder, self.stand_in = url, put, folder, stand_in

    def fill(self, shards):
        for i, content in enumerate(shards):
            self.put(f"d/train-{i}", content)

    def config(self, input_path="d/train-*", **settings):
        dataset = {"input_path": f"{self.url}/{input_path}", **settings}
        return write_config(self.folder, {"data": dataset})


@pytest.fixture
def bucket(request, tmp_path):
    if request.param == "minio":
        server, name = request.getfixturevalue("minio"), f"test-{next(NAMES)}"
        server.request("PUT", name)
        with buckets.pointed_at(server.port):
            yield Bucket(
                f"s3://{name}",
                lambda key, content: server.request("PUT", f"{name}/{key}", content),
                tmp_path,
            )
        return

    def put(key, content):
        (tmp_path / "bucket" / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "bucket" / key).write_bytes(content)

    with buckets.StandIn(tmp_path) as server, buckets.pointed_at(server.server_port):
        yield Bucket(f"{request.param}://bucket", put, tmp_path, server)


def on(*kinds):
    return pytest.mark.parametrize("bucket", kinds, indirect=True)


def refusal(config, *flags):
    done = run("index", config, *flags)
    assert done.returncode == 1
    return done.stdout + done.stderr


@on("minio", "gs")
@pytest.mark.parametrize("cache_bytes", ["1GiB", "5MiB", None])
def test_batches_equal_those_from_a_local_disk(bucket, local, tmp_path, cache_bytes):
    shards, expected = local
    bucket.fill([shards[0], gzip.compress(shards[1], 1), shards[2], b""])
    cache = (
        {"cache_dir": tmp_path / "cache", "cache_bytes": cache_bytes}
        if cache_bytes
        else {"cache_dir": ""}
    )
    with ladle.serve(bucket.config(accept_cut_off_shards=True), **cache) as server:
        assert digest(read(server, TRAIN, 8)) == expected
    assert server.process.returncode == 0
    if cache_bytes == "5MiB":
        assert 0 < sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) <= 5 << 20


@on("minio", "gs")
def test_globs_match_a_level_at_a_time(bucket, tmp_path, serve):
    for i, key in enumerate(
        ["a 1/é-0", "a 1/deeper/é-1", "a 2/é-2", "a 2/other", "b/é-4", "b/x[1]"]
    ):
        bucket.put(key, shard(tmp_path, i, 1, 0))
    server = serve(bucket.config(f"a*/é-?, {bucket.url}/b/x[1],{bucket.url}//b/./é-4"))
    batches = read(server, {**TRAIN, "global_batch_size": 1, "is_training": False})
    assert list(column(batches, "label")) == [0, 2, 5, 4]
    assert f"{bucket.url}/c/*: matches no file" in refusal(bucket.config("c/*"))
    assert f"{bucket.url}/b/y: no such file" in refusal(bucket.config("b/y"))


@on("minio", "gs")
def test_a_replaced_or_cut_object_is_never_skipped(bucket, tmp_path, serve):
    for replacement in shard(tmp_path, 50, 4, 0), b"cut":
        bucket.put("d/train-0", shard(tmp_path, 0, 4, 0))
        server = serve(bucket.config(), cache_dir="")
        bucket.put("d/train-0", replacement)
        with pytest.raises(ladle.DataError, match=r"train-0, record \d.*changed since it was"):
            read(server, {**TRAIN, "on_error": "skip"}, 1)


@on("minio")
def test_the_cache_follows_an_object_replaced_between_starts(bucket, tmp_path, serve):
    for first in 0, 50:
        bucket.put("d/train-0", shard(tmp_path, first, 4, 0))
        labels = column(read(serve(bucket.config()), TRAIN, 1), "label")
        assert set(labels) == set(range(first, first + 4))


@on("gs")
def test_a_new_replica_takes_indexes_from_the_bucket(bucket, local, tmp_path, serve):
    shards, expected = local
    bucket.fill(shards)
    shared = {"index_dir": f"{bucket.url}/indexes", "cache_dir": ""}
    serve(bucket.config(), **shared)
    scanned_block = 2 << 20
    assert bucket.stand_in.download_sizes.count(scanned_block) == len(shards)
    bucket.stand_in.download_sizes.clear()
    replica = serve(bucket.config(), **shared)
    assert scanned_block not in bucket.stand_in.download_sizes
    assert digest(read(replica, TRAIN, 8)) == expected


@on("minio")
def test_indexes_are_shared_through_s3(bucket, local, tmp_path, serve, minio):
    bucket.fill(local[0][:1])
    serve(bucket.config(), index_dir=f"{bucket.url}/indexes", cache_dir=tmp_path / "first")
    (index,) = (tmp_path / "first").glob("*.index1")
    assert minio.request("GET", f"{bucket.url[5:]}/indexes/{index.name}") == index.read_bytes()


@on("s3")
def test_later_passes_make_no_request(bucket, local, tmp_path, serve):
    bucket.fill(local[0])
    server = serve(bucket.config(), cache_dir=tmp_path / "cache")
    bucket.stand_in.download_sizes.clear()
    assert digest(read(server, TRAIN, 8)) == local[1]
    assert bucket.stand_in.download_sizes == []


@on("s3", "gs")
def test_failed_requests_are_tried_again(bucket, local, serve):
    bucket.fill(local[0])
    server = serve(bucket.config(), cache_dir="")
    bucket.stand_in.faults += ["busy", "cut", "", ""] * 3
    assert digest(read(server, TRAIN, 8)) == local[1]
    assert bucket.stand_in.faults == []


@on("s3", "gs")
def test_a_refusal_repeats_no_secret(bucket, local):
    bucket.fill(local[0][:1])
    bucket.stand_in.screen = lambda request: (
        None
        if request.kind == "token"
        else buckets.Reply(403, f"<Error><Code>Echo {request.headers}</Code></Error>")
    )
    message = refusal(bucket.config(), "--cache-dir", bucket.folder / "cache")
    assert "the bucket refuses the server's credentials: HTTP 403" in message
    assert "***" in message
    assert buckets.TOKEN not in message
    assert buckets.ACCESS_KEY not in message


@on("minio")
def test_mistakes_are_named(bucket, tmp_path, monkeypatch):
    for path in "s3://id:sec/ret@b/train-*", "s3://b/train?secret_key=sec/ret":
        message = refusal(write_config(tmp_path, {"data": {"input_path": path}}))
        assert "cannot hold credentials" in message
        assert "sec/ret" not in message
    absent = write_config(tmp_path, {"data": {"input_path": "s3://absent/train-*"}})
    assert "s3://absent" in refusal(absent)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
    assert "refuses the server's credentials" in refusal(bucket.config())


@on("minio", "gs")
def test_label_versions_live_in_a_bucket(bucket, tmp_path, serve):
    bucket.put("d/train-0", shard(tmp_path, 0, 8, 0))
    config = bucket.config(labels_dir=f"{bucket.url}/labels")
    first, second = serve(config), serve(config)

    def write(rank):
        client = ladle.Client((first, second)[rank].address)
        with client.write_labels("data", version="v1", rank=rank, world_size=2) as writer:
            index = np.arange(rank, 8, 2)
            writer.add(index, np.eye(10, dtype=np.float32)[9 - index])

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(2)))
    spec = {
        **TRAIN,
        "num_classes": 10,
        "sources": [{"dataset": "data", "labels": {"version": "v1"}}],
    }
    batch = read(second, spec, 1)[0]
    assert (batch["label"] == 9 - batch["index"]).all()
    client = ladle.Client(first.address)
    assert [(v["version"], v["published"]) for v in client.list_labels("data")] == [("v1", True)]
    client.delete_labels("data", "v1")
    assert client.list_labels("data") == []


@on("minio", "gs")
def test_loose_images_are_read_from_a_bucket(bucket, tmp_path, serve):
    for i in range(6):
        name = f"tree/class {i % 2}/{i}.jpg"
        bucket.put(name, jpeg(i))
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(jpeg(i))
    dataset = {"input_path": "tree", "file_type": "image_folder"}
    expected = digest(read(serve(write_config(tmp_path, {"data": dataset})), TRAIN, 2))
    server = serve(bucket.config("tree", file_type="image_folder"), cache_dir="")
    assert digest(read(server, TRAIN, 2)) == expected
    # One that has read nothing ahead.
    server = serve(bucket.config("tree", file_type="image_folder"), cache_dir="")
    bucket.put("tree/class 1/3.jpg", jpeg(3) + b"longer")
    with pytest.raises(ladle.DataError, match="changed since"):
        read(server, {**TRAIN, "on_error": "skip"}, 1)


@on("minio", "gs")
def test_keys_may_hold_any_character(bucket, serve):
    names = ["a b", "a+b", "a%2Fb", "a%", "a?b#c", "a&b=c", "a~'(!)", "a;b,c:@$", "é猫", '<"&amp;>']
    for label, name in enumerate(sorted(names)):
        bucket.put(f"my tree+=&é/{name}/{name}.jpg", jpeg(label))
    labels_dir = f"{bucket.url}/my labels+=&%é"
    server = serve(bucket.config("my tree+=&é", file_type="image_folder", labels_dir=labels_dir))
    with ladle.Loader(server.address, pipeline("data", len(names), is_training=False)) as loader:
        assert loader.classes == sorted(names)
        assert next(loader)["label"].tolist() == list(range(len(names)))
    with ladle.Client(server.address).write_labels("data", "v") as writer:
        writer.add(range(len(names)), np.eye(len(names)))
    assert writer.close()["num_scored"] == len(names)


@on("s3")
def test_a_trainer_outlasts_an_outage(bucket, local, serve):
    bucket.fill(local[0][:1])
    server = serve(bucket.config(), cache_dir="")
    # With one step there is one reader, and nothing is read ahead.
    one_record = {**TRAIN, "global_batch_size": 1, "num_steps": 1}
    expected = digest(read(serve(bucket.config(), cache_dir=""), one_record))
    # More than one read's retries.
    bucket.stand_in.faults += ["busy"] * 10
    assert digest(read(server, one_record)) == expected
    assert bucket.stand_in.faults == []


@on("s3", "gs")
@pytest.mark.parametrize("status", [400, 401, 403])
def test_a_run_outlasts_credentials_that_are_refused_for_a_moment(bucket, local, serve, status):
    bucket.fill(local[0])
    server = serve(bucket.config(), cache_dir="")
    refusals = [buckets.Reply(status)] * 4
    bucket.stand_in.screen = lambda request: (
        refusals.pop() if refusals and request.kind == "download" else None
    )
    one_record = {**TRAIN, "global_batch_size": 1, "num_steps": 1}
    assert len(read(server, one_record)) == 1
    assert refusals == []


@on("s3", "gs")
def test_new_credentials_are_taken_up_when_the_old_are_refused(
    bucket, local, serve, tmp_path, monkeypatch
):
    def rotate(key):
        (tmp_path / "keys").write_text(
            f"[default]\naws_access_key_id = {key}\naws_secret_access_key = dummy-secret\n"
        )
        bucket.stand_in.token = key
        bucket.stand_in.screen = lambda request: (
            None
            if request.kind == "token" or key in request.headers.get("authorization", "")
            else buckets.Reply(400, "<Error><Code>ExpiredToken</Code></Error>")
        )

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    bucket.fill(local[0])
    rotate("dummy-first")
    server = serve(bucket.config(), cache_dir="")
    rotate("dummy-second")
    assert digest(read(server, TRAIN, 8)) == local[1]


@on("gs")
def test_a_lasting_refusal_is_not_damaged_data(bucket, tmp_path, serve):
    bucket.put("d/train-0", shard(tmp_path, 0, 4, 0))
    server = serve(bucket.config(), cache_dir="")
    bucket.stand_in.screen = lambda r: buckets.Reply(403) if r.kind == "download" else None
    with pytest.raises(ladle.UnavailableError, match="refuses the server's credentials"):
        read(server, {**TRAIN, "global_batch_size": 1, "num_steps": 1}, timeout=1)


@on("s3", "gs")
def test_a_read_is_one_request_on_a_connection_that_is_kept(bucket, serve):
    for i in range(6):
        bucket.put(f"tree/a/{i}.png", dot(i))
    server = serve(bucket.config("tree"), cache_dir="")
    one_record = pipeline("data", 1, num_steps=1)
    bucket.stand_in.reset_counts()
    for seed in range(5):
        read(server, {**one_record, "seed": seed})
    assert set(bucket.stand_in.requests) == {"download"}
    assert bucket.stand_in.connections == 0


@on("s3", "gs")
@pytest.mark.parametrize("page_size", [1, 7, 1000])
def test_a_tree_takes_one_listing_of_as_many_pages_as_it_needs(bucket, serve, page_size):
    names = [f"c{i // 4:02} +é/{'ab'[i % 2]}/{i:02}.png" for i in range(80)]
    for i, name in enumerate(names):
        bucket.put(f"tree/{name}", dot(i))
    bucket.put("tree/c03 +é/.hidden/0.png", dot(200))
    asked = []
    bucket.stand_in.screen = lambda request: asked.append(request)
    bucket.stand_in.page_size = page_size
    server = serve(bucket.config("tree", file_type="image_folder"))
    assert dots(server, "data") == [(i, i // 4) for i in sorted(range(80), key=names.__getitem__)]
    deep = [r.query for r in asked if r.kind == "list" and "delimiter" not in r.query]
    assert {query["prefix"] for query in deep} == {"tree/"}
    # Each of the stretches that are listed at once may overlap the next by a page or two.
    assert len(deep) <= (1 if page_size == 1000 else 81 // page_size + 22)
    assert not any(r.kind == "stat" and r.key.endswith(".png") for r in asked)
    assert not any(r.query.get("prefix", "").startswith("tree/c19") for r in asked)


@on("s3", "gs")
def test_a_glob_lists_only_the_names_that_start_like_it(bucket, local, serve):
    bucket.fill(local[0])
    for i in range(50):
        bucket.put(f"d/other-{i}", b"")
    bucket.stand_in.page_size = 2
    asked = []
    bucket.stand_in.screen = lambda request: asked.append(request.query.get("prefix"))
    assert digest(read(serve(bucket.config()), TRAIN, 8)) == local[1]
    assert asked.count("d/train-") == 2


def write_large_version(bucket, serve, tmp_path):
    """Writes and reads back a label version that goes to the bucket in several parts."""
    rows, classes = 2200, 4096
    tfrecord.write_shard(tmp_path / "scratch", [record(dot(0), 0)] * rows)
    bucket.put("d/train-0", (tmp_path / "scratch").read_bytes())
    config = bucket.config(labels_dir=f"{bucket.url}/labels")
    scores = np.random.default_rng(0).random((rows, classes), np.float32)
    scores[np.arange(rows), np.arange(rows)] = 2
    scores /= scores.sum(1, keepdims=True)
    with ladle.Client(serve(config).address).write_labels("data", version="v1") as writer:
        for part in np.array_split(np.arange(rows), 4):
            writer.add(part, scores[part])
    source = {"dataset": "data", "labels": {"version": "v1"}}
    spec = pipeline("", rows, sources=[source], num_classes=classes)
    (batch,) = read(serve(config, cache_dir=""), spec, 1)
    assert (batch["label"] == batch["index"]).all()


@on("minio")
def test_a_large_file_is_written_to_s3_in_parts(bucket, serve, tmp_path):
    write_large_version(bucket, serve, tmp_path)


@on("s3", "gs")
def test_a_large_upload_outlasts_the_limit_on_silence(bucket, serve, tmp_path):
    slow = []

    def delay_the_end(request):
        joins = request.method == "POST" and "uploadId" in request.query
        is_large = joins or request.headers.get("content-range", "").startswith("bytes 0-")
        if is_large and (not slow or request.query == slow[0].query):
            slow.append(request)
            time.sleep(11)

    bucket.stand_in.screen = delay_the_end
    write_large_version(bucket, serve, tmp_path)
    assert len(slow) == 1, "the slow request was given up and sent again"


@on("s3", "gs")
def test_a_silent_bucket_is_logged(bucket, local, serve, stack, capfd):
    bucket.fill(local[0][:1])
    server = serve(bucket.config(), cache_dir="", drain_seconds=0)
    channel = stack.enter_context(connect(server.address))
    plan = plan_of(channel, "", TRAIN)
    with bucket.stand_in.holding_downloads(), RawStream(channel, plan=plan, num_steps=1):
        wait_until(lambda: f"{bucket.url}: no answer for" in capfd.readouterr().err)
        server.process.terminate()
        assert server.process.wait(30) == 0


def test_a_server_without_buckets_loads_no_sdk(server):
    libraries = Path(f"/proc/{server.process.pid}/maps").read_text()
    assert "libgrpc" in libraries
    assert not any(name in libraries for name in ["libarrow", "libaws", "libgoogle_cloud"])
