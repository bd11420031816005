"""WebDataset tars, as `webdataset`, timm, img2dataset and `tar` itself write them."""

import base64
import gzip
import json
import os
import re
import subprocess
import tarfile

import numpy as np
import pytest

import ladle
from commands import output_of, run
from devtools import buckets, tfrecord
from devtools.tars import tar_of
from files import dot, dots, write_files
from support import column, digest, jpeg, pipeline, read, record, take, write_config

TRAIN = pipeline("d", 8, [{"random_resized_crop": {"size": 24}}], seed=3)
DIALECTS = {"ustar": tarfile.USTAR_FORMAT, "gnu": tarfile.GNU_FORMAT, "pax": tarfile.PAX_FORMAT}


def samples(numbers, prefix="s"):
    """Each one's pixels and class are its number."""
    pairs = ({f"{prefix}{i}.cls": b"%d" % i, f"{prefix}{i}.png": dot(i)} for i in numbers)
    return [member for pair in pairs for member in pair.items()]


def alike(*numbers):
    return [(i, i) for i in numbers]


def config_of(folder, input_path, **settings):
    dataset = {"input_path": input_path, **settings}
    return write_config(folder, {"d": dataset}, {"p": pipeline("d")})


def refusal(folder, input_path, **settings):
    result = run("check", config_of(folder, input_path, **settings))
    assert result.returncode == 1
    return result.stdout + result.stderr


def test_tars_give_the_batches_of_tfrecords_from_disk_and_bucket(serve, tmp_path):
    photos = [jpeg(i, 90, 120) for i in range(12)]
    padding = np.random.default_rng(0).bytes(400_000)
    tfrecord.write_shard(tmp_path / "records", map(record, photos, range(12)))
    expected = digest(read(serve(config_of(tmp_path, "records")), TRAIN, 5))
    for shard in range(2):
        files = {}
        for i in range(6 * shard, 6 * shard + 6):
            files |= {f"{i}.bin": padding, f"{i}.cls": b"%d" % i, f"{i}.jpg": photos[i]}
        content = tar_of(files)
        names = (f"b/plain/0{shard}.tar", f"b/zipped/0{shard}.tar.gz")
        write_files(tmp_path, dict(zip(names, (content, gzip.compress(content, 1)), strict=True)))
    with buckets.StandIn(tmp_path) as stand_in, buckets.pointed_at(stand_in.server_port):
        for path in ("b/plain", "b/zipped/*", "s3://b/plain/{00..01}.tar", "s3://b/zipped"):
            assert digest(read(serve(config_of(tmp_path, path)), TRAIN, 5)) == expected, path


def test_a_run_resumes_on_the_same_samples_in_any_tars_but_not_on_others(serve, tmp_path):
    long = "é/" * 45 + "s"
    files = samples(range(6), long)
    for name, dialect in DIALECTS.items():
        write_files(tmp_path, {f"{name}.tar": tar_of(files, dialect, mtime=dialect)})
    write_files(tmp_path, {"two/0.tar": tar_of(files[:4]), "two/1.tar": tar_of(files[4:])})
    write_files(tmp_path, {"joined.tar": tar_of(files[:4]) + tar_of(files[4:])})
    write_files(tmp_path, {"other.tar": tar_of([(files[0][0], b"5"), *files[1:]])})
    with ladle.Loader(serve(config_of(tmp_path, "ustar.tar")).address, TRAIN) as loader:
        next(loader)
        state, expected = loader.state_dict(), digest(take(loader, 2))
    for path in ("gnu.tar", "pax.tar", "two", "joined.tar"):
        with ladle.Loader(serve(config_of(tmp_path, path)).address, TRAIN) as loader:
            loader.load_state_dict(state)
            assert digest(take(loader, 2)) == expected, path
    with (
        ladle.Loader(serve(config_of(tmp_path, "other.tar")).address, TRAIN) as loader,
        pytest.raises(ladle.MismatchError),
    ):
        loader.load_state_dict(state)


def test_what_is_no_sample_is_passed_over(serve, tmp_path):
    files = {"1.JPEG": dot(1), "1.cls": b" 1\r\n", "._1.JPEG": b"macOS", "a/2.png": dot(2)}
    files |= {"a/2.cls": b"2", "a/2.seg.png": dot(9), "LICENSE": b"", "__meta__/x.json": b"{}"}
    write_files(tmp_path / "files", files)
    os.symlink("1.JPEG", tmp_path / "files/latest.jpg")
    subprocess.run(
        ["tar", "--sort=name", "-czf", "d.tgz", "-C", "files", "."], cwd=tmp_path, check=True
    )
    assert dots(serve(config_of(tmp_path, "d.tgz")), "d") == alike(1, 2)


