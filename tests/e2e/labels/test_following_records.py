"""A version's labels stay with their images, whatever becomes of the dataset."""

import random
import shutil

import pyarrow as pa
import pytest

import ladle
import parquet_files
from devtools import images, tfrecord
from files import dot
from pools import FORMATS, labeled, named, store, taught, teach, values_of
from support import write_config
from teachers import publish, selecting

V1 = {"version": "v1"}


@pytest.fixture
def serve_pool(serve, tmp_path):
    def start(form, dots, note=0, **options):
        pool = store(tmp_path / "pool", form, dots, note) | {"labels_dir": "labels"}
        return serve(write_config(tmp_path, {"pool": pool}), **options)

    return start


def listed(server, version="v1", dataset="pool"):
    versions = ladle.Client(server.address).list_labels(dataset)
    return next(info for info in versions if info["version"] == version)


def report(server, labels):
    return ladle.Client(server.address).describe(selecting(labels))["sources"][0]["selection"]


@pytest.mark.parametrize("form", FORMATS)
def test_records_keep_their_labels_and_a_changed_image_is_counted(serve_pool, form):
    written = teach(serve_pool(form, named(range(10, 22))), "v1", only=range(10, 21))
    # The first shard stays. In the second, 15 is replaced and two records change places. The third
    # loses 19, and one of the rest is renamed.
    dots = named([10, 11, 12, 13, 14]) | {"015.png": 115} | named([17, 16, 18])
    dots |= {"zebra.png": 20} | named([21, 30, 31])
    if form == "webdataset":
        dots = named([10, 11, 12, 13, 14, 115, 17, 16, 18, 21, 20, 30])
    server = serve_pool(form, dots)
    assert labeled(server, V1) == [10, 11, 12, 13, 14, 16, 17, 18, 20]
    info, selection = listed(server), report(server, V1)
    assert (info["hash"], info["num_records"]) == (written["hash"], len(dots))
    assert (info["num_scored"], selection["kept"], selection["unscored"]) == (9, 9, len(dots) - 9)
    # In the tars, another image has taken the key that 19 had.
    counts = (2, 0) if form == "webdataset" else (1, 1)
    assert (info["num_changed"], info["num_removed"]) == counts
    assert (selection["changed"], selection["removed"]) == counts


@pytest.mark.parametrize("seed", range(3))
def test_no_sequence_of_changes_puts_a_label_on_another_image(serve, tmp_path, seed):
    """Each state of the pool is a dataset of one server, with a copy of all earlier versions."""
    draw = random.Random(seed)
    unused = draw.sample(range(256), 256)
    dots, states, datasets = {f"{i}.png": unused.pop() for i in range(12)}, [], {}
    for step, form in enumerate(draw.sample(sorted(FORMATS), len(FORMATS))):
        states.append(set(dots.values()))
        settings = store(tmp_path / f"data-{step}", form, dots, note=draw.randrange(2))
        datasets[f"state-{step}"] = settings | {"labels_dir": f"labels-{step}"}
        for _ in range(5):
            one, other = draw.sample(sorted(dots), 2)
            free = next(f"{i}.png" for i in range(99) if f"{i}.png" not in dots)
            match draw.choice(["add", "remove", "rename", "replace", "swap", "copy", "reorder"]):
                case "add":
                    dots[free] = unused.pop()
                case "remove":
                    del dots[one]
                case "rename":
                    dots[free] = dots.pop(one)
                case "replace":
                    dots[one] = unused.pop()
                case "swap":
                    dots[one], dots[other] = dots[other], dots[one]
                case "copy":
                    dots[free] = dots[one]
                case "reorder":
                    dots = dict(draw.sample(sorted(dots.items()), len(dots)))
    server = serve(write_config(tmp_path, datasets))
    for step, name in enumerate(datasets):
        for earlier in range(step):
            version = f"v{earlier}.labels"
            (tmp_path / f"labels-{step}").mkdir(exist_ok=True)
            shutil.copy(tmp_path / f"labels-{earlier}" / version, tmp_path / f"labels-{step}")
            found = labeled(server, {"version": f"v{earlier}"}, name)
            assert set(found) == states[earlier] & states[step]
        with ladle.Client(server.address).write_labels(name, f"v{step}") as writer:
            values = values_of(server, name)
            writer.add(range(len(values)), taught(values))


def test_a_shared_cache_gives_the_same_identities_from_its_copies_of_the_fields(serve, tmp_path):
    def start(values, **options):
        records = (tfrecord.example({"image": large_dot(value)}) for value in values)
        tfrecord.write_shard(tmp_path / "pool", records)
        pool = {"input_path": "pool", "labels_dir": "labels"}
        return serve(write_config(tmp_path, {"pool": pool}), **options)

    teach(start([1, 2, 3]), "v1")
    server = start([4, 3, 1], index_dir=tmp_path / "shared")
    assert labeled(server, V1) == [1, 3]
    assert list((tmp_path / "shared").rglob("*.fields2"))


