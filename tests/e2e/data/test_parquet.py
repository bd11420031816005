"""Parquet files, in the layouts of Hugging Face and of other writers."""

import base64
import decimal
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import ladle
from commands import refusal_to_start, run
from devtools import buckets, images, tfrecord
from files import dot, dots, pixels, with_orientation, write_files
from parquet_files import FILE, IMAGE, classes, config, embedded, refusal, write, write_dots
from support import column, digest, jpeg, pipeline, read, record, write_config

TRAIN = pipeline("d", 8, [{"random_crop": {"size": 24}}], seed=3)
SMALL_PAGES = {"write_batch_size": 2, "data_page_size": 200_000}
LAYOUTS = {
    # The three that `datasets` has written.
    "one-dictionary-page": {"row_group_size": 10},
    "dictionary-then-plain": {**SMALL_PAGES, "dictionary_pagesize_limit": 300_000},
    "plain": {**SMALL_PAGES, "use_dictionary": False, "compression": "none"},
    "plain-dictionary": {"compression": "none", "write_page_checksum": True},
    "version-2": {**SMALL_PAGES, "use_dictionary": False, "data_page_version": "2.0"},
    "zstd": {"compression": "zstd"},
    "gzip": {**SMALL_PAGES, "compression": "gzip", "data_page_version": "2.0"},
    "lz4": {"compression": "lz4", "row_group_size": 7},
    "lengths-first": {
        "use_dictionary": False,
        "column_encoding": {"image.bytes": "DELTA_LENGTH_BYTE_ARRAY"},
    },
    "shared-starts": {
        "use_dictionary": False,
        "column_encoding": {"image.bytes": "DELTA_BYTE_ARRAY"},
    },
}


@pytest.fixture(scope="module")
def large_photos():
    """Bytes after their ends make them span Snappy's pieces and the cache's blocks. One recurs."""
    rng = np.random.default_rng(0)
    photos = [jpeg(i) + rng.bytes(9_000 * i) + b"ladle" * 3_000 * (i % 4) for i in range(29)]
    return [*photos, photos[25]]


def write_photos(folder, photos, cut=17, **options):
    for number, rows in enumerate((range(cut), range(cut, len(photos)))):
        columns = {"image": embedded(photos[i] for i in rows), "label": list(rows)}
        write(folder / f"train-0000{number}-of-00002.parquet", columns, **options)


@pytest.fixture(scope="module")
def expected(tmp_path_factory, large_photos):
    """The digest of three passes over the photos as TFRecords."""
    folder = tmp_path_factory.mktemp("tfrecords")
    tfrecord.write_shard(folder / "shard", map(record, large_photos, range(30)))
    with ladle.serve(config(folder, "shard")) as server:
        return digest(read(server, TRAIN, 12))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_batches_of_tfrecords(tmp_path, large_photos, expected, layout):
    write_photos(tmp_path, large_photos, **LAYOUTS[layout])
    # The second start takes the index from the cache, and the third has no cache.
    for cache in (tmp_path / "cache", tmp_path / "cache", ""):
        with ladle.serve(config(tmp_path), cache_dir=cache) as server:
            assert digest(read(server, TRAIN, 12)) == expected


def test_snappy_pages_need_neither_the_cache_nor_arrow(tmp_path, large_photos, expected):
    write_photos(tmp_path, large_photos)
    for is_indexed in (False, True):
        with ladle.serve(config(tmp_path), cache_dir=tmp_path / "cache") as server:
            assert digest(read(server, TRAIN, 12)) == expected
            assert (
                "libarrow" in Path(f"/proc/{server.process.pid}/maps").read_text()
            ) != is_indexed
    assert not list(tmp_path.glob("cache/*.block1"))


@pytest.mark.parametrize("layout", ["one-dictionary-page", "plain", "zstd"])
def test_in_a_bucket(tmp_path, large_photos, expected, layout):
    write_photos(tmp_path / "bucket/repo/data", large_photos, **LAYOUTS[layout])
    with buckets.StandIn(tmp_path) as stand_in, buckets.pointed_at(stand_in.server_port):
        for cache in (tmp_path / "cache", ""):
            with ladle.serve(config(tmp_path, "s3://bucket/repo"), cache_dir=cache) as server:
                assert digest(read(server, TRAIN, 12)) == expected