def test_json_keys_and_captions_are_fields(serve, tmp_path):
    meta = b'{"label": 7, "txt": 8, "size": {"w": 4}, "score": NaN, "url": "a \\" NaN"}'
    files = {"k.png": dot(1), "k.json": meta, "k.txt": "a café".encode(), "k.more.json": b"[1, 2]"}
    write_files(tmp_path, {"a.tar": tar_of(files), "b.tar": tar_of(files | {"k.cls": b"3"})})
    datasets = {
        "json": {"input_path": "a.tar"},
        "cls": {"input_path": "b.tar"},
        "hidden": {"input_path": "b.tar", "label_field_key": "json/txt"},
    }
    server = serve(write_config(tmp_path, datasets))
    assert [dots(server, name) for name in datasets] == [[(1, 7)], [(1, 3)], [(1, 8)]]
    features = ["txt", "__key__", "url", "size/w", "more.json"]
    batch = read(server, pipeline("json", 1, features=features), 1)[0]
    assert [batch[key][0] for key in features[:3]] == ["a café", "k", 'a " NaN']
    assert [batch[key].ravel().tolist() for key in features[3:]] == [[4], [1, 2]]


def test_of_several_images_the_config_names_one(serve, tmp_path):
    files = {"a.jpg": dot(1), "a.png": dot(2), "a.cls": b"0", "b.png": dot(3), "b.cls": b"0"}
    write_files(tmp_path, {"d.tar": tar_of(files)})
    assert "the images 'jpg' and 'png'; set image_field_key" in refusal(tmp_path, "d.tar")
    for key, values in (("png", [2, 3]), ("jpg;png", [1, 3])):
        server = serve(config_of(tmp_path, "d.tar", image_field_key=key))
        assert [value for value, _ in dots(server, "d")] == values


def test_pickles_are_refused_unless_the_config_does_without_them(serve, tmp_path):
    write_files(tmp_path, {"d.tar": tar_of([*samples([1]), ("s1.pyd", b"\x80\x04K\x01.")])})
    assert "sample 's1' has the pickle 'pyd'" in refusal(tmp_path, "d.tar")
    for keys in ({"image_field_key": "pyd"}, {"image_field_key": "png", "label_field_key": "pyd"}):
        assert "has the pickle 'pyd'" in refusal(tmp_path, "d.tar", **keys)
    assert dots(serve(config_of(tmp_path, "d.tar", image_field_key="png")), "d") == alike(1)


BAD_SAMPLES = {
    "twice": ([*samples([1]), ("s1.PNG", dot(1))], "has the field 'png' twice"),
    "no image": ([("s1.cls", b"1"), ("s1.seg.png", dot(1))], "has no image, only 'cls', 'seg.png'"),
    "json": ([*samples([1]), ("s1.json", b'{"a": ')], "has a bad 'json'"),
}


@pytest.mark.parametrize(("files", "cause"), BAD_SAMPLES.values(), ids=BAD_SAMPLES)
def test_a_bad_sample_is_named_and_can_be_skipped(serve, tmp_path, files, cause):
    write_files(tmp_path, {"d.tar": tar_of([*samples([0]), *files, *samples(range(2, 8))])})
    assert f"d.tar, record 1, byte 2048: sample 's1' {cause}" in refusal(tmp_path, "d.tar")
    skipping = read(serve(config_of(tmp_path, "d.tar")), pipeline("d", 8, on_error="skip"), 1)
    assert 1 not in column(skipping, "index")


WHOLE = tar_of(samples(range(4)))
DAMAGE = {
    "in a file": (WHOLE[:5660], "cut off: it ends at byte 5660, inside 's2.png'"),
    "between files": (WHOLE[:5120], "cut off: it ends at byte 5120, before the tar's end mark"),
    "header": (WHOLE[:5120] + b"x" + WHOLE[5121:], "the tar header at byte 5120 is damaged"),
    "wiped": (WHOLE[:5120] + bytes(512) + WHOLE[5632:], "the tar header at byte 5120 is damaged"),
}