def large_dot(value):
    """They all have one size and one start."""
    return images.encode(images.Image.new("RGB", (32, 32), (value,) * 3), "BMP")


def test_images_that_change_places_unseen_by_the_hash_of_a_parquet_file(serve, tmp_path):
    def start(values):
        columns = {"image": pa.array([large_dot(value) for value in values])}
        options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        parquet_files.write(tmp_path / "pool.parquet", columns, **options)
        pool = {"input_path": "pool.parquet", "labels_dir": "labels"}
        return serve(write_config(tmp_path, {"pool": pool}))

    values = list(range(120))
    teach(start(values), "v1")
    values[60], values[61] = values[61], values[60]
    assert labeled(start(values), V1) == sorted(values)


def test_identities_are_read_only_for_shards_that_are_gone(serve_pool, tmp_path):
    teach(serve_pool("tfrecord", named(range(8))), "v1")
    path = tmp_path / "labels" / "v1.labels"
    content = bytearray(path.read_bytes())
    # The identities end where the marks of the two shards begin, which the header follows.
    content[-24 - int.from_bytes(content[-24:-16], "little") - 2 * 16 - 1] ^= 1
    path.write_bytes(content)
    for values in (range(8), [20, 21, 22, 23, 4, 5, 6, 7, 0, 1, 2, 3]):
        assert labeled(serve_pool("tfrecord", named(values)), V1) == list(range(8))
    with pytest.raises(ladle.DataError, match=r"v1\.labels: the file is damaged"):
        labeled(serve_pool("tfrecord", named(range(1, 8))), V1)


def test_a_draft_that_outlives_its_pool_keeps_to_the_records_it_began_with(serve_pool):
    before = serve_pool("folder", named(range(10, 16)))
    with ladle.Client(before.address).write_labels("pool", "v1") as writer:
        writer.add([0, 1, 2], taught([10, 11, 12]))
        writer.flush()
        after = serve_pool("folder", named([1, 2, 10, 11, 13]) | {"014.png": 99, "015.png": 15})
        with pytest.raises(ladle.LadleError, match="begun for other data"):
            ladle.Client(after.address).write_labels("pool", "v1")
        writer.add([3, 4, 5], taught([13, 14, 15]))
    assert labeled(after, V1) == [10, 11, 13, 15]


def test_a_draft_whose_shard_was_overwritten_labels_no_new_image(serve_pool, tmp_path):
    server = serve_pool("tfrecord", named(range(4)))
    writer = ladle.Client(server.address).write_labels("pool", "v1")
    writer.add(range(4), taught(range(4)))
    records = (tfrecord.example({"image": dot(value)}) for value in range(50, 54))
    tfrecord.write_shard(tmp_path / "pool" / "pool-0", records)
    writer.close()
    assert labeled(serve_pool("tfrecord", named([50, 51, 52, 53, 3, 0])), V1) == [0, 3]


def test_a_teacher_may_score_only_what_its_base_lacks(serve_pool):
    teach(serve_pool("folder", named(range(10, 16))), "v1")
    server = serve_pool("folder", named([1, 2, *range(11, 16)]) | {"012.png": 99})
    client = ladle.Client(server.address)
    assert listed(server)["num_changed"] == 1
    with pytest.raises(
        ladle.ConfigError, match="top 2 of 7 classes, but those of its base give all"
    ):
        teach(server, "wrong", base="v1", top_k=2)
    with pytest.raises(ladle.ConfigError, match="its base is 'v1', not none"):
        client.write_labels("pool", "wrong")
    with pytest.raises(ladle.ConfigError, match="'v1' is the base of 'wrong'; delete that first"):
        client.delete_labels("pool", "v1")
    client.delete_labels("pool", "wrong")

    info = teach(server, "v2", only=[1, 2, 99], base="v1")
    assert (info["base"], info["num_scored"], info["num_changed"]) == ("v1", 7, 0)
    assert publish(server, "v3", taught([]), base="v2")["num_scored"] == 7
    everything = [1, 2, 11, 13, 14, 15, 99]
    assert labeled(server, {"version": "v3"}) == everything
    grown = serve_pool("packed", named([0, *everything]))
    assert labeled(grown, {"version": "v3"}) == everything
    with pytest.raises(ladle.ConfigError, match="'v2' is the base of 'v3'"):
        client.delete_labels("pool", "v2")


def test_a_base_that_was_replaced_is_an_error(serve_pool, tmp_path):
    server = serve_pool("folder", named(range(6)))
    teach(server, "v1", only=[0, 1])
    teach(server, "v2", only=[2], base="v1")
    (tmp_path / "labels" / "v1.labels").unlink()
    assert "rests on 'v1'" in listed(server, "v2")["error"]
    teach(server, "v1", only=[3])
    with pytest.raises(ladle.LadleError, match="which is another one now"):
        labeled(server, {"version": "v2"})