def test_large_pages_of_other_codecs_need_the_cache(tmp_path, large_photos):
    photos = [photo + bytes(300_000) for photo in large_photos]
    write(tmp_path / "a.parquet", {"image": photos, "label": range(30)}, compression="zstd")
    told = refusal_to_start(config(tmp_path), "--strict", "--cache-dir", "")
    assert "a.parquet: an image can cost the decompression of" in told
    assert "raise --cache-bytes, or write the files with Snappy" in told
    with ladle.serve(config(tmp_path)) as server:
        assert sorted(column(read(server, {**TRAIN, "global_batch_size": 30}, 1), "label")) == [
            *range(30)
        ]


def test_a_run_resumes_on_a_copy_but_not_on_other_values(tmp_path, serve):
    def served(name, captions="abcdefghi", order=range(9)):
        columns = {"image": embedded(map(jpeg, order)), "label": range(9), "text": list(captions)}
        write(tmp_path / name / f"{name}.parquet", columns, row_group_size=4, compression="none")
        return serve(config(tmp_path / name))

    with ladle.Loader(served("first").address, TRAIN) as loader:
        next(loader)
        state, following = loader.state_dict(), next(loader)

    def resume(server):
        with ladle.Loader(server.address, TRAIN) as loader:
            loader.load_state_dict(state)
            return next(loader)

    assert digest([resume(served("same"))]) == digest([following])
    for other in served("text", "abcdegfhi"), served("images", order=[1, 0, *range(2, 9)]):
        with pytest.raises(ladle.MismatchError, match="record"):
            resume(other)


def test_the_fingerprint_never_changes(tmp_path, serve):
    columns = {"image": [b"abc", b"def"], "label": [1, None], "x": [[0.5], []], "t": ["a", ""]}
    write(tmp_path / "a.parquet", columns)
    server = serve(config(tmp_path, raw_shape=[1, 1, 3]))
    with ladle.Loader(server.address, pipeline("d", 1)) as loader:
        assert b"values:8a3364b41b1a1986" in base64.b64decode(loader.state_dict()["plan"])


def test_every_column_is_a_field(tmp_path, serve):
    masks = [bytes([i]) * 2000 for i in range(3)]
    boxes = [[{"id": 1, "box": [1.0, 2.0]}, {"id": -2, "box": [3.0, 4.0]}], [], None]
    columns = {
        "image": pa.array([{"bytes": dot(i), "path": f"{i}.png"} for i in range(3)], FILE),
        "text": ["café", "", None],
        "flag": [True, False, None],
        "large": pa.array([2**32 - 1, 0, 1], pa.uint32()),
        "half": pa.array(np.array([0.5, -2, 3], np.float16)),
        "price": pa.array(map(decimal.Decimal, ["1.25", "-0.50", "0"]), pa.decimal128(5, 2)),
        "objects": boxes,
        "more": [{"size": {"w": i}} for i in range(3)],
        "pairs": pa.array([[("k", 7)], [], []], pa.map_(pa.string(), pa.int8())),
        "mask": masks,
        "long": [list(range(i, i + 700)) for i in range(3)],
    }
    write(tmp_path / "a.parquet", columns, {"image": IMAGE}, data_page_size=100)
    wanted = {
        "image/path": ["0.png", "1.png", "2.png"],
        "text": ["café", "", ""],
        "flag": [1, 0, -1],
        "large": [2**32 - 1, 0, 1],
        "half": [0.5, -2, 3],
        "price": [1.25, -0.5, 0],
        "objects/id": [[1, -2], [-1, -1], [-1, -1]],
        "objects/box": [[1, 2, 3, 4], [-1] * 4, [-1] * 4],
        "more/size/w": [0, 1, 2],
        "pairs/value": [7, -1, -1],
        "long": columns["long"],
    }
    features = [{"key": key, "allow_missing": True} for key in wanted]
    features.append({"key": "mask", "dtype": "uint8"})
    spec = pipeline("d", 3, is_training=False, features=features)
    (batch,) = read(serve(config(tmp_path)), spec)
    assert {key: batch[key].tolist() for key in wanted} == wanted
    assert [mask.tobytes() for mask in batch["mask"]] == masks


