"""`ladle pack` writes whole, shuffled shards of the same images and labels."""

import fcntl
import io
import os
import signal
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageOps

import ladle
from commands import output_of, run
from devtools import images, tfrecord
from files import dot, dots, with_orientation, write_files
from support import column, decode, jpeg, largest_difference, pipeline, read, record, write_config

TREE = {f"{'abc'[i // 10]}/{i:02}.png": i for i in range(30)}
PIXELS = np.stack([np.asarray(images.photo(i, 6, 5)) for i in range(7)])
LABELS = np.array([2, 0, 1, 1, 0, 2, 1])


def features(folder):
    """Each record's features, by file name."""
    payloads = (p for shard in sorted(folder.glob("*-of-*")) for p in tfrecord.read_shard(shard))
    return {each["image/filename"][0].decode(): each for each in map(tfrecord.parse, payloads)}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_tree_becomes_shuffled_shards_with_its_bytes_and_names(serve, tmp_path):
    tree = write_files(tmp_path / "tree", TREE)
    assert run("pack", tree, tmp_path / "out", "--shards", 4).returncode == 0
    assert (tmp_path / "out/train.labels.txt").read_text() == "a\nb\nc\n"
    shards = [tmp_path / f"out/train-0000{i}-of-00004" for i in range(4)]
    assert [len(list(tfrecord.read_shard(shard))) for shard in shards] == [7, 8, 7, 8]
    assert features(tmp_path / "out")["b/12.png"] == {
        "image/encoded": [dot(12)],
        "image/class/label": [1],
        "image/class/text": [b"b"],
        "image/filename": [b"b/12.png"],
        "image/format": [b"PNG"],
        "image/height": [4],
        "image/width": [4],
    }
    paths = {"folder": "out", "glob": "out/train-*", "all": "out/*"}
    server = serve(write_config(tmp_path, {k: {"input_path": path} for k, path in paths.items()}))
    packed = dots(server, "folder")
    assert packed == dots(server, "glob") == dots(server, "all")
    assert sorted(packed) == [(i, i // 10) for i in range(30)]
    assert len({label for _, label in packed[:7]}) > 1


def test_only_the_seed_changes_the_bytes(tmp_path):
    tree = write_files(tmp_path / "tree", TREE)
    for name, flags in {"a": ["--threads", 1], "b": ["--threads", 5], "c": ["--seed", 1]}.items():
        run("pack", tree, tmp_path / name, "--shards", 3, *flags)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")


def test_a_map_file_with_named_classes_and_an_unlabeled_folder(tmp_path):
    write_files(tmp_path, {"pool/x.png": 1, "map": b".../pool/x.png\t1\n", "names": b"no\nyes\n"})
    run("pack", "map", "a", "--classes", "names", cwd=tmp_path)
    assert features(tmp_path / "a")["pool/x.png"]["image/class/text"] == [b"yes"]
    run("pack", "pool", "b", cwd=tmp_path)
    assert "image/class/label" not in features(tmp_path / "b")["x.png"]


def test_what_was_upright_stays_upright_without_exif(tmp_path):
    files = {
        f"{height}-{orientation}.jpg": with_orientation(images.photo(1, height, 48), orientation)
        for height in (32, 37)
        for orientation in range(1, 9)
    }
    files["webp.webp"] = with_orientation(images.photo(1, 9, 20), 6, "WEBP")
    files["tiff.tif"] = images.encode(images.photo(1, 9, 20), "TIFF")
    run("pack", write_files(tmp_path / "in", files), tmp_path / "out")
    packed = {name: each["image/encoded"][0] for name, each in features(tmp_path / "out").items()}
    for name, content in files.items():
        image = Image.open(io.BytesIO(packed[name]))
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        assert image.getexif().get(0x0112, 1) == 1
        assert largest_difference(image, upright) <= (0 if image.format == "PNG" else 4), name
        assert image.format == "JPEG" or not name.startswith("32"), name
    assert packed["37-1.jpg"] == files["37-1.jpg"]
    assert packed["tiff.tif"].startswith(b"\x89PNG")
    run("pack", tmp_path / "in", tmp_path / "kept", "--keep-formats")
    assert features(tmp_path / "kept")["tiff.tif"]["image/encoded"] == [files["tiff.tif"]]


def test_shards_are_replaced_only_when_asked_and_only_by_whole_ones(tmp_path):
    tree, out = write_files(tmp_path / "tree", TREE), tmp_path / "out"
    run("pack", tree, out, "--shards", 3)
    run("pack", tree, out, "--name", "train-extra")
    before = contents(out)
    assert "give --overwrite" in run("pack", tree, out, "--shards", 2).stderr
    write_files(tree, {"c/bad.jpg": jpeg(0)[:-50]})
    failed = run("pack", tree, out, "--shards", 9, "--overwrite")
    assert failed.returncode == 1
    assert "c/bad.jpg: cannot decode" in failed.stderr
    assert contents(out) == before

    result = run("pack", tree, out, "--overwrite", "--skip-bad")
    assert "c/bad.jpg" in result.stdout
    assert "30 records" in result.stdout
    others = {name for name in before if "extra" in name}
    assert set(contents(out)) == {
        ".train.index",
        "train-00000-of-00001",
        "train.labels.txt",
        *others,
    }


@pytest.mark.parametrize(
    ("on_limit", "status"), [("''", 1), ("-", -signal.SIGXFSZ)], ids=["full", "killed"]
)
def test_a_pack_that_stops_midway_leaves_no_shard(tmp_path, on_limit, status):
    tree = write_files(tmp_path / "tree", TREE | {"a/big.jpg": jpeg(0, 99, 99)})
    out = tmp_path / "out"
    # Files of up to 2 KiB. A preexec_fn would run Python in a fork of gRPC's threads.
    limited = ["sh", "-c", f'trap {on_limit} XFSZ; ulimit -c 0; ulimit -f 4; exec "$@"', "sh"]
    command = [*limited, "ladle", "pack", tree, out, "--shards", "10"]
    assert subprocess.run(command, capture_output=True).returncode == status
    assert list(out.glob("[!.]*")) == []
    assert run("pack", tree, out).returncode == 0
    assert set(contents(out)) == {".train.index", "train-00000-of-00001", "train.labels.txt"}


def test_the_output_cannot_become_a_class(tmp_path):
    result = run("pack", ".", "0-shards", cwd=write_files(tmp_path, TREE))
    assert "lies inside the input" in result.stderr
    assert not (tmp_path / "0-shards").exists()


def test_two_packs_of_one_name_do_not_mix(tmp_path):
    (tmp_path / "out/.train.packing").mkdir(parents=True)
    held = os.open(tmp_path / "out/.train.packing", os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    result = run("pack", write_files(tmp_path / "tree", TREE), tmp_path / "out")
    os.close(held)
    assert "another process is packing" in result.stderr


def pack_arrays(folder, pixels, labels, *flags):
    np.save(folder / "x.npy", pixels)
    np.save(folder / "y.npy", labels)
    return run("pack", *flags, "x.npy", "out", "--labels", "y.npy", cwd=folder)


GRAY = PIXELS[..., :1]
CHW = PIXELS.transpose(0, 3, 1, 2)
NAMES = np.array(["ant", "bee", "éel"])[LABELS]
ARRAYS = {
    "uint8": (PIXELS, LABELS, PIXELS),
    "channels first, a column of labels": (CHW.copy(), LABELS[:, None].astype("u1"), PIXELS),
    "Fortran order, one-hot": (
        np.asfortranarray(PIXELS),
        np.asfortranarray(np.eye(3)[LABELS]),
        PIXELS,
    ),
    "big-endian": (PIXELS.astype(">i4"), LABELS.astype(">i2"), PIXELS),
    "0 to 1, names": ((PIXELS / 255).astype(">f8"), NAMES, PIXELS),
    "float16, digits": ((PIXELS / 255).astype("f2"), LABELS.astype("S"), PIXELS),
    "0 to 255": (PIXELS.astype("f4") * 0.999, LABELS.astype("f4"), PIXELS),
    "alpha": (np.concatenate([PIXELS, GRAY], 3), LABELS, PIXELS),
    "gray": (GRAY[..., 0], LABELS, GRAY),
    "bool": (GRAY > 128, LABELS, (GRAY > 128) * 255),
    "flat": (CHW.reshape(7, -1), LABELS, PIXELS, "--shape", "3,6,5"),
    "16 bits": (PIXELS.astype("u2") * 257, LABELS, PIXELS, "--range", "0,65535"),
    "-1 to 1": (PIXELS / 127.5 - 1, LABELS, PIXELS, "--range=-1,1"),
    "narrow": (CHW[..., :3], LABELS, PIXELS[:, :, :3], "--layout", "chw"),
}


@pytest.mark.parametrize("case", ARRAYS.values(), ids=ARRAYS)
def test_arrays(tmp_path, case):
    pixels, labels, expected, *flags = case
    assert pack_arrays(tmp_path, pixels, labels, *flags).stderr == ""
    packed = features(tmp_path / "out")
    assert len(packed) == len(PIXELS)
    for i, label in enumerate(LABELS):
        assert packed[str(i)]["image/class/label"] == [label]
        assert (np.asarray(decode(packed[str(i)]["image/encoded"][0])) == expected[i]).all()
    if labels is NAMES:
        assert (tmp_path / "out/train.labels.txt").read_text() == "ant\nbee\néel\n"


@pytest.mark.parametrize(
    ("pixels", "labels", "message"),
    [
        (PIXELS / 127.5 - 1, LABELS, "say which are black and white"),
        (PIXELS / 100, LABELS, "say which are black and white"),
        (PIXELS.astype("u2") * 16, LABELS, "say which are black and white"),
        (PIXELS * np.nan, LABELS, "holds nan"),
        (PIXELS.astype("c8"), LABELS, "'<c8' is not supported"),
        (PIXELS.astype(object), LABELS, "pickled Python objects"),
        (PIXELS.reshape(7, -1), LABELS, "give the shape of one image"),
        (PIXELS[0], LABELS, "looks like one colour image"),
        (CHW[..., :3], LABELS, "--layout hwc or chw"),
        (PIXELS[:0], LABELS, "it is empty"),
        (PIXELS, LABELS[1:], "y.npy: its shape is (6), but there are 7 images"),
        (PIXELS, LABELS + 0.5, "label 0 is 2.5"),
        (PIXELS, np.full((7, 4), 0.25), "must be 0s and 1s"),
    ],
)
def test_arrays_that_would_need_a_guess_are_refused(tmp_path, pixels, labels, message):
    result = pack_arrays(tmp_path, pixels, labels)
    assert result.returncode == 1
    assert message in result.stderr
    assert list(tmp_path.glob("out/*")) == []


def test_splits_cannot_number_a_class_differently(serve, tmp_path):
    write_files(tmp_path / "all", TREE)
    write_files(tmp_path / "some", {"a/1.png": 1, "c/2.png": 2})
    run("pack", "all", "out", cwd=tmp_path)
    held_out = ["pack", "some", "out", "--name", "test"]
    assert "'c' is class 1 in one and 2" in run(*held_out, cwd=tmp_path).stderr
    assert run(*held_out, "--classes", "out/train.labels.txt", cwd=tmp_path).returncode == 0
    assert "'c'" in run("check", "out", "--split", "train+test", cwd=tmp_path).stdout

    run("pack", "some", "apart", "--name", "test", cwd=tmp_path)
    for path in (tmp_path / "apart").iterdir():
        path.replace(tmp_path / "out" / path.name)
    for joined in (["out", "--split", "train+test"], ["out/*-of-*"]):
        assert "number their classes differently" in run("check", *joined, cwd=tmp_path).stderr
    datasets = {name: {"input_path": f"out/{name}-*"} for name in ("train", "test")}
    server = serve(write_config(tmp_path, datasets))
    both = pipeline("", sources=[{"dataset": name} for name in datasets], is_training=False)
    batches = read(server, both)
    assert sorted(column(batches, "label")[column(batches, "source") == 1]) == [0, 2]


def test_classes_number_an_arrays_names(tmp_path):
    np.save(tmp_path / "x.npy", PIXELS[:2])
    np.save(tmp_path / "y.npy", np.array(["zebra", "dog"]))
    write_files(tmp_path, {"all.txt": b"zebra\ncat\ndog\n", "few.txt": b"dog\n"})
    command = ["pack", "x.npy", "out", "--labels", "y.npy", "--classes"]
    assert "'zebra', which --classes lacks" in run(*command, "few.txt", cwd=tmp_path).stderr
    assert run(*command, "all.txt", cwd=tmp_path).returncode == 0
    labels = {name: each["image/class/label"] for name, each in features(tmp_path / "out").items()}
    assert labels == {"0": [0], "1": [2]}


def test_a_glob_may_match_images_but_not_folders(tmp_path):
    write_files(tmp_path / "tree", TREE)
    assert "name the one folder above" in run("pack", "tree/*", "out", cwd=tmp_path).stderr
    assert "10 records" in run("pack", "tree/a/*", "out", cwd=tmp_path).stdout


def test_shards_are_packed_with_their_other_fields(serve, tmp_path):
    others = {"id": [7, -1], "tags": [b"a", b""], "weight": [0.25], "image/class/text": [b"cat"]}
    raw = tfrecord.example({"image/encoded": bytes([9] * 12), "image/class/label": 1, **others})
    tfrecord.write_shard(tmp_path / "raw", [raw])
    command = ["pack", "raw", "out", "--keep-formats", "--settings"]
    shape = "raw_shape: [2, 2, 3], raw_channels_first: false"
    assert "label_offset: -1" in run(*command, f"{{{shape}}}", cwd=tmp_path).stderr
    output_of(*command, f"{{{shape}, label_offset: -1}}", cwd=tmp_path)
    (packed,) = features(tmp_path / "out").values()
    assert all(packed[key] == others[key] for key in ("id", "tags", "image/class/text"))

    tfrecord.write_shard(tmp_path / "other", [record(dot(0), 1)])
    server = serve(
        write_config(tmp_path, {name: {"input_path": name} for name in ("out", "other")})
    )
    (batch,) = read(server, pipeline("out", 1, features=["weight"]), 1)
    assert (batch["image"] == 9).all()
    assert (batch["label"].item(), batch["weight"].item()) == (0, 0.25)
    both = pipeline(
        "", 2, [{"resize": {"size": 2}}], sources=[{"dataset": "out"}, {"dataset": "other"}]
    )
    with pytest.raises(ladle.ConfigError, match="written by `ladle pack`"):
        read(server, both, 1)


def test_packing_shards_keeps_their_class_names_or_renumbers_by_them(tmp_path):
    write_files(tmp_path / "tree", TREE)
    write_files(tmp_path, {"other.txt": b"c\nz\nb\na\n", "few.txt": b"a\nb\n"})
    output_of("pack", "tree", "once", cwd=tmp_path)
    output_of("pack", "once", "twice", cwd=tmp_path)
    assert features(tmp_path / "twice") == features(tmp_path / "once")
    assert (tmp_path / "twice/train.labels.txt").read_text() == "a\nb\nc\n"
    output_of("pack", "once", "other", "--classes", "other.txt", cwd=tmp_path)
    moved = features(tmp_path / "other")["a/00.png"]
    assert (moved["image/class/label"], moved["image/class/text"]) == ([3], [b"a"])
    refusal = run("pack", "once", "few", "--classes", "few.txt", cwd=tmp_path).stderr
    assert "'c', which --classes lacks" in refusal
