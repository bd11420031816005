"""Trees, map files, zips and TFDS folders in a real S3 server."""

import os
import zipfile
from pathlib import Path

import pytest

import ladle
from devtools import buckets, tfrecord
from files import dot, dots, write_files
from object_files import BOXES, WRITERS, detect, objects_of
from support import pipeline, write_config


def test_every_kind_of_source_reads_as_from_a_disk(tmp_path):
    images = {"train/cat/a b.png": 1, "train/cat/deep/é.png": 2, "train/dog/no_extension": 3}
    data = write_files(tmp_path / "local", images | {"val/dog/1.png": 4, "train/cat/.x.png": b""})
    with zipfile.ZipFile(data / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x/5.png", dot(5))
    rows = [".../../val/dog/1.png\t7", "../a.zip@/x/5.png\t8", "../train/cat/a b.png\t9"]
    write_files(data, {"maps/a.txt": "\n".join(rows).encode(), "toy/1.0.0/features.json": b"{}"})
    example = tfrecord.example({"image": dot(6), "label": 2})
    tfrecord.write_shard(data / "toy/1.0.0/toy-train.tfrecord-00000-of-00001", [example])
    expected = {
        "train": [(1, 0), (2, 0), (3, 1)],
        "val": [(4, 1)],
        "maps/a.txt": [(4, 7), (5, 8), (1, 9)],
        "toy": [(6, 2)],
    }

    def serving(root):
        datasets = {path[:3]: {"input_path": f"{root}/{path}"} for path in expected}
        return ladle.serve(write_config(tmp_path, datasets))

    with serving(data) as server:
        state = ladle.Loader(server.address, pipeline("tra")).state_dict()
    with buckets.minio(tmp_path) as minio, buckets.pointed_at(minio.port):
        minio.request("PUT", "files")
        for path in filter(Path.is_file, data.rglob("*")):
            minio.request("PUT", f"files/d/{path.relative_to(data)}", path.read_bytes())
        with serving("s3://files/d") as server:
            assert {path: dots(server, path[:3]) for path in expected} == expected
            ladle.Loader(server.address, pipeline("tra")).load_state_dict(state)

        minio.request("PUT", "files/d/train/cat/a b.png", dot(99))
        with (
            serving("s3://files/d") as server,
            pytest.raises(ladle.MismatchError, match="records_hash was"),
        ):
            ladle.Loader(server.address, pipeline("tra")).load_state_dict(state)


def test_objects_are_known_from_the_listing(serve, tmp_path):
    tree = write_files(tmp_path / "root/files/tree", {"cat/1.png": 1, "dog/1.png": 2})
    (tree / "map.txt").write_text("dog/1.png\t5\n")
    for path in tree.rglob("*"):
        os.utime(path, (1e9, 1e9))
    paths = {"tree": "s3://files/tree", "map": "s3://files/tree/map.txt"}
    config = write_config(tmp_path, {name: {"input_path": path} for name, path in paths.items()})
    with buckets.StandIn(tmp_path / "root") as stand_in, buckets.pointed_at(stand_in.server_port):
        server = serve(config)
        assert (dots(server, "tree"), dots(server, "map")) == ([(1, 0), (2, 1)], [(2, 5)])
        write_files(tree, {"dog/1.png": 3})
        os.utime(tree / "dog/1.png", (1e9 + 1, 1e9 + 1))
        assert dots(serve(config), "map") == [(3, 5)]


def test_a_tree_is_listed_once_after_a_look_at_its_top_and_first_folder(serve, tmp_path):
    write_files(tmp_path / "root/files/tree", {"cat/1.png": 1, "dog/1.png": 2})
    for path in (tmp_path / "root").rglob("*"):
        os.utime(path, (1e9, 1e9))
    with buckets.StandIn(tmp_path / "root") as stand_in, buckets.pointed_at(stand_in.server_port):
        server = serve(write_config(tmp_path, {"d": {"input_path": "s3://files/tree"}}))
        assert dots(server, "d") == [(1, 0), (2, 1)]
        assert stand_in.requests["list"] == 3


def test_annotation_files_read_as_from_a_disk(tmp_path):
    data = tmp_path / "local"
    for kind, write in WRITERS.items():
        write(data / kind)

    def serving(root):
        datasets = {kind: {"input_path": f"{root}/{kind}"} for kind in WRITERS}
        return ladle.serve(write_config(tmp_path, datasets))

    with serving(data) as server:
        states = {kind: ladle.Loader(server.address, detect(kind)).state_dict() for kind in WRITERS}
    with buckets.minio(tmp_path) as minio, buckets.pointed_at(minio.port):
        minio.request("PUT", "objects")
        for path in filter(Path.is_file, data.rglob("*")):
            minio.request("PUT", f"objects/{path.relative_to(data)}", path.read_bytes())
        with serving("s3://objects") as server:
            for kind, state in states.items():
                assert objects_of(server, detect(kind)) == BOXES
                ladle.Loader(server.address, detect(kind)).load_state_dict(state)