def test_much_text_is_kept_in_the_cache_and_made_again(tmp_path):
    columns = {
        "image": [dot(i % 256) for i in range(700)],
        "text": [f"{i:04}" * 25_000 for i in range(700)],
        "label": range(700),
    }
    write(tmp_path / "a.parquet", columns, row_group_size=13, compression="zstd")
    spec = pipeline("d", 50, features=[{"key": "text", "dtype": "uint8"}])
    with ladle.serve(config(tmp_path), cache_dir=tmp_path / "cache") as server:
        for _ in range(2):
            blocks = list(tmp_path.glob("cache/*.block1"))
            assert len(blocks) > 20
            (batch,) = read(server, spec, 1)
            assert batch["label"].tolist() == batch["index"].tolist()
            for index, text in zip(batch["index"], batch["text"], strict=True):
                assert text.tobytes().decode() == columns["text"][index]
            for block in blocks:
                block.unlink(missing_ok=True)
            read(server, spec, 2)
    told = refusal_to_start(config(tmp_path), "--strict", "--cache-dir", "")
    assert "take 67 MiB" in told
    assert "larger --cache-bytes" in told


def test_the_image_and_the_class_go_by_their_features(tmp_path, serve):
    columns = {
        "sound": embedded([b"a", b"b"]),
        "img": embedded([dot(5), dot(6)]),
        "kind": [1, 0],
        "objects": [{"category": [0]}] * 2,
    }
    features = {
        "sound": {"_type": "Audio"},
        "img": IMAGE,
        "kind": classes("cat", "dog"),
        "objects": {"_type": "Sequence", "feature": {"category": classes("x")}},
    }
    write(tmp_path / "a.parquet", columns, features)
    assert dots(serve(config(tmp_path)), "d") == [(5, 1), (6, 0)]


def test_a_choice_of_columns_has_to_be_stated(tmp_path, serve):
    columns = {"a": embedded([dot(1)]), "b": embedded([dot(2)]), "fine": [1], "coarse": [0]}
    features = {"a": IMAGE, "b": IMAGE, "fine": classes("x", "y"), "coarse": classes("z")}
    write(tmp_path / "a.parquet", columns, features)
    assert "'a', 'b' all hold images; choose one, as in `image_field_key: a`" in refusal(tmp_path)
    assert "`label_field_key: fine`" in refusal(tmp_path, image_field_key="a")
    assert "unknown column 'fin'" in refusal(tmp_path, image_field_key="a", label_field_key="fin")
    server = serve(config(tmp_path, image_field_key="b/bytes", label_field_key="fine"))
    assert dots(server, "d") == [(2, 1)]


def test_files_must_agree_on_their_classes(tmp_path):
    write_dots(tmp_path / "0.parquet", 1)
    write_dots(tmp_path / "1.parquet", 2, names=("b", "a"))
    assert "1.parquet name their classes differently" in refusal(tmp_path)


@pytest.mark.parametrize("settings", [{}, {"label_field_key": "label"}])
def test_minus_one_is_no_label(tmp_path, serve, settings):
    for name, labels in {"test": [-1, -1], "train": [1, -1]}.items():
        columns = {"image": embedded([dot(1), dot(2)]), "label": labels}
        write(tmp_path / f"{name}.parquet", columns, {"image": IMAGE, "label": classes("a", "b")})
    assert dots(serve(config(tmp_path, "test.parquet", **settings)), "d") == [(1, -1), (2, -1)]
    server = serve(config(tmp_path, "train.parquet", **settings))
    with pytest.raises(ladle.DataError, match=r"record 1, .*no feature 'label'"):
        read(server, pipeline("d", 2), 1)


