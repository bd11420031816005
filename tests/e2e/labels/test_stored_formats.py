"""What users stored with an earlier release still opens. Never write the files in stored/ again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import golden
import ladle
from commands import output_of, run
from support import digest, take
from teachers import one_pass, selecting

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def running(serve_shards):
    return serve_shards(data=(golden.records(), {"labels_dir": str(STORED)}))


FIELDS = {
    "dataset": "data",
    "num_classes": 3,
    "soft_targets": {},
    "transforms": [{"resize": {"size": 2}}],
}
EIGHTHS = np.tile([[4, 3, 1], [0, 2, 6], [1, 5, 2]], (3, 1))


@pytest.mark.parametrize("version", ["dense", "top"])
def test_label_versions_of_format_1(running, version):
    rows = one_pass(running, {"version": version}, **FIELDS)
    assert rows["index"].tolist() == list(range(9))
    assert (rows["target"] * 8 == EIGHTHS).all()


def test_label_versions_of_format_2_on_records_in_another_order(serve_shards, tmp_path):
    """They were written for shards, a folder and Parquet, each of which has its kind of digest."""
    shutil.copytree(STORED / "format-2", tmp_path / "labels")
    running = serve_shards(data=(golden.records()[::-1], {"labels_dir": "labels"}))
    for version in ("shards", "folder", "parquet", "upgraded"):
        rows = one_pass(running, {"version": version}, **FIELDS)
        assert rows["index"].tolist() == list(range(1, 10))
        assert (rows["target"] * 8 == EIGHTHS[::-1]).all()
    rows = one_pass(running, {"version": "corrected"}, **FIELDS)
    assert rows["index"].tolist() == list(range(9))
    assert (rows["target"] * 8 == [[0, 8, 0], *EIGHTHS[:0:-1]]).all()


def test_an_upgrade_lets_format_1_follow_its_records_and_no_run_notices(serve_shards, tmp_path):
    (tmp_path / "labels").mkdir()
    for name in ("dense.labels", "top.labels"):
        shutil.copy(STORED / name, tmp_path / "labels")
    command = ("labels", "upgrade", tmp_path / "config.json", "data")
    spec = selecting({"version": "top"}, is_training=True, **FIELDS)

    def start(records):
        return serve_shards(data=(records, {"labels_dir": "labels"}))

    with pytest.raises(ladle.LadleError, match="run `ladle labels upgrade` first"):
        one_pass(start(golden.records()[1:]), {"version": "top"}, **FIELDS)
    assert "written for other data" in run(*command).stderr
    running = start(golden.records())
    with ladle.Loader(running.address, spec) as loader:
        state = loader.state_dict()
        expected = take(loader, 1)
        assert output_of(*command) == "dense: upgraded\ntop: upgraded\n"
        expected += take(loader, 20)
    with ladle.Loader(running.address, spec) as loader:
        loader.load_state_dict(state)
        assert digest(take(loader, 21)) == digest(expected)
    assert output_of(*command) == "no version needs an upgrade\n"
    rows = one_pass(start(golden.records()[1:]), {"version": "top"}, **FIELDS)
    assert (rows["target"] * 8 == EIGHTHS[1:]).all()


@pytest.mark.parametrize(("number", "expected"), [(1, "54507738142c1af3"), (2, "8f6bcfccd9cc91bf")])
def test_loader_state(running, number, expected):
    with ladle.Loader(running.address, golden.PIPELINES["crops"]) as loader:
        loader.load_state_dict(json.loads((STORED / f"state-{number}.json").read_text()))
        batches = take(loader, 2)
    if number == 1:
        assert all((batch.pop("confidence") == 1).all() for batch in batches)
    assert digest(batches) == expected
