"""`ladle.pack` writes the shards of `ladle pack` from any iterable, or nothing."""

import multiprocessing
import struct
import subprocess
import time
import weakref

import numpy as np
import pytest
from PIL import Image

import ladle
from commands import output_of
from devtools import images, manual, tfrecord
from files import dot, dots, with_orientation, write_files
from support import column, decode, jpeg, pipeline, read, write_config

PHOTO = images.photo(0, 6, 5)
PIXELS = np.asarray(PHOTO)


def packed(folder):
    shards = sorted(folder.glob("*-of-*"))
    return [tfrecord.parse(each) for shard in shards for each in tfrecord.read_shard(shard)]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_it_writes_what_the_command_writes(tmp_path, monkeypatch):
    files = {f"{'ab'[i // 5]}/{i}.jpg": jpeg(i) for i in range(10)}
    files["b/turned.jpg"] = with_orientation(images.photo(1, 32, 48), 6)
    monkeypatch.chdir(write_files(tmp_path / "tree", files))
    output_of("pack", ".", tmp_path / "command", "--shards", 3, "--seed", 5)
    records = ({"image": name, "label": name[0]} for name in files)
    assert ladle.pack(records, tmp_path / "python", shards=3, seed=5) == 11
    assert contents(tmp_path / "python") == contents(tmp_path / "command")


def test_images_of_every_kind(tmp_path):
    path = write_files(tmp_path, {"a.png": images.encode(PHOTO, "PNG")}) / "a.png"
    palette, gray = PHOTO.quantize(), PHOTO.convert("L")
    kinds = [
        (path.read_bytes(), PHOTO),
        (path, PHOTO),
        ({"bytes": None, "path": str(path)}, PHOTO),
        ({"bytes": path.read_bytes(), "path": "gone.png"}, PHOTO),
        (PHOTO.convert("RGBA"), PHOTO),
        (palette, palette),
        (np.asfortranarray(PIXELS), PHOTO),
        (np.asarray(PHOTO.convert("RGBA")), PHOTO),
        (np.asarray(gray), gray),
    ]
    ladle.pack(({"image": x, "label": i} for i, (x, _) in enumerate(kinds)), tmp_path / "out")
    records = packed(tmp_path / "out")
    assert len(records) == len(kinds)
    for each in records:
        assert each["image/format"] == [b"PNG"]
        expected = kinds[each["image/class/label"][0]][1].convert("RGB")
        assert decode(each["image/encoded"][0]).tobytes() == expected.tobytes()


def test_fields_reach_where_and_features(serve, tmp_path):
    records = [
        {
            "jpg": dot(i),
            "cls": np.int64(i),
            "weight": [1, 0.5][i % 2],
            "caption": f"é{i}",
            "meta": {"ok": i > 0, "note": None},
            "box": np.array([[i, -1], [2, 2**40]]),
        }
        for i in range(3)
    ]
    ladle.pack(records, tmp_path / "out", image_key="jpg", label_key="cls")
    server = serve(write_config(tmp_path, {"d": {"input_path": "out"}}))
    sources = [{"dataset": "d", "where": {"meta/ok": True}}]
    features = ["weight", "caption", "box"]
    batches = read(server, pipeline("", 2, sources=sources, is_training=False, features=features))
    order = np.argsort(column(batches, "label"))
    assert column(batches, "label")[order].tolist() == [1, 2]
    assert column(batches, "weight")[order].ravel().tolist() == [0.5, 1]
    assert column(batches, "caption")[order].ravel().tolist() == ["é1", "é2"]
    assert column(batches, "box")[order][1].tolist() == [2, -1, 2, 2**40]


@pytest.mark.parametrize(
    ("labels", "classes", "numbers", "names"),
    [
        (["dog", "cat", None], None, [[1], [0], None], "cat\ndog\n"),
        ([["dog", "eel"], []], ["eel", "cat", "dog"], [[2, 0], []], "eel\ncat\ndog\n"),
        ([1, 0.0, -1], ["no", "yes"], [[1], [0], None], "no\nyes\n"),
        (["10", "2"], None, [[10], [2]], None),
    ],
)
def test_labels(tmp_path, labels, classes, numbers, names):
    records = ({"image": dot(0), "label": label, "i": i} for i, label in enumerate(labels))
    ladle.pack(records, tmp_path, classes=classes)
    found = sorted(packed(tmp_path), key=lambda each: each["i"])
    assert [each.get("image/class/label") for each in found] == numbers
    class_list = tmp_path / "train.labels.txt"
    assert (class_list.read_text() if class_list.exists() else None) == names


