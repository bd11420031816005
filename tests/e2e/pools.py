"""One pool of dots, stored in every format, and a teacher whose output tells which dot it saw."""

import shutil

import numpy as np
import pyarrow as pa

import parquet_files
from commands import output_of
from devtools import array_record, tars, tfrecord
from files import dot, write_files
from support import column, pipeline, read
from teachers import CLASSES, one_pass, publish

SHARD_RECORDS = 4


def _shards(images):
    items = list(images.items())
    return enumerate(items[at : at + SHARD_RECORDS] for at in range(0, len(items), SHARD_RECORDS))


def _examples(shard, note):
    return [
        tfrecord.example({"image": dot(value), "image/filename": name.encode(), "note": note})
        for name, value in shard
    ]


def _folder(folder, images, note):
    write_files(folder, images)
    return {"input_path": str(folder)}


def _table(folder, images, note):
    write_files(folder, images)
    rows = "".join(f"{name},{(value + note) % 2}\n" for name, value in images.items())
    (folder / "list.csv").write_text("path,label\n" + rows)
    return {"input_path": str(folder / "list.csv")}


def _tfrecord(folder, images, note):
    for number, shard in _shards(images):
        tfrecord.write_shard(folder / f"pool-{number}", _examples(shard, note))
    return {"input_path": str(folder / "pool-*")}


def _array_record(folder, images, note):
    for number, shard in _shards(images):
        (folder / f"pool-{number}").write_bytes(array_record.shard_of(_examples(shard, note), 4))
    return {"input_path": str(folder / "pool-*")}


def _webdataset(folder, images, note):
    """Each tar counts its keys from 0."""
    for number, shard in _shards(images):
        members = {}
        for key, (_, value) in enumerate(shard):
            members |= {f"{key}.png": dot(value), f"{key}.cls": b"%d" % note}
        (folder / f"pool-{number}.tar").write_bytes(tars.tar_of(members))
    return {"input_path": str(folder / "*.tar")}


def _parquet(folder, images, note):
    for number, shard in _shards(images):
        cells = [{"bytes": dot(value), "path": name} for name, value in shard]
        columns = {"image": pa.array(cells, parquet_files.FILE), "note": [note] * len(shard)}
        parquet_files.write(folder / f"pool-{number}.parquet", columns)
    return {"input_path": str(folder / "*.parquet")}


def _packed(folder, images, note):
    write_files(folder / "loose", images)
    output_of("pack", folder / "loose", folder / "shards", "--seed", note)
    return {"input_path": str(folder / "shards")}


FORMATS = {
    "folder": _folder,
    "table": _table,
    "tfrecord": _tfrecord,
    "array_record": _array_record,
    "webdataset": _webdataset,
    "parquet": _parquet,
    "packed": _packed,
}


def store(folder, form, images, note=0):
    """Replaces `folder` with these dots, by name, and gives the dataset's settings.

    Another `note` changes all that the records hold besides their images and names.
    """
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return FORMATS[form](folder, images, note)


def named(values):
    return {f"{value:03}.png": value for value in values}


def taught(values):
    """No two dots have the same confidence."""
    values = np.asarray(values, int)
    confidence = (0.5 + values / 1024).astype(np.float32)
    rows = np.repeat((1 - confidence[:, None]) / (CLASSES - 1), CLASSES, 1)
    rows[np.arange(len(values)), values % CLASSES] = confidence
    return rows


def values_of(server, dataset="pool"):
    """Each record's dot."""
    sources = [{"dataset": dataset, "unlabeled": True}]
    batches = read(server, pipeline("", 64, sources=sources, is_training=False))
    return column(batches, "image")[column(batches, "valid"), 0, 0, 0].astype(int)


def teach(server, version, only=None, **options):
    values = values_of(server)
    index = np.flatnonzero(np.isin(values, values if only is None else only))
    return publish(server, version, taught(values[index]), index, **options)


def labeled(server, labels, dataset="pool"):
    """The dots that `labels` selects, having checked that each has its own teacher's output."""
    rows = one_pass(server, labels, dataset=dataset, soft_targets={})
    values = rows["image"][:, 0, 0, 0].astype(int)
    assert (rows["confidence"] == taught(values).max(1)).all()
    np.testing.assert_allclose(rows["target"], taught(values), rtol=1e-6)
    return sorted(values.tolist())
