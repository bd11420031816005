"""A batch depends on the plan, the step and the rank, and on nothing else."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

import golden
import ladle
from devtools import tfrecord
from support import digest, jpeg, pipeline, read, record, take, write_config

PIPELINES = ["train", "eval", "views"]


@pytest.mark.parametrize("name", PIPELINES)
def test_threads_and_caches_change_nothing(server, serve, config, tmp_path, name):
    expected = digest(read(server, name, 12))
    single = serve(config, threads=1, cache_dir=tmp_path, prefetch_bytes=1)
    for _ in ("cold", "warm"):
        assert digest(read(single, name, 12)) == expected


@pytest.mark.parametrize("name", PIPELINES)
def test_four_ranks_put_together_equal_one(server, name):
    whole = read(server, name, 4)
    for rank in range(4):
        for part, batch in zip(read(server, name, 4, rank=rank, world_size=4), whole, strict=True):
            for field in (field for field in batch if not field.endswith("_rows")):
                rows = batch.get(f"{field}_rows", np.arange(len(batch[field])))
                assert part[field].tobytes() == batch[field][rows % 4 == rank].tobytes()


@pytest.mark.parametrize("name", PIPELINES)
def test_resuming_at_any_step(server, name):
    overrides = {} if name == "eval" else {"num_steps": 9}
    expected = read(server, name, overrides=overrides)
    with ladle.Loader(server.address, name, overrides=overrides) as running:
        for step in range(len(expected) + 1):
            with ladle.Loader(server.address, name, overrides=overrides) as resumed:
                resumed.load_state_dict(json.loads(json.dumps(running.state_dict())))
                assert digest(resumed) == digest(expected[step:])
            next(running, None)


@pytest.mark.parametrize("budget", ["0", "100kB", "1GB"])
def test_keeping_decoded_images_changes_nothing(server, serve, config, tmp_path, budget):
    settings = json.loads(config.read_text())
    for dataset in settings["datasets"].values():
        dataset.update(input_path=f"{config.parent}/{dataset['input_path']}", cache_decoded=True)
    keeping = serve(write_config(tmp_path, **settings), threads=4, decoded_cache_bytes=budget)
    for name in PIPELINES:
        assert digest(read(keeping, name, 12)) == digest(read(server, name, 12))


def test_every_instruction_set_gives_the_same_bytes(server, serve, config, tmp_path, capfd):
    usage = subprocess.check_output(["ladle", "serve", "--help"], text=True)
    for name in re.search(r"--instruction-set TEXT:\{(.*?)\}", usage)[1].split(","):
        limited = serve(config, instruction_set=name, cache_dir=tmp_path / name)
        assert f"using {name}" in capfd.readouterr().err
        for spec in [*PIPELINES, golden.every_kernel("labeled"), golden.recipe_ops("labeled")]:
            assert digest(read(limited, spec, 8)) == digest(read(server, spec, 8))


def test_a_far_step_is_reached_directly(server):
    far = read(server, "train", 3, start_step=10**9)
    assert digest(far[2:]) == digest(read(server, "train", 1, start_step=10**9 + 2))


def test_bytes_are_those_of_this_pixel_version(serve_shards):
    """If this fails on purpose, raise kPixelVersion along with the hashes."""
    running = serve_shards(data=golden.records())
    found = {}
    for name, spec in golden.PIPELINES.items():
        batches = read(running, spec, 6)
        assert all((batch.pop("confidence") == 1).all() for batch in batches)
        found[name] = digest(batches)
    assert found == golden.EXPECTED


def test_state_survives_moving_and_resharding_the_data(serve, tmp_path):
    records = [record(jpeg(i), i) for i in range(6)]
    tfrecord.write_shard(tmp_path / "all", records)
    before = serve(write_config(tmp_path, {"a": {"input_path": "all"}}))
    with ladle.Loader(before.address, pipeline("a")) as loader:
        take(loader, 2)
        state, expected = loader.state_dict(), take(loader, 3)

    tfrecord.write_shard(tmp_path / "part-0", records[:2])
    tfrecord.write_shard(tmp_path / "part-1", records[2:])
    after = serve(write_config(tmp_path, {"b": {"input_path": "part-*"}}))
    with ladle.Loader(after.address, pipeline("b", on_error="skip", num_steps=5)) as loader:
        loader.load_state_dict(state)
        assert digest(loader) == digest(expected)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"seed": 5}, "seed was 1 and is now 5"),
        ({"global_batch_size": 32}, r"sources\[0\].rows was 4 and is now 8"),
        ({"cycle_length": 2}, "cycle_length was 0 and is now 2"),
        (
            {"sources": [{"dataset": "labeled"}, {"dataset": "small", "data_ratio": 3}]},
            "dataset 'small'.num_records was 50 and is now 20",
        ),
        ({"transforms": [{"resize": {"size": 8}}]}, r"transforms\[0\].resize was unset"),
    ],
)
def test_resuming_something_else_names_the_difference(server, overrides, message):
    state = ladle.Loader(server.address, "train", start_step=7).state_dict()
    with ladle.Loader(server.address, "train", overrides=overrides) as loader:
        with pytest.raises(ladle.MismatchError, match=f"{message}.*allow_changes=True"):
            loader.load_state_dict(state)
        assert loader.step == 0
        loader.load_state_dict(state, allow_changes=True)
        expected = read(server, "train", 1, start_step=7, overrides=overrides)
        assert digest(take(loader, 1)) == digest(expected)


def test_a_replica_takes_over_mid_stream(server, serve, config):
    first = serve(config)
    with ladle.Loader([first.address, server.address], "train", prefetch=2) as loader:
        batches = take(loader, 3)
        first.process.kill()
        batches += take(loader, 9)
    assert digest(batches) == digest(read(server, "train", 12))


def test_a_replica_with_other_data_is_refused(serve, config, tmp_path):
    shutil.copytree(config.parent, tmp_path, dirs_exist_ok=True)
    (tmp_path / "pseudo-013").unlink()
    addresses = [serve(config).address, serve(tmp_path / config.name).address]
    with pytest.raises(ladle.MismatchError, match="num_records was 50 and is now 37"):
        next(ladle.Loader(addresses, "train"))
