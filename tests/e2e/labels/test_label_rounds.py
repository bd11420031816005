"""Growth, corrections, bases and switches together, over several rounds and kinds of storage."""

import csv
import json
import random
import shutil

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import ladle
import parquet_files
from commands import output_of
from devtools import buckets, images, tars, tfrecord
from files import write_files
from support import column, digest, pipeline, take, write_config
from teachers import CLASSES

CROP = [{"random_crop": {"size": 4}}, {"random_flip": {}}]


def photo(value):
    """Its red tells which it is, and its green which crop of it."""
    pixels = np.zeros((8, 8, 3), np.uint8)
    pixels[..., 0], pixels[..., 1] = value, np.arange(64).reshape(8, 8)
    return images.encode(Image.fromarray(pixels), "PNG")


def teacher(pixels, round_number, by_crop):
    seeds = pixels[:, 0, 0].astype(int) @ [64, by_crop, 0]
    rows = np.array([np.random.default_rng([round_number, n]).random(CLASSES) for n in seeds])
    return (rows / rows.sum(1, keepdims=True)).astype(np.float32)


def write_part(folder, kind, values):
    """Returns what to delete to remove it."""
    named = {f"{value}.png": photo(value) for value in values}
    path = folder / f"part-{values[0]:03}x"
    folder.mkdir(parents=True, exist_ok=True)
    if kind == "folder":
        return write_files(path, named)
    if kind == "tfrecord":
        fields = ({"image": data, "image/filename": name.encode()} for name, data in named.items())
        tfrecord.write_shard(path, map(tfrecord.example, fields))
        return path
    path = path.with_suffix(f".{kind}")
    if kind == "tar":
        path.write_bytes(tars.tar_of(named))
    else:
        cells = [{"bytes": data, "path": name} for name, data in named.items()]
        parquet_files.write(path, {"image": pa.array(cells, parquet_files.FILE)})
    return path


@pytest.fixture
def bucket(tmp_path):
    """The folder `b` is also the bucket of that name."""
    (tmp_path / "b").mkdir()
    with buckets.StandIn(tmp_path) as server, buckets.pointed_at(server.server_port):
        yield


def config_of(folder, place, kind):
    pool = {"input_path": f"{place}/pool" + ("" if kind == "folder" else "/*")}
    folder.mkdir(exist_ok=True)
    return write_config(folder, {"pool": pool | {"labels_dir": f"{place}/labels"}})


def scoring_spec(**source):
    sources = [{"dataset": "pool", "unlabeled": True, **source}]
    return pipeline("", 4, CROP, sources=sources, is_training=False)


