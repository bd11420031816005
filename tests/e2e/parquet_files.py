"""Writes Parquet files as Hugging Face does, and configs that read them."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from commands import refusal_to_start
from files import dot
from support import write_config

FILE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
IMAGE = {"_type": "Image"}


def classes(*names):
    return {"_type": "ClassLabel", "names": list(names)}


def embedded(encoded):
    return pa.array([{"bytes": each, "path": None} for each in encoded], FILE)


def write(path, columns, features=None, **options):
    table = pa.table(columns)
    if features:
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        table = table.replace_schema_metadata(metadata)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)


def write_dots(path, *values, names=("a", "b"), **options):
    """Each dot's label is the last bit of its value."""
    columns = {"image": embedded(map(dot, values)), "label": [value % 2 for value in values]}
    write(path, columns, {"image": IMAGE, "label": classes(*names)}, **options)


def config(folder, input_path="*.parquet", **settings):
    return write_config(folder, {"d": {"input_path": input_path, **settings}})


def refusal(folder, input_path="*.parquet", **settings):
    return refusal_to_start(config(folder, input_path, **settings), "--strict")