@pytest.mark.parametrize(("content", "cause"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_tar_is_refused_or_its_start_is_served(serve, tmp_path, content, cause):
    write_files(tmp_path, {"d.tar": content})
    assert re.search(f"d.tar, record 2, byte .*{cause}", refusal(tmp_path, "d.tar"))
    assert dots(serve(config_of(tmp_path, "d.tar", accept_cut_off_shards=True)), "d") == alike(0, 1)


def test_what_a_failed_download_leaves_is_refused(tmp_path):
    files = {"zeros.tar": WHOLE[:4096] + bytes(2 << 20), "cut.tar.gz": gzip.compress(WHOLE)[:-20]}
    write_files(tmp_path, files | {"lfs.tar": b"version https://git-lfs.github.com/spec/v1\n"})
    write_files(tmp_path, {"0.tar": WHOLE, "1.tar": b""})
    assert "1.tar, record 0, byte 0: the shard is cut off" in refusal(tmp_path, "{0..1}.tar")
    assert "only zeros from byte 4096 on" in refusal(tmp_path, "zeros.tar")
    assert "cut.tar.gz, record " in refusal(tmp_path, "cut.tar.gz")
    assert "run git lfs pull" in refusal(tmp_path, "lfs.tar")


def test_a_tar_that_changes_is_noticed(serve, tmp_path):
    write_files(tmp_path, {"d.tar": WHOLE})
    server = serve(config_of(tmp_path, "d.tar"))
    with (tmp_path / "d.tar").open("r+b") as tar:
        os.pwrite(tar.fileno(), b"7", 2048 + 512)
    with pytest.raises(ladle.DataError, match=r"record 1, byte 2048: the file has changed"):
        read(server, pipeline("d", on_error="skip"), 1)


def test_tars_may_lie_in_subfolders(serve, tmp_path):
    names = ("data/train/000.tar", "data/train/001.tar", "data/test/000.tar")
    write_files(tmp_path / "repo", {name: tar_of(samples([i])) for i, name in enumerate(names)})
    assert "holds the splits 'test', 'train'" in refusal(tmp_path, "repo")
    assert dots(serve(config_of(tmp_path, "repo", split="train")), "d") == alike(0, 1)
    card = "---\nconfigs:\n- config_name: ones\n  data_files: data/*/001.tar\n---\n"
    write_files(tmp_path / "repo", {"README.md": card.encode(), "banner.png": 9})
    assert dots(serve(config_of(tmp_path, "repo", subset="ones")), "d") == alike(1)


def test_a_name_may_be_all_digits(serve, tmp_path):
    def write(*names):
        files = [{f"{i}.cls": name, f"{i}.png": dot(i)} for i, name in enumerate(names)]
        (tmp_path / "a.tar").write_bytes(tar_of([item for one in files for item in one.items()]))

    write(b"747", b"dc3", b"comet")
    assert dots(serve(config_of(tmp_path, "a.tar")), "d") == [(0, 0), (1, 2), (2, 1)]
    write(b"747", b"737", b"comet")
    assert "state `class_order: text`" in refusal(tmp_path, "a.tar")
    server = serve(config_of(tmp_path, "a.tar", class_order="text"))
    assert dots(server, "d") == [(0, 1), (1, 0), (2, 2)]


def test_a_json_field_of_whole_numbers_and_fractions_is_of_floats(serve, tmp_path):
    files = {"0.json": b'{"w": 1}', "0.png": dot(0), "1.json": b'{"w": 0.5}', "1.png": dot(1)}
    (tmp_path / "a.tar").write_bytes(tar_of(files))
    server = serve(write_config(tmp_path, {"d": {"input_path": "a.tar"}}))
    spec = pipeline("d", 2, is_training=False, features=[{"key": "w"}])
    assert column(read(server, spec), "w").tolist() == [1, 0.5]


def test_class_folders_in_a_tar_are_no_webdataset(serve, tmp_path):
    tree = {"t/": b"", "t/cat/a.jpg": dot(1), "t/cat/b.jpg": dot(2), "t/dog/c.jpg": dot(3)}
    write_files(tmp_path, {"tree.tar": tar_of(tree), "tars.tar": tar_of({"n01.tar": WHOLE})})
    assert "folders such as 't/cat', 't/dog', so it is no WebDataset" in refusal(
        tmp_path, "tree.tar"
    )
    assert "holds other tars, such as 'n01.tar'" in refusal(tmp_path, "tars.tar")
    unlabeled = {"input_path": "tree.tar", "file_type": "webdataset"}
    server = serve(write_config(tmp_path, {"d": unlabeled}))
    assert dots(server, "d") == [(1, -1), (2, -1), (3, -1)]


def test_a_tree_that_still_holds_its_tar_is_read_as_a_tree(serve, tmp_path):
    write_files(tmp_path / "tree", {"a/1.png": 5, "b/2.png": 6, "download.tar": WHOLE})
    assert dots(serve(config_of(tmp_path, "tree")), "d") == [(5, 0), (6, 1)]


def test_lists_in_braces(serve, tmp_path):
    names = ["a-08", "a-09", "a-10", "b-08", "b-10", "{1..2}"]
    write_files(tmp_path, {f"{name}.tar": tar_of(samples([i])) for i, name in enumerate(names)})
    asked = {
        "a-{08..10}.tar": [0, 1, 2],
        "{a,b}-{08,10}.tar": [0, 2, 3, 4],
        "a-0{8..9}.t*, b-10.tar": [0, 1, 4],
        "{1..2}.tar": [5],
    }
    datasets = {f"d{i}": {"input_path": path} for i, path in enumerate(asked)}
    server = serve(write_config(tmp_path, datasets))
    assert [dots(server, name) for name in datasets] == [alike(*each) for each in asked.values()]
    assert "b-09.tar: no such file" in refusal(tmp_path, "b-{08..10}.tar")
    assert "more than 1048576 paths" in refusal(tmp_path, "{0..9999}-{0..9999}.tar")


def test_img2datasets_tables_and_statistics_are_passed_over(serve, tmp_path):
    for i in range(2):
        files = {".tar": tar_of(samples([i])), ".parquet": b"PAR1....PAR1", "_stats.json": b"{}"}
        write_files(tmp_path / "out", {f"0000{i}{end}": data for end, data in files.items()})
    for path in ("out", "out/*"):
        assert dots(serve(config_of(tmp_path, path)), "d") == alike(0, 1)


def test_timms_info_gives_splits_lengths_and_labels(serve, tmp_path):
    for i, name in enumerate(["x-train-0", "x-train-1", "x-validation-0"]):
        meta = (f"s{i}.json", b'{"label_12k": %d}' % (10 + i))
        write_files(tmp_path / "x", {f"{name}.tar": tar_of([*samples([i]), meta])})
    train = {"filenames": ["x-train-0.tar", "x-train-1.tar"], "shard_lengths": [1, 1]}
    splits = {
        "train": train,
        "train_12k": train | {"alt_label": "label_12k"},
        "validation": {"filenames": ["x-validation-0.tar"], "shard_lengths": [1]},
    }
    (tmp_path / "x/_info.json").write_text(json.dumps({"splits": splits}))
    asked = [
        ("x", "train+validation", alike(0, 1, 2)),
        ("x", "train_12k", [(0, 10), (1, 11)]),
        ("x/*", "validation", alike(2)),
        ("x/*-0.tar", "train_12k", [(0, 10)]),
    ]
    datasets = {f"d{i}": {"input_path": row[0], "split": row[1]} for i, row in enumerate(asked)}
    server = serve(
        write_config(tmp_path, datasets | {"named": {"input_path": "x/x-train-{0..1}.tar"}})
    )
    assert [dots(server, name) for name in datasets] == [row[2] for row in asked]
    assert dots(server, "named") == alike(0, 1)
    assert "holds the splits 'train', 'train_12k', 'validation'" in refusal(tmp_path, "x")
    assert "set label_field_key" in refusal(tmp_path, "x", split="train_12k+validation")
    write_files(tmp_path / "x", {"x-train-1.tar": WHOLE})
    assert "has 4 samples, but _info.json says 1" in refusal(tmp_path, "x", split="train")
    (tmp_path / "x/x-train-1.tar").unlink()
    assert "x-train-1.tar" in refusal(tmp_path, "x", split="train")


def test_a_tar_can_be_checked_without_a_config(tmp_path):
    write_files(tmp_path, {"shard": WHOLE})
    assert "4 records" in output_of("check", tmp_path / "shard")


def test_the_hash_that_saved_runs_hold_stays_the_same(serve, tmp_path):
    write_files(tmp_path, {"d.tar": tar_of({"a.cls": b"1", "a.pgm": b"P5 1 1 255 x"})})
    with ladle.Loader(serve(config_of(tmp_path, "d.tar")).address, "p") as loader:
        assert b"0fd58610c163a9bc" in base64.b64decode(loader.state_dict()["plan"])


def test_a_dump_finds_a_gap_among_tars(tmp_path):
    write_files(tmp_path, {"train-0-of-2.tar": tar_of(samples([1])), "train-0-of-2.json": b"{}"})
    config = config_of(tmp_path, "train-*", split="train")
    assert "train-1-of-2.tar is missing" in run("dump", config, "p").stderr