def test_only_hugging_faces_images_are_turned_upright(tmp_path, serve):
    turned = with_orientation(images.photo(0, 16, 24), 6)
    write(tmp_path / "hub.parquet", {"image": embedded([turned])}, {"image": IMAGE})
    write(tmp_path / "bytes.parquet", {"jpg": [turned]})
    datasets = {
        "hub": {"input_path": "hub.parquet"},
        "stored": {"input_path": "hub.parquet", "apply_exif_orientation": False},
        "bytes": {"input_path": "bytes.parquet"},
    }
    server = serve(write_config(tmp_path, datasets))
    assert [len(pixels(server, name)) for name in datasets] == [24, 16, 16]


@pytest.mark.parametrize("settings", [{}, {"label_field_key": "label"}])
def test_labels_may_start_late(tmp_path, serve, settings):
    columns = {"image": [dot(i) for i in range(152)], "label": [None] * 150 + ["wren", "owl"]}
    write(tmp_path / "a.parquet", columns)
    spec = pipeline("d", 152, is_training=False)
    with ladle.Loader(serve(config(tmp_path, **settings)).address, spec) as loader:
        assert (loader.classes, next(loader)["label"][-3:].tolist()) == (
            ["owl", "wren"],
            [-1, 1, 0],
        )


def test_a_class_label_may_have_a_slash_in_its_name(tmp_path, serve):
    features = {"image": IMAGE, "cat/dog": classes("cat", "dog")}
    write(tmp_path / "a.parquet", {"image": embedded([dot(5)]), "cat/dog": [1]}, features)
    assert dots(serve(config(tmp_path)), "d") == [(5, 1)]


def test_rows_that_name_their_images_are_a_table(tmp_path, serve):
    folder = write_files(tmp_path / "photos", {"1.png": 1, "2.png": 2})
    paths = pa.array([{"bytes": None, "path": str(folder / f"{i}.png")} for i in (2, 1)], FILE)
    columns = {"image": paths, "kind": [0, -1], "size": [[0.5, 1], [2, 3]]}
    write(tmp_path / "repo/train.parquet", columns, {"image": IMAGE, "kind": classes("z", "a")})
    write(folder / "metadata.parquet", {"file_name": ["2.png", "1.png"], "label": ["b", "a"]})
    write(tmp_path / "ids.parquet", {"id": [1], "label": [7]})
    datasets = {
        "file": {"input_path": "repo/train.parquet"},
        "repo": {"input_path": "repo", "split": "train"},
        "metadata": {"input_path": "photos"},
        "ids": {"input_path": "ids.parquet", "image_path": "photos/{id}.png"},
    }
    server = serve(write_config(tmp_path, datasets))
    expected = [[(2, 0), (1, -1)], [(2, 0), (1, -1)], [(2, 1), (1, 0)], [(1, 7)]]
    assert [dots(server, name) for name in datasets] == expected
    spec = pipeline("file", 2, is_training=False, features=[{"key": "size"}])
    with ladle.Loader(server.address, spec) as loader:
        assert (loader.classes, next(loader)["size"].tolist()) == (["z", "a"], [[0.5, 1], [2, 3]])


def test_images_that_are_not_in_the_file(tmp_path, serve):
    rows = [{"bytes": dot(1), "path": None}, None, {"bytes": None, "path": "/photos/2.png"}]
    write(tmp_path / "a.parquet", {"image": pa.array(rows, FILE)})
    told = refusal(tmp_path)
    assert "record 2: the column 'image' holds no image, only the path '/photos/2.png'" in told
    write(tmp_path / "a.parquet", {"image": pa.array(rows[:2], FILE)})
    server = serve(config(tmp_path))
    with pytest.raises(ladle.DataError, match=r"a.parquet, record 1, .* 'image' is null"):
        dots(server, "d")
    spec = pipeline("d", 2, is_training=False, on_error="skip")
    assert column(read(server, spec), "valid").tolist() == [True, False]
    write(tmp_path / "a.parquet", {"url": ["a"]})
    assert "none of the columns 'url' holds encoded images" in refusal(tmp_path)


