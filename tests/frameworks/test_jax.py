import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ladle
import ladle.jax
from ladle.jax import Loader
from specs import FORMATS, NAMES, ODD_FIELDS, assert_same, in_format, indexes, plain


def by_rows(*more_axes):
    return NamedSharding(Mesh(np.array(jax.devices()), "data"), PartitionSpec("data", *more_axes))


@pytest.mark.parametrize("on_host", [True, False])
@pytest.mark.parametrize("sharded", [True, False])
@pytest.mark.parametrize("settings", FORMATS, ids=str)
def test_arrays_hold_the_plain_loaders_bits(address, settings, sharded, on_host, monkeypatch):
    monkeypatch.setattr(ladle.jax, "_finishes_on_host", lambda _: on_host)
    sharding = by_rows(None, None, None) if sharded else None
    with Loader(address, "train", sharding=sharding, overrides=in_format(settings)) as loader:
        batches = list(islice(loader, 3))
    expected = plain(address, steps=3, overrides=in_format(settings))
    assert indexes(batches) == indexes(expected)
    for ours, theirs in zip(batches, expected, strict=True):
        assert_same(np.asarray(ours["image"]), theirs["image"])
        for array in ours.values():
            assert [len(s.data) for s in array.addressable_shards] == ([2] * 4 if sharded else [8])


@pytest.mark.parametrize("on_host", [True, False])
def test_without_a_sharding_a_batch_goes_where_the_weights_are(address, on_host, monkeypatch):
    monkeypatch.setattr(ladle.jax, "_finishes_on_host", lambda _: on_host)
    weight = jax.device_put(np.float32(1), NamedSharding(by_rows().mesh, PartitionSpec()))
    with Loader(address, "train") as loader:
        batch = next(loader)
    product = jax.jit(lambda weight, batch: weight * batch["image"])(weight, batch)
    assert_same(np.asarray(product), plain(address, steps=1)[0]["image"])
    assert not any(array.committed for array in batch.values())


def test_memory_is_not_reused_under_an_array(address):
    with Loader(address, "train", fields=("image",), prefetch=1) as loader:
        kept = [image for (image,) in islice(loader, 12)]
    for ours, theirs in zip(kept, plain(address, steps=12), strict=True):
        assert_same(np.asarray(ours), theirs["image"])


def test_text_and_varying_fields_stay_on_the_host(address):
    with Loader(address, "train", sharding=by_rows(), overrides=ODD_FIELDS) as loader:
        batch = next(loader)
    assert batch["name"].tolist() == [NAMES[i] for i in batch["index"]]
    assert set(batch["label_unique"]) == set(batch["label"].tolist())


def test_large_integers_are_never_cut(address):
    with Loader(address, "eval", overrides={"features": [{"key": "id"}]}) as loader:
        with pytest.raises(ladle.ConfigError, match=r"'id'.*jax_enable_x64"):
            next(loader)
        with jax.enable_x64(True):
            assert next(iter(loader))["id"].tolist()[0] == 2**40


def test_mistakes_are_named(address):
    with pytest.raises(ladle.ConfigError, match="add 'valid'"):
        next(Loader(address, "eval", fields=("image", "label")))
    with pytest.raises(ladle.ConfigError, match=r"cannot shard '\w+', of shape \(6,"):
        next(Loader(address, "train", sharding=by_rows(), overrides={"global_batch_size": 6}))


def test_a_resume_finishes_the_epoch(address):
    with Loader(address, "train", steps_per_epoch=4) as first:
        before = list(islice(first, 3))
    with Loader(address, "train", sharding=by_rows(), steps_per_epoch=4) as second:
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert indexes([*before, *second]) == indexes(plain(address, steps=4))


def test_two_processes_make_one_global_batch(address, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        coordinator = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, Path(__file__).with_name("jax_process.py"), address, coordinator]
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    del environment["XLA_FLAGS"]
    with ExitStack() as stack:
        processes = []
        for number in "01":
            process = subprocess.Popen([*command, number, tmp_path / number], env=environment)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        assert [process.wait(100) for process in processes] == [0, 0]

    def rows(batch):
        strong = dict(zip(np.asarray(batch["strong_rows"]), batch["strong"], strict=True))
        return sorted(
            (int(index), *(np.float32(x).tobytes() for x in (weak, strong.get(row, 0))))
            for row, (index, weak) in enumerate(zip(batch["index"], batch["weak"], strict=True))
        )

    taught = {"sources": [{"dataset": "d", "labels": {"version": "two-processes"}}]}
    (scored,) = plain(address, "eval", overrides={**taught, "global_batch_size": 21})
    assert scored["label"].tolist() == [0] * 7 + [1] * 7 + [2] * 7

    (expected,) = plain(address, "mixed", 1)
    for rank in range(2):
        found = json.loads((tmp_path / str(rank)).read_text())
        assert found.pop("unsharded") == expected["index"][rank::2].tolist()
        assert len(found) == 3
        for name, batch in found.items():
            assert rows(batch) == rows(expected), name
