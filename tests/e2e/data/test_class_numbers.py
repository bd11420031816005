"""Classes and records keep their numbers, or the dataset or pipeline is refused."""

import shutil
import signal
import subprocess

import pytest

import ladle
from commands import run
from devtools import buckets, objects, tfrecord
from files import dot, write_files
from support import column, pipeline, read, record, reloads, wait_until, write_config

TREE = {"cat/1.png": 1, "dog/2.png": 2}


def test_packed_shards_mix_with_others_only_once_those_say_how_they_count(serve, tmp_path):
    write_files(tmp_path / "tree", TREE)
    write_files(tmp_path, {"map": b"tree/cat/1.png\t0\ntree/dog/2.png\t1\n"})
    assert run("pack", "tree", "named", cwd=tmp_path).returncode == 0
    assert run("pack", "map", "numbered", cwd=tmp_path).returncode == 0
    shutil.copy(next((tmp_path / "named").glob("train-*")), tmp_path / "renamed")
    for name in ("from-1", "z-from-1", "z-00003-of-00005"):
        tfrecord.write_shard(tmp_path / name, [record(dot(1), 1), record(dot(2), 2)])
    datasets = {
        "named": {"input_path": "named"},
        "numbered": {"input_path": "numbered"},
        "shifted": {"input_path": "named", "label_offset": 1},
        "unstated": {"input_path": "from-1"},
        "stated": {"input_path": "from-1", "label_offset": -1},
        "both packed": {"input_path": "named/train-*, numbered/train-*"},
        "packed last": {"input_path": "from-1, named/train-*"},
        "packed first": {"input_path": "named/train-*, z-from-1"},
        "part of a set": {"input_path": "named/train-*, z-00003-*"},
        "renamed": {"input_path": "from-1, renamed"},
    }
    server = serve(write_config(tmp_path, datasets))

    def classes(*names, **settings):
        sources = [{"dataset": names[0]}, {"dataset": names[1], **settings}]
        batches = read(server, pipeline("", sources=sources), 1)
        return set(zip(column(batches, "image")[:, 0, 0, 0], column(batches, "label"), strict=True))

    for packed in ("named", "numbered"):
        with pytest.raises(ladle.ConfigError, match="state label_offset for 'unstated'"):
            classes(packed, "unstated")
    for joined in ("packed last", "packed first", "part of a set", "renamed"):
        with pytest.raises(ladle.ConfigError, match="joins shards from `ladle pack` with others"):
            read(server, pipeline(joined), 1)
    assert classes("named", "stated") == classes("named", "both packed") == {(1, 0), (2, 1)}
    assert classes("shifted", "unstated") == {(1, 1), (2, 2)}
    assert classes("named", "unstated", unlabeled=True) == {(1, 0), (2, 1), (1, -1), (2, -1)}


@pytest.mark.parametrize("flag", ["--cache-dir", "--index-dir"])
@pytest.mark.parametrize(
    "dataset", [["train"], ["val"], ["other", "--settings", "{classes_from: train}"]], ids=str
)
def test_ladles_folders_stay_out_of_any_tree_that_numbers_the_classes(tmp_path, flag, dataset):
    for name in ("train", "val", "other"):
        write_files(tmp_path / name, TREE)
    refused = run("check", *dataset, flag, "train/0", cwd=tmp_path)
    assert f"{flag}: train/0 lies among the class folders" in refused.stderr
    assert not (tmp_path / "train/0").exists()
    assert run("check", *dataset, flag, "train/.0", cwd=tmp_path).returncode == 0


def test_a_failed_read_drops_no_image_and_moves_no_probe(tmp_path):
    write_files(tmp_path / "bucket/pool", {"a": 1, "b": 2})
    tfrecord.write_shard(tmp_path / "bucket/shard", [record(dot(1), 0), record(dot(2), 1)])
    flags = ["--records-only", "--cache-bytes", "0", "--index-dir", tmp_path / "indexes"]
    with buckets.StandIn(tmp_path) as bucket, buckets.pointed_at(bucket.server_port):
        errors = []
        bucket.screen = lambda each: errors.pop() if errors and each.kind == "download" else None
        for name in ("pool", "shard"):
            config = write_config(tmp_path, {"data": {"input_path": f"s3://bucket/{name}"}})
            index = ["index", config, *flags, "--cache-dir", tmp_path / "cache"]
            assert run(*index).stdout == "data: 2 records\n"
            # This is an error that is not tried again.
            errors.append(buckets.Reply(405))
            failed = run(*index)
            assert failed.returncode == 1, failed.stdout
            assert f"s3://bucket/{name}" in failed.stderr


def test_a_shards_name_cannot_lead_out_of_the_output(tmp_path):
    write_files(tmp_path / "tree", TREE)
    assert "cannot hold a slash" in run("pack", "tree", "out", "--name", "a/b", cwd=tmp_path).stderr
    assert not (tmp_path / "out").exists()


def test_a_cache_dir_may_start_at_the_home_folder(tmp_path):
    write_files(tmp_path / "tree", TREE)
    command = ["env", f"HOME={tmp_path}/home", "ladle", "check", "tree", "--cache-dir=~/cache"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert len(list(tmp_path.glob("home/cache/*.files1"))) == 1


def test_a_reload_takes_a_new_label_map_for_unchanged_shards(serve_shards, tmp_path):
    names = {objects.OBJECT + "class/text": [b"dog"]}
    records = [objects.record(dot(1), [[0, 0, 1, 1]], [1], more=names)]
    (tmp_path / "map.csv").write_text("5,dog")
    server = serve_shards(d=(records, {"decoder": {"label_map": "map.csv"}}))
    spec = pipeline("d", 1, detection={"max_num_instances": 1})
    assert read(server, spec, 1)[0]["classes"].tolist() == [[5]]
    (tmp_path / "map.csv").write_text("6,dog")
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: reloads(server) > 0)
    assert read(server, spec, 1)[0]["classes"].tolist() == [[6]]
