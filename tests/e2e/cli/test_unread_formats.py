"""A format that Ladle does not read is named, with a way forward."""

import io
import json
import pickle
import struct
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from commands import run
from devtools import tfrecord
from files import dot, write_files
from support import record


def written_by(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def write_arrow(file, new):
    table = pa.table({"label": [1]})
    with new(file, table.schema) as writer:
        writer.write(table)


def write_zip(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("cat/1.png", dot(1))


REST = bytes(range(64))
COCO = json.dumps({"info": {}, "images": [{"id": 1}], "annotations": []}, indent=2).encode()
FILES = {
    "train/data-00000-of-00001.arrow": (
        written_by(lambda file: write_arrow(file, pa.ipc.new_stream)),
        "save_to_disk",
        "to_parquet",
    ),
    "t.feather": (written_by(lambda file: write_arrow(file, pa.ipc.new_file)), "Arrow", "Parquet"),
    "data.mdb": (bytes(16) + struct.pack("<I", 0xBEEFC0DE) + REST, "LMDB", "ladle.pack"),
    "d.h5": (b"\x89HDF\r\n\x1a\n" + REST, "HDF5", "ladle.pack"),
    "x.npy": (written_by(lambda file: np.save(file, [1])), "NumPy", "ladle pack"),
    "x.npz": (written_by(lambda file: np.savez(file, [1])), ".npz archive", "unzip"),
    "train.rec": (struct.pack("<I", 0xCED7230A) + REST, "RecordIO", "ladle.pack"),
    "train.beton": (REST, "FFCV", "ladle.pack"),
    "shard.00000.mds": (REST, "MDS", "ladle.pack"),
    "data/0a1b.lance": (REST, "Lance", "ladle.pack"),
    "data_batch_1": (pickle.dumps({"data": REST}, 2), "pickle", "ladle.pack"),
    "d.pkl": (pickle.dumps([REST]), "pickle", "ladle.pack"),
    "archive.zip": (written_by(write_zip), "zip archive", "unpack"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_and_its_folder_are_named(tmp_path, name):
    content, kind, way_forward = FILES[name]
    write_files(tmp_path, {name: content, "README.md": b"A dataset."})
    for path in (tmp_path / name, tmp_path):
        result = run("check", path)
        assert result.returncode == 1
        named, way = result.stderr.split("which Ladle does not read")
        assert kind in named.split(f"{name}: it is ")[1]
        assert way_forward in way


def test_annotations_beside_images_are_named(tmp_path):
    write_files(tmp_path, {"1.png": 1, "objects.json": COCO})
    result = run("check", tmp_path)
    assert "objects.json: it is COCO JSON; to read its objects, set input_path" in result.stdout


def test_a_stray_file_does_not_take_the_blame(tmp_path):
    write_files(tmp_path, {"a.pkl": pickle.dumps([1])})
    for split in ("train", "test"):
        tfrecord.write_shard(tmp_path / f"{split}.tfrecord", [record(dot(0), 0)])
    assert run("check", tmp_path).stderr.endswith("set split to one of them\n")