@pytest.mark.usefixtures("bucket")
@pytest.mark.parametrize(
    ("place", "kind", "crops"),
    [
        ("b", "folder", 3),
        ("b", "tar", 0),
        ("b", "parquet", 2),
        ("s3://b", "tfrecord", 2),
        ("s3://b", "folder", 0),
        ("gs://b", "parquet", 2),
    ],
)
def test_each_row_has_its_own_label_in_every_round_and_after_any_resume(
    serve, tmp_path, place, kind, crops
):
    rng = random.Random(place + kind)
    parts = [list(range(start, start + 3)) for start in rng.sample(range(0, 240, 3), 6)]
    # By value: the round that scored it, and its class or -1 if it was corrected or excluded.
    scored_in, corrected = {}, {}
    saved, paths, lists = [], {}, []
    source = {"num_augmentations": crops}
    labels = {"dataset": "pool", "labels": {"version": "r0"}, **source}
    student = pipeline("", 6, CROP, sources=[labels], num_classes=CLASSES, soft_targets={})

    def grow(round_number):
        for values in (parts.pop(), parts.pop()):
            paths[tuple(values)] = write_part(tmp_path / "b/pool", kind, values)
            scored_in.update(dict.fromkeys(values, round_number))

    def score(round_number, **which):
        seen = set()
        for rank in range(2):
            scoring = ladle.Loader(server.address, scoring_spec(**source, **which), rank, 2)
            with scoring.write_labels(f"r{round_number}") as writer:
                for batch in scoring:
                    writer.add(batch, teacher(batch["image"], round_number, crops > 0))
                    seen.update(batch["image"][batch["valid"], 0, 0, 0].tolist())
        assert seen == {value for value, when in scored_in.items() if when == round_number}

    def correct(version):
        """Corrects one record and excludes another, as in a spreadsheet."""
        name = f"fixes-{version}"
        output_of("labels", "export", config, "pool", version, tmp_path / f"{name}.csv")
        with (tmp_path / f"{name}.csv").open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        for row, label in zip(rng.sample(rows, 2), (rng.randrange(CLASSES), -1), strict=True):
            row["correction"] = "exclude" if label < 0 else label
            corrected[int(row["key"].lstrip("'").split("/")[-1].removesuffix(".png"))] = label
        with (tmp_path / f"{name}.csv").open("w") as file:
            table = csv.DictWriter(file, rows[0].keys())
            table.writeheader()
            table.writerows(rows[::-1])
        ladle.Client(server.address).correct_labels("pool", name, tmp_path / f"{name}.csv")
        lists.append(name)

    def train():
        state, batches = json.dumps(loader.state_dict()), take(loader, 4)
        saved.append((state, digest(batches)))
        pixels = column(batches, "image")
        assert set(pixels[:, 0, 0, 0]) == {v for v in scored_in if corrected.get(v) != -1}
        for image, target in zip(pixels, column(batches, "target"), strict=True):
            value = image[0, 0, 0]
            expected = teacher(image[None], scored_in[value], crops > 0)[0]
            if value in corrected:
                expected = np.eye(CLASSES)[corrected[value]]
            np.testing.assert_allclose(target, expected, rtol=1e-5)

    grow(0)
    config = config_of(tmp_path, place, kind)
    server = serve(config)
    score(0)
    loader = ladle.Loader(server.address, student)
    train()
    for round_number in (1, 2):
        correct(f"r{round_number - 1}")
        grow(round_number)
        server.reload()
        score(round_number, unscored_in=f"r{round_number - 1}")
        loader.switch(labels={"version": f"r{round_number}", "corrections": lists})
        train()

    fresh = serve(config, cache_dir=tmp_path / "another-cache")
    for state, expected in saved:
        with ladle.Loader(fresh.address, student) as resumed:
            resumed.load_state_dict(json.loads(state))
            assert digest(take(resumed, 4)) == expected

    values, path = rng.choice(list(paths.items()))
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    for value in values:
        del scored_in[value]
    server.reload()
    loader.switch(records=len(scored_in))
    train()


@pytest.fixture
def near_and_far(serve, tmp_path, bucket):
    """Two servers of the same Parquet files, which they know by different hashes."""
    for values in ([1, 2, 3, 4], [5, 6, 7, 8]):
        write_part(tmp_path / "b/pool", "parquet", values)
    write_files(tmp_path, {"labeled/a/1.png": photo(100), "labeled/b/2.png": photo(101)})
    servers = []
    for name, place in ("near", tmp_path / "b"), ("far", "s3://b"):
        datasets = {
            "pool": {"input_path": f"{place}/pool/*", "labels_dir": f"{place}/labels"},
            "labeled": {"input_path": str(tmp_path / "labeled")},
        }
        (tmp_path / name).mkdir()
        servers.append(serve(write_config(tmp_path / name, datasets)).address)
    plans = (ladle.Loader(each, scoring_spec())._description.plan for each in servers)
    assert len({plan.data[0].records_hash for plan in plans}) == 2
    return servers


def test_bare_indices_are_taken_from_a_loader_that_resumed_on_moved_data(near_and_far):
    near, far = near_and_far
    scoring = ladle.Loader(near, scoring_spec())
    scoring.load_state_dict(ladle.Loader(far, scoring_spec()).state_dict())
    with ladle.Client(near).write_labels("pool", "v") as writer:
        for batch in scoring:
            writer.add(batch["index"], teacher(batch["image"], 0, False))
    assert writer.close()["num_scored"] == 8


def test_replicas_on_different_storage_turn_a_source_on_alike(near_and_far):
    sources = [{"dataset": "labeled"}, {"dataset": "pool", "unlabeled": True, "data_ratio": 0}]
    digests = set()
    for addresses in (near_and_far, near_and_far[::-1]):
        with ladle.Loader(addresses, pipeline("", 4, CROP, sources=sources)) as loader:
            loader.switch(data_ratio=1, step=1)
            digests.add(digest(take(loader, 4)))
    assert len(digests) == 1