GOOD = {"image": dot(0), "label": "cat", "id": 1}


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ((dot(0), 1), {}, "record 1: it is a tuple"),
        ({"img": dot(0)}, {}, r"record 1: .* set image_key to one of \['img'\]"),
        (GOOD, {"label_key": "cls"}, "no record has 'cls'"),
        ({"image": "no/such.jpg"}, {}, "record 1: .*no/such.jpg"),
        ({"image": b"not an image"}, {}, "record 1: .*skip_bad=True"),
        ({"image": jpeg(0)[:-50]}, {}, "record 1: .*skip_bad=True"),
        ({"image": PIXELS / 255}, {}, "record 1: the image is float64"),
        ({"image": PIXELS.transpose(2, 0, 1)}, {}, r"shape \(3, 6, 5\)"),
        ({"image": Image.new("I;16", (2, 2))}, {}, "mode I;16"),
        (GOOD | {"id": "x"}, {}, "record 1: field 'id' holds bytes here, but integers"),
        (GOOD | {"id": [1, "x"]}, {}, "both text and numbers"),
        (GOOD | {"id": 2**63}, {}, "over 64 bits"),
        (GOOD | {"id": {1}}, {}, "'id' holds a set"),
        (GOOD | {"label": 1}, {}, "record 1: .*label' holds integers here"),
        (GOOD | {"label": "a\nb"}, {}, "cannot be one line"),
        (GOOD, {"classes": ["dog"]}, "'cat', which `classes` lacks"),
    ],
)
def test_a_fault_names_its_record_and_leaves_nothing(tmp_path, second, options, message):
    with pytest.raises(ladle.DataError, match=message):
        ladle.pack([GOOD, second], tmp_path, **options)
    assert list(tmp_path.iterdir()) == []


def test_no_records_and_fractions_for_labels_are_refused(tmp_path):
    with pytest.raises(ladle.DataError, match="there are no records"):
        ladle.pack([], tmp_path)
    with pytest.raises(ladle.DataError, match=r"label is 0\.5.*features"):
        ladle.pack([GOOD | {"label": 0.5}], tmp_path)


def test_bad_images_are_left_out_when_asked(tmp_path):
    with pytest.warns(UserWarning, match="left out: 1; first record 1"):
        assert ladle.pack([GOOD, {"image": b"junk"}], tmp_path, skip_bad=True) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_iterable_that_fails_replaces_nothing(tmp_path, error):
    ladle.pack([GOOD], tmp_path)
    before = contents(tmp_path)
    # Like a DataLoader's worker, it holds a copy of the pipe.
    worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[100])

    def records():
        yield from [GOOD] * 100
        worker.start()
        raise error("the source is broken")

    with pytest.raises(ladle.DataError, match="give overwrite=True"):
        ladle.pack([GOOD] * 10_000, tmp_path)
    with pytest.raises(error, match="the source is broken"):
        ladle.pack(records(), tmp_path, overwrite=True)
    worker.kill()
    worker.join()
    assert contents(tmp_path) == before


def test_a_sender_that_dies_between_records_leaves_nothing(tmp_path):
    example = tfrecord.example({"image/encoded": dot(0)})
    sent = struct.pack("<Q", len(example)) + example
    result = subprocess.run(["ladle", "pack", "-", tmp_path], input=sent, capture_output=True)
    assert b"record 1: the input ends early" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_records_are_not_held(tmp_path):
    sent = []

    def records():
        for _ in range(20):
            assert sum(each() is not None for each in sent) <= 2
            pixels = PIXELS.copy()
            sent.append(weakref.ref(pixels))
            yield {"image": pixels}

    assert ladle.pack(records(), tmp_path) == 20


def test_the_manuals_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (program,) = [
        b for b in manual.blocks("python", "docs/reference/data-formats.md") if "ladle.pack(" in b
    ]
    exec(program, {})
    assert "100 records" in output_of("check", "pets")


def test_digits_that_are_listed_classes_are_names_and_minus_one_is_no_label(serve, tmp_path):
    named = [{"image": dot(i), "label": name} for i, name in enumerate(["1", "2", "10"])]
    ladle.pack(named, tmp_path / "named", classes=["1", "10", "2"])
    ladle.pack([{"image": dot(0), "label": -1}, {"image": dot(1), "label": 1}], tmp_path / "hidden")
    for name, expected in [("named", [(0, 0), (1, 2), (2, 1)]), ("hidden", [(0, -1), (1, 1)])]:
        server = serve(write_config(tmp_path / name, {"d": {"input_path": "train-*"}}))
        assert sorted(dots(server, "d")) == expected