def flip(content, at):
    return content[:at] + bytes([content[at] ^ 0xFF]) + content[at:][1:]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda sound: sound[:-20], "without Parquet's footer, so it is cut off"),
        (lambda sound: b"", "the file is empty"),
        (lambda sound: b"version https://git-lfs.github.com/spec/v1", "run git lfs pull"),
        (lambda sound: flip(sound, -5), "the footer is damaged: it claims"),
        (lambda sound: sound[:-60] + bytes([0xFF] * 52) + sound[-8:], "the footer is damaged"),
        (lambda sound: flip(sound, 4), "row group 0, column 'image': the page at byte 4 is dam"),
        (lambda sound: flip(sound, 60), "the page at byte 4 is damaged: could not verify"),
    ],
)
def test_damage_is_named(tmp_path, damage, cause):
    write_dots(tmp_path / "a.parquet", 1, 2, write_page_checksum=True)
    (tmp_path / "a.parquet").write_bytes(damage((tmp_path / "a.parquet").read_bytes()))
    done = run("check", tmp_path / "a.parquet")
    assert done.returncode == 1
    assert "a.parquet: " in done.stdout + done.stderr
    assert cause in done.stdout + done.stderr


@pytest.mark.parametrize("layout", ["one-dictionary-page", "plain"])
def test_a_changed_file_is_noticed(tmp_path, serve, large_photos, layout):
    write_photos(tmp_path / "old", large_photos, **LAYOUTS[layout])
    write_photos(tmp_path / "new", large_photos[::-1], **LAYOUTS[layout])
    server = serve(config(tmp_path, "old"))
    shutil.copytree(tmp_path / "new", tmp_path / "old", dirs_exist_ok=True)
    with pytest.raises(ladle.DataError, match="has changed since it was indexed"):
        read(server, {**TRAIN, "on_error": "skip"}, 4)


def test_datasets_are_matched_by_the_names_of_their_class_labels(tmp_path, serve):
    (tmp_path / "names").write_text("a\nb")
    write_dots(tmp_path / "ab.parquet", 0, 1)
    write_dots(tmp_path / "ba.parquet", 0, 1, names=("b", "a"))
    datasets = {name: {"input_path": f"{name}.parquet"} for name in ("ab", "ba")}
    datasets["listed"] = {**datasets["ba"], "classes_from": "names"}
    server = serve(write_config(tmp_path, datasets))
    both = pipeline("", sources=[{"dataset": "ab"}, {"dataset": "ba"}], is_training=False)
    with ladle.Loader(server.address, both) as loader:
        assert (loader.classes, next(loader)["label"].tolist()) == (["a", "b"], [0, 1, 1, 0])
    assert dots(server, "listed") == [(0, 1), (1, 0)]
    with pytest.raises(ladle.ConfigError, match="'b' is class 0 in one and 1 in the other"):
        dots(server, "ba")


def test_masks_are_no_classes_and_boxes_of_unknown_order_are_refused(serve, tmp_path):
    columns = {
        "image": embedded([dot(1), dot(2)]),
        "label": embedded([dot(3), dot(4)]),
        "objects": [{"bbox": [[0.25, 0.25, 0.5, 0.5]], "label": [1]}] * 2,
    }
    write(tmp_path / "a.parquet", columns, {"image": IMAGE, "label": IMAGE})
    server = serve(config(tmp_path, image_field_key="image"))
    assert list(column(read(server, pipeline("d", 2, is_training=False)), "label")) == [-1, -1]
    with pytest.raises(ladle.ConfigError, match="nothing tells the order"):
        read(server, pipeline("d", 2, is_training=False, detection={}))


def test_other_names_for_the_same_numbers_need_the_consent_to_renumber(serve, tmp_path):
    def loader(*names):
        write_dots(tmp_path / "d.parquet", 1, 2, names=names)
        return ladle.Loader(serve(config(tmp_path)).address, pipeline("d"))

    state = loader("cat", "dog").state_dict()
    loader("cat", "dog", "eel").load_state_dict(state)
    swapped = loader("dog", "cat")
    for changes in (False, True):
        with pytest.raises(ladle.MismatchError, match="allow_renumbered_classes=True"):
            swapped.load_state_dict(state, allow_changes=changes)
    swapped.load_state_dict(state, allow_changes=True, allow_renumbered_classes=True)
